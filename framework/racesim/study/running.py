"""One run of a study on a folder: finds what is missing, has it computed, and stores it."""

import sys
import time
from collections.abc import Mapping

import pandas as pd
import pyarrow.compute as pc
from tqdm import tqdm

from racesim.execution.isolation import end_isolation
from racesim.execution.progress import progress_bar
from racesim.execution.workers import Workers
from racesim.storage.store import Store, Writer
from racesim.study.jobs import Job, Ledger, missing_jobs, wanted_replications
from racesim.study.plan import Plan
from racesim.study.preflight import check_estimators
from racesim.study.reading import KEYS, stored_rows
from racesim.study.redoing import among, failed_fits, fits_with_damaged_extras
from racesim.study.scheduler import Scheduler
from racesim.study.tasks import Outcome
from racesim.study.working import forget

FAILURES_TO_STOP = 50
SLOW_FAILURES_TO_STOP = 5
SLOW_SECONDS = 20
_BAR = "{percentage:3.0f}%|{bar}| {elapsed}, {desc}"


class EverythingFailed(RuntimeError):
    """No fit of a study returned anything. The message holds the first traceback."""


class Run:
    def __init__(
        self,
        plan: Plan,
        store: Store,
        workers: Workers,
        *,
        progress: bool,
        shard: tuple[int, int] | None = None,
        stop_early: bool = True,
    ) -> None:
        self.plan, self.store, self.progress, self.shard = plan, store, progress, shard
        self.scheduler = Scheduler(plan, workers, announce=progress)
        self.cells = plan.cells
        self.fits = 0
        self._doubtful = stop_early
        self._again = pd.DataFrame()
        self._working: set[str] = set()
        self._tracebacks: dict[str, str] = {}

    def missing(self, replications: Mapping[str, int], retry_failed: bool = False) -> list[Job]:
        """The jobs to do, checked. Nothing in the folder changes."""
        rows = stored_rows(self.store, ["status", "traceback"])
        wanted = wanted_replications(self.plan, replications, self.shard)
        self._again = failed_fits(self.plan, rows, wanted, retry_failed)
        if not self.shard:
            self._again = pd.concat([self._again, fits_with_damaged_extras(self.plan, self.store, rows)])
        if len(self._again):
            rows = rows[~among(rows, self._again)]
        if (rows["traceback"].isna() & rows["cell"].isin(self.cells)).any():
            self._doubtful = False
        jobs = missing_jobs(self.plan, Ledger(rows), wanted)
        self.scheduler.prepare(jobs)
        check_estimators(self.plan, jobs, self.scheduler.run if self.progress else None)
        return jobs

    def perform(self, jobs: list[Job]) -> None:
        for part in sorted(self.store.damaged):
            print(f"{part} is damaged. It moves to damaged/, and is computed again.", file=sys.stderr)
        if len(self._again):
            self.store.drop_rows(lambda rows: among(rows, self._again), KEYS)
        self.store.set_damaged_aside()
        writer = Writer(self.store)
        try:
            with progress_bar(self.progress and bool(jobs), total=1, desc="starting", bar_format=_BAR) as bar:
                self._store_outcomes(jobs, writer, bar)
        finally:
            self.tidy()
            writer.finish()

    def tidy(self) -> None:
        end_isolation()
        forget()

    def never_worked(self) -> str:
        """A traceback for each estimator none of whose fits in this run returned."""
        names = [name for name in self._tracebacks if name not in self._working]
        return "\n".join(
            f"Every fit of {name!r} failed. The first:\n{self._tracebacks[name]}" for name in names
        )

    def _store_outcomes(self, jobs: list[Job], writer: Writer, bar: tqdm) -> None:
        # While nothing has worked, failures wait here: a study that is stopped for them starts afresh.
        held: list[Outcome] = []
        untried = {key for job in jobs for key in job.cells}
        began = shown = time.monotonic()
        spent = 0.0
        for arrival in self.scheduler.outcomes(jobs):
            if arrival:
                self._note(outcome := arrival)
                untried -= outcome.fitting.keys()
                held.append(outcome)
                spent += outcome.seconds
            slow = time.monotonic() > began + SLOW_SECONDS
            if not self._doubtful:
                for outcome in held:
                    writer.add(outcome.rows, outcome.kept)
                held.clear()
                writer.write_if_due()
            elif not untried and self.fits >= (SLOW_FAILURES_TO_STOP if slow else FAILURES_TO_STOP):
                break
            if self.progress and time.monotonic() > shown + 0.2:
                shown = time.monotonic()
                self._show(bar, spent, shown - began)
        if self._doubtful and self.fits:
            raise EverythingFailed(
                f"Stopped, because all {self.fits} fits so far failed.\n{self.never_worked()}"
            )
        bar.n = 1
        bar.set_description_str(f"{self.fits:,} fits", refresh=False)

    def _note(self, outcome: Outcome) -> None:
        self.fits += outcome.fits
        self._doubtful &= not outcome.returned
        for key in outcome.fitting:
            name = self.cells[key].name
            if name in self._working:
                continue
            own = outcome.rows.filter(pc.field("cell") == key)
            if own["traceback"].null_count:
                self._working.add(name)
            elif name not in self._tracebacks:
                status, traceback = own["status"][0].as_py(), own["traceback"][0].as_py()
                self._tracebacks[name] = traceback if status.startswith("error") else f"{status}\n{traceback}"

    def _show(self, bar: tqdm, spent: float, elapsed: float) -> None:
        left = self.scheduler.seconds_left
        # Workers that share cores are slower than their number says, which the pace so far reveals.
        pace = min(elapsed / spent, 1) if spent > 5 else 1 / self.scheduler.workers.count
        remaining = tqdm.format_interval(left * pace) if spent and left else "?"
        bar.set_description_str(f"{self.fits:,} fits, {remaining} left", refresh=False)
        bar.update(max(0, min(spent / (spent + left), 0.99) - bar.n) if spent and left else 0)
