"""The one way to own an output folder, so that racesim never replaces a file that it did not write.

A study or a fit has its folder to itself. A report may lie in any folder, beside other files. `RECORD` names
the owner and the files that racesim may replace: a report's at any time, and a fit's while they are unedited.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from racesim.errors import InputError
from racesim.files import patiently, remove, replacing, write_whole

RECORD = "racesim.json"
FORMAT = "racesim-folder"
STUDY = "study"
FIT = "fit"
MANIFEST = "manifest.json"
STUDY_FORMAT = "racesim-study"
_LOCK = ".racesim-{}.lock"
# Version 0.1.0 kept these in place of RECORD.
_FIT_RECORD = "fit.json"
_REPORT_RECORD = "report-files.txt"


class OutputFolder:
    """A folder for the results of an `owner`, or without one for a report.

    A `request` is the digest of what was asked for. Only the same request may use the folder again.
    """

    def __init__(self, path: str | Path, owner: str | None = None, request: str | None = None) -> None:
        self.shown = Path(path).expanduser()
        self.path = self.shown.absolute()
        self.owner, self.request = owner, request

    def check(self, names: Collection[str] = ()) -> None:
        """Raises `InputError` unless the folder can be used, and these files written."""
        for place in dict.fromkeys([self.path, *((self.path / name).parent for name in names)]):
            existing = next(path for path in (place, *place.parents) if path.exists())
            if not existing.is_dir():
                raise InputError(f"{self.shown} cannot hold the results, because {existing} is a file.")
            if not os.access(existing, os.W_OK):
                raise InputError(f"{self.shown} cannot be written: no permission for {existing}.")
        present = sorted(path.name for path in self.path.glob("[!.]*"))
        record = read_record(self.path)
        if self.owner and present and record["owner"] != self.owner:
            raise InputError(f"{self.shown} holds other files ({present[0]}). Give a new or empty folder.")
        if self.owner and present and record["request"] != self.request:
            raise InputError(
                f"{self.shown} holds another {self.owner}: other data, options or seed. Give a new folder, "
                "or remove it."
            )
        if RECORD in present and not record["owner"] and not record["files"]:
            raise InputError(f"{self.shown / RECORD} is not from racesim. Move it, or write elsewhere.")
        for name in (name for name in names if (self.path / name).exists()):
            if name not in record["files"] or (record["files"][name] is not None and not self.owner):
                raise InputError(
                    f"{self.shown / name} is not from a racesim report. Move it, or write elsewhere."
                )
            if record["files"][name] and record["files"][name] != _checksum(self.path / name):
                raise InputError(
                    f"{self.shown / name} was changed after the fit. Move it, or give a new folder."
                )

    @contextmanager
    def claimed(self, by: str = "run") -> Iterator[None]:
        """Marks the folder as the owner's, and keeps other runs out. Each shard has a name of its own."""
        self.check()
        record = read_record(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK.format(by), fallback_to_soft=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another run is using {self.shown}. Wait for it, or give another folder."
            ) from None
        except OSError as error:
            # A marker file in place of the lock would outlive a killed run. Two runs only repeat work.
            logging.getLogger(__name__).warning(
                "%s cannot be locked (%s), so a second run there would not be refused.",
                self.shown,
                error.strerror,
            )
        try:
            self._write_record(record["files"])
            yield
        finally:
            lock.release()

    def write_report(self, files: Mapping[str, bytes]) -> None:
        """Writes a report's files in place of the earlier report's."""
        self.check(files)
        listed = read_record(self.path)["files"] | dict.fromkeys(files)
        # The record covers both reports until the new one is whole, so that an interrupted write can resume.
        self._write_record(listed)
        for name, content in files.items():
            write_whole(self.path / name, content)
        for path in (*self.path.glob("*.csv"), *self.path.glob("figures/*")):
            name = path.relative_to(self.path).as_posix()
            if name not in files and listed.get(name, "") is None:
                remove(path)
        self._write_record(
            {name: listed[name] for name in listed if name in files or listed[name] is not None}
        )

    def write_results(self, writers: Mapping[str, Callable[[Path], object]]) -> None:
        """Has each function write its file, which from then on is replaced only if it is unedited."""
        with self.claimed():
            self.check(writers)
            listed = read_record(self.path)["files"] | dict.fromkeys(writers, "")
            self._write_record(listed)
            for name, write in writers.items():
                with replacing(self.path / name) as draft:
                    write(draft)
                listed[name] = _checksum(self.path / name)
            self._write_record(listed)

    def _write_record(self, files: Mapping[str, str | None]) -> None:
        record = read_record(self.path) | {"files": files}
        if self.owner:
            record |= {"owner": self.owner, "request": self.request}
        superseded = _released_record(self.path)[1]
        write_whole(self.path / RECORD, json.dumps({"format": FORMAT, **record}, indent=1).encode())
        for path in superseded:
            remove(path)


def read_record(folder: Path) -> dict[str, Any]:
    """A folder's `owner`, `request` and `files`. A file has its checksum, or None if it is a report's."""
    record = read_json(folder / RECORD)
    return record if record.get("format") == FORMAT else _released_record(folder)[0]


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing, or holds anything but a JSON object."""
    try:
        content = json.loads(patiently(path.read_bytes)) if path.is_file() else None
    except (FileNotFoundError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _released_record(folder: Path) -> tuple[dict[str, Any], list[Path]]:
    """The record of a folder that version 0.1.0 wrote, and the files that `RECORD` supersedes there."""
    record: dict[str, Any] = {"owner": None, "request": None, "files": {}}
    superseded = []
    if (listing := folder / _REPORT_RECORD).is_file():
        lines = listing.read_text(encoding="utf-8", errors="replace").splitlines()
        if lines and lines[0].startswith("# racesim"):
            record["files"] |= dict.fromkeys(lines[1:])
            superseded.append(listing)
    if (fit := read_json(folder / _FIT_RECORD)).keys() == {"format", "request", "files"}:
        record |= {"owner": FIT, "request": fit["request"], "files": record["files"] | fit["files"]}
        superseded.append(folder / _FIT_RECORD)
    elif any(folder.glob(_LOCK.format("*"))) or read_json(folder / MANIFEST).get("format") == STUDY_FORMAT:
        record["owner"] = STUDY
    return record, superseded


def _checksum(path: Path) -> str:
    with patiently(lambda: path.open("rb")) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
