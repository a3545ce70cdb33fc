"""Chains that update the people and the population in turn, and their tuning."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from racesim.arrays import Booleans, Floats
from racesim.estimators.hierarchical import gibbs
from racesim.estimators.hierarchical.joint_density import (
    SPARE,
    VALUE,
    eliminate,
    person_density,
    read_person,
    set_population,
)
from racesim.estimators.hierarchical.joint_posterior import SamplePosterior, State, individual_starts
from racesim.inference.adaptation import refitted_factor
from racesim.inference.demcmc import BUDGET_FACTOR, DEMCMC, Ensemble
from racesim.inference.optimising import laplace_factor
from racesim.numerics import kernel

_WARM_UP = (10, 20, 40, 60)
_STEP_TUNING = 25
_MOST_STEPS = 40
_MOST_REPEATS = 16
# Each attempt aims at a higher acceptance rate than the last, which means smaller steps.
ACCEPTANCE = (0.8, 0.9, 0.95)


class Draws(NamedTuple):
    """All have chains and draws first. `diverged` has each person's update, and then the population's."""

    hypers: Floats
    variables: Floats
    log_likelihoods: Floats
    diverged: Booleans


class GradientChains:
    """`evaluations` counts the likelihoods of single people. There is a thread for each posterior.

    Each chain has its own random numbers, so the draws do not depend on the number of threads.
    """

    attempts = len(ACCEPTANCE)
    budget_factor = 1
    draws_per_effective = 4

    def __init__(self, posteriors: Sequence[SamplePosterior], chains: int, rng: np.random.Generator) -> None:
        self.posteriors, self.posterior, self.count = posteriors, posteriors[0], chains
        self.rngs = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=chains)]
        states, self.approximation, self.evaluations = individual_starts(self.posterior, chains, rng)
        self.step_sizes = np.full(len(self.posterior.people) + 1, 0.3)
        self.most_steps = np.full(len(self.step_sizes), _MOST_STEPS)
        self.repeats = np.ones(len(self.posterior.people), dtype=np.intp)
        self._follow(states, self.posterior.scales(states.hypers))
        density, self.centre = self.posterior.density(self.people[0]), self.populations.mean(axis=0)
        self.root = laplace_factor(density, self.populations[0], least_curvature=1.0)

    def tune(self, attempt: int) -> None:
        """Learn the coordinates, the population's metric and the step sizes."""
        for count in _WARM_UP if attempt == 0 else [_WARM_UP[-1] * 3**attempt]:
            # Until the approximations are good the population takes tiny steps, and many would be wasted.
            self.most_steps[-1] = min(count // 5, _MOST_STEPS)
            self._refit(self._sweep(count, ACCEPTANCE[attempt]))
        self._sweep(_STEP_TUNING * 2**attempt, ACCEPTANCE[attempt])
        # Steps far shorter than the others' mark a posterior that is far from normal, and slow to cross.
        shortness = 0.5 * np.median(self.step_sizes[:-1]) / self.step_sizes[:-1]
        self.repeats = np.clip(shortness, self.repeats, _MOST_REPEATS).astype(np.intp)

    def run(self, count: int) -> Draws:
        trace = self._sweep(count)
        log_likelihoods = trace.records[:, :, :-1, gibbs.LOG_LIKELIHOOD].copy()
        return Draws(trace.hypers, trace.variables, log_likelihoods, trace.records[..., gibbs.DIVERGED] > 0)

    def favour(self, ess: Floats) -> None:
        """Update the few people who hold up the rest more often. `ess` has the population's last."""
        wanted = min(ess[-1], 0.5 * np.median(ess[:-1]))
        self.repeats = np.clip(self.repeats * wanted / ess[:-1], self.repeats, _MOST_REPEATS).astype(np.intp)

    def _sweep(self, count: int, target: float = 0.0) -> gibbs.Trace:
        shared, own = self.populations.shape[1:], self.people.shape[1:]
        slopes = len(self.posterior.people), len(self.posterior.population.names)
        shapes = shared, own, slopes, shared, shared, (len(self.step_sizes), gibbs.RECORD)
        trace = gibbs.Trace(*(np.zeros((self.count, count, *shape)) for shape in shapes))
        matrices = [np.array(own, order="C") for own in (self.root, self.root.T, np.linalg.inv(self.root))]
        tuning = self.most_steps, self.repeats, self.centre, *matrices

        def work(thread: int) -> None:
            for at in range(thread, self.count, len(self.posteriors)):
                chain = gibbs.Chain(self.populations[at], self.people[at], self.step_sizes.copy(), *tuning)
                joint = self.posteriors[thread].joint
                joint.log_likelihoods[:] = np.nan
                gibbs.sweep(joint, chain, gibbs.Trace(*(part[at] for part in trace)), target, self.rngs[at])
            self.posteriors[thread].raise_errors()

        with ThreadPoolExecutor(len(self.posteriors)) as pool:
            list((pool.map if len(self.posteriors) > 1 else map)(work, range(len(self.posteriors))))
        if target:
            steps = trace.records[:, count // 3 :, :, gibbs.STEP_SIZE]
            self.step_sizes = np.exp(np.log(steps).mean(axis=(0, 1)))
        self.evaluations += int(trace.records[..., gibbs.EVALUATIONS].sum())
        return trace

    def _refit(self, trace: gibbs.Trace) -> None:
        kept = gibbs.Trace(*(np.concatenate(part[:, part.shape[1] // 5 :]) for part in trace))
        joint, scales = self.posterior.joint, self.posterior.scales(kept.hypers)
        self.approximation = self.posterior.refitted(
            self.approximation, State(kept.hypers, kept.variables), kept.slopes
        )
        own, old_knees = np.s_[:, len(joint.owners) :], joint.knees.copy()
        self._follow(State(trace.hypers[:, -1], trace.variables[:, -1]), scales)
        # The knees have moved, and the scales' coordinates with them.
        softened = np.logaddexp(0, kept.points[own]) * old_knees / joint.knees
        old, new = special.expit(kept.points[own]), -np.expm1(-softened)
        kept.gradients[own] = (
            (kept.gradients[own] - 1 + old) * (joint.knees * new) / (old_knees * old) + 1 - new
        )
        kept.points[own] = softened + np.log(new)
        self.root, self.centre = (
            refitted_factor(self.root, kept.points, kept.gradients),
            kept.points.mean(axis=0),
        )

    def _follow(self, states: State, scales: Floats) -> None:
        for posterior in self.posteriors:
            posterior.follow(self.approximation, scales)
        self.populations, self.people = self.posterior.coordinates(states)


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
