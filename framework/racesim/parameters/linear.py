"""A parameter that depends on the stop-signal delay or on a trial's covariates."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from racesim.errors import InputError, unknown_name
from racesim.parameters.domains import REAL
from racesim.parameters.values import numbers_in

LINKS = ("identity", "log")


@attrs.frozen(slots=False, repr=False)
class Linear:
    """See `linear`."""

    intercept: Any
    slopes: Mapping[str, Any]
    link: str
    terms: Mapping[str, Callable[..., Any]]

    def __attrs_post_init__(self) -> None:
        if self.link not in LINKS:
            raise unknown_name("link", self.link, LINKS, "linear(...)")
        if not isinstance(self.slopes, Mapping) or not self.slopes:
            raise InputError(f'linear() needs slopes by name, such as {{"ssd": -1.0}}; got {self.slopes!r}.')
        for name, slope in self.slopes.items():
            for number in numbers_in(slope):
                REAL.check(f"The slope of {name}", number)
        for name in self.terms.keys() - self.slopes.keys():
            raise unknown_name("slope", name, self.slopes, "the terms of linear(...)")

    def __repr__(self) -> str:
        return f"linear({self.intercept!r}, slopes={dict(self.slopes)!r}, link={self.link!r})"

    @cached_property
    def _arguments(self) -> dict[str, list[str]]:
        given = {name: list(inspect.signature(term).parameters) for name, term in self.terms.items()}
        return {name: given.get(name, [name]) for name in self.slopes}

    @property
    def columns(self) -> list[str]:
        """The columns of the trials that the parameter depends on."""
        return list(dict.fromkeys(column for columns in self._arguments.values() for column in columns))

    def predictors(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """What each slope multiplies. It is 0 where a column is missing, as `ssd` is on go trials."""
        found = {}
        for name, needed in self._arguments.items():
            given = [np.asarray(columns[column], dtype=float) for column in needed]
            term = self.terms[name](*given) if name in self.terms else given[0]
            found[name] = np.where(np.isnan(sum(given)), 0.0, term)
        return found

    def value(self, intercept: Any, shift: Any) -> Any:
        """The parameter, given the sum of the slopes times their predictors."""
        return intercept * np.exp(shift) if self.link == "log" else intercept + shift


def linear(
    intercept: Any,
    slopes: Mapping[str, Any],
    *,
    link: str = "identity",
    terms: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """Let a runner's parameter depend on `ssd`, on `trial`, or on covariates of the design.

    It is `intercept` plus each slope times its column, or with `link="log"` the intercept times the
    exponential of that sum. `terms` replaces a slope's column by a function of the columns that its
    arguments name. Anything with `ssd` in it is 0 on go trials. The intercept and the slopes may be
    `fixed` or vary `by` factors, and are named `NAME.intercept` and `NAME.slopes.COLUMN`.

        drift=linear(3.0, {"cut": -2.0}, terms={"cut": lambda ssd: np.exp(-ssd / 0.1)})
    """
    return Linear(intercept, slopes, link, dict(terms or {}))
