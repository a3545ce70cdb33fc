"""A person who stays in each state for a time that need not be geometric."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from racesim.design.factors import as_shares, in_order
from racesim.design.schedule import Schedule
from racesim.errors import InputError
from racesim.generators.switching_base import Floats, Integers, Switching
from racesim.parameters import Domain, model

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

    def _path(self, schedule: Schedule, rng: np.random.Generator) -> Integers:
        path, start, state = np.empty(len(schedule), dtype=np.intp), 0, int(rng.integers(len(self.states)))
        while start < len(path):
            length = 1 + rng.choice(self._lengths.shape[1], p=self._lengths[state])
            path[start : start + length] = state
            start, state = start + length, rng.choice(len(self.states), p=self._next[state])
        return path

    def _most_probable(self, schedule: Schedule, path: Integers, logs: Callable[[], Floats]) -> Integers:
        return self.state_probabilities(logs()).argmax(axis=1)

    def state_probabilities(self, logs: Floats) -> Floats:
        """Given each trial's log-likelihood in each state.

        This is forward-backward over (state, trials left in its run). A state's probability then changes
        from trial to trial by that of entering it, less that of leaving it.
        """
        lengths, densities = self._lengths, np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-300
        entering, leaving = np.full((2, len(logs) + 1, len(lengths)), 1 / len(lengths))
        left = np.zeros_like(lengths)
        for trial, density in enumerate(densities):
            left = np.c_[left[:, 1:], np.zeros(len(left))] + entering[trial, :, None] * lengths
            density /= left.sum(axis=1) @ density
            left *= density[:, None]
            leaving[trial], entering[trial + 1] = left[:, 0], left[:, 0] @ self._next
        leaving[len(logs) - 1], later = 0, np.ones_like(lengths)
        for trial in reversed(range(len(logs))):
            later *= densities[trial, :, None]
            if_entered = (later * lengths).sum(axis=1)
            later = np.c_[self._next @ if_entered, later[:, :-1]]
            entering[trial] *= if_entered
            leaving[trial - 1] *= later[:, 0] * (trial > 0)
        return np.cumsum(entering[:-1] - np.roll(leaving, 1, axis=0)[:-1], axis=0)
