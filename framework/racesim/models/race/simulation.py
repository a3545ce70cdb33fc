"""From a race and a design to a table of trials: the controllers, the deadline and the truth."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats, Integers
from racesim.contracts import Truth
from racesim.design import Design
from racesim.errors import InputError
from racesim.models.race.departures import LEVEL, history
from racesim.models.race.kinds import NO_RESPONSE, Finishes, KindTable
from racesim.models.race.layout import RaceLayout, lay_out
from racesim.models.race.structure import RaceStructure
from racesim.parameters.table import ParameterTable, TrialRows
from racesim.trials import KIND, STOP, USUAL_KINDS, Schedule

EVERY_TRIAL = slice(None)
# Draws the finishes of some trials of a session, given every trial's SSD.
Draw = Callable[[Any, Floats], Finishes]


def lay_out_in(race: RaceStructure, design: Design, prefixes: tuple[str, str] = ("", "go.")) -> RaceLayout:
    """The race over the design's cells."""
    if not isinstance(design, Design):
        raise InputError(f"design must be a Design; got {design!r}.")
    cells, _ = design.cells(race.cell_factors(list(design.factors), "by(...), for this design"))
    return lay_out(
        race, cells, race.response_names(design.levels.get("stimulus")), design.kind_names, prefixes
    )


def truth_of(table: ParameterTable, derived: Mapping[str, Any]) -> Truth:
    named = table.named
    edges = [e.name for e in named if e.value in (e.declaration.domain.lower, e.declaration.domain.upper)]
    values = {entry.name: entry.value for entry in named} | {
        name: float(own) for name, own in derived.items()
    }
    return Truth(values=values, on_bound=frozenset(edges))


class RaceInDesign:
    """All that stays the same when a race is run in a design again and again."""

    def __init__(self, race: RaceStructure, design: Design, prefixes: tuple[str, str] = ("", "go.")) -> None:
        self.race = race
        self.design = design
        self.layout = lay_out_in(race, design, prefixes)
        if design.stop_share > 0 and race.stop is None:
            raise InputError(
                f"The design has stop trials, but {prefixes[0][:-1] or 'the race'} has no stop runner."
            )
        table = self.layout.table
        table.check_changed_cells()
        self.values = table.values()
        self._moving = self.layout.moving(with_slowing=False)
        self.is_scored = not (race.only_simulates or self.layout.kinds.only_simulate)
        self._factors = list(self.layout.cells[0])
        self._positions = design.cells(self._factors)[1]
        self.truth = truth_of(table, self._derived(None))

    def cells(self, schedule: Schedule) -> Integers:
        return self._positions.take(schedule.cells(self._factors))

    def rows(self, schedule: Schedule, ssd: Floats) -> TrialRows:
        """A session's trials, as the race's parameters see them."""
        columns = self.race.columns
        known = schedule.columns([name for name in columns if name != "ssd"]) if columns else {}
        return TrialRows.of(self.cells(schedule), {**known, "ssd": ssd})

    def stops(self, schedule: Schedule) -> Booleans:
        """The trials on which the stop runner starts."""
        return (self.layout.kinds.lag < np.inf).take(schedule.kind)

    def draw(
        self,
        schedule: Schedule,
        chosen: Any,
        ssd: Floats,
        rng: np.random.Generator,
        path: Floats | None = None,
    ) -> Finishes:
        """`path` is that of the race's wandering. Slowing is added to the times, which suits any go side."""
        rows, stops = self.rows(schedule, ssd), self.stops(schedule)
        added: Any = None
        if path is not None:
            rows = rows._replace(columns={**rows.columns, LEVEL: path})
        if chosen is not EVERY_TRIAL:
            rows, stops = rows.take(chosen), stops[chosen]
        if slowing := self.layout.slowing.bindings.values():
            columns = history(np.arange(len(schedule), dtype=float), schedule.block, schedule.is_stop)
            added = sum(own.on(self.values, rows) * columns[own.name][chosen] for own in slowing)
        return self._moving.draw(self.values, rows, stops, rng, bool(self.race.columns), added)

    def true_values(self, schedule: Schedule, ssd: Floats) -> dict[str, float]:
        """Those of a finished session, on all of whose trials the formulas must have been within bounds."""
        if not self.race.columns:
            return dict(self.truth.values)
        rows, stops = self.rows(schedule, ssd), self.stops(schedule)
        self.layout.check(self.values, rows, stops)
        return {**self.truth.values, **self._derived(rows.take(stops))}

    def _derived(self, stops: TrialRows | None) -> dict[str, float]:
        if stops is None and not self.race.columns and self.race.has_formulas:
            every = TrialRows.of(np.arange(len(self.layout.cells)))
            self.layout.check(self.values, every, np.ones(len(every.cell), dtype=bool))
        return {name: float(value) for name, value in self.layout.derived(self.values, stops).items()}


class Session(NamedTuple):
    """`ssd` is infinite where a trial has none, and `response` a position or `NO_RESPONSE`."""

    trials: pd.DataFrame
    rt: Floats
    ssd: Floats
    response: Integers
    diagnostics: dict[str, float]


def run_session(
    race: RaceInDesign, schedule: Schedule, draw: Draw, follows_ssd: bool, rng: np.random.Generator
) -> Session:
    """`follows_ssd` says whether the finishes depend on the delays. `race` has the responses."""
    design, kinds = race.design, race.layout.kinds
    no_delays = np.full(len(schedule), np.inf)
    finishes = draw(EVERY_TRIAL, no_delays)
    if follows_ssd and np.isin(schedule.kind, list(design.controllers)).any():
        rng = np.random.default_rng(rng.integers(2**63))
        _settle(design, schedule, kinds, finishes, draw, rng)
    ssd = _delays(design, schedule, kinds, finishes, rng)
    rt, response = kinds.observe(schedule.kind, ssd, finishes, design.deadline or np.inf)

    silent = response == NO_RESPONSE
    right = race.layout.right.take(race.cells(schedule))
    columns = {
        "participant": np.ones(len(rt), dtype=np.int64),
        "block": schedule.block.astype(np.int64),
        "trial": np.arange(1, len(rt) + 1),
        **({} if schedule.kinds == USUAL_KINDS else {KIND: _column(schedule.kinds, schedule.kind)}),
        **{name: _column(schedule.levels[name], codes) for name, codes in schedule.codes.items()},
        **schedule.covariates,
        "response": _column(kinds.labels, response),
        "correct": np.where(silent, np.nan, response == right),
        "rt": rt,
        "ssd": np.where(ssd < np.inf, ssd, np.nan),
    }
    if design.deadline is not None:
        columns["deadline"] = np.full(len(rt), float(design.deadline))
    figures: dict[str, Any] = {}
    if STOP in design.controllers and (stops := schedule.is_stop).any():
        figures["p_respond"] = np.count_nonzero(~silent[stops]) / np.count_nonzero(stops)
        figures |= design.controllers[STOP].diagnostics(ssd[stops])
    diagnostics = {f"design.{name}": float(figure) for name, figure in figures.items()}
    return Session(_frame(columns, len(rt)), rt, ssd, response, diagnostics)


def _delays(
    design: Design, schedule: Schedule, kinds: KindTable, finishes: Finishes, rng: np.random.Generator
) -> Floats:
    """Each controller sets those of its own kind of trial, and knows what came of the kinds before it."""
    ssd = np.full(len(schedule), np.inf)
    rt = np.where(finishes.go_time < (design.deadline or np.inf), finishes.go_time, np.nan)
    for kind, controller in design.controllers.items():
        if (own := schedule.kind == kind).any():
            critical = rt - finishes.stop_time - kinds.lag[kind]
            np.copyto(ssd, controller.delays(schedule, own, rt, critical, rng), where=own)
            if len(design.controllers) > 1:
                rt[own & (ssd <= critical)] = np.nan
    return ssd


def _settle(
    design: Design,
    schedule: Schedule,
    kinds: KindTable,
    finishes: Finishes,
    draw: Draw,
    rng: np.random.Generator,
) -> None:
    """Redraw trials, in place, until each was drawn at the delay that its controller gives it.

    A delay depends on earlier trials only. So each round settles at least one more trial, and whether a
    trial is redrawn never depends on its own outcome.
    """
    drawn_at = np.full(len(schedule), np.inf)
    rehearsal = copy.deepcopy(rng)
    while True:
        rehearsal.bit_generator.state = rng.bit_generator.state
        delays = _delays(design, schedule, kinds, finishes, rehearsal)
        stale = delays != drawn_at
        if not stale.any():
            return
        for whole, part in zip(finishes, draw(stale, delays), strict=True):
            whole[stale] = part
        drawn_at = delays


def _frame(columns: dict[str, Any], rows: int) -> pd.DataFrame:
    """The constructor's checks would cost as much as the rest of a simulation.

    Columns of one type share a block, or else each copy for an estimator would first have to join them.
    """
    if not hasattr(pd.api, "internals"):  # before pandas 3
        return pd.DataFrame(columns)
    arrays, alike = list(columns.values()), defaultdict(list)
    for position, values in enumerate(arrays):
        alike[values.dtype.char if isinstance(values, np.ndarray) else position].append(position)
    blocks = [
        (arrays[kind] if isinstance(kind, int) else np.array([arrays[at] for at in places]), np.array(places))
        for kind, places in alike.items()
    ]
    names = _names(tuple(columns)).view()
    return pd.api.internals.create_dataframe_from_blocks(blocks, pd.RangeIndex(rows), names)


@lru_cache(maxsize=256)
def _names(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _column(levels: Sequence[Any], codes: Integers) -> Any:
    """Numbers stay numbers, and all else becomes categories. A code of -1 is a missing value."""
    if all(isinstance(level, int | float) for level in levels):
        return np.array(levels if codes.min() >= 0 else [*levels, np.nan])[codes]
    return pd.Categorical.from_codes(codes, dtype=_categories(tuple(levels)), validate=False)


@lru_cache(maxsize=256)
def _categories(levels: tuple[Any, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(levels)
