"""Expectation-maximisation from many starts at once, accelerated by SQUAREM (Varadhan and Roland, 2008)."""

from itertools import pairwise
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from racesim.estimators.hmm.chain import estimate_roots, fill_transitions, random_chains
from racesim.estimators.hmm.layout import Layout
from racesim.estimators.hmm.recursions import viterbi
from racesim.estimators.hmm.smoother import Floats, Integers, Smoother, whole_vectors
from racesim.numerics import WIDTH, kernel, load, maximum, minimum, splat, sqrt, store, where


class Model:
    """A layout with a number of states, and random starts for it.

    All parameters are one array of rows by states by lanes: the chain's rows, then each emission's.
    `pseudo_counts` are imagined beginnings (the first row) and transitions.
    """

    def __init__(
        self, layout: Layout, pseudo_counts: Floats, restarts: int, rng: np.random.Generator
    ) -> None:
        self.layout, self.pseudo_counts = layout, pseudo_counts
        self.states = states = pseudo_counts.shape[1]
        self.restarts, lanes = restarts, whole_vectors(restarts)
        self.smoother = Smoother(layout.symbols, layout.moves, 2, states, lanes)
        # Orderly starts find lasting states that differ in speed. Without a prior, others are needed too.
        orderly = (np.arange(lanes) % 2 == 0) | pseudo_counts.any()
        weights = self._random_weights(orderly, rng)
        rows = [layout.scored] + [len(weights)] * (len(layout.emissions) - 1)
        starts = [random_chains(states, orderly, rng)]
        starts += [emission.start(weights[:n]) for emission, n in zip(layout.emissions, rows, strict=True)]
        self.starts = np.ascontiguousarray(np.concatenate(starts), dtype=float)
        self.chain, *spans = (slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, starts)]).tolist()))
        self.parts = list(zip(layout.emissions, spans, rows, strict=True))

    @property
    def free_parameters(self) -> int:
        emitted = sum(emission.free_parameters(self.starts[span, :, 0]) for emission, span, _ in self.parts)
        return self.states**2 - 1 + emitted

    def _random_weights(self, orderly: NDArray[np.bool_], rng: np.random.Generator) -> Floats:
        """In an orderly lane, each state leans to a random stretch of the ordered responses."""
        weights = self.smoother.weights
        shape = weights.shape[1:]
        centres = (np.arange(self.states)[:, None] + rng.uniform(-0.25, 1.25, shape)) / self.states
        widths = np.where(orderly, rng.uniform(0.3, 1.2, shape) / self.states, 1.0)
        np.subtract(self.layout.ranks[:, None, None], centres, out=weights)
        weights /= widths
        weights *= weights
        weights *= weights
        weights += 1
        noise = rng.exponential(size=(min(len(weights), 128), *shape)) + 0.05
        np.divide(noise[np.arange(len(weights)) % len(noise)], weights, out=weights)
        weights *= self.smoother.repeats[:, None, None] / weights.sum(axis=1, keepdims=True)
        return weights

    def score(self, parameters: Floats) -> Floats:
        """Fill the smoother's transitions and log densities, and return the log prior."""
        log_prior = np.empty(parameters.shape[-1])
        fill_transitions(parameters[self.chain], self.pseudo_counts, self.smoother.transitions, log_prior)
        for emission, span, rows in self.parts:
            emission.add_log_density(parameters[span], self.smoother.log_density[:rows])
            log_prior += emission.log_prior(parameters[span])
        return log_prior

    def step(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The objective at these parameters, and those after one step of EM."""
        objective = self.score(parameters) + self.smoother.run()
        updated = np.empty_like(parameters)
        estimate_roots(self.smoother.counts, self.pseudo_counts, updated[self.chain])
        for emission, span, rows in self.parts:
            updated[span] = emission.update(parameters[span], self.smoother.weights[:rows])
        return objective, updated


@attrs.frozen
class Solution:
    """The best restart: its parameters by states, its matrices, and its trials by states of log densities."""

    model: Model
    parameters: Floats
    converged: bool
    loglik: float
    transitions: Floats
    log_density: Floats

    def posterior(self) -> Floats:
        """Each trial's probability of each state."""
        trials, states = self.log_density.shape
        smoother = Smoother(np.arange(trials), self.model.layout.moves, 2, states, WIDTH)
        smoother.log_density[:] = self.log_density[..., None]
        smoother.transitions[:] = self.transitions[..., None]
        smoother.run()
        weights = smoother.weights[..., 0]
        return weights / weights.sum(axis=1, keepdims=True)

    def viterbi(self) -> Integers:
        return viterbi(self.log_density, self.transitions, self.model.layout.moves)


@np.errstate(all="ignore")  # An extrapolation may overflow. It then scores badly, and is not taken.
def maximise(model: Model, tolerance: float, iterations: int) -> Solution:
    """Run every restart until a step of EM changes its objective by less than `tolerance` of it."""
    parameters = model.starts
    running = np.arange(parameters.shape[-1]) < model.restarts
    reach = np.ones(len(running))
    best, best_objective, converged = parameters[..., 0], -np.inf, False
    for left in reversed(range(iterations)):
        before, once = model.step(parameters)
        after, twice = model.step(once)
        settled = np.abs(after - before) <= tolerance * np.maximum(np.abs(before), 1)
        finished = running & settled if left else running.copy()
        if finished.any():
            lane = np.where(finished & np.isfinite(after), after, -np.inf).argmax()
            if finished[lane] and after[lane] > best_objective:
                best, best_objective, converged = twice[..., lane], after[lane], settled[lane]
            running &= ~finished
            lanes = whole_vectors(int(running.sum()))
            if not lanes:
                break
            if lanes < len(running):
                kept = np.argsort(~running, kind="stable")[:lanes]
                arrays: list[Any] = [parameters, once, twice, after, reach, running]
                parameters, once, twice, after, reach, running = (a.take(kept, axis=-1) for a in arrays)
                model.smoother.narrow(lanes)
        leap, length = np.empty_like(once), np.empty_like(reach)
        _extrapolate(parameters, once, twice, reach, leap, length)
        leapt, parameters = model.step(leap)
        _accept(leapt, after, twice, length, reach, parameters)

    model.smoother.narrow(WIDTH)
    model.score(np.repeat(best[..., None], WIDTH, axis=-1))
    log_density = model.smoother.log_density[model.layout.symbols, :, 0]
    loglik = float(model.smoother.run()[0])
    return Solution(model, best, bool(converged), loglik, model.smoother.transitions[..., 0], log_density)


@kernel(allocates=False)
def _extrapolate(start: Any, once: Any, twice: Any, reach: Any, leap: Any, length: Any) -> None:
    rows, states, lanes = start.shape
    for lane in range(0, lanes, WIDTH):
        moved, turned = splat(0.0), splat(1e-300)
        for row in range(rows):
            for state in range(states):
                at = (row, state, lane)
                move = load(once, at) - load(start, at)
                turn = load(twice, at) - load(once, at) - move
                moved += move * move
                turned += turn * turn
        size = minimum(maximum(sqrt(moved / turned), 1.0), load(reach, lane))
        store(length, lane, size)
        for row in range(rows):
            for state in range(states):
                at = (row, state, lane)
                move = load(once, at) - load(start, at)
                turn = load(twice, at) - load(once, at) - move
                store(leap, at, load(start, at) + size * (2.0 * move + size * turn))


@kernel(allocates=False)
def _accept(leapt: Any, after: Any, twice: Any, length: Any, reach: Any, parameters: Any) -> None:
    """Fall back on plain EM where the leap lost ground, and set how far the next may reach."""
    rows, states, lanes = parameters.shape
    for lane in range(0, lanes, WIDTH):
        gained = load(leapt, lane) >= load(after, lane)
        size, limit = load(length, lane), load(reach, lane)
        store(reach, lane, where(gained, where(size < limit, limit, 4.0 * limit), maximum(0.5 * size, 1.0)))
        for row in range(rows):
            for state in range(states):
                at = (row, state, lane)
                store(parameters, at, where(gained, load(parameters, at), load(twice, at)))
