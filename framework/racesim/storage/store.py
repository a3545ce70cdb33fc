"""A study's folder: a manifest, and Parquet parts that are written once and named by their content."""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from racesim.errors import InputError
from racesim.files import write_whole

FORMAT = "racesim-study"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
ESTIMATES = "estimates"
TEXT_COLUMNS = ("cell", "participant", "status", "notes", "traceback", "target")
SECONDS_BETWEEN_WRITES = 0.25
MOST_SMALL_PARTS = 64
LARGE_PART_ROWS = 200_000
_PART = re.compile(r"(\w+-)?([0-9a-f]{16})\.parquet")
_LOCK = ".racesim-{}.lock"


class Store:
    """Reads and writes one folder. `damaged` names the parts that reading has had to skip."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.damaged: set[Path] = set()
        self.shown, self.folder = self.folder, self.folder.absolute()

    def manifest(self) -> dict[str, Any]:
        found = self.earlier_manifest()
        if found is not None:
            return found
        if not self.folder.is_dir():
            raise InputError(f"There is no folder {self.shown}.")
        if self._was_claimed():
            raise InputError(
                f"{self.shown / MANIFEST} is missing or damaged. Run the study again to restore it."
            )
        raise InputError(f"{self.shown} holds no study: it lacks a {MANIFEST} from racesim.")

    def earlier_manifest(self) -> dict[str, Any] | None:
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
            return None
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            return None
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.shown} has format {manifest['format_version']}, and this racesim reads up to "
                f"{FORMAT_VERSION}. Upgrade racesim."
            )
        return manifest

    def check_usable(self) -> None:
        """Refuses a place that holds anything but a study."""
        blocking = next((path for path in (self.folder, *self.folder.parents) if path.exists()), self.folder)
        if not blocking.is_dir():
            raise InputError(f"{self.shown} cannot be a folder, because {blocking} is a file.")
        if not os.access(blocking, os.W_OK):
            raise InputError(f"{self.shown} cannot be written: no permission for {blocking}.")
        names = sorted(path.name for path in self.folder.glob("[!.]*"))
        if self.earlier_manifest() is None and names and not self._was_claimed():
            raise InputError(f"{self.shown} holds something else ({names[0]}). Give a new or empty folder.")

    @contextmanager
    def claimed(self, by: str = "run") -> Iterator[None]:
        """Keeps other runs out. Shards, which have work of their own, claim it under their own names."""
        self.check_usable()
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / _LOCK.format(by))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another run is using {self.shown}. Wait for it, or give another folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def write_manifest(self, manifest: Mapping[str, Any], index: pd.DataFrame) -> None:
        stamped = {"format": FORMAT, "format_version": FORMAT_VERSION, **manifest}
        write_whole(self.folder / MANIFEST, json.dumps(stamped, indent=1, allow_nan=False).encode())
        write_whole(self.folder / "index.parquet", index.to_parquet(index=False))

    def parts(self, kind: str = ESTIMATES, key: str | None = None) -> list[Path]:
        found = (self.folder / kind).glob(f"{key}-*.parquet" if key else "*.parquet")
        return sorted(path for path in found if _PART.fullmatch(path.name))

    def read(self, part: Path, columns: Collection[str] | None = None) -> pa.Table | None:
        """A part's rows, or None if it is damaged."""
        content = part.read_bytes()
        if not part.stem.endswith(_checksum(content)):
            self.damaged.add(part)
            return None
        text = TEXT_COLUMNS if part.parent.name == ESTIMATES else None
        file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=text)
        return file.read(columns and list(columns), use_threads=False)

    def read_all(self, columns: Collection[str]) -> list[pa.Table]:
        while True:
            with suppress(FileNotFoundError):  # a run has just joined its small parts
                return [table for part in self.parts() if (table := self.read(part, columns)) is not None]

    def write(self, table: pa.Table, kind: str = ESTIMATES, key: str | None = None) -> Path:
        content = parquet_bytes(table)
        path = self.folder / kind / f"{f'{key}-' if key else ''}{_checksum(content)}.parquet"
        write_whole(path, content)
        return path

    def drop_rows(self, unwanted: Callable[[pd.DataFrame], Any], columns: Collection[str]) -> None:
        """Writes anew the parts that have such rows."""
        for part in self.parts():
            with suppress(FileNotFoundError):
                table = self.read(part, columns)
                if table is not None and (mask := unwanted(table.to_pandas())).any():
                    if not mask.all():
                        self.write(pq.read_table(part).filter(pa.array(~mask)))
                    part.unlink()

    def set_damaged_aside(self) -> None:
        for part in self.damaged:
            (self.folder / "damaged").mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                part.replace(self.folder / "damaged" / part.name)
        self.damaged = set()

    def _was_claimed(self) -> bool:
        return any(self.folder.glob(_LOCK.format("*"))) or bool(self.parts())


class Writer:
    """Stores rows as they arrive, and joins its small parts so that a long run leaves few files."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[pa.Table] = []
        self._small: dict[Path, pa.Table] = {}
        self._written = -float("inf")

    def add(self, rows: pa.Table, kept: Mapping[tuple[str, str], pa.Table]) -> None:
        # What is kept goes first: the rows are what marks a fit as done.
        for (kind, key), table in kept.items():
            self._store.write(table, kind, key)
        if len(rows):
            self._waiting.append(rows)

    def write_if_due(self) -> None:
        if self._waiting and time.monotonic() > self._written + SECONDS_BETWEEN_WRITES:
            table = pa.concat_tables(self._waiting).combine_chunks()
            self._small[self._store.write(table)] = table
            self._waiting, self._written = [], time.monotonic()
            if len(self._small) >= MOST_SMALL_PARTS or sum(map(len, self._small.values())) >= LARGE_PART_ROWS:
                self.finish()

    def finish(self) -> None:
        if self._waiting or len(self._small) > 1:
            joined = self._store.write(pa.concat_tables([*self._small.values(), *self._waiting]))
            for part in self._small.keys() - {joined}:
                part.unlink(missing_ok=True)
        self._waiting, self._small = [], {}


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(
        table, sink, use_dictionary=[*TEXT_COLUMNS, "fit", "fits", "draws", "truth"], store_schema=False
    )
    return sink.getvalue().to_pybytes()


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
