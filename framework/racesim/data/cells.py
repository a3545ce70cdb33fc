"""Columns as labels or as numbers. The work is done once for each distinct value, not for each row."""

import re
from collections.abc import Callable, Iterable, Sequence
from math import nan
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.data.names import MISSING, NO_RESPONSE, PERHAPS_NO_RESPONSE, plain

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
_DIGITS = str.maketrans(",\N{MINUS SIGN}_", ".-?")  # Python would read 1_2 as twelve.


def text(value: Any) -> str:
    """A cell as trimmed text, with 12.0 as 12."""
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", str(value).strip().strip('"'))


def number(label: str) -> float | None:
    """The number in a cell, NaN if it says that there is none, and None if it holds something else."""
    try:
        return float(
            re.sub(r"(?<=\d) (?=\d{3}\b)", "", normalize("NFKC", label)).translate(_DIGITS).strip("[]")
        )
    except ValueError:
        nothing = label.casefold() in MISSING | PERHAPS_NO_RESPONSE or plain(label) in NO_RESPONSE
        return nan if nothing else None


def distinct(column: pd.Series) -> tuple[NDArray[np.integer], list[str]]:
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


def relabelled(codes: NDArray[np.integer], labels: Sequence[str | None]) -> pd.Categorical:
    """The rows with a new label for each code. Equal labels merge, and None is missing."""
    merged, categories = pd.factorize(np.array([*labels, None], dtype=object))
    merged = merged.astype(np.min_scalar_type(-len(merged) - 1))
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, dtype=str), validate=False)


def where(labels: pd.Categorical, test: Callable[[str], Any], missing: bool = False) -> Mask:
    """The rows whose label passes a test."""
    return np.array([*(bool(test(label)) for label in labels.categories), missing])[labels.codes]


def among(labels: pd.Categorical, values: Iterable[str]) -> Mask:
    """The rows with one of these values, whatever their letter case or the spelling of a number."""

    def key(value: str) -> str | float:
        value = {"true": "1", "false": "0"}.get(value.casefold(), value)
        amount = number(value)
        return value.casefold() if amount is None or np.isnan(amount) else amount

    wanted = {key(text(value)) for value in values}
    return where(labels, lambda label: key(label) in wanted, missing=bool(wanted & MISSING))


def counts(labels: pd.Categorical) -> dict[str, int]:
    """How many rows have each label that occurs."""
    tally = np.bincount(labels.codes.astype(np.intp) + 1, minlength=len(labels.categories) + 1)[1:]
    return {label: int(count) for label, count in zip(labels.categories, tally, strict=True) if count}


def spread(values: NDArray[Any], size: int = 50_000) -> NDArray[Any]:
    """Values from all over a long column: enough to tell what is typical of it."""
    return values[:: len(values) // size | 1]


def share(mask: Mask) -> float:
    return np.count_nonzero(mask) / len(mask) if len(mask) else nan


def listed(values: Iterable[Any], most: int = 6) -> str:
    """Quoted values for a message."""
    shown = [repr(str(value)[:40]) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
