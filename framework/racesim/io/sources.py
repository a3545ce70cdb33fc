"""Which files to read, what their paths say, and their rows gathered by header."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from racesim.errors import InputError
from racesim.io import formats, limits
from racesim.io.cells import listed
from racesim.io.delimited import has_rt
from racesim.io.layout import Layout
from racesim.io.sheet import Sheet
from racesim.storage.folders import read_record

BIDS_ENTITIES = {"sub": "participant", "ses": "session", "task": "task", "run": "run"}


def find_files(sources: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files named, those that match a pattern, and the data files under each folder."""
    found: list[Path] = []
    for source in sources:
        path = Path(source).expanduser()
        paths = (
            [path] if path.exists() else sorted(Path(path.anchor).glob(str(path.relative_to(path.anchor))))
        )
        if not paths:
            raise InputError(f"There is no file or folder {source}.")
        for path in paths:
            if not (path.is_dir() or path.is_file()):
                raise InputError(f"{path} is neither a file nor a folder. Save the data to a file first.")
            found += _data_files(path) if path.is_dir() else [path]
    if not found:
        raise InputError("No data file was given.")
    by_stem: dict[Path, Path] = {}
    for path in found:
        stem = path.absolute().with_name(Path(path.name.removesuffix(".gz")).stem)
        if not by_stem.setdefault(stem, path).samefile(path):
            raise InputError(f"{by_stem[stem]} and {path} seem to hold the same data. Name only one of them.")
    return list({path.resolve(): path for path in by_stem.values()}.values())


def _data_files(folder: Path) -> list[Path]:
    results = {place for place in folder.glob("*/**/") if read_record(place)["owner"]}
    paths = [
        path
        for path in folder.rglob("*")
        if formats.suffix(path) in formats.SUFFIXES
        and path.is_file()
        and not path.name.lower().startswith(("readme", "licen"))
        and results.isdisjoint(path.parents)
        and not any(
            part.startswith((".", "~$")) or part in ("derivatives", "sourcedata")
            for part in path.relative_to(folder).parts
        )
    ]
    events = [path for path in paths if re.match(r"sub-.*_(events|beh)\.tsv", path.name)]
    if not paths:
        raise InputError(f"{folder} holds no data files ({', '.join(formats.SUFFIXES)}).")
    return sorted(events or paths, key=_natural_order)


def _natural_order(path: Path) -> list[tuple[str, str]]:
    return [(re.sub(r"\d+", lambda digits: digits[0].zfill(12), part), part) for part in path.parts]


def _bids_columns(files: list[Path]) -> pd.DataFrame:
    """A row for each file, with its participant, session, task and run if all have BIDS names."""
    entities = [dict(re.findall(r"(?:^|_)(sub|ses|task|run)-([A-Za-z0-9]+)", path.name)) for path in files]
    table = pd.DataFrame(entities if all("sub" in found for found in entities) else [{}] * len(files))
    table = table.rename(columns=BIDS_ENTITIES)
    return table.assign(participant="sub-" + table["participant"]) if "participant" in table else table


def _captured(pattern: str, path: Path) -> str:
    try:
        match = re.search(pattern, path.as_posix())
    except re.error as error:
        raise InputError(f"The participant pattern {pattern!r} is no regular expression: {error}.") from None
    if not match:
        raise InputError(f"The participant pattern {pattern!r} does not match {path}.")
    return match[match.lastindex or 0]


def _differing_parts(files: list[Path]) -> list[str]:
    if len(files) < 2:
        return ["1"] * len(files)
    stems = [path.absolute().as_posix().removesuffix(".gz").rsplit(".", 1)[0] for path in files]
    parts = [re.findall(r"[^\W_]+|.", stem) for stem in stems]
    start = _shared_start(parts)
    end = _shared_start([part[start:][::-1] for part in parts])
    return [
        "".join(part[start : len(part) - end]) or Path(stem).name
        for part, stem in zip(parts, stems, strict=True)
    ]


def _shared_start(parts: list[list[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*parts, strict=False))))


def load_sheets(files: list[Path], stated: Layout) -> list[Sheet]:
    """The files' rows, in one sheet for each header and task, so that thousands of files are read as one."""
    paths = _bids_columns(files)
    groups: dict[tuple, list[tuple[int, pa.Table]]] = defaultdict(list)
    tasks = paths["task"].tolist() if "task" in paths else [None] * len(files)
    wanted = [task.casefold() for task in stated.keep.get("task", ())]
    rows = 0
    for number, (path, task) in enumerate(zip(files, tasks, strict=True)):
        if wanted and isinstance(task, str) and task.casefold() not in wanted:
            continue
        table = formats.load(path, stated)
        rows += table.num_rows
        limits.within(limits.MOST_ROWS, rows, "rows", "The input")
        groups[task, *table.column_names].append((number, table))
        del table
    if not groups:
        raise InputError(
            f"No file is of the task {wanted[0]!r}. The tasks are: {listed(dict.fromkeys(tasks), 20)}."
        )
    if stated.participant_pattern is not None or "participant" not in paths:
        timed = [number for key, group in groups.items() if has_rt(key[1:], stated) for number, _ in group]
        pattern, named = stated.participant_pattern, [files[number] for number in timed]
        people = _differing_parts(named) if pattern is None else [_captured(pattern, path) for path in named]
        paths["participant"] = pd.Series(people, index=timed, dtype=object)
    sheets = []
    while groups:
        numbers, tables = zip(*groups.pop(next(iter(groups))), strict=True)
        sizes = np.array([table.num_rows for table in tables])
        origins = paths.iloc[list(numbers)].assign(
            file=[str(files[number]) for number in numbers], rows=sizes
        )
        # With no other reference to it, each column's memory serves the next. Fresh memory is slow.
        whole, tables = _stacked(tables), ()
        whole = pa.table(list(map(_with_small_codes, whole.columns)), names=whole.column_names)
        sheets.append(Sheet(whole.to_pandas(split_blocks=True, self_destruct=True), origins, stated))
    return sheets


def _with_small_codes(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Chunks of labels as one array. Arrow's own joining copies them twice, at four bytes a row."""
    if not pa.types.is_dictionary(column.type) or column.num_chunks < 2 or column.null_count:
        return column
    own = [chunk.dictionary for chunk in column.chunks]
    every = pa.concat_arrays(own).dictionary_encode(null_encoding="encode")
    codes = every.indices.to_numpy().astype(np.min_scalar_type(-len(every.dictionary) - 1))
    starts = np.cumsum([0, *map(len, own)])
    parts = [
        codes[at:].take(chunk.indices.to_numpy()) for at, chunk in zip(starts, column.chunks, strict=False)
    ]
    return pa.DictionaryArray.from_arrays(np.concatenate(parts), every.dictionary, safe=False)


def _stacked(tables: tuple[pa.Table, ...]) -> pa.Table:
    """One table, in which a column is text if it is text in any of the files."""
    schemas = {table.schema for table in tables}
    if len(schemas) == 1:
        return pa.concat_tables(tables)
    columns = {}
    for name in tables[0].column_names:
        types = {schema.field(name).type for schema in schemas} - {pa.null()}
        numeric = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types)
        common = next(iter(types), pa.null()) if len(types) < 2 else pa.float64() if numeric else pa.string()
        columns[name] = pa.chunked_array(
            [chunk for table in tables for chunk in table[name].cast(common, safe=False).chunks], common
        )
    return pa.table(columns)
