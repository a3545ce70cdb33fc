"""Designs: factors, blocks, stop trials and the controllers of their delays."""

from racesim.design.controllers import FixedSSD, History, ReplaySSD, Staircase
from racesim.design.design import Design, TrialShare
from racesim.design.factors import Factor

__all__ = ["Design", "Factor", "FixedSSD", "History", "ReplaySSD", "Staircase", "TrialShare"]
