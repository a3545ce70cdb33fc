"""Fitting a race to a whole sample, with a population distribution for each parameter."""

from racesim.estimators.hierarchical.estimator import HierarchicalBayes
from racesim.estimators.hierarchical.targets import Contrast

__all__ = ["Contrast", "HierarchicalBayes"]
