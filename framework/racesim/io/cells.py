"""Columns as labels or as numbers. The work is done once for each distinct value, not for each row."""

import re
from collections.abc import Callable, Iterable, Sequence
from math import nan
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.arrays import Booleans, Floats
from racesim.io.names import MISSING, NO_RESPONSE, PERHAPS_NO_RESPONSE, plain

Codes = NDArray[Any]  # positions among labels, -1 for none
Marks = NDArray[np.int8]  # 1 right, 0 wrong, -1 unknown
_WHOLE = re.compile(r"(-?\d+)(\.0+|,00?)")
_DIGITS = str.maketrans(",\N{MINUS SIGN}_", ".-?")  # Python would read 1_2 as twelve.


def text(value: Any) -> str:
    """A cell as trimmed text, with 12.0 as 12."""
    trimmed = str(value).strip().strip('"')
    return whole[1] if (whole := _WHOLE.fullmatch(trimmed)) else trimmed


def number(label: str) -> float | None:
    """The number in a cell, NaN if it says that there is none, and None if it holds something else."""
    try:
        return float(
            re.sub(r"(?<=\d) (?=\d{3}\b)", "", normalize("NFKC", label)).translate(_DIGITS).strip("[]")
        )
    except ValueError:
        nothing = label.casefold() in MISSING | PERHAPS_NO_RESPONSE or plain(label) in NO_RESPONSE
        return nan if nothing else None


def distinct(column: pd.Series) -> tuple[Codes, list[str]]:
    """Each row's index into the column's distinct texts, -1 where it is missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.array.codes, column.array.categories
    else:
        codes, values = pd.factorize(column)
    return codes, [text(value) for value in values.tolist()]


def folded(label: str) -> str:
    """What two spellings of a word share, whatever their letter case, their width or a full stop."""
    word = normalize("NFKC", label).casefold()
    return word.removesuffix(".") if word[:-1].isalpha() else word


def as_labels(column: pd.Series, missing: Iterable[str] = MISSING) -> pd.Categorical:
    """Text labels. The first spelling of each word stands for the others. Single letters keep their case."""
    codes, values = distinct(column)
    spellings: dict[str, str | None] = dict.fromkeys(missing)
    labels = [spellings.setdefault(value if len(value) == 1 else folded(value), value) for value in values]
    return relabelled(codes, labels)


def categorical(codes: Codes, labels: Iterable[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=str), validate=False)


def recoded(codes: Codes, table: Sequence[int] | Codes, missing: int = -1) -> Codes:
    """`table[codes]` in the smallest type, with `missing` for -1."""
    if missing == -1 and np.array_equal(table, np.arange(len(table))):
        return codes
    entries = np.array([*table, missing], dtype=np.min_scalar_type(-np.max(table, initial=0) - 2))
    if codes.itemsize > 1 or entries.itemsize > 1:
        return entries.take(codes)
    # Translating bytes is five times as fast as indexing.
    translation = entries[:-1].tobytes().ljust(256, entries[-1].tobytes())
    return np.frombuffer(bytearray(np.ascontiguousarray(codes).data).translate(translation), dtype=np.int8)


def only(codes: Codes, rows: Booleans) -> Codes:
    """The codes on these rows, and -1 on the others."""
    return codes | (rows.view(np.int8) - np.int8(1))


def relabelled(codes: Codes, labels: Sequence[str | None]) -> pd.Categorical:
    """The rows with a new label for each code. Equal labels merge, and None is missing."""
    merged, categories = pd.factorize(np.array(labels, dtype=object))
    return categorical(recoded(codes, merged), categories)


def where(labels: pd.Categorical, test: Callable[[str], Any], missing: bool = False) -> Booleans:
    """The rows whose label passes a test."""
    return recoded(labels.codes, [int(bool(test(label))) for label in labels.categories], missing).view(bool)


def among(labels: pd.Categorical, values: Iterable[str]) -> Booleans:
    """The rows with one of these values, whatever their letter case or the spelling of a number."""

    def key(value: str) -> str | float:
        value = {"true": "1", "false": "0"}.get(value.casefold(), value)
        amount = number(value)
        return value.casefold() if amount is None or np.isnan(amount) else amount

    wanted = {key(text(value)) for value in values}
    return where(labels, lambda label: key(label) in wanted, missing=bool(wanted & MISSING))


def counts(labels: pd.Categorical, rows: Booleans | None = None) -> dict[str, int]:
    """How many rows, or how many of these rows, have each label that occurs."""
    codes, size = labels.codes if rows is None else only(labels.codes, rows), len(labels.categories)
    if size < 20:  # Comparing bytes is far quicker than binning them.
        tally = [int(np.count_nonzero(codes == code)) for code in range(size)]
    else:
        tally = np.bincount(codes + 1, minlength=size + 1)[1:].tolist()
    return {label: count for label, count in zip(labels.categories, tally, strict=True) if count}


def spread(values: NDArray[Any], size: int = 50_000) -> NDArray[Any]:
    """Values from all over a long column: enough to tell what is typical of it."""
    return values[:: len(values) // size | 1]


def sample(values: NDArray[Any], rows: Booleans, size: int = 50_000) -> NDArray[Any]:
    """`spread`, of these rows only."""
    step = np.count_nonzero(rows) // size | 1
    return values[::step][rows[::step]]


def share(mask: Booleans, rows: Booleans | None = None) -> float:
    """The share of all rows, or of these rows, that are in the mask."""
    hits, total = (mask, len(mask)) if rows is None else (mask & rows, np.count_nonzero(rows))
    return np.count_nonzero(hits) / total if total else nan


def blanked(values: Floats, rows: Booleans) -> Floats:
    """The values with NaN on these rows."""
    if rows.any():
        values = values.copy()
        values[np.flatnonzero(rows)] = nan
    return values


def listed(values: Iterable[Any], most: int = 6) -> str:
    """Quoted values for a message."""
    shown = [repr(str(value)[:40]) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
