"""What a worker does with a job: simulate, fit and score, until the job or its time ends."""

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import attrs
import numba
import numpy as np
import pandas as pd
import pyarrow as pa

from racesim.contracts import OK, Fit, SampleFit, SampleSimulation, Simulation, Truth
from racesim.estimators.function import as_estimator
from racesim.study.attempts import Attempt, attempt, failure, recorded_warnings
from racesim.study.compiling import compiling_in_turn
from racesim.study.external import External
from racesim.study.isolation import isolated_attempt
from racesim.study.jobs import Job
from racesim.study.keeping import Keeper
from racesim.study.sampling import People, Sampler, as_sample, dataset_id, people_of
from racesim.study.scoring import MalformedFit, Row, TruthHooks, as_table, diagnostic_scores, scores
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
        self.estimator, self.truths = as_estimator(given), TruthHooks(given)
        self.whole_sample = bool(getattr(given, "whole_sample", False))


class _Work:
    def __init__(self, task: Task, compiling: Any) -> None:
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
        self.cells: list[tuple[CellOrder, _Fitter]] = [(o, _opened[task.run, o.key]) for o in task.cells]
        self.caught: list[Any] = []
        self.rows: list[Row] = []
        self.keeper, self.outcome = Keeper(task.keep), Outcome()

    def clock(self) -> float:
        return time.perf_counter() - self.compiling.seconds

    def perform(self) -> Outcome:
        job, outcome, began = self.task.job, self.outcome, self.clock()
        end = began + self.task.seconds
        for done, replication in enumerate(job.replications.tolist(), start=1):
            simulation = self.simulate(replication)
            people = people_of(simulation)
            outcome.people = len(people)
            if self.task.probe:
                outcome.left.append(job)
                break
            if self.cells[0][1].whole_sample:
                self.fit_sample(replication, simulation, people)
            else:
                # Time enough that simulating a sample again for its other people costs little.
                self.fit_people(replication, simulation, people, max(end, began + 10 * outcome.simulating))
            if done < len(job.replications) and (
                outcome.left or self.clock() > end or len(self.rows) > MOST_ROWS
            ):
                outcome.left.append(attrs.evolve(job, replications=job.replications[done:]))
                break
        outcome.rows, outcome.kept = as_table(self.rows), self.keeper.tables()
        outcome.seconds = self.clock() - began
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
                self.record(replication, place, count, participant, person)
            for order, fitter in self.cells:
                tried = self.attempt(order, fitter, simulation, person.trials, replication, place)
                head = (order.key, replication, place, count)
                self.add(head, order, tried, tried.fit, participant, person, fitter, place)
            if done < len(places) and self.clock() > end:
                this, rest = np.array([replication]), np.array(places[done:])
                self.outcome.left.append(attrs.evolve(job, replications=this, people=rest, onward=False))
                break
        self.outcome.share += done / count

    def fit_sample(self, replication: int, simulation: Simulation | SampleSimulation, people: People) -> None:
        sample = as_sample(simulation)
        trials = sample.trials
        if self.task.job.record:
            for place, (participant, person) in enumerate(people):
                self.record(replication, place, len(people), participant, person)
        for order, fitter in self.cells:
            tried = self.attempt(order, fitter, simulation, trials, replication, 0)
            fit = (
                tried.fit if isinstance(tried.fit, SampleFit) else SampleFit(people={}, population=tried.fit)
            )
            by_name = {str(participant): own for participant, own in fit.people.items()}
            if strangers := by_name.keys() - {str(participant) for participant, _ in people}:
                tried = failure(
                    MalformedFit(f"The sample has no participant {min(strangers)}."), tried.seconds
                )
                by_name, fit = {}, SampleFit(people={}, population=tried.fit)  # type: ignore[arg-type]
            head = (order.key, replication, 0, 1)
            for place, (participant, person) in enumerate(people if by_name else ()):
                own = by_name.get(str(participant)) or Fit(status="missing from the sample's fit")
                self.add(head, order, tried, own, participant, person, fitter, place)
            whole = fit.population
            if whole.estimates or whole.draws or whole.notes or whole.status != OK or not by_name:
                self.add(head, order, tried, whole, None, sample, fitter, -1)
        self.outcome.share += 1

    def attempt(
        self,
        order: CellOrder,
        fitter: _Fitter,
        simulation: Simulation | SampleSimulation,
        trials: pd.DataFrame,
        replication: int,
        place: int,
    ) -> Attempt:
        task, compiled = self.task, self.compiling.seconds
        stream = self.sampler.fit_stream(replication, place, order.name)
        if type(fitter.estimator) is External:
            tried = Attempt(
                fitter.estimator.look_up(dataset_id(task.job.source, replication), simulation, place), 0
            )
        elif order.estimator.packed and (order.time_limit is not None or task.job.deaths):
            limit = order.time_limit
            tried = isolated_attempt(task.run, order.estimator.packed, trials, stream, limit, task.announce)
        else:
            tried = attempt(fitter.estimator, trials.copy(), stream, self.caught)
        if self.compiling.seconds > compiled:
            tried = tried._replace(seconds=max(0, tried.seconds - self.compiling.seconds + compiled))
        self.outcome.fits += 1
        self.outcome.returned += tried.traceback is None
        self.outcome.fitting[order.key] += tried.seconds
        return tried

    def add(
        self,
        head: Row,
        order: CellOrder,
        tried: Attempt,
        fit: Any,
        participant: Hashable,
        data: Simulation | SampleSimulation,
        fitter: _Fitter,
        place: int,
    ) -> None:
        """Scores the fit of one person, or of the population."""
        replication, person = head[1], data if isinstance(data, Simulation) else None
        values: Mapping[str, float] = {}
        try:
            if not isinstance(fit, Fit):
                raise MalformedFit("Only an estimator with whole_sample = True returns an rs.SampleFit.")
            if tried.traceback is None:
                truths = fitter.truths
                values = (
                    truths.of_person(data) if isinstance(data, Simulation) else truths.of_population(data)
                )
            ties = self.sampler.fit_stream(replication, place, order.name) + "\0ties" if fit.draws else ""
            scored = scores(fit, data.truth, values, ties)
        except MalformedFit as error:
            self.outcome.returned -= not fitter.whole_sample
            tried = failure(error, tried.seconds)
            fit = tried.fit
            scored = scores(fit, Truth(), {}, "")
        notes = "; ".join((*fit.notes, *tried.warnings)) if fit.notes or tried.warnings else ""
        who = None if participant is None else str(participant)
        head = (*head, who, fit.status, notes, tried.traceback, tried.seconds)
        self.rows += [head + row for row in scored]
        if self.task.keep:
            self.keeper.add_fit(order.key, replication, participant, person, fit)
        if replication == 1 and place == 0 and person:
            self.keeper.add_example(order.key, participant, person, fit)

    def record(
        self, replication: int, place: int, count: int, participant: Hashable, person: Simulation
    ) -> None:
        scored = diagnostic_scores(person.truth)
        if "trials" in self.task.keep:
            self.keeper.add_trials(self.task.record, replication, participant, person)
            scored = scored or scores(Fit(), Truth(), {}, "")  # a row, so that they are kept only once
        if scored:
            head = (self.task.record, replication, place, count, str(participant), OK, "", None, 0)
            self.rows += [head + row for row in scored]
