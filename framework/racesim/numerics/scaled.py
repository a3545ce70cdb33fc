"""Numbers far too small for a double, and the normal distribution's tails in that form."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from racesim.numerics.elementary import exp, upper_tail
from racesim.numerics.vector import Mask, Vector, where

NEVER = -1e300
"""The scale of a probability of zero. It is finite so that sums and differences of scales give no NaN."""

NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


class Scaled(NamedTuple):
    """`factor * exp(scale)`. Unlike a logarithm, it needs no `log` until all products have been taken."""

    scale: Any
    factor: Any

    def times(self, factor: Vector | float, scale: Vector | float | None = None) -> Scaled:
        return Scaled(self.scale if scale is None else self.scale + scale, self.factor * factor)

    def over(self, other: Scaled) -> Scaled:
        return Scaled(self.scale - other.scale, self.factor / other.factor)

    def plus(self, other: Scaled) -> Scaled:
        large, small = where(self.scale >= other.scale, (self, other), (other, self))
        return Scaled(large.scale, large.factor + small.factor * exp(small.scale - large.scale))

    def minus(self, other: Scaled) -> Scaled:
        return self.plus(other.times(-1.0))


def zero_unless(mask: Mask, number: Scaled) -> Scaled:
    return where(mask, number, Scaled(NEVER, 1.0))


def one_unless(mask: Mask, number: Scaled) -> Scaled:
    return where(mask, number, Scaled(0.0, 1.0))


def normal_tail(z: Vector) -> Vector:
    """The normal probability beyond |z|, divided by exp(-z**2 / 2)."""
    return upper_tail(abs(z))


def normal_pdf(z: Vector) -> Scaled:
    return Scaled(-0.5 * z * z, NORMAL_PEAK)


def normal_cdf(z: Vector) -> Scaled:
    scale, tail = -0.5 * z * z, normal_tail(z)
    return where(z < 0, Scaled(scale, tail), Scaled(0.0, 1.0 - exp(scale) * tail))


def normal_between(low: Vector, high: Vector) -> Scaled:
    low, high = where(low > 0, (-high, -low), (low, high))
    return normal_cdf(high).minus(normal_cdf(low))


def normal_cdf_integral(z: Vector) -> Scaled:
    """The integral of the normal CDF up to z."""
    scale, below = -0.5 * z * z, NORMAL_PEAK - abs(z) * normal_tail(z)
    return where(z < 0, Scaled(scale, below), Scaled(0.0, z + exp(scale) * below))
