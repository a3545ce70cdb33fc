"""Objects from a user's Python file, and the scenarios that ship."""

import runpy
import sys
import traceback
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from racesim.errors import InputError, unknown_name
from racesim.scenario_files import scenario_files

# A module has this name only while its file loads, so a file's functions travel to workers by value.
FILE_MODULE = "racesim_user_file"

_wanted: ContextVar[str | None] = ContextVar("wanted", default=None)


class _Defined(BaseException):
    """Ends a file that is being loaded, with its namespace."""


def load_object(reference: str) -> Any:
    """The object that `"FILE.py:OBJECT"` names."""
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"Expected FILE.py:OBJECT, such as methods.py:median_method; got {reference!r}.")
    return load_from(Path(file), name)


def locate_study(source: str | Path) -> tuple[Path, str]:
    """The file that defines a study, and the study's name in it."""
    file, _, name = str(source).rpartition(":")
    if file.lower().endswith(".py"):
        return Path(file), name
    path, scenarios = Path(source), scenario_files()
    if path.is_file() or path.suffix.lower() == ".py":
        return path, "study"
    if str(source) in scenarios:
        return scenarios[str(source)], "study"
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a Python file that defines `study`, or a scenario.")
    beside = [f"{source}.py"] if Path(f"{source}.py").is_file() else []
    raise unknown_name("study file or scenario", str(source), [*beside, *scenarios])


def stop_loading_at(study: object) -> None:
    """End a file that is being loaded where it starts to run its `study`: the command decides what runs."""
    name = _wanted.get()
    namespace = vars(sys.modules[FILE_MODULE]) if name else {}
    if name in namespace and (namespace[name] is study or not isinstance(namespace[name], type(study))):
        raise _Defined(dict(namespace))


def load_from(path: Path, name: str) -> Any:
    """Runs a file, and gives what it calls `name`."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() != ".py":
        raise InputError(f"{path} is not a Python file (.py).")
    file = str(path.resolve())
    folder = str(path.resolve().parent)
    if folder not in sys.path:
        sys.path.insert(0, folder)  # as `python FILE.py` does, for the helpers beside it
    token = _wanted.set(name)
    try:
        namespace = runpy.run_path(file, run_name=FILE_MODULE)
    except _Defined as defined:
        namespace = defined.args[0]
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        place = f"{path}, line {lines[-1]}" if lines else str(path)
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{place}: {kind}{error}") from error
    finally:
        _wanted.reset(token)
    if name not in namespace:
        near = get_close_matches(name, [key for key in namespace if not key.startswith("_")], 1)
        raise InputError(f"{path} defines no `{name}`." + "".join(f" Did you mean {key!r}?" for key in near))
    return namespace[name]
