"""Chains that update the people and the population in turn, and their tuning."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import special

from racesim.arrays import Booleans, Floats
from racesim.estimators.hierarchical import moves
from racesim.estimators.hierarchical.posterior import SamplePosterior, State
from racesim.estimators.hierarchical.starts import individual_starts
from racesim.inference.metric import refitted_root
from racesim.inference.optimising import laplace_root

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
        self.root = laplace_root(density, self.populations[0], least_curvature=1.0)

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
        log_likelihoods = trace.records[:, :, :-1, moves.LOG_LIKELIHOOD].copy()
        return Draws(trace.hypers, trace.variables, log_likelihoods, trace.records[..., moves.DIVERGED] > 0)

    def favour(self, ess: Floats) -> None:
        """Update the few people who hold up the rest more often. `ess` has the population's last."""
        wanted = min(ess[-1], 0.5 * np.median(ess[:-1]))
        self.repeats = np.clip(self.repeats * wanted / ess[:-1], self.repeats, _MOST_REPEATS).astype(np.intp)

    def _sweep(self, count: int, target: float = 0.0) -> moves.Trace:
        shared, own = self.populations.shape[1:], self.people.shape[1:]
        slopes = len(self.posterior.people), len(self.posterior.population.names)
        shapes = shared, own, slopes, shared, shared, (len(self.step_sizes), moves.RECORD)
        trace = moves.Trace(*(np.zeros((self.count, count, *shape)) for shape in shapes))
        matrices = [np.array(own, order="C") for own in (self.root, self.root.T, np.linalg.inv(self.root))]
        tuning = self.most_steps, self.repeats, self.centre, *matrices

        def work(thread: int) -> None:
            for at in range(thread, self.count, len(self.posteriors)):
                chain = moves.Chain(self.populations[at], self.people[at], self.step_sizes.copy(), *tuning)
                joint = self.posteriors[thread].joint
                joint.log_likelihoods[:] = np.nan
                moves.sweep(joint, chain, moves.Trace(*(part[at] for part in trace)), target, self.rngs[at])
            self.posteriors[thread].raise_errors()

        with ThreadPoolExecutor(len(self.posteriors)) as pool:
            list((pool.map if len(self.posteriors) > 1 else map)(work, range(len(self.posteriors))))
        if target:
            steps = trace.records[:, count // 3 :, :, moves.STEP_SIZE]
            self.step_sizes = np.exp(np.log(steps).mean(axis=(0, 1)))
        self.evaluations += int(trace.records[..., moves.EVALUATIONS].sum())
        return trace

    def _refit(self, trace: moves.Trace) -> None:
        kept = moves.Trace(*(np.concatenate(part[:, part.shape[1] // 5 :]) for part in trace))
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
            refitted_root(self.root, kept.points, kept.gradients),
            kept.points.mean(axis=0),
        )

    def _follow(self, states: State, scales: Floats) -> None:
        for posterior in self.posteriors:
            posterior.follow(self.approximation, scales)
        self.populations, self.people = self.posterior.coordinates(states)
