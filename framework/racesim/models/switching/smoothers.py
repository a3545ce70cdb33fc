"""From each trial's log-likelihood in each state to that of the session, for each kind of chain."""

import math
from functools import cache
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from racesim.arrays import Floats
from racesim.models.race.likelihood.chained import Smoothing, chain_at
from racesim.models.race.likelihood.workspace import Floats1, Floats2, Integers1
from racesim.numerics import WIDTH, aligned_zeros, helper, kernel, store
from racesim.numerics.compiling import entry_point
from racesim.numerics.forward_backward import LEAST_PROBABILITY, smooth
from racesim.numerics.memory import c_signature, unpacker

Lanes3 = Annotated[Floats, numba.float64[:, :, ::1], WIDTH]
Lanes4 = Annotated[Floats, numba.float64[:, :, :, ::1], WIDTH]
# Longer runs than those that together are this improbable count as the longest.
_NEGLIGIBLE_RUNS = 1e-13


class MarkovArrays(NamedTuple):
    """The arguments of `smooth`. The numbers are the transition matrices."""

    density: Lanes3
    symbols: Integers1
    transitions: Lanes4
    moves: Integers1
    filtered: Lanes3
    weights: Lanes3
    counts: Lanes4
    loglik: Floats1


class DwellArrays(NamedTuple):
    """The numbers are each state's mean dwell, the regularity, and the matrix of which state is next."""

    lengths: Floats2  # state, trials after the first: the probability of such a run
    length_slopes: Floats2
    densities: Floats2  # trial, state
    entering: Floats2  # trial, state: the probability that a run begins with this trial
    leaving: Floats2  # the same for one that ended before it
    left: Floats2  # state, trials left in the run: forward probabilities, then backward ones


_markov_at, _dwell_at = unpacker(MarkovArrays), unpacker(DwellArrays)


def moves_of(matrices: int, trials: int) -> Any:
    return np.minimum(np.arange(trials), matrices - 1)


def markov_smoothing(matrices: int, trials: int, states: int) -> Smoothing:
    density, weights = aligned_zeros(2, trials, states, WIDTH)
    transitions, counts = aligned_zeros(2, matrices, states, states, WIDTH)
    own = MarkovArrays(
        density=density,
        symbols=np.arange(trials),
        transitions=transitions,
        moves=moves_of(matrices, trials),
        filtered=aligned_zeros(trials + 1, states + 1, WIDTH),
        weights=weights,
        counts=counts,
        loglik=aligned_zeros(WIDTH),
    )
    return Smoothing(_compiled(_smooth_markov).address, own)


def dwell_arrays(trials: int, states: int) -> DwellArrays:
    return DwellArrays(
        *np.zeros((2, states, trials)),
        *np.zeros((3, trials + 1, states)),
        np.zeros((states, trials + 1)),  # type: ignore[call-arg]
    )


def dwell_smoothing(trials: int, states: int) -> Smoothing:
    return Smoothing(_compiled(_smooth_dwell).address, dwell_arrays(trials, states))


@cache
def _compiled(smoother: Any) -> Any:
    return entry_point(smoother, c_signature(2))


def _smooth_markov(chain_address: int, own_address: int) -> float:
    chain, own = chain_at(chain_address), _markov_at(own_address)
    (trials, states), at = chain.densities.shape, 0
    for move in range(len(own.transitions)):
        for i in range(states):
            for j in range(states):
                store(own.transitions, (move, i, j), max(chain.numbers[at], LEAST_PROBABILITY))
                at += 1
    for trial in range(trials):
        for state in range(states):
            store(own.density, (trial, state), chain.densities[trial, state])
            store(own.weights, (trial, state), 0.0)
    own.loglik.fill(0.0)
    smooth(
        0,
        own.density,
        own.symbols,
        own.transitions,
        own.moves,
        own.filtered,
        own.weights,
        own.counts,
        own.loglik,
    )
    for trial in range(trials):
        chain.surprises[trial] = own.filtered[trial + 1, states, 0]
        for state in range(states):
            chain.weights[trial, state] = own.weights[trial, state, 0]
    at = 0
    for move in range(len(own.transitions)):
        for i in range(states):
            for j in range(states):
                chain.slopes[at] = own.counts[move, i, j, 0] / own.transitions[move, i, j, 0]
                at += 1
    return own.loglik[0]


def _smooth_dwell(chain_address: int, own_address: int) -> float:
    return smooth_dwell(chain_at(chain_address), _dwell_at(own_address))


@kernel(allocates=False)
def smooth_dwell(chain: Any, own: Any) -> float:
    """Forward-backward over (state, trials left in its run).

    A state's probability then changes from trial to trial by that of entering it, less that of leaving it.
    """
    trials, states = chain.densities.shape
    longest = run_lengths(chain.numbers, own.lengths)
    total = 0.0
    _dwell_forward(chain, own, longest)
    _dwell_backward(chain, own, longest)
    for trial in range(trials):
        total -= math.log(chain.surprises[trial])
        for state in range(states):
            before = chain.weights[trial - 1, state] if trial else 0.0
            chain.weights[trial, state] = before + own.entering[trial, state] - own.leaving[trial, state]
    _chain_to_dwells(chain, own, longest)
    return total


@kernel(allocates=False)
def run_lengths(numbers: Any, lengths: Any) -> int:
    """Fill in the negative binomial probabilities as far as they matter, and return how far that is."""
    states, longest = len(lengths), 1
    shape = numbers[states]
    for is_final in (False, True):
        for state in range(states):
            extra = numbers[state] - 1
            log_share, rest, length = -shape * math.log1p(extra / shape), 1.0, 0
            while length < (longest if is_final else lengths.shape[1]) - 1 and (
                is_final or rest > _NEGLIGIBLE_RUNS
            ):
                lengths[state, length] = math.exp(log_share)
                rest -= lengths[state, length]
                log_share += math.log((length + shape) / (length + 1) * extra / (extra + shape))
                length += 1
            lengths[state, length] = max(rest, 0.0)
            longest = max(longest, length + 1)
    return longest


@helper
def _dwell_forward(chain: Any, own: Any, longest: int) -> None:
    """Fill `entering` and `leaving`, given the earlier trials, and scale the densities to match."""
    (trials, states), left = chain.densities.shape, own.left
    left.fill(0.0)
    own.entering.fill(0.0)
    for state in range(states):
        own.entering[0, state], own.leaving[0, state] = 1 / states, 0.0
    for trial in range(trials):
        total = 0.0
        for state in range(states):
            kept, entering, mass = own.densities[max(trial - 1, 0), state], own.entering[trial, state], 0.0
            for rest in range(longest):
                left[state, rest] = kept * left[state, rest + 1] + entering * own.lengths[state, rest]
                mass += left[state, rest]
            total += mass * chain.densities[trial, state]
        chain.surprises[trial] = 1 / total
        for state in range(states):
            own.densities[trial, state] = chain.densities[trial, state] / total
            own.leaving[trial + 1, state] = left[state, 0] * own.densities[trial, state]
            for onward in range(states):
                following = chain.numbers[(state + 1) * states + 1 + onward]
                own.entering[trial + 1, onward] += own.leaving[trial + 1, state] * following


@helper
def _dwell_backward(chain: Any, own: Any, longest: int) -> None:
    """Make those chances follow the later trials too, and sum up the gradient."""
    (trials, states), later = chain.densities.shape, own.left
    later.fill(1.0)
    own.length_slopes.fill(0.0)
    chain.slopes.fill(0.0)
    for trial in range(trials - 1, -1, -1):
        for state in range(states):
            density, entering, if_entered = own.densities[trial, state], own.entering[trial, state], 0.0
            for rest in range(longest - 1, -1, -1):
                later[state, rest + 1] = later[state, rest] * density
                if_entered += later[state, rest + 1] * own.lengths[state, rest]
                own.length_slopes[state, rest] += entering * later[state, rest + 1]
            own.entering[trial, state] *= if_entered
            own.densities[trial, state] = if_entered
        for state in range(states):
            later[state, 0] = 0.0
            for onward in range(states):
                at = (state + 1) * states + 1 + onward
                later[state, 0] += chain.numbers[at] * own.densities[trial, onward]
                chain.slopes[at] += own.leaving[trial, state] * own.densities[trial, onward]
            own.leaving[trial, state] *= later[state, 0]


@helper
def _chain_to_dwells(chain: Any, own: Any, longest: int) -> None:
    """The longest run has what the others leave, so each of these counts by its excess over that one."""
    states = len(own.lengths)
    shape = chain.numbers[states]
    for state in range(states):
        extra, harmonic = max(chain.numbers[state] - 1, 1e-300), 0.0
        for length in range(longest - 1):
            excess = own.length_slopes[state, length] - own.length_slopes[state, longest - 1]
            by_log = excess * own.lengths[state, length]
            chain.slopes[state] += by_log * (length / extra - (length + shape) / (extra + shape))
            by_shape = harmonic - math.log1p(extra / shape) + (extra - length) / (extra + shape)
            chain.slopes[states] += by_log * by_shape
            harmonic += 1 / (length + shape)
