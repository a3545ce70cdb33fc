"""Which files to read, what their paths say, and their rows gathered by header."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from racesim.errors import InputError
from racesim.io import cells, formats, names
from racesim.io.delimited import distinct_names
from racesim.io.layout import Layout, Question
from racesim.io.sheet import Sheet
from racesim.storage.folders import read_record

LABEL = r"[^\W_]+"
BIDS = {"file_name": f"(sub-{LABEL})", "session": f"ses-({LABEL})", "task": f"task-({LABEL})"}
IN_NAMES = {
    "session": r"(?:session|sess|ses|day|visit|wave)[-_ ]?(\d+)|(pre|post|retest|baseline|follow-?up)",
    "run": r"(?:run|block)[-_ ]?(\d+)",
    "phase": r"(practi[cs]e|prac|training|test|main)",
}


def find_files(sources: Iterable[str | os.PathLike[str]], notes: list[str]) -> list[Path]:
    """The files named, those that match a pattern, and the data files under each folder."""
    found: list[Path] = []
    for source in sources:
        path = Path(source).expanduser()
        paths = [path] if path.exists() else list(Path(path.anchor).glob(str(path.relative_to(path.anchor))))
        if not paths:
            raise InputError(f"There is no file or folder {source}.")
        for path in sorted(paths, key=_natural_order):
            if not (path.is_dir() or path.is_file()):
                raise InputError(f"{path} is neither a file nor a folder. Save the data to a file first.")
            found += _data_files(path, notes) if path.is_dir() else [path]
    if not found:
        raise InputError("No data file was given.")
    by_stem: dict[str, Path] = {}
    for path in found:
        if not (first := by_stem.setdefault(_stem(path), path)).samefile(path):
            raise InputError(f"{first} and {path} seem to hold the same data. Name only one of them.")
    return list({path.resolve(): path for path in by_stem.values()}.values())


def _data_files(folder: Path, notes: list[str]) -> list[Path]:
    results = {place for place in folder.glob("*/**/") if read_record(place)["owner"]}
    no_data = re.compile(r"(^|/)(\.|~\$|derivatives/|sourcedata/|readme|licen)", re.IGNORECASE)
    every = [path for path in folder.rglob("*") if path.is_file() and results.isdisjoint(path.parents)]
    every = [path for path in every if not no_data.search(path.relative_to(folder).as_posix())]
    events = [path for path in every if re.match(r"sub-.*_(events|beh)\.tsv", path.name)]
    if not (paths := events or [path for path in every if formats.suffix(path) in formats.SUFFIXES]):
        raise InputError(f"{folder} holds no data files ({', '.join(formats.SUFFIXES)}).")
    if others := Counter(sorted(map(formats.suffix, set(every) - set(paths)))):
        notes.append(f"Other files in {folder} are not read: {cells.listed(others)}.")
    return sorted(paths, key=_natural_order)


def _stem(path: Path) -> str:
    return path.absolute().with_name(Path(path.name.removesuffix(".gz")).stem).as_posix()


def _natural_order(path: Path) -> list[tuple[str, str]]:
    return [(re.sub(r"\d+", lambda digits: digits[0].zfill(12), part), part) for part in path.parts]


def _what_paths_say(files: list[Path], stated: Layout) -> pd.DataFrame:
    """A row for each file. Its `file_name` is what differs between the paths, sessions and runs apart."""
    paths = pd.DataFrame({"file": list(map(str, files))}, dtype=object)
    is_bids = all(re.search(rf"(?:^|_){BIDS['file_name']}", path.name) for path in files)
    rest = [path.name for path in files] if is_bids else _differing_parts(list(map(_stem, files)))
    for column, pattern in (BIDS | {"run": IN_NAMES["run"]} if is_bids else IN_NAMES).items():
        entity = re.compile(rf"(?<![a-z])(?:{pattern})(?![^\W_])", re.IGNORECASE)
        if any(matches := list(map(entity.search, rest))):
            paths[column] = [match and match[match.lastindex or 0] for match in matches]
            rest = [entity.sub("", part) for part in rest]
    if stated.participant_pattern is not None:
        paths["file_name"] = [_captured(stated.participant_pattern, path) for path in files]
    elif not is_bids:
        rest = _differing_parts(rest) if len(paths.columns) > 1 else rest
        paths["file_name"] = [person.strip("-_ /") or "1" for person in rest]
    joined = re.compile(r"^([^\W\d_]*\d+)(?=[^\W\d_]{1,5}\d{0,2}$)")  # as in 12a and s3r1
    parts = [re.findall(LABEL, joined.sub(r"\1_", name)) or [""] for name in paths["file_name"]]
    return paths.assign(name_start=[part[0] for part in parts], name_end=[part[-1] for part in parts])


def _differing_parts(stems: list[str]) -> list[str]:
    token = re.compile(rf"(?:run|block|ses[a-z]*|day|visit|wave)[-_ ]\d+|{LABEL}|.", re.IGNORECASE)
    parts = list(map(token.findall, stems))
    start = len(os.path.commonprefix(parts))  # noqa: RUF071
    end = len(os.path.commonprefix([part[start:][::-1] for part in parts]))  # noqa: RUF071
    own = ["".join(part[start : len(part) - end]) for part in parts]
    return [part or Path(stem).name for part, stem in zip(own, stems, strict=True)] if any(own) else own


def _captured(pattern: str, path: Path) -> str:
    try:
        match = re.search(pattern, path.as_posix())
    except re.error as error:
        raise InputError(f"The participant pattern {pattern!r} is no regular expression: {error}.") from None
    if not match:
        raise InputError(f"The participant pattern {pattern!r} does not match {path}.")
    return match[match.lastindex or 0]


def is_numbered(header: Iterable[str]) -> bool:
    """Whether these are the columns of a file without a header."""
    return all(name == str(place) for place, name in enumerate(header, 1))


def load_sheets(files: list[Path], stated: Layout, notes: list[str]) -> list[Sheet]:
    """The files' rows, in one sheet for each header and task, so that thousands of files are read as one."""
    tasks = {path: "".join(re.findall(rf"^sub-.*_{BIDS['task']}", path.name)) for path in files}
    wanted = cells.those(set(tasks.values()), stated.keep.get("task", ()))
    if "task" in stated.keep and all(tasks.values()) and not wanted:
        raise InputError(f"No file is of that task. There are {cells.listed(Counter(tasks.values()))}.")
    dropped = set(stated.drop.get("file", ()))
    kept = [path for path in files if not wanted or tasks[path] in wanted]
    kept = [path for path in kept if dropped.isdisjoint([str(path), path.name])]
    notes += [f"Left out, as stated: {len(files) - len(kept):,} files."] if len(kept) < len(files) else []
    tables = _tables(kept or files, stated, notes)
    timed = [path for path, table in tables.items() if stated.rt_among(table.column_names)]
    for copy in _copies({path: tables[path] for path in timed}, tasks, stated, notes):
        timed.remove(copy)
        del tables[copy]
    if len(timed) > 1 and "copies" not in stated.accept:
        _ask_about_overlaps({path: tables[path] for path in timed}, stated)
    if "all-files" not in stated.accept:
        _ask_about_files_set_aside(timed, stated)
    said = _what_paths_say(timed or list(tables), stated).set_axis(timed or list(tables))
    said = said.reindex(list(tables)).assign(file=list(map(str, tables))).reset_index(drop=True)
    groups = defaultdict(list)
    for number, path in enumerate(tables):
        groups[tasks[path], *tables[path].column_names].append((number, path))
    sheets = []
    for members in groups.values():
        sizes = [tables[path].num_rows for _, path in members]
        # With no other reference to it, each column's memory serves the next. Fresh memory is slow.
        whole = _stacked([tables.pop(path) for _, path in members])
        whole = pa.table(list(map(_with_small_codes, whole.columns)), names=whole.column_names)
        numbers = np.repeat(np.arange(len(sizes), dtype=np.min_scalar_type(-len(sizes))), sizes)
        frame = whole.to_pandas(split_blocks=True, self_destruct=True)
        sheets.append(Sheet(frame, said.loc[[number for number, _ in members]], numbers, stated))
    return sheets


def _tables(files: list[Path], stated: Layout, notes: list[str]) -> dict[Path, pa.Table]:
    """Each file that has rows. One without a header takes the stated one, or that of the files beside it."""
    tables: dict[Path, pa.Table] = {}
    rows = 0
    for path in files:
        table = formats.load(path, stated)
        rows += table.num_rows
        formats.within(formats.MOST_ROWS, rows, "rows", "The input")
        notes += (table.schema.metadata or {}).get(b"notes", b"").decode().splitlines()
        if table.num_rows:
            tables[path] = table
    if not tables:
        raise InputError(f"{files[0]} is empty, or has column names but no rows.")
    if empty := [path.name for path in files if path not in tables]:
        notes.append(f"Left out, for having no rows: {cells.listed(empty)}.")
    headers = {tuple(table.column_names) for table in tables.values()}
    named = [stated.header] if stated.header else [own for own in headers if Layout().rt_among(own)]
    for path, table in [(path, table) for path, table in tables.items() if is_numbered(table.column_names)]:
        fitting = [own for own in named if len(own) == table.num_columns]
        if len(fitting) == 1:
            tables[path] = table.rename_columns(distinct_names(list(fitting[0])))
            notes.append(f"Files without a header have the columns {cells.listed(fitting[0])}.")
        elif stated.header:
            raise InputError(f"{path} has {table.num_columns} columns, and the header {len(stated.header)}.")
    return tables


def _copies(tables: dict[Path, Any], tasks: dict[Path, str], stated: Layout, notes: list[str]) -> list[Path]:
    """The files that repeat another. Where only their names tell people apart, that is a question."""
    originals, copies = dict[str, Path](), []
    for path in sorted(tables if "copies" not in stated.accept else (), key=lambda path: len(str(path))):
        header = tables[path].column_names
        times = tables[path][stated.rt_among(header)[0]].slice(0, 50).to_pylist()
        first = originals.setdefault(repr((tasks[path], times)), path)
        if first != path and len(set(times)) > 3 and tables[path].equals(tables[first]):
            named_so = re.fullmatch(re.escape(first.stem) + r"[ _-]*(\(\d\)|copy.*)", path.stem, re.I)
            if not (named_so or names.usual("participant", header)):
                question = Question(f"{path} has the same rows as {first}.", stated)
                raise question.offer("If a copy", drop={"file": str(path)}).offer("If not", accept="copies")
            notes.append(f"Left out {path}, which is a copy of {first}.")
            copies.append(path)
    return copies


def _ask_about_overlaps(tables: dict[Path, pa.Table], stated: Layout) -> None:
    """A backup is the start of a longer file, and a merged file holds the others."""

    def times(path: Path, count: int) -> str:
        column = tables[path][stated.rt_among(tables[path].column_names)[0]].slice(0, count).to_pylist()
        return "".join(
            f" {own:.6g}" for own in (cells.number(str(cell)) for cell in column) if own and own > 0
        )

    longest, *others = sorted(tables, key=lambda path: -tables[path].num_rows)
    if tables[longest].num_rows == tables[others[-1]].num_rows:
        return
    starts = {path: times(path, 50).split()[:12] for path in tables}
    starts = {path: start for path, start in starts.items() if len(set(start)) >= 8}
    if tables[longest].num_rows > 1.5 * tables[others[0]].num_rows:
        whole = times(longest, 200_000)
        if len(held := [path for path in others if path in starts and " ".join(starts[path]) in whole]) > 1:
            question = Question(f"{longest} holds the times of {cells.listed(held, 4)} too.", stated)
            question.offer("If it is those files merged", drop={"file": str(longest)})
            raise question.offer("If all count", accept="copies")
    firsts: dict[str, Path] = {}
    for path in filter(starts.__contains__, (longest, *others)):
        if tables[first := firsts.setdefault(" ".join(starts[path]), path)].num_rows > tables[path].num_rows:
            question = Question(f"{path} starts with the same times as the longer {first}.", stated)
            question.offer("If it is a part of that file", drop={"file": str(path)})
            raise question.offer("If both count", accept="copies")


def _ask_about_files_set_aside(files: list[Path], stated: Layout) -> None:
    parts = _differing_parts(list(map(_stem, files))) if files else []
    aside = [str(path) for path, part in zip(files, parts, strict=True) if names.says(part, names.SET_ASIDE)]
    if 0 < len(aside) < len(files):
        raise which_files(aside, "going by its path, this is no part of the study.", stated)


def which_files(files: list[str], finding: str, stated: Layout) -> Question:
    """The question whether these files belong with the others."""
    question = Question(f"{cells.and_more(files)}: {finding}", stated)
    return question.offer("To leave it out", drop={"file": files}).offer("To read it", accept="all-files")


def _with_small_codes(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Chunks of labels as one array. Arrow's own joining copies them twice, at four bytes a row."""
    if not pa.types.is_dictionary(column.type) or column.num_chunks < 2 or column.null_count:
        return column
    own = [chunk.dictionary for chunk in column.chunks]
    every = pa.concat_arrays(own).dictionary_encode(null_encoding="encode")
    codes = every.indices.to_numpy().astype(np.min_scalar_type(-len(every.dictionary) - 1))
    starts = np.cumsum([0, *map(len, own)])
    parts = [codes[at:].take(own.indices.to_numpy()) for at, own in zip(starts, column.chunks, strict=False)]
    return pa.DictionaryArray.from_arrays(np.concatenate(parts), every.dictionary, safe=False)


def _stacked(tables: list[pa.Table]) -> pa.Table:
    """One table, in which a column is text if it is text in any of the files."""
    schemas = {table.schema for table in tables}
    fields = []
    for name in tables[0].column_names:
        types = {schema.field(name).type for schema in schemas} - {pa.null()} or {pa.null()}
        numeric = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types)
        fields.append((name, types.pop() if len(types) == 1 else pa.float64() if numeric else pa.string()))
    common = pa.schema(fields)
    return pa.concat_tables([own if len(schemas) == 1 else own.cast(common, safe=False) for own in tables])
