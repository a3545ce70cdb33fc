"""What a state's responses are like: the true values of the hidden Markov estimators' targets."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.models.race.simulation import RaceInDesign
from racesim.parameters.table import TrialRows

# Draws serve to place the quadrature's panels or, where there is no density to go by, to rank the states.
_PLACING_DRAWS, _RANKING_DRAWS = 500, 4000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
# Panels end at these quantiles of the draws, and at these multiples of their range below and above them.
_QUANTILES = np.array([0, 0.01, 0.04, 0.12, 0.3, 0.5, 0.7, 0.88, 0.96, 0.99, 1])
_BELOW, _ABOVE = np.array([0.3, 0.1, 0.03, 0.01]), np.array([0.3, 1, 3, 10, 30])
# A moment that owes more than this share to the last panel may well be infinite, as an LBA's variance is.
_HEAVY_TAIL = 1e-4


class Behaviour(NamedTuple):
    """Of the go side's responses. `pace` ranks the states. The others are NaN if they have no exact value."""

    pace: float
    mean: float = np.nan
    mean_square: float = np.nan
    correct: float = np.nan


def behaviour(race: RaceInDesign, stretches: Floats) -> tuple[float, dict[str, float]]:
    """A state's pace and its true values, when each of its times is multiplied by one of the `stretches`."""
    deadline = race.design.deadline or np.inf
    found = _before(race, deadline / float(stretches.mean()))
    if deadline < np.inf and np.ptp(stretches):
        return found.pace, {}
    mean, square = found.mean * stretches.mean(), found.mean_square * (stretches**2).mean()
    truth = {"rt.mean": mean, "rt.sd": np.sqrt(square - mean**2), "correct": found.correct}
    return found.pace, {name: round(float(own), 5) for name, own in truth.items() if np.isfinite(own)}


@lru_cache(maxsize=16)
def _before(race: RaceInDesign, deadline: float) -> Behaviour:
    """All states get the same random numbers, to settle near ties."""
    rng, layout = np.random.default_rng(0), race.layout
    has_density = race.is_scored and not race.race.columns
    schedule = race.design.schedule(rng)
    session = race.rows(schedule, np.full(len(schedule), np.inf))
    rows = session.take(np.resize(session.index, _PLACING_DRAWS if has_density else _RANKING_DRAWS))
    times = layout.draw(race.values, rows, np.zeros(len(rows.cell), dtype=bool), rng, tentative=True).go_time
    if not (times < deadline).any():
        return Behaviour(np.inf)
    if not has_density:
        return Behaviour(times[times < deadline].mean())

    ordered = np.sort(times[times < np.inf])
    quantiles, span = ordered[(_QUANTILES * (len(ordered) - 1)).astype(int)], ordered[-1] - ordered[0]
    edges = np.concatenate([[0], quantiles[0] - span * _BELOW, quantiles, quantiles[-1] + span * _ABOVE])
    edges = np.clip(edges, 0, deadline)
    halves = np.diff(edges)[:, None] / 2
    t, weights = (edges[:-1, None] + halves * (1 + _NODES)).ravel(), (halves * _WEIGHTS).ravel()

    counts = np.bincount(session.cell, minlength=len(layout.cells))
    cell = np.repeat(np.arange(len(counts)), len(t))
    go = layout.go_side(race.values, TrialRows.of(cell).take(0 if len(counts) == 1 else slice(None)))
    right, responses, every = layout.right[cell], len(layout.responses), np.tile(t, len(counts))
    with np.errstate(all="ignore"):
        logs = [go.log_density(every, np.full(len(cell), own), right, responses) for own in range(responses)]
        masses = np.exp(logs) * counts[cell] * np.tile(weights, len(counts))
        masses /= masses.sum()
    shares = masses.sum(axis=0).reshape(-1, len(t)).sum(axis=0)
    correct = masses[right, np.arange(len(cell))] @ (right >= 0)
    return Behaviour(t @ shares, _moment(t * shares), _moment(t**2 * shares), correct)


def _moment(terms: Floats) -> float:
    return terms.sum() if terms[-len(_NODES) :].sum() < _HEAVY_TAIL * terms.sum() else np.nan
