"""What a worker does with a job: simulate, fit and score, until the job or its time ends."""

import pickle
import threading
import time
from collections import defaultdict
from typing import Any

import attrs
import numba
import numpy as np
import pandas as pd
import pyarrow as pa

from racesim.contracts import SampleSimulation, Simulation
from racesim.errors import InputError
from racesim.estimators.function import as_estimator
from racesim.study.attempts import Attempt, attempt, recorded_warnings
from racesim.study.compiling import Compiling, compiling_in_turn
from racesim.study.external import External
from racesim.study.isolation import isolated_attempt
from racesim.study.jobs import Job
from racesim.study.recording import Recorder, Slot
from racesim.study.sampling import People, Sampler, as_sample, dataset_id, people_of
from racesim.study.scoring import TruthHooks, as_table
from racesim.study.sources import package_digest
from racesim.study.streams import global_state_kept
from racesim.study.workers import one_thread

MOST_OPEN_PARCELS = 64
MOST_ROWS = 100_000

# Warning filters and NumPy's global state belong to the process, so its threads take turns.
_turn = threading.RLock()
_opened: dict[tuple[str, str], Any] = {}
_last_sample: dict[tuple[str, str, int], SampleSimulation] = {}


@attrs.frozen
class Parcel:
    """A user's object: itself for this process, and `packed` for another."""

    content: Any = None
    packed: bytes | None = None

    def open(self) -> Any:
        return pickle.loads(self.packed) if self.content is None and self.packed else self.content


@attrs.frozen
class CellOrder:
    key: str
    name: str
    estimator: Parcel
    time_limit: float | None


@attrs.frozen(kw_only=True)
class Task:
    """A job with all that it takes. A `probe` only counts the people of the job's first replication."""

    run: str
    job: Job
    seed: int
    stream: str
    record: str
    source: Parcel
    cells: tuple[CellOrder, ...]
    keep: tuple[str, ...]
    seconds: float
    probe: bool
    remote: bool
    announce: bool
    package: str | None


@attrs.define
class Outcome:
    """What a task did, and the jobs that it leaves. `share` counts replications; times omit compiling."""

    rows: pa.Table = None
    kept: dict[tuple[str, str], pa.Table] = attrs.field(factory=dict)
    left: list[Job] = attrs.field(factory=list)
    share: float = 0
    people: int = 1
    fits: int = 0
    returned: int = 0
    seconds: float = 0
    fitting: dict[str, float] = attrs.field(factory=lambda: defaultdict(float))
    simulating: float = 0

    @property
    def not_fitting(self) -> float:
        """The other time that `share` took. A sample is simulated whole, however few of it are fitted."""
        return max(1e-7, self.seconds - sum(self.fitting.values()) - self.simulating * max(0, 1 - self.share))


def perform(task: Task) -> Outcome:
    if task.package and task.package != package_digest():
        raise InputError("A worker has another version of racesim. Install the same one everywhere.")
    if task.remote and numba.config.NUMBA_NUM_THREADS > 1:
        numba.set_num_threads(1)
    with _turn, global_state_kept(), compiling_in_turn(task.run if task.announce else None) as compiling:
        work = _Work(task, compiling)
        with one_thread(), recorded_warnings() as work.caught:
            return work.perform()


def forget() -> None:
    """Let go of the objects of the runs so far."""
    _opened.clear()
    _last_sample.clear()


class _Fitter:
    def __init__(self, order: CellOrder) -> None:
        given = order.estimator.open()
        self.order, self.estimator, self.truths = order, as_estimator(given), TruthHooks(given)
        self.external = given if isinstance(given, External) else None
        self.whole_sample = bool(getattr(given, "whole_sample", False))


class _Work:
    def __init__(self, task: Task, compiling: Compiling) -> None:
        self.task, self.compiling = task, compiling
        if len(_opened) > MOST_OPEN_PARCELS or any(run != task.run for run, _ in _opened):
            forget()
        if (task.run, task.job.source) not in _opened:
            generator, design = task.source.open()
            _opened[task.run, task.job.source] = Sampler(generator, design, task.seed, task.stream)
        for order in task.cells:
            if (task.run, order.key) not in _opened:
                _opened[task.run, order.key] = _Fitter(order)
        self.sampler: Sampler = _opened[task.run, task.job.source]
        self.fitters: list[_Fitter] = [_opened[task.run, order.key] for order in task.cells]
        self.caught: list[Any] = []
        self.recorder, self.outcome = Recorder(task.keep), Outcome()

    def clock(self) -> float:
        return time.perf_counter() - self.compiling.seconds

    def perform(self) -> Outcome:
        job, outcome, rows, began = self.task.job, self.outcome, self.recorder.rows, self.clock()
        end = began + self.task.seconds
        for done, replication in enumerate(job.replications.tolist(), start=1):
            simulation = self.simulate(replication)
            people = people_of(simulation)
            outcome.people = len(people)
            if self.task.probe:
                outcome.left.append(job)
                break
            if self.fitters[0].whole_sample:
                self.fit_sample(replication, simulation, people)
            else:
                # Time enough that simulating a sample again for its other people costs little.
                self.fit_people(replication, simulation, people, max(end, began + 10 * outcome.simulating))
            if done < len(job.replications) and (outcome.left or self.clock() > end or len(rows) > MOST_ROWS):
                outcome.left.append(attrs.evolve(job, replications=job.replications[done:]))
                break
        outcome.rows, outcome.kept = as_table(rows), self.recorder.keeper.tables()
        outcome.returned, outcome.seconds = self.recorder.returned, self.clock() - began
        return outcome

    def simulate(self, replication: int) -> Simulation | SampleSimulation:
        key = (self.task.run, self.task.job.source, replication)
        if key in _last_sample:
            return _last_sample[key]
        _last_sample.clear()
        began = self.clock()
        try:
            simulation = self.sampler.simulate(replication)
        except Exception as error:
            error.add_note(f"Raised by the generator in replication {replication}.")
            raise
        if isinstance(simulation, SampleSimulation):
            _last_sample[key], self.outcome.simulating = simulation, self.clock() - began
        return simulation

    def fit_people(
        self, replication: int, simulation: Simulation | SampleSimulation, people: People, end: float
    ) -> None:
        job, count = self.task.job, len(people)
        places, done = job.places(count), 0
        for done, place in enumerate(places, start=1):
            participant, person = people[place]
            if job.record:
                self.recorder.add_data(Slot(self.task.record, replication, place, count), participant, person)
            for fitter in self.fitters:
                slot = Slot(fitter.order.key, replication, place, count)
                stream = self.sampler.fit_stream(replication, place, fitter.order.name)
                tried = self.attempt(fitter, slot, simulation, person.trials, stream)
                self.recorder.add_person(slot, tried, participant, person, fitter.truths, stream)
            if done < len(places) and self.clock() > end:
                this, rest = np.array([replication]), np.array(places[done:])
                self.outcome.left.append(attrs.evolve(job, replications=this, people=rest, onward=False))
                break
        self.outcome.share += done / count

    def fit_sample(self, replication: int, simulation: Simulation | SampleSimulation, people: People) -> None:
        sample = as_sample(simulation)
        trials = sample.trials
        for place, (participant, person) in enumerate(people if self.task.job.record else ()):
            self.recorder.add_data(
                Slot(self.task.record, replication, place, len(people)), participant, person
            )
        for fitter in self.fitters:
            slot = Slot(fitter.order.key, replication, 0, 1)
            stream = self.sampler.fit_stream(replication, 0, fitter.order.name)
            tried = self.attempt(fitter, slot, simulation, trials, stream)
            self.recorder.add_sample(slot, tried, sample, fitter.truths, stream)
        self.outcome.share += 1

    def attempt(
        self,
        fitter: _Fitter,
        slot: Slot,
        simulation: Simulation | SampleSimulation,
        trials: pd.DataFrame,
        stream: str,
    ) -> Attempt:
        task, order, compiled = self.task, fitter.order, self.compiling.seconds
        if fitter.external:
            dataset = dataset_id(task.job.source, slot.replication)
            tried = Attempt(fitter.external.look_up(dataset, simulation, slot.fit), 0)
        elif order.estimator.packed and (order.time_limit is not None or task.job.deaths):
            packed, limit = order.estimator.packed, order.time_limit
            tried = isolated_attempt(task.run, packed, trials, stream, limit, task.announce)
        else:
            tried = attempt(fitter.estimator, trials.copy(), stream, self.caught)
        if self.compiling.seconds > compiled:
            tried = tried._replace(seconds=max(0, tried.seconds - self.compiling.seconds + compiled))
        self.outcome.fits += 1
        self.outcome.fitting[order.key] += tried.seconds
        return tried
