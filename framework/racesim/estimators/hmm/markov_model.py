"""A hidden Markov model of one person's trials: its symbols, one step of EM, and random starts."""

from itertools import pairwise
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from racesim.arrays import Booleans, Floats, Integers
from racesim.estimators.hmm.emissions.categorical import Categorical
from racesim.estimators.hmm.emissions.emission import Emission
from racesim.estimators.hmm.series import ResponseSeries
from racesim.numerics import WIDTH, kernel, load, log, splat, sqrt, store
from racesim.numerics.forward_backward import LEAST_PROBABILITY, Smoother, whole_vectors


@attrs.frozen
class SymbolTable:
    """Trials with equal responses are one symbol, scored once. Symbols rise with the continuous response.

    `responses` has each emission with its symbols' values. The first is the continuous response's, and
    stops short of the symbols that lack it. `ranks` places the symbols among the trials, from 0 to 1.
    """

    symbols: Integers
    moves: Integers
    responses: list[tuple[Emission, NDArray]]
    ranks: Floats


def lay_out(
    observations: ResponseSeries, values: NDArray, emission: Emission, pseudo_count: float = 0.0
) -> SymbolTable:
    """`values` are the observed responses as the emission takes them: as they are, their bins, or rows."""
    distinct, positions = np.unique(values, return_inverse=True, axis=0 if values.ndim > 1 else None)
    symbols = np.full(len(observations.values), len(distinct))
    symbols[observations.present] = positions.ravel()
    positions = symbols
    for category in observations.categories:
        symbols = np.unique(symbols * (len(category.levels) + 1) + category.codes, return_inverse=True)[1]
    repeats = np.bincount(symbols)
    examples = np.empty(len(repeats), dtype=np.int64)
    examples[symbols] = np.arange(len(symbols))
    scored = observations.present[examples]
    responses = [(emission, distinct[positions[examples[scored]]])]
    responses += [
        (Categorical(len(c.levels), pseudo_count), c.codes[examples]) for c in observations.categories
    ]
    ranks = np.where(scored, (repeats.cumsum() - repeats / 2) / len(values), 0.5)
    return SymbolTable(symbols, np.where(observations.begins, BEGIN, CONTINUE), responses, ranks)


def lay_out_recommended(observations: ResponseSeries, values: NDArray, emission: Emission) -> SymbolTable:
    """With an imagined trial of each level of a categorical response."""
    return lay_out(observations, values, emission, pseudo_count=1.0)


class MarkovModel:
    """All parameters are one array of rows by states by lanes: the chain's rows, then each emission's.

    `starts` has those parts, each for `restarts` restarts. `pseudo_counts` are imagined beginnings (the first
    row) and transitions. Each trial's log density counts `power` times.
    """

    def __init__(
        self, layout: SymbolTable, starts: list[Floats], pseudo_counts: Floats, power: float = 1.0
    ) -> None:
        self.layout, self.pseudo_counts, self.power = layout, pseudo_counts, power
        rows = pseudo_counts.sum(axis=1)
        self._peak = xlogy(pseudo_counts, pseudo_counts).sum() - xlogy(rows, rows).sum()
        _, self.states, self.restarts = starts[0].shape
        lanes = np.arange(whole_vectors(self.restarts)) % self.restarts
        self.starts = np.concatenate(starts, dtype=float).take(lanes, axis=-1)
        self.smoother = Smoother(layout.symbols, layout.moves, 2, self.states, len(lanes))
        self.spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, starts)]).tolist())]
        self.parts = [
            (*response, span) for response, span in zip(layout.responses, self.spans[1:], strict=True)
        ]

    @property
    def free_parameters(self) -> int:
        emitted = sum(emission.free_parameters(self.starts[span, :, 0]) for emission, _, span in self.parts)
        return self.states**2 - 1 + emitted

    def score(self, parameters: Floats) -> Floats:
        """Fill the smoother's transitions and log densities, and return the log prior, 0 at its peak."""
        log_prior = np.empty(parameters.shape[-1])
        fill_transitions(parameters[self.spans[0]], self.pseudo_counts, self.smoother.transitions, log_prior)
        for emission, values, span in self.parts:
            emission.add_log_density(values, parameters[span], self.smoother.log_density[: len(values)])
            log_prior += emission.log_prior(parameters[span])
        if self.power != 1:
            self.smoother.log_density *= self.power
        return log_prior - self._peak

    def step(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The objective at these parameters, and those after one step of EM."""
        objective = self.score(parameters) + self.smoother.run()
        return objective, self.update(parameters)

    def update(self, parameters: Floats) -> Floats:
        """EM's M-step, after the smoother has run."""
        weights = self.smoother.weights if self.power == 1 else self.power * self.smoother.weights
        updated = np.empty_like(parameters)
        estimate_roots(self.smoother.counts, self.pseudo_counts, updated[self.spans[0]])
        for emission, values, span in self.parts:
            updated[span] = emission.update(values, parameters[span], weights[: len(values)])
        return updated


BEGIN, CONTINUE = 0, 1


@kernel(allocates=False)
def fill_transitions(roots: Any, pseudo_counts: Any, transitions: Any, log_prior: Any) -> None:
    """The matrices `BEGIN` and `CONTINUE` from the square roots of their rows, and their log prior."""
    _, states, lanes = roots.shape
    for lane in range(0, lanes, WIDTH):
        prior = splat(0.0)
        for row in range(states + 1):
            total = splat(states * LEAST_PROBABILITY)
            for j in range(states):
                total += load(roots, (row, j, lane)) * load(roots, (row, j, lane))
            for j in range(states):
                share = load(roots, (row, j, lane)) * load(roots, (row, j, lane)) / total + LEAST_PROBABILITY
                prior += pseudo_counts[row, j] * log(share)
                if row:
                    store(transitions, (CONTINUE, row - 1, j, lane), share)
                else:
                    for i in range(states):
                        store(transitions, (BEGIN, i, j, lane), share)
        store(log_prior, lane, prior)


@kernel(allocates=False)
def estimate_roots(counts: Any, pseudo_counts: Any, roots: Any) -> None:
    """EM's M-step."""
    _, states, lanes = roots.shape
    for lane in range(0, lanes, WIDTH):
        for row in range(states + 1):
            total = splat(0.0)
            for j in range(states):
                count = splat(pseudo_counts[row, j] + LEAST_PROBABILITY)
                if row:
                    count += load(counts, (CONTINUE, row - 1, j, lane))
                else:
                    for i in range(states):
                        count += load(counts, (BEGIN, i, j, lane))
                store(roots, (row, j, lane), count)
                total += count
            for j in range(states):
                store(roots, (row, j, lane), sqrt(load(roots, (row, j, lane)) / total))


_NOISE_PERIOD = 128


def random_starts(
    layout: SymbolTable, states: int, restarts: int, rng: np.random.Generator, arbitrary: bool
) -> list[Floats]:
    """The chain's parameters and each emission's, for states that last and differ in speed.

    With `arbitrary`, every other start assumes neither: the highest likelihood may lie with odd states.
    """
    orderly = (np.arange(whole_vectors(restarts)) % 2 == 0) | (not arbitrary)
    weights = _weights(layout, states, orderly, rng)
    starts = [emission.start(values, weights[: len(values)]) for emission, values in layout.responses]
    return [start[..., : restarts if states > 1 else 1] for start in (_chains(states, orderly, rng), *starts)]


def _weights(layout: SymbolTable, states: int, orderly: Booleans, rng: np.random.Generator) -> Floats:
    """In an orderly lane, each state leans to a random stretch of the ordered responses."""
    shape = states, len(orderly)
    centres = (np.arange(states)[:, None] + rng.uniform(-0.25, 1.25, shape)) / states
    weights = layout.ranks[:, None, None] - centres
    weights /= np.where(orderly, rng.uniform(0.3, 1.2, shape) / states, 1.0)
    weights *= weights
    weights *= weights
    weights += 1
    noise = rng.exponential(size=(min(len(weights), _NOISE_PERIOD), *shape)) + 0.05
    np.divide(noise[np.arange(len(weights)) % len(noise)], weights, out=weights)
    weights *= np.bincount(layout.symbols)[:, None, None] / weights.sum(axis=1, keepdims=True)
    return weights


def _chains(states: int, sticky: Booleans, rng: np.random.Generator) -> Floats:
    """A chain for each lane, as roots: the initial row, then one for each state. Sticky ones mostly stay."""
    shares = np.ones((states + 1, states, len(sticky)))
    shares[1:] = rng.exponential(size=shares[1:].shape)
    leaving = np.where(sticky, rng.uniform(0.15, 0.8, size=len(sticky)) ** 2, 1.0)
    shares[1:] *= leaving / shares[1:].sum(axis=1, keepdims=True)
    shares[1:] += np.eye(states)[..., None] * (1 - leaving)
    return np.sqrt(shares)
