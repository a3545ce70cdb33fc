"""From finishing times to a table of trials: the deadline, the controller and the stop runner."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats, Integers
from racesim.design import Design
from racesim.design.schedule import Schedule
from racesim.models.finishes import Finishes


def run_session(
    design: Design,
    schedule: Schedule,
    finishes: Finishes,
    responses: Sequence[Any],
    right: Integers,
    rng: np.random.Generator,
    redraw: Callable[[Booleans, Floats], Finishes] | None = None,
) -> tuple[pd.DataFrame, dict[str, float]]:
    """The trials, and the design's diagnostics. `right` is the position of each trial's right response.

    Where finishes depend on the SSD, `redraw(trials, delays)` gives those of some trials at their delays.
    """
    if redraw is not None and schedule.is_stop.any():
        _settle(design, schedule, finishes, redraw, rng := np.random.default_rng(rng.integers(2**63)))
    rt = _in_time(design, finishes)
    ssd, diagnostics = np.full(len(rt), np.nan), {}
    if design.ssd is not None and schedule.is_stop.any():
        critical = rt - finishes.stop_time
        ssd = design.ssd.delays(schedule, rt, critical, rng)
        rt[ssd <= critical] = np.nan
        responded = np.count_nonzero(rt[schedule.is_stop] == rt[schedule.is_stop])
        figures = {"p_respond": float(responded / np.count_nonzero(schedule.is_stop))}
        figures |= design.ssd.diagnostics(ssd[schedule.is_stop])
        diagnostics = {f"design.{name}": float(figure) for name, figure in figures.items()}

    silent = np.isnan(rt)
    columns = {
        "participant": np.ones(len(rt), dtype=np.int64),
        "block": schedule.block.astype(np.int64),
        "trial": np.arange(1, len(rt) + 1),
        **{name: _column(schedule.levels[name], codes) for name, codes in schedule.codes.items()},
        **schedule.covariates,
        "response": _column(responses, np.where(silent, -1, finishes.response)),
        "correct": np.where(silent, np.nan, finishes.response == right),
        "rt": rt,
        "ssd": ssd,
    }
    if design.deadline is not None:
        columns["deadline"] = np.full(len(rt), float(design.deadline))
    return _frame(columns, len(rt)), diagnostics


def _frame(columns: dict[str, Any], rows: int) -> pd.DataFrame:
    """The constructor's checks would cost as much as the rest of a simulation.

    Columns of one type share a block, or else each copy for an estimator would first have to join them.
    """
    if not hasattr(pd.api, "internals"):  # before pandas 3
        return pd.DataFrame(columns)
    arrays, alike = list(columns.values()), defaultdict(list)
    for position, values in enumerate(arrays):
        alike[values.dtype.char if isinstance(values, np.ndarray) else position].append(position)
    blocks = [
        (arrays[kind] if isinstance(kind, int) else np.array([arrays[at] for at in places]), np.array(places))
        for kind, places in alike.items()
    ]
    names = _names(tuple(columns)).copy()
    return pd.api.internals.create_dataframe_from_blocks(blocks, pd.RangeIndex(rows), names)


@lru_cache(maxsize=256)
def _names(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _in_time(design: Design, finishes: Finishes) -> Floats:
    return np.where(finishes.go_time < (design.deadline or np.inf), finishes.go_time, np.nan)


def _settle(
    design: Any, schedule: Schedule, finishes: Finishes, redraw: Any, rng: np.random.Generator
) -> None:
    """Redraw stop trials, in place, until each was drawn at the delay that the controller gives it.

    A delay depends on earlier trials only. So each round settles at least one more trial, and whether a
    trial is redrawn never depends on its own outcome.
    """
    drawn_at = np.full(len(schedule), np.nan)
    while True:
        rt = _in_time(design, finishes)
        delays = design.ssd.delays(schedule, rt, rt - finishes.stop_time, copy.deepcopy(rng))
        stale = schedule.is_stop & (delays != drawn_at)
        if not stale.any():
            return
        for whole, part in zip(finishes, redraw(stale, delays), strict=True):
            whole[stale] = part
        drawn_at = delays


def _column(levels: Sequence[Any], codes: Integers) -> Any:
    """Numbers stay numbers, and all else becomes categories. A code of -1 is a missing value."""
    if all(isinstance(level, int | float) for level in levels):
        return np.array(levels if codes.min() >= 0 else [*levels, np.nan])[codes]
    return pd.Categorical.from_codes(codes, dtype=_categories(tuple(levels)), validate=False)


@lru_cache(maxsize=256)
def _categories(levels: tuple[Any, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(levels)
