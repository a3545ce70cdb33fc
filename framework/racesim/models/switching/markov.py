"""A person who switches between hidden states, such as strategies."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import permutations
from numbers import Real
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.design import Design
from racesim.errors import InputError, unknown_name
from racesim.models.switching.base import Switching, chain_truth
from racesim.models.switching.layout import ChainLayout
from racesim.models.switching.shares import STAY, Shares, long_run
from racesim.models.switching.smoothers import moves_of
from racesim.models.switching.structure import Declared
from racesim.numerics import kernel
from racesim.numerics.forward_backward import posterior
from racesim.parameters import REAL, model
from racesim.parameters.domains import SLOPE, Declaration
from racesim.parameters.fields import check_value
from racesim.parameters.table import TrialRows, columns_of, factors_of
from racesim.parameters.values import label

_SLOPE = Declaration(REAL, typical=(-2, 2), role=SLOPE, label="effect on the log odds")


@model
class MarkovSwitching(Switching):
    """Each trial comes from one of several states, which follow a Markov chain.

    states: each state by name: a `Choice`, a `DDM` or a `Race`.
    stay: the probability of staying in a state, one for all or one for each.
    shares: the states' long-run shares of the trials, where they are unequal. One `stay` is then the
        mean of the states' stay probabilities.
    transitions: in place of these, the full matrix, a row for each state that is left.
    first: the first trial's probability of each state. By default these are the long-run shares.
    covariates: how a number in the design moves the chain. With `{"payoff": {"slow": 0.3}}`, each unit of
        a trial's payoff adds 0.3 to the log odds that it is slow, whichever state came before.
    time_scale: a factor on all the person's times, for a `Population` of faster and slower people.
    item_effects: the logarithm of such a factor for each level of the design's factor `item`.

    A `stay` may be `fixed`, vary `by` factors or be a formula. In the truth, states are numbered from the
    fastest.

        MarkovSwitching(states={"fast": fast, "slow": slow}, stay=0.8)
    """

    stay: Any = None
    shares: Any = None
    transitions: Any = None
    covariates: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict)
    first: Any = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if "ssd" in self.chain_columns:
            raise InputError("A trial's state is settled before its delay, so it cannot follow ssd.")
        if self.shares is not None and self._is_uniform and self.matrix.min() < 0:
            raise InputError(f"No chain has shares {self.shares} and a mean stay of {self.stay}. Raise stay.")

    @cached_property
    def matrix(self) -> Floats:
        """The probability of each transition, a row for each state that is left."""
        return np.array(self._rows(self._own_values()), dtype=float)

    @cached_property
    def long_run_shares(self) -> Floats:
        """Each state's share of the trials in the long run."""
        return np.array(self._long_run(self._own_values(), self.matrix.tolist()), dtype=float)

    @cached_property
    def chain_declared(self) -> Declared:
        if self.transitions is not None and (self.stay is not None or self.shares is not None):
            raise InputError("MarkovSwitching takes transitions, or stay and shares, but not both.")
        stays = []
        if self.transitions is None and len(self.states) > 1:
            if self.stay is None:
                raise InputError("MarkovSwitching needs stay or transitions.")
            stays = self.by_state("stay", STAY)
        if len(stays) > 1 and self.shares is not None:
            raise InputError(
                "A stay for each state already settles their shares. With shares, give one stay."
            )
        return [*stays, *(own for shares in self.all_shares for own in shares.declared), *self._slopes]

    @cached_property
    def all_shares(self) -> list[Shares]:
        rows = [] if self.transitions is None else self.rows_of_transitions(self.transitions)
        given = {"shares": self.shares, "first": self.first}
        return rows + [Shares(name, own, self.names) for name, own in given.items() if own is not None]

    @cached_property
    def chain_columns(self) -> list[str]:
        return list(dict.fromkeys([*columns_of(self.chain_declared), *self.covariates]))

    def check_fittable(self) -> None:
        for name, slopes in self.covariates.items():
            if sum(isinstance(slope, Real) for slope in slopes.values()) == len(self.states):
                raise InputError(
                    f"Only the differences between the effects of {name} on the states can be estimated. "
                    "Leave one state out of its covariates, or fix its effect."
                )
        if self.transitions is None or self.first is not None:
            return
        steps = np.array([shares.possible for shares in self.all_shares]) | np.eye(
            len(self.states), dtype=bool
        )
        reaches = np.linalg.matrix_power(steps, len(steps))
        for i, j in np.argwhere(reaches & ~reaches.T):
            raise InputError(
                f"No path leads back from {self.names[j]} to {self.names[i]}, so {self.names[i]} has no "
                "long-run share and would never occur. Say where the session starts, with first=."
            )

    def chain_numbers(
        self, values: Mapping[str, Any], columns: Mapping[str, Any], as_array: Callable[[Any], Any]
    ) -> Any:
        """A matrix for each trial, of which the last serves all the rest. The first's rows are all alike."""
        rows = self._rows(values)
        first = (
            self._long_run(values, rows) if self.first is None else self.all_shares[-1].probabilities(values)
        )
        if self.covariates:
            odds = self._odds(values, columns)
            first, *rows = (_tilted(row, odds) for row in [first, *rows])
        count = len(self.states)
        entries = np.broadcast_arrays(
            *(np.atleast_1d(as_array(own)) for row in [first, *rows] for own in row)
        )
        every = np.stack(entries, axis=1).reshape(-1, count + 1, count)
        return np.concatenate([every[:1, [0] * count], every[min(1, len(every) - 1) :, 1:]])

    def walk(self, numbers: Floats, trials: int, rng: np.random.Generator) -> Integers:
        path = np.empty(trials, dtype=np.intp)
        _walk(numbers.cumsum(axis=2), moves_of(len(numbers), trials), rng.random(trials), path)
        return path

    def swapped(self, values: Mapping[str, Any], order: Sequence[int]) -> dict[str, Any]:
        found = super().swapped(values, order)
        for name, given in self.covariates.items():
            slopes = [values.get(f"covariates.{name}.{self.names[old]}", 0.0) for old in order]
            without = [own for state, own in zip(self.states, slopes, strict=True) if state not in given]
            base = without[0] if without else 0.0
            found |= {
                f"covariates.{name}.{state}": own - base
                for state, own in zip(self.names, slopes, strict=True)
            }
        return found

    def _most_probable(self, numbers: Floats, path: Integers, logs: Callable[[], Floats]) -> Integers:
        return posterior(logs(), numbers, moves_of(len(numbers), len(path))).argmax(axis=1)

    def _own_truth(self, design: Design, numbers: Floats | None, ranks: Integers) -> dict[str, float]:
        if numbers is not None:
            return chain_truth(
                ranks, numbers[0, 0] if self.first is None else self.long_run_shares, numbers[1]
            )
        if not self._is_uniform:
            return {}
        truth, values = {}, self._own_values()
        for i, j in permutations(range(len(ranks)), 2):
            for name in self.covariates:
                to, since = (values.get(f"covariates.{name}.{self.names[state]}", 0.0) for state in (j, i))
                truth[f"slope.{name}[from={ranks[i]},to={ranks[j]}]"] = float(to - since)
        return truth

    @cached_property
    def _is_uniform(self) -> bool:
        return not (columns_of(self.chain_declared) or factors_of(self.chain_declared))

    def _own_values(self) -> dict[str, Any]:
        if not self._is_uniform:
            raise InputError("This chain changes from trial to trial, so it has no one matrix.")
        layout = ChainLayout(self, [{}])
        return layout.placed.values_on(layout.table.values(), TrialRows.of(np.zeros(1, np.intp)).take(0))

    @cached_property
    def _slopes(self) -> Declared:
        """Each covariate's effect on the log odds of some states."""
        if not isinstance(self.covariates, Mapping) or not all(
            isinstance(s, Mapping) for s in self.covariates.values()
        ):
            raise InputError(f'covariates is such as {{"payoff": {{"slow": 0.3}}}}; got {self.covariates!r}.')
        found = []
        for name, slopes in self.covariates.items():
            for state, slope in slopes.items():
                if state not in self.states:
                    raise unknown_name("state", state, self.states, f"the covariate {name!r}")
                check_value(f"The effect of {name} on {state}", _SLOPE, slope)
                found.append((f"covariates.{name}.{label(state)}", _SLOPE, slope))
        return found

    def _rows(self, values: Mapping[str, Any]) -> list[list[Any]]:
        count = len(self.states)
        if self.transitions is not None:
            return [shares.probabilities(values) for shares in self.all_shares[:count]]
        if count == 1:
            return [[1.0]]
        stays = [values.get("stay", values.get(f"stay.{name}")) for name in self.names]
        if self.shares is None:
            return [
                [stay if i == j else (1 - stay) / (count - 1) for j in range(count)]
                for i, stay in enumerate(stays)
            ]
        # With this chance the next state is drawn anew from the shares. The offset forgives rounding.
        mixing = (1 - stays[0]) * count / (count - 1)
        drawn = [mixing * share for share in self.all_shares[0].probabilities(values)]
        return [
            [own + (1 + 1e-15 - mixing) if i == j else own for j, own in enumerate(drawn)]
            for i in range(count)
        ]

    def _long_run(self, values: Mapping[str, Any], rows: list[list[Any]]) -> list[Any]:
        return long_run(rows) if self.shares is None else self.all_shares[0].probabilities(values)

    def _odds(self, values: Mapping[str, Any], columns: Mapping[str, Any]) -> list[Any]:
        """By how much the covariates multiply each state's probability, up to a common factor."""
        for name in self.covariates:
            if columns[name].dtype.kind not in "fb":
                raise InputError(
                    f"As a covariate, {name} needs levels that are numbers; got {columns[name][0]}."
                )
        logs = [
            sum(values.get(f"covariates.{name}.{state}", 0.0) * columns[name] for name in self.covariates)
            for state in self.names
        ]
        top = reduce(np.maximum, logs)
        return [np.exp(np.maximum(own - top, -600)) for own in logs]


def _tilted(row: list[Any], odds: list[Any]) -> list[Any]:
    weighted = [share * own for share, own in zip(row, odds, strict=True)]
    total = sum(weighted[1:], weighted[0])
    return [own / total for own in weighted]


@kernel(allocates=False)
def _walk(cumulative: Any, moves: Any, uniforms: Any, path: Any) -> None:
    before = 0
    for trial in range(len(path)):
        state = 0
        while state < cumulative.shape[2] - 1 and uniforms[trial] >= cumulative[moves[trial], before, state]:
            state += 1
        path[trial] = before = state
