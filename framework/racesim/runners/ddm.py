"""Two-boundary diffusion."""

import inspect
import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from racesim.arrays import Booleans, Floats, Integers
from racesim.contracts import Responses
from racesim.errors import InputError
from racesim.numerics.elementary import exp, sin_pi, sqrt
from racesim.numerics.scaled import NORMAL_PEAK, Scaled, one_unless, zero_unless
from racesim.numerics.vector import Vector, choose, where
from racesim.parameters import NON_NEGATIVE, POSITIVE, REAL, SHARE, Value, fixed, model, parameter
from racesim.parameters.domains import SECONDS, SHIFT
from racesim.parameters.fields import with_values
from racesim.runners import wald
from racesim.runners.base import CompiledRunner, Formulas
from racesim.runners.ddm_sampling import first_exits

# In units of (boundary / noise)**2, times below this take the method of images and later ones the Fourier
# series. With the numbers of terms used here, both are then accurate to about 1e-11.
_SWITCH = 0.08
_FOURIER_TERMS = 8


@model
class DDM(CompiledRunner):
    """A diffusion between two boundaries (Ratcliff, 1978), without variability between trials.

    drift: evidence a second, toward the correct response. On its own, that is the upper boundary.
    boundary: the full separation of the boundaries, above 0.
    start: the start point as a share of the separation, from the lower boundary. Left out, it is 0.5.
        In a race, the upper boundary is the response that comes first in alphabetical order.
    t0: non-decision time in seconds, at least 0. Left out, it is 0.
    noise: the SD of the evidence after one second (s). It is 1 unless given, and never estimated.
        Drifts and boundaries from sources that use s = 0.1 need `noise=0.1`.

        DDM(drift=1.2, boundary=1.5, t0=0.3)
    """

    responses_allowed: ClassVar[Responses] = Responses(2, 2)

    drift: Value = parameter(REAL, typical=(-3.0, 6.0), is_evidence=True, label="drift rate")
    boundary: Value = parameter(POSITIVE, typical=(0.5, 4.0), is_evidence=True, label="boundary separation")
    start: Value = parameter(SHARE, default=fixed(0.5), typical=(0.25, 0.75), label="start point")
    t0: Value = parameter(
        NON_NEGATIVE,
        default=fixed(0.0),
        typical=(0.1, 0.8),
        unit=SECONDS,
        role=SHIFT,
        label="non-decision time",
    )
    noise: Value = parameter(POSITIVE, default=1.0, constant=True, label="noise")

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return self.sample_choices(size, rng)[0]

    def sample_choices(
        self, size: int, rng: np.random.Generator, direction: ArrayLike = 1.0
    ) -> tuple[Floats, Booleans]:
        """Finishing times, and whether each ended on the upper boundary. `direction` multiplies the drift."""
        drift, boundary, start, t0, noise = self.numbers("drift", "boundary", "start", "t0", "noise")
        velocity = np.full(size, np.multiply(direction, drift) * boundary / noise**2, dtype=float)
        times, upper = np.empty(size), np.empty(size, dtype=bool)
        first_exits(velocity, np.full(size, start, dtype=float), rng, times, upper)
        return t0 + times * (boundary / noise) ** 2, upper

    def logpdf(self, t: ArrayLike, upper: ArrayLike | None = None, direction: ArrayLike = 1.0) -> Floats:
        """The log density of finishing at `t` on the upper or the lower boundary; by default on either."""
        if upper is None:
            return np.logaddexp(DDM.logpdf(self, t, True, direction), DDM.logpdf(self, t, False, direction))
        return self._log_of(density, t, -np.inf, response=np.logical_not(upper), right=_right(direction))

    def logsf(self, t: ArrayLike, direction: ArrayLike = 1.0) -> Floats:
        return self._log_of(survival, t, 0.0, response=0.0, right=_right(direction))

    def draw(self, right: Integers, responses: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """As a go side, whose first response is the upper boundary."""
        if type(self).sample is DDM.sample or type(self).sample_choices is not DDM.sample_choices:
            times, upper = self.sample_choices(len(right), rng, direction=1.0 - 2 * right)
            return times, (~upper).astype(np.intp)
        # A subclass's own `sample` gives times alone. Its density says how likely each response is then.
        times = self._toward(right).sample(len(right), rng)
        first, second = (self.log_density(times, np.array(response), right, 2) for response in (0, 1))
        if not np.isfinite(either := np.logaddexp(first, second)).all():
            raise InputError(f"{type(self).__name__}'s sample gives times that its logpdf rules out.")
        return times, (rng.random(len(times)) < np.exp(second - either)).astype(np.intp)

    def log_density(self, t: Floats, response: Integers, right: Integers, responses: int) -> Floats:
        if "upper" not in inspect.signature(type(self).logpdf).parameters:
            raise InputError(f"In a race, {type(self).__name__} needs logpdf(t, upper), for each boundary.")
        return self._toward(right).logpdf(t, upper=response == 0)

    def log_survival(self, t: Floats, right: Integers, responses: int) -> Floats:
        return self._toward(right).logsf(t)

    def _toward(self, right: Integers) -> "DDM":
        """With its drift toward the upper boundary, as the methods of a runner take it."""
        return with_values(self, {"drift": self.numbers("drift")[0] * (1.0 - 2 * right)})

    def _formulas(self) -> Formulas:
        return Formulas(density, survival)

    def support(self) -> tuple[Any, Any]:
        return self.numbers("t0")[0], math.inf


def _right(direction: ArrayLike) -> Any:
    """A factor on the drift as the formulas take it: the position of the right response."""
    return (1.0 - direction) / 2 if isinstance(direction, float) else (1.0 - np.asarray(direction)) / 2


def density(
    t: Vector,
    drift: Vector,
    boundary: Vector,
    start: Vector,
    t0: Vector,
    *,
    noise: Vector,
    response: Vector,
    right: Vector,
) -> Scaled:
    time, velocity, rate = _on_unit_interval(t - t0, (1 - 2 * right) * drift, boundary, noise)
    velocity, distance = where(response < 0.5, (velocity, 1 - start), (-velocity, start))

    def images() -> Scaled:
        inverse = 1 / time
        nearer, farther = (exp(-2 * (1 + side * distance) * inverse) for side in (-1, 1))
        series = distance + (distance - 2) * nearer + (distance + 2) * farther
        return Scaled(-0.5 * distance * distance * inverse, NORMAL_PEAK * series * inverse * sqrt(inverse))

    result = choose(time < _SWITCH, images, lambda: _fourier(time, distance, lambda k: math.pi * k))
    return zero_unless(t > t0, result.times(rate, velocity * (distance - 0.5 * velocity * time)))


def survival(
    t: Vector,
    drift: Vector,
    boundary: Vector,
    start: Vector,
    t0: Vector,
    *,
    noise: Vector,
    response: Vector,
    right: Vector,
) -> Scaled:
    time, velocity, _ = _on_unit_interval(t - t0, (1 - 2 * right) * drift, boundary, noise)
    velocity, near = where(velocity > 0, (velocity, 1 - start), (-velocity, start))

    def images() -> Scaled:
        def alone(distance: Vector) -> Scaled:
            return wald.survival(time, velocity, distance, 0.0)  # type: ignore[arg-type]

        far = alone(1 - near).minus(alone(2 - near)).times(1.0, -2 * velocity * (1 - near))
        return alone(near).plus(far).plus(alone(2 + near).minus(alone(1 + near)).times(1.0, -2 * velocity))

    def fourier() -> Scaled:
        def weight(k: int) -> Vector:
            return (
                2
                * math.pi
                * k
                * (1 - (-1) ** k * exp(-velocity))
                / (velocity * velocity + (k * math.pi) ** 2)
            )

        return _fourier(time, near, weight).times(1.0, velocity * (near - 0.5 * velocity * time))

    return one_unless(t > t0, choose(time < _SWITCH, images, fourier))


def _on_unit_interval(elapsed: Vector, drift: Vector, boundary: Vector, noise: Vector) -> tuple[Vector, ...]:
    """Time and drift of the same process with unit noise and separation, and that time's rate."""
    rate = noise * noise / (boundary * boundary)
    return elapsed * rate, drift * boundary / (noise * noise), rate


def _fourier(time: Vector, distance: Vector, weight: Any) -> Scaled:
    """The sum over k of weight(k) sin(k pi distance) exp(-(k pi)**2 time / 2)."""
    scale = -0.5 * math.pi**2 * time
    base = exp(scale.plain)
    sine, earlier_sine = sin_pi(0.5 - abs(distance - 0.5)), 0.0
    twice_cosine = 2 * sin_pi(0.5 - distance)
    total, decay, step = sine * weight(1), 1.0, base
    for k in range(2, _FOURIER_TERMS + 1):
        sine, earlier_sine = twice_cosine * sine - earlier_sine, sine  # type: ignore[assignment]
        step = step * (base * base)
        decay = step * decay  # type: ignore[assignment]
        total = total + sine * weight(k) * decay.depending((scale, (k * k - 1) * decay))  # type: ignore[attr-defined]
    return Scaled(scale, total)
