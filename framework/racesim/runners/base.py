"""The contract of a runner: a distribution of finishing times that samples and scores."""

import inspect
import math
from abc import ABC, abstractmethod
from functools import cached_property, wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from racesim.arrays import Floats
from racesim.errors import InputError
from racesim.numerics.formulas import Formula, arguments, log_of
from racesim.parameters.domains import NON_NEGATIVE, SECONDS, SHIFT
from racesim.parameters.fields import given_parameters, parameter, with_values
from racesim.parameters.formulas import Rule
from racesim.parameters.values import By, Fixed, fixed, unfixed

LONGEST_TIME = 1e12
_METHODS = {"sample", "logpdf", "logsf", "support", "quantile", "moments"}
_DRAWS_FOR_MOMENTS = 2**18


def non_decision_time(typical: tuple[float, float] = (0.04, 0.8)) -> Any:
    """The declaration of an accumulator's `t0`."""
    ranges: Any = {"typical": typical, "typical_stop": (0.02, 0.3)}
    return parameter(
        NON_NEGATIVE, default=fixed(0.0), unit=SECONDS, role=SHIFT, label="non-decision time", **ranges
    )


def only_simulates(part: object, methods: str) -> InputError:
    return InputError(f"{type(part).__name__} only simulates: without {methods} it has no likelihood.")


def _without_marks(method: Any) -> Any:
    """The method as it runs in a race, where a `fixed` field is a plain number."""

    @wraps(method)
    def on_numbers(self: Any, *given: Any, **named: Any) -> Any:
        marked = {name: value.value for name, value in vars(self).items() if isinstance(value, Fixed)}
        return method(with_values(self, marked) if marked else self, *given, **named)

    return on_numbers


class Runner(ABC):
    """A finishing time, in seconds.

    A subclass is decorated with `model`, declares its fields with `parameter`, and defines `sample`,
    `logpdf` and `logsf` with NumPy's broadcasting: generators and estimators fill the fields with arrays.
    With `sample` alone it can be simulated, but not fitted.
    """

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(f"{__package__}."):
            return  # The built-in runners read their fields through `numbers`.
        for name in _METHODS & vars(cls).keys():
            if inspect.isfunction(method := vars(cls)[name]):
                setattr(cls, name, _without_marks(method))
        # What a parent works out from its own density does not hold for another one.
        for name in ("support", "quantile", "moments", "formulas"):
            parent: Any = next(parent for parent in cls.__mro__ if name in vars(parent))
            has_density = getattr(parent, "logpdf", Runner.logpdf) is not Runner.logpdf
            if has_density and (parent.logpdf, parent.logsf) != (cls.logpdf, cls.logsf):
                setattr(cls, name, vars(Runner)[name])

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Independent finishing times."""

    def logpdf(self, t: ArrayLike) -> Floats:
        """The log density at each time."""
        raise only_simulates(self, "logpdf and logsf")

    def logsf(self, t: ArrayLike) -> Floats:
        """The log probability of not having finished by each time."""
        raise only_simulates(self, "logpdf and logsf")

    @property
    def is_scored(self) -> bool:
        return type(self).logpdf is not Runner.logpdf and type(self).logsf is not Runner.logsf

    def formulas(self) -> "Formulas | None":
        # A runner that has them is compiled. Any other is scored through Python.
        return None

    def constant(self, name: str) -> float:
        # The value of a formula's argument that is absent or is no field.
        raise NotImplementedError(name)

    def support(self) -> tuple[Any, Any]:
        """The earliest and the latest finishing time."""
        earliest = self._first_time(lambda t: (self.logpdf(t) > -np.inf) | (self.logsf(t) < 0))
        latest = self._first_time(lambda t: self.logsf(t) == -np.inf)
        return earliest, latest

    def quantile(self, p: ArrayLike) -> Floats:
        """The time by which a share `p` of runs have finished."""
        return self._first_time(lambda t: self.logsf(t) <= np.log1p(-np.asarray(p)))

    def moments(self) -> tuple[Any, Any]:
        """The mean and the standard deviation."""
        if not self.is_scored:
            return self._moments_of_draws()
        # The tanh-sinh rule over quantiles, which copes with the ends of any support.
        steps = np.linspace(-3, 3, 193).reshape(-1, *[1] * np.ndim(self.logsf(1.0)))
        p = 1 / (1 + np.exp(-np.pi * np.sinh(steps)))
        weights = p * (1 - p) * np.cosh(steps)
        weights /= weights.sum()
        times = self.quantile(p)
        mean = (weights * times).sum(axis=0)
        return mean, np.sqrt((weights * (times - mean) ** 2).sum(axis=0))

    def numbers(self, *names: str) -> list[Any]:
        """The values of fields, without their `fixed` marks. An absent one is None."""
        return list(map(self._numbers.get, names))

    @cached_property
    def _numbers(self) -> dict[str, Any]:
        values = {name: unfixed(value) for name, _, value in given_parameters(self)}
        for name, value in values.items():
            if isinstance(value, By | Rule):
                raise InputError(f"{name} is {value!r}, so it needs a design.")
        return values

    def _moments_of_draws(self) -> tuple[Any, Any]:
        """From a fixed seed, so that they owe nothing to a study's random numbers."""
        shape = np.broadcast_shapes(*map(np.shape, self._numbers.values()))
        each = max(1024, _DRAWS_FOR_MOMENTS // math.prod(shape))
        repeated = {name: np.broadcast_to(own, shape).repeat(each) for name, own in self._numbers.items()}
        draws = with_values(self, repeated).sample(each * math.prod(shape), np.random.default_rng(0))
        draws = draws.reshape(*shape, each)
        return draws.mean(axis=-1), draws.std(axis=-1)

    def _first_time(self, reached: Any) -> Floats:
        """Narrow down, on a scale that is linear near 0 and logarithmic far from it."""
        limit = np.arcsinh(LONGEST_TIME)
        with np.errstate(all="ignore"):
            low = np.full(np.shape(reached(1.0)), -limit)
            # Small arrays cost as much as large ones, so they take many points a round.
            bits = max(1, 8 - low.size.bit_length())
            inner, step = np.arange(1, 2**bits).reshape(-1, *[1] * low.ndim), 2 * limit
            while step > 1e-14:
                step /= 2**bits
                low = low + step * np.sum(~reached(np.sinh(low + step * inner)), axis=0)
        return np.where(abs(low) > limit - 1e-9, np.copysign(np.inf, low), np.sinh(low + step))[()]


class Landmarks(NamedTuple):
    """Where a stop runner's density lies, to guide the integral over it.

    All of it is between `lower` and `upper`, and all but about 1e-7 between `early` and `late`.
    `centre` is near the peak.
    """

    lower: Any
    early: Any
    centre: Any
    late: Any
    upper: Any


class Formulas(NamedTuple):
    """Functions of a time and a runner's fields. `landmarks` takes the same fields, or the first of them."""

    density: Formula
    survival: Formula
    landmarks: Formula | None = None


class CompiledRunner(Runner):
    """A runner whose density and survival are formulas, which are compiled with their gradients."""

    def formulas(self) -> Formulas | None:
        return self._formulas()

    @abstractmethod
    def _formulas(self) -> Formulas:
        """The formulas that suit the fields that are given."""

    def logpdf(self, t: ArrayLike) -> Floats:
        return self._log_of(self._formulas().density, t, -np.inf)

    def logsf(self, t: ArrayLike) -> Floats:
        return self._log_of(self._formulas().survival, t, 0.0)

    def _log_of(self, formula: Formula, t: ArrayLike, before_all: float, **constants: ArrayLike) -> Floats:
        known = self._numbers | constants
        names, more = arguments(formula)
        values = [known[name] if name in known else self.constant(name) for name in names + more]
        return log_of(formula, t, values, before_all)
