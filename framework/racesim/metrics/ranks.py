"""Simulation-based calibration: with truths drawn from the prior, their ranks must be uniform.

The test of uniformity is exact. Its statistic is the smallest pointwise binomial p of the ECDF over a grid
(Säilynoja, Bürkner and Vehtari 2022).
"""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.metrics.correlation import CASE
from racesim.metrics.failures import Selector
from racesim.metrics.recovery import truth_varies
from racesim.metrics.summary import stacked
from racesim.metrics.tables import LOG_LIKELIHOOD, StudyTables, as_tables

PASSES = "passes"
COLUMNS = ["condition", "estimator", "target", "verdict", "p", "p_family", "n", "failed"]
STEPS = 100
GRID = np.arange(1, STEPS) / STEPS
SMALLEST_P = 1e-10


def calibration(results: Any, level: float = 0.05, failures: str = "exclude") -> pd.DataFrame:
    """A verdict for each condition, estimator and target that has draws and a redrawn truth.

    `p` is the exact p of the ranks' ECDF, and `p_family` is that times the estimator's number of targets.
    A target fails where `p_family` is at most `level`. Its `verdict` then says whether the posterior is
    "too high", "too low", "too wide" or "too narrow", and is otherwise "passes".
    """
    tables = as_tables(results)
    return tables.with_conditions(verdicts_by_condition(tables, level, failures)[COLUMNS])


def ranked_targets(tables: StudyTables, estimator: str) -> list[str]:
    """The targets for which the estimator gave draws, and whose truth each replication draws anew."""
    estimates = tables.estimates
    rows = estimates.loc[estimates["rank"].notna() & (estimates["estimator"] == estimator), [*CASE, "truth"]]
    by_target = rows.groupby("target", observed=True, sort=False)
    redrawn = [target for target, own in by_target if truth_varies(own, CASE)]
    # The true log-likelihood moves with the data, even where the parameters are kept.
    return [] if redrawn == [LOG_LIKELIHOOD] else redrawn


def verdicts_by_condition(tables: StudyTables, level: float, failures: str) -> pd.DataFrame:
    """`calibration` with conditions by number, and each ECDF's `counts` and `target_level`."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1; got {level!r}.")
    selector = Selector(tables, failures)
    found = []
    for estimator in tables.estimators:
        whole_sample = selector.of_population[tables.estimates["estimator"] == estimator].any()
        for target in ranked_targets(tables, estimator):
            rows, failed = selector.select(estimator, [target])
            # The test needs independent ranks, and people who are fitted together do not give them.
            rows = rows.drop_duplicates(["condition", "replication"]) if whole_sample else rows
            for condition, own in rows[rows["rank"].notna()].groupby("condition"):
                place = {"condition": condition, "estimator": estimator, "target": target}
                found.append(place | _tested(own) | {"failed": (failed["condition"] == condition).sum()})
    if not found:
        raise InputError(
            "Calibration needs an estimator that returns draws, and truths that are drawn from its prior in "
            "each replication: rs.Population(..., redraw=True)."
        )
    table = pd.DataFrame(found)
    tests = table.groupby(["condition", "estimator"])["p"].transform("size")
    table = table.assign(p_family=np.minimum(table["p"] * tests, 1), target_level=level / tests)
    table["verdict"] = table["verdict"].where(table["p_family"] <= level, PASSES)
    return stacked([table], [*COLUMNS, "counts", "target_level"])


def _tested(rows: pd.DataFrame) -> dict[str, Any]:
    draws = rows["draws"].to_numpy(float)
    # A rank among L draws is uniform on 0..L. Spread over its own step, it is uniform on (0, 1) for any L.
    spread = np.random.default_rng(0).random(len(rows))
    ranks = (np.round(rows["rank"].to_numpy(float) * draws) + spread) / (draws + 1)
    counts = counts_below(ranks)
    p = p_value(counts, len(ranks))
    return {"counts": counts, "p": p, "n": len(ranks), "verdict": _main_fault(ranks)}


def _main_fault(ranks: Floats) -> str:
    """By the larger of the first two orthonormal polynomials' means."""
    centred = 2 * ranks - 1
    shift = np.sqrt(3) * centred.mean()
    spread = np.sqrt(5) * (3 * np.mean(centred**2) - 1) / 2
    if abs(shift) > abs(spread):
        return "too low" if shift > 0 else "too high"
    return "too narrow" if spread > 0 else "too wide"


def counts_below(values: Floats) -> Integers:
    """The ECDF at `GRID`, in counts."""
    return np.searchsorted(np.sort(values), GRID)


def p_value(counts: Integers, size: int) -> float:
    """The chance that `size` uniform values give an ECDF at least as extreme, down to `SMALLEST_P`."""
    from scipy.stats import binom

    tail = np.minimum(binom.cdf(counts, size, GRID), binom.sf(counts - 1, size, GRID)).min()
    if tail < SMALLEST_P / (2 * STEPS):
        return SMALLEST_P
    return max(_chance_outside(*_limits(min(tail * (1 + 1e-9), 0.5), size), size), SMALLEST_P)


@cache
def band(size: int, level: float) -> tuple[Integers, Integers]:
    """The narrowest limits on the counts that a uniform ECDF crosses with a chance of at most `level`."""
    wide = level / (2 * STEPS)
    narrow = level
    for _ in range(16):
        middle = np.sqrt(wide * narrow)
        too_narrow = _chance_outside(*_limits(middle, size), size) > level
        wide, narrow = (wide, middle) if too_narrow else (middle, narrow)
    return _limits(wide, size)


def _limits(tail: float, size: int) -> tuple[Integers, Integers]:
    from scipy.stats import binom

    lower = binom.ppf(tail, size, GRID).astype(np.intp)
    return lower, size - lower[::-1]


def _chance_outside(lower: Integers, upper: Integers, size: int) -> float:
    """Uniform counts are a Poisson process given its total, and Poisson steps are one convolution each."""
    from scipy.stats import poisson

    rate = size / STEPS
    shortest = max(0, int(rate - 9 * np.sqrt(rate)))
    step = poisson.pmf(np.arange(shortest, rate + 9 * np.sqrt(rate) + 20), rate)
    inside = np.ones(1)
    first = 0
    for low, high in zip([*lower, size], [*upper, size], strict=True):
        first += shortest
        inside = np.convolve(inside, step)[max(low - first, 0) : max(high - first + 1, 0)]
        first = max(low, first)
        if not len(inside):
            return 1.0
    return float(1 - inside[0] / poisson.pmf(size, size))
