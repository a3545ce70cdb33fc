"""Fitting a race to a whole sample, with a population distribution for each parameter."""

from racesim.estimators.hierarchical.contrasts import Contrast
from racesim.estimators.hierarchical.estimator import HierarchicalBayes

__all__ = ["Contrast", "HierarchicalBayes"]
