"""Runners: distributions of finishing times."""

from racesim.runners.base import Runner
from racesim.runners.ddm import DDM
from racesim.runners.ex_gaussian import ExGaussian
from racesim.runners.from_scipy import SciPyRunner
from racesim.runners.lba import LBA
from racesim.runners.log_normal import LogNormal
from racesim.runners.shifted_wald import ShiftedWald
from racesim.runners.wald import Wald

__all__ = ["DDM", "LBA", "ExGaussian", "LogNormal", "Runner", "SciPyRunner", "ShiftedWald", "Wald"]
