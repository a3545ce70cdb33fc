"""The mode of a log density, and the normal distribution that matches it there."""

from typing import NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.inference.density import LogDensity

_MOST_STEPS = 500
_PATIENCE = 40
_LONGEST_STEP = 2.0
# No direction counts as flatter than this, so that a parameter without information has a finite spread.
_LEAST_CURVATURE = 1e-4


class Mode(NamedTuple):
    point: Floats
    value: float
    converged: bool
    evaluations: int


def find_mode(density: LogDensity, start: Floats, tolerance: float = 1e-6) -> Mode:
    """BFGS, until a step is expected to gain less than `tolerance`.

    SciPy's line searches give up at a point of zero density. This one backs away from it.
    """
    point, (value, gradient), evaluations = start, density(start), 1
    inverse, is_fresh = np.eye(density.size), True
    values = []
    for _ in range(_MOST_STEPS + 10 * density.size):
        # On the way to a bound, steps stay large while they gain next to nothing.
        values.append(value)
        if len(values) > _PATIENCE and value - values[-_PATIENCE] < 1000 * tolerance < 1:
            return Mode(point, value, True, evaluations)
        direction = inverse @ gradient
        gain = gradient @ direction
        if not gain > 2 * tolerance:
            return Mode(point, value, bool(gain >= 0), evaluations)
        length = min(1.0, _LONGEST_STEP / np.abs(direction).max())
        while length * gain > 1e-3 * tolerance:
            new_value, new_gradient = density(point + length * direction)
            evaluations += 1
            if new_value > value + 1e-4 * length * gain and np.isfinite(new_gradient).all():
                break
            length *= 0.3
        else:
            if is_fresh:
                return Mode(point, value, bool(gain < 1), evaluations)
            inverse, is_fresh = np.eye(density.size), True
            continue
        step, change = length * direction, gradient - new_gradient
        point, value, gradient = point + step, new_value, new_gradient
        if (curvature := step @ change) > 0:
            moved = inverse @ change
            cross = np.outer(step, (0.5 + 0.5 * change @ moved / curvature) * step - moved) / curvature
            inverse, is_fresh = inverse + cross + cross.T, False
    return Mode(point, value, False, evaluations)


def laplace_factor(density: LogDensity, point: Floats, least_curvature: float = _LEAST_CURVATURE) -> Floats:
    """A matrix R with R R' the inverse of minus the Hessian, which is taken from differences of gradients."""
    step, gradient = 1e-4, density(point)[1]
    hessian = np.nan_to_num(
        [(gradient - density(point + step * unit)[1]) / step for unit in np.eye(density.size)]
    )
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    return directions / np.sqrt(np.maximum(np.abs(curvatures), least_curvature))
