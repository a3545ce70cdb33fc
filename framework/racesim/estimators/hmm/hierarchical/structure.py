"""The parameters that every person has, as one unbounded vector, and what is known of them beforehand."""

from collections.abc import Sequence

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hmm.chain import CONTINUE
from racesim.estimators.hmm.em import Solution
from racesim.estimators.hmm.emissions.categorical import probabilities
from racesim.estimators.hmm.emissions.skewed import CENTRE, PRIOR, Skewed
from racesim.numerics.markov_kernels import LEAST_PROBABILITY

# Each row: the prior mean and SD of the population's mean, and a typical SD among people.
_EMISSION = np.column_stack([PRIOR, [0.3, 0.25, 0.1, 0.2, 0.7]])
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
