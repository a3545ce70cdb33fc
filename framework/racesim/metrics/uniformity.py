"""An exact test that an ECDF is uniform at every point of a grid, and its simultaneous band.

The statistic is the smallest pointwise binomial p over the grid (Säilynoja, Bürkner and Vehtari 2022).
"""

from functools import cache

import numpy as np

from racesim.arrays import Floats, Integers

STEPS = 100
GRID = np.arange(1, STEPS) / STEPS
SMALLEST_P = 1e-10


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
    wide, narrow = level / (2 * STEPS), level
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
    inside, first = np.ones(1), 0
    for low, high in zip([*lower, size], [*upper, size], strict=True):
        first += shortest
        inside = np.convolve(inside, step)[max(low - first, 0) : max(high - first + 1, 0)]
        first = max(low, first)
        if not len(inside):
            return 1.0
    return float(1 - inside[0] / poisson.pmf(size, size))
