"""What a state's responses are like: the true values of the hidden Markov estimators' targets."""

from typing import NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.models.race.simulation import RaceInDesign
from racesim.parameters.table import TrialRows

_DRAWS = 4000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
# Panels end at these quantiles of the draws, and at these multiples of their range below and above them.
_QUANTILES = (
    np.array([0, 0.002, 0.01, 0.04, 0.12, 0.3, 0.5, 0.7, 0.88, 0.96, 0.99, 0.998, 1]) * (_DRAWS - 1)
).astype(int)
_BELOW, _ABOVE = np.array([0.3, 0.1, 0.03, 0.01, 0.003]), np.array([0.3, 1, 3, 10, 30])
# A moment that owes more than this share to the last panel may well be infinite, as an LBA's variance is.
_HEAVY_TAIL = 1e-4


class Behaviour(NamedTuple):
    """`pace` is a rough mean RT, to rank states by. `truth` has what could be found exactly."""

    pace: float
    truth: dict[str, float]


def behaviour(race: RaceInDesign, stretches: Floats) -> Behaviour:
    """Of the go side's responses before the deadline, whose times are multiplied by one of the `stretches`.

    All states get the same random numbers, to settle near ties.
    """
    rng, layout = np.random.default_rng(0), race.layout
    schedule = race.design.schedule(rng)
    session = race.rows(schedule, np.full(len(schedule), np.inf))
    rows = session.take(np.resize(session.index, _DRAWS))
    times = layout.draw(race.values, rows, np.zeros(_DRAWS, dtype=bool), rng, tentative=True).go_time
    deadline = race.design.deadline or np.inf
    in_time = times[times < deadline]
    pace = in_time.mean() if len(in_time) else np.inf
    if (
        not (race.is_scored and len(in_time))
        or race.race.columns
        or (deadline < np.inf and np.ptp(stretches))
    ):
        return Behaviour(pace, {})

    quantiles = np.sort(np.resize(times[times < np.inf], _DRAWS))[_QUANTILES]
    span = quantiles[-1] - quantiles[0]
    edges = np.concatenate([[0], quantiles[0] - span * _BELOW, quantiles, quantiles[-1] + span * _ABOVE])
    edges = np.clip(edges, 0, deadline / stretches[0])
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
    mean, square = (_moment(t**power * shares) * np.mean(stretches**power) for power in (1, 2))
    correct = masses[right, np.arange(len(cell))] @ (right >= 0)
    truth = {"rt.mean": mean, "rt.sd": np.sqrt(square - mean**2), "correct": correct}
    return Behaviour(pace, {name: round(float(own), 5) for name, own in truth.items() if np.isfinite(own)})


def _moment(terms: Floats) -> float:
    return terms.sum() if terms[-len(_NODES) :].sum() < _HEAVY_TAIL * terms.sum() else np.nan
