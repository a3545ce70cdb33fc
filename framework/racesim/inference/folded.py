"""Maximising a compiled function of values that may end on their bounds.

The sampler's coordinates put a bound infinitely far away, so what has reached one never returns. These fold
back at it: near a bound, a value is the square of its coordinate. A maximum on the bound is then a maximum
like any other, and the square root also evens out the information on a small share.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.inference.density import LogDensity
from racesim.inference.vectors import add, combine, copy, dot
from racesim.numerics import helper, kernel
from racesim.numerics.memory import call

# A usual range spans about this many units of its coordinate.
_UNITS = 20.0
_LONGEST_STEP = 4.0
_MOST_STEPS, _PATIENCE = 1000, 30
_DIFFERENCE, _LEAST_CURVATURE = 1e-4, 1e-2
# The rows of the scratch space. The first two are the values at the last point, and their derivatives.
VALUES, DERIVATIVES, _GRADIENT, _DIRECTION, _NEW_POINT, _NEW_GRADIENT, _MOVED = range(7)


class Folded(NamedTuple):
    """The addresses of a function like a `LogDensity`'s, its values' bounds, and its coordinates' units."""

    function: int
    context: int
    lower: Floats
    upper: Floats
    unit: Floats
    scratch: Floats

    @classmethod
    def of(cls, function: int, context: int, bounds: Floats, usual: Floats) -> "Folded":
        """`bounds` and `usual` each have a row of lower ends and one of upper ends."""
        lower, upper = np.array(bounds, dtype=float, order="C")
        folded = cls(function, context, lower, upper, np.ones(len(lower)), np.empty((7, len(lower))))
        low, high = np.where(np.isfinite(upper - lower), folded.point(usual), usual)
        return folded._replace(unit=(high - low) / _UNITS)

    @classmethod
    def unbounded(cls, density: LogDensity) -> "Folded":
        """A log density in the coordinates that it has."""
        signs = np.outer([-1, 1], np.ones(density.size))
        return cls.of(density.function, density.context, np.inf * signs, _UNITS / 2 * signs)

    def point(self, values: Floats) -> Floats:
        """The coordinates of some values, which have the parameters on their last axis."""
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        inside = np.clip(values, self.lower, self.upper)
        with np.errstate(invalid="ignore"):
            gap = np.minimum(inside - self.lower, self.upper - inside) / self.unit
            angle = np.arcsin(np.sqrt((inside - self.lower) / (self.upper - self.lower)))
            conditions = [has_lower & has_upper, has_lower | has_upper]
            return np.select(conditions, [angle / self.unit, np.sqrt(gap * (gap + 2))], inside / self.unit)


class Sum(NamedTuple):
    """A weighted sum of the values, or of their squares, which keep the values' signs."""

    weights: Floats
    of_squares: bool


class Spring(NamedTuple):
    """A penalty that pulls a sum toward `anchor`."""

    pulled: Sum
    stiffness: float
    anchor: float


class Summit(NamedTuple):
    """A local maximum: its coordinates, its values and the function there."""

    point: Floats
    values: Floats
    height: float
    converged: bool


def summit_from(
    folded: Folded, start: Floats, covariance: Floats | None = None, tolerance: float = 1e-7
) -> Summit:
    """Climb until a step is expected to gain less than `tolerance`. A guess at the covariance saves steps."""
    inverse = np.eye(len(start)) if covariance is None else covariance.copy()
    point = start.copy()
    height, converged = climb(folded, _slack(point), point, inverse, tolerance)
    return Summit(point, folded.scratch[VALUES].copy(), height, converged)


def covariance_at(folded: Folded, point: Floats) -> Floats:
    """The inverse of minus the Hessian, in which no direction counts as altogether flat."""
    points = point + _DIFFERENCE * np.eye(len(point) + 1)[:, 1:]
    gradients = np.empty_like(points)
    for own, gradient in zip(points, gradients, strict=True):
        evaluate(folded, _slack(point), own, gradient)
    hessian = np.nan_to_num((gradients[0] - gradients[1:]) / _DIFFERENCE, posinf=0, neginf=0)
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    return directions / np.maximum(np.abs(curvatures), _LEAST_CURVATURE) @ directions.T


def _slack(point: Floats) -> Spring:
    return Spring(Sum(np.zeros(len(point)), False), 0.0, 0.0)


@helper
def total(summed: Any, values: Any) -> float:
    result = 0.0
    for at in range(len(values)):
        result += summed.weights[at] * values[at] * (abs(values[at]) if summed.of_squares else 1.0)
    return result


@helper
def slope(summed: Any, values: Any, at: int) -> float:
    """The derivative of `total` by one value."""
    return summed.weights[at] * (2 * abs(values[at]) if summed.of_squares else 1.0)


@helper
def _unfold(x: float, lower: float, upper: float, unit: float) -> tuple[float, float]:
    """A coordinate's value and its derivative: a sine between two bounds, and a hyperbola beside one."""
    if lower == -np.inf and upper == np.inf:
        return unit * x, unit
    if upper - lower < np.inf:
        span, sine = upper - lower, math.sin(unit * x)
        return min(lower + span * sine**2, upper), 2 * span * unit * sine * math.cos(unit * x)
    root = math.sqrt(1 + x * x)
    gap, rise = unit * x * x / (1 + root), unit * x / root
    return (lower + gap, rise) if upper == np.inf else (upper - gap, -rise)


@kernel(allocates=False)
def evaluate(folded: Any, spring: Any, point: Any, gradient: Any) -> float:
    """The function less the spring's penalty, or minus infinity where it or its gradient is not finite."""
    values, derivatives = folded.scratch[VALUES], folded.scratch[DERIVATIVES]
    for at in range(len(point)):
        values[at], derivatives[at] = _unfold(point[at], folded.lower[at], folded.upper[at], folded.unit[at])
    height = call(folded.function, (folded.context, values.ctypes.data, gradient.ctypes.data))
    stretch = total(spring.pulled, values) - spring.anchor
    for at in range(len(point)):
        gradient[at] -= spring.stiffness * stretch * slope(spring.pulled, values, at)
        gradient[at] *= derivatives[at]
    if not math.isfinite(height + dot(gradient, gradient)):
        return -np.inf
    return height - 0.5 * spring.stiffness * stretch**2


@kernel(allocates=False)
def climb(folded: Any, spring: Any, point: Any, inverse: Any, tolerance: float) -> tuple[float, bool]:
    """BFGS, which changes `point` and `inverse`, a guess at the covariance, in place.

    Returns the function at the end, without the spring's penalty, and whether that is a maximum.
    """
    scratch = folded.scratch
    gradient, direction = scratch[_GRADIENT], scratch[_DIRECTION]
    new_point, new_gradient = scratch[_NEW_POINT], scratch[_NEW_GRADIENT]
    height = earlier = evaluate(folded, spring, point, gradient)
    converged = False
    for step in range(1, _MOST_STEPS if height > -np.inf else 0):
        combine(direction, gradient, inverse)
        gain = dot(gradient, direction)
        # Along a ridge that never ends, steps stay large while they gain next to nothing.
        is_stalled = step % _PATIENCE == 0 and height - earlier < max(tolerance, 1e-4)
        if is_stalled or not gain > 2 * tolerance:
            converged = True
            break
        earlier = height if step % _PATIENCE == 0 else earlier
        length, new_height = _search_line(folded, spring, point, height, gain)
        if length == 0:
            converged = gain < 1
            break
        add(gradient, -1.0, new_gradient)
        _update(inverse, direction, length, gradient, scratch[_MOVED])
        copy(point, new_point)
        copy(gradient, new_gradient)
        height = new_height
    for at in range(len(point)):
        scratch[VALUES, at] = _unfold(point[at], folded.lower[at], folded.upper[at], folded.unit[at])[0]
    stretch = total(spring.pulled, scratch[VALUES]) - spring.anchor
    return height + 0.5 * spring.stiffness * stretch**2, converged


@helper
def _search_line(folded: Any, spring: Any, point: Any, height: float, gain: float) -> tuple[float, float]:
    """The length of a step that gains, or 0, and the height there. It grows while the slope stays steep."""
    direction, new_point = folded.scratch[_DIRECTION], folded.scratch[_NEW_POINT]
    new_gradient, longest = folded.scratch[_NEW_GRADIENT], np.inf
    for at in range(len(point)):
        longest = min(longest, max(_LONGEST_STEP, 0.5 * abs(point[at])) / abs(direction[at]))
    length, may_grow = min(1.0, longest), True
    while length * gain > 1e-10:
        copy(new_point, point)
        add(new_point, length, direction)
        new_height = evaluate(folded, spring, new_point, new_gradient)
        if not new_height > height + 1e-4 * length * gain:
            length, may_grow = 0.25 * length, False
        elif may_grow and 4 * length < longest and dot(new_gradient, direction) > 0.9 * gain:
            length *= 4
        else:
            return length, new_height
    return 0.0, height


@helper
def _update(inverse: Any, direction: Any, length: float, change: Any, moved: Any) -> None:
    """BFGS's update, after a step over which the gradient fell by `change`."""
    curvature = length * dot(direction, change)
    if curvature > 0:
        combine(moved, change, inverse)
        stretch = (1 + dot(change, moved) / curvature) * length
        for row in range(len(direction)):
            add(inverse[row], (stretch * direction[row] - moved[row]) * length / curvature, direction)
            add(inverse[row], -direction[row] * length / curvature, moved)
