"""Text tables: where the header is, and which columns must stay text."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from racesim.errors import InputError
from racesim.io import limits
from racesim.io.layout import Layout
from racesim.io.names import USUAL_COLUMNS, matching, names_rt, plain

HEAD_ROWS = 50
START_BYTES = 1 << 20
LONG_FILE_BYTES = 1 << 24
LABELS = pa.dictionary(pa.int32(), pa.string())
LABEL_ROLES = ("participant", "signal", "stimulus", "response", "correct", "correct_response")
LABEL_COLUMNS = {"s", *(name for role in LABEL_ROLES for name in USUAL_COLUMNS[role])}


def has_rt(cells: Any, stated: Layout) -> bool:
    """Whether one of these cells names the response times."""
    texts = {str(cell).strip() for cell in cells}
    if "rt" in stated.columns:
        return any(matching(name, texts) for name in stated.columns["rt"])
    return any(map(names_rt, texts))


def read_delimited(file: pa.NativeFile, encoding: str, path: Path, stated: Layout) -> pa.Table:
    """Text stays text where a number would lose its leading zeros."""
    start = file.read_at(min(file.size(), START_BYTES), 0)
    lines = io.TextIOWrapper(io.BytesIO(start), encoding=encoding, newline="")
    head = [line.removeprefix("\N{BYTE ORDER MARK}") for line in islice(lines, 2 * HEAD_ROWS)]
    if file.size() > START_BYTES:  # What is plainly too long is refused unread.
        limits.within(limits.MOST_ROWS, file.size() // START_BYTES * start.count(b"\n") // 2, "rows", path)
    separator, lines_above, header, body = _header(head, path, stated)
    names = distinct_names(header)
    labels = LABEL_COLUMNS | {plain(name) for role in LABEL_ROLES for name in stated.columns.get(role, ())}
    columns = zip(names, zip(*body, strict=False), strict=False)
    padded = {name for name, cells in columns if re.search(r"^0\d", "\n".join(cells), re.MULTILINE)}
    commas = (
        separator != ","
        and re.search(r"\d,\d", first_rows := "".join(head))
        and not re.search(r"\d\.\d", first_rows)
    )
    decimal_point = "," if commas else "."
    is_quoted, ragged = start.count(b'"') > "".join(head[:lines_above]).count('"'), []

    def on_odd_row(row: Any) -> str:
        if row.text.strip(f" \t`{separator}"):
            ragged.append(row)
            return "error"
        return "skip"

    def parse(source: pa.NativeFile, types: Any, threads: bool = False) -> pa.Table:
        source.seek(0)
        return pyarrow.csv.read_csv(
            source,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=lines_above,
                encoding=encoding,
                block_size=START_BYTES,
                use_threads=threads,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=is_quoted or not threads,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                decimal_point=decimal_point,
                auto_dict_encode=True,
                auto_dict_max_cardinality=1000,
            ),
        )

    as_text = {name: LABELS for name in names if name in padded or plain(name) in labels}
    # Arrow keeps all the text in memory while a column's type may still change, so a long file is read with
    # the types of its start, if they hold. Only a single thread knows the number of a bad line.
    with suppress(pa.ArrowInvalid, UnicodeError):
        if file.size() > LONG_FILE_BYTES:
            first = parse(pa.BufferReader(start[: start.rfind(b"\n") + 1]), as_text)
            return _as_unicode(parse(file, first.schema, threads=True))
    try:
        return _as_unicode(parse(file, as_text))
    except pa.ArrowInvalid as error:
        if "invalid UTF8" in str(error):
            raise UnicodeError from None
        if not ragged:
            raise
        row = ragged[-1]
        raise InputError(
            f"{path}, line {row.number} has {row.actual_columns} cells where the header has "
            f"{row.expected_columns}: {row.text[:80]!r}. Mend or remove that line."
        ) from None


def _as_unicode(table: pa.Table) -> pa.Table:
    if any(getattr(kind, "value_type", kind) == pa.binary() for kind in table.schema.types):
        raise UnicodeError
    return table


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


def distinct_names(header: list[str]) -> list[str]:
    """Trimmed names, with a number after those that repeat."""
    seen: Counter[str] = Counter()
    names = []
    for cell in header:
        name = cell.strip().strip('"') or "unnamed"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
