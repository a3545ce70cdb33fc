"""One file as an Arrow table, whatever its format."""

import gzip
import os
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from racesim.errors import InputError, unknown_name
from racesim.io import limits
from racesim.io.delimited import HEAD_ROWS, distinct_names, has_rt, read_delimited
from racesim.io.layout import Layout

TEXT = (".csv", ".tsv", ".txt", ".dat", ".tab", ".iqdat")
SPREADSHEETS = (".xlsx", ".xlsm")
R_FILES = (".rdata", ".rda", ".rds")
SUFFIXES = (*TEXT, *SPREADSHEETS, *R_FILES, ".parquet")


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def load(path: Path, stated: Layout) -> pa.Table:
    kind = suffix(path)
    if kind in (".xls", ".ods", ".sav", ".mat", ".json", ".zip", ".edat2", ".edat3", ".psydat"):
        raise InputError(f"racesim does not read {kind} files. Save {path} as CSV or xlsx.")
    try:
        most = limits.MOST_SPREADSHEET_BYTES if kind in SPREADSHEETS else limits.MOST_BYTES
        limits.within(most, path.stat().st_size, "bytes", path)
        if kind == ".parquet":
            table = _parquet(path)
        elif kind in R_FILES:
            table = from_frame(_r_object(path, stated))
        elif kind in SPREADSHEETS:
            table = read_delimited(pa.BufferReader(_sheet(path, stated)), "utf-8", path, stated)
        else:
            with (
                pa.BufferReader(_unzipped(path))
                if path.suffix.lower() == ".gz"
                else pa.memory_map(os.fsencode(path)) as file
            ):
                table = read_delimited(file, stated.encoding, path, stated)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not {stated.encoding} text. Save it as UTF-8, or name its "
            "encoding, such as `--encoding cp1252` or `--encoding utf-16`."
        ) from None
    except Exception as error:  # Each format's library has errors of its own for a damaged file.
        raise InputError(f"Cannot read {path}: {error}") from error
    limits.within(limits.MOST_COLUMNS, table.num_columns, "columns", path)
    return table


def from_frame(frame: pd.DataFrame) -> pa.Table:
    columns = [column.astype("string") if column.dtype == object else column for _, column in frame.items()]
    return pa.table(
        [pa.array(column) for column in columns], names=distinct_names(list(map(str, frame.columns)))
    )


def _parquet(path: Path) -> pa.Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        limits.within(limits.MOST_ROWS, file.metadata.num_rows, "rows", path)
        return file.read().replace_schema_metadata()


def _r_object(path: Path, stated: Layout) -> pd.DataFrame:
    import rdata

    with warnings.catch_warnings(action="ignore"):  # about classes such as tbl_df, which add nothing
        content = rdata.read_rds(path) if suffix(path) == ".rds" else rdata.read_rda(path)
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {str(name): value for name, value in objects.items() if isinstance(value, pd.DataFrame)}
    return frames[_choose({name: frame.columns for name, frame in frames.items()}, path, stated)]


def _sheet(path: Path, stated: Layout) -> bytes:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    heads = {name: sheet.head(HEAD_ROWS).to_numpy().ravel() for name, sheet in sheets.items() if len(sheet)}
    return sheets[_choose(heads, path, stated)].to_csv(header=False, index=False).encode()


def _choose(tables: dict[str, Any], path: Path, stated: Layout) -> str:
    """The sheet or R object that the user names, or the only one with response times."""
    if stated.table is not None:
        if stated.table not in tables:
            raise unknown_name("table", stated.table, tables, str(path))
        return stated.table
    likely = [name for name, cells in tables.items() if has_rt(cells, stated)] or list(tables)
    if not likely:
        raise InputError(f"{path} holds no table.")
    if len(likely) > 1:
        raise InputError(f"{path} holds several tables: {', '.join(likely)}. Choose one with `--table NAME`.")
    return likely[0]


def _unzipped(path: Path) -> bytes:
    with gzip.open(path) as file:
        content = file.read(limits.MOST_BYTES + 1)
    limits.within(limits.MOST_BYTES, len(content), "bytes", path)
    return content
