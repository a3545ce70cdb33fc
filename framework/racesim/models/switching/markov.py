"""A person who switches between hidden states, such as strategies."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import permutations
from numbers import Real
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.design import Design
from racesim.design.factors import as_shares, in_order
from racesim.errors import InputError, unknown_name
from racesim.models.switching.base import Switching
from racesim.numerics import kernel
from racesim.numerics.forward_backward import posterior
from racesim.parameters import PROBABILITY, REAL, model
from racesim.trials import Schedule


@model
class MarkovSwitching(Switching):
    """Each trial comes from one of several states, which follow a Markov chain.

    states: each state by name: a `Choice`, a `DDM` or a `Race`.
    stay: the probability of staying in a state, one for all or one for each.
    shares: the states' long-run shares of the trials, where they are unequal. One `stay` is then the
        mean of the states' stay probabilities.
    transitions: in place of these, the full matrix, a row for each state that is left.
    covariates: how a number in the design moves the chain. With `{"payoff": {"slow": 0.3}}`, each unit of
        a trial's payoff adds 0.3 to the log odds that it is slow, whichever state came before.
    time_scale: a factor on all the person's times, for a `Population` of faster and slower people.
    item_effects: the logarithm of such a factor for each level of the design's factor `item`.

    The first state is drawn from the long-run shares. In the truth, states are numbered from the fastest.

        MarkovSwitching(states={"fast": fast, "slow": slow}, stay=0.8)
    """

    stay: Any = None
    shares: Any = None
    transitions: Any = None
    covariates: Mapping[str, Mapping[str, float]] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.matrix, self._slopes  # noqa: B018

    @cached_property
    def matrix(self) -> Floats:
        """The probability of each transition, a row for each state that is left."""
        names, count = list(self.states), len(self.states)
        if self.transitions is not None:
            if self.stay is not None or self.shares is not None:
                raise InputError("MarkovSwitching takes transitions, or stay and shares, but not both.")
            return np.array(
                [as_shares(row, names) for row in in_order(self.transitions, names, "transitions")]
            )
        if count == 1:
            return np.ones((1, 1))
        if self.stay is None:
            raise InputError("MarkovSwitching needs stay or transitions.")
        stays: Any = (
            [self.stay] * count if isinstance(self.stay, Real) else in_order(self.stay, names, "stay")
        )
        for stay in stays:
            PROBABILITY.check("MarkovSwitching's stay", stay)
        if self.shares is None:
            leaving = (1 - np.array(stays))[:, None] / (count - 1)
            return np.where(np.eye(count, dtype=bool), np.diag(stays), leaving)
        if not isinstance(self.stay, Real):
            raise InputError(
                "A stay for each state already settles their shares. With shares, give one stay."
            )
        mixing = (1 - stays[0]) * count / (count - 1)
        matrix = (1 - mixing) * np.eye(count) + mixing * as_shares(self.shares, names)
        if matrix.min() < -1e-12:
            raise InputError(f"No chain has shares {self.shares} and a mean stay of {self.stay}. Raise stay.")
        return np.maximum(matrix, 0)

    @cached_property
    def long_run_shares(self) -> Floats:
        """Each state's share of the trials in the long run."""
        count = len(self.states)
        if self.shares is not None:
            return as_shares(self.shares, list(self.states))
        equations = np.vstack([self.matrix.T - np.eye(count), np.ones(count)])
        shares = np.maximum(np.linalg.lstsq(equations, np.r_[np.zeros(count), 1])[0], 0)
        return shares / shares.sum()

    def check(self, design: Design) -> None:
        """Raise `InputError` unless every state can be run in the design, and it has the covariates."""
        super().check(design)
        self._chain(design.schedule(np.random.default_rng(0)))

    @cached_property
    def _slopes(self) -> dict[str, Floats]:
        """Each covariate's effect on the log odds of each state."""
        if not isinstance(self.covariates, Mapping) or not all(
            isinstance(s, Mapping) for s in self.covariates.values()
        ):
            raise InputError(f'covariates is such as {{"payoff": {{"slow": 0.3}}}}; got {self.covariates!r}.')
        for name, slopes in self.covariates.items():
            for state, slope in slopes.items():
                if state not in self.states:
                    raise unknown_name("state", state, self.states, f"the covariate {name!r}")
                REAL.check(f"The effect of {name} on {state}", slope)
        return {
            name: np.array([slopes.get(state, 0.0) for state in self.states])
            for name, slopes in self.covariates.items()
        }

    def _chain(self, schedule: Schedule) -> tuple[Floats, Integers]:
        """Transition matrices, and the one that leads to each trial. The first's rows are all alike."""
        matrices = np.array([np.broadcast_to(self.long_run_shares, self.matrix.shape), self.matrix])
        moves = np.minimum(np.arange(len(schedule)), 1)
        if not self._slopes:
            return matrices, moves
        pull: Any = sum(np.outer(_covariate(schedule, name), slopes) for name, slopes in self._slopes.items())
        tilted = matrices[moves] * np.exp(np.maximum(pull - pull.max(axis=1, keepdims=True), -600))[:, None]
        return tilted / tilted.sum(axis=2, keepdims=True), np.arange(len(schedule))

    def _path(self, schedule: Schedule, rng: np.random.Generator) -> Integers:
        matrices, moves = self._chain(schedule)
        path = np.empty(len(schedule), dtype=np.intp)
        _walk(matrices.cumsum(axis=2), moves, rng.random(len(path)), path)
        return path

    def _most_probable(self, schedule: Schedule, path: Integers, logs: Callable[[], Floats]) -> Integers:
        return posterior(logs(), *self._chain(schedule)).argmax(axis=1)

    def _own_truth(self, ranks: Integers) -> dict[str, float]:
        truth = {"stay": float(self.stay)} if isinstance(self.stay, Real) else {}
        for name, slopes in self._slopes.items():
            for i, j in permutations(range(len(ranks)), 2):
                truth[f"slope.{name}[from={ranks[i]},to={ranks[j]}]"] = float(slopes[j] - slopes[i])
        return truth


def _covariate(schedule: Schedule, name: str) -> Floats:
    if name in schedule.covariates:
        return schedule.covariates[name]
    if name not in schedule.levels:
        raise unknown_name("covariate", name, [*schedule.covariates, *schedule.levels], "the design")
    if not all(isinstance(level, Real) for level in schedule.levels[name]):
        raise InputError(
            f"As a covariate, {name} needs levels that are numbers; got {schedule.levels[name]}."
        )
    return np.array(schedule.levels[name], dtype=float)[schedule.codes[name]]


@kernel(allocates=False)
def _walk(cumulative: Any, moves: Any, uniforms: Any, path: Any) -> None:
    before = 0
    for trial in range(len(path)):
        state = 0
        while state < cumulative.shape[2] - 1 and uniforms[trial] >= cumulative[moves[trial], before, state]:
            state += 1
        path[trial] = before = state
