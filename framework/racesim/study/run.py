"""One run of a study on a folder: finds what is missing, has the engine compute it, and stores it."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pyarrow.compute as pc

from racesim.arrays import Integers
from racesim.contracts import OK
from racesim.execution.engine import Engine
from racesim.execution.extras import EXAMPLE
from racesim.execution.isolation import TIMED_OUT, timed_out
from racesim.execution.records import Records
from racesim.execution.scheduler import Job, Outcome
from racesim.execution.workers import Workers
from racesim.storage.manifest import KEYS, lost_extras, stored_rows
from racesim.storage.status import Ledger
from racesim.storage.store import Store, Writer
from racesim.study.cells import Cells
from racesim.study.guard import REPLAYS_A_CELL, Guard

FAILURES_TO_STOP = 50
SLOW_FAILURES_TO_STOP = 5
SLOW_SECONDS = 20
FIT_KEYS = ["cell", "replication", "fit"]


class EverythingFailed(RuntimeError):
    """No fit of a study returned anything. The message holds the first traceback."""


class Run(Engine):
    def __init__(
        self,
        cells: Cells,
        store: Store,
        workers: Workers,
        *,
        progress: bool,
        shard: tuple[int, int] | None = None,
        stop_early: bool = True,
    ) -> None:
        witnessed = REPLAYS_A_CELL * (shard[1] if shard else 1)
        sources = [
            attrs.evolve(source, witnessed=witnessed if cells.custom_parts(source) else 0)
            for source in cells.sources.values()
        ]
        super().__init__(sources, workers, progress=progress, keep=(*cells.keep, EXAMPLE))
        self.cells, self.store, self.shard = cells, store, shard
        self._guard = Guard(cells, store, workers)
        self._changed: set[str] = set()
        self._fits = 0
        self._all_failed = stop_early
        self._redo = pd.DataFrame()
        self._working: set[str] = set()
        self._tracebacks: dict[str, str] = {}
        self._witnessed = [source.record for source in sources if source.witnessed]
        self._data_digests: dict[str, list[str]] = defaultdict(list)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self.cells.ignore_side_effects()

    def missing(self, replications: Mapping[str, int], retry_failed: bool = False) -> list[Job]:
        """The jobs to do, checked. Nothing in the folder changes."""
        rows = stored_rows(self.store, [*self._guard.columns, "status", "traceback", "participant", "kept"])
        # Each source starts at another shard, so that a few replications are spread too.
        index, shards = self.shard or (1, 1)
        wanted = {
            key: np.arange((index - 1 - place) % shards + 1, replications[key] + 1, shards)
            for place, key in enumerate(sorted(self.sources))
        }
        self._redo = self._failed_fits(rows, wanted, retry_failed)
        self._redo = pd.concat([self._redo, self._fits_with_lost_extras(rows, wanted)])
        if len(self._redo):
            rows = rows[~self._to_redo(rows)]
        jobs = self._jobs(rows, wanted)
        self._changed = self._guard.changed(rows, jobs)
        if self._changed:
            rows = rows[~rows["cell"].isin(self._changed)]
            jobs = self._jobs(rows, wanted)
        if (rows["traceback"].isna() & rows["cell"].isin(self.cells.fitters)).any():
            self._all_failed = False
        self.pack(jobs)
        self.check(self.cells.worth_checking(jobs))
        return jobs

    def _jobs(self, rows: pd.DataFrame, wanted: Mapping[str, Integers]) -> list[Job]:
        ledger = Ledger(rows)
        return [
            part
            for source in self.sources.values()
            for order, job in enumerate(source.jobs(wanted[source.key]))
            for part in _missing_parts(attrs.evolve(job, record=order == 0), source.record, ledger)
        ]

    def perform(self, jobs: list[Job]) -> None:
        for part in sorted(self.store.damaged):
            logging.getLogger(__name__).warning(
                "%s is damaged. It moves to damaged/, and is computed again.", part
            )
        self.store.make_stale(self._changed)
        self._guard.note_inputs()
        if len(self._redo):
            self.store.drop_rows(self._to_redo, KEYS)
        self.store.set_damaged_aside()
        writer = Writer(self.store)
        try:
            with closing(self.outcomes(jobs)) as outcomes:
                self._store_outcomes(outcomes, {key for job in jobs for key in job.cells}, writer)
        finally:
            writer.finish()
        self._guard.note_inputs()  # What the fits themselves wrote is no change.
        if self._all_failed and self._fits:
            raise EverythingFailed(
                f"Stopped, because all {self._fits} fits so far failed.\n{self.never_worked()}"
            )

    def never_worked(self) -> str:
        """A traceback for each estimator none of whose fits in this run returned."""
        names = [name for name in self._tracebacks if name not in self._working]
        return "\n".join(
            f"Every fit of {name!r} failed. The first:\n{self._tracebacks[name]}" for name in names
        )

    def _store_outcomes(self, outcomes: Iterator[Outcome | None], untried: set[str], writer: Writer) -> None:
        # While nothing has worked, failures wait here: a study that is stopped for them starts afresh.
        held: list[Records] = []
        began = time.monotonic()
        for outcome in outcomes:
            if outcome:
                self._guard.check_worker(outcome)
                self._note(outcome)
                untried -= outcome.fitting.keys()
                held.append(outcome.results)
            slow = time.monotonic() > began + SLOW_SECONDS
            if not self._all_failed:
                for records in held:
                    writer.add(records.rows, records.extras)
                held.clear()
                writer.write_if_due()
            elif not untried and self._fits >= (SLOW_FAILURES_TO_STOP if slow else FAILURES_TO_STOP):
                return

    def _note(self, outcome: Outcome) -> None:
        self._fits += outcome.fits
        self._all_failed &= not outcome.results.returned
        self._warn_of_repeated_data(outcome.results)
        for key in outcome.fitting:
            name = self.cells.fitters[key].name
            if name in self._working:
                continue
            own = outcome.results.rows.filter(pc.field("cell") == key)
            if own["traceback"].null_count:
                self._working.add(name)
            elif name not in self._tracebacks:
                status, traceback = own["status"][0].as_py(), own["traceback"][0].as_py()
                self._tracebacks[name] = traceback if status.startswith("error") else f"{status}\n{traceback}"

    def _warn_of_repeated_data(self, records: Records) -> None:
        """A generator may be meant to have no randomness, but more often it has set a seed of its own."""
        if not self._witnessed:
            return
        is_digest = (
            pc.field("cell").isin(self._witnessed) & (pc.field("notes") != "") & (pc.field("fit") == 0)
        )
        rows = records.rows.filter(is_digest).select(["cell", "replication", "notes"]).to_pylist()
        for record, _, digest in {tuple(row.values()) for row in rows}:
            (digests := self._data_digests[record]).append(digest)
            if digests == [digest] * REPLAYS_A_CELL:
                self._witnessed = []  # once is enough
                logging.getLogger(__name__).warning(
                    "The first replications all have the same data, so the Monte Carlo errors are too small. "
                    "Does the generator set a seed? It should draw from the `rng` that it gets."
                )
                return

    def _failed_fits(self, rows: pd.DataFrame, wanted: Mapping[str, Integers], every: bool) -> pd.DataFrame:
        """Of the wanted replications, `every` failed fit, or those that ran out of another time limit."""
        failed = rows[(rows["status"] != OK) & rows["cell"].isin(self.cells.fitters)]
        source_of = {key: source.key for source in self.sources.values() for key in source.cells}
        found = [failed[:0]]
        for (key, status), fits in failed.groupby(["cell", "status"], observed=True):
            limit = self.cells.fitters[key].time_limit
            stopped = status.startswith(TIMED_OUT) and fits["traceback"].notna().all()
            if every or (stopped and (limit is None or status != timed_out(limit))):
                found.append(fits[fits["replication"].isin(wanted[source_of[key]])])
        return pd.concat(found)[FIT_KEYS]

    def _fits_with_lost_extras(self, rows: pd.DataFrame, wanted: Mapping[str, Integers]) -> pd.DataFrame:
        """The fits that must run again to restore their trials, states, draws or examples."""
        source_of = {
            key: source for source in self.sources.values() for key in (source.record, *source.cells)
        }
        found = [rows[:0]]
        current = rows[rows["cell"].isin(source_of)]
        for key, lost in lost_extras(self.store, current).groupby("cell", observed=True):
            source = source_of[key]
            # Trials are only simulated for a fit, so their fits have to go with them.
            keys = [key, *source.cells] if key == source.record else [key]
            replications = np.intersect1d(lost["replication"], wanted[source.key])
            found.append(current[current["cell"].isin(keys) & current["replication"].isin(replications)])
        return pd.concat(found)[FIT_KEYS]

    def _to_redo(self, rows: pd.DataFrame) -> Any:
        return pd.MultiIndex.from_frame(rows[FIT_KEYS]).isin(pd.MultiIndex.from_frame(self._redo))


def _missing_parts(job: Job, record: str, ledger: Ledger) -> Iterator[Job]:
    """What is not stored of a job. `record` is the cell of its data's diagnostics."""

    def part(lacking: Any, replications: Integers, people: Integers | None = None) -> Job:
        cells = tuple(key for key, lacks in zip(job.cells, lacking, strict=False) if lacks)
        record = job.record and bool(lacking[-1])
        return attrs.evolve(job, cells=cells, replications=replications, people=people, record=record)

    keys, wanted = [*job.cells, record], job.replications
    done = np.array([ledger.progress(key, int(wanted.max()))[wanted - 1] for key in keys])
    if not job.record:
        done[-1] = 1
    unfinished = (done[:-1] < 1).any(axis=0)
    begun = unfinished & ((done > 0) & (done < 1)).any(axis=0) & (not job.whole_sample)
    for replication in wanted[begun]:
        stored = [ledger.people_done(key, replication) for key in keys]
        people = defaultdict(list)
        for person in range(max(count for _, count in stored)):
            people[tuple(person not in fitted for fitted, _ in stored)].append(person)
        for lacks, which in people.items():
            if any(lacks[:-1]):
                yield part(lacks, np.array([replication]), np.array(which))
    left, lacking = wanted[unfinished & ~begun], done[:, unfinished & ~begun] < 1
    while len(left):
        alike = (lacking == lacking[:, :1]).all(axis=0)
        yield part(lacking[:, 0], left[alike])
        left, lacking = left[~alike], lacking[:, ~alike]
