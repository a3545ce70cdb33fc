"""The trial table, and files in and out."""

from racesim.data.exchange import convert_trials
from racesim.data.reading import read_trials

__all__ = ["convert_trials", "read_trials"]
