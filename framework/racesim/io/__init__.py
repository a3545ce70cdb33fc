"""The trial table, and files in and out."""

from racesim.io.exchange import convert_trials
from racesim.io.reading import read_trials

__all__ = ["convert_trials", "read_trials"]
