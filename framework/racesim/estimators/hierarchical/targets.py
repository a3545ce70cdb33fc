"""The targets of a hierarchical fit, from the parameters of the population and of the people."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hierarchical.between import Between
from racesim.estimators.hierarchical.population import PopulationModel

_PROBES = 16


@attrs.frozen(kw_only=True, eq=False)
class Targets:
    """`derive` adds the derived quantities to values that have the parameters on their last axis.

    `groups` has the columns that act on each quantity.
    """

    population: PopulationModel
    between: Between
    derive: Callable[[Floats], dict[str, Floats]]
    groups: Mapping[str, Sequence[str]] = attrs.field(factory=dict)

    def sources(self) -> dict[str, list[str]]:
        """The parameters on which each quantity depends, found by changing each at a few points."""
        model = self.population
        shares = np.random.default_rng(0).uniform(0.02, 0.98, (2, _PROBES, len(model.names)))
        one, other = np.stack([p.quantile(shares[..., at]) for at, p in enumerate(model.priors)], axis=-1)
        is_changed = np.eye(len(model.names) + 1, len(model.names), k=-1, dtype=bool)[:, None]
        with np.errstate(all="ignore"):
            found = self.derive(np.where(is_changed, other, one))
        return {
            name: list(
                compress(model.names, ~np.isclose(own[1:], own[0], 1e-12, 0, equal_nan=True).all(axis=1))
            )
            for name, own in found.items()
        }

    def of_people(self, variables: Floats) -> dict[str, Floats]:
        """Each has the people on its last axis."""
        return self.derive(self.population.unlink(variables))

    def of_population(self, hypers: Floats) -> dict[str, Floats]:
        model, columns = self.population, list(self.between.levels)
        shares = self.between.shares(columns)
        means, sds = zip(
            *(model.moments(at, hypers, np.array([*shares.values()])) for at in range(len(model.names))),
            strict=True,
        )
        found: dict[str, Floats] = {}
        for name, values in self.derive(np.stack(means, axis=-1)).items():
            by_group = dict(zip(shares, np.moveaxis(values, -1, 0), strict=True))
            kind = "mean" if name in model.names else "population"
            found |= _by_group(kind, name, by_group, self.between, self.groups[name])
        found |= {f"sd({name})": sd[..., 0] for name, sd in zip(model.names, sds, strict=True)}
        return found | dict(zip(model.hyper_names, np.moveaxis(hypers, -1, 0), strict=True))


def averages(
    people: Mapping[str, Floats], between: Between, groups: Mapping[str, Sequence[str]]
) -> dict[str, Any]:
    """The mean over the people measured of each quantity, which has them on its last axis."""
    found: dict[str, Any] = {}
    columns = list(between.levels)
    shares = between.shares(columns)
    for name, values in people.items():
        by_group = {group: values @ own for group, own in shares.items()}
        found |= _by_group("average", name, by_group, between, groups.get(name, columns))
    return found


def _by_group(
    kind: str, name: str, values: Mapping[str, Any], between: Between, columns: Sequence[str]
) -> dict[str, Any]:
    found = {group: values[group] for group in between.shares(columns)}
    found |= {
        label: values[one] - values[other] for label, (one, other) in between.differences(columns).items()
    }
    return {f"{kind}({name}{label})": value for label, value in found.items()}
