"""The one loop that cuts jobs into tasks of about half a second, and keeps the workers busy with them."""

import sys
import time
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import attrs
import numpy as np
from tqdm import tqdm

from racesim.arrays import Integers
from racesim.execution.workers import Workers

TASK_SECONDS = 0.5
SHORTEST_TASK_SECONDS = 0.05
MOST_REPLICATIONS_A_TASK = 20_000
MOST_CRASHES = 3
SECONDS_BETWEEN_LOG_LINES = 30


@attrs.frozen(eq=False)
class Job:
    """Some cells of a source, on some replications. With `people`, just those of a single replication.

    whole_sample: a replication cannot be split by its people.
    record: the data's own diagnostics are to be stored too.
    onward: whoever comes after `people` belongs to it, since a sample's size may vary.
    probe: it only counts the people of its first replication.
    crashes: how often it has ended its worker.
    """

    source: str
    cells: tuple[str, ...]
    replications: Integers
    people: Integers | None = None
    whole_sample: bool = False
    record: bool = False
    onward: bool = False
    probe: bool = False
    crashes: int = 0

    def places(self, sample_size: int) -> Sequence[int]:
        """The job's people in a sample, counted from 0."""
        if self.people is None:
            return range(sample_size)
        later = range(self.people[-1] + 1, sample_size) if self.onward else ()
        return [*self.people[self.people < sample_size].tolist(), *later]

    def after(self, replication: int, place: int = 0, sample_size: int = 1) -> list["Job"]:
        """What is left once the work has got to this person of this replication."""
        left = []
        if people := [later for later in self.places(sample_size) if later > place]:
            begun = np.array([replication])
            left.append(attrs.evolve(self, replications=begun, people=np.array(people), onward=False))
        if len(later := self.replications[self.replications > replication]):
            left.append(attrs.evolve(self, replications=later))
        return left

    def share(self, sample_size: int | None) -> float:
        """The job's size in replications."""
        if self.people is None:
            return len(self.replications)
        return len(self.people) / (sample_size or int(self.people.max()) + 1)

    def split_people(self, first: int, sample_size: int) -> tuple["Job", "Job"]:
        people = np.arange(sample_size) if self.people is None else self.people
        rest = attrs.evolve(self, people=people[first:], onward=self.onward or self.people is None)
        return attrs.evolve(self, people=people[:first], onward=False), rest


@attrs.define
class Outcome:
    """What a task did, and the jobs that it leaves. `share` counts replications; times omit compiling."""

    results: Any = None
    left: list[Job] = attrs.field(factory=list)
    share: float = 0
    people: int = 1
    fits: int = 0
    seconds: float = 0
    fitting: dict[str, float] = attrs.field(factory=lambda: defaultdict(float))
    simulating: float = 0

    @property
    def not_fitting(self) -> float:
        """The other time that `share` took. A sample is simulated whole, however few of it are fitted."""
        return max(1e-7, self.seconds - sum(self.fitting.values()) - self.simulating * max(0, 1 - self.share))


class _Rate:
    """Seconds for each replication.

    Later tasks weigh more, since the first ones pay for imports. Yet ever more of them count, so that a few
    slow fits do not sway a long run's forecast.
    """

    def __init__(self) -> None:
        self._seconds = self._share = self._tasks = 0.0

    def add(self, seconds: float, share: float) -> None:
        self._tasks += 1
        memory = self._tasks / (self._tasks + 2)
        self._seconds = memory * self._seconds + seconds
        self._share = memory * self._share + share

    @property
    def value(self) -> float:
        return self._seconds / self._share


class Costs:
    """What the work costs. A cell or source that has not run yet is taken to cost what the latest did."""

    def __init__(self) -> None:
        self.people: dict[str, int] = {}
        self.simulating: dict[str, float] = {}
        self._rates: dict[str, _Rate] = {}
        self._any_cell, self._any_source = _Rate(), _Rate()

    def learn(self, job: Job, outcome: Outcome) -> None:
        self.people[job.source] = outcome.people
        if outcome.simulating:
            self.simulating[job.source] = outcome.simulating
        if not outcome.share:
            return
        for key, seconds in outcome.fitting.items():
            self._rates.setdefault(key, _Rate()).add(seconds, outcome.share)
        fitting = sum(outcome.fitting.values())
        self._any_cell.add(fitting / len(job.cells), outcome.share)
        for rate in (self._rates.setdefault(job.source, _Rate()), self._any_source):
            rate.add(outcome.not_fitting, outcome.share)

    def knows(self, job: Job) -> bool:
        return all(key in self._rates for key in job.cells)

    def replication_seconds(self, job: Job) -> float | None:
        """The cost of a whole replication of a job's cells, or None before any is known."""
        if not self._rates:
            return None
        fitting = sum(self._rates.get(key, self._any_cell).value for key in job.cells)
        return fitting + self._rates.get(job.source, self._any_source).value

    def seconds(self, job: Job) -> float:
        return (self.replication_seconds(job) or 0) * job.share(self.people.get(job.source))


class Scheduler(ABC):
    """Takes the sources in turn, so that every condition has results early.

    A task that outlasts its time hands the rest back, so a wrong guess at a cost does no harm.
    """

    def __init__(self, workers: Workers, progress: bool) -> None:
        self.workers, self.progress, self.costs = workers, progress, Costs()
        self.run = uuid.uuid4().hex
        self._waiting: deque[Job] = deque()
        self._running: dict[Future, Job] = {}
        self._seconds_left = 0.0  # on one core
        self._since_counted = 0

    @property
    def task_seconds(self) -> float:
        return 2 * TASK_SECONDS if self.workers.remote else TASK_SECONDS

    @abstractmethod
    def task(self, job: Job, seconds: float) -> Callable[[], Outcome]:
        """What works on a job for about so long, in any process."""

    def place(self, job: Job) -> str:
        """Where the job belongs, as a sentence for errors."""
        return ""

    def outcomes(
        self, jobs: Sequence[Job], title: str = "", unit: str = "fit"
    ) -> Generator[Outcome | None, None, None]:
        """Each task's outcome as it arrives, and None now and then while nothing does."""
        self._waiting.extend(jobs)
        with _Progress(self.progress and bool(jobs), title, unit) as progress:
            while self._waiting or self._running:
                self._fill()
                done = wait(self._running, timeout=TASK_SECONDS / 2, return_when=FIRST_COMPLETED).done
                arrived = [found for future in done if (found := self._receive(future))]
                if self.workers.remote:
                    self._fill()  # before the caller turns to the disk
                progress.advance(arrived, self._seconds_left, self.workers.count)
                yield from arrived
                if not arrived:
                    yield None
            progress.finish()

    def _count_what_is_left(self) -> None:
        """Every task or so with few jobs, and seldom with many, so that its cost for each task is bounded."""
        self._since_counted += 1
        if self._since_counted > len(self._waiting) / 50 or not self._seconds_left:
            self._seconds_left = sum(map(self.costs.seconds, (*self._waiting, *self._running.values())))
            self._since_counted = 0

    def _fill(self) -> None:
        while self._waiting and len(self._running) < self.workers.slots:
            job = self._next()
            self._running[self.workers.submit(self.task(job, self.task_seconds))] = job

    def _receive(self, future: Future) -> Outcome | None:
        job, error = self._running.pop(future), future.exception()
        if error is None:
            outcome = future.result()
            self.costs.learn(job, outcome)
            self._waiting.extendleft(attrs.evolve(left, crashes=0) for left in reversed(outcome.left))
            self._count_what_is_left()
            return outcome
        if not self.workers.died(error):
            if place := self.place(job):
                error.add_note(place)
            raise error
        if job.crashes >= MOST_CRASHES:
            raise ChildProcessError(
                f"Workers keep ending outside any fit, from data set {job.replications[0]} on. The code that "
                f"makes or scores it may crash or run out of memory. {self.place(job)}".strip()
            ) from error
        self._waiting.appendleft(attrs.evolve(job, probe=False, crashes=job.crashes + 1))
        return None

    def _next(self) -> Job:
        """Cuts the next task from the first job."""
        job, costs, count = self._waiting.popleft(), self.costs, self.workers.count
        target = min(TASK_SECONDS, max(SHORTEST_TASK_SECONDS, self._seconds_left / (2 * count)))
        each = costs.replication_seconds(job)
        size = 1 if each is None else min(max(1, int(target / each)), MOST_REPLICATIONS_A_TASK)
        if not costs.knows(job):  # a guess that is far too low must not leave one worker with all of it
            size = min(size, max(1, len(job.replications) // count))
        if size < len(job.replications):
            self._waiting.append(attrs.evolve(job, replications=job.replications[size:]))
            job = attrs.evolve(job, replications=job.replications[:size])
        if count == 1 or size > 1:
            return job
        idle = self.workers.slots - len(self._running) - 1
        if not job.whole_sample:
            if job.source not in costs.people:
                return attrs.evolve(job, probe=len(self._waiting) < idle)
            job = self._some_people(job, each, target)
        if len(self._waiting) < idle and len(job.cells) > 1 and (each is None or costs.seconds(job) > target):
            self._waiting.appendleft(attrs.evolve(job, cells=job.cells[1:], record=False))
            job = attrs.evolve(job, cells=job.cells[:1])
        return job

    def _some_people(self, job: Job, each: float | None, target: float) -> Job:
        people = self.costs.people[job.source]
        # Each part of a sample may have to simulate all of it.
        simulating = self.costs.simulating.get(job.source, 0)
        target = max(target, simulating, min(10 * simulating, self._seconds_left / self.workers.count))
        size = 1 if each is None else max(1, int(target * people / each))
        if size >= (people if job.people is None else len(job.people)):
            return job
        first, rest = job.split_people(size, people)
        self._waiting.appendleft(rest)
        return first


class _Progress(tqdm):
    """A bar on standard error that moves often where somebody watches, and seldom in a log file."""

    def __init__(self, show: bool, title: str, unit: str) -> None:
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._title, self._unit = f"{title}: " if title else "", unit
        self._began, self._spent, self._done = time.monotonic(), 0.0, 0
        super().__init__(
            total=1,
            desc=f"{self._title}starting",
            bar_format="{percentage:3.0f}%|{bar}| {elapsed}, {desc}",
            disable=not show,
            mininterval=0.2 if watched else SECONDS_BETWEEN_LOG_LINES,
            maxinterval=3600,
            miniters=0,
            dynamic_ncols=watched,
        )

    def advance(self, arrived: list[Outcome], seconds_left: float, workers: int) -> None:
        self._spent += sum(outcome.seconds for outcome in arrived)
        self._done += sum(outcome.fits for outcome in arrived)
        remaining, share = "?", 0.0
        if self._spent and seconds_left:
            # Workers that share cores are slower than their number says, which the pace so far reveals.
            pace = min((time.monotonic() - self._began) / self._spent, 1) if self._spent > 5 else 1 / workers
            remaining = self.format_interval(seconds_left * pace)
            share = min(self._spent / (self._spent + seconds_left), 0.99)
        self.desc = f"{self._title}{self._done:,} {self._unit}s, {remaining} left"
        self.update(max(0, share - self.n))

    def finish(self) -> None:
        self.n = 1
        self.desc = f"{self._title}{self._done:,} {self._unit}s"
