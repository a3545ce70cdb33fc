"""Generators: models that turn a design into trials."""

from racesim.models.choice import Choice
from racesim.models.departures import Outliers, Slowing
from racesim.models.population import Population
from racesim.models.race.model import Race
from racesim.models.switching.dwell import DwellSwitching
from racesim.models.switching.markov import MarkovSwitching
from racesim.models.switching.scheduled import ScheduledSwitching
from racesim.runners import Runner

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


def as_generator(given: object) -> object:
    """A bare go side, such as a `DDM`, as a race without a stop runner. All else stays as it is."""
    return Race(go=given) if isinstance(given, Choice | Runner) else given
