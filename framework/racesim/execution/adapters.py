"""What a user gives as an estimator or a generator, in the one form that the engine uses."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import (
    ChecksData,
    DerivesTruths,
    Estimate,
    Estimator,
    Fit,
    FitsInBulk,
    ReadsPeoplesTruths,
    ReadsSampleTruths,
    ReadsTruths,
    SampleFit,
    SampleSimulation,
    Simulation,
    fits_whole_sample,
    offers,
)
from racesim.errors import InputError
from racesim.execution.copies import Copies
from racesim.execution.data_sets import DataSet, DataSets
from racesim.execution.modules import is_builtin


class StoredFits(ABC):
    """An estimator whose fits were made elsewhere, and are looked up by the data set's name."""

    @abstractmethod
    def look_up(self, dataset: str, simulation: DataSet, place: int) -> Fit | SampleFit: ...

    @abstractmethod
    def check_complete(self, data: DataSets, replications: Sequence[int]) -> None: ...


class Fitter:
    """An estimator or a plain function under its name, with all that it offers looked up once.

    Either returns `{"name": value}`, `{"name": (value, lower, upper)}`, a `Fit` or a `SampleFit`.
    """

    def __init__(self, given: Any, name: str, time_limit: float | None) -> None:
        self.given, self.name, self.time_limit = given, name, time_limit
        self.whole_sample = fits_whole_sample(given)
        self.check = given.check if offers(given, ChecksData) else None
        self.fit_each = _bulk_method(given)
        self.stored = given if isinstance(given, StoredFits) else None
        self.built_in = is_builtin(type(given).__module__)
        self._copies = None if self.built_in or inspect.isfunction(given) else Copies(given)
        self._has_method = offers(given, Estimator)
        self.takes_rng = self._has_method or "rng" in inspect.signature(given).parameters
        self._derived_truths = given.derived_truths if offers(given, DerivesTruths) else None
        self._data_truths = given.data_truths if offers(given, ReadsTruths) else None
        self._sample_truths = given.sample_truths if offers(given, ReadsSampleTruths) else None
        self._people_truths = given.people_truths if offers(given, ReadsPeoplesTruths) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitter, (self.given, self.name, self.time_limit)

    def fit(self, data: pd.DataFrame, rng: Any) -> Fit | SampleFit:
        """A fit that owes nothing to the fits before it."""
        if self._copies is None:
            return self.fit_with(self.given, data, rng)
        with self._copies.lend() as estimator:
            return self.fit_with(estimator, data, rng)

    def fit_with(self, estimator: Any, data: pd.DataFrame, rng: Any) -> Fit | SampleFit:
        """The fit by the given estimator itself, or by a copy of it."""
        if self._has_method:
            result = estimator.fit(data, rng)
        else:
            result = estimator(data, rng=rng) if self.takes_rng else estimator(data)
        if isinstance(result, (Fit, SampleFit)):
            return result
        if not isinstance(result, (Mapping, pd.Series)):
            raise TypeError(f"An estimator returns a dict of named estimates, not {type(result).__name__}.")
        fit = Fit(estimates={str(name): _as_estimate(name, value) for name, value in result.items()})
        return SampleFit(people={}, population=fit) if self.whole_sample else fit

    def people(self, sample: SampleSimulation) -> list[Simulation]:
        """The sample's people, with their truths on the estimator's own scale."""
        own = self._people_truths(sample) if self._people_truths else {}
        return [
            attrs.evolve(person, truth=attrs.evolve(person.truth, values={**person.truth.values, **own[who]}))
            if who in own
            else person
            for who, person in sample.people.items()
        ]

    def truths(self, data: Simulation | SampleSimulation) -> Mapping[str, float]:
        """The true values of a person or a population, with those of the estimator's own targets."""
        values = data.truth.values
        if "states" in values:
            values = {"states_aic": values["states"], "states_bic": values["states"], **values}
        if self._derived_truths:
            with suppress(KeyError):  # the generator lacks a parameter of a contrast, which has no truth then
                values = {**values, **self._derived_truths(dict(values))}
        more: Any = self._data_truths if isinstance(data, Simulation) else self._sample_truths
        return {**values, **more(data)} if more else values


def as_estimator(given: Any, name: str = "estimator", time_limit: float | None = None) -> Fitter:
    """Adapts a function, or an object with `fit(data, rng)`, and refuses anything else."""
    if isinstance(given, type):
        raise InputError(f"{name} is a class. Give an instance of it: {given.__name__}(...).")
    if not (callable(given) or offers(given, Estimator)):
        raise InputError(f"{name} must be a function or have a fit(data, rng) method; got {given!r}.")
    return Fitter(given, name, time_limit)


def estimator_name(given: Any) -> str:
    """The name of a function, or of an object's class."""
    return getattr(given, "__name__", type(given).__name__)


def _bulk_method(given: Any) -> Callable[[pd.DataFrame, Sequence[int]], list[Fit]] | None:
    """`fit_each`, unless a subclass has a `fit` of its own, which that would pass over."""
    defined = ({"fit", "fit_each"} & vars(kind).keys() for kind in type(given).__mro__)
    passes_over = next(filter(None, defined), None) == {"fit"}
    return given.fit_each if offers(given, FitsInBulk) and not passes_over else None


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
