"""Checking fitted races: convergence, posterior predictive checks, shrinkage and model comparison."""

from racesim.diagnostics.comparing import Comparison, compare_models
from racesim.diagnostics.comparison_figure import plot_comparison
from racesim.diagnostics.converging import convergence, plot_convergence
from racesim.diagnostics.fitted import Fitted
from racesim.diagnostics.predictive import Predictive, posterior_predictive
from racesim.diagnostics.predictive_figures import (
    plot_predictive_cdfs,
    plot_predictive_inhibition,
    plot_predictive_people,
)
from racesim.diagnostics.repeats import fit_agreement, plot_repeated_fits
from racesim.diagnostics.shrinking import plot_shrinkage, shrinkage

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
