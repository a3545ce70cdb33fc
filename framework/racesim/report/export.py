"""Tables for people: numbers rounded to what their errors allow, in HTML, LaTeX or Markdown."""

import re
from collections.abc import Callable
from functools import partial
from math import floor, isfinite, log10
from typing import Any

import numpy as np
import pandas as pd

from racesim.errors import InputError, unknown_name
from racesim.report.text import latex_text, markdown_text

MOST_DECIMALS = 8


def with_error(value: float, error: float, digits: int = 2) -> str:
    """`value ± error`, with so many significant digits of the error."""
    if not (isfinite(value) and isfinite(error) and error > 0):
        return cell_text(value)
    decimals = min(max(0, digits - 1 - floor(log10(float(f"{error:.{digits}g}")))), MOST_DECIMALS)
    return f"{value:z.{decimals}f} ± {error:.{decimals}f}"


def cell_text(value: Any, digits: int = 4) -> str:
    """A cell as text: empty if it is missing, and a number to so many significant digits."""
    if np.ndim(value) == 0 and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 10**digits <= abs(float(value)) < 1e12 else f"{value:z.{digits}g}"
    return str(value)


def level_texts(levels: pd.Series) -> pd.Series:
    """Levels as text, with as many digits as it takes to keep them apart."""
    levels = levels.astype(object)
    count = levels.dropna().map(repr).nunique()
    for digits in range(4, 18):
        texts = levels.map(partial(cell_text, digits=digits))
        if texts[levels.notna()].nunique() == count:
            return texts.astype(object)
    return levels.map(repr).where(levels.notna(), "")  # such as 1 beside "1"


def is_numeric(column: pd.Series) -> bool:
    """Whether a column is set flush right: it holds numbers, with or without errors."""
    return all(re.fullmatch(r"[-+\d.e%± ]*", cell_text(cell)) for cell in column)


def readable(table: pd.DataFrame, columns: str | None = None) -> pd.DataFrame:
    """A summary with `value` and `mcse` in one cell, and a column for each level of `columns` if given."""
    if {"value", "mcse"} <= set(table.columns):
        cells = [with_error(*pair) for pair in zip(table["value"], table["mcse"], strict=True)]
        labels = table.iloc[:, : list(table).index("value")].select_dtypes(exclude=["integer", "bool"])
        levels = {name: level_texts(column) for name, column in labels.items()}
        table = table.assign(**levels, value=cells).drop(columns=["mcse", "lower", "upper"], errors="ignore")
    if columns is None:
        return table
    for name in (columns, "value"):
        if name not in table.columns:
            raise unknown_name("column", name, table.columns)
    table = table.reset_index(drop=True)
    keys = [name for name in table.columns if name not in (columns, "value", "n", "failed")]
    row = table[keys].map(str).groupby(keys, sort=False, dropna=False).ngroup() if keys else 0
    cells = pd.DataFrame({"row": row, "level": level_texts(table[columns]), "value": table["value"]})
    if cells.duplicated(["row", "level"]).any():
        raise InputError(f"Two rows differ in nothing but their values, so {columns!r} cannot be spread.")
    spread = cells.pivot(index="row", columns="level", values="value")[cells["level"].unique()]
    labels = table.loc[~cells["row"].duplicated(), keys]
    return pd.concat([labels.reset_index(drop=True), spread.reset_index(drop=True)], axis=1)


def to_markdown(table: pd.DataFrame, columns: str | None = None) -> str:
    """A summary, or any table, in Markdown. `columns` spreads one column's levels, such as "estimator"."""
    cells, numeric = _escaped(readable(table, columns), markdown_text)
    rule = ["---:" if right else "---" for right in numeric]
    return "".join(f"| {' | '.join(row)} |\n" for row in [cells.columns, rule, *cells.to_numpy()])


def to_latex(table: pd.DataFrame, columns: str | None = None) -> str:
    """A summary, or any table, as a `tabular` for the booktabs package. `columns` is as in `to_markdown`."""
    cells, numeric = _escaped(readable(table, columns), latex_text)
    return cells.to_latex(index=False, column_format="".join("r" if right else "l" for right in numeric))


def _escaped(table: pd.DataFrame, escape: Callable[[str], str]) -> tuple[pd.DataFrame, list[bool]]:
    table = table.reset_index(drop=not any(table.index.names))
    cells = table.astype(object).map(lambda cell: escape(cell_text(cell)))
    return cells.set_axis(list(map(escape, table)), axis=1), [is_numeric(own) for _, own in table.items()]
