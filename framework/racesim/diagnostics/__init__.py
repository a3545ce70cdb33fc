"""Checking sampled fits: convergence, posterior predictive checks, shrinkage and model comparison."""

from racesim.diagnostics.comparison import Comparison, compare_models
from racesim.diagnostics.mixing import convergence, fit_agreement
from racesim.diagnostics.pooling import shrinkage
from racesim.diagnostics.predictive import Predictive, posterior_predictive

__all__ = [
    "Comparison",
    "Predictive",
    "compare_models",
    "convergence",
    "fit_agreement",
    "posterior_predictive",
    "shrinkage",
]
