"""Emissions without a closed-form M-step, which climb by the method of scoring instead."""

from abc import abstractmethod

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hmm.emissions.contract import Emission

_LONGEST_STEP = 1.0
_RETREATS = 4


class SmoothEmission(Emission):
    """A subclass gives derivatives. Its parameters should be on scales where 1 is a long step.

    Each has a normal prior, by `prior_mean` and `prior_precision`, which are parameters by 1 by 1.
    """

    prior_mean: Floats
    prior_precision: Floats

    def weighted_log_density(self, values: Floats, parameters: Floats, weights: Floats) -> Floats:
        """The weighted sum over the values, as states by restarts."""
        out = np.zeros(weights.shape)
        self.add_log_density(values, parameters, out)
        return np.einsum("vsl,vsl->sl", out, weights)

    @abstractmethod
    def scores(self, values: Floats, parameters: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The same, with the weighted sums of its gradients and of their outer products."""

    def update(self, values: Floats, parameters: Floats, weights: Floats) -> Floats:
        height, gradient, information = self.scores(values, parameters, weights)
        height = height + self._log_priors(parameters) - 1e-10 * np.abs(height)
        gradient -= self.prior_precision * (parameters - self.prior_mean)
        diagonal = np.arange(len(parameters))
        information[diagonal, diagonal] *= 1 + 1e-9
        information[diagonal, diagonal] += self.prior_precision + 1e-9
        step = np.linalg.solve(information.T, gradient.T[..., None])[..., 0].T
        step /= np.maximum(np.abs(step).max(axis=0) / _LONGEST_STEP, 1)
        for _ in range(_RETREATS):
            trial = np.add(parameters, step, order="C")
            gained = self.weighted_log_density(values, trial, weights) + self._log_priors(trial) >= height
            if gained.all():
                break
            step *= np.where(gained, 1, 0.25)
        return np.where(gained, trial, parameters)

    def log_prior(self, parameters: Floats) -> Floats | float:
        return self._log_priors(parameters).sum(axis=0)

    def _log_priors(self, parameters: Floats) -> Floats:
        return -0.5 * (self.prior_precision * (parameters - self.prior_mean) ** 2).sum(axis=0)
