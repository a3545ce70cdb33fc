"""Compiled array maths."""

from racesim.numerics.compiling import helper, kernel
from racesim.numerics.lanes import (
    Lanes,
    any_lane,
    exp,
    lane_max,
    lane_sum,
    load,
    log,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    traced,
    where,
)
from racesim.numerics.memory import aligned_zeros
from racesim.numerics.vector import WIDTH

__all__ = [
    "WIDTH",
    "Lanes",
    "aligned_zeros",
    "any_lane",
    "exp",
    "helper",
    "kernel",
    "lane_max",
    "lane_sum",
    "load",
    "log",
    "maximum",
    "minimum",
    "splat",
    "sqrt",
    "store",
    "traced",
    "where",
]
