"""The folder of a fit. Nothing in it is replaced, except by the same fit made again."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.io.sources import RECORD
from racesim.report.fit_page import fit_page
from racesim.report.text import write_csv

FORMAT = 1


def claim_folder(folder: Path, request: Iterable[object]) -> str:
    """Refuse a folder that holds anything but the untouched results of this request. Gives its digest."""
    digest = hashlib.sha256()
    for part in request:
        for chunk in _bytes(part):
            digest.update(chunk)
    for place in (folder, *folder.parents):
        if place.is_file():
            raise InputError(f"{place} is a file, and the results need a folder there.")
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        try:
            record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
            same, files = record["request"] == digest.hexdigest(), dict(record["files"])
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{folder} holds other files. Give a new or empty folder.") from None
        if not same:
            raise InputError(
                f"{folder} holds another fit: other data, options or seed. Give a new folder, or remove it."
            )
        for name in ("estimates.csv", "trials.csv"):
            if (folder / name).exists() and _digest(folder / name) != files.get(name):
                raise InputError(f"{folder / name} was changed after the fit. Move it, or give a new folder.")
    return digest.hexdigest()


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


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_fits(
    fits: Any, folder: Path, request: str, report: bool = True, workers: int | None = None
) -> Path:
    """The tables go first, so that nothing in the report can cost a long fit. Gives the last file's path."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"estimates.csv": fits.estimates} | ({"trials.csv": fits.trials} if fits.state_columns else {})
    for name, table in tables.items():
        write_csv(table, folder / name)
    record = {
        "format": FORMAT,
        "request": request,
        "files": {name: _digest(folder / name) for name in tables},
    }
    (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    if not report:
        return folder / "estimates.csv"
    page = fit_page(fits)
    if any(fit.draws for people in fits.people.values() for fit in people):
        from racesim.report.sections.checks import add_checks

        add_checks(page, fits, workers)
    return page.write(folder)
