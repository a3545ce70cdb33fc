"""The targets of a hierarchical fit, from the parameters of the population and of the people."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats
from racesim.errors import InputError, unknown_name
from racesim.estimators.hierarchical.cohort import Between
from racesim.estimators.hierarchical.population_model import PopulationModel, TargetName
from racesim.parameters import REAL, model
from racesim.parameters.values import split_name


@model
class Contrast:
    """A weighted sum of parameters, for an estimator's `derived`.

    weights: by name. A name with part of its cell, or none, stands for the mean of the cells it covers.

        Contrast({"go.drift[difficulty=easy,match=True]": 1, "go.drift[difficulty=hard,match=True]": -1})
    """

    weights: Mapping[str, float] = attrs.field(kw_only=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.weights, Mapping) or not self.weights:
            raise InputError(f"A Contrast takes a mapping from names to weights; got {self.weights!r}.")
        for name, weight in self.weights.items():
            REAL.check(f"The weight of {name}", weight)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        known, total = {name: split_name(name) for name in values}, 0.0
        for name, weight in self.weights.items():
            family, cell = split_name(name)
            covered = [
                key for key, own in known.items() if own[0] == family and cell.items() <= own[1].items()
            ]
            if not covered:
                alike = [key for key, own in known.items() if own[0] == family]
                raise unknown_name("parameter", name, alike or known, "a Contrast")
            total = total + weight * sum(values[key] for key in covered) / len(covered)
        return total


_PROBES = 16


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Targets:
    """`derive` adds the derived quantities to values that have the parameters on their last axis.

    With `by_person`, the people are on the axis before it.
    """

    population: PopulationModel
    between: Between
    derive: Callable[..., dict[str, Floats]]
    groups_of: Mapping[str, Sequence[str]]  # the columns of groups that act on each parameter
    sources: dict[str, list[str]] = attrs.field(init=False)

    @sources.default
    def _find_sources(self) -> dict[str, list[str]]:
        """The parameters on which each quantity depends, found by changing each at a few points."""
        model = self.population
        shares = np.random.default_rng(0).uniform(0.02, 0.98, (2, _PROBES, len(model.names)))
        one, other = np.stack([p.quantile(shares[..., at]) for at, p in enumerate(model.priors)], axis=-1)
        is_changed = np.eye(len(model.names) + 1, len(model.names), k=-1, dtype=bool)[:, None]
        with np.errstate(all="ignore"):
            found = self.derive(np.where(is_changed, other, one))
        is_same = {name: np.isclose(own[1:], own[0], 1e-12, 0, equal_nan=True) for name, own in found.items()}
        return {name: list(compress(model.names, ~same.all(axis=1))) for name, same in is_same.items()}

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The columns of groups that act on each of a person's targets."""
        return {
            name: [
                column
                for column in self.between.levels
                if any(column in self.groups_of[own] for own in parameters)
            ]
            for name, parameters in self.sources.items()
        }

    @cached_property
    def population_names(self) -> list[TargetName]:
        model = self.population
        hypers = np.append(
            model.coefficient_priors[:, 0].clip(*model.coefficient_priors[:, 2:].T), model.scale_means
        )
        people = dict.fromkeys(self.sources, np.zeros(len(model.weights)))
        with np.errstate(all="ignore"):
            return [*self.of_population(hypers[None]), *averages(people, self.between, self.groups)]

    @property
    def spans(self) -> list[slice]:
        """Where in `values` each person's targets are, and last the population's."""
        first, size = len(self.population_names), len(self.sources)
        people = range(len(self.population.weights))
        return [*(slice(first + at * size, first + (at + 1) * size) for at in people), slice(first)]

    def values(self, hypers: Floats, variables: Floats) -> Floats:
        """Targets by chains by draws: the population's, and then those of each person in turn."""
        people = self.derive(self.population.unlink(variables), by_person=True)
        population = self.of_population(hypers) | averages(people, self.between, self.groups)
        return np.concatenate([[*population.values()], *np.moveaxis(np.array([*people.values()]), -1, 0)])

    def of_population(self, hypers: Floats) -> dict[TargetName, Floats]:
        model, columns = self.population, list(self.between.levels)
        shares = self.between.shares(columns)
        means, sds = zip(
            *(model.moments(at, hypers, np.array([*shares.values()])) for at in range(len(model.names))),
            strict=True,
        )
        found: dict[TargetName, Floats] = {}
        for name, values in self.derive(np.stack(means, axis=-1)).items():
            by_group = dict(zip(shares, np.moveaxis(values, -1, 0), strict=True))
            kind = "mean" if name in model.names else "population"
            found |= _by_group(kind, name, by_group, self.between, self.groups[name])
        found |= {TargetName("sd", name): sd[..., 0] for name, sd in zip(model.names, sds, strict=True)}
        return found | dict(zip(model.hyperparameters, np.moveaxis(hypers, -1, 0), strict=True))


def averages(
    people: Mapping[str, Floats], between: Between, groups: Mapping[str, Sequence[str]]
) -> dict[TargetName, Any]:
    """The mean over the people measured of each quantity, which has them on its last axis."""
    found: dict[TargetName, Any] = {}
    columns = list(between.levels)
    shares = between.shares(columns)
    for name, values in people.items():
        by_group = {group: values @ own for group, own in shares.items()}
        found |= _by_group("average", name, by_group, between, groups.get(name, columns))
    return found


def _by_group(
    kind: str, name: str, values: Mapping[str, Any], between: Between, columns: Sequence[str]
) -> dict[TargetName, Any]:
    found = {group: values[group] for group in between.shares(columns)}
    found |= {
        label: values[one] - values[other] for label, (one, other) in between.differences(columns).items()
    }
    return {TargetName(kind, name, label): value for label, value in found.items()}
