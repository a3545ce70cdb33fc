"""From finishing times to a table of trials: the deadline, the controller and the stop runner."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.design import Design
from racesim.design.schedule import Schedule
from racesim.generators.finishes import Finishes


def run_session(
    design: Design,
    schedule: Schedule,
    finishes: Finishes,
    responses: Sequence[Any],
    right: NDArray[np.intp],
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, dict[str, float]]:
    """The trials, and the design's diagnostics. `right` is the position of each trial's right response."""
    rt = np.where(finishes.go_time < (design.deadline or np.inf), finishes.go_time, np.nan)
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
    return pd.DataFrame(columns, copy=False), diagnostics


def _column(levels: Sequence[Any], codes: NDArray[np.intp]) -> Any:
    """Numbers stay numbers, and all else becomes categories. A code of -1 is a missing value."""
    if all(isinstance(level, int | float) for level in levels):
        return np.array(levels if codes.min() >= 0 else [*levels, np.nan])[codes]
    return pd.Categorical.from_codes(codes, dtype=_categories(tuple(levels)), validate=False)


@lru_cache(maxsize=256)
def _categories(levels: tuple[Any, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(levels)
