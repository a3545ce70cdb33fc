"""A layout: what the columns, units and codes of a file mean, as stated by a user or known beforehand."""

import json
import shlex
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from racesim.errors import InputError, unknown_name
from racesim.io.names import matching

ROLES = {
    "rt": "response time; a list, if it is split over several columns",
    "participant": "leave out if the file is one person's",
    "block": "",
    "trial": "the trial's number",
    "signal": "tells stop trials from go trials",
    "ssd": "stop-signal delay",
    "stimulus": "",
    "response": "the key or choice",
    "correct": "accuracy",
    "correct_response": "the key or choice that would be right",
    "deadline": "",
}
TIMES = ("rt", "ssd", "deadline")
UNITS_PER_SECOND = {"s": 1.0, "ms": 1000.0, "us": 1e6}
CODES = {
    "stop": "values of the signal column on stop trials",
    "go": "and on go trials; rows with any other value are left out",
    "no_response": "values of the rt or response column",
    "no_ssd": "values of the ssd column that are no delay",
    "correct": "values of the accuracy column on correct trials",
}
FLAGS = {"columns": "--column", "units": "--unit", "codes": "--code", "keep": "--keep", "drop": "--drop"}

Lists = Mapping[str, tuple[str, ...]]


def _lists(given: Any) -> Lists:
    if not isinstance(given or {}, Mapping):
        raise InputError(f"columns, units, codes, keep and drop each pair names with values; got {given!r}.")
    return {
        str(key): tuple(map(str, values if isinstance(values, list | tuple | set | range) else [values]))
        for key, values in (given or {}).items()
    }


@attrs.frozen(kw_only=True)
class Layout:
    """See `read_trials` for the fields that users state, and layouts.toml for the others."""

    columns: Lists = attrs.field(default=None, converter=_lists)
    units: Lists = attrs.field(default=None, converter=_lists)
    codes: Lists = attrs.field(default=None, converter=_lists)
    keep: Lists = attrs.field(default=None, converter=_lists)
    drop: Lists = attrs.field(default=None, converter=_lists)
    deadline: float | None = None
    ssd_logged: str | None = None
    participant_pattern: str | None = None
    table: str | None = None
    encoding: str = "utf-8"
    name: str = ""
    recognised_by: Iterable[str] = ()
    trial_markers: Iterable[str] = ()

    def __attrs_post_init__(self) -> None:
        for kind, given, valid in [
            ("role", self.columns, ROLES),
            ("time", self.units, TIMES),
            ("unit", [",".join(unit) for unit in self.units.values()], UNITS_PER_SECOND),
            ("code", self.codes, CODES),
            ("ssd_logged", [self.ssd_logged or "before"], ("before", "after")),
        ]:
            for name in given:
                if name not in valid:
                    raise unknown_name(kind, name, valid)
        if self.deadline is not None and not (
            isinstance(self.deadline, int | float) and 0 < self.deadline <= 100
        ):
            raise InputError(f"deadline must be a time in seconds, from 0 to 100; got {self.deadline!r}.")


def stated_layout(file: str | PathLike[str] | None, options: Mapping[str, Any]) -> Layout:
    """What the user states: a TOML file's entries, with the options that are given on top."""
    entries: dict[str, Any] = {}
    if file is not None:
        try:
            entries = tomllib.loads(Path(file).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the layout file {file}: {error}") from None
        for key in entries.keys() - options.keys():
            raise unknown_name("entry", key, options, str(file))
    for key, value in options.items():
        if isinstance(value, Mapping) and isinstance(entries.get(key), Mapping):
            entries[key] = {**entries[key], **value}
        elif value is not None:
            entries[key] = value
    return Layout(**entries)


@cache
def known_layouts() -> list[Layout]:
    table = tomllib.loads(files(__package__).joinpath("layouts.toml").read_text(encoding="utf-8"))
    return [Layout(name=name, **entries) for name, entries in table.items()]


def recognise(columns: list[str]) -> Layout:
    """The first known layout whose columns are all there, or else an empty one."""
    fitting = (
        known for known in known_layouts() if all(matching(name, columns) for name in known.recognised_by)
    )
    return next(fitting, Layout())


def option(table: str, key: str, value: str) -> str:
    """How an entry of a layout is given on the command line, for messages."""
    return f"`{FLAGS[table]} {shlex.quote(f'{key}={value}')}`"


def template(found: Mapping[str, str]) -> str:
    """A layout file to fill in, with the columns that were found."""
    lines = ["[columns]"]
    for role, meaning in ROLES.items():
        entry = f"{role} = {json.dumps(found.get(role, 'NAME'), ensure_ascii=False)}"
        lines.append(("" if role in found or role == "rt" else "# ") + entry + (meaning and f"  # {meaning}"))
    lines += ["", "[units]", '# rt = "ms"  # or "s"', '# ssd = "ms"', "", "[codes]"]
    lines += [f"# {code} = []  # {meaning}" for code, meaning in CODES.items()]
    lines += ["", "[keep]  # or [drop]", '# phase = ["test"]  # the rows in which a column has these values']
    return "\n".join(lines)
