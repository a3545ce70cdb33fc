"""The likelihood of a race, with its gradient."""

from racesim.models.race.likelihood.bound import Likelihood

__all__ = ["Likelihood"]
