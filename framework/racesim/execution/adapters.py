"""A plain function as an estimator."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import Estimate, Estimator, Fit, SampleFit
from racesim.errors import InputError


@attrs.frozen
class FunctionEstimator:
    """Calls `function(data)`, with `rng=` too if it has a parameter of that name.

    The function returns `{"name": value}`, `{"name": (value, lower, upper)}` or a `Fit`.
    """

    function: Callable[..., Any]
    _takes_rng: bool = attrs.field(init=False, repr=False)

    @_takes_rng.default
    def _has_rng_parameter(self) -> bool:
        return "rng" in inspect.signature(self.function).parameters

    @property
    def whole_sample(self) -> bool:
        return getattr(self.function, "whole_sample", False)

    def fit(self, data: pd.DataFrame, rng: np.random.Generator) -> Fit | SampleFit:
        result = self.function(data, rng=rng) if self._takes_rng else self.function(data)
        if isinstance(result, Fit | SampleFit):
            return result
        if not isinstance(result, Mapping | pd.Series):
            raise TypeError(f"An estimator returns a dict of named estimates, not {type(result).__name__}.")
        fit = Fit(estimates={str(name): _as_estimate(name, value) for name, value in result.items()})
        return SampleFit(people={}, population=fit) if self.whole_sample else fit


def as_estimator(candidate: Any, name: str = "estimator") -> Estimator:
    """The object itself if it has a `fit` method, or else a plain function in that form."""
    if isinstance(candidate, type):
        raise InputError(f"{name} is a class. Give an instance of it: {candidate.__name__}(...).")
    if isinstance(candidate, Estimator):
        return candidate
    if callable(candidate):
        return FunctionEstimator(candidate)
    raise InputError(f"{name} must be a function or have a fit(data, rng) method; got {candidate!r}.")


def _as_estimate(name: object, value: Any) -> Estimate:
    if isinstance(value, Estimate):
        return value
    try:
        if isinstance(value, float) or np.ndim(value) == 0:
            return Estimate(float(value))
        point, lower, upper = value
        return Estimate(float(point), float(lower), float(upper))
    except (TypeError, ValueError):
        raise TypeError(f"Estimate {name!r} must be a number or (value, lower, upper): {value!r}") from None
