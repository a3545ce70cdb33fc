"""One file as an Arrow table, whatever its format. Text stays text where a number would lose its zeros."""

import csv
import gzip
import io
import re
import warnings
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from racesim.data import limits
from racesim.data.layout import Layout
from racesim.data.names import USUAL_COLUMNS, matching, names_rt, plain
from racesim.errors import InputError, unknown_name

TEXT = (".csv", ".tsv", ".txt", ".dat", ".tab", ".iqdat")
SPREADSHEETS = (".xlsx", ".xlsm")
R_FILES = (".rdata", ".rda", ".rds")
SUFFIXES = (*TEXT, *SPREADSHEETS, *R_FILES, ".parquet")
LABELS = pa.dictionary(pa.int32(), pa.string())
HEAD_ROWS = 50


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
        else:
            table = _delimited(
                _sheet(path, stated) if kind in SPREADSHEETS else _text(path, stated), path, stated
            )
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not {stated.encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            "encoding, such as `--encoding cp1252` or `--encoding utf-16`."
        ) from None
    except Exception as error:  # Each format's library has errors of its own for a damaged file.
        raise InputError(f"Cannot read {path}: {error}") from error
    limits.within(limits.MOST_COLUMNS, table.num_columns, "columns", path)
    return table


def from_frame(frame: pd.DataFrame) -> pa.Table:
    columns = [column.astype("string") if column.dtype == object else column for _, column in frame.items()]
    return pa.table([pa.array(column) for column in columns], names=_distinct(list(map(str, frame.columns))))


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


def has_rt(cells: Any, stated: Layout) -> bool:
    """Whether one of these cells names the response times."""
    texts = {str(cell).strip() for cell in cells}
    if "rt" in stated.columns:
        return any(matching(name, texts) for name in stated.columns["rt"])
    return any(map(names_rt, texts))


def _text(path: Path, stated: Layout) -> bytes:
    zipped = path.suffix.lower() == ".gz"
    with gzip.open(path) if zipped else path.open("rb") as file:
        content = file.read(limits.MOST_BYTES + 1) if zipped else file.read()
    limits.within(limits.MOST_BYTES, len(content), "bytes", path)
    return content.decode(stated.encoding).encode()


def _delimited(content: bytes, path: Path, stated: Layout) -> pa.Table:
    if len(content) > 2 * limits.MOST_ROWS:
        limits.within(limits.MOST_ROWS, content.count(b"\n") - HEAD_ROWS, "rows", path)
    head = list(islice(io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline=""), 2 * HEAD_ROWS))
    separator, lines_above, header, body = _header(head, path, stated)
    names = _distinct(header)
    identifiers = {*USUAL_COLUMNS["participant"], "s", *map(plain, stated.columns.get("participant", ()))}
    padded = {name for row in body for name, cell in zip(names, row, strict=False) if re.match(r"0\d", cell)}
    ragged = []

    def on_odd_row(row: Any) -> str:
        if row.text.strip(f" \t`{separator}"):
            ragged.append(row)
            return "error"
        return "skip"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=lines_above, block_size=1 << 23, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=b'"' in content, invalid_row_handler=on_odd_row
            ),
            pyarrow.csv.ConvertOptions(
                column_types={name: LABELS for name in names if name in padded or plain(name) in identifiers},
                auto_dict_encode=True,
                auto_dict_max_cardinality=1000,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"{path}, line {row.number} has {row.actual_columns} cells where the header has "
            f"{row.expected_columns}: {row.text[:80]!r}. Mend or remove that line."
        ) from None


def _header(head: list[str], path: Path, stated: Layout) -> tuple[str, int, list[str], list[list[str]]]:
    """The separator, the number of lines up to the header's end, the header and the first rows."""

    def split(separator: str) -> list[tuple[int, list[str]]]:
        reader = csv.reader(head, delimiter=separator)
        rows = ((reader.line_num, row) for row in reader)
        return [(line, row) for line, row in islice(rows, HEAD_ROWS) if "".join(row).strip(" \t`")]

    def regularity(separator: str) -> int:
        widths = Counter(len(row) for _, row in split(separator) if len(row) > 1)
        return max(widths.values(), default=0)

    # A lone column of decimal commas has none in its header, and a title may hold spaces.
    first = next((line for line in head if line.strip()), "")
    separators = [] if has_rt([first], stated) and not re.search(r"[\t;,| ]", first.strip()) else "\t;,|"
    separator = max((s for s in separators if s in "".join(head)), key=regularity, default="\t")
    if separators and not regularity(separator) and regularity(" ") > len(split(" ")) / 2 > 1:
        separator = " "
    rows = split(separator)
    if not rows:
        raise InputError(f"{path} is empty.")
    width = Counter(len(row) for _, row in rows).most_common(1)[0][0]

    def likeness(position: int) -> tuple[bool, int]:
        names = {cell for cell in rows[position][1] if cell.strip()[:1].isalpha()}
        return (
            len(rows[position][1]) >= width - 1 and len(names) >= min(2, width) and has_rt(names, stated),
            len(names),
        )

    position = (
        0
        if all(cell.strip() for cell in rows[0][1]) and likeness(0)[0]
        else max(range(len(rows)), key=likeness)
    )
    line, header = rows[position]
    body = [row for _, row in rows[position + 1 :]]
    if not body:
        raise InputError(f"{path} has column names but no rows.")
    if (
        len(header) == width - 1
    ):  # R writes no name above row names, and some programs end rows with a separator.
        header = ["", *header] if any(row[-1].strip() for row in body) else [*header, ""]
    elif len(header) == width + 1 and not header[-1].strip():
        header = header[:-1]
    return separator, line, header, body


def _distinct(header: list[str]) -> list[str]:
    """Trimmed names, with a number after those that repeat."""
    seen: Counter[str] = Counter()
    names = []
    for cell in header:
        name = cell.strip().strip('"') or "unnamed"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
