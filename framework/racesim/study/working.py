"""What a worker does with a job: simulate, fit and score, until the job or its time ends."""

import inspect
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from racesim.contracts import SampleSimulation, Simulation
from racesim.errors import InputError
from racesim.execution.adapters import as_estimator
from racesim.execution.attempts import Attempt, attempt, recorded_warnings
from racesim.execution.compiling import Compiling, compiling_in_turn
from racesim.execution.isolation import isolated_attempt
from racesim.execution.modules import package_digest
from racesim.execution.recording import Recorder, Slot
from racesim.execution.sampling import Sampler, as_sample, dataset_id, people_of
from racesim.execution.scoring import TruthHooks, as_table
from racesim.execution.streams import global_state_kept, globals_were_used, lent_stream, stream
from racesim.execution.workers import one_thread
from racesim.study.external import External
from racesim.study.tasks import CellOrder, Outcome, Task

MOST_OPEN_PARCELS = 64
MOST_ROWS = 100_000

# Warning filters and NumPy's global state belong to the process, so its threads take turns.
_turn = threading.RLock()
_seeding: dict[str, bool] = {}
_opened: dict[str, Any] = {}
_last_sample: dict[tuple[str, int], SampleSimulation] = {}


def perform(task: Task) -> Outcome:
    import numba

    if task.package and task.package != package_digest():
        raise InputError("A worker has another version of racesim. Install the same one everywhere.")
    if task.remote and numba.config.NUMBA_NUM_THREADS > 1:
        numba.set_num_threads(1)
    with _turn, compiling_in_turn(task.run if task.announce else None) as compiling:
        if task.run not in _seeding:
            forget()
        # Seeding the global states costs more than a quick fit, so a run first tries to do without.
        while True:
            with global_state_kept():
                work = _Work(task, compiling, seeding := _seeding.setdefault(task.run, False))
                with one_thread(), recorded_warnings() as work.caught:
                    outcome = work.perform()
                if seeding or not globals_were_used():
                    return outcome
            forget()
            _seeding[task.run] = True


def forget() -> None:
    """Let go of the objects of the runs so far."""
    _seeding.clear()
    _opened.clear()
    _last_sample.clear()


class _Fitter:
    def __init__(self, order: CellOrder, seeding: bool) -> None:
        given = order.estimator.open()
        self.order, self.estimator, self.truths = order, as_estimator(given), TruthHooks(given)
        takes_rng = self.estimator is given or "rng" in inspect.signature(given).parameters
        self.start: Callable[[str], Any] = lent_stream if seeding else stream if takes_rng else lambda _: None
        self.external = given if isinstance(given, External) else None
        self.whole_sample = bool(getattr(given, "whole_sample", False))


class _Work:
    def __init__(self, task: Task, compiling: Compiling, seeding: bool) -> None:
        self.task, self.compiling = task, compiling
        start = lent_stream if seeding else stream
        if len(_opened) > MOST_OPEN_PARCELS:
            _opened.clear()
        if task.job.source not in _opened:
            generator, design = task.source.open()
            _opened[task.job.source] = Sampler(generator, design, task.seed, task.stream, start)
        for order in task.cells:
            if order.key not in _opened:
                _opened[order.key] = _Fitter(order, seeding)
        self.sampler: Sampler = _opened[task.job.source]
        self.fitters: list[_Fitter] = [_opened[order.key] for order in task.cells]
        self.caught: list[Any] = []
        self.recorder, self.outcome = Recorder(task.keep), Outcome()

    def clock(self) -> float:
        return time.perf_counter() - self.compiling.seconds

    def perform(self) -> Outcome:
        job, outcome, began = self.task.job, self.outcome, self.clock()
        if self.task.probe:
            self.simulate(int(job.replications[0]))
            outcome.left = [job]
        elif self.fitters[0].whole_sample:
            self.fit_samples(began)
        else:
            self.fit_people(began)
        outcome.rows, outcome.kept = as_table(self.recorder.rows), self.recorder.keeper.tables()
        outcome.returned, outcome.seconds = self.recorder.returned, self.clock() - began
        return outcome

    def simulate(self, replication: int) -> Simulation | SampleSimulation:
        key = (self.task.job.source, replication)
        simulation: Simulation | SampleSimulation | None = _last_sample.get(key)
        if simulation is None:
            _last_sample.clear()
            began = self.clock()
            try:
                simulation = self.sampler.simulate(replication)
            except Exception as error:
                error.add_note(f"Raised by the generator in replication {replication}.")
                raise
            if isinstance(simulation, Simulation):
                return simulation
            _last_sample[key], self.outcome.simulating = simulation, self.clock() - began
        self.outcome.people = len(simulation.people)  # type: ignore[union-attr]
        return simulation

    def fit_people(self, began: float) -> None:
        job, outcome, recorder = self.task.job, self.outcome, self.recorder
        for replication in job.replications.tolist():
            simulation = self.simulate(replication)
            people = people_of(simulation)
            count = len(people)
            for place in job.places(count):
                participant, person = people[place]
                if job.record:
                    recorder.add_data((self.task.record, replication, place, count), participant, person)
                for fitter, trials in self.copies(person.trials):
                    slot = (fitter.order.key, replication, place, count)
                    stream = self.sampler.fit_stream(replication, place, fitter.order.name)
                    tried = self.attempt(fitter, slot, simulation, trials, stream)
                    recorder.add_person(slot, tried, participant, person, fitter.truths, stream)
                outcome.share += 1 / count
                if self.is_over(began):
                    outcome.left = job.after(replication, place, count)
                    return

    def fit_samples(self, began: float) -> None:
        job, recorder = self.task.job, self.recorder
        for replication in job.replications.tolist():
            sample = as_sample(simulation := self.simulate(replication))
            count = len(sample.people)
            for place, (participant, person) in enumerate(sample.people.items() if job.record else ()):
                recorder.add_data((self.task.record, replication, place, count), participant, person)
            for fitter, trials in self.copies(sample.trials):
                slot = (fitter.order.key, replication, 0, 1)
                stream = self.sampler.fit_stream(replication, 0, fitter.order.name)
                tried = self.attempt(fitter, slot, simulation, trials, stream)
                recorder.add_sample(slot, tried, sample, fitter.truths, stream)
            self.outcome.share += 1
            if self.is_over(began):
                self.outcome.left = job.after(replication, 0, 1)
                return

    def copies(self, trials: pd.DataFrame) -> Iterator[tuple[_Fitter, pd.DataFrame]]:
        """A copy for each estimator, so that none can change what another gets, or the generator's own."""
        last = trials.copy()  # it joins columns of one type, which makes further copies four times quicker
        for fitter in self.fitters[:-1]:
            yield fitter, last.copy()
        yield self.fitters[-1], last

    def is_over(self, began: float) -> bool:
        """A task also takes time enough that simulating a sample again for its other people costs little."""
        spent = self.clock() - began
        late = spent > self.task.seconds and (
            spent > 10 * self.outcome.simulating or self.outcome.share > 0.9999
        )
        return late or len(self.recorder.rows) > MOST_ROWS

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
            tried = Attempt(
                fitter.external.look_up(dataset_id(task.job.source, slot[1]), simulation, slot[2]), 0
            )
        elif order.estimator.packed and (order.time_limit is not None or task.job.deaths):
            packed, limit = order.estimator.packed, order.time_limit
            tried = isolated_attempt(task.run, packed, trials, stream, limit, task.announce)
        else:
            tried = attempt(fitter.estimator, trials, stream, self.caught, fitter.start)
        if self.compiling.seconds > compiled:
            tried.seconds = max(0, tried.seconds - self.compiling.seconds + compiled)
        self.outcome.fits += 1
        self.outcome.fitting[order.key] += tried.seconds
        return tried
