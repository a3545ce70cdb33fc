"""A person who stays in each state for a time that need not be geometric."""

from bisect import bisect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.design import Design
from racesim.errors import InputError
from racesim.models.race.likelihood.chained import chain_arrays
from racesim.models.switching.base import Switching, chain_truth
from racesim.models.switching.shares import Shares, long_run
from racesim.models.switching.smoothers import (
    Smoothing,
    dwell_arrays,
    dwell_smoothing,
    run_lengths,
    smooth_dwell,
)
from racesim.models.switching.structure import Declared
from racesim.numerics.forward_backward import LEAST_LOG_RATIO
from racesim.numerics.scaled import NEVER
from racesim.parameters import Domain, model
from racesim.parameters.domains import Declaration
from racesim.parameters.fields import check_value
from racesim.parameters.table import columns_of, factors_of

_DWELL = Declaration(Domain(1, 2000), typical=(1.5, 100), label="mean dwell time")
_REGULARITY = Declaration(Domain(0.05, 1e6), typical=(0.3, 30), label="regularity of dwell times")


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
    regularity: Any = 1.0
    transitions: Any = attrs.field(default=None)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if len(self.states) < 2:
            raise InputError("DwellSwitching needs two states or more.")
        if columns_of(self.chain_declared) or factors_of(self.chain_declared):
            raise InputError("DwellSwitching's runs cannot vary by trial. Those of MarkovSwitching can.")

    @cached_property
    def chain_declared(self) -> Declared:
        check_value("DwellSwitching's regularity", _REGULARITY, self.regularity)
        following = [own for shares in self.all_shares for own in shares.declared]
        return [*self.by_state("dwell", _DWELL), ("regularity", _REGULARITY, self.regularity), *following]

    @cached_property
    def all_shares(self) -> list[Shares]:
        return (
            [] if self.transitions is None else self.rows_of_transitions(self.transitions, fixed_stays=True)
        )

    def chain_numbers(
        self, values: Mapping[str, Any], columns: Mapping[str, Any], as_array: Callable[[Any], Any]
    ) -> Any:
        count = len(self.states)
        rows = [shares.probabilities(values) for shares in self.all_shares] or (1 - np.eye(count)) / (
            count - 1
        )
        means = [values.get("dwell", values.get(f"dwell.{name}")) for name in self.names]
        return np.hstack(
            [as_array(own) for own in [*means, values["regularity"], *(p for row in rows for p in row)]]
        )

    def smoothing(self, numbers: Any, trials: int) -> Smoothing:
        return dwell_smoothing(trials, len(self.states))

    def walk(self, numbers: Floats, trials: int, rng: np.random.Generator) -> Integers:
        count = len(self.states)
        shares = np.empty((count, trials))
        longest = run_lengths(numbers, shares)
        sums = [
            own.cumsum(axis=1) for own in (shares[:, :longest], numbers[count + 1 :].reshape(count, count))
        ]
        lengths, following = ((rows / rows[:, -1:]).tolist() for rows in sums)
        state, path = int(rng.integers(count)), list[int]()
        while len(path) < trials:
            path += [state] * (1 + bisect(lengths[state], rng.random()))
            state = bisect(following[state], rng.random())
        return np.array(path[:trials], dtype=np.intp)

    def _own_truth(self, design: Design, numbers: Any, ranks: Integers) -> dict[str, float]:
        """In the long run, a share of 1 / dwell of a state's trials end a run."""
        count = len(ranks)
        ending = 1 / numbers[:count, None]
        matrix = (1 - ending) * np.eye(count) + ending * numbers[count + 1 :].reshape(count, count)
        return chain_truth(ranks, np.array(long_run(matrix)), matrix)

    def _most_probable(self, numbers: Floats, path: Integers, logs: Callable[[], Floats]) -> Integers:
        chain = chain_arrays(len(numbers), len(path), len(self.states))
        found = np.maximum(logs(), NEVER)
        chain.numbers[:] = numbers
        chain.densities[:] = np.exp(np.maximum(found - found.max(axis=1, keepdims=True), LEAST_LOG_RATIO))
        smooth_dwell(chain, dwell_arrays(*found.shape))
        return chain.weights.argmax(axis=1)
