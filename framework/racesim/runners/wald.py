"""One-boundary diffusion."""

from math import inf
from typing import Any

import numpy as np

from racesim.arrays import Floats
from racesim.numerics import kernel
from racesim.numerics.draws import normals
from racesim.numerics.elementary import exp, maximum, sqrt
from racesim.numerics.scaled import (
    NORMAL_PEAK,
    Scaled,
    normal_between,
    normal_cdf_integral,
    normal_tail,
    one_unless,
    zero_unless,
)
from racesim.numerics.vector import Vector, where
from racesim.parameters import NON_NEGATIVE, POSITIVE, Value, model, parameter
from racesim.runners.base import CompiledRunner, Formulas, Landmarks, non_decision_time
from racesim.runners.start_range import averaged_over_gap, gap_weighted_normal

# The closed form with a start range divides by the drift.
_SMALLEST_DRIFT = 1e-6


@model
class Wald(CompiledRunner):
    """The time that a diffusion with unit noise takes to reach one threshold, plus `t0`.

    drift: evidence a second, at least 0.
    threshold: the gap between the highest start point and the threshold, above 0.
    t0: non-decision time in seconds, at least 0. Left out, it is 0.
    start_range: the width of a uniform start point, at least 0. Left out, there is none.

        Wald(drift=by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=0.2)
    """

    drift: Value = parameter(NON_NEGATIVE, typical=(-3.0, 7.0), typical_stop=(0.0, 20.0), label="drift rate")
    # Log-scale priors on the thresholds of many cells add up to a bias that t0 makes up for.
    threshold: Value = parameter(POSITIVE, typical=(-2.0, 6.0), typical_stop=(0.4, 4.5), label="threshold")
    t0: Value = non_decision_time()
    start_range: Value | None = parameter(
        NON_NEGATIVE, default=None, typical=(-0.5, 2.5), typical_stop=(0.05, 2.5), label="start-point range"
    )

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        drift, gap, t0, start_range = self.numbers("drift", "threshold", "t0", "start_range")
        if start_range is not None:
            gap = gap + start_range * rng.random(size)
        return t0 + passage_times(drift, gap, size, rng)

    def _formulas(self) -> Formulas:
        if self.start_range is None:
            return Formulas(density, survival, landmarks)
        return Formulas(density_with_range, survival_with_range, landmarks)

    def support(self) -> tuple[Any, Any]:
        return self.numbers("t0")[0], inf

    def moments(self) -> tuple[Any, Any]:
        drift, threshold, t0, start_range = self.numbers("drift", "threshold", "t0", "start_range")
        width = 0.0 if start_range is None else start_range
        with np.errstate(divide="ignore"):
            pace = np.divide(1.0, drift)
        gap = threshold + width / 2
        return t0 + gap * pace, pace * np.sqrt(gap * pace + width**2 / 12)


def passage_times(drift: Any, gap: Any, size: int, rng: np.random.Generator) -> Floats:
    """The method of Michael, Schucany and Haas (1976), arranged so that nothing cancels at a small drift."""
    times, drifts, gaps = normals(size, rng), np.empty(size), np.empty(size)
    drifts[:], gaps[:] = drift, gap
    _normals_to_times(times, rng.random(size), drifts, gaps)
    return times


@kernel(allocates=False, fastmath=False)  # Unfused, a seed gives the same times on every processor.
def _normals_to_times(times: Any, uniforms: Any, drifts: Any, gaps: Any) -> None:
    for at in range(len(times)):
        square, drift, gap = times[at] * times[at], drifts[at], gaps[at]
        product = drift * gap
        root = product + 0.5 * (square + np.sqrt(square * (square + 4 * product)))
        early, late = gap * gap / root, root / (drift * drift)
        times[at] = early if uniforms[at] * (root + product) <= root else late


def density(t: Vector, drift: Vector, threshold: Vector, t0: Vector) -> Scaled:
    elapsed = t - t0
    inverse_root = 1 / sqrt(elapsed)
    z = (drift * elapsed - threshold) * inverse_root
    factor = NORMAL_PEAK * threshold * inverse_root * inverse_root * inverse_root
    return zero_unless(elapsed > 0, Scaled(-0.5 * z * z, factor))


def survival(t: Vector, drift: Vector, threshold: Vector, t0: Vector) -> Scaled:
    # Most of a fit's time is spent here, so the derivatives are written out: most of their terms cancel.
    elapsed, rate, gap = t - t0, drift.plain, threshold.plain
    inverse = 1 / elapsed.plain
    inverse_root = sqrt(elapsed.plain) * inverse
    z = (rate * elapsed.plain - gap) * inverse_root
    direct, mirrored = normal_tail(z), normal_tail((rate * elapsed.plain + gap) * inverse_root)
    exponent, remote = -0.5 * z * z, z > 6
    weight = where(remote, 1.0, exp(exponent))
    peak, image = NORMAL_PEAK * weight * inverse_root, weight * mirrored
    factor = where(z < 0, 1 - weight * direct, weight * direct) - image
    factor = factor.depending(
        (drift, -2 * gap * image),
        (threshold, 2 * (peak - rate * image)),
        (elapsed, -gap * peak * inverse),
    )
    return one_unless(elapsed > 0, Scaled(where(remote, exponent, 0.0), factor))


def density_with_range(
    t: Vector, drift: Vector, threshold: Vector, t0: Vector, start_range: Vector
) -> Scaled:
    elapsed = t - t0
    mean, sd = drift * elapsed, sqrt(elapsed)

    def integral(low: Vector, high: Vector) -> Scaled:
        return gap_weighted_normal(low, high, mean, sd).times(1 / elapsed)

    average = averaged_over_gap(
        lambda gap: density(t, drift, gap, t0), integral, threshold, start_range, mean, sd
    )
    return zero_unless(elapsed > 0, average)


def survival_with_range(
    t: Vector, drift: Vector, threshold: Vector, t0: Vector, start_range: Vector
) -> Scaled:
    elapsed, rate = t - t0, drift + maximum(_SMALLEST_DRIFT - drift.plain, 0.0)
    mean, sd = rate * elapsed, sqrt(elapsed)

    def image(z: Vector) -> Scaled:
        return Scaled(-0.5 * z * z, normal_tail(z + 2 * rate * sd))

    def integral(low: Vector, high: Vector) -> Scaled:
        direct = normal_cdf_integral(high).minus(normal_cdf_integral(low)).times(sd)
        return direct.minus(image(high).minus(image(low)).plus(normal_between(low, high)).times(0.5 / rate))

    average = averaged_over_gap(
        lambda gap: survival(t, drift, gap, t0), integral, threshold, start_range, mean, sd
    )
    return one_unless(elapsed > 0, average)


def landmarks(_: Vector, drift: Vector, threshold: Vector, t0: Vector) -> Landmarks:
    def time_at(z: float) -> Vector:
        """When the mean path is z SDs short of the threshold."""
        root = 2 * threshold / (z + sqrt(z * z + 4 * maximum(drift, 0.01) * threshold))
        return t0 + root * root

    return Landmarks(t0, time_at(5.7), time_at(0.7), time_at(-5.0), inf)
