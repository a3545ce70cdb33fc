"""A person who switches between hidden states, such as strategies."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.contracts import Simulation, Truth
from racesim.design import Design
from racesim.design.factors import as_shares, in_order
from racesim.design.schedule import Schedule
from racesim.errors import InputError
from racesim.generators.choice import Choice
from racesim.generators.finishes import Finishes
from racesim.generators.likelihood import Likelihood
from racesim.generators.likelihood.observations import Observations
from racesim.generators.race import Race, RaceInDesign
from racesim.generators.session import run_session
from racesim.numerics import kernel
from racesim.parameters import PROBABILITY, model
from racesim.runners import Runner

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
_TRIALS_TO_RANK_STATES = 4000


@model
class MarkovSwitching:
    """Each trial comes from one of several states, which follow a Markov chain.

    states: each state by name: a `Choice`, a `DDM` or a `Race`.
    stay: the probability of staying in a state, one for all or one for each.
    shares: the states' long-run shares of the trials, where they are unequal. One `stay` is then the
        mean of the states' stay probabilities.
    transitions: in place of these, the full matrix, a row for each state that is left.

    The first state is drawn from the long-run shares. In the truth, states are numbered from the fastest.

        MarkovSwitching(states={"fast": fast, "slow": slow}, stay=0.8)
    """

    states: Mapping[str, Any]
    stay: Any = None
    shares: Any = None
    transitions: Any = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.states, Mapping) or not self.states:
            raise InputError(
                f'states maps names to models, as in {{"fast": Choice(...)}}; got {self.states!r}.'
            )
        for name, state in self.states.items():
            if not isinstance(state, Race | Choice | Runner):
                raise InputError(f"State {name!r} must be a Choice, a DDM or a Race; got {state!r}.")
        self.matrix  # noqa: B018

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
        """Raise `InputError` unless every state can be run in the design."""
        self._in_design(design)

    def parameter_names(self, design: Design) -> list[str]:
        """The names of the states' parameters in a design, cell by cell."""
        tables = [race.laid_out(design, prefixes).table for race, prefixes in self._races]
        return [entry.name for table in tables for entry in table.entries if not entry.declaration.constant]

    def simulate(self, design: Design, rng: np.random.Generator) -> Simulation:
        """One person's session, with each trial's true state and its most probable one."""
        races, ranks = self._in_design(design)
        schedule = design.schedule(rng)
        path = np.empty(len(schedule), dtype=np.intp)
        _walk(np.cumsum(self.long_run_shares), np.cumsum(self.matrix, axis=1), rng.random(len(path)), path)
        finishes = Finishes(np.empty(len(path)), np.empty(len(path), dtype=np.intp), np.empty(len(path)))
        for state, race in enumerate(races):
            if (chosen := path == state).any():
                for whole, part in zip(
                    finishes,
                    race.draw(race.cells(schedule)[chosen], schedule.is_stop[chosen], rng),
                    strict=True,
                ):
                    whole[chosen] = part
        layout = races[0].layout
        right = layout.right[races[0].cells(schedule)]
        trials, diagnostics = run_session(design, schedule, finishes, layout.responses, right, rng)

        values = {name: value for race in races for name, value in race.truth.values.items()}
        stay = {"stay": float(self.stay)} if isinstance(self.stay, Real) else {}
        logs = np.column_stack(
            [_log_likelihoods(race, schedule, trials, finishes.response) for race in races]
        )
        truth = Truth(
            values=values | stay | {"states": float(len(races))} | diagnostics,
            on_bound=frozenset().union(*(race.truth.on_bound for race in races)),
            states=ranks[path],
            best_states=ranks[_most_probable(self.long_run_shares, self.matrix, logs)],
        )
        return Simulation(trials=trials, truth=truth)

    @cached_property
    def _races(self) -> list[tuple[Race, tuple[str, str]]]:
        """Each state as a race, with the prefixes of its parameters' names."""
        return [
            (state, (f"states.{name}.", f"states.{name}.go."))
            if isinstance(state, Race)
            else (Race(go=state), (f"states.{name}.",) * 2)
            for name, state in self.states.items()
        ]

    def _in_design(self, design: Design) -> tuple[list[RaceInDesign], NDArray[np.int64]]:
        """The states in the design, and the rank of each by its mean RT."""
        known = vars(self).get("_last_design")
        if known is None or known[0][0].design is not design:
            races = [RaceInDesign.of(race, design, prefixes) for race, prefixes in self._races]
            if len({race.layout.responses for race in races}) > 1:
                listed = "; ".join(
                    f"{name}: {race.layout.responses}" for name, race in zip(self.states, races, strict=True)
                )
                raise InputError(f"All states must have the same responses. They have {listed}.")
            order = np.argsort([_mean_rt(race) for race in races], kind="stable")
            known = vars(self)["_last_design"] = races, np.argsort(order) + 1
        return known


def _mean_rt(race: RaceInDesign) -> float:
    """A race's mean has no closed form. All states get the same random numbers, to settle near ties."""
    rng = np.random.default_rng(0)
    cells = np.resize(race.cells(race.design.schedule(rng)), _TRIALS_TO_RANK_STATES)
    times = race.draw(cells, np.zeros(len(cells), dtype=bool), rng).go_time
    times = times[times < (race.design.deadline or np.inf)]
    return times.mean() if len(times) else np.inf


def _log_likelihoods(
    race: RaceInDesign, schedule: Schedule, trials: pd.DataFrame, response: Integers
) -> Floats:
    rt = trials["rt"].to_numpy()
    observed = Observations(
        cells=race.layout.cells,
        responses=race.layout.responses,
        cell=race.cells(schedule),
        winners=np.where(np.isnan(rt), 0, 1 << response),
        rt=rt,
        ssd=np.where(schedule.is_stop, trials["ssd"].to_numpy(), np.inf),
        deadline=np.full(len(rt), race.design.deadline or np.inf),
    )
    likelihood = Likelihood(race.layout, observed)
    return likelihood.pointwise(race.layout.table.values())


def _most_probable(start: Floats, matrix: Floats, logs: Floats) -> Integers:
    densities = np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-300
    forward, backward = np.empty_like(densities), np.empty_like(densities)
    _filter(start, matrix, densities, forward)
    _filter(np.ones(len(start)), matrix.T.copy(), densities[::-1].copy(), backward)
    return np.argmax(forward * densities * backward[::-1], axis=1)


@kernel(allocates=False)
def _filter(start: Any, matrix: Any, densities: Any, ahead: Any) -> None:
    """Fill `ahead` with each trial's state probabilities given the trials before it."""
    for state in range(len(start)):
        ahead[0, state] = start[state]
    for trial in range(1, len(densities)):
        total = 0.0
        for state in range(len(start)):
            ahead[trial, state] = 0.0
            for before in range(len(start)):
                ahead[trial, state] += (
                    ahead[trial - 1, before] * densities[trial - 1, before] * matrix[before, state]
                )
            total += ahead[trial, state]
        for state in range(len(start)):
            ahead[trial, state] /= total


@kernel(allocates=False)
def _walk(start: Any, cumulative: Any, uniforms: Any, path: Any) -> None:
    for trial in range(len(path)):
        edges, state = cumulative[path[trial - 1]] if trial else start, 0
        while state < len(edges) - 1 and uniforms[trial] >= edges[state]:
            state += 1
        path[trial] = state
