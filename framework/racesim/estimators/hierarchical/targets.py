"""The targets of a hierarchical fit, from the parameters of the population and of the people."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from racesim.estimators.hierarchical.between import Between
from racesim.estimators.hierarchical.population import PopulationModel
from racesim.inference.density import Floats


@attrs.frozen(kw_only=True, eq=False)
class Targets:
    """`derive` adds the derived quantities to values that have the parameters on their last axis.

    `groups` has the columns that act on each parameter.
    """

    population: PopulationModel
    between: Between
    groups: Mapping[str, Sequence[str]]
    derive: Callable[[Floats], dict[str, Floats]]

    def of_people(self, linked: Floats) -> dict[str, Floats]:
        """Each has the people on its last axis."""
        return self.derive(self.population.unlink(linked))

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
            found |= _by_group(kind, name, by_group, self.between, self.groups.get(name, columns))
        found |= {f"sd({name})": sd[..., 0] for name, sd in zip(model.names, sds, strict=True)}
        names = [*model.coefficient_names, *(f"scale({name})" for name in model.names)]
        return found | dict(zip(names, np.moveaxis(hypers, -1, 0), strict=True))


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
