"""A study's folder: a manifest, and Parquet parts that are written once and named by their content."""

import hashlib
import json
import logging
import re
import shutil
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from racesim.errors import InputError
from racesim.execution.extras import EXAMPLE, KINDS
from racesim.files import patiently, remove, replacing, write_whole
from racesim.storage.folders import MANIFEST, STUDY, STUDY_FORMAT, OutputFolder, read_json, read_record

FORMAT_VERSION = 1
ESTIMATES = "estimates"
REPLACED = "_replaced_"
TEXT_COLUMNS = ("cell", "participant", "status", "notes", "traceback", "observations", "kept", "target")
SECONDS_BETWEEN_WRITES = 0.25
MOST_SMALL_PARTS = 64
LARGE_PART_ROWS = 200_000
_PART = re.compile(r"(\w+-)?([0-9a-f]{16})\.parquet")


class Store(OutputFolder):
    """Reads and writes one study's folder. `damaged` names the parts that reading has had to skip."""

    def __init__(self, folder: str | Path) -> None:
        super().__init__(folder, STUDY)
        self.damaged: set[Path] = set()

    def manifest(self) -> dict[str, Any]:
        found = self.earlier_manifest()
        if found is not None:
            return found
        if not self.path.is_dir():
            raise InputError(f"There is no folder {self.shown}.")
        if read_record(self.path)["owner"] == STUDY:
            raise InputError(
                f"{self.shown / MANIFEST} is missing or damaged. Run the study again to restore it."
            )
        raise InputError(f"{self.shown} holds no study: it lacks a {MANIFEST} from racesim.")

    def earlier_manifest(self) -> dict[str, Any] | None:
        manifest = read_json(self.path / MANIFEST)
        if manifest.get("format") != STUDY_FORMAT:
            return None
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.shown} has format {manifest['format_version']}, and this racesim reads up to "
                f"{FORMAT_VERSION}. Upgrade racesim."
            )
        return manifest

    def check(self, names: Collection[str] = ()) -> None:
        super().check(names)
        self.earlier_manifest()  # It refuses a newer format.

    def write_manifest(self, manifest: Mapping[str, Any], index: pd.DataFrame) -> None:
        stamped = {"format": STUDY_FORMAT, "format_version": FORMAT_VERSION, **manifest}
        self._keep_manifest_of_other_version(manifest)
        write_whole(self.path / MANIFEST, json.dumps(stamped, indent=1, allow_nan=False).encode())
        write_whole(self.path / "index.parquet", index.to_parquet(index=False))

    def _keep_manifest_of_other_version(self, manifest: Mapping[str, Any]) -> None:
        """No edit can be undone to bring back what an upgrade made stale, so the key to it must stay."""
        earlier = self.earlier_manifest()
        if earlier is None or earlier.get("package") == manifest.get("package"):
            return
        before, now = (
            {key for one in each["conditions"] for key in one["cells"].values()}
            for each in (earlier, manifest)
        )
        if before - now:
            content = (self.path / MANIFEST).read_bytes()
            name = f"manifest-{_checksum(content)}.json"
            write_whole(self.path / name, content)
            logging.getLogger(__name__).warning(
                "Another version of racesim stored results in %s that are now stale. They stay until you "
                "prune the folder. To open them, put %s in place of %s in a copy of it.",
                *(self.shown, name, MANIFEST),
            )

    def parts(self, kind: str = ESTIMATES, key: str | None = None) -> list[Path]:
        found = (self.path / kind).glob(f"{key}-*.parquet" if key else "*.parquet")
        return sorted(path for path in found if _PART.fullmatch(path.name))

    def read(self, part: Path, columns: Collection[str] | None = None) -> pa.Table | None:
        """A part's rows, or None if it is damaged."""
        content = patiently(part.read_bytes)
        if not part.stem.endswith(_checksum(content)):
            self.damaged.add(part)
            return None
        metadata = pq.read_metadata(pa.BufferReader(content))
        text = set(TEXT_COLUMNS) & set(metadata.schema.names) if part.parent.name == ESTIMATES else None
        file = pq.ParquetFile(pa.BufferReader(content), metadata=metadata, read_dictionary=text)
        return file.read(columns and list(columns), use_threads=False)

    def read_all(self, columns: Collection[str]) -> list[pa.Table]:
        while True:
            with suppress(FileNotFoundError):  # a run has just joined its small parts
                return [table for part in self.parts() if (table := self.read(part, columns)) is not None]

    def write(self, table: pa.Table, kind: str = ESTIMATES, key: str | None = None) -> Path:
        content = parquet_bytes(table)
        path = self.path / kind / f"{f'{key}-' if key else ''}{_checksum(content)}.parquet"
        write_whole(path, content)
        return path

    def drop_rows(self, unwanted: Callable[[pd.DataFrame], Any], columns: Collection[str]) -> None:
        """Writes anew the parts that have such rows."""
        for part in self.parts():
            with suppress(FileNotFoundError):
                table = self.read(part, columns)
                if table is not None and (mask := unwanted(table.to_pandas())).any():
                    if not mask.all():
                        self.write(patiently(pq.read_table, part).filter(pa.array(~mask)))
                    remove(part)

    def make_stale(self, cells: Collection[str]) -> None:
        """Gives the results of these cells another name, so that they are kept but no longer used."""
        mark = f"{REPLACED}{uuid.uuid4().hex[:8]}"
        for part in self.parts() if cells else ():
            with suppress(FileNotFoundError):
                table = self.read(part, ["cell"])
                if table is not None and table["cell"].to_pandas().isin(cells).any():
                    table = patiently(pq.read_table, part)
                    names = [name + mark if name in cells else name for name in table["cell"].to_pylist()]
                    self.write(table.set_column(0, "cell", pa.array(names)))
                    remove(part)
        for part in (part for kind in (*KINDS, EXAMPLE) for part in self.parts(kind)):
            if part.name.partition("-")[0] in cells:
                with suppress(FileNotFoundError):
                    patiently(part.replace, part.with_name(part.name.replace("-", f"{mark}-")))

    def set_damaged_aside(self) -> None:
        for part in self.damaged:
            (self.path / "damaged").mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                patiently(part.replace, self.path / "damaged" / part.name)
        self.damaged = set()

    def copy_parts(self, target: "Store") -> None:
        for kind in (*KINDS, EXAMPLE, ESTIMATES):
            for part in self.parts(kind):
                with replacing(target.path / kind / part.name) as draft:
                    patiently(shutil.copyfile, part, draft)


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
                with suppress(PermissionError):  # Rows that are stored twice count once.
                    remove(part)
        self._waiting, self._small = [], {}


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(
        table, sink, use_dictionary=[*TEXT_COLUMNS, "fit", "fits", "draws", "truth"], store_schema=False
    )
    return sink.getvalue().to_pybytes()


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
