"""Branch-free elementary functions for formulas, accurate to about 1e-15."""

import math
from collections.abc import Sequence

from llvmlite import ir

from racesim.numerics.vector import DOUBLES, INTEGERS, WIDTH, Vector, where

# ln 2 in two parts, the first with so few bits that its product with an exponent is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094173e-06
# Adding this rounds to a whole number, which is left, with the exponent's bias, in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_ATANH = [2 / (2 * n + 1) for n in range(10)]
_SIN_PI = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(11)]
# exp(x) for |x| up to ln(2) / 2, from mpmath.chebyfit.
_EXP = (
    1.0, 1.0000000000000013, 0.5000000000000001, 0.16666666666615498,
    0.04166666666662404, 0.008333333367386076, 0.0013888888917258759, 0.00019841190531844625,
    2.4801521225986432e-05, 2.7632695699976396e-06, 2.7620121717381933e-07,
)  # fmt: skip
# A near-minimax rational function for `upper_tail` from 0 to infinity, with a relative error of 4e-16.
_TAIL_TOP = (
    101805.98278227421, 163429.09240530088, 129295.23301653255, 64963.34980224686,
    22652.264586261077, 5667.032245231458, 1018.0383114049863, 127.21906716672937,
    10.130578695785895, 0.3989422804014327,
)  # fmt: skip
_TAIL_BOTTOM = (
    203611.96556454842, 489317.0285292696, 547202.9856525913, 376025.9471190102,
    176416.339147225, 59281.86307466555, 14522.034174861834, 2577.2372109651715,
    319.89091083264174, 25.39359499723069, 1.0,
)  # fmt: skip


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Coefficients in rising order, two or more. Long ones run as two halves, to hide latency."""
    if len(coefficients) > 6:
        return polynomial(x * x, coefficients[0::2]) + x * polynomial(x * x, coefficients[1::2])
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def maximum(x: Vector, y: Vector | float) -> Vector:
    """The larger in each lane; NaN where the first is NaN."""
    return where(x < y, y, x)


def minimum(x: Vector, y: Vector | float) -> Vector:
    """The smaller in each lane; NaN where the first is NaN."""
    return where(x > y, y, x)


def sqrt(x: Vector) -> Vector:
    root = x.call("sqrt")
    return root.depending((x, 0.5 / root))


def exp(x: Vector) -> Vector:
    """Exactly 0 below -700, where subnormal results would be slow. It stops growing at 709."""
    clipped = minimum(x.plain, 709.0)
    rounded = clipped * (1 / math.log(2)) + _ROUNDER
    exponent = rounded - _ROUNDER
    rest = clipped - exponent * _LN2_HIGH - exponent * _LN2_LOW
    power = _from_bits(x, x.builder.shl(_bits(rounded), _integers(52)))
    result = where(x < -700.0, 0.0, polynomial(rest, _EXP) * power)
    return result.depending((x, result))


def log(x: Vector) -> Vector:
    """For normal positive numbers; 0 gives minus infinity, and negative numbers give NaN."""
    builder = x.builder
    offset = builder.sub(_bits(x), _integers(0x3FE6A09E667F3BCD))  # the bits of sqrt(1/2)
    whole = builder.ashr(offset, _integers(52))
    mantissa = _from_bits(x, builder.sub(_bits(x), builder.shl(whole, _integers(52))))
    narrow = builder.trunc(whole, ir.VectorType(ir.IntType(32), WIDTH))  # AVX2 converts only these
    exponent = Vector(builder, builder.sitofp(narrow, DOUBLES))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    result = exponent * math.log(2) + ratio * polynomial(ratio * ratio, _ATANH)
    result = where(x > 0, result, where(x >= 0, -math.inf, math.nan))
    return result.depending((x, 1.0 / x.plain))


def upper_tail(z: Vector) -> Vector:
    """The normal probability above z, divided by exp(-z**2 / 2), for z from 0 to 1e30."""
    result = polynomial(z.plain, _TAIL_TOP) / polynomial(z.plain, _TAIL_BOTTOM)
    return result.depending((z, z.plain * result - _TAIL_TOP[-1]))


def sin_pi(x: Vector) -> Vector:
    """sin(pi x), for x from -1/2 to 1/2."""
    return x * polynomial(x * x, _SIN_PI)


def _integers(value: int) -> ir.Constant:
    return ir.Constant(INTEGERS, [value] * WIDTH)


def _bits(x: Vector) -> ir.Value:
    return x.builder.bitcast(x.value, INTEGERS)


def _from_bits(like: Vector, bits: ir.Value) -> Vector:
    return Vector(like.builder, like.builder.bitcast(bits, DOUBLES))
