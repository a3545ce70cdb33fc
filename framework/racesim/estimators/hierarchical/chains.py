"""Chains that update the people and the population in turn, and their warm-up."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import special

from racesim.arrays import Floats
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
from racesim.estimators.hierarchical.targets import Targets
from racesim.inference.demcmc import DEMCMC, Ensemble
from racesim.inference.diagnostics import Diagnostics
from racesim.inference.driver import Chains, Draws
from racesim.inference.hamiltonian import DIVERGED, RECORD_COLUMNS, STEP_SIZE, STEPS, Hamiltonian
from racesim.inference.hmc import refitted_root
from racesim.inference.optimising import laplace_root
from racesim.inference.vectors import copy
from racesim.numerics import kernel

# Each attempt aims at a higher acceptance rate than the last, which means smaller steps.
_ACCEPTANCE = (0.8, 0.9, 0.95)
_WARM_UP_WINDOWS = (10, 20, 40, 60)
_STEP_SIZE_WINDOW = 25
_MOST_STEPS = 40
_MOST_REPEATS = 16
# An attempt is given up when it has this many times the draws of its first run, and is still far off.
_PATIENCE = 6
# Beyond this many draws for each effective one that is asked for, the chains are thinned.
_MOST_KEPT = 16
# The population's update diverges if any one person is in a tight corner, so it may do so more often.
_POPULATION_ALLOWANCE = 5


class _SampleChains(Chains):
    """`evaluations` counts the likelihoods of single people.

    Of their `Draws`, the points are the hyperparameters, `log_density` has each person's log-likelihood, and
    `diverged` each person's update and then the population's.
    """

    longest_run = 50
    draws_per_effective: int

    def __init__(
        self, posterior: SamplePosterior, targets: Targets, count: int, ess: float, rng: np.random.Generator
    ) -> None:
        self.posterior, self.targets, self.count = posterior, targets, count
        self.first_run = self.longest_run * math.ceil(
            self.draws_per_effective * ess / count / self.longest_run
        )
        self.most_kept = max(200, self.first_run, round(_MOST_KEPT * ess / count)) + self.longest_run
        states, self.approximation, self.evaluations = individual_starts(posterior, count, rng)
        self._reparameterise(states, posterior.scales(states.hypers))

    def _reparameterise(self, states: State, scales: Floats) -> None:
        self.posterior.reparameterise(self.approximation, scales)
        self.populations, self.people = self.posterior.coordinates(states)


class GradientChains(_SampleChains):
    """There is a thread for each posterior. Each chain has its own random numbers, whatever its thread."""

    attempts = len(_ACCEPTANCE)
    draws_per_effective = 4

    def __init__(
        self,
        posteriors: Sequence[SamplePosterior],
        targets: Targets,
        count: int,
        ess: float,
        rng: np.random.Generator,
    ) -> None:
        self.posteriors = posteriors
        self.rngs = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=count)]
        super().__init__(posteriors[0], targets, count, ess, rng)
        self.repeats = np.ones(len(self.posterior.people), dtype=np.intp)
        self.step_sizes = np.full(len(self.repeats) + 1, 0.3)
        self.most_steps = np.full(len(self.step_sizes), _MOST_STEPS)
        self.posterior.joint.points[:] = self.people[0]
        self.centre = self.populations.mean(axis=0)
        self.root = laplace_root(self.posterior.densities()[1], self.populations[0], least_curvature=1.0)

    def warm_up(self, attempt: int) -> None:
        """Learn the coordinates, the population's mass matrix and the step sizes."""
        self.thin = 1
        for count in _WARM_UP_WINDOWS if attempt == 0 else [_WARM_UP_WINDOWS[-1] * 3**attempt]:
            # Until the approximations are good the population takes tiny steps, and many would be wasted.
            self.most_steps[-1] = min(count // 5, _MOST_STEPS)
            self._refit(self._sweep(count, _ACCEPTANCE[attempt]))
        self._sweep(_STEP_SIZE_WINDOW * 2**attempt, _ACCEPTANCE[attempt])
        # Steps far shorter than the others' mark a posterior that is far from normal, and slow to cross.
        shortness = 0.5 * np.median(self.step_sizes[:-1]) / self.step_sizes[:-1]
        self.repeats = np.clip(shortness, self.repeats, _MOST_REPEATS).astype(np.intp)

    def run(self, count: int) -> Draws:
        trace = gibbs.Trace(*(part[:, self.thin - 1 :: self.thin] for part in self._sweep(count * self.thin)))
        quantities = self.targets.values(trace.hypers, trace.variables)
        return Draws(trace.hypers, trace.log_likelihoods, trace.records[..., DIVERGED] > 0, quantities)

    def divergent_share(self, draws: Draws) -> float:
        return max(draws.diverged.mean(), draws.diverged[..., -1].mean() / _POPULATION_ALLOWANCE)

    def is_crawling(self, count: int, shortfall: float, attempt: int) -> bool:
        return count > _PATIENCE * self.first_run * 2**attempt and shortfall > 3

    def adapt(self, diagnostics: Diagnostics) -> None:
        """Update the few people who hold up the rest more often."""
        ess = diagnostics.ess
        least = np.array([np.nanmin(ess[span]) for span in self.targets.spans])
        wanted = min(least[-1], 0.5 * np.median(least[:-1]))
        self.repeats = np.clip(self.repeats * wanted / least[:-1], self.repeats, _MOST_REPEATS).astype(
            np.intp
        )

    def _sweep(self, count: int, target: float = 0.0) -> gibbs.Trace:
        shared, own, joint = self.populations.shape[1:], self.people.shape[1:], self.posterior.joint
        records = len(self.step_sizes), RECORD_COLUMNS
        shapes = shared, own, joint.log_likelihoods.shape, joint.gradients.shape, shared, shared, records
        trace = gibbs.Trace(*(np.zeros((self.count, count, *shape)) for shape in shapes))
        whitening = np.array(np.linalg.inv(self.root).T, order="C")

        def work(thread: int) -> None:
            posterior = self.posteriors[thread]
            of_person, of_population = posterior.densities()
            models = (
                Hamiltonian.of(of_person, np.empty(0), np.empty((0, 0))),
                Hamiltonian.of(of_population, self.centre, self.root),
            )
            for at in range(thread, self.count, len(self.posteriors)):
                tuning = self.step_sizes.copy(), self.most_steps, self.repeats
                chain = gibbs.Chain(self.populations[at], *tuning, *models, whitening)
                posterior.joint.points[:], posterior.joint.log_likelihoods[:] = self.people[at], np.nan
                gibbs.sweep(
                    posterior.joint, chain, gibbs.Trace(*(part[at] for part in trace)), target, self.rngs[at]
                )
                self.people[at] = posterior.joint.points
            posterior.raise_errors()

        with ThreadPoolExecutor(len(self.posteriors)) as pool:
            list((pool.map if len(self.posteriors) > 1 else map)(work, range(len(self.posteriors))))
        if target:
            self.step_sizes = np.exp(np.log(trace.records[:, count // 3 :, :, STEP_SIZE]).mean(axis=(0, 1)))
        self.evaluations += int(trace.records[..., STEPS].sum())
        return trace

    def _refit(self, trace: gibbs.Trace) -> None:
        kept = gibbs.Trace(*(np.concatenate(part[:, part.shape[1] // 5 :]) for part in trace))
        joint, draws = self.posterior.joint, State(kept.hypers, kept.variables)
        self.approximation = self.posterior.refitted(self.approximation, draws, kept.likelihood_gradients)
        old_units = joint.scale_units.copy()
        self._reparameterise(
            State(trace.hypers[:, -1], trace.variables[:, -1]), self.posterior.scales(kept.hypers)
        )
        # The scales have new units, so their points and gradients are taken to the new coordinates.
        own, ratio = np.s_[:, len(joint.owners) :], old_units / joint.scale_units
        softened = np.logaddexp(0, kept.points[own]) * ratio
        old, new = special.expit(kept.points[own]), -np.expm1(-softened)
        kept.gradients[own] = (kept.gradients[own] - 1 + old) * new / (ratio * old) + 1 - new
        kept.points[own] = softened + np.log(new)
        self.root = refitted_root(self.root, kept.points, kept.gradients)
        self.centre = kept.points.mean(axis=0)

    def _reparameterise(self, states: State, scales: Floats) -> None:
        for posterior in self.posteriors[1:]:
            posterior.reparameterise(self.approximation, scales)
        super()._reparameterise(states, scales)


_REFITS = 3


class EvolvingChains(_SampleChains):
    """DE-MCMC, in the coordinates of `GradientChains`, since centred blocks stall in a funnel."""

    draws_per_effective = 20

    def __init__(
        self,
        posterior: SamplePosterior,
        targets: Targets,
        sampler: DEMCMC,
        ess: float,
        rng: np.random.Generator,
    ) -> None:
        self.sampler, self.rng, self.size = sampler, rng, len(posterior.population.scale_of)
        super().__init__(posterior, targets, sampler.chains_for(self.size), ess, rng)

    def warm_up(self, attempt: int) -> None:
        for _ in range(_REFITS):
            for _ in range(20 + 2 * self.size):
                self._iterate(self.sampler.migration)
            _, state, gradients, _ = self._evaluate(self.populations, self.people)
            self.approximation = self.posterior.refitted(self.approximation, state, gradients)
            self._reparameterise(state, self.posterior.scales(state.hypers))
        self.sampler.burn_in(self._iterate, self.size)

    def run(self, count: int) -> Draws:
        kept = []
        for _ in range(count):
            for _ in range(self.sampler.thin * self.thin):
                self._iterate(0.0)
            _, state, _, log_likelihoods = self._evaluate(self.populations, self.people)
            kept.append((*state, log_likelihoods))
        hypers, variables, log_likelihoods = (np.stack(parts, axis=1) for parts in zip(*kept, strict=True))
        diverged = np.zeros((self.count, count, variables.shape[2] + 1), dtype=bool)
        return Draws(hypers, log_likelihoods, diverged, self.targets.values(hypers, variables))

    def _reparameterise(self, states: State, scales: Floats) -> None:
        super()._reparameterise(states, scales)
        self.scores = self._evaluate(self.populations, self.people)[0]

    def _iterate(self, migration: float) -> Floats:
        def of_people(chains: Any, points: Floats) -> Floats:
            return self._evaluate(self.populations[chains], points)[0][:, 2:, None]

        def of_population(chains: Any, points: Floats) -> Floats:
            return self._evaluate(points[:, 0].copy(), self.people[chains])[0][:, None]

        # The ensembles work on views, so that each sees what the other has accepted.
        model, jitter = self.posterior.population, self.sampler.jitter
        Ensemble(self.people, self.scores[:, 2:, None], of_people, jitter).step(self.rng, migration)
        self.scores[:, 0] = self.scores[:, 1:].sum(axis=1)
        population = Ensemble(self.populations[:, None], self.scores[:, None], of_population, jitter)
        owners = np.append(model.owners, np.arange(len(model.scale_means)))
        by_parameter = np.argsort(self.rng.permutation(self.size)[owners], kind="stable")
        for columns in np.array_split(by_parameter, -(-len(owners) // self.size)):
            population.step(self.rng, migration, columns)
        return self.scores[:, 0].copy()

    def _evaluate(self, populations: Floats, people: Floats) -> tuple[Floats, State, Floats, Floats]:
        """A chain's scores are the joint log density, its population's term, and each person's."""
        scores, log_likelihoods = np.empty((len(people), 2 + people.shape[1])), np.empty(people.shape[:2])
        state = State(np.empty_like(populations), np.empty_like(people))
        gradients = np.empty((*people.shape[:2], len(self.posterior.population.names)))
        results = scores, state, gradients, log_likelihoods
        _evaluate_chains(self.posterior.joint, populations, people, results)
        self.posterior.raise_errors()
        self.evaluations += log_likelihoods.size
        return results


@kernel(allocates=False)
def _evaluate_chains(joint: Any, populations: Any, people: Any, results: Any) -> None:
    scores, state, gradients, log_likelihoods = results
    for chain in range(len(people)):
        scores[chain, 0] = scores[chain, 1] = set_population(joint, populations[chain])
        copy(state.hypers[chain], joint.hypers[VALUE])
        for person in range(people.shape[1]):
            eliminate(joint, person)
            scores[chain, 2 + person] = person_density(joint, person, people[chain, person], joint.own[SPARE])
            scores[chain, 0] += scores[chain, 2 + person]
            read_person(joint, person, state.variables[chain, person], gradients[chain, person])
            log_likelihoods[chain, person] = joint.log_likelihoods[person]
