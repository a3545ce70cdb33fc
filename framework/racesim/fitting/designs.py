"""The design behind real trials."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.io.groups import Groups, factor_columns
from racesim.parameters import with_changes
from racesim.trials import GO, STOP, kinds_of, usual_trials

if TYPE_CHECKING:
    from racesim.design import Design, Factor

MOST_FIXED_DELAYS = 30


def infer_design(trials: pd.DataFrame, factors: str | Iterable[str] = ()) -> "Design":
    """The design of a whole sample's experiment, from which new sessions can be simulated.

    Its size is that of the participant with the median number of trials. `stimulus`, if responses share
    its labels, and the columns in `factors` get their observed shares, vary by block if they did, and may
    depend on one earlier factor. Delays follow the staircase that the data show, or else their observed
    values. Where trials have omissions and no deadline, the slowest RT stands for it.
    """
    from racesim.design import Design, Factor

    groups = Groups(trials)
    table = groups.table
    sizes = np.diff(groups.edges)
    names = [name for name in factor_columns(table, factors) if name != "stimulus"]
    labels = table["stimulus"].dropna().unique() if "stimulus" in table else ()
    if "response" in table and table["response"].isin(labels).any():
        names.append("stimulus")
    typical = groups.trials_of(np.argsort(sizes)[len(sizes) // 2])
    design = Design.from_trials(typical.drop(columns="stimulus", errors="ignore"))
    go = table[kinds_of(table)[0] == GO]
    deadline = design.deadline
    if deadline is None and go["rt"].hasnans and table["rt"].max() < 60:
        deadline = float(np.ceil(table["rt"].max() * 100) / 100)
    found = _factors(table, names, design.blocks)
    if not {"correct", "response"} & set(table):
        found["stimulus"] = Factor(["go"])  # no choice was recorded, so there is one response
    controller = _controller(table, names, typical) if design.stop_share else None
    return with_changes(design, {"factors": found, "ssd": controller, "deadline": deadline})


def _factors(table: pd.DataFrame, names: list[str], blocks: int) -> dict[str, "Factor"]:
    from racesim.design import Factor

    found: dict[str, Factor] = {}
    by_block = table.groupby(["participant", "block"], observed=True) if "block" in table else None
    kinds = 1
    for name in names:
        shares = table[name].value_counts(normalize=True).sort_index().loc[lambda share: share > 0]
        levels = shares.index.tolist()
        in_blocks = by_block is not None and by_block[name].nunique().max() == 1
        per_block = in_blocks and kinds * len(levels) <= blocks
        kinds *= len(levels) if per_block else 1
        options: dict[str, Any] = {"per": "block" if per_block else "trial", "shares": _unless_equal(shares)}
        for earlier in () if per_block else found:
            counts = pd.crosstab(table[earlier], table[name])
            counts = counts.reindex(index=found[earlier].levels, columns=levels)
            rows = counts.sum(axis=1).to_numpy()[:, None]
            given = counts / rows
            if ((given - shares.to_numpy()).abs() > 0.02 + 2 / np.sqrt(rows)).any(axis=None):
                options["given"] = earlier
                options["shares"] = {level: _unless_equal(row) for level, row in given.iterrows()}
                break
        found[name] = Factor(levels, **options)
    return found


def _unless_equal(shares: pd.Series) -> list[float] | None:
    return None if np.ptp(shares) < 0.01 / len(shares) else shares.tolist()


def _controller(table: pd.DataFrame, factors: list[str], typical: pd.DataFrame) -> Any:
    from racesim.design import FixedSSD, ReplaySSD
    from racesim.design.tracking import find_tracking

    if tracking := find_tracking(table, factors):
        # Staircases that are interleaved by something that the design lacks are simulated as one.
        return with_changes(tracking.staircase, {"by": tracking.by} if tracking.by in factors else {})
    stops = table[kinds_of(table)[0] == STOP]
    shares = stops["ssd"].round(3).value_counts(normalize=True).sort_index()
    if len(shares) <= MOST_FIXED_DELAYS:
        return FixedSSD(shares.index.tolist(), shares=_unless_equal(shares))
    return ReplaySSD(usual_trials(typical)["ssd"])
