"""Priors, optimisers and samplers. They see a log density and nothing else."""

from racesim.inference.demcmc import DEMCMC
from racesim.inference.density import LogDensity
from racesim.inference.priors import Prior

__all__ = ["DEMCMC", "LogDensity", "Prior"]
