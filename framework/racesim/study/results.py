"""A study's results, read from its folder alone."""

import logging
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from racesim.contracts import OK
from racesim.errors import InputError, unknown_name
from racesim.execution.extras import EXAMPLE, KINDS
from racesim.files import free_path, new_file, remove, replacing
from racesim.storage.manifest import (
    Manifest,
    cells_of,
    conditions_of,
    current_rows,
    example_of,
    index_of,
    kept_rows,
    lost_extras,
    records_of,
    stored_rows,
)
from racesim.storage.shards import merge_folders
from racesim.storage.status import Ledger, Status, status_of
from racesim.storage.store import Store
from racesim.study.omissions import with_omitted_targets

if TYPE_CHECKING:
    from racesim.metrics import StudyTables

FIT = ["condition", "replication", "participant", "estimator"]
SCORES = [
    "target",
    "truth",
    "estimate",
    "lower",
    "upper",
    "on_bound",
    "rank",
    "draws",
    "status",
    "notes",
    "sd",
    "observations",
]
EXPORTED = [*FIT[1:], "target", "truth", "estimate", "lower", "upper", "status", "notes"]
ROWS_A_WRITE = 100_000
NEXT_STEPS = "See .summary(), .estimates() and .report()."


class Results:
    """The current results of a study: what `Study.run` returns, and what `Results(folder)` opens later.

    Stale results in the folder are never among them. Opening a folder runs none of the study's code.
    """

    def __init__(self, folder: str | Path) -> None:
        self._store = Store(folder)
        self._manifest = self._store.manifest()
        self._temporary: Any = None

    @classmethod
    def _of(cls, store: Store, manifest: Manifest, temporary: Any = None) -> "Results":
        results = cls.__new__(cls)
        results._store, results._manifest, results._temporary = store, manifest, temporary
        return results

    @property
    def folder(self) -> Path | None:
        """Where the results are stored, or None after a run without `out`."""
        return None if self._temporary else self._store.path

    @property
    def conditions(self) -> pd.DataFrame:
        """The swept values, indexed by condition."""
        return conditions_of(self._manifest)

    @cached_property
    def tables(self) -> "StudyTables":
        """The plain tables that metrics and reports read."""
        from racesim.metrics import StudyTables

        rows = stored_rows(self._store, ["participant", *SCORES])
        estimates = with_omitted_targets(current_rows(rows, cells_of(self._manifest)))
        truths = current_rows(rows, records_of(self._manifest)).dropna(subset="target")
        example = example_of(self._store, self._manifest)
        description = dict(self._manifest["description"])
        if caveats := self._caveats(rows):
            logging.getLogger(__name__).warning("\n".join(caveats))
            description["notes"] = "\n\n".join([*caveats, description["notes"]]).strip()
        return StudyTables(
            estimates=estimates[FIT + SCORES],
            conditions=self.conditions,
            truths=truths[[*FIT[:3], "target", "truth"]].reset_index(drop=True),
            description=description,
            example=example,
        )

    def summary(
        self, by: Any = (), failures: str = "exclude", metrics: Any = None, **options: Any
    ) -> pd.DataFrame:
        """Every metric with its Monte Carlo error, as `rs.summarise` gives it."""
        from racesim.metrics import summarise

        return summarise(self.tables, by, failures, metrics, **options)

    def paired_differences(self, **options: Any) -> pd.DataFrame:
        """Differences between estimators on the same data sets, as `rs.paired_differences` gives them."""
        from racesim.metrics import paired_differences

        return paired_differences(self.tables, **options)

    def report(self, out: str | Path | None = None, failures: str = "exclude", **options: Any) -> Path:
        """Writes report.html, summary.csv and figures/ beside the results, and returns the page's path.

        `out` is another folder for the report. Results that have no folder are saved to a new one in `runs/`.
        `failures` is "exclude", "include" or "drop_replication".
        """
        from racesim.report import write_report
        from racesim.report.text import file_name

        if self.tables.estimates.empty:
            raise InputError(f"{self._store.shown} holds no current results yet. Run the study first.")
        if out is None and self._temporary:
            name = file_name(self._manifest["description"]["title"] or "study")
            self.save(free_path(Path("runs", name)))
        folder = self._store.path if out is None else Path(out).expanduser()
        return write_report(self.tables, folder, failures=failures, **options)

    def save(self, folder: str | Path) -> None:
        """Copies the results to a new folder, which from then on is theirs. A run can resume there."""
        target = Store(folder)
        if target.path.resolve() == self._store.path.resolve():
            return
        if target.earlier_manifest() is not None:
            raise InputError(
                f"{folder} holds a study already. Give a new folder, or run the study with out=."
            )
        with target.claimed():
            target.write_manifest(self._manifest, index_of(self._manifest))
            self._store.copy_parts(target)
        self._store, self._temporary = target, None

    def estimates(self) -> pd.DataFrame:
        """Every current estimate beside its truth and swept values: the table that `export` writes."""
        return self.tables.with_conditions(self.tables.estimates[["condition", *EXPORTED]])

    def export(self, path: str | Path, overwrite: bool = False) -> Path:
        """Writes `estimates()` to a CSV file, in an order that owes nothing to how the study was written."""
        from racesim.report.text import write_csv

        path = new_file(path, overwrite)
        rows, conditions = self.tables.estimates, self.conditions
        place = pd.Series(range(len(conditions)), conditions.sort_values(list(conditions)).index)
        keys = {"condition": rows["condition"].map(place), "estimator": rows["estimator"]}
        keys["estimator"] = keys["estimator"].cat.reorder_categories(sorted(keys["estimator"].cat.categories))
        order = pd.DataFrame(keys).sort_values(list(keys), kind="stable").index
        with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            for start in range(0, max(len(rows), 1), ROWS_A_WRITE):
                some = rows.loc[order[start : start + ROWS_A_WRITE], ["condition", *EXPORTED]]
                write_csv(self.tables.with_conditions(some), file, header=start == 0)
        return path

    def failures(self) -> pd.DataFrame:
        """A row for each fit that failed: what `Study.replay` needs, its status, notes and traceback."""
        rows = self._columns(["status", "notes", "traceback"])
        return rows[rows["status"] != OK].drop_duplicates(FIT, ignore_index=True)

    def diagnostics(self) -> pd.DataFrame:
        """Each estimate's `sd`, `ess` and `rhat` from a sampler, and the `seconds` that its fit took."""
        return self._columns(["target", "sd", "ess", "rhat", "seconds", "status"])

    def kept(self, kind: str) -> pd.DataFrame:
        """The "trials", "states" or "draws" that the study was told to `keep`."""
        if kind not in KINDS:
            raise unknown_name("kind", kind, KINDS)
        cells = records_of(self._manifest) if kind == "trials" else cells_of(self._manifest)
        rows = kept_rows(self._store, kind, cells)
        for part in self._store.damaged:
            raise InputError(f"{part} is damaged. Run the study again to compute it anew.")
        stored = stored_rows(self._store, ["participant", "kept"])
        most = stored["cell"].astype(object).map(dict(zip(cells["cell"], cells["replications"], strict=True)))
        if len(lost := lost_extras(self._store, stored[stored["replication"] <= most], [kind])):
            raise InputError(
                f"Some of {self._store.shown / kind} is missing, such as that of replication "
                f"{lost['replication'].iloc[0]}. Run the study again to compute it anew."
            )
        if rows.empty:
            raise InputError(
                f"No {kind} were kept. Ask for them with Study(keep=[{kind!r}]), or replay a fit."
            )
        return rows

    def status(self) -> Status:
        """What is done, missing, failed and stale."""
        return status_of(self._store, self._manifest)

    def delete_stale(self) -> int:
        """Deletes the fits that the folder's latest study no longer uses, and returns their number."""
        with self._store.claimed():
            manifest = self._store.manifest()
            stale = sum(status_of(self._store, manifest).stale.values())
            current = {*cells_of(manifest)["cell"], *records_of(manifest)["cell"]}
            self._store.drop_rows(lambda rows: ~rows["cell"].isin(current).to_numpy(), ["cell"])
            for part in (part for kind in (*KINDS, EXAMPLE) for part in self._store.parts(kind)):
                if part.name.partition("-")[0] not in current:
                    remove(part)
        return stale

    def __repr__(self) -> str:
        title = self._manifest["description"]["title"] or "Results"
        return f"{title}{f' in {self._store.shown}' if self.folder else ''}\n{self.status()}\n{NEXT_STEPS}"

    def _columns(self, names: Iterable[str]) -> pd.DataFrame:
        rows = current_rows(stored_rows(self._store, ["participant", *names]), cells_of(self._manifest))
        return rows[[*FIT, *names]]

    def _caveats(self, rows: pd.DataFrame) -> list[str]:
        caveats = [
            f"The part {part.name} is damaged, and was left out." for part in sorted(self._store.damaged)
        ]
        ledger, cells = Ledger(rows), cells_of(self._manifest).drop_duplicates("cell")
        done = sum(ledger.progress(cell.cell, cell.replications).sum() for cell in cells.itertuples())
        if (share := done / cells["replications"].sum()) < 1:
            caveats.append(
                f"Incomplete: {int(1000 * share) / 10}% of the study is done. Run it again for the rest."
            )
        return caveats


def merge(folders: Iterable[str | Path], out: str | Path, partial: bool = False) -> Results:
    """Gathers the shards of one study in `out`, and leaves them as they are.

    Shards of different studies are refused, and so is an incomplete set unless `partial` is true.
    """
    merge_folders(folders, out, partial)
    return Results(out)
