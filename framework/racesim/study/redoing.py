"""Stored fits that a run does again."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from racesim.arrays import Integers
from racesim.contracts import OK
from racesim.execution.isolation import TIMED_OUT, timed_out
from racesim.execution.keeping import EXAMPLE, KINDS
from racesim.storage.store import Store
from racesim.study.plan import Plan

FIT_KEYS = ["cell", "replication", "fit"]


def failed_fits(plan: Plan, rows: pd.DataFrame, wanted: Mapping[str, Integers], every: bool) -> pd.DataFrame:
    """Of the wanted replications, `every` failed fit, or else those that ran out of another time limit."""
    failed = rows[(rows["status"] != OK) & rows["cell"].isin(plan.cells)]
    source_of = {key: source.key for source in plan.sources.values() for key in source.cells}
    found = [failed[:0]]
    for (key, status), fits in failed.groupby(["cell", "status"], observed=True):
        limit = plan.cells[key].time_limit
        stopped = status.startswith(TIMED_OUT) and fits["traceback"].notna().all()
        if every or (stopped and (limit is None or status != timed_out(limit))):
            found.append(fits[fits["replication"].isin(wanted[source_of[key]])])
    return pd.concat(found)[FIT_KEYS]


def fits_with_damaged_extras(plan: Plan, store: Store, rows: pd.DataFrame) -> pd.DataFrame:
    """The fits that must run again to restore damaged trials, states, draws or examples."""

    def damaged(*kinds: str) -> pd.Series:
        parts = (part for kind in kinds for part in store.parts(kind))
        keys = {part.name.partition("-")[0] for part in parts if store.read(part, ["replication"]) is None}
        # Trials are only simulated for a fit, so their fits have to go with them.
        keys.update(*(source.cells for source in plan.sources.values() if source.record in keys))
        return rows["cell"].isin(keys)

    lost = damaged(*KINDS) | (damaged(EXAMPLE) & (rows["replication"] == 1))
    return rows.loc[lost, FIT_KEYS]


def among(rows: pd.DataFrame, fits: pd.DataFrame) -> Any:
    return pd.MultiIndex.from_frame(rows[FIT_KEYS]).isin(pd.MultiIndex.from_frame(fits))
