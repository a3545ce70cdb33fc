"""A switching model's likelihood, bound to one person's trials.

Each state's race gives every trial's log-likelihood. The chain's smoother turns these into that of the
session, and into each trial's probability of each state. With those as weights, the races give the gradient.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.models.race.likelihood.algebra import POINTWISE, STAGE, WEIGHTED
from racesim.models.race.likelihood.bound import BoundLikelihood, RaceLikelihood, fixed_values
from racesim.models.race.likelihood.observations import RaceTrials, observe, read_cells, read_column
from racesim.models.race.likelihood.workspace import Floats2, Integers1, Integers2
from racesim.models.switching.layout import ChainLayout, SwitchingLayout
from racesim.models.switching.smoothers import chain_arrays, chain_at
from racesim.models.switching.structure import SwitchingStructure
from racesim.numerics import WIDTH, exp, helper, load, maximum, store
from racesim.numerics.compiling import entry_point
from racesim.numerics.forward_backward import LEAST_LOG_DENSITY, LEAST_LOG_RATIO
from racesim.numerics.memory import Packed, c_signature, call, floats_at, integers_at, unpacker
from racesim.numerics.scaled import NEVER
from racesim.parameters import NON_NEGATIVE
from racesim.parameters.table import TrialRows
from racesim.parameters.tape import BACKWARD, FORWARD, Tape, Traced, compiled_interpreter, steps_at
from racesim.parameters.values import Cell

Order = tuple[int, ...]
# The columns of `SwitchingArrays.states`, and the entries of its `addresses`.
_FUNCTION, _CONTEXT, _EACH, _COUNT = range(4)
_CHAIN, _SMOOTH, _OWN, _TAPE, _INTERPRET, _SIZE = range(6)
# A trial this improbable in a state adds nothing to the gradient, however steep its density is there.
_NO_WEIGHT = 1e-14
_FAVOUR = 4.0


class SwitchingArrays(NamedTuple):
    addresses: Integers1
    states: (
        Integers2  # state: its likelihood's function and context, its trials' array, its number of parameters
    )
    positions: Integers2  # state, parameter: its place among the model's
    given: Floats2  # the same: its value
    slopes: Floats2
    rows: Integers1  # used trial: its place in the session
    offsets: Floats2  # trial, state: 0, or NEVER where a schedule rules the state out
    logs: Floats2  # trial, state: the log-likelihood
    chain_positions: Integers2  # free parameter of the chain: its place on the tape, and among the model's
    sources: Integers1  # the chain's number: its place on the tape


_switching_at = unpacker(SwitchingArrays)


@attrs.frozen(eq=False)
class SwitchingTrials:
    """Trials as each state sees them, with times divided by their `stretches`, and the chain's cells."""

    data: pd.DataFrame
    states: list[RaceTrials]
    cells: Sequence[Cell]
    cell: Integers
    stretches: Floats
    notes: tuple[str, ...]

    @classmethod
    def of(cls, model: SwitchingStructure, data: pd.DataFrame) -> "SwitchingTrials":
        states = [observe(race, data) for race, _ in model.races]
        check_responses(model.names, [own.responses for own in states])
        notes = tuple(dict.fromkeys(note for own in states for note in own.notes))
        codes, items = pd.factorize(data["item"], sort=True) if "item" in data else (None, None)
        by = np.broadcast_to(model.stretches(items if items is None else items.tolist(), codes), len(data))
        states = [
            attrs.evolve(own, rt=own.rt / by, ssd=own.ssd / by, deadline=own.deadline / by, notes=())
            for own in states
        ]
        factors = model.chain_factors(list(data.columns), "by(...), among the data's columns")
        return cls(data, states, *read_cells(data, factors)[:2], by, notes)

    @property
    def rt(self) -> Floats:
        return self.states[0].rt

    def rows(self, chosen: Integers) -> "SwitchingTrials":
        """Some of the trials, with all the cells."""
        states = [own.rows(chosen) for own in self.states]
        return SwitchingTrials(
            self.data.iloc[chosen], states, self.cells, self.cell[chosen], self.stretches[chosen], self.notes
        )


class SwitchingLikelihood(BoundLikelihood):
    """A switching model's `Likelihood`, of trials in the order of their rows.

    A response beyond the cut-offs keeps its place in the chain, and tells nothing of the state.
    """

    def __init__(
        self, model: SwitchingStructure, trials: SwitchingTrials, kind: str, cut_offs: tuple[float, float]
    ) -> None:
        self.model = model
        self._states = [
            RaceLikelihood(race, own, kind, cut_offs, prefixes)
            for (race, prefixes), own in zip(model.races, trials.states, strict=True)
        ]
        first = self._states[0]
        self.used, self.trials, self.right, self.stops = first.used, first.trials, first.right, first.stops
        self.notes = [*trials.notes, *first.notes]
        self._stretches = trials.stretches[self.used]
        self._log_jacobians = -np.log(self._stretches) * (self.trials.winners > 0)

        self._chain = ChainLayout(model, trials.cells)
        columns = {name: read_column(trials.data, name) for name in model.chain_columns}
        self._rows = TrialRows.of(trials.cell, columns)
        self._path = model.known_path(trials.data)

        self.layout = SwitchingLayout([state.layout for state in self._states], self._chain)
        self.parameters = self.layout.table.free
        self.quantities = self.layout.quantities
        self.fixed = fixed_values(self.layout.table)
        self._names = [entry.name for entry in self.parameters]
        self._positions = [
            [self._names.index(own.name) for own in part.table.free] for part in self.layout.parts
        ]
        self._wire()

    def _wire(self) -> None:
        chain, trials, count = self._chain, len(self.used), len(self._states)
        tape = Tape(np.array([0.0 if entry.free else entry.value for entry in chain.table.entries]))
        rows = self._rows if chain.varies else self._rows.take([0])
        traced = {
            name: Traced(tape, tape.positions(own, rows)) for name, own in chain.placed.bindings.items()
        }
        sources = tape.bounded(self.model.chain_numbers(traced, rows.columns, tape.where_is), NON_NEGATIVE)
        smoothing = self.model.smoothing(sources, trials)
        self._arrays = chain_arrays(sources.size, trials, count)
        packed = [Packed(self._arrays), Packed(smoothing.own), Packed(tape.finished())]

        *of_states, of_chain = self._positions
        positions = np.zeros((count, max(map(len, of_states))), dtype=np.intp)
        for row, own in zip(positions, of_states, strict=True):
            row[: len(own)] = own
        self._offsets, self._logs = np.zeros((2, trials, count))
        if self._path is not None:
            self._offsets[self._path[:, None] != np.arange(count)] = NEVER
        on_tape = np.flatnonzero([entry.free for entry in chain.table.entries])
        addresses = [packed[0].address, smoothing.function, packed[1].address, packed[2].address]
        arrays = SwitchingArrays(
            addresses=np.array([*addresses, compiled_interpreter().address, len(self.parameters)], np.intp),
            states=np.array(
                [
                    (own.function, own.context, own.each.ctypes.data, len(own.parameters))
                    for own in self._states
                ],
                dtype=np.intp,
            ),
            positions=positions,
            given=np.zeros(positions.shape),
            slopes=np.zeros(positions.shape),
            rows=np.flatnonzero(self.used),
            offsets=self._offsets,
            logs=self._logs,
            chain_positions=np.column_stack([on_tape, of_chain]).astype(np.intp),
            sources=sources.ravel().copy(),
        )
        self._packed = [*packed, Packed(arrays)]
        self.context = self._packed[-1].address
        self.function = _compiled().address

    def __call__(self, values: Floats, weights: Floats | None = None) -> tuple[float, Floats]:
        if weights is not None:
            raise InputError("The trials of a switching model are not independent, so they take no weights.")
        values = self._as_values(values)
        gradient = np.zeros_like(values)
        total = _compiled().ctypes(self.context, values.ctypes.data, gradient.ctypes.data)
        self.raise_errors()
        return total + self._log_jacobians.sum(), gradient

    def check_formulas(self, values: Floats) -> None:
        for state, own in self._of_states(values):
            state.check_formulas(own)
        self._chain.placed.check(self._of_chain(values), self._rows)

    def pointwise(self, values: Floats) -> Floats:
        """Where the session is impossible, so are the trials that no state allows, and the others are NaN."""
        if self(values)[0] > -np.inf:
            terms = self._logs.max(axis=1) - np.log(self._arrays.surprises)
            return terms[self.used] + self._log_jacobians
        logs = np.column_stack([state.pointwise(own) for state, own in self._of_states(values)])
        best = (logs + self._offsets[self.used]).max(axis=1)
        return np.where(best < LEAST_LOG_DENSITY / 2, -np.inf, np.nan)

    def held_out(self, values: Floats) -> Floats:
        """A trial's likelihood given all the others is the harmonic mean over its states' probabilities."""
        if self(values)[0] == -np.inf:
            return np.full(len(self.trials.rt), -np.inf)
        logs, weights = self._logs[self.used], self._arrays.weights[self.used]
        top = logs.max(axis=1)
        shares = weights * np.exp(np.minimum(top[:, None] - logs, -LEAST_LOG_RATIO))
        return top - np.log(shares.sum(axis=1, where=self._offsets[self.used] == 0)) + self._log_jacobians

    def state_probabilities(self, values: Floats) -> Floats:
        """Trials by states, for all rows of the data, averaged over the rows of `values`."""
        total = np.zeros_like(self._arrays.weights)
        for own in np.atleast_2d(values):
            self(own)
            total += self._arrays.weights
        total = np.maximum(total, 0)
        return total / total.sum(axis=1, keepdims=True)

    def derived(self, values: Floats) -> dict[str, Floats]:
        found = {
            name: each for state, own in self._of_states(values) for name, each in state.derived(own).items()
        }
        return found | self._chain.derived(self._of_chain(values))

    def replicate(self, values: Floats, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """Each row of values has a new path of states, and the delays that were observed."""
        paths = [
            self.model.walk(self._chain.numbers(own, self._rows), len(self.used), rng)
            if self._path is None
            else self._path
            for own in self._of_chain(values)
        ]
        path = np.array(paths)[None, :, self.used]
        rt, response = zip(
            *(state.replicate(own, rng) for state, own in self._of_states(values)), strict=True
        )
        rt_in_state = np.take_along_axis(np.array(rt), path, axis=0)[0]
        return rt_in_state * self._stretches, np.take_along_axis(np.array(response), path, axis=0)[0]

    def uninformed(self) -> list[str]:
        informed, names = set(self._chain.table.positions), []
        for at, state in enumerate(self._states):
            own = [entry.name for entry in (*state.parameters, *state.quantities)]
            lacking = state.uninformed() if self._path is None or at in self._path[self.used] else own
            informed |= set(own) - set(lacking)
            names += lacking
        return [name for name in dict.fromkeys(names) if name not in informed]

    def raise_errors(self) -> None:
        for state in self._states:
            state.raise_errors()

    @contextmanager
    def favouring(self, states: Integers) -> Iterator[None]:
        """For a while, make each of the used trials far likelier in this state than in the others."""
        before = self._offsets.copy()
        self._offsets[self.used] -= _FAVOUR * (states[:, None] != np.arange(len(self._states)))
        try:
            yield
        finally:
            self._offsets[:] = before

    @property
    def swappable(self) -> list[tuple[int, int]]:
        """The pairs of states whose free parameters correspond one to one, so that they can change places."""
        shapes = [
            [self.parameters[at].cell for at in self._own_positions(state)]
            for state in range(len(self._states))
        ]
        pairs = combinations(range(len(shapes)), 2) if self._path is None else ()
        return [(i, j) for i, j in pairs if shapes[i] == shapes[j]]

    def counterparts(self, order: Sequence[int]) -> Integers:
        """For each parameter, the position of the one whose place it takes in `reordered`."""
        positions = np.arange(len(self.parameters))
        for state, old in enumerate(order):
            if state != old:
                positions[self._own_positions(state)] = self._own_positions(old)
        return positions

    def swapped(self, values: Floats, pair: tuple[int, int]) -> Floats:
        """The values with which two states have changed places."""
        return self.reordered(values, self.order_of(pair))

    def order_of(self, pair: tuple[int, int]) -> Order:
        i, j = pair
        return tuple({i: j, j: i}.get(state, state) for state in range(len(self._states)))

    def reordered(self, values: Floats, order: Sequence[int]) -> Floats:
        """The values with which state k is what `order[k]` was."""
        named = self.fixed | dict(zip(self._names, np.moveaxis(values, -1, 0), strict=True))
        found = values[..., self.counterparts(order)]
        for name, own in self.model.swapped(named, order).items():
            if name in self._names:
                found[..., self._names.index(name)] = own
        return found

    def _own_positions(self, state: int) -> list[int]:
        """A state's parameters, and those that the chain has for it alone."""
        chain, name = self._chain, self.model.names[state]
        keys = (f"stay.{name}", f"dwell.{name}", f"transitions.{name}.{name}")
        bindings = [own for key, own in chain.placed.bindings.items() if key in keys]
        on_table = (at for own in bindings for each in own.positions.values() for at in each.tolist())
        entries = [chain.table.entries[at] for at in dict.fromkeys(on_table)]
        return self._positions[state] + [self._names.index(entry.name) for entry in entries if entry.free]

    def _of_states(self, values: Floats) -> list[tuple[RaceLikelihood, Floats]]:
        return [(state, values[..., own]) for state, own in zip(self._states, self._positions, strict=False)]

    def _of_chain(self, values: Floats) -> Floats:
        return self._chain.table.completed(values[..., self._positions[-1]])


def check_responses(names: Sequence[str], responses: Sequence[Any]) -> None:
    if len(set(responses)) > 1:
        listed = "; ".join(f"{name}: {own}" for name, own in zip(names, responses, strict=True))
        raise InputError(f"All states must have the same responses. They have {listed}.")


@cache
def _compiled() -> Any:
    return entry_point(_log_likelihood, c_signature(3))


def _log_likelihood(address: int, values_address: int, gradient_address: int) -> float:
    own = _switching_at(address)
    addresses, size = own.addresses, (own.addresses[_SIZE],)
    chain, tape = chain_at(addresses[_CHAIN]), steps_at(addresses[_TAPE])
    values, gradient = floats_at(values_address, size), floats_at(gradient_address, size)
    for on_tape, position in own.chain_positions:
        tape.numbers[on_tape] = values[position]
    if not call(addresses[_INTERPRET], (addresses[_TAPE], FORWARD)):
        return -np.inf
    for at in range(len(own.sources)):
        chain.numbers[at] = tape.numbers[own.sources[at]]

    trials, states = own.logs.shape
    for state in range(states):
        for at in range(own.states[state, _COUNT]):
            own.given[state, at] = values[own.positions[state, at]]
        if _run(own, state, POINTWISE) < 0:
            return -np.inf
        each = floats_at(own.states[state, _EACH], own.rows.shape)
        for trial in range(trials):
            own.logs[trial, state] = own.offsets[trial, state]
        for at in range(len(each)):
            own.logs[np.uintp(own.rows[at]), state] += each[at]
    total = _store_densities(own.logs, chain.densities) + call(
        addresses[_SMOOTH], (addresses[_CHAIN], addresses[_OWN])
    )
    if not LEAST_LOG_DENSITY / 2 < total < np.inf:
        return -np.inf

    gradient.fill(0.0)
    for state in range(states):
        each = floats_at(own.states[state, _EACH], own.rows.shape)
        for at in range(len(each)):
            weight = chain.weights[np.uintp(own.rows[at]), state]
            each[at] = weight if weight > _NO_WEIGHT and each[at] > 0.5 * NEVER else 0.0
        _run(own, state, WEIGHTED)
        for at in range(own.states[state, _COUNT]):
            gradient[own.positions[state, at]] += own.slopes[state, at]
    tape.adjoints.fill(0.0)
    for at in range(len(own.sources)):
        tape.adjoints[own.sources[at]] += chain.slopes[at]
    call(addresses[_INTERPRET], (addresses[_TAPE], BACKWARD))
    for on_tape, position in own.chain_positions:
        gradient[position] += tape.adjoints[on_tape]
    return total


@helper
def _store_densities(logs: Any, densities: Any) -> float:
    """Relative to each trial's largest. Returns the sum of those largest logarithms."""
    total = 0.0
    for trial in range(len(logs)):
        top = logs[trial, 0]
        for state in range(1, logs.shape[1]):
            top = max(top, logs[trial, state])
        for state in range(logs.shape[1]):
            densities[trial, state] = logs[trial, state] - top
        total += top
    flat = floats_at(densities.ctypes.data, (densities.size + WIDTH,))
    for at in range(0, densities.size, WIDTH):
        store(flat, at, exp(maximum(load(flat, at), LEAST_LOG_RATIO)))
    flat[densities.size :].fill(0.0)
    return total


@helper
def _run(own: Any, state: int, stage: int) -> float:
    context = own.states[state, _CONTEXT]
    integers_at(context, (STAGE + 1,))[STAGE] = stage
    return call(
        own.states[state, _FUNCTION], (context, own.given[state].ctypes.data, own.slopes[state].ctypes.data)
    )
