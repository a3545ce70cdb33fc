"""The trial table, cut up by participant and perhaps by condition."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.io import cells
from racesim.io.formats import within
from racesim.io.names import find_column, usual
from racesim.io.order import is_tidy, numbering, ranks, sorting

MOST_LEVELS = 1_000  # of a column that splits estimates or holds true states
# Numbers that rise on a smaller share of the rows are labels, and count nothing.
_RISING = 0.75


def factor_columns(trials: pd.DataFrame, names: str | Iterable[str] | None) -> list[str]:
    """The columns that a user means, each with no more levels than a factor may have."""
    found = [find_column(name, trials) for name in ([names] if isinstance(names, str) else names or ())]
    for name in found:
        within(MOST_LEVELS, trials[name].nunique(), "levels", f"Column {name!r}")
    return list(dict.fromkeys(found))


class Groups:
    """Each group's trials lie together in `table`, in the order in which they were run.

    Group `i` has the row `i` of `keys` and the rows from `edges[i]` to `edges[i + 1]`. `rows` gives the
    position of each row of `table` among the trials as they came.
    """

    def __init__(self, trials: pd.DataFrame, split: str | Iterable[str] | None = None) -> None:
        if not isinstance(trials, pd.DataFrame):
            raise InputError(
                f"Expected a table of trials, as rs.read_trials gives it; got {type(trials).__name__}."
            )
        if trials.empty:
            raise InputError("The table holds no trials.")
        self.split = [name for name in factor_columns(trials, split) if name != "participant"]
        table = trials.reset_index(drop=True)
        table.attrs = {}
        if "participant" not in table:
            table.insert(0, "participant", 1)
        for name in ("participant", *self.split):
            if table[name].hasnans:
                raise InputError(
                    f"Column {name!r} is empty on {table[name].isna().sum():,} trials, so they belong to no "
                    f"group. Fill it in, or leave them out with `--drop {name}=`."
                )
        people = _codes(table["participant"], sort=False)
        order, group = _running_order(table, people), people
        for name in self.split:
            group = group * np.intp(MOST_LEVELS + 1) + _codes(table[name], sort=True)
            group = np.unique(group, return_inverse=True)[1]
        if self.split:
            order = np.arange(len(table)) if order is None else order
            order = order[np.argsort(group[order], kind="stable")]
        if order is not None:
            table, group = table.take(order), group[order]
        self.rows = table.index
        table = table.reset_index(drop=True)
        self.table = table
        self.edges: list[int] = [0, *(np.flatnonzero(group[1:] != group[:-1]) + 1).tolist(), len(table)]
        self.keys = table[["participant", *self.split]].take(self.edges[:-1]).reset_index(drop=True)

    def __len__(self) -> int:
        return len(self.keys)

    def spans(self) -> Iterator[slice]:
        return (slice(*span) for span in pairwise(self.edges))

    def trials_of(self, group: int) -> pd.DataFrame:
        """A table of one group's own."""
        own = self.table.iloc[self.edges[group] : self.edges[group + 1]].reset_index(drop=True).copy()
        own["participant"] = own["participant"].iloc[0]
        return own

    def label(self, group: int) -> str:
        return ", ".join(str(self.keys[name].iloc[group]) for name in self.keys)


def running_numbers(table: pd.DataFrame) -> Floats:
    """Numbers that rise as each person's trials ran, with a gap where `trial` shows that some are missing."""
    if "trial" not in table:
        return np.arange(len(table), dtype=float)
    trial = pd.to_numeric(table["trial"], errors="coerce").to_numpy(float, na_value=np.nan)
    if (trial[1:] > trial[:-1]).all():
        return trial
    people = pd.factorize(table["participant"])[0] if "participant" in table else np.zeros(len(table), int)
    numbers = np.empty(len(table))
    for rows in np.split(np.argsort(people, kind="stable"), np.flatnonzero(np.diff(np.sort(people))) + 1):
        if not (np.diff(trial[rows]) > 0).all():
            order = _running_order(table.iloc[rows].assign(trial=trial[rows]), np.zeros(len(rows), np.intp))
            rows = rows if order is None else rows[order]
        numbers[rows] = _counted_on(trial[rows])
    return numbers


def _counted_on(trial: Floats) -> Floats:
    """Where the numbers start again, the count goes on."""
    steps = np.diff(trial)
    if np.count_nonzero(steps > 0) <= _RISING * len(steps):
        return np.arange(len(trial), dtype=float)
    steps = np.where(steps < 0, trial[1:] - np.nanmin(trial) + 1, np.where(steps > 0, steps, 1))
    return np.r_[0, np.cumsum(steps)]


def _codes(column: pd.Series, sort: bool) -> NDArray[np.integer]:
    if not sort and isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes
    return pd.factorize(column, sort=sort and column.dtype != object)[0]


def _running_order(table: pd.DataFrame, people: NDArray[np.integer]) -> Integers | None:
    """By person, and by session, block and trial where these tell the trials apart. None if it is so."""
    if "trial" in table and table["trial"].dtype.kind in "iuf" and not table["trial"].hasnans:
        trial, columns = table["trial"].to_numpy(), list(map(str, table))
        parts = [*usual("session", columns)[:1], *filter(columns.__contains__, ("run", "block"))]
        if not is_tidy(people, trial):
            keys = numbering([people, *(ranks(cells.as_labels(table[own]), people) for own in parts)], trial)
            if keys and not is_tidy(*keys):
                return sorting(*keys)
    return sorting(people)
