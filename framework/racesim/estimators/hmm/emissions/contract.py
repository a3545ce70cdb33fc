"""The contract of an emission."""

from abc import ABC, abstractmethod

from numpy.typing import NDArray

from racesim.arrays import Floats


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
