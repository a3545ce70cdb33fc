"""A race laid out over the cells of a design or a data set, for simulation and likelihood alike."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import nan
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Booleans, Floats, Integers
from racesim.errors import InputError, unknown_name
from racesim.models.go_sides import Accumulators
from racesim.models.race.contaminants import ROBUST_SHARES, STRAY_SHARE
from racesim.models.race.departures import correlated_times, slowed, wandered
from racesim.models.race.kinds import Finishes, KindTable
from racesim.models.race.structure import QUANTITIES, RaceStructure
from racesim.parameters import fixed
from racesim.parameters.fields import given_parameters
from racesim.parameters.table import Entry, ParameterTable, Placed, TrialRows
from racesim.parameters.values import Cell, cell_name, label
from racesim.trials import USUAL_KINDS

_MOST_RESPONSES = 32


@attrs.define(kw_only=True, eq=False, slots=False)
class RaceLayout:
    """Where a race finds each of its numbers among the `table`'s entries.

    `go` has each response's accumulator, or else the one go side. `right` has the position of each cell's
    right response, or -1. `failures` and `trigger` hold the race's rate of each kind of failure. Like
    `slowing` and `wandering`, they have no bindings where the race lacks that part.
    """

    race: RaceStructure
    table: ParameterTable
    cells: Sequence[Cell]
    responses: tuple[Any, ...]
    kinds: KindTable
    right: Integers
    go: Sequence[Placed]
    failures: Placed
    stop: Placed | None
    trigger: Placed
    contaminants: Sequence[Placed]
    slowing: Placed
    wandering: Placed
    prefix: str

    @property
    def go_parts(self) -> list[Placed]:
        """All that has a say on every trial."""
        return [*self.go, self.failures, *self.contaminants, self.slowing, self.wandering]

    @property
    def stop_parts(self) -> list[Placed]:
        """All that has a say only where the stop runner starts."""
        return [] if self.stop is None else [self.stop, self.trigger]

    def moving(self, with_slowing: bool) -> "RaceLayout":
        """The same, with go parameters that follow the columns of wandering, and perhaps of slowing."""
        go = self.go
        if self.wandering.bindings:
            go = [wandered(own, self.wandering) for own in go]
        if with_slowing and self.slowing.bindings:
            go = [slowed(own, self.slowing) for own in go]
        return self if go is self.go else attrs.evolve(self, go=go)

    def go_side(self, values: Floats, rows: TrialRows, tentative: bool = False) -> Any:
        parts = [placed.at(values, rows, tentative) for placed in self.go]
        return Accumulators(parts) if self.race.has_accumulators else parts[0]

    def check(self, values: Floats, rows: TrialRows, stops: Booleans) -> None:
        """Refuse a formula that leaves its domain. `stops` marks the trials that start the stop runner."""
        for placed in self.go_parts:
            placed.check(values, rows)
        for placed in self.stop_parts:
            placed.check(values, rows.take(stops))

    def draw(
        self,
        values: Floats,
        rows: TrialRows,
        stops: Booleans,
        rng: np.random.Generator,
        tentative: bool = False,
        added_time: Floats | None = None,
        correlated: bool = True,
    ) -> Finishes:
        """Run the runners on some trials, before it is known which of them wins."""

        def with_failures(times: Floats, rate: Placed, rows: TrialRows) -> Floats:
            for share in rate.values_on(values, rows, tentative).values():
                times = np.where(rng.random(len(times)) < share, np.inf, times)
            return times

        go, right, count = (
            self.go_side(values, rows, tentative),
            self.right.take(rows.cell),
            len(self.responses),
        )
        finish, response = go.draw(right, count, rng)
        go_time = np.array(with_failures(finish, self.failures, rows), dtype=float)
        stop_time = np.full(len(right), np.inf)
        if self.stop is not None and stops.any():
            own = rows.take(stops)
            stop = self.stop.at(values, own, tentative)
            if correlated and self.race.correlation:
                survival = go.log_survival(finish, right, count)[stops]
                times = correlated_times(stop, survival, self.race.correlation, rng)
            else:
                times = stop.sample(len(own.cell), rng)
            stop_time[stops] = with_failures(times, self.trigger, own)
        if added_time is not None:
            go_time += added_time
        response = np.array(response, dtype=np.intp)
        for placed in self.contaminants:
            chosen = np.flatnonzero(
                rng.random(len(right)) < placed.values_on(values, rows, tentative)["share"]
            )
            contaminant = placed.at(values, rows.take(chosen), tentative)
            go_time[chosen], response[chosen] = contaminant.draw(right[chosen], count, rng)
            stop_time[chosen] = np.inf
        return Finishes(go_time, response, stop_time)

    @cached_property
    def stop_columns(self) -> list[str]:
        """The columns that the stop runner's formulas read."""
        bindings = self.stop.bindings.values() if self.stop else ()
        return [column for binding in bindings if binding.rule for column in binding.rule.columns]

    @cached_property
    def stop_cells(self) -> list[tuple[Cell, list[int]]]:
        """The levels of the factors that the stop runner varies by, each with the cells that have them."""
        found: dict[str, tuple[Cell, list[int]]] = {}
        if self.stop and all(binding.constant for binding in self.stop.bindings.values()):
            return [({}, list(range(len(self.cells))))]
        for cell in range(len(self.cells)) if self.stop else ():
            entries = [self.table.entries[at] for at in self.stop.positions(cell)]  # type: ignore[union-attr]
            levels = {factor: level for entry in entries for factor, level in entry.cell.items()}
            found.setdefault(cell_name("", levels), (levels, []))[1].append(cell)
        return list(found.values())

    @cached_property
    def quantities(self) -> list[Entry]:
        """The mean and the SD of the stop runner, for each of `stop_cells`."""
        return [
            Entry(
                cell_name(family, cell) if cell else family, family, cell, declaration, nan, False, "", True
            )
            for cell, _ in self.stop_cells
            for family, declaration in ((self.prefix + name, own) for name, own in QUANTITIES.items())
        ]

    def derived(self, values: Floats, stops: TrialRows | None = None) -> dict[str, Floats]:
        """The `quantities`. Where the stop runner follows columns, they pool all the `stops`."""
        moments: list[Any] = []
        for _, cells in self.stop_cells:
            assert self.stop is not None
            if not self.stop_columns:
                rows, weights = TrialRows.of(np.array(cells[:1])), np.ones(1)
            elif stops is not None and (is_own := np.isin(stops.cell, cells)).any():
                rows, weights = _distinct_rows(stops.take(is_own), self.stop_columns)
            else:
                moments += [np.full(values.shape[:-1], nan)] * 2
                continue
            zeros = np.zeros((*values.shape[:-1], len(weights)))
            means, sds = (own + zeros for own in self.stop.at(values, rows).moments())
            if len(weights) == 1:
                moments += [means[..., 0], sds[..., 0]]
            else:
                mean = means @ weights
                moments += [mean, np.sqrt((sds**2 + (means - mean[..., None]) ** 2) @ weights)]
        return {entry.name: own for entry, own in zip(self.quantities, moments, strict=True)}


def _distinct_rows(rows: TrialRows, columns: Sequence[str]) -> tuple[TrialRows, Floats]:
    """One of each set of trials that agree in some columns, and the sets' shares."""
    codes = [np.unique(rows.columns[name][rows.index], return_inverse=True)[1] for name in columns]
    _, firsts, counts = np.unique(codes, axis=1, return_index=True, return_counts=True)
    return rows.take(firsts), counts / counts.sum()


def lay_out(
    race: RaceStructure,
    cells: Sequence[Cell],
    responses: Sequence[Any],
    kinds: Sequence[str] = USUAL_KINDS,
    prefixes: tuple[str, str] = ("", "go."),
    robust: Mapping[str, Any] | None = None,
) -> RaceLayout:
    """`prefixes` go before the names of the race's parameters, and before those of its go side.

    `robust` has the contaminants of the robust likelihood, by the names of their shares.
    """
    table = ParameterTable()
    prefix, go_prefix = prefixes
    right = _right_responses(race, cells, [label(response) for response in responses])
    if race.has_accumulators:
        go, parts = [], list(race.go_parts.items())
        for position, response in enumerate(responses):
            path, runner = parts[position % len(parts)]
            own = [
                {**cell, "accumulator": response, "match": bool(at == position)}
                for cell, at in zip(cells, right, strict=True)
            ]
            go.append(table.place(go_prefix + path, runner, own))
    else:
        go = [table.place(go_prefix, race.go, cells)]
    stop = None if race.stop is None else table.place(f"{prefix}stop.", race.stop, cells, stopping=True)
    rates = list(given_parameters(race))
    trigger, failures = (
        table.place(prefix, None, cells, [own for own in rates if own[0] == name], stopping)
        for name, stopping in [("trigger_failure", True), ("go_failure", False)]
    )
    contaminants = [table.place(prefix + path, part, cells) for path, part in race.all_contaminants.items()]
    slowing = table.place(f"{prefix}slowing.", race.slowing, cells)
    wandering = table.place(f"{prefix}wandering.", race.wandering, cells)
    for name, part in (robust or {}).items():
        is_free = name in race.robust_shares("robust")
        share = name, ROBUST_SHARES[name], 0.0 if is_free else fixed(STRAY_SHARE)
        placed = table.place("" if is_free else prefix, None, cells, [share])
        contaminants.append(Placed(part, {"share": placed.bindings[name]}))
    return RaceLayout(
        race=race,
        table=table,
        cells=cells,
        responses=tuple(responses),
        kinds=KindTable.of(race.kinds, kinds, responses),
        right=right,
        go=go,
        failures=failures,
        stop=stop,
        trigger=trigger,
        contaminants=contaminants,
        slowing=slowing,
        wandering=wandering,
        prefix=prefix,
    )


def _right_responses(race: RaceStructure, cells: Sequence[Cell], labels: list[str]) -> Integers:
    """Without a stimulus, the first response is the right one."""
    stimuli = [label(cell.get("stimulus", labels[0])) for cell in cells]
    if race.needs_right_response and (strays := [name for name in stimuli if name not in labels]):
        raise unknown_name(
            "response", strays[0], labels, "the levels of stimulus, which name the right response"
        )
    fewest, most, _ = race.responses_allowed
    if not fewest <= len(labels) <= min(most, _MOST_RESPONSES):
        who = "A race" if race.has_accumulators else f"A {type(race.go).__name__}"
        allowed = f"{fewest}" if fewest == most else f"from {fewest} to {min(most, _MOST_RESPONSES)}"
        shown = f": {', '.join(labels)}" if len(labels) < 10 else ""
        raise InputError(f"{who} can have {allowed} responses. This one has {len(labels)}{shown}.")
    return np.array([labels.index(name) if name in labels else -1 for name in stimuli], dtype=np.intp)
