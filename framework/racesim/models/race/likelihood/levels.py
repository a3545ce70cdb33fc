"""A chain over evenly spaced levels that stands in for an AR(1) process, and its forward-backward.

With eight levels it is Rouwenhorst's (1995): the number of heads among seven coins that each turn over now
and then, which has the process's variance and autocorrelation at any persistence. A finer chain has many more
coins, and leaves out their rare extremes. A trial's levels lie side by side in vectors, which makes these
passes several times faster than the usual ones.
"""

import math
from functools import cache
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from racesim.arrays import Floats
from racesim.models.race.likelihood.chained import Smoothing, chain_at
from racesim.models.race.likelihood.workspace import Floats1, Floats2
from racesim.numerics import WIDTH, aligned_zeros, helper, kernel, lane_sum, load, splat, store
from racesim.numerics.compiling import entry_point
from racesim.numerics.memory import c_signature, unpacker

Matrices = Annotated[Floats, numba.float64[:, :, ::1]]
# In SDs of the process.
_FARTHEST = 3.0
# The chance that a trial's level owes nothing to the last one's. It keeps far moves above rounding error.
_RESTART = 1e-9
_TRIALS_A_LOG = 8
# The matrices: of transitions, its transpose, and its derivative by the persistence.
_ONWARD, _BACK, _SLOPE = range(3)


class Levels(NamedTuple):
    """At a persistence p, the transitions are the sum of the `modes`, each times p to its `rate`."""

    values: Floats
    long_run: Floats
    rates: Floats
    modes: Floats


class LevelArrays(NamedTuple):
    long_run: Floats1
    rates: Floats1
    modes: Matrices
    matrices: Matrices
    filtered: Floats2  # trial, level: its probability, given that trial and those before it
    carried: Floats1  # level: what a pass carries from trial to trial
    weighed: Floats1  # the same, times the trial's likelihood


_arrays_at = unpacker(LevelArrays)


@cache
def levels(count: int) -> Levels:
    """`count` is a multiple of `WIDTH`."""
    reach = min(math.sqrt(count - 1), _FARTHEST)
    values, coins = np.linspace(-reach, reach, count), ((count - 1) / reach) ** 2
    heads = (coins + values * math.sqrt(coins)) / 2
    up, down = (coins - heads[:-1]) / 2, heads[1:] / 2
    long_run = np.cumprod(np.r_[1, up / down])
    # Detailed balance makes the chain's generator symmetric, in units of these roots.
    root = np.sqrt(long_run / long_run.sum())
    symmetric = np.diag(np.r_[up, 0] + np.r_[0, down]) - np.diag(np.sqrt(up * down), -1)
    rates, vectors = np.linalg.eigh(symmetric)
    rates[0] = 0.0
    return Levels(
        values, root**2, rates, np.einsum("ik,jk->kij", vectors / root[:, None], vectors * root[:, None])
    )


def level_smoothing(count: int, trials: int) -> Smoothing:
    """The chain's one number is the persistence."""
    _, long_run, rates, modes = levels(count)
    own = LevelArrays(
        long_run=long_run,
        rates=rates,
        modes=np.ascontiguousarray(modes),
        matrices=aligned_zeros(3, count, count),
        filtered=aligned_zeros(trials, count),
        carried=aligned_zeros(count),
        weighed=aligned_zeros(count),
    )
    return Smoothing(_compiled().address, own)


def drawn_path(own: LevelArrays, rng: np.random.Generator) -> Floats:
    """Each trial's level, from the posterior that was last smoothed."""
    path = np.zeros(len(own.filtered), dtype=np.intp)
    _sample_backward(own.filtered, own.matrices[_BACK], rng.random(len(path)), path)
    return levels(len(own.rates)).values[path]


@cache
def _compiled() -> Any:
    return entry_point(_smooth, c_signature(2))


def _smooth(chain_address: int, own_address: int) -> float:
    chain, own = chain_at(chain_address), _arrays_at(own_address)
    _fill_matrices(own, max(chain.numbers[0], 1e-100))
    # A constant number of levels unrolls the loops over them.
    return _passes(WIDTH, chain, own) if len(own.rates) == WIDTH else _passes(len(own.rates), chain, own)


@helper
def _passes(count: int, chain: Any, own: Any) -> float:
    trials, total, product = len(own.filtered), 0.0, 1.0
    for at in range(0, count, WIDTH):
        store(own.carried, at, load(own.long_run, at))
    for trial in range(trials):
        sums = splat(0.0)
        for at in range(0, count, WIDTH):
            joint = load(own.carried, at) * load(chain.densities, (trial, at))
            store(own.weighed, at, joint)
            sums += joint
        likelihood = lane_sum(sums)
        chain.surprises[trial] = surprise = 1 / likelihood
        for at in range(0, count, WIDTH):
            store(own.filtered, (trial, at), load(own.weighed, at) * surprise)
            store(own.carried, at, _times(count, own.weighed, own.matrices[_ONWARD], at) * surprise)
        product *= likelihood
        if trial % _TRIALS_A_LOG == _TRIALS_A_LOG - 1:
            total, product = total + math.log(product), 1.0

    slope = splat(0.0)
    own.carried.fill(1.0)
    for trial in range(trials - 1, -1, -1):
        for at in range(0, count, WIDTH):
            later = load(own.carried, at)
            store(chain.weights, (trial, at), load(own.filtered, (trial, at)) * later)
            weighed = later * (load(chain.densities, (trial, at)) * chain.surprises[trial])
            store(own.weighed, at, weighed)
            if trial:
                slope += _times(count, own.filtered[trial - 1], own.matrices[_SLOPE], at) * weighed
        for at in range(0, count, WIDTH):
            store(own.carried, at, _times(count, own.weighed, own.matrices[_BACK], at))
    chain.slopes[0] = lane_sum(slope)
    return total + math.log(product)


@helper
def _times(count: int, row: Any, matrix: Any, at: int) -> Any:
    """A vector of a row times a matrix. Two sums run side by side, since the next trial waits for this."""
    even, odd = row[0] * load(matrix, (0, at)), row[1] * load(matrix, (1, at))
    for level in range(2, count, 2):
        even += row[level] * load(matrix, (level, at))
        odd += row[level + 1] * load(matrix, (level + 1, at))
    return even + odd


@helper
def _fill_matrices(own: Any, persistence: float) -> None:
    count, matrices = len(own.rates), own.matrices
    matrices.fill(0.0)
    for mode in range(count):
        left = persistence ** own.rates[mode] * (1 - _RESTART if mode else 1.0)
        slope = left * own.rates[mode] / persistence
        for level in range(count):
            for at in range(0, count, WIDTH):
                shape = load(own.modes, (mode, level, at))
                store(matrices, (_ONWARD, level, at), load(matrices, (_ONWARD, level, at)) + left * shape)
                store(matrices, (_SLOPE, level, at), load(matrices, (_SLOPE, level, at)) + slope * shape)
    for level in range(count):
        for other in range(count):
            matrices[_BACK, other, level] = matrices[_ONWARD, level, other]


@kernel(allocates=False)
def _sample_backward(filtered: Any, back: Any, uniforms: Any, path: Any) -> None:
    for trial in range(len(path) - 1, -1, -1):
        is_last, total = trial == len(path) - 1, 0.0
        for level in range(len(back)):
            total += filtered[trial, level] * (1.0 if is_last else back[path[trial + 1], level])
        left = uniforms[trial] * total
        for level in range(len(back)):
            path[trial] = level
            left -= filtered[trial, level] * (1.0 if is_last else back[path[trial + 1], level])
            if left < 0:
                break
