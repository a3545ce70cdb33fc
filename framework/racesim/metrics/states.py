"""Fitted states against the true ones."""

import re

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.contracts import Estimate, Fit
from racesim.errors import InputError
from racesim.trials import require_columns

MOST_STATES = 20
MOST_SHIFTS = 200
_STATE_IN_NAME = re.compile(r"((?<=[\[,])(?:state|from|to)=)(\d+)(?=[,\]])")


def true_states(trials: pd.DataFrame, column: str) -> tuple[pd.Series, dict[int, str]]:
    """Each trial's state, and each state's label. As with fitted states, 1 is the fastest."""
    require_columns(trials, ["rt"], "Scoring states")
    typical = trials["rt"].groupby(trials[column], observed=True).median().sort_values(kind="stable")
    if not 2 <= len(typical) <= MOST_STATES:
        raise InputError(
            f"Column {column!r} has {len(typical)} values. True states need from 2 to {MOST_STATES}."
        )
    numbers = {label: number for number, label in enumerate(typical.index, start=1)}
    states = trials[column].map(numbers).astype(float).astype("Int64")
    return states, {number: str(label) for label, number in numbers.items()}


def names_a_state(target: str) -> bool:
    return bool(_STATE_IN_NAME.search(target))


def matching(fitted: Integers, true: Integers, states: int = 0) -> dict[int, int]:
    """A new number for each fitted state, so that the most trials get their true one.

    Surplus states take the numbers that are left. The states up to `states` count even if no trial has them,
    and 0 stands for no state.
    """
    from scipy.optimize import linear_sum_assignment

    labels = np.union1d(fitted[fitted > 0], np.arange(1, states + 1))
    numbers = np.arange(1, max(len(labels), true.max(initial=1)) + 1)
    counts = _indicators(fitted, labels) @ _indicators(true, numbers).T
    # Where nothing is gained, a state keeps its number.
    _, best = linear_sum_assignment(counts + (labels[:, None] == numbers) / (2 * len(numbers)), maximize=True)
    return dict(zip(labels.tolist(), numbers[best].tolist(), strict=True))


def matched(fit: Fit, fitted: Integers, true: Integers) -> Fit:
    """The fit with its states, and the targets that name one, renumbered by the `matching` of these two."""
    named = [int(state) for name in fit.estimates for _, state in _STATE_IN_NAME.findall(str(name))]
    probabilities = fit.state_probabilities
    numbers = matching(fitted, true, max([*named, 0 if probabilities is None else probabilities.shape[1]]))
    if all(old == new for old, new in numbers.items()):
        return fit

    def renamed(name: str) -> str:
        return _STATE_IN_NAME.sub(
            lambda found: f"{found[1]}{numbers.get(int(found[2]), found[2])}", str(name)
        )

    if probabilities is not None:
        columns = [numbers[state + 1] - 1 for state in range(probabilities.shape[1])]
        probabilities = probabilities @ np.eye(max(columns) + 1)[columns]
    return attrs.evolve(
        fit,
        estimates={renamed(name): estimate for name, estimate in fit.estimates.items()},
        draws=fit.draws and {renamed(name): draws for name, draws in fit.draws.items()},
        states=None if fit.states is None else np.array([numbers.get(old, 0) for old in fit.states]),
        state_probabilities=probabilities,
        state_names=(),
    )


def accuracy(fitted: Integers, true: Integers) -> float:
    """The share of trials in their true state, under the best matching."""
    counts = _indicators(fitted) @ _indicators(true).T
    return _most_right(counts[None]) / len(true)


def state_score(fitted: Integers, true: Integers) -> Estimate:
    """The row of the target `state`: the accuracy, with chance as `lower`.

    Chance is the accuracy of the same states after a circular shift, which keeps their shares and their runs
    and so all the luck that matching can find.
    """
    size = len(true)
    own, other = (np.fft.rfft(_indicators(states)) for states in (fitted, true))
    counts = np.fft.irfft(own[:, None] * other.conj(), size).round().transpose(2, 0, 1)
    # Shifts at even steps would fall in with a design's blocks.
    count = max(1, min(size - 1, MOST_SHIFTS))
    steps = np.arange(count) + np.random.default_rng(0).random(count)
    shifts = (1 + steps / count * (size - 1)).astype(int) % size
    return Estimate(_most_right(counts[:1]) / size, lower=_most_right(counts[shifts]) / size)


def _most_right(tables: Floats) -> float:
    """The trials that the best matching gets right, on average over tables of fitted by true states."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = np.transpose([linear_sum_assignment(costs) for costs in -tables], (1, 0, 2))
    return float(tables[np.arange(len(tables))[:, None], rows, columns].sum() / len(tables))


def _indicators(states: Integers, labels: Integers | None = None) -> Floats:
    labels = np.unique(states[states > 0]) if labels is None else labels
    return (labels[:, None] == states).astype(float)
