"""A hidden Markov model of one person's trials, with one step of EM."""

from itertools import pairwise

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hmm.chain import estimate_roots, fill_transitions
from racesim.estimators.hmm.layout import Layout
from racesim.numerics.markov import Smoother, whole_vectors


class Model:
    """All parameters are one array of rows by states by lanes: the chain's rows, then each emission's.

    `starts` has those parts, each for `restarts` restarts. `pseudo_counts` are imagined beginnings (the first
    row) and transitions. Each trial's log density counts `power` times.
    """

    def __init__(
        self, layout: Layout, starts: list[Floats], pseudo_counts: Floats, power: float = 1.0
    ) -> None:
        self.layout, self.pseudo_counts, self.power = layout, pseudo_counts, power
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
        """Fill the smoother's transitions and log densities, and return the log prior."""
        log_prior = np.empty(parameters.shape[-1])
        fill_transitions(parameters[self.spans[0]], self.pseudo_counts, self.smoother.transitions, log_prior)
        for emission, values, span in self.parts:
            emission.add_log_density(values, parameters[span], self.smoother.log_density[: len(values)])
            log_prior += emission.log_prior(parameters[span])
        if self.power != 1:
            self.smoother.log_density *= self.power
        return log_prior

    def step(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The objective at these parameters, and those after one step of EM."""
        objective = self.score(parameters) + self.smoother.run()
        weights = self.smoother.weights if self.power == 1 else self.power * self.smoother.weights
        updated = np.empty_like(parameters)
        estimate_roots(self.smoother.counts, self.pseudo_counts, updated[self.spans[0]])
        for emission, values, span in self.parts:
            updated[span] = emission.update(values, parameters[span], weights[: len(values)])
        return objective, updated
