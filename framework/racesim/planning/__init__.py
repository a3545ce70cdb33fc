"""Planning an experiment: how many trials, stop trials and people are enough."""

from racesim.planning.goals import Correlation, GroupDifference, MaxIntervalWidth, MaxRMSE, MinReliability
from racesim.planning.plan import Plan
from racesim.planning.planner import Planner
from racesim.report.figures.plans import plot_plan

__all__ = [
    "Correlation",
    "GroupDifference",
    "MaxIntervalWidth",
    "MaxRMSE",
    "MinReliability",
    "Plan",
    "Planner",
    "plot_plan",
]
