"""Empirical Bayes: people's posteriors, the population and the items, each improved in turn."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats, Integers
from racesim.errors import InputError
from racesim.estimators.hmm.emissions.skewed import Skewed
from racesim.estimators.hmm.person_likelihood import TYPICAL_PACE_SD, PersonLikelihood, Structure
from racesim.estimators.hmm.recommended import HMM
from racesim.estimators.hmm.series import Category, ResponseSeries, finite_column, without_outliers
from racesim.estimators.hmm.state_count import dependence, trials_to_tell_apart

MOST_SLOPES = 20


@attrs.frozen
class PooledTrials:
    """`rows` has each participant's stretch of the observations.

    `design` has a 1 and the standardised covariates for each trial, and `covariates` their SDs by name.
    """

    participants: list[Hashable]
    rows: list[slice]
    observations: ResponseSeries
    design: Floats
    covariates: dict[str, float]
    constant: list[str]  # the covariates that are left out
    items: Category | None

    @property
    def in_logs(self) -> bool:
        """People and items stretch RTs, and shift any other response."""
        return self.observations.name == "rt"


def read_design(data: pd.DataFrame, names: Sequence[str]) -> tuple[Floats, dict[str, float]]:
    """A column of text gives a 0/1 covariate for each level but the first."""
    columns: dict[str, Floats] = {}
    for name in names:
        column = data[name]
        if column.isna().any():
            raise InputError(
                f"The covariate {name!r} is empty in row {column.isna().to_numpy().argmax() + 1}."
            )
        if pd.to_numeric(pd.Series(column.unique()).astype(object), errors="coerce").notna().any():
            columns[name] = finite_column(data, name)
        else:
            codes, levels = pd.factorize(column, sort=True)
            for code, level in enumerate(levels[1 : MOST_SLOPES + 2], start=1):
                columns[f"{name}.{level}"] = (codes == code) * 1.0
        if len(columns) > MOST_SLOPES:
            raise InputError(f"With {name!r} the covariates have more than the {MOST_SLOPES} slopes allowed.")
    varying = {name: values for name, values in columns.items() if len(values) and np.ptp(values) > 0}
    design = np.column_stack([np.ones(len(data)), *((x - x.mean()) / x.std() for x in varying.values())])
    return design, {name: float(values.std()) for name, values in varying.items()}


def read_items(column: pd.Series) -> Category | None:
    codes, levels = pd.factorize(column)
    if len(levels) < 2:
        return None
    return Category(str(column.name), codes.astype(np.int64), tuple(levels.tolist()))


_POPULATION_ROUNDS = 4
_MOST_GROWTH = 1.3
_MOST_TYPICAL_SDS = 5.0


def next_variance(variance: Floats, squares: Floats, information: Floats, typical_sd: Floats) -> Floats:
    """A step towards the most probable variance of some random effects, under a Rayleigh prior on their SD.

    `squares` and `information` are the sums, over the effects, of the marginal likelihood's squared score
    and of its curvature. The prior keeps the variance off 0, and near the typical one where data are few.
    """
    most = np.minimum(_MOST_GROWTH * variance, (_MOST_TYPICAL_SDS * typical_sd) ** 2)
    return np.minimum((variance * squares + 1) / (information + typical_sd**-2.0), most)


class NormalPopulation:
    """People differ in each parameter on its own, and in their pace, which moves all states together."""

    def __init__(self, structure: Structure, mean: Floats) -> None:
        self.structure, self.mean = structure, mean
        self.directions = np.column_stack([np.eye(len(mean)), structure.pace])
        self.typical_sd = np.append(structure.typical_sd, TYPICAL_PACE_SD)
        self.variances = (self.typical_sd / 2) ** 2

    def update(self, linear: Floats, precisions: Floats) -> tuple[Floats, Floats]:
        """Fit the population to the people's sites, and return their posterior means and covariances."""
        prior_precision = self.structure.prior_sd**-2.0
        for remaining in reversed(range(_POPULATION_ROUNDS)):
            covariance = self.directions * self.variances @ self.directions.T
            shrinking = np.linalg.inv(np.eye(len(covariance)) + precisions @ covariance)
            marginal, shrunk = shrinking @ precisions, (shrinking @ linear[..., None])[..., 0]
            self.mean_covariance = np.linalg.inv(marginal.sum(axis=0) + np.diag(prior_precision))
            self.mean = self.mean_covariance @ (
                shrunk.sum(axis=0) + prior_precision * self.structure.prior_mean
            )
            scores = shrunk - marginal @ self.mean
            if remaining:
                # Less what the mean's own estimation takes up, as in restricted maximum likelihood.
                curvature = (marginal - marginal @ self.mean_covariance @ marginal).sum(axis=0)
                information = (self.directions * (curvature @ self.directions)).sum(axis=0)
                squares = ((scores @ self.directions) ** 2).sum(axis=0)
                self.variances = next_variance(self.variances, squares, information, self.typical_sd)
        self.paces = self.variances[-1] * scores @ self.structure.pace
        within = covariance @ shrinking
        # `borrowed` is how people's means move with the population's.
        self.borrowed = shrinking.swapaxes(1, 2)
        self.covariances = within + self.borrowed @ self.mean_covariance @ shrinking
        return self.mean + scores @ covariance, within


_ITEM_ROUNDS = 5


class Items:
    """Random effects of items. `codes` has each observed trial's item, or -1."""

    def __init__(self, codes: Integers, count: int, typical_sd: float) -> None:
        self.known, self.codes, self.count = codes >= 0, np.maximum(codes, 0), count
        self.typical_sd = np.array(typical_sd)
        self.variance = self.typical_sd**2
        self.shifts = np.zeros(len(codes))

    def update(self, scores: Floats, information: Floats) -> None:
        """A step of Fisher scoring, from each trial's score and expected curvature at the present shifts."""
        information = information * self.known
        of_trials = information * self.shifts + scores * self.known
        linear, precision = (np.bincount(self.codes, terms, self.count) for terms in (of_trials, information))
        for _ in range(_ITEM_ROUNDS):
            shrinking = 1 / (1 + precision * self.variance)
            squares = np.sum((shrinking * linear) ** 2)
            self.variance = next_variance(self.variance, squares, shrinking @ precision, self.typical_sd)
        precision = precision + 1 / self.variance
        self.effects, self.errors = linear / precision, precision**-0.5
        # A trial is shifted by what the item's other trials say: its own would draw it into some state.
        others = (linear[self.codes] - of_trials) / (precision[self.codes] - information)
        self.shifts = (others - others.mean()) * self.known


# In posterior SDs: the longest step, and the one below which states are settled enough to measure drift.
_LONGEST_STEP, _ROUGHLY = 3.0, 0.3
_ROUGH_ITERATIONS = 20


class Hierarchy:
    """Starts from one model of everybody's trials, each person's taken about their own mean."""

    def __init__(self, sample: PooledTrials, states: int, restarts: int, rng: np.random.Generator) -> None:
        kept = [sample.observations.part(rows).without_heaps().values for rows in sample.rows]
        everybody = attrs.evolve(sample.observations, values=np.concatenate(kept)).unrounded()
        self.values = np.log(everybody.observed) if sample.in_logs else everybody.observed
        counts = [everybody.present[rows].sum() for rows in sample.rows]
        self.spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *counts]))]
        usual = [without_outliers(self.values[span]) for span in self.spans]
        offsets = np.array([values.mean() for values in usual])
        centred = self.values - np.repeat(offsets - offsets.mean(), counts)
        self.items = None
        if sample.items:
            residuals = np.concatenate(usual) - np.repeat(offsets, counts)
            codes = sample.items.codes[everybody.present]
            self.items = Items(codes, len(sample.items.levels), typical_sd=residuals.std() / 2)
            self.items.update(residuals / residuals.var(), np.full(len(residuals), 1 / residuals.var()))
            centred -= self.items.shifts

        emission, alike = Skewed(centred), everybody.values.copy()
        alike[everybody.present] = centred
        pooled = attrs.evolve(everybody, values=alike)
        solution = next(HMM(restarts=restarts).search(pooled, emission, [states], rng))
        levels = [len(category.levels) for category in everybody.categories]
        self.structure = structure = Structure(emission, states, levels, len(sample.covariates))
        self.population = NormalPopulation(structure, structure.from_solution(solution))
        self.people = [
            PersonLikelihood(structure, everybody.part(rows), self._values(span), sample.design[rows])
            for rows, span in zip(sample.rows, self.spans, strict=True)
        ]
        self.means = (
            self.population.mean + np.outer(offsets - offsets.mean(), structure.pace) / emission.scale.spread
        )
        self.roots = np.tile(np.diag(structure.typical_sd / 4), (len(self.people), 1, 1))
        self.shares = solution.posterior.mean(axis=0)

    def fit(self, tolerance: float, iterations: int) -> Booleans:
        """For each person, whether no parameter moved by more than `tolerance` posterior SDs in the end."""
        self._iterate(_ROUGHLY, min(iterations, _ROUGH_ITERATIONS))
        if self.structure.states > 1:
            for person in self.people:
                run = trials_to_tell_apart(
                    person.posterior, person.log_density, person.transitions[person.moves].mean(axis=0)
                )
                person.power = 1 / dependence(person.observations, person.posterior, run)
        return self._iterate(tolerance, iterations)

    def _iterate(self, tolerance: float, iterations: int) -> Booleans:
        linear, precisions = np.zeros_like(self.means), np.zeros_like(self.roots)
        rates, last = np.ones(len(self.people)), np.zeros_like(self.means)
        for _ in range(iterations):
            for number, person in enumerate(self.people):
                site = person.approximate(self.means[number], self.roots[number], self.shares)
                linear[number] += rates[number] * (site.linear - linear[number])
                precisions[number] += rates[number] * (site.precision - precisions[number])
            self.shares = np.mean([person.posterior.mean(axis=0) for person in self.people], axis=0)
            if self.items:
                self._update_items(self.items)
            means, covariances = self.population.update(linear, precisions)
            self.roots = np.linalg.cholesky(covariances)
            steps = means - self.means
            whitened = np.linalg.solve(self.roots, steps[..., None])[..., 0]
            lengths = np.abs(whitened).max(axis=1)
            self.means += steps / np.maximum(lengths / _LONGEST_STEP, 1)[:, None]
            if (settled := lengths / rates < tolerance).all():
                break
            # A person whose steps swing back and forth is updated more gently.
            swung = (whitened * last).sum(axis=1) < -0.3 * (last * last).sum(axis=1)
            rates, last = np.clip(np.where(swung, 0.5, 1.1) * rates, 0.1, 1), whitened
        return settled

    def _update_items(self, items: Items) -> None:
        scores = [person.shift_scores(mean) for person, mean in zip(self.people, self.means, strict=True)]
        information = [np.full(len(own), np.mean(own * own)) for own in scores]
        items.update(np.concatenate(scores), np.concatenate(information))
        for person, span in zip(self.people, self.spans, strict=True):
            person.values = self._values(span)

    def _values(self, span: slice) -> Floats:
        return self.values[span] - (self.items.shifts[span] if self.items else 0.0)
