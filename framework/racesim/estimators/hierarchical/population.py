"""The population distributions, with their priors.

A parameter is normal over people on its prior's scale, the *linked* scale, and is cut off at the prior's
bounds. A person's location is a weighted sum of *coefficients*: their group's location, and slopes.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import special

from racesim.estimators.bayes.priors import fits, priors_for
from racesim.estimators.hierarchical.between import Between, Effects, columns_of
from racesim.inference import Prior
from racesim.inference.density import Floats
from racesim.inference.truncated import FAR
from racesim.parameters.table import Entry

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def location_priors(entries: Sequence[Entry], given: Mapping[str, Any]) -> list[Prior]:
    """As for one person, but a range stands for a truncated normal, not a lognormal."""
    priors = []
    for entry, prior in zip(entries, priors_for(entries, given), strict=True):
        domain = entry.declaration.domain
        as_given = [
            own.within(domain) for name, own in given.items() if isinstance(own, Prior) and fits(name, entry)
        ]
        if prior.scale == "log" and prior not in as_given:
            low, high = np.exp(prior.mean + prior.sd * special.ndtri([0.025, 0.975])).tolist()
            prior = Prior.between(low, high).within(domain)
        priors.append(prior)
    return priors


@attrs.frozen(kw_only=True, eq=False)
class PopulationModel:
    """`weights` is people by coefficients, and `owners` has the parameter on which each coefficient acts.

    `coefficient_priors` has a row of mean, SD and bounds for each. The scales' priors are exponential.
    """

    names: list[str]
    priors: list[Prior]
    scale_means: Floats
    coefficient_names: list[str]
    coefficient_priors: Floats
    owners: NDArray[np.intp]
    weights: Floats

    @classmethod
    def of(
        cls,
        entries: Sequence[Entry],
        priors: Mapping[str, Any],
        scales: Mapping[str, float],
        between: Between,
        groups: Effects,
        covariates: Effects,
    ) -> "PopulationModel":
        chosen, rows, scale_means = location_priors(entries, priors), [], []
        for owner, (entry, prior) in enumerate(zip(entries, chosen, strict=True)):
            for cell, members in between.cells(columns_of(groups, entry)).items():
                rows.append(
                    (f"location({entry.name}{cell})", (prior.mean, prior.sd, *_bounds(prior)), owner, members)
                )
            for column in columns_of(covariates, entry):
                values = between.numbers[column].to_numpy()
                numbers = (0.0, prior.sd / (2 * values.std()), -FAR, FAR)
                rows.append((f"slope({entry.name} | {column})", numbers, owner, values - values.mean()))
            named = sorted((name for name in scales if fits(name, entry)), key=lambda name: name.count("="))
            scale_means.append(scales[named[-1]] if named else 1.0)
        names, numbers_by_row, owners, weights = zip(*rows, strict=True)
        return cls(
            names=[entry.name for entry in entries],
            priors=chosen,
            scale_means=np.array(scale_means, dtype=float),
            coefficient_names=list(names),
            coefficient_priors=np.array(numbers_by_row),
            owners=np.array(owners, dtype=np.intp),
            weights=np.column_stack(weights),
        )

    @property
    def bounds(self) -> Floats:
        """Parameters by lower and upper bound, on the linked scale."""
        return np.array([_bounds(prior) for prior in self.priors])

    def link(self, values: Floats) -> Floats:
        """Both have the parameters on their last axis."""
        return np.stack([prior.link(values[..., at]) for at, prior in enumerate(self.priors)], axis=-1)

    def unlink(self, linked: Floats) -> Floats:
        return np.stack([p.unlink(linked[..., at]) for at, p in enumerate(self.priors)], axis=-1)

    def moments(self, at: int, hypers: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """A parameter's mean and SD in its own units, in populations made up like each row of `shares`.

        `hypers` has the coefficients and then the scales on its last axis. The results have the rows there.
        """
        own = np.flatnonzero(self.owners == at)
        kinds, kind_of = np.unique(self.weights[:, own], axis=0, return_inverse=True)
        scale, mixed = hypers[..., len(self.owners) + at], np.zeros((2, *hypers.shape[:-1], len(shares)))
        for number, kind in enumerate(kinds):
            moments = _raw_moments(self.priors[at], hypers[..., own] @ kind, scale)
            mixed += np.multiply.outer(moments, shares[:, kind_of == number].sum(axis=1))
        return mixed[0], np.sqrt(np.maximum(mixed[1] - mixed[0] ** 2, 0))


def _bounds(prior: Prior) -> Floats:
    return np.clip(prior.link(prior.bounds), -FAR, FAR)


def _raw_moments(prior: Prior, location: Floats, scale: Floats) -> Floats:
    """The means of a parameter and of its square."""
    lower, upper = ((bound - location) / scale for bound in _bounds(prior))
    if prior.scale == "linear":
        sign = np.where(lower > 0, -1, 1)
        mass = math.sqrt(2 * math.pi) * np.abs(special.ndtr(sign * upper) - special.ndtr(sign * lower))
        at_lower, at_upper = np.exp(-0.5 * lower**2) / mass, np.exp(-0.5 * upper**2) / mass
        first, second = at_lower - at_upper, 1 + lower * at_lower - upper * at_upper
        return np.array(
            [location + scale * first, location**2 + scale * (2 * location * first + scale * second)]
        )
    # The square of a lognormal variable has its weight two scales further up.
    reach = 7.5 + (2 * scale if prior.scale == "log" else 0)
    start, end = (
        np.maximum(lower, np.minimum(upper, 0) - 7.5),
        np.minimum(upper, np.maximum(lower, 0) + reach),
    )
    z = start[..., None] + (end - start)[..., None] * (_NODES + 1) / 2
    weights = _WEIGHTS * np.exp(-0.5 * z**2)
    values = prior.unlink(location[..., None] + scale[..., None] * z)
    return np.array([np.average(values**power, axis=-1, weights=weights) for power in (1, 2)])
