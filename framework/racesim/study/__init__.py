"""Studies: sweeps, their runs and their stored results. They know the contracts, never a particular model."""

from racesim.study.external import External
from racesim.study.precision import Precision
from racesim.study.results import Results, merge
from racesim.study.run import EverythingFailed
from racesim.study.study import Study, load_study
from racesim.study.sweeps import grid, one_at_a_time

__all__ = [
    "EverythingFailed",
    "External",
    "Precision",
    "Results",
    "Study",
    "grid",
    "load_study",
    "merge",
    "one_at_a_time",
]
