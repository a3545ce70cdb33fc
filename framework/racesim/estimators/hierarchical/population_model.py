"""The population distributions, with their priors.

A parameter is normal over people on its prior's scale, the *linked* scale, and is cut off at the prior's
bounds. A person's location is a weighted sum of *coefficients*, which are their group's location and
slopes, plus the *random effects* that they have in common with the parameter's other cells.

Somebody who is cautious in one cell is cautious in the others. A population of independent cells counts
that once for each cell, and so shrinks the people too hard, at the cost of the parameters that trade off.
The same holds, more mildly, between the parameters of one runner.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import helmert

from racesim.arrays import Floats, Integers
from racesim.estimators.bayes.priors import priors_for
from racesim.estimators.hierarchical.cohort import Between, Effects, columns_of
from racesim.inference import Prior
from racesim.inference.truncated import FAR
from racesim.numerics.scaled import NORMAL_PEAK
from racesim.parameters.table import Entry
from racesim.parameters.values import closest_cover, covers


class TargetName(NamedTuple):
    """A population's target, such as `mean(go.t0 | group=old)`, and the parameter or family that it is of."""

    kind: str
    subject: str
    qualifier: str = ""

    def __str__(self) -> str:
        return f"{self.kind}({self.subject}{self.qualifier})"


class RandomEffect(NamedTuple):
    """Normal variables of each person, with one scale, that add to the locations of some cells.

    `loadings` is parameters by variables. The effect's SD in each of its cells is the scale, whose prior
    has the mean of the cells' own, or `widest` if that is less.
    """

    name: TargetName
    loadings: Floats
    widest: float


class CrossLoading(NamedTuple):
    """A slope on the random intercept `effect`, for the cells of another parameter, where `cells` is 1."""

    name: TargetName
    effect: int
    cells: Floats
    prior_sd: float


def random_effects(
    entries: Sequence[Entry], priors: Sequence[Prior]
) -> tuple[list[RandomEffect], list[CrossLoading]]:
    """For each parameter with several cells, a random intercept, and an effect of each factor across cells.

    Those of the same go runner's parameters that come later, or have no intercept, load on the intercept too.
    """
    families, sds = _families(entries, priors), np.array([prior.sd for prior in priors])
    waiting, effects, crossing = dict(families), list[RandomEffect](), []
    for (family, scale), members in families.items():
        if len(members) == 1:
            continue
        del waiting[family, scale]
        first, prior_sd = entries[members[0]], sds[members].mean()
        for (other, other_scale), cells in waiting.items():
            if first.owner and not first.stopping and entries[cells[0]].owner == first.owner:
                name = TargetName("slope", other, f"{other_scale} | {family}{scale}")
                marked = np.isin(range(len(entries)), cells).astype(float)
                crossing.append(CrossLoading(name, len(effects), marked, sds[cells].mean() / prior_sd))
        # Stop trials say so little that a vaguer intercept would stray to where the runner sits on its bound.
        widest = prior_sd / 2 if first.owner and first.stopping else np.inf
        for label, own in _patterns([entries[at] for at in members]):
            loadings = np.zeros((len(entries), own.shape[1]))
            loadings[members] = own
            effects.append(RandomEffect(TargetName("shared", family, scale + label), loadings, widest))
    return effects, crossing


def _families(entries: Sequence[Entry], priors: Sequence[Prior]) -> dict[tuple[str, str], list[int]]:
    """Each parameter's cells. Those whose priors are on different scales are kept apart, by a qualifier."""
    scales, families = defaultdict(set), defaultdict(list)
    for entry, prior in zip(entries, priors, strict=True):
        scales[entry.family].add(prior.scale)
    for at, (entry, prior) in enumerate(zip(entries, priors, strict=True)):
        families[entry.family, f" | {prior.scale}" if len(scales[entry.family]) > 1 else ""].append(at)
    return families


def _patterns(cells: Sequence[Entry]) -> Iterator[tuple[str, Floats]]:
    yield "", np.ones((len(cells), 1))
    for factor in cells[0].cell:
        own = [entry.cell[factor] for entry in cells]
        levels = list(dict.fromkeys(own))
        # With a level for each cell, the effect would be the cells' own variation over again.
        if 1 < (count := len(levels)) < len(cells):
            contrasts = helmert(count).T * np.sqrt(count / (count - 1))
            yield f" | {factor}", contrasts[[levels.index(level) for level in own]]


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)
_EFFECT_NODES, _EFFECT_WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


def location_priors(entries: Sequence[Entry], given: Mapping[str, Any]) -> list[Prior]:
    """As for one person, but a range stands for a truncated normal, not a lognormal."""
    priors = []
    for entry, prior in zip(entries, priors_for(entries, given), strict=True):
        domain = entry.declaration.domain
        as_given = [
            own.within(domain)
            for name, own in given.items()
            if isinstance(own, Prior) and covers(name, entry.name)
        ]
        if prior.scale == "log" and prior not in as_given:
            low, high = np.exp(prior.mean + prior.sd * special.ndtri([0.025, 0.975])).tolist()
            prior = Prior.between(low, high).within(domain)
        priors.append(prior.as_normal())
    return priors


@attrs.frozen(kw_only=True, eq=False)
class PopulationModel:
    """`weights` is people by coefficients, and `owners` has the parameter on which each coefficient acts.

    The last coefficients are the `cross_loadings`. They have no weights, and belong to their intercepts.

    `coefficient_priors` has a row of mean, SD and bounds for each. The scales' priors are exponential;
    `scale_means` has the parameters' and then the effects'.
    """

    names: list[str]
    priors: list[Prior]
    effects: list[RandomEffect]
    cross_loadings: list[CrossLoading]
    scale_means: Floats
    coefficient_names: list[TargetName]
    coefficient_priors: Floats
    owners: Integers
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
        correlated: bool,
    ) -> "PopulationModel":
        chosen, rows, scale_means = location_priors(entries, priors), [], []
        for owner, (entry, prior) in enumerate(zip(entries, chosen, strict=True)):
            for cell, members in between.cells(columns_of(groups, entry)).items():
                numbers = (prior.mean, prior.sd, *_bounds(prior))
                rows.append((TargetName("location", entry.name, cell), numbers, owner, members))
            for column in columns_of(covariates, entry):
                values = between.numbers[column].to_numpy()
                numbers = (0.0, prior.sd / (2 * values.std()), -FAR, FAR)
                rows.append(
                    (TargetName("slope", entry.name, f" | {column}"), numbers, owner, values - values.mean())
                )
            scale_means.append(scales.get(closest_cover(scales, entry.name) or "", 1.0))
        effects, crossing = random_effects(entries, chosen) if correlated else ([], [])
        for cross in crossing:
            owner = len(entries) + sum(effect.loadings.shape[1] for effect in effects[: cross.effect])
            rows.append((cross.name, (0.0, cross.prior_sd, -FAR, FAR), owner, 0 * rows[0][3]))
        scale_means += [
            min(np.average(scale_means, weights=own.loadings.any(axis=1)), own.widest) for own in effects
        ]
        names, numbers_by_row, owners, weights = zip(*rows, strict=True)
        return cls(
            names=[entry.name for entry in entries],
            priors=chosen,
            effects=effects,
            cross_loadings=crossing,
            scale_means=np.array(scale_means, dtype=float),
            coefficient_names=list(names),
            coefficient_priors=np.array(numbers_by_row),
            owners=np.array(owners, dtype=np.intp),
            weights=np.column_stack(weights),
        )

    @property
    def bounds(self) -> Floats:
        """A person's variables by lower and upper bound, on the linked scale."""
        return np.array([*map(_bounds, self.priors), *[(-FAR, FAR)] * self.fixed_loadings.shape[1]])

    @property
    def fixed_loadings(self) -> Floats:
        """Parameters by the variables of all the random effects, without the cross-loadings."""
        return np.hstack([np.empty((len(self.names), 0)), *(effect.loadings for effect in self.effects)])

    @property
    def cross_loaded(self) -> Floats:
        """Cross-loadings by parameters."""
        return np.array([cross.cells for cross in self.cross_loadings]).reshape(-1, len(self.names))

    def loadings(self, coefficients: Floats) -> Floats:
        """All the loadings, at these values of the coefficients."""
        loadings, first = self.fixed_loadings, len(self.owners) - len(self.cross_loadings)
        for at, cross in enumerate(self.cross_loadings, first):
            loadings[:, self.owners[at] - len(self.names)] += coefficients[at] * cross.cells
        return loadings

    @property
    def scale_of(self) -> Integers:
        """Which scale each of a person's variables has."""
        counts = [1] * len(self.names) + [effect.loadings.shape[1] for effect in self.effects]
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def hyperparameters(self) -> list[TargetName]:
        scales = [TargetName("scale", name) for name in self.names]
        return [*self.coefficient_names, *scales, *(effect.name for effect in self.effects)]

    def from_priors(self, rng: np.random.Generator) -> "NormalPeople":
        """One population of the many that the priors allow."""
        coefficients = _truncated_normal(*self.coefficient_priors.T).rvs(random_state=rng)
        return NormalPeople(self, np.append(coefficients, rng.exponential(self.scale_means)))

    def covariance_root(self, scales: Floats) -> Floats:
        """A square root of the parameters' covariance at these scales, but for truncation."""
        loadings = np.hstack([np.eye(len(self.names)), self.fixed_loadings]) * scales[self.scale_of]
        return np.linalg.qr(loadings.T).R.T

    def link(self, values: Floats) -> Floats:
        """Both have the parameters on their last axis."""
        return np.stack([prior.link(values[..., at]) for at, prior in enumerate(self.priors)], axis=-1)

    def unlink(self, linked: Floats) -> Floats:
        """Effects that follow the parameters are left out."""
        return np.stack([p.unlink(linked[..., at]) for at, p in enumerate(self.priors)], axis=-1)

    def moments(self, at: int, hypers: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """A parameter's mean and SD in its own units, in populations made up like each row of `shares`.

        `hypers` has the coefficients and then the scales on its last axis. The results have the rows there.
        """
        own = np.flatnonzero(self.owners == at)
        kinds, kind_of = np.unique(self.weights[:, own], axis=0, return_inverse=True)
        scale, mixed = hypers[..., len(self.owners) + at], np.zeros((2, *hypers.shape[:-1], len(shares)))
        shifts, weights = np.zeros(1), np.ones(1)
        if spreads := self._shared_spreads(at, hypers):
            shared = np.linalg.norm(spreads, axis=0)[..., None]
            shifts, weights = shared * _EFFECT_NODES, _EFFECT_WEIGHTS / _EFFECT_WEIGHTS.sum()
        for number, kind in enumerate(kinds):
            locations = (hypers[..., own] @ kind)[..., None] + shifts
            moments = _raw_moments(self.priors[at], locations, scale[..., None]) @ weights
            mixed += np.multiply.outer(moments, shares[:, kind_of == number].sum(axis=1))
        return mixed[0], np.sqrt(np.maximum(mixed[1] - mixed[0] ** 2, 0))

    def _shared_spreads(self, at: int, hypers: Floats) -> list[Floats]:
        """The SD, give or take its sign, that each random effect adds to a parameter's location."""
        scales = np.moveaxis(hypers, -1, 0)[len(self.owners) + len(self.names) :]
        found = [
            scale for scale, effect in zip(scales, self.effects, strict=True) if effect.loadings[at].any()
        ]
        crossing = enumerate(self.cross_loadings, len(self.owners) - len(self.cross_loadings))
        return found + [hypers[..., slope] * scales[own.effect] for slope, own in crossing if own.cells[at]]


@attrs.frozen(eq=False)
class NormalPeople:
    """The `People` of a population model at some hyperparameters: the density that the sampler compiles.

    A table has the model's people in order, with a column for each parameter and then each random effect.
    """

    model: PopulationModel
    hypers: Floats

    def draw(self, design: Any, rng: np.random.Generator) -> pd.DataFrame:
        """The model has the design's cells already."""
        model, size = self.model, len(self.model.names)
        effects = rng.normal(0, self._scales[size:], (len(model.weights), len(self._scales) - size))
        values = model.unlink(self._given(effects).rvs(random_state=rng))
        return pd.DataFrame(np.hstack([values, effects]), columns=self._columns)

    def log_density(self, people: pd.DataFrame) -> Floats:
        """In the parameters' own units."""
        model, size = self.model, len(self.model.names)
        values, effects = np.hsplit(people[self._columns].to_numpy(dtype=float), [size])
        linked, standard = model.link(values), effects / self._scales[size:]
        jacobians = [
            prior.log_link_derivative(own) for prior, own in zip(model.priors, linked.T, strict=True)
        ]
        of_effects = np.log(NORMAL_PEAK / self._scales[size:]) - 0.5 * standard**2
        return self._given(effects).logpdf(linked).sum(axis=1) + sum(jacobians) + of_effects.sum(axis=1)

    @property
    def _columns(self) -> list[str]:
        effects = [f"{own.name}[{at}]" for own in self.model.effects for at in range(own.loadings.shape[1])]
        return [*self.model.names, *effects]

    @property
    def _scales(self) -> Floats:
        return self.hypers[len(self.model.owners) + self.model.scale_of]

    def _given(self, effects: Floats) -> Any:
        """The distribution of the linked parameters of people with these random effects."""
        model, size = self.model, len(self.model.names)
        coefficients = self.hypers[: len(model.owners)]
        locations = model.weights * coefficients @ np.eye(len(self._scales), size)[model.owners]
        locations += effects @ model.loadings(coefficients).T
        return _truncated_normal(locations, self._scales[:size], *model.bounds[:size].T)


def _truncated_normal(mean: Floats, sd: Floats, lower: Floats, upper: Floats) -> Any:
    from scipy.stats import truncnorm

    return truncnorm((lower - mean) / sd, (upper - mean) / sd, mean, sd)


def _bounds(prior: Prior) -> Floats:
    return np.clip(prior.link(prior.bounds), -FAR, FAR)


def _raw_moments(prior: Prior, location: Floats, scale: Floats) -> Floats:
    """The means of a parameter and of its square."""
    lower, upper = ((bound - location) / scale for bound in _bounds(prior))
    if prior.scale == "linear":
        low, high = special.log_ndtr(np.where(lower > 0, [-upper, -lower], [lower, upper]))
        log_mass = high + np.log(-np.expm1(low - high)) - np.log(NORMAL_PEAK)
        at_lower, at_upper = np.exp(-0.5 * lower**2 - log_mass), np.exp(-0.5 * upper**2 - log_mass)
        first, second = at_lower - at_upper, 1 + lower * at_lower - upper * at_upper
        return np.array(
            [location + scale * first, location**2 + scale * (2 * location * first + scale * second)]
        )
    # The square of a lognormal variable has its weight two scales further up.
    reach = 7.5 + (2 * scale if prior.scale == "log" else 0)
    start = np.maximum(lower, np.minimum(upper, 0) - 7.5)
    end = np.minimum(upper, np.maximum(lower, 0) + reach)
    z = start[..., None] + (end - start)[..., None] * (_NODES + 1) / 2
    weights = _WEIGHTS * special.softmax(-0.5 * z**2, axis=-1)
    values = prior.unlink(location[..., None] + scale[..., None] * z)
    return np.array([np.average(values**power, axis=-1, weights=weights) for power in (1, 2)])
