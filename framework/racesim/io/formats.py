"""One file as an Arrow table, whatever its format."""

import codecs
import gzip
import os
import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from racesim.errors import InputError, unknown_name
from racesim.io.delimited import HEAD_ROWS, START_BYTES, distinct_names, read_delimited
from racesim.io.layout import Layout

SPREADSHEETS = (".xlsx", ".xlsm")
R_FILES = (".rdata", ".rda", ".rds")
STATISTICS = {".sav": pd.read_spss, ".zsav": pd.read_spss, ".dta": pd.read_stata}
TEXT = (".csv", ".tsv", ".txt", ".dat", ".tab", ".iqdat", ".xpd")
SUFFIXES = (*TEXT, *SPREADSHEETS, *R_FILES, *STATISTICS, ".parquet")
UNREADABLE = (".xls", ".ods", ".mat", ".json", ".zip", ".edat", ".edat2", ".edat3", ".psydat")

# Each limit is far above what a lab brings.
MOST_BYTES = 2 * 1024**3  # of one file, after decompression
MOST_SPREADSHEET_BYTES = 200 * 1024**2
MOST_ROWS = 25_000_000  # of all files together
MOST_COLUMNS = 5_000


def within(limit: int, count: int, what: str, where: object) -> None:
    if count > limit:
        raise InputError(f"{where} has more than {limit:,} {what}, which is racesim's limit.")


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def load(path: Path, stated: Layout) -> pa.Table:
    if (kind := suffix(path)) in UNREADABLE:
        raise InputError(f"racesim does not read {kind} files. Save {path} as CSV or xlsx.")
    try:
        most = MOST_SPREADSHEET_BYTES if kind in SPREADSHEETS else MOST_BYTES
        within(most, path.stat().st_size, "bytes", path)
        if kind == ".parquet":
            table = _parquet(path)
        elif kind in STATISTICS:
            table = from_frame(STATISTICS[kind](path))
        elif kind in R_FILES:
            table = from_frame(_r_object(path, stated))
        elif kind in SPREADSHEETS:
            table = read_delimited(pa.BufferReader(_sheet(path, stated)), "utf-8", path, stated)
        else:
            table = _text(path, stated)
    except InputError:
        raise
    except UnicodeError:
        advice = "Save it as UTF-8, or name its encoding, such as `--encoding cp1252`."
        raise InputError(f"{path} is not {stated.encoding or 'utf-8'} text. {advice}") from None
    except Exception as error:  # Each format's library has errors of its own for a damaged file.
        raise InputError(f"Cannot read {path}: {str(error) or type(error).__name__}") from error
    within(MOST_COLUMNS, table.num_columns, "columns", path)
    return table


def from_frame(frame: pd.DataFrame) -> pa.Table:
    """Columns of mixed types, such as numbers of which some have a label, become text."""
    columns = [column for _, column in frame.items()]
    for place, column in enumerate(columns):
        if column.dtype == object or (column.dtype == "category" and column.cat.categories.dtype == object):
            columns[place] = column.astype(object).astype("string")
    return pa.table(list(map(pa.array, columns)), names=distinct_names(list(map(str, frame.columns))))


def _text(path: Path, stated: Layout) -> pa.Table:
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as packed:
            file = pa.BufferReader(packed.read(MOST_BYTES + 1))
        within(MOST_BYTES, file.size(), "bytes", path)
    else:
        file = pa.memory_map(os.fsencode(path))
    with file:
        start = file.read(START_BYTES)
        # What is plainly too long is refused unread.
        within(MOST_ROWS, file.size() // START_BYTES * start.count(b"\n") // 2, "rows", path)
        encoding = "utf-16" if start.startswith(codecs.BOM_UTF16_LE) else stated.encoding or "utf-8"
        if "*** Header Start ***" in start[:60].decode(encoding, "ignore"):
            return _eprime_log((start + file.read()).decode(encoding))
        return read_delimited(file, encoding, path, stated)


def _eprime_log(text: str) -> pa.Table:
    """A row for each innermost frame, with the entries of the frames around it, which are logged after it."""
    entry = re.compile(r"^[ \t]*([^:\s][^:\n]*): ?(.*?)\r?$", re.MULTILINE)
    rows: list[tuple[int, dict[str, str]]] = []
    for depth, frame in re.findall(r"Level: (\d+)\s+\*+ LogFrame Start(.*?)\*+ LogFrame End", text, re.S):
        level, own, inner = int(depth), dict(entry.findall(frame)), list[dict[str, str]]()
        while rows and rows[-1][0] > level:
            inner.insert(0, rows.pop()[1])
        if level == 1:  # The session's frame repeats the header.
            rows += [(level, row) for row in inner]
        elif not inner or (".RT:" in frame and not any(name.endswith(".RT") for name in inner[0])):
            rows.append((level, own))
        else:
            outer = {f"{key}[{level}]" if key in inner[0] else key: own[key] for key in own}
            rows += [(level, {key: outer[key] for key in outer if ".RT" not in key} | row) for row in inner]
    person = {key: own for key, own in entry.findall(text[:4000])[::-1] if key in ("Subject", "Session")}
    return from_frame(pd.DataFrame([person | row for _, row in rows], dtype=object))


def _parquet(path: Path) -> pa.Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        within(MOST_ROWS, file.metadata.num_rows, "rows", path)
        return file.read().replace_schema_metadata()


def _r_object(path: Path, stated: Layout) -> pd.DataFrame:
    import rdata

    with warnings.catch_warnings(action="ignore"):  # about classes such as tbl_df, which add nothing
        parsed = rdata.parser.parse_file(path)
        link = parsed.object
        while link.info.type.name == "LIST":  # Functions, which rdata may fail to convert, become NULL.
            value, rest = link.value
            if value.info.type.name != "VEC":
                link.value = (rdata.conversion.convert_python_to_r_object(None), rest)
            link = rest
        content = rdata.conversion.convert(parsed)
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {str(name): value for name, value in objects.items() if isinstance(value, pd.DataFrame)}
    return frames[_choose({name: frame.columns for name, frame in frames.items()}, path, stated)]


def _sheet(path: Path, stated: Layout) -> bytes:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    heads = {name: sheet.head(HEAD_ROWS).to_numpy().ravel() for name, sheet in sheets.items() if len(sheet)}
    return sheets[_choose(heads, path, stated)].to_csv(header=False, index=False, sep="\t").encode()


def _choose(tables: dict[str, Any], path: Path, stated: Layout) -> str:
    """The sheet or R object that the user names, or the only one with response times."""
    if stated.table is not None:
        if stated.table not in tables:
            raise unknown_name("table", stated.table, tables, str(path))
        return stated.table
    likely = [name for name, cells in tables.items() if stated.rt_among(cells)] or list(tables)
    if not likely:
        raise InputError(f"{path} holds no table.")
    if len(likely) > 1:
        raise InputError(f"{path} holds several tables: {', '.join(likely)}. Choose one with `--table NAME`.")
    return likely[0]
