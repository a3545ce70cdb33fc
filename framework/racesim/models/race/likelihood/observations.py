"""What a race's likelihood needs to know of each trial."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers, checksum
from racesim.errors import InputError, unknown_name
from racesim.io.groups import running_numbers
from racesim.models.race.departures import history
from racesim.models.race.structure import RaceStructure
from racesim.parameters.values import Cell, label
from racesim.trials import (
    GO,
    KIND,
    STOP,
    as_predictor,
    kinds_of,
    numeric_column,
    require_columns,
    response_times,
    seconds_column,
)

# Rows that were sorted have under this share of the usual changes of kind, or of steps up or down in RT.
_FEWEST_CHANGES = 0.1
_ENOUGH_TRIALS = 20


@attrs.frozen(kw_only=True, eq=False)
class RaceTrials:
    """Trials as arrays.

    `cell` is a position in `cells`. `winners` has a bit set for each response that the trial may have
    ended in, so 0 means no response. `kind` is a position in `kinds`. `ssd` is infinite where a trial has
    none, and `deadline` NaN where not known. `columns` are those that formulas read. `number` rises
    as a person's trials ran, and `block` is the table's, where it has one.
    """

    cells: Sequence[Cell]
    responses: tuple[Any, ...]
    kinds: tuple[str, ...]
    cell: Integers
    kind: Integers
    winners: Integers
    rt: Floats
    ssd: Floats
    deadline: Floats
    number: Floats
    columns: Mapping[str, Any] = attrs.field(factory=dict)
    block: Integers | None = None
    notes: tuple[str, ...] = ()

    @cached_property
    def order(self) -> Integers:
        """The rows as the trials ran."""
        return np.argsort(self.number)

    @property
    def answered_go(self) -> Integers:
        """Those of them that are go trials with a response."""
        return self.order[((self.kind == GO) & (self.winners > 0))[self.order]]

    @property
    def gaps(self) -> int:
        """How many trials follow one that is missing."""
        return int(np.count_nonzero(np.diff(self.number[self.order]) != 1))

    def check_order(self, needed_by: str) -> None:
        """In rows that were sorted, neighbours are alike for another reason than wandering or slowing."""
        is_go, rt = self.kind[self.order] == GO, self.rt[self.order]
        changes = np.count_nonzero(is_go[1:] != is_go[:-1])
        rarer_kind = min(np.count_nonzero(is_go), np.count_nonzero(~is_go))
        steps = np.diff(rt[is_go & ~np.isnan(rt)])
        rarer, commoner = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
        for seen, usual, column in [(changes, rarer_kind, "kind of trial"), (rarer, commoner, "RT")]:
            if usual >= _ENOUGH_TRIALS and seen < _FEWEST_CHANGES * usual:
                raise InputError(
                    f"The rows seem to be sorted by {column}, and {needed_by} needs the order in which the "
                    f"trials ran. Give their numbers in a column 'trial', or fit without it: "
                    f"rdex({needed_by}=False)."
                )

    def history(self) -> dict[str, Any]:
        """The columns of a `Slowing`."""
        self.check_order("slowing")
        order = self.order
        block = np.zeros(len(order)) if self.block is None else self.block[order]
        columns = history(self.number[order], block, self.kind[order] == STOP)
        return {name: own[np.argsort(order)] for name, own in columns.items()}

    @property
    def checksum(self) -> str:
        """The same for two races only if they explain the same observations."""
        return checksum(self.rt, self.ssd, np.bitwise_count(self.winners) / len(self.responses))

    def rows(self, chosen: Any) -> "RaceTrials":
        """Some of the trials, with all the cells."""
        fields = attrs.asdict(self, recurse=False)
        arrays: Any = {name: own[chosen] for name, own in fields.items() if isinstance(own, np.ndarray)}
        return attrs.evolve(self, **arrays, columns={name: own[chosen] for name, own in self.columns.items()})


def observe(race: RaceStructure, data: pd.DataFrame) -> RaceTrials:
    """Read a trial table as a race sees it."""
    require_columns(data, ["rt"] if race.stop is None else ["rt", "ssd"], "A race")
    if data.empty:
        raise InputError("The data have no trials.")
    rt, missing = response_times(data), np.full(len(data), np.nan)
    kind, kinds = kinds_of(data)
    if race.stop is None and (kind == STOP).any():
        raise InputError("The data have stop trials, but the race has no stop runner.")
    recorded = [name for name in data.columns if name != "stimulus" or data[name].notna().any()]
    factors = race.cell_factors(recorded, "by(...), among the data's columns")
    cells, cell, codes, levels = read_cells(data, factors)

    given, answers = _levels(data["response"].where(~np.isnan(rt))) if "response" in data else (None, [])
    responses = _responses(race, levels.get("stimulus"), answers)
    is_unscored = ("correct" not in data or data["correct"].isna().all()) and not np.isnan(rt).all()
    may_have_one = race.responses_allowed.fewest == 1 and not race.names_its_responses
    if "stimulus" not in levels and not answers and is_unscored and may_have_one:
        responses = ("go",)
    right = _positions(levels["stimulus"], responses)[codes["stimulus"]] if "stimulus" in codes else None
    winners, notes = _winners(race, data, responses, right, given, answers)
    return RaceTrials(
        cells=cells,
        responses=responses,
        cell=cell,
        winners=np.where(np.isnan(rt), 0, winners),
        rt=rt,
        ssd=read_column(data, "ssd"),
        kind=kind,
        kinds=kinds,
        columns={name: read_column(data, name) for name in race.columns},
        deadline=_deadlines(data) if "deadline" in data else missing,
        number=running_numbers(data),
        block=pd.factorize(data["block"])[0] if race.slowing and "block" in data else None,
        notes=notes,
    )


def read_cells(
    data: pd.DataFrame, factors: Sequence[str]
) -> tuple[list[Cell], Integers, dict[str, Integers], dict[str, list[Any]]]:
    """The cells that occur and each trial's position among them; then each factor's codes and levels."""
    codes, levels, cell = {}, {}, np.zeros(len(data), dtype=np.intp)
    for name in factors:
        codes[name], levels[name] = _levels(data[name])
        if codes[name].min() < 0:
            raise InputError(f"Column {name!r} is empty in row {np.argmin(codes[name]) + 1}.")
        cell = np.unique(cell * len(levels[name]) + codes[name], return_inverse=True)[1]
    firsts = np.unique(cell, return_index=True)[1]
    return [{name: levels[name][codes[name][row]] for name in factors} for row in firsts], cell, codes, levels


def read_column(data: pd.DataFrame, name: str) -> Any:
    """A column as a formula gets it."""
    if name == "ssd":
        ssd = seconds_column(data, name) if name in data else np.full(len(data), np.nan)
        return np.where(np.isnan(ssd), np.inf, ssd)
    if name == KIND:
        kind, kinds = kinds_of(data)
        return np.array(kinds)[kind]
    require_columns(data, [name], "A formula")
    if data[name].hasnans:
        raise InputError(
            f"Column {name!r}, which a formula reads, is empty in row {np.argmax(data[name].isna()) + 1}."
        )
    return as_predictor(np.array(data[name].tolist()))


def _deadlines(data: pd.DataFrame) -> Floats:
    deadline = numeric_column(data, "deadline")
    if (deadline <= 0).any():
        raise InputError(
            f"Column 'deadline' must be above 0, but its row {np.argmax(deadline <= 0) + 1} is not."
        )
    return deadline


def _levels(column: pd.Series) -> tuple[Integers, list[Any]]:
    codes, levels = pd.factorize(column, sort=True)
    return codes, levels.tolist()


def _positions(levels: Sequence[Any], responses: Sequence[Any]) -> Integers:
    """Where each level is among the responses, whatever its letter case; -1 for none and for code -1."""
    known = {label(name).lower(): at for at, name in enumerate(responses)}
    known |= {label(name): at for at, name in enumerate(responses)}
    return np.array([*(known.get(label(level), known.get(label(level).lower(), -1)) for level in levels), -1])


def _responses(race: RaceStructure, stimuli: list[Any] | None, answers: list[Any]) -> tuple[Any, ...]:
    if stimuli is not None and len(stimuli) == 1 and _positions(stimuli, answers)[0] >= 0:
        return race.response_names(answers)
    default = race.response_names(stimuli)
    named_by_data = stimuli is None and len(answers) > 1 and _positions(answers, default).max() < 0
    return race.response_names(answers) if named_by_data and not race.needs_right_response else default


def _winners(
    race: RaceStructure,
    data: pd.DataFrame,
    responses: Sequence[Any],
    right: Integers | None,
    given: Integers | None,
    answers: list[Any],
) -> tuple[Integers, tuple[str, ...]]:
    """What each trial's `response` says, or else its `correct`, or else that it may have been any."""
    everyone = 2 ** len(responses) - 1
    winners = np.full(len(data), everyone, dtype=np.intp)
    if len(responses) == 1:
        return winners, ()
    correct = numeric_column(data, "correct") if "correct" in data else np.full(len(data), np.nan)
    scored = ~np.isnan(correct)
    if (strays := scored & (correct != 0) & (correct != 1)).any():
        raise InputError(
            f"Column 'correct' holds 1, 0 or nothing, but its row {np.argmax(strays) + 1} does not."
        )
    right_bit = 1 << (np.zeros(len(data), dtype=np.intp) if right is None else np.maximum(right, 0))
    if right is not None:
        scored &= right >= 0
    winners[scored] = np.where(correct == 1, right_bit, everyone - right_bit)[scored]
    if given is None or not answers:
        return winners, ()

    chosen = _positions(answers, responses)[given]
    if chosen.max() < 0 and not scored.any():
        if right is None:
            raise InputError(
                "To tell right responses from wrong ones, the data need 'stimulus' or 'correct'."
            )
        raise unknown_name("response", answers[0], responses, "column 'response', with no column 'correct'")
    if (
        right is None
        and race.needs_right_response
        and ((chosen == 0) != (correct == 1))[scored & (chosen >= 0)].any()
    ):
        raise InputError("The right response differs between trials, so the data need a column 'stimulus'.")
    winners[chosen >= 0] = 1 << chosen[chosen >= 0]
    strays = np.count_nonzero((given >= 0) & (chosen < 0)) if chosen.max() >= 0 else 0
    names = ", ".join(map(label, responses))
    return winners, (
        f"{strays} responses were none of {names}, and count as of unknown choice.",
    ) if strays else ()
