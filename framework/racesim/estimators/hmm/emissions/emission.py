"""The contract of an emission, and what the continuous ones share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from racesim.arrays import Booleans, Floats
from racesim.estimators.hmm.series import without_outliers


class Emission(ABC):
    """The distribution of one response in each state.

    An instance is made from all of one person's values, from which it may take a scale. In its methods a
    value may stand for several trials, which its weights then add up.

    Restarts run side by side: `parameters` is an array of parameters by states by restarts, and `weights`
    and `out` are values by states by restarts. EM extrapolates, so any real parameters must be usable:
    keep an SD as its logarithm, say.
    """

    # How many of a state's parameters a prior holds so firmly that a further state need not pay for them.
    held_by_prior = 0

    def __init__(self, observed: Floats) -> None:  # noqa: B027
        pass

    @abstractmethod
    def start(self, values: NDArray, weights: Floats) -> Floats:
        """Parameters that roughly suit the values, each weighted by its probability of each state."""

    @abstractmethod
    def add_log_density(self, values: NDArray, parameters: Floats, out: Floats) -> None:
        """Add each value's log density in each state to `out`."""

    def update(self, values: NDArray, parameters: Floats, weights: Floats) -> Floats:
        """EM's M-step: parameters that raise the weighted log density. By default, those of `start`."""
        return self.start(values, weights)

    def log_prior(self, parameters: Floats) -> Floats | float:
        """A penalty for each restart, which `update` maximises along with the log density."""
        return 0.0

    def free_parameters(self, parameters: Floats) -> int:
        """How many count towards AIC and BIC, given one fit's parameters by states."""
        return parameters.size

    def describe(self, parameters: Floats) -> dict[str, Floats]:
        """Named estimates for each state, given one fit's parameters by states."""
        return {}

    def cautions(self, parameters: Floats) -> list[str]:
        """What users should know about one fit's parameters by states."""
        return []


_LONGEST_STEP = 1.0
_BACKTRACKS = 4


def uphill(height: Callable[[Floats], Floats], start: Floats, at_start: Floats, step: Floats) -> Floats:
    """Take the step, shortened or left out wherever it would lose height."""
    least = at_start - 1e-10 * np.abs(at_start)
    for _ in range(_BACKTRACKS):
        proposal = np.add(start, step, order="C")
        if (gained := height(proposal) >= least).all():
            break
        step = step * np.where(gained, 1, 0.25)
    return np.where(gained, proposal, start)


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
        objective, gradient, information = self.scores(values, parameters, weights)
        objective = objective + self._log_priors(parameters)
        gradient -= self.prior_precision * (parameters - self.prior_mean)
        diagonal = np.arange(len(parameters))
        information[diagonal, diagonal] *= 1 + 1e-9
        information[diagonal, diagonal] += self.prior_precision + 1e-9
        step = np.linalg.solve(information.T, gradient.T[..., None])[..., 0].T.astype(float)
        step /= np.maximum(np.abs(step).max(axis=0) / _LONGEST_STEP, 1)

        def height(proposal: Floats) -> Floats:
            return self.weighted_log_density(values, proposal, weights) + self._log_priors(proposal)

        return uphill(height, parameters, objective, step)

    def log_prior(self, parameters: Floats) -> Floats | float:
        return self._log_priors(parameters).sum(axis=0)

    def _log_priors(self, parameters: Floats) -> Floats:
        return -0.5 * (self.prior_precision * (parameters - self.prior_mean) ** 2).sum(axis=0)


# As a share of the data's own SD. Without a floor, a state on tied values has an infinite likelihood.
SD_FLOOR = 0.05
_OUTLIER_SCALE = 3.0


class Scale(NamedTuple):
    """The values' mean and SD without outliers and, in such SDs, their range."""

    centre: float
    spread: float
    span: float

    @classmethod
    def of(cls, observed: Floats) -> "Scale":
        usual = without_outliers(observed)
        return cls(float(usual.mean()), float(usual.std()), float(np.ptp(observed) / usual.std()))

    def standardised(self, values: Floats) -> Floats:
        """The values in SDs, and below them their density as outliers.

        That is half uniform over the range and half Cauchy, which one absurd value cannot thin out.
        """
        standard = (values - self.centre) / self.spread
        cauchy = _OUTLIER_SCALE / math.pi / (_OUTLIER_SCALE**2 + standard * standard)
        return np.array([standard, 0.5 * (cauchy + 1 / self.span)])


def on_ties(narrow: Booleans) -> list[str]:
    return [
        f"state {state + 1} has the least SD allowed: it may rest on tied values or on very few"
        for state in np.flatnonzero(narrow)
    ]
