"""From a study's tables to pages, figures and tables for a paper.

The figures of sampled fits load Numba, so `api.py` takes them from their own modules.
"""

from racesim.report.export import to_latex, to_markdown
from racesim.report.figures.by_condition import plot_accuracy, plot_bias, plot_differences, plot_metric
from racesim.report.figures.choices import plot_confusion, plot_model_selection
from racesim.report.figures.estimates import plot_estimates, plot_recovery, plot_trade_offs
from racesim.report.figures.factorial import plot_factors, plot_heat_map, plot_nested_loop
from racesim.report.figures.intervals import plot_calibration, plot_coverage, plot_zip
from racesim.report.figures.participants import (
    plot_fit_accuracy,
    plot_fit_estimates,
    plot_inhibition,
    plot_staircases,
)
from racesim.report.figures.states import plot_state_behaviour, plot_states
from racesim.report.study_page import write_report

__all__ = [
    "plot_accuracy",
    "plot_bias",
    "plot_calibration",
    "plot_confusion",
    "plot_coverage",
    "plot_differences",
    "plot_estimates",
    "plot_factors",
    "plot_fit_accuracy",
    "plot_fit_estimates",
    "plot_heat_map",
    "plot_inhibition",
    "plot_metric",
    "plot_model_selection",
    "plot_nested_loop",
    "plot_recovery",
    "plot_staircases",
    "plot_state_behaviour",
    "plot_states",
    "plot_trade_offs",
    "plot_zip",
    "to_latex",
    "to_markdown",
    "write_report",
]
