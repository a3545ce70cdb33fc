"""A dry run: times a few replications, and forecasts the time and disk of the rest."""

import time
from collections import defaultdict
from collections.abc import Iterator

import attrs
import pyarrow as pa
from tqdm import tqdm

from racesim.execution.extras import EXAMPLE
from racesim.execution.scheduler import Job, Outcome
from racesim.storage.store import parquet_bytes
from racesim.study.run import Run

MOST_JOBS_TIMED = 24
SECONDS = 4.0
MOST_SECONDS = 30.0


@attrs.frozen(repr=False)
class Forecast:
    """What a run would take: `fits`, `seconds` on `workers` processes, and `bytes` of disk.

    `seconds_by_estimator` is time on one core. `failed` of the `timed` fits returned nothing.
    """

    fits: int
    seconds: float
    workers: int
    bytes: int
    seconds_by_estimator: dict[str, float]
    timed: int
    failed: int

    def __repr__(self) -> str:
        if not self.fits:
            return "Nothing is left to do."
        workers = "workers" if self.workers > 1 else "worker"
        lines = [
            f"To do: {self.fits:,} fits, in about {_duration(self.seconds)} on {self.workers} "
            f"{workers}, taking about {tqdm.format_sizeof(self.bytes, 'B')} of disk.",
            *(f"  {name}: {_duration(time)} on one core" for name, time in self.seconds_by_estimator.items()),
            f"From {self.timed:,} timed fits, of which {self.failed:,} failed. Nothing was stored.",
        ]
        return "\n".join(lines)


def forecast(run: Run, jobs: list[Job]) -> Forecast:
    """Times jobs from all over the study. Those between them are taken to cost the average."""
    workers = run.workers.count
    if not jobs:
        return Forecast(0, 0, workers, 0, {}, 0, 0)
    timed = _spread(jobs)
    outcomes: dict[Job, Outcome] = {}
    warm: set[str] = set()
    began = time.monotonic()
    for job in timed:
        names = _names(run, job)
        if not names <= warm:  # an estimator's first fit pays for its imports
            outcomes[job] = run.try_out(job, 0)
        elif time.monotonic() > began + MOST_SECONDS:
            continue
        if job not in outcomes or outcomes[job].seconds < SECONDS:
            outcomes[job] = run.try_out(job, SECONDS / len(timed))
        warm |= names
    total: dict[str, float] = defaultdict(float)
    by_estimator: dict[str, float] = defaultdict(float)
    for job in jobs:
        alike = (
            [job] if job in outcomes else [one for one in outcomes if _names(run, one) == _names(run, job)]
        )
        for outcome in (models := [outcomes[one] for one in alike or outcomes]):
            scale = job.share(outcome.people) / len(models) / outcome.share
            total["fits"] += scale * outcome.fits
            total["seconds"] += scale * (sum(outcome.fitting.values()) + outcome.not_fitting)
            total["rows"] += scale * len(outcome.results.rows)
            total["kept"] += scale * _kept_bytes(outcome)
            for key, spent in outcome.fitting.items():
                by_estimator[run.cells.fitters[key].name] += scale * spent
    rows = pa.concat_tables(outcome.results.rows for outcome in outcomes.values())
    empty = len(parquet_bytes(rows[:1]))
    disk = empty + (len(parquet_bytes(rows)) - empty) * total["rows"] / max(1, len(rows) - 1) + total["kept"]
    fits = sum(outcome.fits for outcome in outcomes.values())
    returned = sum(outcome.results.returned for outcome in outcomes.values())
    seconds = total["seconds"] / min(workers, max(1, total["fits"]))
    return Forecast(
        round(total["fits"]), seconds, workers, round(disk), dict(by_estimator), fits, fits - returned
    )


def _spread(jobs: list[Job]) -> list[Job]:
    count = min(len(jobs), MOST_JOBS_TIMED)
    # Steps of the golden ratio do not fall in with a grid's regular order.
    places: Iterator[int] = (int(step * 0.618034 % 1 * len(jobs)) for step in range(count))
    return jobs if count == len(jobs) else [jobs[place] for place in dict.fromkeys(places)]


def _names(run: Run, job: Job) -> set[str]:
    return {run.cells.fitters[key].name for key in job.cells}


def _kept_bytes(outcome: Outcome) -> float:
    return sum(table.nbytes for (kind, _), table in outcome.results.extras.items() if kind != EXAMPLE)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"
