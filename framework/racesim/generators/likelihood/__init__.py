"""The likelihood of a race, with its gradient."""

from racesim.generators.likelihood.bound import Likelihood

__all__ = ["Likelihood"]
