"""From a study's tables to pages, figures and tables for a paper."""

from racesim.report.export import to_latex, to_markdown
from racesim.report.figures.states import plot_states
from racesim.report.study import write_report

__all__ = ["plot_states", "to_latex", "to_markdown", "write_report"]
