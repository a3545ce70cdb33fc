"""Parameters that follow from coefficients and from the columns of the trials.

A rule is written once, in NumPy. Generators call it on arrays, and likelihoods on the stand-ins of `tape.py`,
which record it for compiled code and give its exact gradient.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from racesim.errors import InputError, unknown_name
from racesim.parameters.domains import REAL, SHIFT, SLOPE, Declaration, Domain
from racesim.parameters.links import IDENTITY, LOG, LOGIT, Link
from racesim.parameters.printing import Pieces, Written, call
from racesim.parameters.values import numbers_in

_LINKS = {"identity": IDENTITY, "log": LOG, "logit": LOGIT}
_SUITED = "auto"
_OUTCOMES = frozenset({"rt", "response", "correct"})
# The default prior of a slope reaches this far on a link's scale.
_LINKED_REACH = 4.0


class Coefficient(NamedTuple):
    """`key` is what its rule calls it, and `name` what the model does."""

    key: str
    name: str
    declaration: Declaration
    given: Any


class Rule(Written):
    """What `formula` and `linear` make. As an ABC, it would slow the laying out of every model."""

    link: str

    @property
    def columns(self) -> list[str]:
        """The columns of the trials that the parameter depends on."""
        raise NotImplementedError

    def coefficients_of(self, family: str, declaration: Declaration) -> Iterator[Coefficient]:
        """The coefficients, where the rule stands for this parameter."""
        raise NotImplementedError

    def value(self, coefficients: Mapping[str, Any], columns: Mapping[str, Any], domain: Domain) -> Any:
        """The parameter on some trials. `ssd` is infinite on those without a signal."""
        raise NotImplementedError

    def check(self, name: str, domain: Domain) -> None:
        """Refuse a link or a coefficient that does not suit the parameter."""
        if self.link == "logit" and (domain.lower, domain.upper) != (0, 1):
            raise InputError(f'{name} is no probability, so it cannot have link="logit". Try link="auto".')
        for column in _OUTCOMES.intersection(self.columns):
            raise InputError(
                f"The formula of {name} reads {column!r}, which comes of the trial itself. A parameter can "
                "follow only what is known before the response."
            )
        for coefficient in self.coefficients_of(name, Declaration(domain)):
            for number in numbers_in(coefficient.given):
                coefficient.declaration.domain.check(coefficient.name, number)

    def _link(self, domain: Domain) -> Link:
        return domain.link if self.link == _SUITED else _LINKS[self.link]

    def _check_link(self, where: str) -> None:
        if self.link not in (*_LINKS, _SUITED):
            raise unknown_name("link", self.link, (*_LINKS, _SUITED), where)


@attrs.frozen(slots=False, repr=False)
class Formula(Rule):
    """See `formula`."""

    function: Callable[..., Any]
    coefficients: Mapping[str, Any]
    link: str = "identity"

    def __attrs_post_init__(self) -> None:
        self._check_link("formula(...)")
        if not callable(self.function):
            raise InputError(
                f"formula() takes a function of columns and coefficients; got {self.function!r}."
            )
        for name, given in self.coefficients.items():
            if name not in self._arguments:
                raise unknown_name("coefficient", name, self._arguments, "the arguments of the formula")
            for number in numbers_in(given):
                REAL.check(f"The coefficient {name}", number)

    def _pieces(self) -> Pieces:
        link = {} if self.link == "identity" else {"link": self.link}
        function = Pieces(f"<function of {', '.join(self._arguments)}>")
        return call("formula", [function], {**self.coefficients, **link})

    @cached_property
    def _arguments(self) -> list[str]:
        """Those with a default are the function's own business, unless they are named as coefficients."""
        return [
            name
            for name, argument in inspect.signature(self.function).parameters.items()
            if argument.default is argument.empty or name in self.coefficients
        ]

    @property
    def columns(self) -> list[str]:
        return [name for name in self._arguments if name not in self.coefficients]

    def coefficients_of(self, family: str, declaration: Declaration) -> Iterator[Coefficient]:
        for name, given in self.coefficients.items():
            own = declaration if self._is_bare else Declaration(REAL, label=name, needs_prior=True)
            yield Coefficient(name, name, own, given)

    @cached_property
    def _is_bare(self) -> bool:
        """Whether the parameter is just its one coefficient, which then has its domain and default prior."""
        if self.columns or len(self.coefficients) != 1 or self.link != "identity":
            return False
        probe = np.array(0.5)
        return self.function(**dict.fromkeys(self.coefficients, probe)) is probe

    def value(self, coefficients: Mapping[str, Any], columns: Mapping[str, Any], domain: Domain) -> Any:
        linked = self.function(**coefficients, **{name: columns[name] for name in self.columns})
        return linked if self.link == "identity" else self._link(domain).inverse(linked)


def formula(function: Callable[..., Any], /, *, link: str = "identity", **coefficients: Any) -> Any:
    """Let any parameter be a function of the trials' columns and of coefficients, which are estimated.

    The function's arguments are the coefficients that are named here, and columns: `trial`, `block`, `ssd`
    (infinite on a trial without a signal), the design's factors and covariates, and for a go runner `match`
    and `accumulator`. It is written in NumPy. A coefficient is a number, `fixed`, or varies `by` factors.
    Its name is its own throughout the model, so formulas that use one name share that coefficient. A fit
    needs a prior for it.

    link: "identity" makes the function's result the parameter. With "log" or "logit" the result is on that
        scale, and "auto" takes the one that keeps the parameter within its domain.

        drift=formula(lambda trial, final, gain, span: final - gain * np.exp(-trial / span),
                      final=3.5, gain=1.5, span=150)
    """
    return Formula(function, coefficients, link)


@attrs.frozen(slots=False, repr=False)
class Linear(Rule):
    """See `linear`."""

    intercept: Any
    slopes: Mapping[str, Any]
    link: str
    terms: Mapping[str, Callable[..., Any]]

    def __attrs_post_init__(self) -> None:
        self._check_link("linear(...)")
        if not isinstance(self.slopes, Mapping) or not self.slopes:
            raise InputError(f'linear() needs slopes by name, such as {{"ssd": -1.0}}; got {self.slopes!r}.')
        for name, slope in self.slopes.items():
            for number in numbers_in(slope):
                REAL.check(f"The slope of {name}", number)
        for name in self.terms.keys() - self.slopes.keys():
            raise unknown_name("slope", name, self.slopes, "the terms of linear(...)")

    def _pieces(self) -> Pieces:
        return call("linear", [self.intercept], {"slopes": self.slopes, "link": self.link})

    @cached_property
    def _arguments(self) -> dict[str, list[str]]:
        given = {name: list(inspect.signature(term).parameters) for name, term in self.terms.items()}
        return {name: given.get(name, [name]) for name in self.slopes}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for columns in self._arguments.values() for column in columns))

    def coefficients_of(self, family: str, declaration: Declaration) -> Iterator[Coefficient]:
        # A shift still starts below the RTs. What an ex-Gaussian's roles say holds for constant values only.
        role = declaration.role if declaration.role == SHIFT else ""
        yield Coefficient("", f"{family}.intercept", attrs.evolve(declaration, role=role), self.intercept)
        low, high = declaration.typical or (-10, 10)
        reach = high - low if self._link(declaration.domain) is IDENTITY else _LINKED_REACH
        for column, given in self.slopes.items():
            label = f"slope of {declaration.label or family} on {column}"
            slope = Declaration(REAL, False, (-reach, reach), (-reach, reach), role=SLOPE, label=label)
            yield Coefficient(column, f"{family}.slopes.{column}", slope, given)

    def value(self, coefficients: Mapping[str, Any], columns: Mapping[str, Any], domain: Domain) -> Any:
        first, *others = (coefficients[name] * self._predictor(name, columns) for name in self.slopes)
        intercept, shift, link = coefficients[""], sum(others, first), self._link(domain)
        if link is LOG:  # A product, so that an intercept may be 0 or negative.
            return intercept * np.exp(shift)
        return link.inverse(link.forward(intercept) + shift)

    def _predictor(self, name: str, columns: Mapping[str, Any]) -> Any:
        """What a slope multiplies. It is 0 where there is no signal."""
        for column in self._arguments[name]:
            if columns[column].dtype.kind not in "fiub":
                raise InputError(f"linear(...) needs numbers in {column!r}. For levels, use by({column!r}).")
        given = [np.where(np.isinf(columns[own]), np.nan, columns[own]) for own in self._arguments[name]]
        term = self.terms[name](*given) if name in self.terms else given[0]
        return np.where(np.isnan(sum(given)), 0.0, term)


def linear(
    intercept: Any,
    slopes: Mapping[str, Any],
    *,
    link: str = "identity",
    terms: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """A short way to write a `formula` that is linear in `ssd`, in `trial`, or in covariates of the design.

    The parameter is `intercept` plus each slope times its column. With `link` "log", "logit" or "auto" that
    sum is added on the link's scale, and the intercept stays in the parameter's own units. `terms` replaces a
    slope's column by a function of the columns that its arguments name. Anything with `ssd` in it is 0 on go
    trials. The intercept and the slopes may be `fixed` or vary `by` factors. They are named
    `NAME.intercept` and `NAME.slopes.COLUMN`, and have default priors.

        drift=linear(3.0, {"cut": -2.0}, terms={"cut": lambda ssd: np.exp(-ssd / 0.1)})
    """
    return Linear(intercept, slopes, link, dict(terms or {}))
