"""A switching model's likelihood, bound to one person's trials."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.contracts import Replicated, SetsDelays
from racesim.errors import InputError
from racesim.models.race.kinds import Finishes
from racesim.models.race.likelihood.base import Drawer, fixed_values
from racesim.models.race.likelihood.bound import RaceLikelihood
from racesim.models.race.likelihood.chained import ChainedLikelihood
from racesim.models.race.likelihood.observations import RaceTrials, observe, read_cells, read_column
from racesim.models.switching.layout import ChainLayout, SwitchingLayout
from racesim.models.switching.structure import SwitchingStructure
from racesim.numerics.scaled import NEVER
from racesim.parameters import NON_NEGATIVE
from racesim.parameters.table import TrialRows
from racesim.parameters.tape import Tape, Traced
from racesim.parameters.values import Cell

Order = tuple[int, ...]
_FAVOUR = 4.0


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


class SwitchingLikelihood(ChainedLikelihood):
    """A switching model's `Likelihood`, of trials in the order of their rows."""

    def __init__(
        self, model: SwitchingStructure, trials: SwitchingTrials, kind: str, cut_offs: tuple[float, float]
    ) -> None:
        self.model = model
        races = zip(model.races, trials.states, strict=True)
        super().__init__(
            [RaceLikelihood(race, own, kind, cut_offs, prefixes) for (race, prefixes), own in races]
        )
        self.notes = [*trials.notes, *self._states[0].notes]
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
        self._wire()

    def _wire(self) -> None:
        chain, trials = self._chain, len(self.used)
        tape = Tape(chain.table.known())
        rows = self._rows if chain.varies else self._rows.take([0])
        traced = {
            name: Traced(tape, tape.positions(own, rows)) for name, own in chain.placed.bindings.items()
        }
        sources = tape.bounded(self.model.chain_numbers(traced, rows.columns, tape.where_is), NON_NEGATIVE)
        positions = [[self._names.index(own.name) for own in part.table.free] for part in self.layout.parts]
        smoothing = self.model.smoothing(sources, trials)
        self._chain_up(positions, chain.table, tape, sources, smoothing, np.arange(trials))
        if self._path is not None:
            self._offsets[self._path[:, None] != np.arange(len(self._states))] = NEVER

    def check_formulas(self, values: Floats) -> None:
        for state, own in self._of_states(values):
            state.check_formulas(own)
        self._chain.placed.check(self._of_chain(values), self._rows)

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

    def drawer(self, values: Floats, rng: np.random.Generator) -> Drawer:
        """Each row of values has a new path of states."""
        paths = [
            self.model.walk(self._chain.numbers(own, self._rows), len(self.used), rng)
            if self._path is None
            else self._path
            for own in self._of_chain(values)
        ]
        path = np.array(paths)[:, self.used]
        drawers = [state.drawer(own, rng) for state, own in self._of_states(values)]

        def draw(row: Integers, trial: Integers, ssd: Floats) -> Finishes:
            finishes = Finishes(np.empty(len(row)), np.empty(len(row), dtype=np.intp), np.empty(len(row)))
            for state, drawer in enumerate(drawers):
                chosen = path[row, trial] == state
                for whole, part in zip(finishes, drawer(row[chosen], trial[chosen], ssd), strict=True):
                    whole[chosen] = part
            return finishes

        return draw

    def replicate(
        self, values: Floats, rng: np.random.Generator, delays: SetsDelays | None = None
    ) -> Replicated:
        rt, response, ssd = super().replicate(values, rng, delays)
        return Replicated(rt * self._stretches, response, ssd * self._stretches)

    def uninformed(self) -> list[str]:
        informed, names = set(self._chain.table.positions), []
        for at, state in enumerate(self._states):
            own = [entry.name for entry in (*state.parameters, *state.quantities)]
            lacking = state.uninformed() if self._path is None or at in self._path[self.used] else own
            informed |= set(own) - set(lacking)
            names += lacking
        return [name for name in dict.fromkeys(names) if name not in informed]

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

    def _of_chain(self, values: Floats) -> Floats:
        return self._chain.table.completed(values[..., self._positions[-1]])


def check_responses(names: Sequence[str], responses: Sequence[Any]) -> None:
    if len(set(responses)) > 1:
        listed = "; ".join(f"{name}: {own}" for name, own in zip(names, responses, strict=True))
        raise InputError(f"All states must have the same responses. They have {listed}.")
