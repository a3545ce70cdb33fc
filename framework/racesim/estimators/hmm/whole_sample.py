"""The hierarchical estimator of hidden states."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import ClassVar

import attrs
import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from racesim.arrays import Floats, Integers
from racesim.contracts import OK, Estimate, Fit, SampleFit, SampleSimulation
from racesim.errors import InputError
from racesim.estimators.hmm import options
from racesim.estimators.hmm.decoding import (
    ReadsResponses,
    fastest_first,
    unconverged,
    unfit,
    unvisited,
)
from racesim.estimators.hmm.empirical_bayes import (
    Hierarchy,
    PooledTrials,
    read_design,
    read_items,
)
from racesim.estimators.hmm.intervals import chain_estimates, state_estimates, state_targets
from racesim.estimators.hmm.recommended import TooFewTrials
from racesim.inference.priors import Z_95
from racesim.numerics.forward_backward import viterbi
from racesim.parameters import model
from racesim.trials import require_columns


@model
class HierarchicalHMM(ReadsResponses):
    """Fits a whole sample, so that people borrow each other's transitions and emissions.

    Each person has the model of `HMM`, for log RT, with parameters from a normal population. How much
    people differ, in overall pace and in each parameter, is estimated.

    states: how many everybody has, from 1 to 8.
    items: the column of items that stretch everybody's RTs; by default `item`, if present. None for none.
    covariates: columns that change the log odds of switching into the trial's state.
    tolerance: the fit ends when nobody's parameters move by more than this, in posterior SDs.
    The other options are those of `HMM`.
    """

    whole_sample: ClassVar[bool] = True

    states: int = options.whole_number(2, 1, 8)
    items: str | None = "item"
    covariates: Sequence[str] | str | None = options.column_names()
    decoding: str = options.one_of("posterior", "viterbi")
    restarts: int = options.whole_number(8, 1, 1000)
    tolerance: float = options.small_number(0.03)
    iterations: int = options.whole_number(300, 1, 1_000_000)

    def check(self, data: pd.DataFrame) -> None:
        """Raise `InputError` if these trials lack a column or hold what is no response or covariate."""
        super().check(data)
        items = [] if self.items in (None, "item") else [str(self.items)]
        require_columns(data, [*items, *(self.covariates or ())], "HierarchicalHMM")
        read_design(data, self.covariates or ())
        if "participant" in data.columns and (missing := data["participant"].isna().to_numpy()).any():
            raise InputError(f"Column 'participant' is empty in row {missing.argmax() + 1}.")

    def fit(self, data: pd.DataFrame, rng: np.random.Generator | int | None = None) -> SampleFit:
        """Fit everybody's trials. Each person's are taken in the order of their rows."""
        self.check(data)
        everybody = self._sample(data)
        unfitted = {
            participant: outcome
            for participant, rows in zip(everybody.participants, everybody.rows, strict=True)
            if (outcome := unfit(everybody.observations.part(rows)))
        }
        if len(unfitted) == len(everybody.participants):
            return SampleFit(people=unfitted, population=Fit(status=f"nobody's {self.response} varies"))
        sample = self._sample(data[~data["participant"].isin(list(unfitted))]) if unfitted else everybody
        try:
            hierarchy = Hierarchy(sample, self.states, self.restarts, np.random.default_rng(rng))
        except TooFewTrials as refusal:
            failed = Fit(status=str(refusal))
            return SampleFit(people=dict.fromkeys(everybody.participants, failed), population=failed)
        settled = hierarchy.fit(self.tolerance, self.iterations)
        statuses = [OK if done else unconverged(self.iterations) for done in settled]
        status = (
            OK if settled.all() else f"{unconverged(self.iterations)} for {(~settled).sum()} of the people"
        )

        posterior = np.concatenate([person.posterior for person in hierarchy.people])
        order = fastest_first(sample.observations, posterior)
        fits = [self._person(sample, hierarchy, number, order, own) for number, own in enumerate(statuses)]
        people: dict[Hashable, Fit] = dict(zip(sample.participants, fits, strict=True)) | unfitted
        population = attrs.evolve(self._population(sample, hierarchy, order, posterior), status=status)
        return SampleFit(
            people={name: people[name] for name in everybody.participants}, population=population
        )

    def people_truths(self, simulation: SampleSimulation) -> dict[Hashable, dict[str, float]]:
        """`time_scale` over the sample's geometric mean, since a pace that all share is in their states."""
        logs = {
            who: np.log(own.truth.values.get("time_scale", np.nan)) for who, own in simulation.people.items()
        }
        mean = np.mean(list(logs.values()))
        return {who: {"time_scale": float(np.exp(own - mean))} for who, own in logs.items()}

    def _sample(self, data: pd.DataFrame) -> PooledTrials:
        codes, participants = pd.factorize(data.get("participant", pd.Series(1, data.index)))
        data = data.iloc[np.argsort(codes, kind="stable")]
        rows = [slice(*ends) for ends in pairwise(np.cumsum([0, *np.bincount(codes)]))]
        items = read_items(data[self.items]) if self.items in data.columns else None
        design, covariates = read_design(data, self.covariates or ())
        constant = [name for name in self.covariates or () if data[name].nunique() < 2]
        return PooledTrials(
            participants.tolist(), rows, self._observe(data), design, covariates, constant, items
        )

    def _person(
        self, sample: PooledTrials, hierarchy: Hierarchy, number: int, order: Integers, status: str
    ) -> Fit:
        person, population = hierarchy.people[number], hierarchy.population
        posterior = person.posterior[:, order]
        if self.decoding == "viterbi":
            path = np.argsort(order)[viterbi(person.log_density, person.transitions, person.moves)] + 1
        else:
            path = posterior.argmax(axis=1) + 1
        mean, covariance = hierarchy.means[number], population.covariances[number]
        observations = sample.observations.part(sample.rows[number])
        usual = person.transitions[person.moves].mean(axis=0)
        targets = state_targets(observations, person.posterior, usual, 1 / person.power)
        held, slopes = person.variances([own.influence for own in targets.values()], mean, hierarchy.shares)
        estimates = _estimates(sample, hierarchy, mean, covariance, order)
        estimates |= state_estimates(targets, held + (slopes @ covariance * slopes).sum(axis=-1), order)
        pace = float(population.paces[number] * hierarchy.structure.emission.scale.spread)
        estimates |= {"time_scale": Estimate(np.exp(pace))} if sample.in_logs else {"offset": Estimate(pace)}
        estimates["dependence"] = Estimate(1 / person.power)
        return Fit(estimates=estimates, status=status, states=path, state_probabilities=posterior)

    def _population(
        self, sample: PooledTrials, hierarchy: Hierarchy, order: Integers, posterior: Floats
    ) -> Fit:
        population = hierarchy.population
        estimates = _estimates(sample, hierarchy, population.mean, population.mean_covariance, order)
        estimates |= _pooled_states(sample, hierarchy, posterior, order)
        estimates["pace_sd"] = Estimate(
            np.sqrt(population.variances[-1]) * hierarchy.structure.emission.scale.spread
        )
        if sample.items and (items := hierarchy.items):
            estimates["item_sd"] = Estimate(float(np.sqrt(items.variance)))
            for level, effect, error in zip(sample.items.levels, items.effects, items.errors, strict=True):
                estimates[f"item_effects[item={level}]"] = _with_interval(effect, error)
        notes = unvisited(posterior[:, order].argmax(axis=1) + 1, self.states)
        notes += [f"the covariate {name} does not vary, and was left out" for name in sample.constant]
        return Fit(estimates=estimates, notes=tuple(notes))


def _pooled_states(
    sample: PooledTrials, hierarchy: Hierarchy, posterior: Floats, order: Integers
) -> dict[str, Estimate]:
    """Of everybody's trials together. Their intervals take the people for a sample."""
    population, count = hierarchy.population, len(hierarchy.people)
    usual = np.mean([person.transitions[person.moves].mean(axis=0) for person in hierarchy.people], axis=0)
    targets = state_targets(sample.observations, posterior, usual)
    influences = np.array([own.influence for own in targets.values()])
    # What the people have in common is no difference among them.
    common = (influences * posterior).mean(axis=1, keepdims=True)
    among, within = np.zeros((2, len(targets), len(order)))
    through_population = np.zeros((*among.shape, len(population.mean)))
    for person, rows, mean, borrowed in zip(
        hierarchy.people, sample.rows, hierarchy.means, population.borrowed, strict=True
    ):
        held, slopes = person.variances(list(influences[:, rows]), mean, hierarchy.shares)
        among += (influences[:, rows] * person.posterior - common).sum(axis=1) ** 2
        within += held
        through_population += slopes @ borrowed
    freedom = max(count - 1, 1)
    among *= count / freedom * (stdtrit(freedom, 0.975) / Z_95) ** 2
    beyond_trials = np.maximum(among - np.array([own.variance for own in targets.values()]), 0)
    shared = (through_population @ population.mean_covariance * through_population).sum(axis=-1)
    return state_estimates(targets, beyond_trials + within + shared, order)


def _estimates(
    sample: PooledTrials, hierarchy: Hierarchy, mean: Floats, covariance: Floats, order: Integers
) -> dict[str, Estimate]:
    """The transitions at the mean covariates, and the slopes in the covariates' own units."""
    structure, labels = hierarchy.structure, np.argsort(order) + 1
    chain, errors = structure.split(mean)[-1], structure.split(np.sqrt(covariance.diagonal()))[-1]
    at_mean = np.eye(1, len(chain))
    transitions = structure.transitions(chain, at_mean)[0]
    # Their log odds are nearly linear in the parameters, so a step along each axis gives the variance.
    stepped = structure.split(mean[:, None] + np.linalg.cholesky(covariance))[-1]
    centre, moved = (
        logit(np.clip(own, 1e-15, 1 - 1e-15))
        for own in (transitions, structure.transitions(stepped, at_mean)[0])
    )
    reach = Z_95 * np.linalg.norm(moved - centre[..., None], axis=-1)
    estimates = {"states": Estimate(float(len(order)))}
    estimates |= chain_estimates(transitions, (expit(centre - reach), expit(centre + reach)), order)
    switches = labels[np.argwhere(structure.switches)].tolist()
    for row, (name, sd) in enumerate(sample.covariates.items(), start=1):
        for (i, j), slope, error in sorted(zip(switches, chain[row] / sd, errors[row] / sd, strict=True)):
            estimates[f"slope.{name}[from={i},to={j}]"] = _with_interval(slope, error)
    return estimates


def _with_interval(value: float, error: float) -> Estimate:
    return Estimate(float(value), float(value - Z_95 * error), float(value + Z_95 * error))
