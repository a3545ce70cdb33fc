"""Columns as labels or as numbers. The work is done once for each distinct value, not for each row."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import reduce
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
Labels = pd.Categorical
_WHOLE = re.compile(r"(-?\d+)(\.0+|,00?)")
_THOUSANDS = re.compile(r"(?<=\d)([ '](?=\d{3}\b)|,(?=\d{3}\.)|\.(?=\d{3},))")
_WIDE_DIGITS = {0xFF10 + digit: str(digit) for digit in range(10)}
_DIGITS = str.maketrans(",\N{MINUS SIGN}_", ".-?")  # Python would read 1_2 as twelve.


def text(value: Any) -> str:
    """A cell as trimmed text, with 12.0 as 12."""
    trimmed = str(value).strip().strip('"')
    trimmed = trimmed if trimmed.isascii() else trimmed.translate(_WIDE_DIGITS)
    return whole[1] if trimmed.endswith("0") and (whole := _WHOLE.fullmatch(trimmed)) else trimmed


def number(label: str) -> float | None:
    """The number in a cell, NaN if it says that there is none, and None if it holds something else."""
    try:
        return float(_THOUSANDS.sub("", normalize("NFKC", label)).translate(_DIGITS).strip("[]"))
    except ValueError:
        nothing = label.casefold() in MISSING | PERHAPS_NO_RESPONSE or plain(label) in NO_RESPONSE
        return nan if nothing else None


def distinct(column: pd.Series) -> tuple[Codes, list[str]]:
    """Each row's index into the column's distinct texts, -1 where it is missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.array.codes, column.array.categories
    else:
        codes, values = pd.factorize(column)
    return codes, list(map(text, values.tolist()))


def folded(label: str) -> str:
    """What two spellings of a word share, whatever their letter case, their width or a full stop."""
    word = normalize("NFKC", label).casefold()
    return word.removesuffix(".") if word[:-1].isalpha() else word


def as_labels(column: pd.Series) -> pd.Categorical:
    """Text labels. The first spelling of each word stands for the others. Single letters keep their case."""
    codes, values = distinct(column)
    spellings: dict[str, str | None] = dict.fromkeys(MISSING)
    labels = [spellings.setdefault(value if len(value) == 1 else folded(value), value) for value in values]
    return relabelled(codes, labels)


def as_numbers(column: pd.Series, nothing: Iterable[str]) -> tuple[Floats, Booleans]:
    """Floats, and the rows that hold neither a number nor a word for none."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(dtype=np.float64, na_value=np.nan), np.zeros(0, dtype=bool)
    codes, texts = distinct(column)
    for unit in ("ms", "s"):  # The same one after every number.
        if all(text.endswith(unit) for text in texts if text[:1].isdigit()):
            texts = [text.removesuffix(unit) if text[:1].isdigit() else text for text in texts]
    thousands = all(re.fullmatch(r"[^,]*|[1-9]\d?,\d{3}", text) for text in texts)  # 1,097 beside 839
    if thousands and any(re.fullmatch(r"[1-9]\d\d", text) for text in texts):
        texts = [text.replace(",", "") for text in texts]
    words = {word.casefold() for word in nothing if number(word) is None}
    values = [nan if text.casefold() in words else number(text) for text in texts] + [nan]
    return np.array(values, dtype=float)[codes], np.array([value is None for value in values])[codes]


def has_values(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return any(text(value).casefold() not in MISSING for value in column.array.categories)
    return bool(column.head(1000).notna().any() or column.notna().any())


def as_names(column: pd.Series) -> pd.Categorical:
    """Labels as they are spelt. A participant may well be called NA."""
    codes, values = distinct(column)
    return relabelled(codes, [value or None for value in values])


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
    passed = [int(bool(test(label))) for label in labels.categories.tolist()]
    return recoded(labels.codes, passed, missing).view(bool)


def those(labels: Iterable[str], values: Iterable[str]) -> list[str]:
    """The labels that are one of these values, whatever their letter case or the spelling of a number."""

    def key(value: str) -> str | float:
        value = {"true": "1", "false": "0"}.get(value.casefold(), value)
        amount = number(value)
        return value.casefold() if amount is None or np.isnan(amount) else amount

    wanted = {key(text(value)) for value in values}
    return [label for label in labels if key(label) in wanted]


def among(labels: pd.Categorical, values: Collection[str]) -> Booleans:
    """The rows with one of these values."""
    empty = any(value.casefold() in MISSING for value in values)
    return where(labels, set(those(labels.categories.tolist(), values)).__contains__, empty)


def alike(labels: pd.Categorical, rows: Booleans) -> Booleans:
    """The rows whose label also occurs on these rows."""
    return np.isin(labels.codes, pd.unique(labels.codes[rows]))


def by_appearance(labels: pd.Categorical) -> pd.Categorical:
    """The same labels, with those that occur as the categories, in the order in which they do."""
    order = pd.unique(labels.codes[changes(labels.codes)])
    in_order = np.array_equal(order, np.arange(len(labels.categories)))
    return labels if in_order else labels.set_categories(labels.categories[order])


def counts(labels: pd.Categorical, rows: Booleans | None = None) -> dict[str, int]:
    """How many rows, or how many of these rows, have each label that occurs."""
    codes, size = labels.codes if rows is None else only(labels.codes, rows), len(labels.categories)
    if size < 20:  # Comparing bytes is far quicker than binning them.
        tally = [int(np.count_nonzero(codes == code)) for code in range(size)]
    else:
        tally = np.bincount(codes + 1, minlength=size + 1)[1:].tolist()
    return {label: count for label, count in zip(labels.categories.tolist(), tally, strict=True) if count}


def changes(*keys: Codes) -> Booleans:
    """The first row, and those that differ from the row above in any key."""
    return np.r_[True, reduce(np.logical_or, (key[1:] != key[:-1] for key in keys))]


def repeats(*keys: Codes) -> Booleans:
    """The rows whose keys are those of an earlier row."""
    return pd.DataFrame(dict(enumerate(keys))).duplicated().to_numpy()


def sample(values: NDArray[Any], rows: Booleans, size: int = 50_000) -> NDArray[Any]:
    """Values from all over these rows: enough to tell what is typical of them."""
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


def and_more(files: list[str]) -> str:
    return files[0] + (f" and {len(files) - 1:,} more like it" if len(files) > 1 else "")


def listed(values: Iterable[Any], most: int = 12) -> str:
    """Quoted values for a message, with their counts if they come as a dict."""
    shown = [repr(own if len(own) <= 60 else f"{own[:25]}...{own[-32:]}") for own in map(str, values)]
    if isinstance(values, dict):
        shown = [f"{label} ({count:,})" for label, count in zip(shown, values.values(), strict=True)]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
