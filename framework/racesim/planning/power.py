"""How often a test is significant, in experiments whose people are drawn from a simulated pool.

One pool serves every sample size. A person without an estimate (NaN) is lost to the experiment's test.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.numerics import kernel

EXPERIMENTS = 1000
BATCHES = 20
RESAMPLED_POOLS = 40

# The share of significant tests at each sample size, from the pool's members and a batch's random numbers.
Test = Callable[[Integers, Any], Floats]


def welch_rate(first: Floats, second: Floats, people: Integers, alpha: float) -> tuple[Floats, Floats]:
    """The rejection rate of Welch's two-sided t test with `people` in each group, and its error."""
    centre = np.nanmean(first)

    def test(members: Integers, picks: Integers) -> Floats:
        means, variances, counts = [], [], []
        for pool, own in zip((first, second), picks, strict=True):
            count, total, squares = _running_sums(np.sort(pool[members] - centre), own, people)
            means.append(total / count)
            variances.append((squares - total**2 / count) / (count - 1) / count)
            counts.append(count)
        variance = variances[0] + variances[1]
        freedom = variance**2 / (variances[0] ** 2 / (counts[0] - 1) + variances[1] ** 2 / (counts[1] - 1))
        return _significant((means[0] - means[1]) / np.sqrt(variance), freedom, alpha)

    return _rate(test, lambda rng: rng.integers(len(first), size=(2, EXPERIMENTS, people[-1])), len(first))


def correlation_rate(
    estimate: Floats, cause: Floats, strength: float, people: Integers, alpha: float
) -> tuple[Floats, Floats]:
    """The rejection rate of Pearson's test of the estimate against a measure that correlates with `cause`."""
    order, shape = np.argsort(cause), (EXPERIMENTS, people[-1])
    estimate, cause = estimate[order] - np.nanmean(estimate), cause[order]

    def draw(rng: np.random.Generator) -> tuple[Integers, Floats]:
        return rng.integers(len(cause), size=shape), np.sqrt(1 - strength**2) * rng.standard_normal(shape)

    def test(members: Integers, drawn: tuple[Integers, Floats]) -> Floats:
        members = np.sort(members)
        signal = strength * (cause[members] - cause[members].mean()) / cause[members].std()
        count, squared = _running_correlations(estimate[members], signal, *drawn, people)
        return _significant(np.sqrt(squared * (count - 2) / (1 - squared)), count - 2, alpha)

    return _rate(test, draw, len(estimate))


def _rate(test: Test, draw: Callable[[np.random.Generator], Any], size: int) -> tuple[Floats, Floats]:
    """The error has two parts: the finite number of experiments, and the finite pool."""
    rng = np.random.default_rng(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        rate = np.mean([test(np.arange(size), draw(rng)) for _ in range(BATCHES)], axis=0)
        # The same numbers pick from each sorted pool, so that these batches differ by their pools alone.
        drawn = draw(rng)
        others = [test(rng.integers(size, size=size), drawn) for _ in range(RESAMPLED_POOLS)]
    return rate, np.sqrt(np.var(others, axis=0, ddof=1) + rate * (1 - rate) / (BATCHES * EXPERIMENTS))


@kernel
def _running_sums(pool: Floats, picks: Integers, people: Integers) -> Floats:
    """The count, sum and sum of squares of each experiment's first `people` picks."""
    out = np.empty((3, len(picks), len(people)))
    for experiment in range(len(picks)):
        count = total = squares = 0.0
        for size in range(len(people)):
            for person in range(people[size - 1] if size else 0, people[size]):
                x = pool[picks[experiment, person]]
                if not np.isnan(x):
                    count, total, squares = count + 1, total + x, squares + x * x
            out[0, experiment, size], out[1, experiment, size], out[2, experiment, size] = (
                count,
                total,
                squares,
            )
    return out


@kernel
def _running_correlations(
    pool: Floats, signal: Floats, picks: Integers, noise: Floats, people: Integers
) -> Floats:
    """The count and the squared correlation of each experiment's first `people` picks."""
    out = np.empty((2, len(picks), len(people)))
    for experiment in range(len(picks)):
        n = sx = sy = sxx = syy = sxy = 0.0
        for size in range(len(people)):
            for person in range(people[size - 1] if size else 0, people[size]):
                pick = picks[experiment, person]
                x, y = pool[pick], signal[pick] + noise[experiment, person]
                if not np.isnan(x):
                    n, sx, sy, sxx, syy, sxy = n + 1, sx + x, sy + y, sxx + x * x, syy + y * y, sxy + x * y
            out[0, experiment, size] = n
            out[1, experiment, size] = (n * sxy - sx * sy) ** 2 / ((n * sxx - sx**2) * (n * syy - sy**2))
    return out


def _significant(t: Floats, freedom: Floats, alpha: float) -> Floats:
    critical = np.exp(np.interp(1 / freedom, *_critical_values(alpha)))
    return np.mean((abs(t) > critical) & (freedom >= 1), axis=0)


@cache
def _critical_values(alpha: float) -> tuple[Floats, Floats]:
    """Their logarithms are nearly linear in the inverse of the degrees of freedom."""
    from scipy.special import stdtrit

    inverse = np.linspace(1e-9, 1, 200)
    return inverse, np.log(stdtrit(1 / inverse, 1 - alpha / 2))
