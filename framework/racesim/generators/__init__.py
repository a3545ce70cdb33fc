"""Generators: models that turn a design into trials."""

from racesim.generators.choice import Choice
from racesim.generators.population import Population
from racesim.generators.race import Race
from racesim.generators.switching import MarkovSwitching
from racesim.generators.switching_schedule import ScheduledSwitching

__all__ = ["Choice", "MarkovSwitching", "Population", "Race", "ScheduledSwitching"]
