"""From a study's tables to numbers, each with its Monte Carlo error."""

from racesim.metrics.failures import failure_counts
from racesim.metrics.paired import paired_differences
from racesim.metrics.summary import design_diagnostics, summarise
from racesim.metrics.tables import StudyTables

__all__ = ["StudyTables", "design_diagnostics", "failure_counts", "paired_differences", "summarise"]
