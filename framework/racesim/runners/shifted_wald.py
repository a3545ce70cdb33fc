"""The Wald distribution as a description of response times."""

from math import inf
from typing import Any

import numpy as np

from racesim.arrays import Floats
from racesim.errors import InputError
from racesim.numerics.elementary import sqrt
from racesim.numerics.scaled import Scaled
from racesim.numerics.vector import Vector
from racesim.parameters import NON_NEGATIVE, POSITIVE, Value, model, parameter
from racesim.parameters.domains import SECONDS, SHIFT
from racesim.parameters.fields import given_parameters
from racesim.parameters.table import is_uniform
from racesim.runners import wald
from racesim.runners.base import CompiledRunner, Formulas, Landmarks

_MOST_BELOW_ZERO = 1e-5


@model
class ShiftedWald(CompiledRunner):
    """An inverse Gaussian plus a shift, given by its moments or by its natural parameters.

    mean, sd: in seconds, above 0. skew: above 0.
    Or else: mu, the mean before the shift, and shape (lambda), both above 0; shift, 0 unless given.
    They are related by mu = 3 sd / skew, shape = mu**3 / sd**2 and shift = mean - mu.

        ShiftedWald(mean=0.6, sd=0.1, skew=1.5)
    """

    mean: Value | None = parameter(
        POSITIVE, default=None, typical=(0.25, 2.5), typical_stop=(0.12, 0.5), unit=SECONDS, label="mean"
    )
    sd: Value | None = parameter(
        POSITIVE, default=None, typical=(0.03, 1.0), typical_stop=(0.015, 0.25), unit=SECONDS, label="SD"
    )
    skew: Value | None = parameter(POSITIVE, default=None, typical=(0.5, 4.0), label="skewness")
    mu: Value | None = parameter(
        POSITIVE,
        default=None,
        typical=(0.08, 2.5),
        typical_stop=(0.04, 0.5),
        unit=SECONDS,
        label="mean before the shift",
    )
    shape: Value | None = parameter(POSITIVE, default=None, typical=(0.2, 20.0), label="shape")
    shift: Value | None = parameter(
        NON_NEGATIVE,
        default=None,
        typical=(0.04, 0.8),
        typical_stop=(0.02, 0.3),
        unit=SECONDS,
        role=SHIFT,
        label="shift",
    )

    def __attrs_post_init__(self) -> None:
        given = [name for name, _, _ in given_parameters(self)]
        if given not in (["mean", "sd", "skew"], ["mu", "shape"], ["mu", "shape", "shift"]):
            raise InputError(f"ShiftedWald takes mean, sd and skew, or mu, shape and shift; got {given}.")
        if (
            is_uniform(self)
            and self._as_diffusion()[2] < 0
            and -ShiftedWald.logsf(self, 0.0) > _MOST_BELOW_ZERO
        ):
            raise InputError(f"{self} gives negative times. Raise its mean or its skew, or lower its sd.")

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        drift, threshold, shift = self._as_diffusion()
        return shift + wald.passage_times(drift, threshold, size, rng)

    def _formulas(self) -> Formulas:
        if self.mean is None:
            return Formulas(natural_density, natural_survival, natural_landmarks)
        return Formulas(density, survival, landmarks)

    def constant(self, name: str) -> float:
        return 0.0

    def support(self) -> tuple[Any, Any]:
        return self._as_diffusion()[2], inf

    def moments(self) -> tuple[Any, Any]:
        drift, threshold, shift = self._as_diffusion()
        return shift + threshold / drift, np.sqrt(threshold / drift**3)

    def _as_diffusion(self) -> tuple[Any, Any, Any]:
        if self.mean is not None:
            mean, sd, skew = self.numbers("mean", "sd", "skew")
            return _from_moments(mean, sd, skew, root=np.sqrt)
        mu, shape, shift = self.numbers("mu", "shape", "shift")
        return _from_natural(mu, shape, 0.0 if shift is None else shift, root=np.sqrt)


def _from_natural(mu: Any, shape: Any, shift: Any, root: Any = sqrt) -> tuple[Any, Any, Any]:
    threshold = root(shape)
    return threshold / mu, threshold, shift


def _from_moments(mean: Any, sd: Any, skew: Any, root: Any = sqrt) -> tuple[Any, Any, Any]:
    mu = 3 * sd / skew
    return _from_natural(mu, 9 * mu / (skew * skew), mean - mu, root)


def density(t: Vector, mean: Vector, sd: Vector, skew: Vector) -> Scaled:
    return wald.density(t, *_from_moments(mean, sd, skew))


def survival(t: Vector, mean: Vector, sd: Vector, skew: Vector) -> Scaled:
    return wald.survival(t, *_from_moments(mean, sd, skew))


def landmarks(t: Vector, mean: Vector, sd: Vector, skew: Vector) -> Landmarks:
    return wald.landmarks(t, *_from_moments(mean, sd, skew))


def natural_density(t: Vector, mu: Vector, shape: Vector, shift: Vector) -> Scaled:
    return wald.density(t, *_from_natural(mu, shape, shift))


def natural_survival(t: Vector, mu: Vector, shape: Vector, shift: Vector) -> Scaled:
    return wald.survival(t, *_from_natural(mu, shape, shift))


def natural_landmarks(t: Vector, mu: Vector, shape: Vector, shift: Vector) -> Landmarks:
    return wald.landmarks(t, *_from_natural(mu, shape, shift))
