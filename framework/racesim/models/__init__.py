"""Models: what turns a design into trials, and trials into a likelihood."""

from racesim.models.go_sides import Choice
from racesim.models.population import Population
from racesim.models.race.contaminants import Lapses, Outliers
from racesim.models.race.departures import Slowing, Wandering
from racesim.models.race.model import Race
from racesim.models.race.model import as_generator as as_generator
from racesim.models.switching.dwell import DwellSwitching
from racesim.models.switching.markov import MarkovSwitching
from racesim.models.switching.scheduled import ScheduledSwitching

__all__ = [
    "Choice",
    "DwellSwitching",
    "Lapses",
    "MarkovSwitching",
    "Outliers",
    "Population",
    "Race",
    "ScheduledSwitching",
    "Slowing",
    "Wandering",
]
