"""Cuts jobs into tasks of about half a second, and keeps the workers busy with them."""

import uuid
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

import attrs

from racesim.execution.modules import package_digest
from racesim.execution.packing import Packer
from racesim.execution.workers import ExecutorWorkers, Workers
from racesim.study.conditions import in_words
from racesim.study.costs import Costs
from racesim.study.jobs import Job
from racesim.study.plan import Plan
from racesim.study.tasks import CellOrder, Outcome, Parcel, Task
from racesim.study.working import perform

TASK_SECONDS = 0.5
SHORTEST_TASK_SECONDS = 0.05
MOST_REPLICATIONS_A_TASK = 20_000
MOST_DEATHS = 3


class Scheduler:
    """Takes the sources in turn, so that every condition has results early.

    A task that outlasts its time hands the rest back, so a wrong guess at a cost does no harm.
    """

    def __init__(self, plan: Plan, workers: Workers, announce: bool) -> None:
        self.plan, self.workers, self.costs = plan, workers, Costs()
        self.run, self._announce = uuid.uuid4().hex, announce
        self._waiting: deque[Job] = deque()
        self._running: dict[Future, Job] = {}
        self._parcels: dict[object, Parcel] = {}
        self._packer = Packer()
        self.seconds_left = 0.0  # on one core
        self._since_counted = 0

    def prepare(self, jobs: list[Job]) -> None:
        """Packs all that the jobs need, so that what cannot travel is refused before any work."""
        for job in jobs:
            self._task(job, probe=False)

    def outcomes(self, jobs: list[Job]) -> Iterator[Outcome | None]:
        """Each task's outcome as it arrives, and None now and then while nothing does."""
        self._waiting.extend(jobs)
        while self._waiting or self._running:
            self._fill()
            done = wait(self._running, timeout=TASK_SECONDS / 2, return_when=FIRST_COMPLETED).done
            arrived = [found for future in done if (found := self._receive(future))]
            if self.workers.remote:
                self._fill()  # before the caller turns to the disk
            yield from arrived
            if not arrived:
                yield None

    def try_out(self, job: Job, seconds: float) -> Outcome:
        """The outcome of working on a job for about so long, or for one data set."""
        task = attrs.evolve(self._task(job, probe=False), seconds=seconds)
        return self.workers.submit(perform, task).result()

    def _count_what_is_left(self) -> None:
        """Every task or so with few jobs, and seldom with many, so that its cost for each task is bounded."""
        self._since_counted += 1
        if self._since_counted > len(self._waiting) / 50 or not self.seconds_left:
            self.seconds_left = sum(map(self.costs.seconds, (*self._waiting, *self._running.values())))
            self._since_counted = 0

    def _fill(self) -> None:
        while self._waiting and len(self._running) < self.workers.slots:
            job, probe = self._next()
            self._running[self.workers.submit(perform, self._task(job, probe))] = job

    def _receive(self, future: Future) -> Outcome | None:
        job, error = self._running.pop(future), future.exception()
        place = f"In condition {(number := self.plan.sources[job.source].condition)}"
        place += f" ({in_words(labels)})" if (labels := self.plan.conditions[number].labels) else ""
        if error is None:
            outcome = future.result()
            self.costs.learn(job, outcome)
            self._waiting.extendleft(attrs.evolve(left, deaths=0) for left in reversed(outcome.left))
            self._count_what_is_left()
            return outcome
        if not self.workers.died(error):
            error.add_note(f"{place}.")
            raise error
        if job.deaths >= MOST_DEATHS:
            raise ChildProcessError(
                f"{place}, workers keep ending outside any fit, from replication {job.replications[0]} on. "
                "The generator may crash or run out of memory there. What was done is stored."
            ) from error
        # The next try gives the fits a process of their own, which shows the one to blame.
        self._waiting.appendleft(attrs.evolve(job, deaths=job.deaths + 1))
        return None

    def _next(self) -> tuple[Job, bool]:
        """Cuts the next task from the first job, and says whether it is a probe."""
        job, costs, count = self._waiting.popleft(), self.costs, self.workers.count
        target = min(TASK_SECONDS, max(SHORTEST_TASK_SECONDS, self.seconds_left / (2 * count)))
        each = costs.replication_seconds(job)
        size = 1 if each is None else min(max(1, int(target / each)), MOST_REPLICATIONS_A_TASK)
        if not costs.knows(job):  # a guess that is far too low must not leave one worker with all of it
            size = min(size, max(1, len(job.replications) // count))
        if size < len(job.replications):
            self._waiting.append(attrs.evolve(job, replications=job.replications[size:]))
            job = attrs.evolve(job, replications=job.replications[:size])
        if count == 1 or size > 1:
            return job, False
        idle = self.workers.slots - len(self._running) - 1
        few_left = len(self._waiting) < idle
        if not self.plan.sources[job.source].cells[job.cells[0]].whole_sample:
            if job.source not in costs.people:
                return job, few_left
            job = self._some_people(job, each, target)
        if len(self._waiting) < idle and len(job.cells) > 1 and (each is None or costs.seconds(job) > target):
            self._waiting.appendleft(attrs.evolve(job, cells=job.cells[1:], record=False))
            job = attrs.evolve(job, cells=job.cells[:1])
        return job, False

    def _some_people(self, job: Job, each: float | None, target: float) -> Job:
        people = self.costs.people[job.source]
        # Each part of a sample may have to simulate all of it.
        simulating = self.costs.simulating.get(job.source, 0)
        target = max(target, simulating, min(10 * simulating, self.seconds_left / self.workers.count))
        size = 1 if each is None else max(1, int(target * people / each))
        if size >= (people if job.people is None else len(job.people)):
            return job
        first, rest = job.split_people(size, people)
        self._waiting.appendleft(rest)
        return first

    def _task(self, job: Job, probe: bool) -> Task:
        source, remote = self.plan.sources[job.source], self.workers.remote
        cells = [source.cells[key] for key in job.cells]
        orders = [
            CellOrder(
                cell.key,
                cell.name,
                self._parcel(
                    id(cell.estimator), cell.estimator, f"The estimator {cell.name!r}", cell.time_limit
                ),
                cell.time_limit,
            )
            for cell in cells
        ]
        return Task(
            run=self.run,
            job=job,
            seed=self.plan.seed,
            stream=source.stream,
            record=source.record,
            source=self._parcel(
                source.key, (source.generator, source.design), "The generator or design", None
            ),
            cells=tuple(orders),
            keep=self.plan.keep,
            seconds=2 * TASK_SECONDS if remote else TASK_SECONDS,
            probe=probe,
            remote=remote,
            announce=self._announce,
            package=package_digest() if isinstance(self.workers, ExecutorWorkers) else None,
        )

    def _parcel(self, key: object, content: object, what: str, time_limit: float | None) -> Parcel:
        if not self.workers.remote and time_limit is None:
            return Parcel(content)
        if key not in self._parcels:
            self._parcels[key] = Parcel(packed=self._packer.pack(content, what))
        return self._parcels[key]
