"""Bayesian estimation of a whole sample's races, and samples from its priors."""

import multiprocessing
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, cast

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import Likelihood, SampleFit, SampleSimulation, Truth
from racesim.design import Design
from racesim.errors import InputError, unknown_name, whole_number
from racesim.estimators.bayes.priors import check_names
from racesim.estimators.bayes.sampled import Bayes
from racesim.estimators.hierarchical.chains import EvolvingChains, GradientChains
from racesim.estimators.hierarchical.cohort import Between, Cohort, Effects, columns_of
from racesim.estimators.hierarchical.joint_posterior import SamplePosterior
from racesim.estimators.hierarchical.population_model import PopulationModel, location_priors
from racesim.estimators.hierarchical.sample_fit import sample_fit
from racesim.estimators.hierarchical.targets import Targets, averages
from racesim.inference import DEMCMC, Prior
from racesim.inference.demcmc import with_larger_budget
from racesim.inference.driver import sample_until_converged
from racesim.models import Population
from racesim.models.race.layout import RaceLayout
from racesim.models.race.likelihood.base import BoundLikelihood
from racesim.models.switching.layout import SwitchingLayout
from racesim.parameters import POSITIVE, model
from racesim.parameters.values import covers

Layout = RaceLayout | SwitchingLayout


@model
class PriorSample:
    """Each data set has new locations, slopes and scales from the estimator's priors, and new people."""

    estimator: "HierarchicalBayes"
    people: int
    covariates: Mapping[str, Any] = attrs.field(factory=dict)

    def simulate(self, design: Design, rng: np.random.Generator) -> SampleSimulation:
        """The sample's truth has all the population's targets."""
        race = self.estimator.model
        known = Population(model=race, people=self.people, covariates=self.covariates).draw(design, rng)
        between = self.estimator.between({who: known.loc[[who]] for who in known.index})
        targets = self.estimator.targets(race.layout_in(design), between)
        population = targets.population.from_priors(rng)
        table = population.draw(design, rng)[targets.population.names].set_axis(known.index).join(known)
        sample = Population(model=race, table=table, covariates={name: name for name in known})
        truth = {
            str(name): float(own[0]) for name, own in targets.of_population(population.hypers[None]).items()
        }
        return attrs.evolve(sample.simulate(design, rng), truth=Truth(values=truth))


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
    correlated: whether a person's cells of one parameter share a level and an effect of each factor, and
        the runner's other parameters have slopes on that level. False gives the paper's independent
        parameters, and a bias if they are not so.
    budget: gradients for each person.
    sampler: `DEMCMC()`, in place of Hamiltonian Monte Carlo.
    threads: how many chains run at once, which has no effect on the draws. By default one for each core,
        or just one in a worker process.

    The population's targets are `mean(NAME)` and `sd(NAME)` in the parameter's own units, `location(NAME)`
    and `scale(NAME)`, `population(NAME)` for a derived quantity at the population's means, and
    `average(NAME)` over the people measured. Groups add `mean(NAME | group=old)`, differences such as
    `mean(NAME | group=young - old)` and the like, and covariates add `slope(NAME | age)`. What parameters
    have in common is in `shared(go.drift)`, `shared(go.drift | match)` and `slope(go.t0 | go.drift)`.

        HierarchicalBayes(race, groups="age_group", derived={"effect": Contrast({...})}).fit(trials, rng)
    """

    whole_sample: ClassVar[bool] = True

    scales: Mapping[str, float] = attrs.field(factory=dict)
    groups: Effects = ()
    covariates: Effects = ()
    correlated: bool = True
    budget: int = 500_000
    threads: int | None = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not isinstance(self.sampler, DEMCMC | None):
            raise InputError(f"The sampler of a hierarchical fit is DEMCMC() or None; got {self.sampler!r}.")
        if self.threads is not None:
            vars(self)["threads"] = whole_number("threads", self.threads, 1, 10_000)
        if not isinstance(self.scales, Mapping):
            raise InputError(f"scales maps parameters to the means of their priors; got {self.scales!r}.")
        for name, mean in self.scales.items():
            POSITIVE.check(f"The prior mean of the scale of {name}", mean)
        for option, given in {"groups": self.groups, "covariates": self.covariates}.items():
            if not isinstance(given, str | list | tuple | Mapping):
                raise InputError(f"{option} must name columns; got {given!r}.")
        if both := set(columns_of(self.groups)) & set(columns_of(self.covariates)):
            raise InputError(f"Column {both.pop()!r} cannot be among both groups and covariates.")
        families = self.model.free_families(self.likelihood)
        for option, names in self._by_name.items():
            check_names(names, families, option)

    def check(self, data: pd.DataFrame) -> None:
        """Raise `InputError` if data like these can never be fitted."""
        self._targets(Cohort.of(self, data))

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | int | None = None) -> SampleFit:  # type: ignore[override]
        """Fit everybody's trials. The column `participant` tells them apart."""
        people, rng = Cohort.of(self, data), np.random.default_rng(rng)
        targets, count = self._targets(people), len(people.posteriors)
        posteriors = [SamplePosterior(list(people.posteriors.values()), targets.population)]
        rule = attrs.evolve(self.rule(), budget=self.budget * count)
        if isinstance(self.sampler, DEMCMC):
            chains = EvolvingChains(posteriors[0], targets, self.sampler, self.ess, rng)
            samples = sample_until_converged(chains, with_larger_budget(rule))
        else:
            for _ in range(1, self._threads):
                copies = Cohort.of(self, data).posteriors
                posteriors.append(SamplePosterior(list(copies.values()), targets.population))
            samples = sample_until_converged(
                GradientChains(posteriors, targets, self.chains, self.ess, rng), rule
            )
        return sample_fit(
            people, targets, attrs.evolve(samples, evaluations=samples.evaluations // count), rule
        )

    def prior_population(  # type: ignore[override]
        self, design: Design, people: int = 18, covariates: Mapping[str, Any] | None = None
    ) -> PriorSample:
        """A generator whose population comes from the priors, a new one each time.

        covariates: the columns that `groups` and `covariates` name, given as to a `Population`.
        """
        self.model.layout_in(design)
        return PriorSample(estimator=self, people=people, covariates=covariates or {})

    def priors_in(self, design: Design) -> dict[str, Prior]:
        """The prior of each location in a design."""
        entries = self.model.layout_in(design).table.free
        return dict(
            zip((entry.name for entry in entries), location_priors(entries, self.priors), strict=True)
        )

    def derived_truths(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The user's own quantities at some true values, except those that need a value that is missing."""
        found = {}
        for name, function in self.derived.items():
            with suppress(KeyError, InputError):
                found[name] = function(dict(values))
        return found

    def sample_truths(self, simulation: SampleSimulation) -> dict[str, float]:
        """The true averages over the people, and the derived quantities at the population's true means."""
        people, known = simulation.people.values(), simulation.truth.values
        truths = pd.DataFrame(
            [{**own.truth.values, **self.derived_truths(own.truth.values)} for own in people]
        )
        between = self.between({name: own.trials for name, own in simulation.people.items()})
        by_target = averages({name: truths[name].to_numpy() for name in truths}, between, {})
        found = {str(name): value for name, value in by_target.items()}
        # A parameter that the generator does not vary has its one value as its mean.
        found |= {f"mean({name})": truths[name].iloc[0] for name in truths if truths[name].nunique() == 1}
        found |= known
        likelihoods = Cohort.of(self, simulation.trials).likelihoods
        layout = cast(BoundLikelihood, likelihoods[0]).layout
        means = [found.get(f"mean({entry.name})", np.nan) for entry in layout.table.free]
        with np.errstate(all="ignore"):
            at_means = self._derive(layout, likelihoods, np.array([means]))
        return {f"population({name})": float(value[0]) for name, value in at_means.items()} | found

    def between(self, people: Mapping[Hashable, pd.DataFrame]) -> Between:
        """The groups and covariates in each person's trials."""
        return Between.of(people, self.groups, self.covariates)

    def targets(self, layout: Layout, between: Between, people: Sequence[Likelihood] = ()) -> Targets:
        """The population model for a race's layout, and what is reported of it."""
        entries = layout.table.free
        population = PopulationModel.of(
            entries, self.priors, self.scales, between, self.groups, self.covariates, self.correlated
        )
        return Targets(
            population=population,
            between=between,
            derive=partial(self._derive, layout, people),
            groups_of={entry.name: columns_of(self.groups, entry) for entry in entries},
        )

    def _derive(
        self, layout: Layout, people: Sequence[Likelihood], values: Floats, by_person: bool = False
    ) -> dict[str, Floats]:
        """The free parameters, which `values` has on its last axis, and all that is derived from them.

        A stop runner that follows the trials is taken over each person's own, and else over everybody's.
        """
        every = layout.table.completed(values)
        derived = layout.derived(every)
        if layout.stop_columns and people:
            each = [own.derived(values[..., at, :] if by_person else values) for at, own in enumerate(people)]
            derived = {name: np.stack([own[name] for own in each], axis=-1) for name in derived}
            if not by_person:
                derived = {name: np.nanmean(own, axis=-1) for name, own in derived.items()}
        known = {own.name: every[..., layout.table.positions[own.name]] for own in layout.table.named}
        for name in self.derived.keys() & (known | derived).keys():
            raise InputError(f"The name {name} is taken, so a derived quantity cannot have it.")
        derived |= super().derived_truths(known | derived)
        found = {entry.name: known[entry.name] for entry in layout.table.free} | derived
        return {name: np.broadcast_to(own, values.shape[:-1]) for name, own in found.items()}

    @property
    def _by_name(self) -> dict[str, Any]:
        """The options that name parameters."""
        options = {
            "priors": self.priors,
            "scales": self.scales,
            "groups": self.groups,
            "covariates": self.covariates,
        }
        return {name: given for name, given in options.items() if isinstance(given, Mapping)}

    @property
    def _threads(self) -> int:
        """A study's workers fill the cores already."""
        from loky import cpu_count

        return min(self.chains, self.threads or (1 if multiprocessing.parent_process() else cpu_count()))

    def _targets(self, people: Cohort) -> Targets:
        first = people.first
        for option, names in self._by_name.items():
            for name in names:
                if not any(covers(name, entry.name) for entry in first.entries):
                    raise unknown_name("parameter", name, first.names, option)
        if isinstance(self.sampler, DEMCMC):
            self.sampler.chains_for(len(first.names))
        return self.targets(first.likelihood.layout, self.between(people.trials), people.likelihoods)
