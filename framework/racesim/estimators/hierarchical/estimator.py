"""Bayesian estimation of a whole sample's races."""

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import SampleFit, SampleSimulation
from racesim.errors import InputError, unknown_name
from racesim.estimators.bayes.priors import check_names, fits
from racesim.estimators.bayes.sampled import Bayes
from racesim.estimators.hierarchical.between import Between, Effects, columns_of
from racesim.estimators.hierarchical.chains import GradientChains
from racesim.estimators.hierarchical.population import PopulationModel
from racesim.estimators.hierarchical.posterior import SamplePosterior
from racesim.estimators.hierarchical.result import sample_fit
from racesim.estimators.hierarchical.sample import Sample
from racesim.estimators.hierarchical.sampling import sample
from racesim.estimators.hierarchical.targets import Targets, averages
from racesim.inference.density import Floats
from racesim.parameters import POSITIVE, model


@model
class HierarchicalBayes(Bayes):
    """The joint posterior of everybody's `Race` and of the population, as in Tanis et al.

    Over people, each free parameter follows a truncated normal distribution with a location and a scale.
    Rates do so on the probit scale. The options are those of `Bayes`, with these changes and additions:

    priors: of the locations. A 95% range stands for a truncated normal. A `Prior` also sets the scale on
        which people are normal, and its bounds hold for the people too.
    scales: by name, the mean of the exponential prior on a population's scale. The default is 1.
    groups: a column, or several, whose levels each get their own locations; or such columns by parameter.
    covariates: as `groups`, for numeric columns that shift the locations linearly.
    budget: gradients for each person.

    The population's targets are `mean(NAME)` and `sd(NAME)` in the parameter's own units, `location(NAME)`
    and `scale(NAME)`, `population(NAME)` for a derived quantity at the population's means, and
    `average(NAME)` over the people measured. Groups add `mean(NAME | group=old)`, differences such as
    `mean(NAME | group=young - old)` and the like, and covariates add `slope(NAME | age)`.

        HierarchicalBayes(race, groups="age_group", derived={"effect": Contrast({...})}).fit(trials, rng)
    """

    whole_sample: ClassVar[bool] = True

    scales: Mapping[str, float] = attrs.field(factory=dict)
    groups: Effects = ()
    covariates: Effects = ()
    budget: int = 500_000

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not isinstance(self.scales, Mapping):
            raise InputError(f"scales maps parameters to the means of their priors; got {self.scales!r}.")
        for name, mean in self.scales.items():
            POSITIVE.check(f"The prior mean of the scale of {name}", mean)
        for option in ("groups", "covariates"):
            if not isinstance(given := getattr(self, option), str | list | tuple | Mapping):
                raise InputError(f"{option} must name columns; got {given!r}.")
        if both := set(columns_of(self.groups)) & set(columns_of(self.covariates)):
            raise InputError(f"Column {both.pop()!r} cannot be among both groups and covariates.")
        families = self.model.free_families | ({"anticipation": ()} if self.likelihood == "robust" else {})
        for option, names in self._by_name.items():
            try:
                check_names(names, families)
            except InputError as error:
                raise InputError(f"In {option}: {str(error).replace(' in priors', '')}") from None

    def check(self, data: pd.DataFrame) -> None:
        """Raise `InputError` if data like these can never be fitted."""
        self._targets(Sample.of(self, data))

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | int | None = None) -> SampleFit:  # type: ignore[override]
        """Fit everybody's trials. The column `participant` tells them apart."""
        people = Sample.of(self, data)
        targets = self._targets(people)
        posterior = SamplePosterior(list(people.posteriors.values()), targets.population)
        chains = GradientChains([posterior], self.chains, np.random.default_rng(rng))
        return sample_fit(people, targets, sample(chains, targets, self.rule), self.rule)

    def derived_truths(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The user's own quantities at one person's parameters, or at a population's means."""
        if any(name.partition("[")[0] in self.model.free_families for name in values):
            return super().derived_truths(values)
        return {}

    def sample_truths(self, simulation: SampleSimulation) -> dict[str, float]:
        """The true averages over the people, and the derived quantities at the population's true means."""
        people = simulation.people
        truths = pd.DataFrame([self._with_derived(person.truth.values) for person in people.values()])
        between = self._between({name: person.trials for name, person in people.items()})
        found = averages({name: truths[name].to_numpy() for name in truths}, between, {})
        means = {
            name[len("mean(") : -1]: value
            for name, value in simulation.truth.values.items()
            if name.startswith("mean(") and " | " not in name
        }
        alike = {name: truths[name].iloc[0] for name in truths if truths[name].nunique() == 1}
        found |= {f"mean({name})": value for name, value in alike.items() if name not in means}
        return found | self._at_means(alike | means, next(iter(people.values())).trials)

    def _with_derived(self, values: Mapping[str, float]) -> dict[str, float]:
        """A quantity that needs a parameter that the generator lacks has no truth."""
        found = dict(values)
        for name, function in self.derived.items():
            try:
                found[name] = function(dict(values))
            except (KeyError, InputError):
                continue
        return found

    def _at_means(self, means: Mapping[str, float], trials: pd.DataFrame) -> dict[str, float]:
        posterior = self.posterior(trials)
        values = np.array([means.get(name, np.nan) for name in posterior.names])
        found = self._with_derived(_with_fixed(posterior, posterior.named(values)))
        return {f"population({name})": float(value) for name, value in found.items()}

    @property
    def _by_name(self) -> dict[str, Any]:
        """The options that name parameters."""
        options = {name: getattr(self, name) for name in ("priors", "scales", "groups", "covariates")}
        return {name: given for name, given in options.items() if isinstance(given, Mapping)}

    def _between(self, people: Mapping[Hashable, pd.DataFrame]) -> Between:
        return Between.of(people, self.groups, self.covariates)

    def _targets(self, people: Sample) -> Targets:
        first, between = people.first, self._between(people.trials)
        for option, names in self._by_name.items():
            for name in names:
                if not any(fits(name, entry) for entry in first.entries):
                    raise unknown_name("parameter", name, first.names, option)

        def derive(values: Floats) -> dict[str, Floats]:
            named = first.named(values)
            own = self.derived_truths(_with_fixed(first, named))
            return {name: np.broadcast_to(value, values.shape[:-1]) for name, value in (named | own).items()}

        population = PopulationModel.of(
            first.entries, self.priors, self.scales, between, self.groups, self.covariates
        )
        derive(np.array([[prior.quantile(0.5) for prior in population.priors]]))
        groups = {entry.name: columns_of(self.groups, entry) for entry in first.entries}
        return Targets(population=population, between=between, groups=groups, derive=derive)


def _with_fixed(posterior: Any, named: Mapping[str, Any]) -> dict[str, Any]:
    entries = posterior.likelihood.layout.table.entries
    return {e.name: e.value for e in entries if not e.free and not e.declaration.constant} | dict(named)
