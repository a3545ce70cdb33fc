"""The arguments and options of the commands that read data files."""

import re
from collections.abc import Callable, Iterable
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from racesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Command = Callable[..., Any]


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several options as one decorator."""
    return lambda command: reduce(lambda so_far, add: add(so_far), reversed(options), command)


reading_options = together(
    click.argument("data", nargs=-1, required=True),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=NAME",
        help="The column that has a role, such as rt=latency.",
    ),
    click.option(
        "--unit",
        "units",
        multiple=True,
        metavar="TIME=UNIT",
        help="s, ms, us, mixed or frames (60Hz), for rt or ssd.",
    ),
    click.option(
        "--code",
        "codes",
        multiple=True,
        metavar="MEANING=VALUE,...",
        help="For stop, go, no_response, no_ssd or correct.",
    ),
    click.option("--keep", multiple=True, metavar="COLUMN=VALUE,...", help="Read only these rows."),
    click.option("--drop", multiple=True, metavar="COLUMN=VALUE,...", help="Leave out these rows."),
    click.option("--header", metavar="NAME,...", help="The columns of files that have no header."),
    click.option("--accept", multiple=True, metavar="FINDING", help="Vouch for what a question found."),
    click.option("--layout", metavar="FILE.toml", help="A file that holds such statements."),
    click.option(
        "--ssd-logged", metavar="before|after", help="Whether the delay is logged before the staircase moves."
    ),
    click.option("--participant-pattern", metavar="REGEX", help="Finds the participant in each file's path."),
    click.option("--table", metavar="NAME", help="The sheet of a workbook, or the object of an RData file."),
    click.option("--encoding", metavar="NAME", help="Of text files. [default: UTF-8]"),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="OPTION=VALUE",
        help="deadline=SECONDS, or an estimator's option.",
    ),
)


def pairs(entries: Iterable[str], flag: str) -> dict[str, list[str]]:
    """`NAME=A,B` entries as lists by name. A name that repeats gathers its values."""
    found: dict[str, list[str]] = {}
    for entry in entries:
        name, sign, values = entry.partition("=")
        if not (sign and name.strip()):
            raise InputError(f"{flag} takes NAME=VALUE; got {entry!r}.")
        parts = re.split(r"(?<!\\),", values)
        found.setdefault(name.strip(), []).extend(part.strip().replace(r"\,", ",") for part in parts)
    return found


def names(entries: Iterable[str]) -> list[str]:
    """Names that are given one by one or with commas."""
    return [name.strip() for entry in entries for name in entry.split(",") if name.strip()]


def estimator_options(reading: dict[str, Any]) -> dict[str, Any]:
    """Take the `--set` entries out of the reading options, and leave the deadline there."""
    from racesim.fitting.builtin import option_value

    options = {}
    for entry in reading.pop("settings", ()):
        name, sign, value = entry.rpartition("=")
        if not (sign and name.strip() and value.strip()):
            raise InputError(f"--set takes OPTION=VALUE; got {entry!r}.")
        options[name.strip()] = option_value(value)
    reading.setdefault("deadline", options.pop("deadline", None))
    return options


def read(reading: dict[str, Any]) -> "pd.DataFrame":
    from racesim.io import read_trials
    from racesim.io.layout import FLAGS

    reading = dict(reading)
    for name in estimator_options(reading):
        raise InputError(f"Only the deadline can be set here; got --set {name}.")
    tables: dict[str, Any] = {table: pairs(reading.pop(table), flag) for table, flag in FLAGS.items()}
    reading["header"] = reading["header"] and [name.strip() for name in reading["header"].split(",")]
    reading["accept"] = names(reading["accept"])
    return read_trials(reading.pop("data"), **tables, **reading)
