"""The sum of a normal and an exponential time."""

from math import inf
from typing import Any

import numpy as np
from scipy import special

from racesim.arrays import Floats
from racesim.errors import InputError
from racesim.numerics.draws import normals
from racesim.numerics.elementary import exp, maximum, minimum
from racesim.numerics.scaled import NORMAL_PEAK, Scaled, normal_tail, one_unless, zero_unless
from racesim.numerics.vector import Vector, where
from racesim.parameters import POSITIVE, REAL, Value, model, parameter
from racesim.parameters.domains import LOCATION, SECONDS, SPREAD, TAIL
from racesim.parameters.fields import with_values
from racesim.parameters.table import is_uniform
from racesim.runners.base import CompiledRunner, Formulas, Landmarks

_REDRAWS = 20
_LEAST_MASS = 1e-9
# With less than exp(this) above the lower bound, the ratio to it is all rounding, and counts as impossible.
_NO_DIGITS = -1e10


@model
class ExGaussian(CompiledRunner):
    """A normal time plus an exponential one, optionally truncated. All in seconds.

    mu, sigma: the normal's mean and SD. tau: the exponential's mean. All above 0.
    lower, upper: bounds, between which the density is scaled up to 1. They are never estimated.

        ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05)
    """

    mu: Value = parameter(
        POSITIVE, typical=(0.2, 2.5), typical_stop=(0.08, 0.5), unit=SECONDS, role=LOCATION, label="mu"
    )
    sigma: Value = parameter(
        POSITIVE, typical=(0.015, 0.6), typical_stop=(0.01, 0.16), unit=SECONDS, role=SPREAD, label="sigma"
    )
    tau: Value = parameter(
        POSITIVE, typical=(0.015, 1.0), typical_stop=(0.01, 0.25), unit=SECONDS, role=TAIL, label="tau"
    )
    lower: Value | None = parameter(REAL, default=None, constant=True, unit=SECONDS, label="lower bound")
    upper: Value | None = parameter(REAL, default=None, constant=True, label="upper bound")

    def __attrs_post_init__(self) -> None:
        if self.upper is None or not is_uniform(self):
            return
        lower, upper = ExGaussian.support(self)
        if not lower < upper:
            raise InputError(f"ExGaussian's lower ({lower}) must be below its upper ({upper}).")
        whole = with_values(self, {"lower": None, "upper": None})
        if ExGaussian.logsf(whole, lower) - ExGaussian.logsf(whole, upper) < _LEAST_MASS:
            raise InputError(f"{self} has next to no probability between its bounds.")

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        mu, sigma, tau = self.numbers("mu", "sigma", "tau")
        lower, upper = ExGaussian.support(self)  # A subclass's own may lie elsewhere.

        def draw() -> Floats:
            return mu + sigma * normals(size, rng) + tau * rng.standard_exponential(size)

        times = draw()
        if self.lower is None and self.upper is None:
            return times
        for left in reversed(range(_REDRAWS)):
            if not (outside := (times <= lower) | (times >= upper)).any():
                break
            np.copyto(times, draw() if left else self._inverted(rng.random(size)), where=outside)
        return times

    def _inverted(self, p: Floats) -> Floats:
        return self._first_time(lambda t: ExGaussian.logsf(self, t) <= np.log1p(-p))

    def _formulas(self) -> Formulas:
        if self.upper is not None:
            return Formulas(density_between, survival_between, landmarks)
        if self.lower is not None:
            return Formulas(density_above, survival_above, landmarks)
        return Formulas(density, survival, landmarks)

    def constant(self, name: str) -> float:
        # Formulas need finite bounds, and nothing finishes this far from 0.
        return -1e9 if name == "lower" else 1e9

    def support(self) -> tuple[Any, Any]:
        lower, upper = self.numbers("lower", "upper")
        return -inf if lower is None else lower, inf if upper is None else upper

    def moments(self) -> tuple[Any, Any]:
        mu, sigma, tau, lower = self.numbers("mu", "sigma", "tau", "lower")
        if self.upper is not None:
            return super().moments()
        if lower is None:
            return mu + tau, np.hypot(sigma, tau)
        # For any g, E g(T) = E g(N) + tau E g'(T), where N is the normal part. Here g = (x - lower)+ ** n.
        z, ratio = (lower - mu) / sigma, sigma / tau
        log_beyond = special.log_ndtr(-z)
        log_kept = np.logaddexp(log_beyond, ratio * (ratio / 2 - z) + special.log_ndtr(z - ratio))
        beyond, edge = np.exp(log_beyond - log_kept), NORMAL_PEAK * np.exp(-z * z / 2 - log_kept)
        first = sigma * (edge - z * beyond) + tau
        second = sigma**2 * ((1 + z * z) * beyond - z * edge) + 2 * tau * first
        return lower + first, np.sqrt(np.maximum(second - first**2, 0))


def _terms(t: Vector, mu: Vector, sigma: Vector, tau: Vector) -> tuple[Vector, Vector, Vector]:
    """The z score, its distance to where the exponential tail takes over, and the larger term's scale."""
    z, ratio = (t - mu) / sigma, sigma / tau
    ahead = ratio - z
    return z, ahead, where(ahead < 0, ratio * (0.5 * ratio - z), -0.5 * z * z)


def density(t: Vector, mu: Vector, sigma: Vector, tau: Vector, *, lower: Vector, upper: Vector) -> Scaled:
    _, ahead, scale = _terms(t, mu, sigma, tau)
    tail = normal_tail(ahead.plain)
    weight = where(ahead < 0, exp(-0.5 * ahead.plain * ahead.plain), 1.0)
    slope = where(ahead < 0, -NORMAL_PEAK * weight, ahead.plain * tail - NORMAL_PEAK)
    factor = where(ahead < 0, 1 - weight * tail, tail).depending((ahead, slope))
    return Scaled(scale, factor / tau)


def survival(t: Vector, mu: Vector, sigma: Vector, tau: Vector, *, lower: Vector, upper: Vector) -> Scaled:
    # The derivatives are written out because most of their terms cancel.
    z, ahead, scale = _terms(t, mu.plain, sigma.plain, tau.plain)
    normal, exponential = normal_tail(z), normal_tail(ahead)
    early, late = z < 0, ahead < 0
    nearest = where(early, z, minimum(ahead, 0.0))
    weight = exp(-0.5 * nearest * nearest)
    # Each of these is relative to exp(scale), or to 1 where it is early.
    term = where(late, 1 - weight * exponential, weight * exponential)
    factor = where(early, 1 - weight * normal, weight * normal) + term
    rate = 1 / tau.plain
    pdf, ratio = term * rate, sigma.plain * rate
    by_sigma = ratio * pdf - NORMAL_PEAK * weight * rate
    factor = factor.depending((mu, pdf), (sigma, by_sigma), (tau, ratio * (z * pdf - by_sigma)))
    return Scaled(where(early, 0.0, scale), factor)


def density_above(
    t: Vector, mu: Vector, sigma: Vector, tau: Vector, *, lower: Vector, upper: Vector
) -> Scaled:
    kept = survival(lower, mu, sigma, tau, lower=lower, upper=upper)
    return zero_unless(
        (t >= lower) & (kept.scale > _NO_DIGITS),
        density(t, mu, sigma, tau, lower=lower, upper=upper).over(kept),
    )


def survival_above(
    t: Vector, mu: Vector, sigma: Vector, tau: Vector, *, lower: Vector, upper: Vector
) -> Scaled:
    now, kept = (survival(time, mu, sigma, tau, lower=lower, upper=upper) for time in (t, lower))
    return one_unless(t > lower, zero_unless(kept.scale > _NO_DIGITS, now.over(kept)))


def density_between(
    t: Vector, mu: Vector, sigma: Vector, tau: Vector, *, lower: Vector, upper: Vector
) -> Scaled:
    first, last = (survival(time, mu, sigma, tau, lower=lower, upper=upper) for time in (lower, upper))
    whole = density(t, mu, sigma, tau, lower=lower, upper=upper)
    return zero_unless((t >= lower) & (t <= upper), whole.over(first.minus(last)))


def survival_between(
    t: Vector, mu: Vector, sigma: Vector, tau: Vector, *, lower: Vector, upper: Vector
) -> Scaled:
    now, first, last = (
        survival(time, mu, sigma, tau, lower=lower, upper=upper) for time in (t, lower, upper)
    )
    left = now.minus(last).over(first.minus(last))
    return one_unless(t > lower, zero_unless((t < upper) & (left.factor > 0), left))


def landmarks(
    _: Vector, mu: Vector, sigma: Vector, tau: Vector, *, lower: Vector, upper: Vector
) -> Landmarks:
    peak = minimum(maximum(mu, lower), upper)
    late = peak + maximum(5.5 * sigma + 2 * tau, 2 * sigma + 15 * tau)
    return Landmarks(lower, peak - 5.5 * sigma, peak + 0.5 * minimum(sigma, tau), late, upper)
