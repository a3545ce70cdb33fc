"""What the work costs, as learnt from the tasks so far."""

from racesim.study.jobs import Job
from racesim.study.tasks import Outcome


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
    """A cell or source that has not run yet is taken to cost what the latest ones did."""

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
