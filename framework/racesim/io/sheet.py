"""The rows of files with one header, while their meaning is worked out."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats
from racesim.errors import InputError
from racesim.io import cells
from racesim.io.layout import Layout, option, recognise
from racesim.io.names import MISSING, USUAL_COLUMNS, find_column, matching, plain


class Sheet:
    """`origins` has a row for each file: its `file` name, its number of `rows` and what its path says.

    `roles` gathers the columns that were given a role, and `notes` what the user should be told.
    """

    def __init__(self, frame: pd.DataFrame, origins: pd.DataFrame, stated: Layout) -> None:
        self.origins = origins
        self.stated = stated
        self.header: list[str] = list(frame.columns)
        self.known = recognise(self.header)
        self.frame = frame
        self.roles: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self._labels: dict[str, pd.Categorical] = {}
        self._numbers: dict[str, Floats] = {}
        self.columns = [name for name in self.header if self._has_values(name)]

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def name(self) -> str:
        more = len(self.origins) - 1
        return self.origins["file"].iloc[0] + (f" and {more:,} more like it" if more else "")

    def _has_values(self, name: str) -> bool:
        column = self.frame[name]
        if isinstance(column.dtype, pd.CategoricalDtype):
            return any(cells.text(value).casefold() not in MISSING for value in column.array.categories)
        return bool(column.head(1000).notna().any() or column.notna().any())

    def unused(self) -> list[str]:
        used = {name for names in self.roles.values() for name in names}
        return [name for name in self.columns if name not in used]

    def stated_columns(self, role: str) -> list[str] | None:
        """The columns that the user names for a role (none, if the name is empty), or None if not stated."""
        if role not in self.stated.columns:
            return None
        names = [find_column(name, self.header, self.name) for name in self.stated.columns[role] if name]
        if len(names) > 1 and role not in ("rt", "ssd", "response", "participant"):
            raise InputError(f"The role {role} takes one column; got {cells.listed(names)}.")
        return names

    def known_columns(self, role: str) -> list[str]:
        """The column that the known layout has for a role, if it is there."""
        found = [
            name for pattern in self.known.columns.get(role, ()) for name in matching(pattern, self.unused())
        ]
        exact_elsewhere = {names[0] for other, names in self.known.columns.items() if other != role}
        return [name for name in found if name not in exact_elsewhere][:1]

    def usual_columns(self, role: str) -> list[str]:
        """The unused columns that have one of a role's usual names, the likeliest first."""
        usual = USUAL_COLUMNS[role]
        found = [name for name in self.unused() if plain(name) in usual]
        return sorted(found, key=lambda name: usual.index(plain(name)))

    def take(self, role: str, guesses: Iterable[str] = ()) -> list[str]:
        """Give a role to its stated column, or else to the known layout's, a usual one or a guess."""
        names = self.stated_columns(role)
        if names is None:
            names = [*self.known_columns(role), *self.usual_columns(role), *guesses][:1]
        self.roles[role] = names
        return names

    def beside_rt(self, *endings: str) -> list[str]:
        """The columns that PsychoPy and E-Prime write beside `NAME.rt`."""
        stems = [name.rpartition(".")[0] for name in self.roles["rt"] if "." in name]
        return [
            name for stem in stems for end in endings for name in matching(f"{stem}.{end}", self.unused())
        ]

    def codes(self, code: str) -> tuple[str, ...] | None:
        return self.stated.codes.get(code, self.known.codes.get(code))

    def labels(self, name: str) -> pd.Categorical:
        if name not in self._labels:
            # A participant may well be called NA.
            self._labels[name] = cells.as_labels(
                self.frame[name], [""] if name in self.roles["participant"] else MISSING
            )
        return self._labels[name]

    def few_labels(self, name: str, most: int) -> dict[str, int]:
        """The count of each label, or nothing if the column has more than `most` of them."""
        column = self.frame[name]
        if column.iloc[:: len(column) // 2000 | 1].nunique() > 3 * most:
            return {}
        tally = cells.counts(self.labels(name))
        return tally if len(tally) <= most else {}

    def filled(self, name: str) -> Booleans:
        column = self.frame[name]
        return column.notna().to_numpy() if column.dtype.kind in "fiub" else self.labels(name).codes >= 0

    def numbers(self, name: str, nothing: Iterable[str] = ()) -> Floats:
        """A column as floats, with NaN for empty cells and for the words in `nothing`."""
        if name not in self._numbers:
            column = self.frame[name]
            if column.dtype.kind in "fiu":
                self._numbers[name] = column.to_numpy(dtype=np.float64, na_value=np.nan)
            else:
                self._numbers[name] = self._parsed(name, {word.casefold() for word in nothing})
        return self._numbers[name]

    def _parsed(self, name: str, nothing: set[str]) -> Floats:
        codes, texts = cells.distinct(self.frame[name])
        values = [np.nan if text.casefold() in nothing else cells.number(text) for text in texts]
        unreadable = np.array([*(value is None for value in values), False])[codes]
        if unreadable.any():
            row = int(unreadable.argmax())
            raise self.refuse(
                f"column {name!r} should hold numbers, but has {texts[codes[row]][:40]!r}. Mend it, or leave "
                f"out such rows with {option('drop', name, 'VALUE')}.",
                row,
            )
        return np.array([*values, np.nan], dtype=np.float64)[codes]

    def holds_numbers(self, name: str) -> bool:
        try:
            return bool(np.isfinite(self.numbers(name)).any())
        except InputError:
            return False

    def timed(self) -> Booleans:
        """The rows with a positive number for a response time."""
        nothing = self.codes("no_response") or ()
        return np.logical_or.reduce([self.numbers(name, nothing) > 0 for name in self.roles["rt"]])

    def file_numbers(self) -> np.ndarray:
        """Each row's position in `origins`."""
        numbers = np.repeat(np.arange(len(self.origins), dtype=np.int32), self.origins["rows"])
        return numbers if len(numbers) == len(self) else numbers[self.frame.index]

    def from_path(self, name: str) -> pd.Categorical:
        labels = [value if isinstance(value, str) else None for value in self.origins[name]]
        return cells.relabelled(self.file_numbers(), labels)

    def leave_out(self, rows: Booleans, what: str) -> None:
        count = int(np.count_nonzero(rows))
        if not count:
            return
        if count == len(self):
            raise self.refuse(f"no trial is left without the rows {what}.")
        self.notes.append(f"Left out {count:,} row{'s' * (count != 1)} {what}.")
        kept = ~rows
        self.frame = self.frame[kept]
        self._labels = {name: labels[kept] for name, labels in self._labels.items()}
        self._numbers = {name: numbers[kept] for name, numbers in self._numbers.items()}

    def refuse(self, problem: str, row: int | None = None) -> InputError:
        """The error for a problem with this sheet, or with one of its rows."""
        if row is None:
            return InputError(f"{self.name}: {problem}")
        file = self.file_numbers()[row]
        position = self.frame.index[row] - self.origins["rows"].iloc[:file].sum()
        return InputError(
            f"{self.origins['file'].iloc[file]}, row {position + 1} below the header: {problem}"
        )
