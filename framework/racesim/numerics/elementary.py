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
_EXP = [1 / math.factorial(n) for n in range(13)]
_ATANH = [2 / (2 * n + 1) for n in range(10)]
_SIN_PI = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(11)]
# (x + 4) erfcx(x) in powers of (x - 4) / (x + 4), from mpmath.chebyfit.
_ERFCX = (
    1.0959956610004917,
    -0.9765487290808821,
    0.773208702265087,
    -0.5408538313132265,
    0.33085158788403357,
    -0.17401093724027128,
    0.07638151481492944,
    -0.02637005333530504,
    0.00611205641582098,
    -0.0002809589027232773,
    -0.00045505626172326444,
    0.0001768129723057041,
    -3.624661258673423e-06,
    -1.886125175868638e-05,
    4.674603923675233e-06,
    1.4246600917926605e-06,
    -8.223652366675742e-07,
    -7.574212784148622e-08,
    1.0670130275362857e-07,
    7.231975946692043e-10,
    -8.623492880969132e-09,
    2.84577746713224e-10,
)


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Coefficients in rising order, four or more. Even and odd powers run side by side, to hide latency."""
    square = x * x

    def horner(part: Sequence[float]) -> Vector:
        total = square * part[-1] + part[-2]
        for coefficient in reversed(part[:-2]):
            total = total * square + coefficient
        return total

    return horner(coefficients[0::2]) + x * horner(coefficients[1::2])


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
    clipped = minimum(maximum(x.plain, -700.0), 709.0)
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


def erfcx(x: Vector) -> Vector:
    """exp(x**2) erfc(x), for x of at least 0."""
    inverse = 1.0 / (x.plain + 4.0)
    result = inverse * polynomial(1.0 - 8.0 * inverse, _ERFCX)
    return result.depending((x, 2.0 * x.plain * result - 2 / math.sqrt(math.pi)))


def sin_pi(x: Vector) -> Vector:
    """sin(pi x), for x from -1/2 to 1/2."""
    return x * polynomial(x * x, _SIN_PI)


def _integers(value: int) -> ir.Constant:
    return ir.Constant(INTEGERS, [value] * WIDTH)


def _bits(x: Vector) -> ir.Value:
    return x.builder.bitcast(x.value, INTEGERS)


def _from_bits(like: Vector, bits: ir.Value) -> Vector:
    return Vector(like.builder, like.builder.bitcast(bits, DOUBLES))
