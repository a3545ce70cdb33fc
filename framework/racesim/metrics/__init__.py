"""From a study's tables to numbers, each with its Monte Carlo error."""

from racesim.metrics.failures import failure_counts
from racesim.metrics.importance import factor_importance
from racesim.metrics.model_selection import model_recovery
from racesim.metrics.ranks import calibration
from racesim.metrics.recovery import bimodal_estimates, trade_offs
from racesim.metrics.rivals import paired_differences, standings
from racesim.metrics.summary import design_diagnostics, summarise
from racesim.metrics.tables import StudyTables

__all__ = [
    "StudyTables",
    "bimodal_estimates",
    "calibration",
    "design_diagnostics",
    "factor_importance",
    "failure_counts",
    "model_recovery",
    "paired_differences",
    "standings",
    "summarise",
    "trade_offs",
]
