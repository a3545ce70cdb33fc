"""From a study's tables to pages, figures and tables for a paper."""

from racesim.report.export import to_latex, to_markdown
from racesim.report.figures.calibration import plot_calibration
from racesim.report.figures.conditions import plot_accuracy, plot_bias, plot_differences, plot_metric
from racesim.report.figures.coverage import plot_coverage, plot_zip
from racesim.report.figures.estimates import plot_estimates, plot_trade_offs
from racesim.report.figures.factorial import plot_factors, plot_heat_map, plot_nested_loop
from racesim.report.figures.grids import plot_confusion, plot_model_selection
from racesim.report.figures.recovery import plot_recovery
from racesim.report.figures.states import plot_states
from racesim.report.study import write_report

__all__ = [
    "plot_accuracy",
    "plot_bias",
    "plot_calibration",
    "plot_confusion",
    "plot_coverage",
    "plot_differences",
    "plot_estimates",
    "plot_factors",
    "plot_heat_map",
    "plot_metric",
    "plot_model_selection",
    "plot_nested_loop",
    "plot_recovery",
    "plot_states",
    "plot_trade_offs",
    "plot_zip",
    "to_latex",
    "to_markdown",
    "write_report",
]
