"""The linear ballistic accumulator."""

from math import inf
from typing import Any

import numpy as np
from scipy import special

from racesim.arrays import Floats
from racesim.numerics.elementary import maximum
from racesim.numerics.scaled import (
    Scaled,
    normal_between,
    normal_cdf,
    normal_cdf_integral,
    normal_pdf,
    one_unless,
    zero_unless,
)
from racesim.numerics.vector import Vector, where
from racesim.parameters import NON_NEGATIVE, POSITIVE, REAL, Value, fixed, model, parameter
from racesim.runners.base import CompiledRunner, Formulas, Landmarks, non_decision_time
from racesim.runners.start_range import averaged_over_gap, gap_weighted_normal


@model
class LBA(CompiledRunner):
    """A straight path to a threshold (Brown and Heathcote, 2008), with a slope that is always positive.

    drift, drift_sd: the mean and the SD (above 0) of the normal slope, before it is truncated at 0.
        Left out, `drift_sd` is 1, which sets the scale of the evidence.
    threshold: the gap between the highest start point and the threshold, above 0.
    start_range: the width of the uniform start point, at least 0. Left out, it is 0.
    t0: non-decision time in seconds, at least 0. Left out, it is 0.

        LBA(drift=by("match", values={True: 2.5, False: 1.0}), threshold=0.8, start_range=0.5, t0=0.2)
    """

    drift: Value = parameter(REAL, typical=(-3.0, 5.5), typical_stop=(0.0, 12.0), label="drift rate")
    # The data hardly tell a wide start range from a high threshold with an early t0, so the priors must
    # not lean to either. A log-scale prior on the start range would hold it near 0.
    threshold: Value = parameter(POSITIVE, typical=(-1.5, 2.5), typical_stop=(0.15, 4.0), label="threshold")
    start_range: Value = parameter(
        NON_NEGATIVE,
        default=fixed(0.0),
        typical=(-0.5, 2.5),
        typical_stop=(0.05, 2.5),
        label="start-point range",
    )
    t0: Value = non_decision_time(typical=(0.05, 1.2))
    drift_sd: Value = parameter(
        POSITIVE, default=fixed(1.0), typical=(0.3, 2.5), label="SD of the drift rate"
    )

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        drift, sd, gap, start_range, t0 = self.numbers("drift", "drift_sd", "threshold", "start_range", "t0")
        beyond = special.log_ndtr(drift / sd) - rng.standard_exponential(size)
        return t0 + (gap + start_range * rng.random(size)) / (drift - sd * special.ndtri_exp(beyond))

    def _formulas(self) -> Formulas:
        return Formulas(density, survival, landmarks)

    def support(self) -> tuple[Any, Any]:
        return self.numbers("t0")[0], inf

    def moments(self) -> tuple[Any, Any]:
        """Both are infinite, because slopes near 0 have a positive density."""
        return inf, inf


def density(
    t: Vector, drift: Vector, threshold: Vector, start_range: Vector, t0: Vector, drift_sd: Vector
) -> Scaled:
    elapsed = t - t0
    mean, sd = drift * elapsed, drift_sd * elapsed
    average = averaged_over_gap(
        lambda gap: normal_pdf((gap - mean) / sd).times(gap / sd),
        lambda low, high: gap_weighted_normal(low, high, mean, sd),
        threshold,
        start_range,
        mean,
        sd,
    )
    return zero_unless(elapsed > 0, average.times(1 / elapsed).over(normal_cdf(drift / drift_sd)))


def survival(
    t: Vector, drift: Vector, threshold: Vector, start_range: Vector, t0: Vector, drift_sd: Vector
) -> Scaled:
    elapsed, zero = t - t0, -drift / drift_sd
    mean, sd = drift * elapsed, drift_sd * elapsed

    def integral(low: Vector, high: Vector) -> Scaled:
        # With a negative drift the slopes lie in the upper tail, so work with its mirror image.
        sign = where(zero > 0, -1.0, 1.0)
        below_gap = normal_cdf_integral(sign * high).minus(normal_cdf_integral(sign * low)).times(sd)
        return below_gap.minus(normal_cdf(sign * zero).times(sign * start_range))

    average = averaged_over_gap(
        lambda gap: normal_between(zero, (gap - mean) / sd), integral, threshold, start_range, mean, sd
    )
    return one_unless(elapsed > 0, average.over(normal_cdf(-zero)))


def landmarks(
    _: Vector, drift: Vector, threshold: Vector, start_range: Vector, t0: Vector, drift_sd: Vector
) -> Landmarks:
    slope = maximum(drift, 0.0)
    early, centre = (t0 + threshold / (slope + z * drift_sd) for z in (5.5, 0.7))
    late = t0 + (threshold + start_range) / maximum(slope - 5 * drift_sd, 0.1 * drift_sd)
    return Landmarks(t0, early, centre, late, inf)
