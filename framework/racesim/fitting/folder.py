"""The folder of a fit. Nothing in it is replaced, except by the same fit made again."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from racesim.report.fit_page import fit_page
from racesim.report.text import write_csv
from racesim.storage.folders import FIT, OutputFolder

TABLES = ("estimates.csv", "trials.csv")


def fit_folder(path: str | Path, request: Iterable[object]) -> OutputFolder:
    """Refuses a folder that holds anything but the untouched results of this request."""
    digest = hashlib.sha256()
    for part in request:
        for chunk in _bytes(part):
            digest.update(chunk)
    folder = OutputFolder(path, FIT, digest.hexdigest())
    folder.check(TABLES)
    return folder


def _bytes(part: object) -> Iterator[Any]:
    if not isinstance(part, pd.DataFrame):
        yield repr(part).encode()
        return
    for name, column in part.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            yield repr((name, column.array.categories.tolist())).encode()
            yield np.ascontiguousarray(column.array.codes)
        else:
            plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"
            yield repr(name).encode()
            yield np.ascontiguousarray(column if plain else pd.util.hash_pandas_object(column, index=False))


def write_fits(fits: Any, folder: OutputFolder, report: bool = True, workers: int | None = None) -> Path:
    """The tables go first, so that nothing in the report can cost a long fit. Gives the last file's path."""
    tables = [fits.estimates, fits.trials] if fits.state_columns else [fits.estimates]
    folder.write_results(
        {name: partial(write_csv, table) for name, table in zip(TABLES, tables, strict=False)}
    )
    if not report:
        return folder.shown / TABLES[0]
    page = fit_page(fits)
    if any(fit.draws for people in fits.people.values() for fit in people):
        from racesim.report.sections.checks import add_checks

        add_checks(page, fits, workers)
    return page.write(folder.shown)
