"""Emissions of levels, such as accuracy or an RT's bin: free probabilities, or cumulative logits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from racesim.arrays import Floats
from racesim.estimators.hmm.emissions.emission import Emission
from racesim.numerics import WIDTH, kernel, load, log, splat, sqrt, store
from racesim.numerics.forward_backward import LEAST_PROBABILITY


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
        return self.pseudo_count * np.log(self.levels * probabilities(parameters)).sum(axis=(0, 1))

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


_FURTHEST = 30.0
_LONGEST_STEP = 1.5


class OwnThresholds(Categorical):
    """Each state has thresholds of its own, between all `bins` bins, occupied or not.

    Such thresholds can give the bins any probabilities, so the fit is that of `Categorical`.
    """

    def __init__(self, levels: int, bins: int) -> None:
        super().__init__(levels)
        self.bins = bins

    def free_parameters(self, parameters: Floats) -> int:
        return (self.bins - 1) * parameters.shape[1]


class SharedThresholds(Emission):
    """logit P(bin <= b) = threshold[b] - shift[state], over the occupied bins.

    The parameters are the state's first logit, then the logarithms of the gaps between thresholds,
    which are the same in every state.
    """

    def __init__(self, levels: int) -> None:
        self._members = np.eye(levels)

    def start(self, values: NDArray, weights: Floats) -> Floats:
        counts = self._counts(values, weights)
        pooled = counts.sum(axis=1, keepdims=True).cumsum(axis=0)
        below = pooled[:-1] / pooled[-1]
        thresholds = np.log(below / (1 - below))
        middles = np.concatenate([thresholds[:1], (thresholds[1:] + thresholds[:-1]) / 2, thresholds[-1:]])
        return _from_logits(thresholds - (counts * middles).sum(axis=0) / counts.sum(axis=0))

    def add_log_density(self, values: NDArray, parameters: Floats, out: Floats) -> None:
        out += np.log(_shares(_logits(parameters))[0])[values]

    def update(self, values: NDArray, parameters: Floats, weights: Floats) -> Floats:
        """A Newton step in the thresholds and shifts, in which the weighted log density is concave."""
        logits, counts = _logits(parameters), self._counts(values, weights)
        shares, cumulative = _shares(logits)
        derivative = cumulative * (1 - cumulative)
        ratio = counts / shares
        square = ratio / shares
        gradient = derivative * (ratio[:-1] - ratio[1:])
        diagonal = derivative * derivative * (square[:-1] + square[1:]) - gradient * (1 - 2 * cumulative)
        off_diagonal = -derivative[:-1] * derivative[1:] * square[1:-1]
        mixed = diagonal.copy()
        mixed[:-1] += off_diagonal
        mixed[1:] += off_diagonal

        cuts, states, lanes = logits.shape
        cut, state = np.arange(cuts), cuts + np.arange(states)
        curvature = np.zeros((cuts + states, cuts + states, lanes))
        # The ridge settles the one direction that changes nothing: all thresholds and shifts together.
        curvature[cut, cut] = diagonal.sum(axis=1) * (1 + 1e-9) + 1e-6
        curvature[state, state] = mixed.sum(axis=0) * (1 + 1e-9) + 1e-6
        curvature[cut[1:], cut[:-1]] = curvature[cut[:-1], cut[1:]] = off_diagonal.sum(axis=1)
        curvature[:cuts, cuts:], curvature[cuts:, :cuts] = mixed, mixed.swapaxes(0, 1)
        score = np.concatenate([gradient.sum(axis=1), gradient.sum(axis=0)])
        step = np.linalg.solve(curvature.T, score.T[..., None])[..., 0].T
        change = step[:cuts, None] + step[cuts:]

        narrowing = -np.diff(change[:, 0], axis=0) / np.diff(logits[:, 0], axis=0)
        excess = np.maximum(np.abs(change).max(axis=(0, 1)) / _LONGEST_STEP, 2 * narrowing.max(0, initial=0))
        return _from_logits(logits + change / np.maximum(excess, 1))

    def free_parameters(self, parameters: Floats) -> int:
        return sum(parameters.shape) - 1

    def describe(self, parameters: Floats) -> dict[str, Floats]:
        return {"shift": parameters[0, 0] - parameters[0]}

    def _counts(self, values: NDArray, weights: Floats) -> Floats:
        return (self._members[values].T @ weights.reshape(len(weights), -1)).reshape(-1, *weights.shape[1:])


def _logits(parameters: Floats) -> Floats:
    steps = np.exp(np.clip(parameters, -12.0, 3.0))
    steps[0] = np.clip(parameters[0], -2 * _FURTHEST, _FURTHEST)
    return steps.cumsum(axis=0)


def _from_logits(logits: Floats) -> Floats:
    return np.concatenate([logits[:1], np.log(np.diff(logits, axis=0))])


def _shares(logits: Floats) -> tuple[Floats, Floats]:
    """Each bin's probability, as a product that keeps its digits in the tails, and the cumulative ones."""
    cumulative = 1 / (1 + np.exp(-logits))
    shares = np.ones((len(logits) + 1, *logits.shape[1:]))
    shares[:-1] = cumulative
    shares[1:] *= cumulative * np.exp(-logits)
    shares[1:-1] *= -np.expm1(logits[:-1] - logits[1:])
    return shares + LEAST_PROBABILITY, cumulative
