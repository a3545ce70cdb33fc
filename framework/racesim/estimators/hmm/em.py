"""Expectation-maximisation from many starts at once, accelerated by SQUAREM (Varadhan and Roland, 2008)."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.estimators.hmm.markov_model import MarkovModel
from racesim.numerics import WIDTH, kernel, load, maximum, minimum, splat, sqrt, store, where
from racesim.numerics.forward_backward import LEAST_LOG_DENSITY, posterior, viterbi, whole_vectors


@attrs.frozen(slots=False)
class Solution:
    """The best restart: its parameters by states, its matrices, and its trials by states of log densities."""

    model: MarkovModel
    parameters: Floats
    converged: bool
    loglik: float
    log_prior: float
    transitions: Floats
    log_density: Floats

    @cached_property
    def posterior(self) -> Floats:
        return posterior(self.log_density, self.transitions, self.model.layout.moves)

    def viterbi(self) -> Integers:
        return viterbi(self.log_density, self.transitions, self.model.layout.moves)

    def as_starts(self) -> list[Floats]:
        return [self.parameters[span, :, None] for span in self.model.spans]


@np.errstate(all="ignore")  # An extrapolation may overflow. It then scores badly, and is not taken.
def maximise(model: MarkovModel, tolerance: float, iterations: int, scale: float | None = None) -> Solution:
    """Run every restart until a step of EM changes its objective by less than `tolerance` times `scale`.

    By default the scale is the objective's own size.
    """
    parameters = model.starts
    running = np.arange(parameters.shape[-1]) < model.restarts
    longest = np.ones(len(running))
    best, best_objective, converged = parameters[..., 0], -np.inf, False
    for left in reversed(range(iterations)):
        before, once = model.step(parameters)
        after, twice = model.step(once)
        settled = np.abs(after - before) <= tolerance * (scale or np.maximum(np.abs(before), 1))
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
                arrays: list[Any] = [parameters, once, twice, after, longest, running]
                parameters, once, twice, after, longest, running = (a.take(kept, axis=-1) for a in arrays)
                model.smoother.narrow(lanes)
        proposal, length = np.empty_like(once), np.empty_like(longest)
        _extrapolate(parameters, once, twice, longest, proposal, length)
        objective, parameters = model.step(proposal)
        _accept(objective, after, twice, length, longest, parameters)

    model.smoother.narrow(WIDTH)
    log_prior = float(model.score(np.repeat(best[..., None], WIDTH, axis=-1))[0])
    log_density = model.smoother.log_density[model.layout.symbols, :, 0]
    loglik = float(model.smoother.run()[0])
    if not np.isfinite(best_objective) or loglik <= LEAST_LOG_DENSITY:
        raise ValueError("No start gave every trial a density above 0. Check the emission.")
    return Solution(
        model, best, bool(converged), loglik, log_prior, model.smoother.transitions[..., 0], log_density
    )


@kernel(allocates=False)
def _extrapolate(start: Any, once: Any, twice: Any, longest: Any, proposal: Any, length: Any) -> None:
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
        size = minimum(maximum(sqrt(moved / turned), 1.0), load(longest, lane))
        store(length, lane, size)
        for row in range(rows):
            for state in range(states):
                at = (row, state, lane)
                move = load(once, at) - load(start, at)
                turn = load(twice, at) - load(once, at) - move
                store(proposal, at, load(start, at) + size * (2.0 * move + size * turn))


@kernel(allocates=False)
def _accept(objective: Any, after: Any, twice: Any, length: Any, longest: Any, parameters: Any) -> None:
    """Fall back on plain EM where the extrapolation lowered the objective, and set the next longest step."""
    rows, states, lanes = parameters.shape
    for lane in range(0, lanes, WIDTH):
        gained = load(objective, lane) >= load(after, lane)
        size, limit = load(length, lane), load(longest, lane)
        store(longest, lane, where(gained, where(size < limit, limit, 4.0 * limit), maximum(0.5 * size, 1.0)))
        for row in range(rows):
            for state in range(states):
                at = (row, state, lane)
                store(parameters, at, where(gained, load(parameters, at), load(twice, at)))
