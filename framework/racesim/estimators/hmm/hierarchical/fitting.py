"""Empirical Bayes: people's posteriors, the population and the items, each improved in turn."""

from itertools import pairwise

import attrs
import numpy as np

from racesim.arrays import Booleans, Floats
from racesim.estimators.hmm.dependence import dependence, telling_run
from racesim.estimators.hmm.emissions.skewed import Skewed
from racesim.estimators.hmm.hierarchical.items import Items
from racesim.estimators.hmm.hierarchical.person import Person
from racesim.estimators.hmm.hierarchical.pool import Pool
from racesim.estimators.hmm.hierarchical.sample import Sample
from racesim.estimators.hmm.hierarchical.structure import Structure
from racesim.estimators.hmm.observations import without_outliers
from racesim.estimators.hmm.recommended import HMM

# In posterior SDs: the longest step, and the one below which states are settled enough to measure drift.
_LONGEST_STEP, _ROUGHLY = 3.0, 0.3
_ROUGH_ITERATIONS = 20


class TooFewTrials(Exception):
    """The sample cannot support so many states."""


class Hierarchy:
    """Starts from one model of everybody's trials, each person's taken about their own mean."""

    def __init__(self, sample: Sample, states: int, restarts: int, rng: np.random.Generator) -> None:
        everybody = sample.observations.unrounded()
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
        solution, notes = HMM(states=states, restarts=restarts).search(
            attrs.evolve(everybody, values=alike), emission, rng
        )
        if solution is None:
            raise TooFewTrials(notes[0])
        levels = [len(category.levels) for category in everybody.categories]
        self.structure = structure = Structure(emission, states, levels, len(sample.covariates))
        self.pool = Pool(structure, structure.from_solution(solution))
        self.people = [
            Person(structure, everybody.part(rows), self._values(span), sample.design[rows])
            for rows, span in zip(sample.rows, self.spans, strict=True)
        ]
        self.means = (
            self.pool.mean + np.outer(offsets - offsets.mean(), structure.pace) / emission.scale.spread
        )
        self.roots = np.tile(np.diag(structure.typical_sd / 4), (len(self.people), 1, 1))
        self.shares = solution.posterior.mean(axis=0)

    def fit(self, tolerance: float, iterations: int) -> Booleans:
        """For each person, whether no parameter moved by more than `tolerance` posterior SDs in the end."""
        self._iterate(_ROUGHLY, min(iterations, _ROUGH_ITERATIONS))
        if self.structure.states > 1:
            for person in self.people:
                run = telling_run(
                    person.posterior, person.log_density, person.transitions[person.moves].mean(axis=0)
                )
                person.power = 1 / dependence(person.observations, person.posterior, run)
        return self._iterate(tolerance, iterations)

    def _iterate(self, tolerance: float, iterations: int) -> Booleans:
        pulls, precisions = np.zeros_like(self.means), np.zeros_like(self.roots)
        rates, last = np.ones(len(self.people)), np.zeros_like(self.means)
        for _ in range(iterations):
            for number, person in enumerate(self.people):
                site = person.approximate(self.means[number], self.roots[number], self.shares)
                pulls[number] += rates[number] * (site.pull - pulls[number])
                precisions[number] += rates[number] * (site.precision - precisions[number])
            self.shares = np.mean([person.posterior.mean(axis=0) for person in self.people], axis=0)
            if self.items:
                self._update_items(self.items)
            means, covariances = self.pool.update(pulls, precisions)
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
