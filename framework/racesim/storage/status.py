"""What a folder holds of a study: done, missing, failed and stale."""

from collections.abc import Collection

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import OK
from racesim.storage.manifest import KEYS, Manifest, cells_of, stored_rows, with_labels
from racesim.storage.store import REPLACED, Store

MOST_MESSAGES = 8


class Ledger:
    """Which fits are stored. A replication takes one fit for each person, or one for the whole sample."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._replication, self._fit, self._fits = (
            rows[name].to_numpy() for name in ("replication", "fit", "fits")
        )
        self._rows = rows.groupby("cell", observed=True).indices

    def progress(self, cell: str, replications: int) -> Floats:
        """The share of each replication that is done, from replication 1 on."""
        rows = self._rows.get(cell, [])
        _, first = np.unique(
            self._replication[rows].astype(np.int64) << 32 | self._fit[rows], return_index=True
        )
        replication, fits = self._replication[rows][first], self._fits[rows][first]
        wanted = replication <= replications
        needed = np.ones(replications + 1)
        needed[replication[wanted]] = fits[wanted]
        return (np.bincount(replication[wanted], minlength=replications + 1) / needed)[1:]

    def people_done(self, cell: str, replication: int) -> tuple[set[int], int]:
        """The people of a replication that are fitted, and how many it has (0 if that is not known)."""
        rows = self._rows.get(cell, np.empty(0, int))
        rows = rows[self._replication[rows] == replication]
        return set(self._fit[rows].tolist()), int(self._fits[rows].max(initial=0))


@attrs.frozen(eq=False, repr=False)
class Status:
    """The state of a study's folder. It prints as a short table.

    `table` has a row for each condition and estimator: `done` and `missing` count replications, `fits`
    and `failed` single fits. `stale` counts, by estimator, stored fits that the study no longer uses.
    `messages` counts failed fits by estimator and status, and `damaged` names unreadable parts.
    """

    table: pd.DataFrame
    stale: dict[str, int]
    messages: dict[tuple[str, str], int]
    damaged: list[str]

    @property
    def complete(self) -> bool:
        return not self.table["missing"].any()

    def __repr__(self) -> str:
        totals = self.table.groupby("estimator", sort=False)[["done", "missing", "fits", "failed"]].sum()
        totals = totals.reindex(list(dict.fromkeys([*totals.index, *self.stale])), fill_value=0)
        totals["stale"] = [self.stale.get(name, 0) for name in totals.index]
        lines = [
            totals.reset_index().to_string(index=False),
            "done and missing count replications over all conditions; failed and stale count fits.",
        ]
        commonest = sorted(self.messages.items(), key=lambda item: -item[1])[:MOST_MESSAGES]
        lines += [f"{name} failed {count} times: {status}" for (name, status), count in commonest]
        lines += [f"Damaged: {part}. The next run computes its results again." for part in self.damaged]
        return "\n".join(lines)


def status_of(store: Store, manifest: Manifest, changed: Collection[str] = ()) -> Status:
    """The results of the cells that have `changed` count as stale."""
    rows = stored_rows(store, ["status"])
    rows["cell"] = rows["cell"].cat.rename_categories(
        lambda cell: cell + REPLACED if cell in changed else cell
    )
    ledger, cells = Ledger(rows), cells_of(manifest)
    most = dict(zip(cells["cell"], cells["replications"], strict=True))
    limit = np.array([most.get(cell, 0) for cell in rows["cell"].cat.categories], int)
    current = rows["replication"].to_numpy() <= limit[rows["cell"].cat.codes]
    first = ~rows.duplicated(list(KEYS))
    failed = rows[current & (rows["status"] != OK)].drop_duplicates(list(KEYS))

    def count(chosen: pd.DataFrame) -> dict[str, int]:
        return chosen["cell"].value_counts().to_dict()

    done = {
        cell: int((ledger.progress(cell, replications) == 1).sum()) for cell, replications in most.items()
    }
    fits, failures = count(rows[current & first]), count(failed)
    table = cells.assign(
        done=[done[cell] for cell in cells["cell"]],
        missing=[most[cell] - done[cell] for cell in cells["cell"]],
        fits=[fits.get(cell, 0) for cell in cells["cell"]],
        failed=[failures.get(cell, 0) for cell in cells["cell"]],
    )
    names = manifest["estimator_of_cell"]
    stale: dict[str, int] = {}
    for cell, number in count(rows[first]).items():
        if (name := names.get(cell.partition(REPLACED)[0])) and cell not in most and number:
            stale[name] = stale.get(name, 0) + number
    messages: dict[tuple[str, str], int] = {}
    for (cell, status), number in failed.groupby(["cell", "status"], observed=True).size().items():
        messages[names[cell], status] = messages.get((names[cell], status), 0) + number
    table = with_labels(manifest, table.drop(columns=["cell", "replications"]))
    return Status(
        table,
        stale,
        messages,
        sorted(str(store.shown / part.relative_to(store.path)) for part in store.damaged),
    )
