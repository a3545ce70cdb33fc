"""Checking fitted races: convergence, posterior predictive checks, shrinkage and model comparison."""

from racesim.checking.comparing import Comparison, compare_models
from racesim.checking.comparison_figure import plot_comparison
from racesim.checking.converging import convergence, plot_convergence
from racesim.checking.fitted import Fitted
from racesim.checking.predictive import Predictive, posterior_predictive
from racesim.checking.predictive_figures import (
    plot_predictive_cdfs,
    plot_predictive_inhibition,
    plot_predictive_people,
)
from racesim.checking.repeats import fit_agreement, plot_repeated_fits
from racesim.checking.shrinking import plot_shrinkage, shrinkage

__all__ = [
    "Comparison",
    "Fitted",
    "Predictive",
    "compare_models",
    "convergence",
    "fit_agreement",
    "plot_comparison",
    "plot_convergence",
    "plot_predictive_cdfs",
    "plot_predictive_inhibition",
    "plot_predictive_people",
    "plot_repeated_fits",
    "plot_shrinkage",
    "posterior_predictive",
    "shrinkage",
]
