"""Text tables: which row is the header, and which columns must stay text."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from racesim.errors import InputError
from racesim.io.cells import number
from racesim.io.layout import Layout
from racesim.io.names import usual

HEAD_ROWS = 100
START_BYTES = 1 << 20
LONG_FILE_BYTES = 1 << 24
LABELS = pa.dictionary(pa.int32(), pa.string())
LABEL_ROLES = ("participant", "signal", "stimulus", "response", "correct", "correct_response")


def read_delimited(file: pa.NativeFile, encoding: str, path: Path, stated: Layout) -> pa.Table:
    """Text stays text where a number would lose its leading zeros. Without a header, columns are numbered."""
    start = file.read_at(min(file.size(), START_BYTES), 0)
    lines = io.TextIOWrapper(io.BytesIO(start), encoding=encoding, newline="")
    head = [line.removeprefix("\N{BYTE ORDER MARK}") for line in islice(lines, HEAD_ROWS)]
    separator, quote = _dialect(head, stated)
    if separator == " " and re.search(r"  |^ | \r?$", "".join(head), re.MULTILINE):  # aligned columns
        file.seek(0)
        packed = "\n".join(" ".join(line.split()) for line in file.read().decode(encoding).splitlines())
        return read_delimited(pa.BufferReader(packed.encode()), "utf-8", path, stated)
    above, names, body = _header(head, separator, quote, stated)
    if not body:
        return pa.table(dict.fromkeys(names, ()))
    labels = [name for role in LABEL_ROLES for name in (*usual(role, names), *stated.columns.get(role, ()))]
    columns = zip(names, zip(*body, strict=False), strict=False)
    labels += [name for name, cells in columns if re.search(r"^0\d", "\n".join(cells), re.MULTILINE)]
    as_text = dict.fromkeys([*labels, "s", "S"], LABELS)
    first_rows = "".join(head)
    commas = separator != "," and re.search(r"\d,\d", first_rows) and not re.search(r"\d\.\d", first_rows)
    is_quoted = start.count(quote.encode()) > "".join(head[:above]).count(quote)
    odd_rows, notes = [], set()

    def on_odd_row(row: Any) -> str:
        text = row.text.strip(f" \t`{separator}")
        if text and (row.actual_columns > 1 or not re.fullmatch(r"[\W_]*[^\W\d]\D*", text)):
            odd_rows.append(row)
            return "error"
        notes.add(text and f"Left out lines that only say {text[:40]!r}.")
        return "skip"

    reading = {"block_size": START_BYTES, "skip_rows": above, "column_names": names, "encoding": encoding}
    parsing = {"delimiter": separator, "quote_char": quote, "invalid_row_handler": on_odd_row}
    converting = {"decimal_point": "," if commas else ".", "auto_dict_max_cardinality": 1000}

    def parse(source: pa.NativeFile, types: Any, threads: bool = False) -> pa.Table:
        source.seek(0)
        table = pyarrow.csv.read_csv(
            source,
            pyarrow.csv.ReadOptions(use_threads=threads, **reading),
            pyarrow.csv.ParseOptions(newlines_in_values=is_quoted or not threads, **parsing),
            pyarrow.csv.ConvertOptions(column_types=types, auto_dict_encode=True, **converting),
        )
        if {pa.binary(), pa.dictionary(pa.int32(), pa.binary())} & set(table.schema.types):
            raise UnicodeError
        return table.replace_schema_metadata({"notes": "\n".join(sorted(notes - {""}))})

    # Arrow keeps all the text in memory while a column's type may still change, so a long file is read with
    # the types of its start, if they hold. Only a single thread knows the number of a bad line.
    if file.size() > LONG_FILE_BYTES:
        with suppress(pa.ArrowInvalid, UnicodeError):
            first = parse(pa.BufferReader(start[: start.rfind(b"\n") + 1]), as_text)
            return parse(file, first.schema, threads=True)
    try:
        return parse(file, as_text)
    except pa.ArrowInvalid as error:
        if "invalid UTF8" in str(error):
            raise UnicodeError from None
        if not odd_rows:
            raise
        row = odd_rows[-1]
        problem = f"has {row.actual_columns} cells where the header has {row.expected_columns}"
        raise InputError(f"{path}, line {row.number} {problem}. Mend it: {row.text[:80]!r}") from None


def _dialect(head: list[str], stated: Layout) -> tuple[str, str]:
    """The separator and the quote. The sniffer is slow to load, and is asked only if there is a choice."""
    lines = [line.strip() for line in head if line.strip()]
    if not lines or (stated.rt_among(lines[:1]) and not re.search(r"[\t;,| ]", lines[0])):
        return "\t", '"'  # A lone column of decimal commas has none in its header.
    counts = {mark: len([line for line in lines if mark in line]) for mark in "\t;,| "}
    marks = [mark for mark, count in counts.items() if 3 * count > max(counts.values())]
    if " " in marks[1:] and counts[marks[0]] == len(lines):
        marks.remove(" ")
    if len(marks) < 2 and not lines[-1].startswith("'"):
        return (marks or ["\t"])[0], '"'
    import clevercsv

    found = clevercsv.Sniffer().sniff("".join(head), delimiters=marks)
    return (found and found.delimiter) or marks[0], "'" if found and found.quotechar == "'" else '"'


def _header(head: list[str], mark: str, quote: str, stated: Layout) -> tuple[int, list[str], list[list[str]]]:
    """The number of lines above the first trial, the columns' names and the first rows."""
    reader = csv.reader(head, delimiter=mark, quotechar=quote)
    rows = {reader.line_num: row for row in reader if "".join(row).strip(" \t`")}  # noqa: B035
    widths = Counter(len(row) for row in rows.values() if len(row) > 1)
    width, headers = max(reversed(widths), key=widths.__getitem__, default=1), {}
    for line, row in rows.items():
        cells = row if len(row) >= width - 1 else re.split(r"[\t;,]", head[line - 1].strip())  # as in OSARI
        numbers = sum(number(cell.strip()) is not None for cell in cells if cell.strip())
        named = 2 * numbers < len(cells) and (not numbers or stated.rt_among(cells))
        if named and len(cells) >= max(width - 1, min(width, 2)):
            headers[line] = cells
        elif len(row) == width and numbers and headers and stated.rt_among(chain(*headers.values())):
            break
    if not headers:
        above = next((line - 1 for line, row in rows.items() if len(row) == width), 0)
        return above, [str(place + 1) for place in range(width)], [rows[own] for own in rows if own > above]
    line = max(headers, key=lambda own: (bool(stated.rt_among(headers[own])), len(set(headers[own]) - {""})))
    header, body = headers[line], [row for below, row in rows.items() if below > line]
    if len(header) == width - 1:  # R writes no name above row names, and some end rows with a separator.
        header = ["", *header] if any(row[-1].strip() for row in body) else [*header, ""]
    elif len(header) == width + 1 and not header[-1].strip():
        header = header[:-1]
    return line, distinct_names(header), body


def distinct_names(header: list[str]) -> list[str]:
    """Trimmed names, with a number after those that repeat."""
    seen: Counter[str] = Counter()
    names = []
    for cell in header:
        name = cell.strip().strip('"') or "unnamed"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
