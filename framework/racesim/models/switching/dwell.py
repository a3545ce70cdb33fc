"""A person who stays in each state for a time that need not be geometric."""

from bisect import bisect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.design.factors import as_shares, in_order
from racesim.errors import InputError
from racesim.models.switching.base import Switching
from racesim.numerics import kernel
from racesim.parameters import Domain, model
from racesim.trials import Schedule

_LONGEST_MEAN_DWELL = 2000


@model
class DwellSwitching(Switching):
    """Each trial comes from one of several states, in runs whose lengths have a chosen mean and spread.

    states, time_scale, item_effects: as in `MarkovSwitching`.
    dwell: the mean number of trials in a run, at least 1: one for all states, or one for each.
    regularity: a run lasts one trial plus a negative binomial number with this shape. At 1 that is the
        geometric law of a Markov chain. Above, runs are more alike; below, a few are very long.
    transitions: where each state leads when it ends, a row for each. By default, to all others equally.

    The session starts with a new run of any state, each equally likely.

        DwellSwitching(states={"fast": fast, "slow": slow}, dwell=5, regularity=8)
    """

    dwell: Any
    regularity: float = 1.0
    transitions: Any = attrs.field(default=None)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if len(self.states) < 2:
            raise InputError("DwellSwitching needs two states or more.")
        Domain(0.05, 1e6).check("DwellSwitching's regularity", self.regularity)
        self._lengths, self._next  # noqa: B018

    @cached_property
    def _lengths(self) -> Floats:
        """The probability of each length of a run, from 1, with a row for each state."""
        from scipy import stats

        means = (
            in_order(self.dwell, list(self.states), "dwell")
            if np.iterable(self.dwell)
            else [self.dwell] * len(self.states)
        )
        for mean in means:
            Domain(1, _LONGEST_MEAN_DWELL).check("DwellSwitching's dwell", mean)
        extra = stats.nbinom(
            self.regularity, self.regularity / (self.regularity + np.array(means)[:, None] - 1)
        )
        shares = extra.pmf(np.arange(extra.isf(1e-9).max() + 1))
        return shares / shares.sum(axis=1, keepdims=True)

    @cached_property
    def _next(self) -> Floats:
        names = list(self.states)
        if self.transitions is None:
            return (1 - np.eye(len(names))) / (len(names) - 1)
        return np.array([as_shares(row, names) for row in in_order(self.transitions, names, "transitions")])

    @cached_property
    def _cumulative(self) -> list[list[list[float]]]:
        """The rows of `_lengths` and of `_next`, summed up."""
        sums = [shares.cumsum(axis=1) for shares in (self._lengths, self._next)]
        return [(rows / rows[:, -1:]).tolist() for rows in sums]

    def _path(self, schedule: Schedule, rng: np.random.Generator) -> Integers:
        (lengths, following), state, path = self._cumulative, int(rng.integers(len(self.states))), list[int]()
        while len(path) < len(schedule):
            path += [state] * (1 + bisect(lengths[state], rng.random()))
            state = bisect(following[state], rng.random())
        return np.array(path[: len(schedule)], dtype=np.intp)

    def _most_probable(self, schedule: Schedule, path: Integers, logs: Callable[[], Floats]) -> Integers:
        return self.state_probabilities(logs()).argmax(axis=1)

    def state_probabilities(self, logs: Floats) -> Floats:
        """Given each trial's log-likelihood in each state.

        This is forward-backward over (state, trials left in its run). A state's probability then changes
        from trial to trial by that of entering it, less that of leaving it.
        """
        densities = np.ascontiguousarray(np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-300)
        entering, leaving = np.zeros((2, len(logs) + 1, len(self.states)))
        left, later = np.zeros((2, len(self.states), self._lengths.shape[1] + 1))
        _forward(self._lengths, self._next, densities, left, entering, leaving)
        _backward(self._lengths, self._next, densities, later, entering, leaving)
        return np.cumsum(entering[:-1] - leaving[:-1], axis=0)


@kernel(allocates=False)
def _forward(lengths: Any, following: Any, densities: Any, left: Any, entering: Any, leaving: Any) -> None:
    """The chances that a run begins with each trial, and that one ended before it. It scales `densities`."""
    states, longest = lengths.shape
    for state in range(states):
        entering[0, state] = 1 / states
    for trial in range(len(densities)):
        total = 0.0
        for state in range(states):
            kept, mass = densities[trial - 1, state], 0.0
            for rest in range(longest):
                left[state, rest] = (
                    kept * left[state, rest + 1] + entering[trial, state] * lengths[state, rest]
                )
                mass += left[state, rest]
            total += mass * densities[trial, state]
        for state in range(states):
            densities[trial, state] /= total
            leaving[trial + 1, state] = left[state, 0] * densities[trial, state]
            for onward in range(states):
                entering[trial + 1, onward] += leaving[trial + 1, state] * following[state, onward]


@kernel(allocates=False)
def _backward(lengths: Any, following: Any, densities: Any, later: Any, entering: Any, leaving: Any) -> None:
    """Make those chances follow the later trials too."""
    states, longest = lengths.shape
    for state in range(states):
        for rest in range(longest):
            later[state, rest] = 1.0
    for trial in range(len(densities) - 1, -1, -1):
        for state in range(states):
            if_entered = 0.0
            for rest in range(longest - 1, -1, -1):
                later[state, rest + 1] = later[state, rest] * densities[trial, state]
                if_entered += later[state, rest + 1] * lengths[state, rest]
            entering[trial, state] *= if_entered
            densities[trial, state] = if_entered
        for state in range(states):
            later[state, 0] = 0.0
            for onward in range(states):
                later[state, 0] += following[state, onward] * densities[trial, onward]
            leaving[trial, state] *= later[state, 0]
