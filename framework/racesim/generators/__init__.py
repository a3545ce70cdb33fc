"""Generators: models that turn a design into trials."""

from racesim.generators.choice import Choice
from racesim.generators.departures import Outliers, Slowing
from racesim.generators.population import Population
from racesim.generators.race import Race
from racesim.generators.switching import MarkovSwitching
from racesim.generators.switching_dwell import DwellSwitching
from racesim.generators.switching_schedule import ScheduledSwitching

__all__ = [
    "Choice",
    "DwellSwitching",
    "MarkovSwitching",
    "Outliers",
    "Population",
    "Race",
    "ScheduledSwitching",
    "Slowing",
]
