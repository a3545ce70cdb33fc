"""Forward-backward and Viterbi. They take log densities and know no emission.

Arrays end in an axis of lanes, a multiple of `WIDTH` long: restarts or people that run side by side.
Trial `t` has the log densities `log_density[symbols[t]]` and is reached through the matrix
`transitions[moves[t]]`. A sequence begins with a matrix whose rows all hold the initial probabilities.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from racesim.arrays import Floats, Integers
from racesim.numerics.compiling import helper, kernel
from racesim.numerics.lanes import exp, load, log, maximum, prefetch, splat, store, where
from racesim.numerics.memory import aligned_zeros, array_at
from racesim.numerics.vector import WIDTH

MOST_STATES = 64
# With no transition less likely than this, eight trials' probabilities multiply without underflow.
LEAST_PROBABILITY = 1e-30
_TRIALS_A_LOG = 8
LEAST_LOG_DENSITY = -1e9
LEAST_LOG_RATIO = -230.0
# Trials visit their symbols in no order. Past this many numbers, those have to be fetched some trials ahead.
_FITS_THE_CACHE, _AHEAD = 100_000, 24


@intrinsic
def _registers(typing_context: Any) -> Any:
    """Lanes for each state, on the stack, from where the compiler lifts them into registers."""
    kind = types.Array(types.float64, 2, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size=MOST_STATES * WIDTH)
        shape = [cgutils.intp_t(MOST_STATES), cgutils.intp_t(WIDTH)]
        return array_at(context, builder, kind, data, shape)

    return kind(), lower


@helper
def _one_vector(
    states: int,
    lane: int,
    density: Any,
    symbols: Any,
    transitions: Any,
    moves: Any,
    filtered: Any,
    weights: Any,
    counts: Any,
) -> Any:
    current, other = _registers(), _registers()
    trials, is_large = len(symbols), density.size > _FITS_THE_CACHE
    loglik, product, inverse = splat(0.0), splat(1.0), splat(1.0)
    for i in range(states):
        store(current, i, 1.0 / states)
    for t in range(trials):
        symbol, move = symbols[t], moves[t]
        if is_large:
            for j in range(states):
                prefetch(density, (symbols[min(t + _AHEAD, trials - 1)], j, lane))
        # The last trial's scale is applied late, so that its division runs beside the products.
        for j in range(states):
            reached = load(current, 0) * load(transitions, (move, 0, j, lane))
            for i in range(1, states):
                reached += load(current, i) * load(transitions, (move, i, j, lane))
            store(other, j, reached * load(density, (symbol, j, lane)) * inverse)
        total = load(other, 0)
        for j in range(1, states):
            total += load(other, j)
        inverse = 1.0 / total
        for j in range(states):
            store(current, j, load(other, j))
            store(filtered, (t + 1, j), load(other, j) * inverse)
        store(filtered, (t + 1, states), inverse)
        product *= total
        if t % _TRIALS_A_LOG == _TRIALS_A_LOG - 1:
            loglik += log(product)
            product = splat(1.0)

    for i in range(states):
        store(filtered, (0, i), 1.0 / states)
        store(current, i, 1.0)
    for t in range(trials - 1, -1, -1):
        symbol, move = symbols[t], moves[t]
        if is_large:
            for j in range(states):
                at = (symbols[max(t - _AHEAD, 0)], j, lane)
                prefetch(density, at), prefetch(weights, at)
        inverse = load(filtered, (t + 1, states))
        for j in range(states):
            at = (symbol, j, lane)
            store(weights, at, load(weights, at) + load(filtered, (t + 1, j)) * load(current, j))
            store(other, j, load(density, at) * inverse * load(current, j))
        for i in range(states):
            before, ahead = load(filtered, (t, i)), splat(0.0)
            for j in range(states):
                pair = (move, i, j, lane)
                onward = load(transitions, pair) * load(other, j)
                store(counts, pair, load(counts, pair) + before * onward)
                ahead = onward if j == 0 else ahead + onward
            store(current, i, ahead)
    return loglik + log(product)


@kernel(allocates=False)
def forward_backward(
    log_density: Any,
    repeats: Any,
    symbols: Any,
    transitions: Any,
    moves: Any,
    filtered: Any,
    weights: Any,
    counts: Any,
    loglik: Any,
) -> None:
    """Fill `loglik`, each symbol's expected number of trials in each state, and the expected moves.

    `repeats` says how often each symbol occurs. `filtered` is working space of trials + 1 by states + 1
    by `WIDTH`. `log_density` is working space too: it is left as zeros.
    """
    distinct, states, lanes = log_density.shape
    for lane in range(0, lanes, WIDTH):
        taken_out = splat(0.0)
        for symbol in range(distinct):
            top = splat(LEAST_LOG_DENSITY)
            for j in range(states):
                top = maximum(top, load(log_density, (symbol, j, lane)))
            taken_out += repeats[symbol] * top
            for j in range(states):
                at = (symbol, j, lane)
                ratio = load(log_density, at) - top
                impossible = where(top > LEAST_LOG_DENSITY, LEAST_LOG_RATIO, 0.0)
                store(log_density, at, exp(where(ratio > LEAST_LOG_RATIO, ratio, impossible)))
                store(weights, at, 0.0)
        store(loglik, lane, taken_out)
        smooth(lane, log_density, symbols, transitions, moves, filtered, weights, counts, loglik)
        for symbol in range(distinct):
            for j in range(states):
                store(log_density, (symbol, j, lane), 0.0)


@kernel(allocates=False)
def smooth(
    lane: int,
    density: Any,
    symbols: Any,
    transitions: Any,
    moves: Any,
    filtered: Any,
    weights: Any,
    counts: Any,
    loglik: Any,
) -> None:
    """The passes of one vector of lanes, over densities of at most 1. It adds to `weights` and `loglik`."""
    states = density.shape[1]
    for move in range(len(counts)):
        for i in range(states):
            for j in range(states):
                store(counts, (move, i, j, lane), 0.0)
    # A constant number of states unrolls the loops over them.
    if states == 2:
        total = _one_vector(2, lane, density, symbols, transitions, moves, filtered, weights, counts)
    elif states == 3:
        total = _one_vector(3, lane, density, symbols, transitions, moves, filtered, weights, counts)
    elif states == 4:
        total = _one_vector(4, lane, density, symbols, transitions, moves, filtered, weights, counts)
    else:
        total = _one_vector(states, lane, density, symbols, transitions, moves, filtered, weights, counts)
    store(loglik, lane, load(loglik, lane) + total)


@kernel(allocates=False)
def best_path(scores: Any, log_transitions: Any, moves: Any, origins: Any, path: Any) -> None:
    """Viterbi's algorithm, without lanes. `scores` starts as each trial's log densities."""
    trials, states = scores.shape
    for t in range(trials):
        for j in range(states):
            best = -np.inf
            for i in range(states):
                score = log_transitions[moves[t], i, j] + (scores[t - 1, i] if t else 0.0)
                if score > best:
                    best, origins[t, j] = score, i
            scores[t, j] += best
    state = 0
    for j in range(states):
        if scores[trials - 1, j] > scores[trials - 1, state]:
            state = j
    for t in range(trials - 1, -1, -1):
        path[t] = state
        state = origins[t, state]


def whole_vectors(lanes: int) -> int:
    """The number of lanes, rounded up to what the kernels take."""
    return -(-lanes // WIDTH) * WIDTH


class Smoother:
    """Fill `transitions`, add to `log_density`, and `run`; then read `weights` and `counts`."""

    def __init__(self, symbols: Integers, moves: Integers, matrices: int, states: int, lanes: int) -> None:
        if not 1 <= states <= MOST_STATES or lanes % WIDTH:
            raise ValueError(
                f"The kernels take 1 to {MOST_STATES} states, and lanes in multiples of {WIDTH}."
            )
        self.symbols, self.moves = symbols, moves
        self.repeats = np.bincount(symbols).astype(float)
        self._filtered = aligned_zeros(len(symbols) + 1, states + 1, WIDTH)
        self.log_density, self.weights = aligned_zeros(2, len(self.repeats), states, lanes)
        self.transitions, self.counts = aligned_zeros(2, matrices, states, states, lanes)

    def narrow(self, lanes: int) -> None:
        """Go on with fewer lanes, in the same memory."""
        for name in ("log_density", "weights", "transitions", "counts"):
            array = getattr(self, name)
            fewer = array.reshape(-1)[: array.size // array.shape[-1] * lanes]
            setattr(self, name, fewer.reshape(*array.shape[:-1], lanes))

    def run(self) -> Floats:
        """Each lane's log-likelihood. `log_density` is zero again afterwards."""
        loglik = np.empty(self.weights.shape[-1])
        forward_backward(
            self.log_density,
            self.repeats,
            self.symbols,
            self.transitions,
            self.moves,
            self._filtered,
            self.weights,
            self.counts,
            loglik,
        )
        return loglik


def posterior(log_density: Floats, transitions: Floats, moves: Integers) -> Floats:
    """Each trial's probability of each state, given trials by states and matrices without lanes."""
    weights = _smoothed(log_density, transitions, moves).weights[..., 0]
    return weights / weights.sum(axis=1, keepdims=True)


def filtered(log_density: Floats, transitions: Floats, moves: Integers) -> Floats:
    """The same, from that trial and those before it alone."""
    return _smoothed(log_density, transitions, moves)._filtered[1:, :-1, 0]


def _smoothed(log_density: Floats, transitions: Floats, moves: Integers) -> Smoother:
    trials, states = log_density.shape
    smoother = Smoother(np.arange(trials), moves, len(transitions), states, WIDTH)
    smoother.log_density[:] = log_density[..., None]
    smoother.transitions[:] = np.maximum(transitions, LEAST_PROBABILITY)[..., None]
    smoother.run()
    return smoother


def viterbi(log_density: Floats, transitions: Floats, moves: Integers) -> Integers:
    """The most probable path, from 0, given the same."""
    path = np.empty(len(moves), dtype=np.int64)
    scores = np.fmax(log_density, LEAST_LOG_DENSITY, order="C")
    best_path(scores, np.log(transitions, order="C"), moves, np.empty(scores.shape, np.int8), path)
    return path
