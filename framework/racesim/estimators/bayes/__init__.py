"""Estimators that fit a race by its likelihood."""

from racesim.estimators.bayes.optimised import MaximumLikelihood, PosteriorMode
from racesim.estimators.bayes.presets import beests, rdex
from racesim.estimators.bayes.result import BayesFit
from racesim.estimators.bayes.sampled import Bayes

__all__ = ["Bayes", "BayesFit", "MaximumLikelihood", "PosteriorMode", "beests", "rdex"]
