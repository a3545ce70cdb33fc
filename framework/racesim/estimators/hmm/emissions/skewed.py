"""A shifted lognormal with a soft leading edge and a tail that may be lighter, and outliers.

With u = (value - centre) / scale, v = 1 + skew * u and w = (v + sqrt(v**2 + (skew * softness)**2)) / 2, the
normal score z = ((1 - lightness) * log(w) + lightness * (w - 1)) / skew is standard normal. Without lightness
this is Johnson's SU distribution, without softness too the shifted lognormal, and without skew the normal.
The soft edge leaves no value impossible. Lightness gives the tails of gamma and Weibull distributions.
"""

import copy
import math
from typing import Any

import numpy as np
from scipy.special import expit

from racesim.arrays import Floats
from racesim.estimators.hmm.emissions.emission import SD_FLOOR, Scale, SmoothEmission, on_ties
from racesim.numerics import WIDTH, exp, helper, kernel, load, log, sqrt, store, where
from racesim.numerics.scaled import NORMAL_PEAK

PARAMETERS = CENTRE, LOG_SCALE, SKEW, LOG_SOFTNESS, LOGIT_LIGHTNESS, LOGIT_OUTLIERS = range(6)
# The prior's mean and SD of each, for standardised values.
PRIOR = np.array([(0.0, 10.0), (-0.5, 1.0), (0.6, 0.22), (-1.0, 0.9), (-2.0, 1.0), (-5.0, 1.5)])
_COUNT = len(PARAMETERS)


class Skewed(SmoothEmission):
    """Outliers have the same wide distribution in all states, and a share of their own in each."""

    held_by_prior = 4
    prior_mean, prior_precision = PRIOR[:, :1, None], PRIOR[:, 1:, None] ** -2.0

    def __init__(self, observed: Floats) -> None:
        self.scale = Scale.of(observed)
        self._drift: Floats | None = None

    def with_drift(self, drift: Floats) -> "Skewed":
        """With z and u both moved: `drift` has by how much, as 2 by values by restarts."""
        moved = copy.copy(self)
        moved._drift = drift
        return moved

    def start(self, values: Floats, weights: Floats) -> Floats:
        values = np.clip((values - self.scale.centre) / self.scale.spread, -4, 4)
        total, first, second = np.tensordot(values ** np.arange(3)[:, None], weights, 1)
        sd = np.sqrt(np.maximum(second / total - (first / total) ** 2, 0.04))
        parameters = np.tile(self.prior_mean, (1, *sd.shape))
        parameters[CENTRE], parameters[LOG_SCALE] = first / total - 0.2 * sd, np.log(0.85 * sd)
        return parameters

    def add_log_density(self, values: Floats, parameters: Floats, out: Floats) -> None:
        _add_log_density(*self._arguments(values, parameters), out)

    def scores(self, values: Floats, parameters: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        sums = np.zeros((_COUNT + 1, _COUNT + 1, *parameters.shape[1:]))
        _sum_scores(*self._arguments(values, parameters), weights, sums)
        return sums[-1, -1], sums[-1, :-1], sums[:-1, :-1]

    def drift_scores(self, values: Floats, parameters: Floats, weights: Floats) -> Floats:
        """The weighted log densities' derivatives by the drift. The first is a residual, 0 for an outlier."""
        out = np.zeros((2, len(values), parameters.shape[-1]))
        _sum_drift_scores(*self._arguments(values, parameters)[:-1], weights, out)
        return out

    def _arguments(self, values: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats, float]:
        drift = np.zeros((2, 1, parameters.shape[-1])) if self._drift is None else self._drift
        return self.scale.standardised(values), drift, parameters, math.log(self.scale.spread)

    def describe(self, parameters: Floats) -> dict[str, Floats]:
        return {"outliers": expit(parameters[LOGIT_OUTLIERS])}

    def cautions(self, parameters: Floats) -> list[str]:
        return on_ties(parameters[LOG_SCALE] < math.log(SD_FLOOR))


@helper
def _shape(parameters: Any, state: int, lane: int) -> Any:
    free_scale = exp(load(parameters, (LOG_SCALE, state, lane)))
    inverse_scale = 1.0 / sqrt(free_scale * free_scale + SD_FLOOR**2)
    skew = load(parameters, (SKEW, state, lane))
    skew = where(abs(skew) > 1e-4, skew, 1e-4)
    edge = skew * exp(load(parameters, (LOG_SOFTNESS, state, lane)))
    outliers = 1.0 / (1.0 + exp(-load(parameters, (LOGIT_OUTLIERS, state, lane))))
    lightness = 1.0 / (1.0 + exp(-load(parameters, (LOGIT_LIGHTNESS, state, lane))))
    unfloored = (free_scale * inverse_scale) * (free_scale * inverse_scale)
    centre = load(parameters, (CENTRE, state, lane))
    return centre, inverse_scale, skew, 1.0 / skew, edge * edge, lightness, outliers, unfloored


@helper
def _density(data: Any, drift: Any, row: int, lane: int, shape: Any) -> Any:
    centre, inverse_scale, skew, inverse_skew, edge, lightness, outliers, _ = shape
    at = min(row, drift.shape[1] - 1)
    u = (data[0, row] - centre) * inverse_scale
    v = 1.0 + skew * (u - load(drift, (1, at, lane)))
    root = sqrt(v * v + edge)
    far = root + abs(v)
    both = 1.0 / (root * far)
    inverse_root = both * far
    w = 0.5 * where(v > 0.0, far, edge * both * root)
    log_w = log(w)
    bend = w - 1.0 - log_w
    z = (log_w + lightness * bend) * inverse_skew
    residual = z - load(drift, (0, at, lane))
    slope = 1.0 + lightness * (w - 1.0)
    normal = NORMAL_PEAK * exp(-0.5 * residual * residual)
    regular = (1.0 - outliers) * inverse_scale * inverse_root * slope * normal
    density = regular + outliers * data[1, row] + 1e-300
    return density, regular, residual, (u, v, inverse_root, w, bend, z, slope)


@helper
def _derivatives(residual: Any, steps: Any, shape: Any) -> Any:
    """Those of the log density without outliers: by v, the log softness, the skew and the lightness."""
    _, _, _, inverse_skew, edge, lightness, _, _ = shape
    _, v, inverse_root, w, bend, z, slope = steps
    inverse_slope = 1.0 / slope
    by_log_w = lightness * w * inverse_slope - residual * slope * inverse_skew
    by_v = inverse_root * (by_log_w - v * inverse_root)
    by_edge = by_log_w * (1.0 - v * inverse_root) - edge * inverse_root * inverse_root
    by_skew = (by_v * (v - 1.0) + residual * z + by_edge) * inverse_skew
    return by_v, by_edge, by_skew, (w - 1.0) * inverse_slope - residual * bend * inverse_skew


@kernel(allocates=False)
def _add_log_density(data: Any, drift: Any, parameters: Any, log_spread: float, out: Any) -> None:
    _, states, lanes = parameters.shape
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            shape = _shape(parameters, state, lane)
            for row in range(len(out)):
                at = (row, state, lane)
                density = _density(data, drift, row, lane, shape)[0]
                store(out, at, load(out, at) + log(density) - log_spread)


@kernel(allocates=False)
def _sum_drift_scores(data: Any, drift: Any, parameters: Any, weights: Any, out: Any) -> None:
    _, states, lanes = parameters.shape
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            shape = _shape(parameters, state, lane)
            for row in range(len(weights)):
                density, regular, residual, steps = _density(data, drift, row, lane, shape)
                weight = load(weights, (row, state, lane)) * regular / density
                by_u = shape[2] * _derivatives(residual, steps, shape)[0]
                store(out, (0, row, lane), load(out, (0, row, lane)) + weight * residual)
                store(out, (1, row, lane), load(out, (1, row, lane)) - weight * by_u)


@kernel(allocates=False)
def _sum_scores(data: Any, drift: Any, parameters: Any, log_spread: float, weights: Any, sums: Any) -> None:
    """Add the gradients' outer products to `sums`, and to its last row the gradient and the log density."""
    _, states, lanes = parameters.shape
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            shape = _shape(parameters, state, lane)
            _, inverse_scale, skew, _, _, lightness, outliers, unfloored = shape
            for row in range(len(weights)):
                density, regular, residual, steps = _density(data, drift, row, lane, shape)
                by_v, by_edge, by_skew, by_lightness = _derivatives(residual, steps, shape)
                share, weight = regular / density, load(weights, (row, state, lane))
                terms = (
                    -share * skew * by_v * inverse_scale,
                    -share * (skew * by_v * steps[0] + 1.0) * unfloored,
                    share * by_skew,
                    share * by_edge,
                    share * by_lightness * lightness * (1.0 - lightness),
                    1.0 - share - outliers,
                    log(density) - log_spread,
                )
                for i in range(_COUNT + 1):
                    weighted = weight * terms[i]
                    at = (_COUNT, i, state, lane)
                    store(sums, at, load(sums, at) + weighted)
                    if i < _COUNT:
                        for j in range(i + 1):
                            at = (i, j, state, lane)
                            store(sums, at, load(sums, at) + weighted * terms[j])
            for i in range(_COUNT):
                for j in range(i):
                    store(sums, (j, i, state, lane), load(sums, (i, j, state, lane)))
