"""Unbounded coordinates in which a race's posterior is close to normal, and the priors' density in them.

Drifts, thresholds and t0 trade off along straight lines, so they stay linear except near their bounds.
The data fix an ex-Gaussian's mean and SD much better than the split into sigma and tau, so its coordinates
are the mean, the log SD and log(tau / sigma). That is a shear, which needs no Jacobian.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.inference.priors import SCALES, Prior
from racesim.inference.truncated import normal_cdf, normal_density
from racesim.numerics import helper, kernel
from racesim.numerics.memory import unpacker

# How a coordinate maps to its value, or to the value's probit where that is its prior's scale.
UNBOUNDED, LOWER_BOUND, UPPER_BOUND, BOTH_BOUNDS, EXPONENTIAL = range(5)
_LINEAR, _LOG, _PROBIT = range(len(SCALES))
# A coordinate turns linear this share of the way from its nearest bound to its prior's median.
_UNIT_SHARE = 0.1
# The columns of `Coordinates.numbers`.
_LOWER, _UPPER, _UNIT, _MEAN, _PRECISION, _POWER, _COMPLEMENT_POWER, _SLOPE = range(8)
# The columns of `Coordinates.scratch`: a value, its derivative, and that of the log prior.
VALUE, DERIVATIVE, PRIOR_GRADIENT = range(3)


class Coordinates(NamedTuple):
    kinds: Annotated[Integers, numba.intp[:, ::1], 2]  # parameter: its map, and its prior's scale
    numbers: Annotated[Floats, numba.float64[:, ::1], 8]
    shears: Annotated[Integers, numba.intp[:, ::1], 3]  # ex-Gaussian: where mu, sigma and tau are
    scratch: Annotated[Floats, numba.float64[:, ::1], 3]
    shear_scratch: Annotated[Floats, numba.float64[:, ::1], 2]  # tau's share of the variance, and its shift


coordinates_at = unpacker(Coordinates)


def coordinates_for(
    priors: Sequence[Prior], ex_gaussians: Sequence[tuple[int, int, int]], tails: Sequence[int]
) -> Coordinates:
    """`ex_gaussians` has the positions of mu, sigma and tau wherever these belong to one another alone.

    Those in `tails` are often left to their priors, as is the tau of a runner that seldom wins, so they are
    logarithmic.
    """
    shears = [triple for triple in ex_gaussians if _suits_shear(*(priors[at] for at in triple))]
    spreads = {at for triple in shears for at in triple[1:]}
    spreads |= {at for at in tails if _suits_shear(priors[at])}
    kinds, numbers = [], []
    for at, prior in enumerate(priors):
        kind, *row = _row(prior, at in spreads)
        kinds.append((kind, SCALES.index(prior.scale)))
        numbers.append((*row, *prior.terms))
    return Coordinates(
        kinds=np.array(kinds, dtype=np.intp),
        numbers=np.array(numbers, dtype=float),
        shears=np.array(shears, dtype=np.intp).reshape(-1, 3),
        scratch=np.empty((len(priors), 3)),
        shear_scratch=np.empty((len(shears), 2)),
    )


def _suits_shear(*priors: Prior) -> bool:
    return all(
        prior.scale != "probit" and prior.bounds[0] >= 0 and prior.bounds[1] == math.inf for prior in priors
    )


def _row(prior: Prior, is_logarithmic: bool) -> tuple[int, float, float, float]:
    """A coordinate's kind, bounds and unit: the value at which it turns from logarithmic to linear."""
    lower, upper = prior.link(prior.bounds) if prior.scale == "probit" else prior.bounds
    if is_logarithmic:
        return EXPONENTIAL, lower, upper, 1.0
    if math.isinf(lower) and math.isinf(upper):
        return UNBOUNDED, lower, upper, 1.0 if prior.scale == "probit" else prior.sd / 2
    median = prior.link(prior.quantile(0.5)) if prior.scale == "probit" else prior.quantile(0.5)
    kind = LOWER_BOUND if math.isinf(upper) else UPPER_BOUND if math.isinf(lower) else BOTH_BOUNDS
    return kind, lower, upper, min(float(median) - lower, upper - float(median)) * _UNIT_SHARE


def to_point(coordinates: Coordinates, priors: Sequence[Prior], values: Floats) -> Floats:
    """The coordinates of some values, which have the parameters on their last axis."""
    linked = [
        p.link(v) if p.scale == "probit" else v
        for p, v in zip(priors, np.moveaxis(values, -1, 0), strict=True)
    ]
    inner, (lower, upper, unit) = np.stack(linked, axis=-1), coordinates.numbers[:, :3].T
    with np.errstate(all="ignore"):
        above, below = (inner - lower) / unit, (upper - inner) / unit
        soft = [distance + np.log(-np.expm1(-distance)) for distance in (above, below)]
        point = np.choose(
            coordinates.kinds[:, 0],
            [inner / unit, soft[0], -soft[1], soft[0] - np.log(-np.expm1(-below)), np.log(above)],
        )
    for mu, sigma, tau in coordinates.shears:
        point[..., mu] += np.exp(point[..., tau]) / unit[mu]
        log_sigma, log_tau = point[..., sigma].copy(), point[..., tau].copy()
        point[..., sigma], point[..., tau] = np.logaddexp(2 * log_sigma, 2 * log_tau) / 2, log_tau - log_sigma
    return point


def to_values(coordinates: Coordinates, points: Floats) -> tuple[Floats, Floats]:
    """The values at some points, and the unnormalised log prior density of each point."""
    flat = np.array(points, dtype=float, order="C").reshape(-1, points.shape[-1])
    log_priors = np.empty(len(flat))
    _replace_by_values(coordinates, flat, log_priors)
    return flat.reshape(points.shape), log_priors.reshape(points.shape[:-1])


@kernel(allocates=False)
def _replace_by_values(coordinates: Any, points: Any, log_priors: Any) -> None:
    for row in range(len(points)):
        log_priors[row] = transform(coordinates, points[row])
        for at in range(points.shape[1]):
            points[row, at] = coordinates.scratch[at, VALUE]


@helper
def transform(coordinates: Any, point: Any) -> float:
    """Fill the scratch space for a point. Returns its log prior density, without the priors' normalisers."""
    scratch, total = coordinates.scratch, 0.0
    for at in range(len(point)):
        scratch[at, VALUE] = point[at]
    for row in range(len(coordinates.shears)):
        mu, sigma, tau = coordinates.shears[row, 0], coordinates.shears[row, 1], coordinates.shears[row, 2]
        softened, share = softplus(2 * point[tau])
        scratch[sigma, VALUE] = point[sigma] - 0.5 * softened
        scratch[tau, VALUE] = scratch[sigma, VALUE] + point[tau]
        shift = math.exp(scratch[tau, VALUE]) / coordinates.numbers[mu, _UNIT]
        scratch[mu, VALUE] -= shift
        coordinates.shear_scratch[row, 0], coordinates.shear_scratch[row, 1] = share, shift
    for at in range(len(point)):
        numbers, scale = coordinates.numbers[at], coordinates.kinds[at, 1]
        value, derivative, by_jacobian = _constrain(coordinates.kinds[at, 0], scratch[at, VALUE], numbers)
        linked, linked_derivative = value, derivative
        if scale == _LOG:
            linked, linked_derivative = math.log(value), derivative / value
            by_jacobian -= linked_derivative
        elif scale == _PROBIT:
            value, derivative = normal_cdf(linked), derivative * normal_density(linked)
        by_linked = (numbers[_MEAN] - linked) * numbers[_PRECISION]
        total += math.log(linked_derivative) - 0.5 * by_linked * (numbers[_MEAN] - linked)
        total += numbers[_SLOPE] * value
        by_value = numbers[_SLOPE]
        if numbers[_POWER] != 0 or numbers[_COMPLEMENT_POWER] != 0:
            rest = normal_cdf(-linked)
            total += numbers[_POWER] * math.log(value) + numbers[_COMPLEMENT_POWER] * math.log(rest)
            by_value += numbers[_POWER] / value - numbers[_COMPLEMENT_POWER] / rest
        scratch[at, VALUE], scratch[at, DERIVATIVE] = value, derivative
        scratch[at, PRIOR_GRADIENT] = by_jacobian + by_linked * linked_derivative + by_value * derivative
    return total


@helper
def reverse_shear(coordinates: Any, gradient: Any) -> None:
    """Turn a gradient with respect to the sheared coordinates into one with respect to the point."""
    for row in range(len(coordinates.shears)):
        mu, sigma, tau = coordinates.shears[row, 0], coordinates.shears[row, 1], coordinates.shears[row, 2]
        by_tau = gradient[tau] - gradient[mu] * coordinates.shear_scratch[row, 1]
        gradient[sigma] += by_tau
        gradient[tau] = by_tau - gradient[sigma] * coordinates.shear_scratch[row, 0]


@helper
def _constrain(kind: int, x: float, numbers: Any) -> tuple[float, float, float]:
    """A coordinate's bounded value, the derivative, and the derivative of that derivative's logarithm."""
    unit = numbers[_UNIT]
    if kind == UNBOUNDED:
        return unit * x, unit, 0.0
    if kind == EXPONENTIAL:
        grown = math.exp(x)
        return numbers[_LOWER] + grown, grown, 1.0
    softened, share = softplus(-x if kind == UPPER_BOUND else x)
    if kind == LOWER_BOUND:
        return numbers[_LOWER] + unit * softened, unit * share, 1 - share
    if kind == UPPER_BOUND:
        return numbers[_UPPER] - unit * softened, unit * share, share - 1
    span = (numbers[_UPPER] - numbers[_LOWER]) / unit
    beyond, beyond_share = softplus(x - span)
    derivative = unit * share * math.exp(-beyond) * -math.expm1(-span)
    value = min(numbers[_LOWER] + unit * (softened - beyond), numbers[_UPPER])
    return value, derivative, 1 - share - beyond_share


@helper
def softplus(x: float) -> tuple[float, float]:
    """log(1 + exp(x)) and its derivative."""
    small = math.exp(-abs(x))
    return max(x, 0.0) + math.log1p(small), (1.0 if x > 0 else small) / (1 + small)
