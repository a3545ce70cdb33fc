"""The hidden states of a Markov chain, given each trial's log density in each. See `markov_kernels`."""

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.numerics.markov_kernels import (
    LEAST_LOG_DENSITY,
    LEAST_PROBABILITY,
    MOST_STATES,
    best_path,
    forward_backward,
)
from racesim.numerics.memory import aligned_zeros
from racesim.numerics.vector import WIDTH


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
    trials, states = log_density.shape
    smoother = Smoother(np.arange(trials), moves, len(transitions), states, WIDTH)
    smoother.log_density[:] = log_density[..., None]
    smoother.transitions[:] = np.maximum(transitions, LEAST_PROBABILITY)[..., None]
    smoother.run()
    weights = smoother.weights[..., 0]
    return weights / weights.sum(axis=1, keepdims=True)


def viterbi(log_density: Floats, transitions: Floats, moves: Integers) -> Integers:
    """The most probable path, from 0, given the same."""
    path = np.empty(len(moves), dtype=np.int64)
    scores = np.fmax(log_density, LEAST_LOG_DENSITY, order="C")
    best_path(scores, np.log(transitions, order="C"), moves, np.empty(scores.shape, np.int8), path)
    return path
