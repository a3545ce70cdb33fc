"""A shifted lognormal with a soft leading edge (Johnson's SU distribution), and outliers.

With u = (value - centre) / scale and v = 1 + skew * u, the number
log((v + sqrt(v**2 + (skew * softness)**2)) / 2) / skew is standard normal. Without softness this is the
shifted lognormal, and without skew the normal. The soft edge leaves no value impossible.
"""

import math
from typing import Any

import numpy as np
from scipy.special import expit

from racesim.arrays import Floats
from racesim.estimators.hmm.emissions.emission import SD_FLOOR, Scale, SmoothEmission, on_ties
from racesim.numerics import WIDTH, exp, helper, kernel, load, log, sqrt, store, where
from racesim.numerics.scaled import NORMAL_PEAK

PARAMETERS = CENTRE, LOG_SCALE, SKEW, LOG_SOFTNESS, LOGIT_OUTLIERS = range(5)
# The prior's mean and SD of each, for standardised values.
PRIOR = np.array([(0.0, 10.0), (-0.5, 1.0), (0.5, 0.15), (-1.0, 0.7), (-5.0, 1.5)])
_COUNT = len(PARAMETERS)


class Skewed(SmoothEmission):
    """Outliers have the same wide distribution in all states, and a share of their own in each."""

    held_by_prior = 3
    prior_mean, prior_precision = PRIOR[:, :1, None], PRIOR[:, 1:, None] ** -2.0

    def __init__(self, observed: Floats) -> None:
        self.scale = Scale.of(observed)

    def start(self, values: Floats, weights: Floats) -> Floats:
        values = np.clip((values - self.scale.centre) / self.scale.spread, -4, 4)
        total, first, second = np.tensordot(values ** np.arange(3)[:, None], weights, 1)
        sd = np.sqrt(np.maximum(second / total - (first / total) ** 2, 0.04))
        parameters = np.tile(self.prior_mean, (1, *sd.shape))
        parameters[CENTRE], parameters[LOG_SCALE] = first / total - 0.2 * sd, np.log(0.85 * sd)
        return parameters

    def add_log_density(self, values: Floats, parameters: Floats, out: Floats) -> None:
        _add_log_density(self.scale.standardised(values), parameters, math.log(self.scale.spread), out)

    def scores(self, values: Floats, parameters: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        sums = np.zeros((_COUNT + 1, _COUNT + 1, *parameters.shape[1:]))
        _sum_scores(self.scale.standardised(values), parameters, math.log(self.scale.spread), weights, sums)
        return sums[-1, -1], sums[-1, :-1], sums[:-1, :-1]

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
    unfloored = (free_scale * inverse_scale) * (free_scale * inverse_scale)
    centre = load(parameters, (CENTRE, state, lane))
    return centre, inverse_scale, skew, 1.0 / skew, edge * edge, outliers, unfloored


@helper
def _density(value: Any, background: Any, shape: Any) -> Any:
    centre, inverse_scale, skew, inverse_skew, edge, outliers, _ = shape
    u = (value - centre) * inverse_scale
    v = 1.0 + skew * u
    root = sqrt(v * v + edge)
    far = root + abs(v)
    both = 1.0 / (root * far)
    inverse_root = both * far
    z = log(0.5 * where(v > 0.0, far, edge * both * root)) * inverse_skew
    regular = (1.0 - outliers) * NORMAL_PEAK * inverse_scale * inverse_root * exp(-0.5 * z * z)
    return regular + outliers * background + 1e-300, regular, u, v, inverse_root, z


@kernel(allocates=False)
def _add_log_density(data: Any, parameters: Any, log_spread: float, out: Any) -> None:
    _, states, lanes = parameters.shape
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            shape = _shape(parameters, state, lane)
            for row in range(len(out)):
                at = (row, state, lane)
                density = _density(data[0, row], data[1, row], shape)[0]
                store(out, at, load(out, at) + log(density) - log_spread)


@kernel(allocates=False)
def _sum_scores(data: Any, parameters: Any, log_spread: float, weights: Any, sums: Any) -> None:
    """Add the gradients' outer products to `sums`, and to its last row the gradient and the log density."""
    _, states, lanes = parameters.shape
    for state in range(states):
        for lane in range(0, lanes, WIDTH):
            shape = _shape(parameters, state, lane)
            _, inverse_scale, skew, inverse_skew, edge, outliers, unfloored = shape
            for row in range(len(weights)):
                density, regular, u, v, inverse_root, z = _density(data[0, row], data[1, row], shape)
                share, weight = regular / density, load(weights, (row, state, lane))
                by_v = -inverse_root * (z * inverse_skew + v * inverse_root)
                by_edge = -z * inverse_skew * (1.0 - v * inverse_root) - edge * inverse_root * inverse_root
                terms = (
                    -share * skew * by_v * inverse_scale,
                    -share * (skew * by_v * u + 1.0) * unfloored,
                    share * (by_v * u + (z * z + by_edge) * inverse_skew),
                    share * by_edge,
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
