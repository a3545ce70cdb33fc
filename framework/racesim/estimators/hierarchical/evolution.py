"""DE-MCMC for a sample: crossovers of each person, and of the population in blocks of a person's size."""

from typing import Any

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.hierarchical.chains import Draws
from racesim.estimators.hierarchical.density import (
    person_density,
    read_person,
    set_population,
)
from racesim.estimators.hierarchical.elimination import eliminate
from racesim.estimators.hierarchical.joint import SPARE, VALUE
from racesim.estimators.hierarchical.posterior import SamplePosterior, State
from racesim.estimators.hierarchical.starts import individual_starts
from racesim.inference.demcmc import BUDGET_FACTOR, DEMCMC, Ensemble
from racesim.numerics import kernel

_REFITS = 3


class EvolvingChains:
    """It works in the coordinates of `GradientChains`, since centred blocks stall in a funnel."""

    attempts = 1
    budget_factor = BUDGET_FACTOR
    draws_per_effective = 20

    def __init__(self, posterior: SamplePosterior, sampler: DEMCMC, rng: np.random.Generator) -> None:
        self.posterior, self.sampler, self.rng = posterior, sampler, rng
        self.size = len(posterior.population.scale_of)
        self.count = sampler.chains_for(self.size)
        states, self.approximation, self.evaluations = individual_starts(posterior, self.count, rng)
        self._follow(states)

    def tune(self, attempt: int) -> None:
        for _ in range(_REFITS):
            for _ in range(20 + 2 * self.size):
                self._iterate(self.sampler.migration)
            _, state, slopes, _ = self._evaluate(self.populations, self.people)
            self.approximation = self.posterior.refitted(self.approximation, state, slopes)
            self._follow(state)
        self.sampler.burn_in(self._iterate, self.size)

    def run(self, count: int) -> Draws:
        kept = []
        for _ in range(count):
            for _ in range(self.sampler.thin):
                self._iterate(0.0)
            _, state, _, log_likelihoods = self._evaluate(self.populations, self.people)
            kept.append((*state, log_likelihoods))
        hypers, variables, log_likelihoods = (np.stack(parts, axis=1) for parts in zip(*kept, strict=True))
        return Draws(
            hypers,
            variables,
            log_likelihoods,
            np.zeros((self.count, count, variables.shape[2] + 1), dtype=bool),
        )

    def favour(self, ess: Floats) -> None:
        """The paper's sampler treats everybody alike."""

    def _follow(self, states: State) -> None:
        self.posterior.follow(self.approximation, self.posterior.scales(states.hypers))
        self.populations, self.people = self.posterior.coordinates(states)
        self.scores = self._evaluate(self.populations, self.people)[0]

    def _iterate(self, migration: float) -> Floats:
        def of_people(chains: Any, points: Floats) -> Floats:
            return self._evaluate(self.populations[chains], points)[0][:, 2:, None]

        def of_population(chains: Any, points: Floats) -> Floats:
            return self._evaluate(points[:, 0].copy(), self.people[chains])[0][:, None]

        # The ensembles work on views, so that each sees what the other has accepted.
        Ensemble(self.people, self.scores[:, 2:, None], of_people, self.sampler.jitter).step(
            self.rng, migration
        )
        self.scores[:, 0] = self.scores[:, 1:].sum(axis=1)
        population = Ensemble(
            self.populations[:, None], self.scores[:, None], of_population, self.sampler.jitter
        )
        owners = np.append(
            self.posterior.population.owners, np.arange(len(self.posterior.population.scale_means))
        )
        by_parameter = np.argsort(self.rng.permutation(self.size)[owners], kind="stable")
        for columns in np.array_split(by_parameter, -(-len(owners) // self.size)):
            population.step(self.rng, migration, columns)
        return self.scores[:, 0].copy()

    def _evaluate(self, populations: Floats, people: Floats) -> tuple[Floats, State, Floats, Floats]:
        """A chain's scores are the joint log density, its population's term, and each person's."""
        scores, log_likelihoods = np.empty((len(people), 2 + people.shape[1])), np.empty(people.shape[:2])
        state = State(np.empty_like(populations), np.empty_like(people))
        slopes = np.empty((*people.shape[:2], len(self.posterior.population.names)))
        _evaluate_chains(self.posterior.joint, populations, people, scores, *state, slopes, log_likelihoods)
        self.posterior.raise_errors()
        self.evaluations += log_likelihoods.size
        return scores, state, slopes, log_likelihoods


@kernel(allocates=False)
def _evaluate_chains(
    joint: Any,
    populations: Any,
    people: Any,
    scores: Any,
    hypers: Any,
    variables: Any,
    slopes: Any,
    log_likelihoods: Any,
) -> None:
    for chain in range(len(people)):
        scores[chain, 0] = scores[chain, 1] = set_population(joint, populations[chain])
        for at in range(hypers.shape[1]):
            hypers[chain, at] = joint.hypers[VALUE, at]
        for person in range(people.shape[1]):
            eliminate(joint, person)
            scores[chain, 2 + person] = person_density(joint, person, people[chain, person], joint.own[SPARE])
            scores[chain, 0] += scores[chain, 2 + person]
            read_person(joint, person, variables[chain, person], slopes[chain, person])
            log_likelihoods[chain, person] = joint.log_likelihoods[person]
