"""Chains that update the people and the population in turn, and their tuning."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from racesim.estimators.hierarchical import moves
from racesim.estimators.hierarchical.density import VALUE
from racesim.estimators.hierarchical.posterior import SamplePosterior, State
from racesim.estimators.hierarchical.starts import individual_starts
from racesim.inference.density import Floats
from racesim.inference.metric import Metric
from racesim.inference.nuts import run_chains
from racesim.inference.optimising import laplace_root

_WARM_UP = (10, 20, 40, 60)
_STEP_TUNING = 25
# Each attempt aims at a higher acceptance rate than the last, which means smaller steps.
ACCEPTANCE = (0.8, 0.9, 0.95)


class Draws(NamedTuple):
    """All have chains and draws first. `diverged` has each person's update, and then the population's."""

    hypers: Floats
    linked: Floats
    log_likelihoods: Floats
    diverged: NDArray[np.bool_]


class _Gradients(NamedTuple):
    people: Floats
    population: Floats


class GradientChains:
    """`evaluations` counts the likelihoods of single people."""

    attempts = len(ACCEPTANCE)
    draws_per_effective = 3

    def __init__(self, posterior: SamplePosterior, chains: int, rng: np.random.Generator) -> None:
        self.posterior, self.rng, self.count = posterior, rng, chains
        states, self.approximation, self.evaluations = individual_starts(posterior, chains, rng)
        self.step_sizes = np.append(np.full(len(posterior.people), 0.4), 0.5 * posterior.density.size**-0.25)
        self._follow(states, posterior.scales(states.hypers))
        posterior.joint.people[:] = self.people[0]
        self.metric = Metric([laplace_root(posterior.density, self.populations[0], least_curvature=1.0)])

    def tune(self, attempt: int) -> None:
        """Learn the coordinates, the population's metric and the step sizes."""
        for count in _WARM_UP if attempt == 0 else [_WARM_UP[-1] * 3**attempt]:
            self._refit(*self._sweep(count, ACCEPTANCE[attempt]))
        self._sweep(_STEP_TUNING * 2**attempt, ACCEPTANCE[attempt])

    def run(self, count: int) -> Draws:
        return self._sweep(count)[0]

    def _sweep(self, count: int, target: float = 0.0) -> tuple[Draws, _Gradients]:
        joint, density, rng = self.posterior.joint, self.posterior.density, self.rng
        first, people = (self.count, count), len(joint.people)
        hypers, gradients = np.empty((2, *first, density.size))
        linked, slopes = np.empty((*first, *joint.people.shape)), np.empty((*first, *joint.people.shape))
        records, log_steps = np.empty((*first, people + 1, moves.RECORD)), []
        for draw in range(count):
            for chain in range(self.count):
                joint.people[:], at = self.people[chain], (chain, draw)
                run = run_chains(
                    density, self.populations[chain, None], self.metric, self.step_sizes[-1], 1, rng
                )
                self.populations[chain], gradients[at] = run.points[0, 0], run.gradients[0, 0]
                records[at][-1] = np.nan, run.acceptance[0, 0], people * run.evaluations, run.diverged[0, 0]
                chance = rng.standard_normal(joint.people.shape), rng.random((people, 3))
                out = linked[at], slopes[at], records[at]
                moves.move_people(joint, self.populations[chain], self.step_sizes, *chance, *out)
                self.people[chain], hypers[at] = joint.people, joint.hypers[VALUE]
            if target:
                misses = records[:, draw, :, moves.ACCEPTANCE].mean(axis=0) - target
                self.step_sizes = np.clip(self.step_sizes * np.exp(misses * 3 / (2 + draw) ** 0.6), 1e-3, 1.2)
                log_steps.append(np.log(self.step_sizes))
        self.posterior.raise_errors()
        if target:
            self.step_sizes = np.exp(np.mean(log_steps[count // 3 :], axis=0))
        self.evaluations += int(records[..., moves.EVALUATIONS].sum())
        log_likelihoods = records[:, :, :-1, moves.LOG_LIKELIHOOD].copy()
        return Draws(hypers, linked, log_likelihoods, records[..., moves.DIVERGED] > 0), _Gradients(
            slopes, gradients
        )

    def _refit(self, draws: Draws, gradients: _Gradients) -> None:
        kept = np.s_[:, draws.hypers.shape[1] // 5 :]
        joint, scales = self.posterior.joint, self.posterior.scales(draws.hypers[kept])
        linked, slopes = (
            np.concatenate(part[kept]).swapaxes(0, 1) for part in (draws.linked, gradients.people)
        )
        self.approximation = self.approximation.refitted(linked, slopes, scales**-2)
        hypers, slopes = np.concatenate(draws.hypers[kept]), np.concatenate(gradients.population[kept])
        own, old_knees = np.s_[:, len(joint.owners) :], joint.knees.copy()
        self._follow(State(draws.hypers[:, -1], draws.linked[:, -1]), scales)
        # The knees have moved, and the scales' coordinates with them.
        old, new = (-special.expm1(-hypers[own] / knees) for knees in (old_knees, joint.knees))
        slopes[own] = (slopes[own] - 1 + old) * (joint.knees * new) / (old_knees * old) + 1 - new
        points = self.posterior.coordinates(State(hypers, np.empty((len(hypers), 0, len(scales)))))[0]
        self.metric = self.metric.refitted(points, slopes)

    def _follow(self, states: State, scales: Floats) -> None:
        self.posterior.follow(self.approximation, scales)
        self.populations, self.people = self.posterior.coordinates(states)
