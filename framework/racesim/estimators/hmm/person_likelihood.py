"""A person's parameters in the hierarchical model, as one unbounded vector, and their likelihood."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hmm.em import Solution
from racesim.estimators.hmm.emissions.categorical import Categorical, probabilities
from racesim.estimators.hmm.emissions.skewed import CENTRE, LOG_SOFTNESS, LOGIT_LIGHTNESS, PRIOR, SKEW, Skewed
from racesim.estimators.hmm.intervals import NUDGE, Rewards
from racesim.estimators.hmm.markov_model import CONTINUE
from racesim.estimators.hmm.series import ResponseSeries
from racesim.numerics import WIDTH
from racesim.numerics.forward_backward import LEAST_PROBABILITY, Smoother, whole_vectors

# Each row: the prior mean and SD of the population's mean, and a typical SD among people.
_EMISSION = np.column_stack([PRIOR, [0.3, 0.25, 0.1, 0.2, 0.1, 0.7]])
# Logarithms leave little to the shape, and the population's would wander along a ridge.
_EMISSION[[SKEW, LOG_SOFTNESS, LOGIT_LIGHTNESS], :2] = (0.5, 0.15), (-1.0, 0.7), (-4.0, 0.2)
_LEVEL, _LEAVING, _SLOPE = (0.0, 2.5, 0.5), (-1.5, 2.5, 0.7), (0.0, 2.5, 0.5)
TYPICAL_PACE_SD = 1.5


class Structure:
    """In order: the emission's parameters by states; each categorical response's log odds against its first
    level, by states; and the log odds of each switch against staying, as an intercept and slopes.
    """

    def __init__(self, emission: Skewed, states: int, levels: Sequence[int], covariates: int) -> None:
        self.emission, self.states = emission, states
        self.switches = ~np.eye(states, dtype=bool)
        blocks = [
            np.repeat(_EMISSION, states, axis=0),
            *(np.tile(_LEVEL, ((count - 1) * states, 1)) for count in levels),
            np.repeat([_LEAVING, *[_SLOPE] * covariates], states * (states - 1), axis=0),
        ]
        self.shapes = [(len(PRIOR), states), *((count - 1, states) for count in levels)]
        self.shapes.append((1 + covariates, states * (states - 1)))
        self._edges = np.cumsum([0, *map(len, blocks)]).tolist()
        self.prior_mean, self.prior_sd, self.typical_sd = np.concatenate(blocks).T
        self.pace = np.zeros(len(self.prior_mean))
        self.split(self.pace)[0][CENTRE] = 1

    def split(self, vector: Floats) -> list[Floats]:
        """Views of the parts. The vector may have further axes, such as lanes."""
        return [
            vector[start:stop].reshape(*shape, *vector.shape[1:])
            for start, stop, shape in zip(self._edges, self._edges[1:], self.shapes, strict=False)
        ]

    def from_solution(self, solution: Solution) -> Floats:
        """The vector of a model that was fitted to everybody alike."""
        vector = np.zeros(len(self.prior_mean))
        emitted, *categorical, chain = self.split(vector)
        _, fitted, *roots = (part[..., 0] for part in solution.as_starts())
        emitted[:] = fitted
        emitted[LOGIT_LIGHTNESS] = _EMISSION[LOGIT_LIGHTNESS, 0]
        for log_odds, root in zip(categorical, roots, strict=True):
            logs = np.log(probabilities(root))
            log_odds[:] = logs[1:] - logs[0]
        logs = np.log(solution.transitions[CONTINUE])
        chain[0] = (logs - logs.diagonal()[:, None])[self.switches]
        return vector

    def transitions(self, chain: Floats, design: Floats) -> Floats:
        """A matrix for each row of the design, which holds 1 and the covariates."""
        odds = np.ones((len(design), self.states, self.states, *chain.shape[2:]))
        odds[:, self.switches] = np.exp(np.clip(np.tensordot(design, chain, 1), -30, 30))
        return odds / odds.sum(axis=2, keepdims=True) + LEAST_PROBABILITY


_STEP = 0.02


class Site(NamedTuple):
    """A normal approximation to a person's likelihood: exp(linear . x - x . precision . x / 2)."""

    linear: Floats
    precision: Floats


class PersonLikelihood:
    """`values` are the observed responses on the model's scale, less their items' effects.

    `design` has each trial's 1 and covariates. Each trial's log density counts `power` times. After
    `approximate`, `posterior`, `log_density` and `transitions` describe the states.
    """

    def __init__(
        self, structure: Structure, observations: ResponseSeries, values: Floats, design: Floats
    ) -> None:
        self.structure, self.observations, self.values, self.power = structure, observations, values, 1.0
        self.design, rows = np.unique(design, axis=0, return_inverse=True)
        self.moves = np.where(observations.begins, 0, 1 + rows.ravel())
        order = np.argsort(~observations.present, kind="stable")
        self.symbols = np.argsort(order)
        self.categorical = [(Categorical(len(c.levels)), c.codes[order]) for c in observations.categories]
        self.members = [np.equal.outer(np.arange(c.levels), codes) * 1.0 for c, codes in self.categorical]

    def approximate(self, mean: Floats, root: Floats, initial: Floats) -> Site:
        """From gradients one SD to either side of `mean`, along each column of the covariance's `root`."""
        size = len(mean)
        vectors = np.repeat(mean[:, None], whole_vectors(2 * size + 1), axis=1)
        vectors[:, :size] += root
        vectors[:, size : 2 * size] -= root
        gradients = self._gradients(vectors, initial)
        curvature = root.T @ (gradients[:, size : 2 * size] - gradients[:, :size])
        sizes, directions = np.linalg.eigh((curvature + curvature.T) / 4)
        gradient = gradients.mean(axis=1)
        # Far from the peak the curvature may be slight or of the wrong sign, and would ask for a wild step.
        sizes = np.maximum(np.abs(sizes), np.abs(gradient @ root @ directions) / 2 - 1)
        directions = np.linalg.solve(root.T, directions)
        precision = directions * sizes @ directions.T
        return Site(precision @ mean + gradient, precision)

    def variances(self, influences: Sequence[Floats], mean: Floats, initial: Floats) -> tuple[Floats, Floats]:
        """How much sums of influences vary among the paths at `mean`, and their gradients there.

        Both have the influences and the states as their first axes.
        """
        rewards = Rewards(influences, self.symbols, self.transitions[CONTINUE])
        sizes = np.append(np.full(len(mean), NUDGE), rewards.sizes)
        changes = sizes[:, None] * np.eye(len(sizes), whole_vectors(len(sizes) + 1))
        smoother = self._smoother(mean[:, None] + changes[: len(mean)], initial)
        rewards.add(changes[len(mean) :], smoother)
        smoother.run()
        sums = rewards.sums(smoother)
        slopes = (sums[:, : len(sizes)] - sums[:, -1:]) / sizes
        shape = -1, self.structure.states
        held = np.abs(slopes[:, len(mean) :].diagonal()).reshape(shape)
        return held[: len(influences)], slopes[:, : len(mean)].reshape(*shape, len(mean))[: len(influences)]

    def _smoother(self, vectors: Floats, initial: Floats) -> Smoother:
        structure, observed = self.structure, len(self.values)
        emitted, *log_odds, chain = structure.split(vectors)
        smoother = Smoother(
            self.symbols, self.moves, 1 + len(self.design), structure.states, vectors.shape[1]
        )
        smoother.transitions[0] = initial[:, None] + LEAST_PROBABILITY
        smoother.transitions[1:] = structure.transitions(chain, self.design)
        structure.emission.add_log_density(self.values, emitted, smoother.log_density[:observed])
        for (emission, codes), odds in zip(self.categorical, log_odds, strict=True):
            emission.add_log_density(codes, _roots(odds), smoother.log_density)
        if self.power != 1:
            smoother.log_density *= self.power
        return smoother

    def _gradients(self, vectors: Floats, initial: Floats) -> Floats:
        structure, observed = self.structure, len(self.values)
        emitted, *log_odds, _ = structure.split(vectors)
        smoother = self._smoother(vectors, initial)
        self.log_density = smoother.log_density[self.symbols, :, -1]
        smoother.run()
        weights, counts, transitions = smoother.weights, smoother.counts[1:], smoother.transitions[1:]
        self.posterior = (weights @ np.full(vectors.shape[1], 1 / vectors.shape[1]))[self.symbols]
        self.transitions = smoother.transitions[..., -1].copy()

        gradients = np.empty_like(vectors)
        of_emitted, *of_log_odds, of_chain = structure.split(gradients)
        of_emitted[:] = self.power * structure.emission.scores(self.values, emitted, weights[:observed])[1]
        for gradient, members, odds in zip(of_log_odds, self.members, log_odds, strict=True):
            seen = np.tensordot(members, weights, 1)
            gradient[:] = self.power * (seen - seen.sum(axis=0) * probabilities(_roots(odds)))[1:]
        surplus = counts - counts.sum(axis=2, keepdims=True) * transitions
        of_chain[:] = np.tensordot(self.design.T, surplus[:, structure.switches], 1)
        return gradients

    def shift_scores(self, mean: Floats) -> Floats:
        """The log-likelihood's derivative by a shift of each observed trial's distribution."""
        emission = self.structure.emission
        shifted = np.repeat(self.structure.split(mean)[0][..., None], WIDTH, axis=-1)
        shifted[CENTRE, :, :2] += [_STEP, -_STEP]
        logs = np.zeros((len(self.values), *shifted.shape[1:]))
        emission.add_log_density(self.values, shifted, logs)
        scores = (logs[..., 0] - logs[..., 1]) / (2 * _STEP * emission.scale.spread)
        return (scores * self.posterior[self.observations.present]).sum(axis=1)


def _roots(log_odds: Floats) -> Floats:
    """The parameters of a `Categorical`."""
    return np.concatenate([np.ones((1, *log_odds.shape[1:])), np.exp(log_odds / 2)])
