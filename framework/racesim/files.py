"""Writing files so that each is either complete or as it was."""

import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from racesim.errors import InputError

# On Windows a file cannot be replaced or deleted while another program, such as a virus scanner, has it open.
SECONDS_OF_PATIENCE = 30.0 if os.name == "nt" else 0.0
Result = TypeVar("Result")


def patiently(action: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Does something to a file, and tries again for a while if it is refused."""
    deadline, pause = time.monotonic() + SECONDS_OF_PATIENCE, 0.01
    while True:
        try:
            return action(*arguments, **options)
        except PermissionError as error:
            if time.monotonic() >= deadline:
                error.add_note("Another program may have the file open. Close it there, and run again.")
                raise
        time.sleep(pause)
        pause = min(2 * pause, 0.5)


def remove(path: Path) -> None:
    patiently(path.unlink, missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden draft that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        patiently(draft.replace, path)
    finally:
        remove(draft)


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file through a draft, and waits until the disk has it. One that is right already stays."""
    try:
        if path.is_file() and patiently(path.read_bytes) == content:
            return
        with replacing(path) as draft, draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        error.add_note(f"(writing to {path.parent}). What was stored before is safe: run again to resume.")
        raise


def new_file(path: str | Path, overwrite: bool) -> Path:
    """The path of a CSV file to write, which must not be taken."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a .csv file.")
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path} must end in .csv.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Give another name, or ask to overwrite it.")
    return path


def free_path(path: Path) -> Path:
    """The path itself, or with the first number behind it that makes it new."""
    candidates = (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())
