"""The rows of files with one header, while their meaning is worked out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.arrays import Booleans, Floats
from racesim.errors import InputError
from racesim.io import cells, names
from racesim.io.layout import ROLES, Layout, Question, recognise
from racesim.io.names import find_column, matching

EVIDENCE = 20_000  # the first rows, which show what sort of column it is


class NoTrialsError(InputError):
    """These files hold no trials, which is an error unless others do."""


class Sheet:
    """`paths` has a row for each file: its name in `file`, and what its path says. These count as columns.

    `files` gives each row's position in `paths`. It, `people` and `stop` follow the rows as these are left
    out or sorted. `notes` are for the user, and so is `account`: for a sentence and a column, the number of
    rows with each value.
    """

    def __init__(self, frame: pd.DataFrame, paths: pd.DataFrame, files: cells.Codes, stated: Layout) -> None:
        self.frame = frame
        self.paths = paths
        self.files = self._files_as_loaded = files
        self.stated = stated
        self.program = recognise(list(frame.columns))
        self.name = cells.and_more(list(paths["file"]))
        self.notes: list[str] = []
        self.account: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.people = cells.categorical(np.zeros(len(frame), np.int8), ["1"])
        self.stop: Booleans = np.zeros(len(frame), dtype=bool)
        self._labels: dict[str, pd.Categorical] = {}
        self._numbers: dict[str, Floats] = {}
        self.columns = [name for name in frame if cells.has_values(frame[name])]
        self.roles = {role: self.stated_columns(role) or [] for role in ROLES}

    def __len__(self) -> int:
        return len(self.frame)

    def unused(self) -> list[str]:
        used = {name for role, columns in self.roles.items() if role != "session" for name in columns}
        return [name for name in self.columns if name not in used]

    def unsettled(self, columns: Iterable[str]) -> list[str]:
        """Those of these columns of which the user has not said which values to keep."""
        return [name for name in columns if not any(matching(given, [name]) for given in self.stated.keep)]

    def add(self, name: str, values: Any) -> None:
        self.frame[name] = values
        self.columns.append(name)

    def like(self, patterns: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(name for pattern in patterns for name in matching(pattern, self.columns)))

    def logged(self, what: str) -> list[str]:
        """The columns in which the program logs its loops, screens and so on."""
        return self.like(self.program.logs.get(what, ()))

    def find(self, given: str) -> list[str]:
        """The column that a user means, if these files have it."""
        for columns in (self.columns, list(self.frame), list(self.paths)):
            if given and matching(given, columns):
                return [find_column(given, columns, self.name)]
        return []

    def stated_columns(self, role: str) -> list[str] | None:
        """The columns that the user names for a role. None if that is left open for these files."""
        given = self.stated.columns.get(role)
        found = list(dict.fromkeys(name for pattern in given or () for name in self.find(pattern)))
        if len(found) > 1 and role not in ("rt", "ssd", "response", "participant"):
            raise InputError(f"The role {role} takes one column; got {cells.listed(found)}.")
        return found if found or (given is not None and not any(given)) else None

    def candidates(self, role: str) -> list[str]:
        """The unused columns that the program or custom has for a role, the likeliest first."""
        elsewhere = {columns[0] for other, columns in self.program.columns.items() if other != role}
        own = [name for name in self.like(self.program.columns.get(role, ())) if name not in elsewhere]
        return list(dict.fromkeys(filter(self.unused().__contains__, own + names.usual(role, self.columns))))

    def take(self, role: str, found: list[str] | None = None) -> list[str]:
        """Give a role to its stated columns, or else to those found, or else to the first candidate."""
        if self.stated_columns(role) is None:
            self.roles[role] = self.candidates(role)[:1] if found is None else found
        return self.roles[role]

    def beside_rt(self, *endings: str) -> list[str]:
        """The columns that PsychoPy and E-Prime write beside `NAME.rt`."""
        stems = [name.rpartition(".")[0] for name in self.roles["rt"] if "." in name]
        return self.like(f"{stem}.{ending}" for stem in stems for ending in endings)

    def codes(self, code: str) -> Sequence[str]:
        return self.stated.codes.get(code, self.program.codes.get(code, ()))

    def labels(self, name: str) -> pd.Categorical:
        if name not in self._labels and name in self.frame:
            self._labels[name] = cells.as_labels(self.frame[name])
        elif name not in self._labels:
            self._labels[name] = cells.relabelled(self.files, list(self.paths[name]))
        return self._labels[name]

    def rows(self, name: str, values: Iterable[str]) -> Booleans:
        return cells.among(self.labels(name), list(values))

    def levels(self, name: str, most: int = 40) -> dict[str, int]:
        """The count of each label, or nothing if the column has more than `most` of them."""
        if name in self.frame and self.frame[name].iloc[:: len(self) // 2000 | 1].nunique() > 3 * most:
            return {}
        tally = cells.counts(self.labels(name))
        return tally if len(tally) <= most else {}

    def tally(self, name: str, rows: Booleans | None = None) -> dict[str, int]:
        """The count of each label, and of empty cells."""
        tally = cells.counts(self.labels(name), rows)
        empty = (len(self) if rows is None else int(np.count_nonzero(rows))) - sum(tally.values())
        return tally | {"": empty} if empty else tally

    def is_text(self, name: str) -> bool:
        return name not in self.frame or self.frame[name].dtype.kind == "O"

    def is_whole(self, name: str) -> bool:
        return self.frame[name].dtype == np.int64

    def in_runs(self, name: str) -> bool:
        """Whether a column changes far more rarely than by chance, as blocks do."""
        codes = self.labels(name).codes[:EVIDENCE].astype(int)
        by_chance = len(codes) - np.sum(np.bincount(codes + 1) ** 2) / len(codes)
        return bool(3 * (np.count_nonzero(np.diff(codes)) - 1) <= by_chance)

    def filled(self, name: str) -> Booleans:
        return self.labels(name).codes >= 0 if self.is_text(name) else self.frame[name].notna().to_numpy()

    def numbers(self, name: str) -> Floats:
        """A column as floats, with NaN for empty cells and for words that mean no response or no delay."""
        if name not in self._numbers:
            values, odd = cells.as_numbers(self.frame[name], chain(*self.stated.codes.values()))
            if odd.any():
                tally, code = self.tally(name, odd), "no_response" if name in self.roles["rt"] else "no_ssd"
                question = self.ask(f"{name!r} has no number in {cells.listed(tally)}.", odd, likely=False)
                question.offer("If there was no such time", codes={code: [*self.codes(code), *tally][:20]})
                raise question.offer("If these rows are no trials", drop={name: list(tally)[:20]})
            self._numbers[name] = values
        return self._numbers[name]

    def times(self, name: str, code: str) -> Floats:
        """`numbers`, with NaN for Inf and for the values that are stated under this code."""
        coded = np.isinf(values := self.numbers(name))
        for amount in map(cells.number, self.codes(code)):
            coded |= values == amount
        return cells.blanked(values, coded)

    def holds_numbers(self, name: str) -> bool:
        try:
            return name in self.frame and (self.is_whole(name) or bool(np.isfinite(self.numbers(name)).any()))
        except Question:
            return False

    def timed(self) -> Booleans:
        """The rows with a positive number for a response time."""
        return np.logical_or.reduce([self.numbers(name) > 0 for name in self.roles["rt"]])

    def select(self, rows: NDArray[Any]) -> None:
        """Keep the rows of a mask, or put the rows in an order."""
        self.frame = self.frame.iloc[rows]
        self.files, self.people, self.stop = self.files[rows], self.people[rows], self.stop[rows]
        self._labels = {name: labels[rows] for name, labels in self._labels.items()}
        self._numbers = {name: numbers[rows] for name, numbers in self._numbers.items()}

    def leave_out(self, rows: Booleans, which: str, column: str = "") -> None:
        """Leave rows out and count them, by the values of the column that tells them."""
        if rows.any():
            tally = self.tally(column, rows) if column else {"": int(rows.sum())}
            if rows.all():
                values = f": {column!r} is {cells.listed(tally)}. `--keep` reads them" if column else ""
                raise NoTrialsError(f"{self.name}: no trial is left without the rows {which}{values}.")
            self.account[f"Left out # {which}", column].update(tally)
            self.select(~rows)

    def unanswered(self, rt: Floats, rows: Booleans, which: str) -> Floats:
        """The times without those of these rows, which are counted."""
        rows = rows & (rt > 0)
        self.account[f"No response, in spite of a time, on # {which}", ""][""] += int(np.count_nonzero(rows))
        return cells.blanked(rt, rows)

    def ask(self, finding: str, rows: NDArray[Any] | None = None, likely: bool = True) -> Question:
        """The question about a finding in these files, or in some of their rows."""
        place = self.name
        if rows is not None:
            file, index = self.files[rows][0], self.frame.index[rows][0]
            row = index - np.argmax(self._files_as_loaded == file) + 1
            place = f"{self.paths['file'].iloc[file]}, row {row} below the header"
        return Question(f"{place}: {finding}", self.stated, likely)
