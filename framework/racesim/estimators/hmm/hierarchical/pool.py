"""A normal population of parameter vectors, estimated from each person's normal likelihood."""

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hmm.hierarchical.structure import TYPICAL_PACE_SD, Structure

_ROUNDS = 4
_MOST_GROWTH = 1.3
_MOST_TYPICAL_SDS = 5.0


def next_variance(variance: Floats, squares: Floats, information: Floats, typical_sd: Floats) -> Floats:
    """A step towards the most probable variance of some effects, under a Rayleigh prior on their SD.

    `squares` and `information` are the sums, over the effects, of the marginal likelihood's squared slope
    and of its curvature. The prior keeps the variance off 0, and near the typical one where data are few.
    """
    most = np.minimum(_MOST_GROWTH * variance, (_MOST_TYPICAL_SDS * typical_sd) ** 2)
    return np.minimum((variance * squares + 1) / (information + typical_sd**-2.0), most)


class Pool:
    """People differ in each parameter on its own, and in their pace, which moves all states together."""

    def __init__(self, structure: Structure, mean: Floats) -> None:
        self.structure, self.mean = structure, mean
        self.directions = np.column_stack([np.eye(len(mean)), structure.pace])
        self.typical_sd = np.append(structure.typical_sd, TYPICAL_PACE_SD)
        self.variances = (self.typical_sd / 2) ** 2

    def update(self, pulls: Floats, precisions: Floats) -> tuple[Floats, Floats]:
        """Fit the population to the people's sites, and return their posterior means and covariances."""
        prior_precision = self.structure.prior_sd**-2.0
        for remaining in reversed(range(_ROUNDS)):
            covariance = self.directions * self.variances @ self.directions.T
            shrinking = np.linalg.inv(np.eye(len(covariance)) + precisions @ covariance)
            marginal, pull = shrinking @ precisions, (shrinking @ pulls[..., None])[..., 0]
            self.mean_covariance = np.linalg.inv(marginal.sum(axis=0) + np.diag(prior_precision))
            self.mean = self.mean_covariance @ (
                pull.sum(axis=0) + prior_precision * self.structure.prior_mean
            )
            slopes = pull - marginal @ self.mean
            if remaining:
                # Less what the mean's own estimation takes up, as in restricted maximum likelihood.
                curvature = (marginal - marginal @ self.mean_covariance @ marginal).sum(axis=0)
                information = (self.directions * (curvature @ self.directions)).sum(axis=0)
                squares = ((slopes @ self.directions) ** 2).sum(axis=0)
                self.variances = next_variance(self.variances, squares, information, self.typical_sd)
        self.paces = self.variances[-1] * slopes @ self.structure.pace
        within = covariance @ shrinking
        self.covariances = within + shrinking.swapaxes(1, 2) @ self.mean_covariance @ shrinking
        return self.mean + slopes @ covariance, within
