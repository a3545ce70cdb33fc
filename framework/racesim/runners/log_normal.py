"""A time whose logarithm is normal."""

from math import inf
from typing import Any

import numpy as np

from racesim.arrays import Floats
from racesim.numerics.draws import normals
from racesim.numerics.elementary import exp, log
from racesim.numerics.scaled import Scaled, normal_cdf, normal_pdf, one_unless, zero_unless
from racesim.numerics.vector import Vector
from racesim.parameters import POSITIVE, REAL, Value, model, parameter
from racesim.runners.base import CompiledRunner, Formulas, Landmarks, non_decision_time


@model
class LogNormal(CompiledRunner):
    """A lognormal time plus `t0`: the runner of the lognormal race (Heathcote and Love, 2012).

    mu, sigma: the mean and the SD (above 0) of the logarithm of the time in seconds.
    t0: non-decision time in seconds, at least 0. Left out, it is 0.

        LogNormal(mu=-0.9, sigma=0.4, t0=0.2)
    """

    mu: Value = parameter(REAL, typical=(-2.5, 1.5), typical_stop=(-3.0, -0.7), label="mean of the log time")
    sigma: Value = parameter(
        POSITIVE, typical=(0.12, 1.5), typical_stop=(0.1, 1.0), label="SD of the log time"
    )
    t0: Value = non_decision_time()

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        mu, sigma, t0 = self.numbers("mu", "sigma", "t0")
        return t0 + np.exp(mu + sigma * normals(size, rng))

    def _formulas(self) -> Formulas:
        return Formulas(density, survival, landmarks)

    def support(self) -> tuple[Any, Any]:
        return self.numbers("t0")[0], inf

    def moments(self) -> tuple[Any, Any]:
        mu, sigma, t0 = self.numbers("mu", "sigma", "t0")
        mean = np.exp(mu + sigma**2 / 2)
        return t0 + mean, mean * np.sqrt(np.expm1(sigma**2))


def density(t: Vector, mu: Vector, sigma: Vector, t0: Vector) -> Scaled:
    return zero_unless(t > t0, normal_pdf((log(t - t0) - mu) / sigma).times(1 / (sigma * (t - t0))))


def survival(t: Vector, mu: Vector, sigma: Vector, t0: Vector) -> Scaled:
    return one_unless(t > t0, normal_cdf((mu - log(t - t0)) / sigma))


def landmarks(_: Vector, mu: Vector, sigma: Vector, t0: Vector) -> Landmarks:
    early, centre, late = (t0 + exp(mu + z * sigma) for z in (-5.5, -0.7, 5.2))
    return Landmarks(t0, early, centre, late, inf)
