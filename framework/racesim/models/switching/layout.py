"""A switching model laid out over the cells of a design or a data set."""

from collections.abc import Sequence

import numpy as np

from racesim.arrays import Floats
from racesim.models.race.layout import RaceLayout
from racesim.models.switching.structure import SwitchingStructure
from racesim.parameters import PROBABILITY
from racesim.parameters.domains import Declaration
from racesim.parameters.table import Entry, ParameterTable, TrialRows
from racesim.parameters.values import Cell


class ChainLayout:
    """The chain's own parameters."""

    def __init__(self, model: SwitchingStructure, cells: Sequence[Cell]) -> None:
        self.model = model
        self.table = ParameterTable()
        self.placed = self.table.place("", None, cells, model.chain_declared)
        self.varies = bool(model.chain_columns or cells[0])
        self.quantities = [
            Entry(name, name, {}, Declaration(PROBABILITY), np.nan, False)
            for shares in model.all_shares
            for name in shares.derived
        ]

    def numbers(self, values: Floats, rows: TrialRows) -> Floats:
        self.placed.check(values, rows)
        given = self.placed.values_on(values, rows if self.varies else rows.take([0]))
        return self.model.chain_numbers(given, rows.columns, np.asarray)

    def derived(self, values: Floats) -> dict[str, Floats]:
        named = {entry.name: values[..., at] for at, entry in enumerate(self.table.entries)}
        return {
            name: shares.probabilities(named)[at]
            for shares in self.model.all_shares
            for name, at in shares.derived.items()
        }


class SwitchingLayout:
    """The states and the chain in one `table`, where a coefficient that they share stands once."""

    def __init__(self, states: Sequence[RaceLayout], chain: ChainLayout) -> None:
        self.parts: list[RaceLayout | ChainLayout] = [*states, chain]
        entries = {entry.name: entry for part in self.parts for entry in part.table.entries}
        self.table = ParameterTable(list(entries.values()), {name: at for at, name in enumerate(entries)})
        self.quantities = [entry for part in self.parts for entry in part.quantities]
        self.stop_columns = [column for state in states for column in state.stop_columns]

    def derived(self, values: Floats) -> dict[str, Floats]:
        found: dict[str, Floats] = {}
        for part in self.parts:
            found |= part.derived(values[..., [self.table.positions[name] for name in part.table.positions]])
        return found
