"""The modes of a log density, and the normal distributions that match it there."""

from typing import NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.inference.density import LogDensity

_MOST_STEPS = 500
_PATIENCE = 40
_LONGEST_STEP = 2.0
# A mode with less than exp(-this) of the best one's mass is ignored.
_NEGLIGIBLE = 5.0


class Mode(NamedTuple):
    point: Floats
    value: float
    converged: bool
    evaluations: int


class Peak(NamedTuple):
    """A mode, the root of the covariance there, and the log of the mass that this suggests."""

    point: Floats
    value: float
    root: Floats
    log_mass: float
    converged: bool


def find_peaks(
    density: LogDensity,
    starts: Floats,
    tolerance: float = 1e-2,
    least_curvature: float = 0.1,
    by_mass: bool = True,
) -> tuple[list[Peak], int]:
    """The distinct modes that matter, the heaviest or highest first, and the number of gradients it took.

    The default precision is enough to start a sampler.
    """
    modes = [find_mode(density, start, tolerance) for start in starts]
    peaks: list[Peak] = []
    for mode in sorted(modes, key=lambda mode: -mode.value):
        is_near = (np.linalg.norm(np.linalg.solve(peak.root, mode.point - peak.point)) < 2 for peak in peaks)
        if not peaks or (mode.value > peaks[0].value - 3 * _NEGLIGIBLE and not any(is_near)):
            root = laplace_root(density, mode.point, least_curvature)
            log_mass = mode.value + (np.linalg.slogdet(root)[1] if by_mass else 0)
            peaks.append(Peak(mode.point, mode.value, root, log_mass, mode.converged))
    evaluations = sum(mode.evaluations for mode in modes) + len(peaks) * (density.size + 1)
    peaks.sort(key=lambda peak: -peak.log_mass)
    return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _NEGLIGIBLE], evaluations


def point_near(density: LogDensity, peak: Peak, reach: float, rng: np.random.Generator) -> Floats:
    """A random start for a chain, no more than about `reach` a coordinate below the peak's log density."""
    offset = peak.root @ rng.standard_normal(len(peak.point))
    for _ in range(_MOST_STEPS):
        if density(peak.point + offset)[0] > peak.value - reach * (len(offset) + 5):
            return peak.point + offset
        offset *= 0.7
    return peak.point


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


def laplace_root(density: LogDensity, point: Floats, least_curvature: float = 1e-4) -> Floats:
    """A matrix R with R R' the inverse of minus the Hessian, which is taken from differences of gradients.

    No direction counts as flatter than `least_curvature`, so that all have a finite spread.
    """
    step, gradient = 1e-4, density(point)[1]
    hessian = np.nan_to_num(
        [(gradient - density(point + step * unit)[1]) / step for unit in np.eye(density.size)]
    )
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    return directions / np.sqrt(np.maximum(np.abs(curvatures), least_curvature))
