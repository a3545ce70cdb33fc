"""The one path from data sets to scored fits, for studies, real data, plans, batteries and replays.

A source gives a data set for each replication. A cell is one estimator on one source. A job names some cells
and replications. The scheduler cuts it into tasks, and a task simulates, fits and scores in any process.
"""

import threading
import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from itertools import islice
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa

from racesim.arrays import Integers
from racesim.contracts import SampleSimulation, Simulation
from racesim.errors import InputError
from racesim.execution.adapters import Fitter
from racesim.execution.attempts import Attempt, attempt, recorded_warnings
from racesim.execution.compile_lock import CompileLock, compiling_in_turn
from racesim.execution.copies import refuse_own_randomness
from racesim.execution.data_sets import DataSet, DataSets, as_sample, id_of, people_of, require_same_trials
from racesim.execution.isolation import end_isolation, isolated_attempt
from racesim.execution.modules import package_digest
from racesim.execution.pickles import Packer, Portable
from racesim.execution.records import ATTEMPTS, Recorder, Slot
from racesim.execution.scheduler import Job, Outcome, Scheduler
from racesim.execution.streams import StreamName, global_state_kept, globals_were_used, seeding_stream, stream
from racesim.execution.workers import ExecutorWorkers, Workers, one_thread

MOST_FITS = 100_000_000
MOST_ROWS = 100_000
MOST_CHECKED = 50
# Past this, further data go unchecked, and an estimator that cannot fit them has failed fits there.
CHECKING_SECONDS = 3
# Seeding the global random states takes 25 µs for each data set and fit, a fifth of a very quick replication.
# Quick fits therefore do without. If one then draws from those states, its task is done again with seeds.
QUICK_FIT_SECONDS = 0.005

# Warning filters and the global random states belong to the process, so its threads take turns.
_process_lock = threading.RLock()
_latest_sample: dict[tuple[str, str, int], DataSet] = {}


@attrs.frozen(eq=False)
class Source:
    """Data sets, and their estimators by cell.

    `record` is the cell for the data's own diagnostics, and `place` says where they belong, for errors.
    The first `witnessed` replications leave a digest of their data there, for a later run to compare.
    """

    key: str
    data: DataSets
    cells: dict[str, Fitter]
    record: str = ""
    place: str = ""
    witnessed: int = 0

    def jobs(self, replications: Sequence[int] | Integers) -> list[Job]:
        """A job for the estimators of one person, and a job for those of a whole sample."""
        jobs = []
        for whole in (False, True):
            cells = tuple(key for key, fitter in self.cells.items() if fitter.whole_sample == whole)
            if cells and len(replications):
                jobs.append(Job(self.key, cells, np.asarray(replications), whole_sample=whole))
        return jobs

    def check(self, job: Job) -> None:
        """Refuses an estimator that can never fit these data. What is wrong with only some is a result."""
        for fitter in (self.cells[key] for key in job.cells):
            try:
                refuse_own_randomness(fitter.given)
                with global_state_kept():
                    if fitter.stored:
                        fitter.stored.check_complete(self.data, job.replications.tolist())
                    elif fitter.check:
                        _check_some(fitter.check, islice(self._trials(job), MOST_CHECKED))
            except InputError as error:
                place = f" in {self.place}" if self.place else ""
                raise InputError(f"The estimator {fitter.name!r} cannot be used{place}: {error}") from None

    def _trials(self, job: Job) -> Iterator[pd.DataFrame]:
        for replication in job.replications[:MOST_CHECKED].tolist():
            sample = as_sample(self.data.data_set(replication))
            for data in [sample] if job.whole_sample else sample.people.values():
                yield data.trials.copy()


def check_size(fits: int, counted: str) -> None:
    """Refuses work whose results no machine could read back. `counted` says what makes it so large."""
    if fits > MOST_FITS:
        raise InputError(f"{counted} make {fits:,} fits. The limit is {MOST_FITS:,}.")


def _check_some(check: Any, tables: Iterator[pd.DataFrame]) -> None:
    """Raises the first error, unless one of the tables passes."""
    errors, began = [], time.monotonic()
    for trials in tables:
        try:
            return check(trials)
        except InputError as error:
            errors.append(error)
        if time.monotonic() > began + CHECKING_SECONDS:
            break
    raise errors[0]


class Engine(Scheduler):
    """Does jobs on some sources. Each outcome's `results` are `Records`.

    `keep` and `targets` are the `Recorder`'s. With `debugging`, errors and warnings reach the caller.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        workers: Workers,
        *,
        progress: bool = False,
        keep: tuple[str, ...] = (),
        targets: tuple[str, ...] = (),
        debugging: bool = False,
    ) -> None:
        super().__init__(workers, progress)
        self.sources = {source.key: source for source in sources}
        self._keep, self._targets, self._debugging = keep, targets, debugging
        self._packer = Packer()
        self._packed: dict[int, Portable] = {}
        self._globals_used = False

    def check(self, jobs: Sequence[Job]) -> None:
        """`Source.check` for as many jobs as there is time for. Stored fits are always checked."""
        with compiling_in_turn(self.run if self.progress else None) as compiler:
            began = time.perf_counter()
            for job in jobs:
                source = self.sources[job.source]
                in_time = time.perf_counter() - began - compiler.seconds < CHECKING_SECONDS
                if in_time or any(source.cells[key].stored for key in job.cells):
                    source.check(job)

    def pack(self, jobs: Sequence[Job]) -> None:
        """Refuses, before any work, what cannot travel to the workers."""
        for job in jobs:
            self.task(attrs.evolve(job, replications=job.replications[:1]), 0)

    def attempts(
        self, jobs: Sequence[Job], title: str = ""
    ) -> Iterator[tuple[tuple[str, int, int], Attempt]]:
        """Does the jobs, and gives each fit as it arrives, with its cell, replication and place."""
        self._keep = (ATTEMPTS,)
        for outcome in filter(None, self.outcomes(jobs, title)):
            yield from outcome.results.attempts.items()

    def rows(self, jobs: Sequence[Job]) -> pd.DataFrame:
        """Does the jobs, and gives their scores in order of replication and place in the sample."""
        tables = [outcome.results.rows for outcome in self.outcomes(jobs) if outcome]
        columns = ["replication", "fit", "status", "target", "truth", "estimate", "lower", "upper"]
        rows = pa.concat_tables(tables).select(columns).to_pandas(strings_to_categorical=True)
        return rows.sort_values(["replication", "fit"], kind="stable", ignore_index=True)

    def try_out(self, job: Job, seconds: float) -> Outcome:
        """The outcome of working on a job for about so long, or on one data set."""
        return self.workers.submit(attrs.evolve(self.task(job, seconds), first=False)).result()

    def data_set(self, source: Source, replication: int) -> DataSet:
        """A data set, which this process's next task need not make again."""
        _latest_sample.clear()
        with global_state_kept(), one_thread():
            return _latest_sample.setdefault(
                (self.run, source.key, replication), source.data.data_set(replication)
            )

    def task(self, job: Job, seconds: float) -> "Task":
        source = self.sources[job.source]
        data = source.data.part(job.replications.tolist()) if self.workers.remote else source.data
        each = self.costs.replication_seconds(job) or np.inf
        quick = each < QUICK_FIT_SECONDS * self.costs.people.get(job.source, 1) * len(job.cells)
        first = source.witnessed > 0 and job.source not in self.costs.people
        return Task(
            run=self.run,
            job=job,
            seconds=seconds,
            data=self._portable(data, "The generator or design") if data is source.data else Portable(data),
            fitters={key: self._portable_fitter(source.cells[key]) for key in job.cells},
            record=source.record,
            witnessed=source.witnessed,
            keep=self._keep,
            targets=self._targets,
            first=first,
            seed_globals=first or self._globals_used or self._debugging or not quick,
            debugging=self._debugging,
            announce=self.progress,
            remote=self.workers.remote,
            package=package_digest() if isinstance(self.workers, ExecutorWorkers) else None,
        )

    def place(self, job: Job) -> str:
        place = self.sources[job.source].place
        return f"In {place}." if place else ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        end_isolation()
        _latest_sample.clear()

    def _receive(self, future: Future) -> Outcome | None:
        outcome = super()._receive(future)
        if outcome and outcome.results is None:
            self._globals_used = True
            return None
        return outcome

    def _portable_fitter(self, fitter: Fitter) -> Portable:
        isolated = fitter.time_limit is not None and not self._debugging
        return self._portable(fitter, f"The estimator {fitter.name!r}", isolated)

    def _portable(self, content: object, what: str, isolated: bool = False) -> Portable:
        if not (self.workers.remote or isolated):
            return Portable(content)
        if id(content) not in self._packed:
            self._packed[id(content)] = self._packer.pack(content, what)
        return self._packed[id(content)]


@attrs.frozen(kw_only=True, eq=False)
class Task:
    """A job with all that it takes. Calling it works until the job or its `seconds` end.

    The `first` task of a witnessed source also makes sure that its data sets follow from their streams alone.
    If something drew from the global random states without `seed_globals`, it has no results and leaves
    the whole job.
    """

    run: str
    job: Job
    seconds: float
    data: Portable
    fitters: Mapping[str, Portable]
    record: str
    witnessed: int
    keep: tuple[str, ...]
    targets: tuple[str, ...]
    first: bool
    seed_globals: bool
    debugging: bool
    announce: bool
    remote: bool
    package: str | None

    def __call__(self) -> Outcome:
        import numba

        if self.package and self.package != package_digest():
            raise InputError("A worker has another version of racesim. Install the same one everywhere.")
        if self.remote and numba.config.NUMBA_NUM_THREADS > 1:
            numba.set_num_threads(1)
        announce = self.run if self.announce else None
        with _process_lock, compiling_in_turn(announce) as compiler, global_state_kept():
            work = _Work(self, compiler)
            recording: Any = nullcontext([]) if self.debugging else recorded_warnings()
            with one_thread(), recording as caught:
                outcome = work.perform(caught)
            if self.seed_globals or not globals_were_used():
                return outcome
            _latest_sample.clear()
            return Outcome(left=[self.job], people=outcome.people)


class _Work:
    def __init__(self, task: Task, compiler: CompileLock) -> None:
        self.task, self.job, self.compiler = task, task.job, compiler
        self.data: DataSets = task.data.open()
        self.fitters: list[tuple[str, Fitter]] = [(key, each.open()) for key, each in task.fitters.items()]
        self.start = seeding_stream if task.seed_globals else stream
        self.recorder = Recorder(task.keep, task.targets, self.data.simulated, strict=task.debugging)
        self.outcome = Outcome()
        self.simulating = 0.0
        self.ids: dict[int, str] = {}
        self.rehearsed: DataSet | None = None

    def clock(self) -> float:
        return time.perf_counter() - self.compiler.seconds

    def perform(self, caught: list[Any]) -> Outcome:
        if self.task.first:
            self.rehearsed = self.data.data_set(int(self.job.replications[0]))
        self.caught, self.began = caught, self.clock()
        if self.job.probe:
            self.data_set(int(self.job.replications[0]))
            self.outcome.left = [attrs.evolve(self.job, probe=False)]
        elif self.job.whole_sample:
            self.fit_samples()
        else:
            self.fit_people()
        self.outcome.results = self.recorder.records()
        self.outcome.seconds = self.clock() - self.began
        return self.outcome

    def data_set(self, replication: int) -> DataSet:
        """A sample is remembered, since the next task may be for more of its people."""
        key = (self.task.run, self.job.source, replication)
        simulation = _latest_sample.get(key)
        if simulation is None:
            _latest_sample.clear()
            began = self.clock()
            simulation = self.data.data_set(replication, self.start)
            self.simulating = self.clock() - began
            if isinstance(simulation, SampleSimulation):
                _latest_sample[key] = simulation
                self.outcome.simulating = self.simulating
        if isinstance(simulation, SampleSimulation):
            self.outcome.people = len(simulation.people)
        if self.rehearsed is not None:
            require_same_trials(self.rehearsed, simulation)
            self.rehearsed = None
        return simulation

    def fit_people(self) -> None:
        job, outcome, recorder = self.job, self.outcome, self.recorder
        for replication in job.replications.tolist():
            simulation = self.data_set(replication)
            people = people_of(simulation)
            count = len(people)
            for place in job.places(count):
                participant, person = people[place]
                if job.record:
                    self.add_data((self.task.record, replication, place, count), participant, person)
                for key, fitter, trials in self.copies(person.trials):
                    slot = (key, replication, place, count)
                    name = self.data.fit_stream(replication, place, fitter.name)
                    tried = self.attempt(fitter, slot, simulation, trials, name)
                    recorder.add_fit(slot, tried, fitter, name, person, participant)
                outcome.share += 1 / count
                if self.is_over():
                    outcome.left = job.after(replication, place, count)
                    return

    def fit_samples(self) -> None:
        job, recorder = self.job, self.recorder
        for replication in job.replications.tolist():
            simulation = self.data_set(replication)
            sample = as_sample(simulation)
            for place, (participant, person) in enumerate(sample.people.items() if job.record else ()):
                slot = (self.task.record, replication, place, len(sample.people))
                self.add_data(slot, participant, person)
            for key, fitter, trials in self.copies(sample.trials):
                slot = (key, replication, 0, 1)
                name = self.data.fit_stream(replication, 0, fitter.name)
                tried = self.attempt(fitter, slot, simulation, trials, name)
                recorder.add_fit(slot, tried, fitter, name, sample)
            self.outcome.share += 1
            if self.is_over():
                self.outcome.left = job.after(replication)
                return

    def add_data(self, slot: Slot, participant: Hashable, person: Simulation) -> None:
        witnessed = slot[1] <= self.task.witnessed
        self.recorder.add_data(slot, participant, person, self.simulating if witnessed else None)

    def copies(self, trials: pd.DataFrame) -> Iterator[tuple[str, Fitter, pd.DataFrame]]:
        """A copy for each estimator, so that none can change what another gets, or the generator's own."""
        last = trials.copy()  # it joins columns of one type, which makes further copies four times quicker
        for key, fitter in self.fitters[:-1]:
            yield key, fitter, last.copy()
        if self.fitters:
            yield *self.fitters[-1], last

    def is_over(self) -> bool:
        """A task also takes time enough that simulating a sample again for its other people costs little."""
        spent = self.clock() - self.began
        if spent > self.task.seconds and (
            spent > 10 * self.outcome.simulating or self.outcome.share > 0.9999
        ):
            return True
        return len(self.recorder.rows) > MOST_ROWS

    def attempt(
        self, fitter: Fitter, slot: Slot, simulation: DataSet, trials: pd.DataFrame, name: StreamName
    ) -> Attempt:
        task, compiled = self.task, self.compiler.seconds
        key, replication, place, _ = slot
        if fitter.stored:
            if replication not in self.ids:
                self.ids[replication] = id_of(simulation, replication)
            tried = Attempt(fitter.stored.look_up(self.ids[replication], simulation, place), 0)
        elif task.debugging:
            tried = Attempt(fitter.fit(trials, self.start(name)), 0)
        elif fitter.time_limit is not None or self.job.crashes:
            # After a crash each fit gets a process of its own, which shows the one to blame.
            announce = task.run if task.announce else None
            tried = isolated_attempt(task.run, task.fitters[key], trials, name, fitter.time_limit, announce)
        else:
            rng = self.start(name) if fitter.takes_rng or task.seed_globals else None
            tried = attempt(fitter, trials, rng, self.caught)
        if self.compiler.seconds > compiled:
            tried.seconds = max(0, tried.seconds - self.compiler.seconds + compiled)
        self.outcome.fits += 1
        self.outcome.fitting[key] += tried.seconds
        return tried
