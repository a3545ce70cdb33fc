"""The trial table, cut up by participant and perhaps by condition."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.arrays import Integers
from racesim.errors import InputError
from racesim.io import limits
from racesim.io.names import find_column


def factor_columns(trials: pd.DataFrame, names: str | Iterable[str] | None) -> list[str]:
    """The columns that a user means, each with no more levels than a factor may have."""
    found = [
        find_column(name, trials.columns) for name in ([names] if isinstance(names, str) else names or ())
    ]
    for name in found:
        limits.within(limits.MOST_LEVELS, trials[name].nunique(), "levels", f"Column {name!r}")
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
            group = group * np.intp(limits.MOST_LEVELS + 1) + _codes(table[name], sort=True)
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


def _codes(column: pd.Series, sort: bool) -> NDArray[np.integer]:
    if not sort and isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes
    return pd.factorize(column, sort=sort and column.dtype != object)[0]


def _running_order(table: pd.DataFrame, people: NDArray[np.integer]) -> Integers | None:
    """By person, and by block and trial number where those are unique. None if the rows are in that order."""
    order = np.argsort(people, kind="stable") if (people[1:] < people[:-1]).any() else None
    if "trial" not in table or table["trial"].dtype.kind not in "iuf" or table["trial"].hasnans:
        return order
    rows = slice(None) if order is None else order
    trial = table["trial"].to_numpy()
    ordered, who = trial[rows], people[rows]
    backwards = (ordered[1:] < ordered[:-1]) & (who[1:] == who[:-1])
    if not backwards.any():
        return order
    own, keys = table[people == who[backwards.argmax()]], [people, trial]
    if own["trial"].duplicated().any():
        if "block" not in table or own.duplicated(["block", "trial"]).any():
            return order
        numbered = table["block"].dtype.kind in "iuf"
        block = table["block"].to_numpy() if numbered else pd.factorize(table["block"])[0]
        if not (backwards & (block[rows][1:] == block[rows][:-1])).any():
            return order
        keys.insert(1, block if numbered else pd.factorize(people * np.intp(block.max() + 2) + block)[0])
    return order if pd.DataFrame(dict(enumerate(keys))).duplicated().any() else np.lexsort(keys[::-1])
