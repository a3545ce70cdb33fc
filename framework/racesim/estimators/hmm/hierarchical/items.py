"""Items that shift everybody's responses."""

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.estimators.hmm.hierarchical.pool import next_variance

_ROUNDS = 5


class Items:
    """Normally distributed effects. `codes` has each observed trial's item, or -1."""

    def __init__(self, codes: Integers, count: int, typical_sd: float) -> None:
        self.known, self.codes, self.count = codes >= 0, np.maximum(codes, 0), count
        self.typical_sd = np.array(typical_sd)
        self.variance = self.typical_sd**2
        self.shifts = np.zeros(len(codes))

    def update(self, scores: Floats, information: Floats) -> None:
        """A step of Fisher scoring, from each trial's slope and expected curvature at the present shifts."""
        information = information * self.known
        pulls = information * self.shifts + scores * self.known
        pull, precision = (np.bincount(self.codes, terms, self.count) for terms in (pulls, information))
        for _ in range(_ROUNDS):
            shrinking = 1 / (1 + precision * self.variance)
            squares = np.sum((shrinking * pull) ** 2)
            self.variance = next_variance(self.variance, squares, shrinking @ precision, self.typical_sd)
        precision = precision + 1 / self.variance
        self.effects, self.errors = pull / precision, precision**-0.5
        # A trial is shifted by what the item's other trials say: its own would pull it into some state.
        others = (pull[self.codes] - pulls) / (precision[self.codes] - information)
        self.shifts = (others - others.mean()) * self.known
