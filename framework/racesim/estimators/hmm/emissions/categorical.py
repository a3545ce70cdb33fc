"""A free probability for each level of a response: accuracy, a choice, or an RT's bin."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from racesim.arrays import Floats
from racesim.estimators.hmm.emissions.contract import Emission
from racesim.numerics import WIDTH, kernel, load, log, splat, sqrt, store
from racesim.numerics.markov_kernels import LEAST_PROBABILITY


class Categorical(Emission):
    """Values are indices of levels, -1 where missing. Each level gets `pseudo_count` imagined trials.

    The parameters are the probabilities' square roots, which stay valid however they are extrapolated.
    """

    def __init__(self, levels: int, pseudo_count: float = 0.0) -> None:
        self.levels, self.pseudo_count = levels, pseudo_count

    def start(self, values: NDArray, weights: Floats) -> Floats:
        roots = np.empty((self.levels, *weights.shape[1:]))
        _estimate(values, weights, self.pseudo_count, roots)
        return roots

    def add_log_density(self, values: NDArray, parameters: Floats, out: Floats) -> None:
        _add_log_density(values, parameters, np.empty((self.levels, WIDTH)), out)

    def log_prior(self, parameters: Floats) -> Floats | float:
        if not self.pseudo_count:
            return 0.0
        return self.pseudo_count * np.log(probabilities(parameters)).sum(axis=(0, 1))

    def free_parameters(self, parameters: Floats) -> int:
        return (self.levels - 1) * parameters.shape[1]


def probabilities(roots: Floats) -> Floats:
    squares = roots * roots + LEAST_PROBABILITY
    return squares / squares.sum(axis=0)


@kernel(allocates=False)
def _add_log_density(codes: Any, roots: Any, logs: Any, out: Any) -> None:
    levels, states, lanes = roots.shape
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            total = splat(0.0)
            for level in range(levels):
                root = load(roots, (level, state, lane))
                store(logs, level, root * root + LEAST_PROBABILITY)
                total += load(logs, level)
            for level in range(levels):
                store(logs, level, log(load(logs, level) / total))
            for row in range(len(codes)):
                if codes[row] >= 0:
                    store(out, (row, state, lane), load(out, (row, state, lane)) + load(logs, codes[row]))


@kernel(allocates=False)
def _estimate(codes: Any, weights: Any, pseudo_count: float, roots: Any) -> None:
    levels, states, lanes = roots.shape
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            for level in range(levels):
                store(roots, (level, state, lane), pseudo_count + LEAST_PROBABILITY)
    for row in range(len(codes)):
        if codes[row] >= 0:
            for state in range(states):
                for lane in range(0, lanes, WIDTH):
                    at = (codes[row], state, lane)
                    store(roots, at, load(roots, at) + load(weights, (row, state, lane)))
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            total = splat(0.0)
            for level in range(levels):
                total += load(roots, (level, state, lane))
            for level in range(levels):
                store(roots, (level, state, lane), sqrt(load(roots, (level, state, lane)) / total))
