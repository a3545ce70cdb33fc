"""Trials as they are planned, and the trial table with the checks that every estimator makes on it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats, Integers
from racesim.errors import InputError, unknown_name

LEADING_COLUMNS = ("participant", "block", "trial")
TRAILING_COLUMNS = ("stimulus", "response", "correct", "rt", "ssd", "deadline")
COLUMNS = LEADING_COLUMNS + TRAILING_COLUMNS

# The kinds of trial that every design knows, by their codes. Only where there are more has a table the column
# `KIND`; without it, a stop trial is one with an `ssd`.
KIND = "trial_kind"
USUAL_KINDS = ("go", "stop")
GO, STOP = range(2)

# Nobody's typical RT is under 50 ms, and no speeded task's is over 50 s.
LONGEST_TYPICAL_SECONDS = 50.0
# How far a recorded delay may be from the one that was due, in seconds.
TIMING_ERROR = 0.004


@attrs.frozen(kw_only=True, eq=False)
class Schedule:
    """One session's trials as they are planned, before anybody responds.

    For each trial it has the `block`, the position of each factor's level in `codes`, the `covariates`, and
    the position of its `kind` among `kinds`.
    """

    block: Integers
    levels: Mapping[str, Sequence[Any]]
    codes: Mapping[str, Integers]
    covariates: Mapping[str, Floats]
    kind: Integers
    kinds: tuple[str, ...] = USUAL_KINDS

    def __len__(self) -> int:
        return len(self.block)

    @property
    def is_stop(self) -> Booleans:
        return self.kind == STOP

    def cells(self, factors: Sequence[str]) -> Integers:
        """Each trial's position among the combinations of some factors' levels, the last varying fastest."""
        if len(factors) == 1:
            return self.codes[factors[0]]
        cells = np.zeros(len(self), dtype=np.intp)
        for name in factors:
            cells = cells * len(self.levels[name]) + self.codes[name]
        return cells

    def columns(self, names: Iterable[str]) -> dict[str, Any]:
        """Some of the columns that the trial table will have, as arrays."""
        known = {"trial": np.arange(1.0, len(self) + 1), "block": self.block, **self.covariates}
        coded = {name: (levels, self.codes[name]) for name, levels in self.levels.items()}
        coded[KIND] = self.kinds, self.kind
        for name in set(names) - {*known, *coded}:
            raise unknown_name("column", name, ["ssd", *known, *coded], "this design")
        return {
            name: as_predictor(known[name] if name in known else np.array(coded[name][0])[coded[name][1]])
            for name in names
        }

    def describe(self, trial: int) -> dict[str, Any]:
        """A trial's number, block, levels and covariates."""
        levels = {name: self.levels[name][codes[trial]] for name, codes in self.codes.items()}
        covariates = {name: values[trial] for name, values in self.covariates.items()}
        return {"trial": trial + 1, "block": int(self.block[trial]), **levels, **covariates}


def as_predictor(column: Any) -> Any:
    """A column as a formula gets it, from a design and from data alike: floats, flags or text."""
    if column.dtype.kind in "iuf":
        return column.astype(float)
    return column if column.dtype.kind == "b" else column.astype(str)


def kinds_of(data: pd.DataFrame) -> tuple[Integers, tuple[str, ...]]:
    """Each trial's position among the kinds of trial, and these: the usual ones, then the table's own."""
    has_delay = data["ssd"].notna().to_numpy() if "ssd" in data else np.zeros(len(data), dtype=bool)
    if KIND not in data:
        return has_delay.astype(np.intp), USUAL_KINDS
    if data[KIND].hasnans:
        raise InputError(f"Column {KIND!r} is empty in row {np.argmax(data[KIND].isna()) + 1}.")
    codes, own = pd.factorize(data[KIND])
    kinds = tuple(dict.fromkeys([*USUAL_KINDS, *map(str, own)]))
    kind = np.array([kinds.index(str(name)) for name in own], dtype=np.intp)[codes]
    if (at_odds := (kind <= STOP) & (has_delay != (kind == STOP))).any():
        row = int(np.argmax(at_odds))
        has = "an" if has_delay[row] else "no"
        raise InputError(f"Row {row + 1} is a {kinds[kind[row]]} trial by {KIND!r}, but it has {has} ssd.")
    return kind, kinds


def usual_trials(data: pd.DataFrame) -> pd.DataFrame:
    """The go and the stop trials, which are all that the stop-signal task's own measures are about."""
    return data[kinds_of(data)[0] <= STOP] if isinstance(data, pd.DataFrame) and KIND in data else data


def require_columns(data: pd.DataFrame, names: Iterable[str], needed_by: str) -> None:
    """Raise `InputError` unless `data` has all these columns. `needed_by` names who asks."""
    for name in names:
        if name not in data.columns:
            present = ", ".join(map(str, data.columns))
            raise InputError(f"{needed_by} needs the column {name!r}. The data have: {present}.")


def numeric_column(data: pd.DataFrame, name: str) -> Floats:
    """A column as floats, NaN where missing. It may share the table's memory: do not write to it."""
    column = data[name]
    if column.dtype == np.float64:
        return column.to_numpy()
    numbers = pd.to_numeric(column.astype(object) if column.dtype == "category" else column, errors="coerce")
    unreadable = numbers.isna() & column.notna()
    if unreadable.any():
        row = int(unreadable.to_numpy().argmax())
        raise InputError(
            f"Column {name!r} must hold numbers, but its row {row + 1} has {column.iloc[row]!r}."
        )
    return numbers.to_numpy(dtype=np.float64, na_value=np.nan)


def seconds_column(data: pd.DataFrame, name: str) -> Floats:
    """`numeric_column` for times, which refuses what is plainly in milliseconds, or infinite."""
    times = numeric_column(data, name)
    if not (
        np.count_nonzero(times > LONGEST_TYPICAL_SECONDS)
        or np.count_nonzero(times < -LONGEST_TYPICAL_SECONDS)
    ):
        return times
    sizes = np.abs(times)
    if np.isinf(sizes).any():
        raise InputError(f"Column {name!r} holds Inf. Leave it empty (NaN) where there is no such time.")
    if 2 * np.count_nonzero(sizes > LONGEST_TYPICAL_SECONDS) > np.count_nonzero(sizes > 0):
        raise InputError(
            f"Column {name!r} is in milliseconds (its median is {np.median(times[sizes > 0]):g}), and "
            "racesim works in seconds. Divide it by 1000, or read the file with rs.read_trials."
        )
    return times


def response_times(data: pd.DataFrame) -> Floats:
    """The column `rt` in seconds, NaN where there was no response. Refuses codes such as 0 or -999."""
    rt = seconds_column(data, "rt")
    if np.count_nonzero(rt <= 0):
        value = float(rt[rt <= 0][0])
        advice = "Leave it empty (NaN) where there was no response, or read the file with rs.read_trials."
        if value != round(value, 4):  # A code is a round number.
            advice = (
                "The model that drew it can finish before the stimulus. Cut its go runner off at 0, as "
                "rs.ExGaussian(lower=0) does, or give it less spread. If it was recorded, leave it out."
            )
        raise InputError(f"Column 'rt' holds {value:g}, which is no response time. {advice}")
    return rt
