"""Estimators that fit a race by its likelihood."""

from racesim.estimators.bayes.maximum_likelihood import MaximumLikelihood
from racesim.estimators.bayes.optimised import PosteriorMode
from racesim.estimators.bayes.result import BayesFit
from racesim.estimators.bayes.sampled import Bayes, sample_density

__all__ = ["Bayes", "BayesFit", "MaximumLikelihood", "PosteriorMode", "sample_density"]
