"""A layout: what a file's columns, units and codes mean, as a user states it or a program defines it."""

import json
import re
import shlex
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, Self

import attrs

from racesim.errors import InputError, unknown_name
from racesim.io.names import USUAL_COLUMNS, matching, names_rt

ROLES = tuple(USUAL_COLUMNS)
UNITS_PER_SECOND = {"s": 1.0, "ms": 1000.0, "us": 1e6}
FLAGS = {"columns": "--column", "units": "--unit", "codes": "--code", "keep": "--keep", "drop": "--drop"}
# What a user may vouch for. No other statement passes the check that finds it.
FINDINGS = {"copies", "shared-ids", "ids-differ", "ids-same", "row-order", "block-order", "all-stops"}
FINDINGS |= {"delays", "rt-outliers", "ssd-outliers", "other-times", "slow-times", "unnumbered", "all-files"}
FINDINGS |= {"negative-times"}

Lists = Mapping[str, Sequence[str]]


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(map(str, values if isinstance(values, list | tuple | set | range | dict) else [values]))


def _lists(given: Any) -> Lists:
    if not isinstance(given or {}, Mapping):
        raise InputError(f"columns, units, codes, keep and drop each pair names with values; got {given!r}.")
    return {str(key): _texts(values) for key, values in (given or {}).items()}


@attrs.frozen(kw_only=True)
class Layout:
    """See `read_trials` for the fields that users state, and layouts.toml for those of programs."""

    columns: Lists = attrs.field(default=None, converter=_lists)
    units: Lists = attrs.field(default=None, converter=_lists)
    codes: Lists = attrs.field(default=None, converter=_lists)
    keep: Lists = attrs.field(default=None, converter=_lists)
    drop: Lists = attrs.field(default=None, converter=_lists)
    header: tuple[str, ...] = attrs.field(default=(), converter=_texts)
    accept: tuple[str, ...] = attrs.field(default=(), converter=_texts)
    deadline: float | None = None
    ssd_logged: str | None = None
    participant_pattern: str | None = None
    table: str | None = None
    encoding: str | None = None
    name: str = ""
    recognised_by: Sequence[Sequence[str]] = ()
    responses: Lists = attrs.field(default=None, converter=_lists)
    timeouts: Lists = attrs.field(default=None, converter=_lists)
    logs: Lists = attrs.field(default=None, converter=_lists)

    def __attrs_post_init__(self) -> None:
        units = [unit for time in ("rt", "ssd") for unit in self.units.get(time, ())]
        units = [unit for unit in units if not re.fullmatch(r"[1-9]\d*(\.\d+)?Hz|mixed", unit)]
        for kind, given, valid in [
            ("role", self.columns, ROLES),
            ("time", self.units, ("rt", "ssd", "deadline")),
            ("unit", [*units, *self.units.get("deadline", ())], UNITS_PER_SECOND),
            ("code", self.codes, ("stop", "go", "no_response", "no_ssd", "correct")),
            ("finding", self.accept, sorted(FINDINGS)),
            ("ssd_logged", [self.ssd_logged or "before"], ("before", "after")),
        ]:
            for name in set(given) - set(valid):
                raise unknown_name(kind, name, valid)
        deadline = self.deadline
        if deadline is not None and not (isinstance(deadline, int | float) and 0 < deadline <= 100):
            raise InputError(f"deadline must be a time in seconds, from 0 to 100; got {deadline!r}.")

    def rt_among(self, cells: Iterable[Any]) -> list[str]:
        """Those of these cells that name response times."""
        texts = [str(cell).strip() for cell in cells]
        stated = [found for name in self.columns.get("rt", ()) for found in matching(name, texts)]
        if found := stated or list(filter(names_rt, texts)):
            return found
        return [name for name in recognise(texts).columns.get("rt", ()) if name in texts]


def stated_layout(file: str | PathLike[str] | None, options: Mapping[str, Any]) -> Layout:
    """What the user states: a TOML file's entries, with the options that are given on top."""
    try:
        entries = {} if file is None else tomllib.loads(Path(file).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the layout file {file}: {error}") from None
    for key in entries.keys() - options.keys():
        raise unknown_name("entry", key, options, str(file))
    return Layout(**_overlaid(entries, options))


def _overlaid(entries: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in options.items():
        if isinstance(value, Mapping) and isinstance(entries.get(key), Mapping):
            entries[key] = {**entries[key], **value}
        elif value is not None:
            entries[key] = (*_texts(entries.get(key, ())), *_texts(value)) if key == "accept" else value
    return entries


@cache
def _programs() -> list[Layout]:
    table = tomllib.loads(files(__package__).joinpath("layouts.toml").read_text(encoding="utf-8"))
    return [Layout(name=name, **entries) for name, entries in table.items()]


def recognise(columns: list[str]) -> Layout:
    """The first program that writes these columns, or else one of which nothing is known."""
    for program in _programs():
        if any(all(matching(name, columns) for name in needed) for needed in program.recognised_by):
            return program
    return Layout()


class Question(InputError):
    """A finding, its answers, and a layout file with what is stated and, if `likely`, the first answer."""

    def __init__(self, finding: str, stated: Layout | None = None, likely: bool = True) -> None:
        super().__init__(finding)
        self.stated = stated or Layout()
        self.likely = likely
        self.answers: dict[str, dict[str, Any]] = {}

    def offer(self, case: str, **options: Any) -> Self:
        """Add an answer: the options of `read_trials` to give in this case."""
        for name, values in options.get("drop", {}).items():  # Earlier answers must still hold.
            if earlier := self.stated.drop.get(name):
                options["drop"][name] = [*earlier, *_texts(values)]
        self.answers[case] = options
        return self

    def __str__(self) -> str:
        if not self.answers:
            return self.args[0]
        entries = {name: value for name, value in attrs.asdict(self.stated).items() if value}
        entries = _overlaid(entries, next(iter(self.answers.values())) if self.likely else {})
        lines = [self.args[0], *(f"  {case}, give `{_flags(own)}`." for case, own in self.answers.items())]
        taken = "takes the first answer" if self.likely else "still needs your answer"
        lines += [f"Or save this layout, which {taken}, and give `--layout FILE.toml`:\n"] if entries else []
        for name in sorted(entries, key=FLAGS.__contains__):
            table = entries[name] if name in FLAGS else {name: entries[name]}
            lines += [f"[{name}]"] if name in FLAGS else []
            lines += [f"{_toml(key)} = {_toml(value)}" for key, value in table.items()]
        return "\n".join(lines)


def _flags(options: Mapping[str, Any]) -> str:
    flags = []
    for name, value in options.items():
        flag = "--set" if name == "deadline" else FLAGS.get(name, f"--{name.replace('_', '-')}")
        for key, own in value.items() if name in FLAGS else [(name if flag == "--set" else "", value)]:
            flags += [flag, (key and f"{key}=") + ",".join(text.replace(",", r"\,") for text in _texts(own))]
    return shlex.join(flags)


def _toml(value: Any) -> str:
    return json.dumps(list(value) if isinstance(value, dict) else value, ensure_ascii=False)
