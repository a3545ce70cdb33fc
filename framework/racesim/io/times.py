"""Response times: their column, their unit, and the trials that have none."""

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats
from racesim.errors import InputError
from racesim.io import cells, names
from racesim.io.layout import UNITS_PER_SECOND, option, template
from racesim.io.names import plain, words
from racesim.io.sheet import Sheet

NEGATIVE_CODES = (-1.0, -9.0, -99.0, -999.0, -1000.0, -9999.0)
# The medians that settle a unit. What lies between could be frames or centiseconds.
TYPICAL_RT = {"s": (0.0, 15.0), "ms": (100.0, 30_000.0)}


class NoResponseTimesError(InputError):
    """A file has no column that is known to hold response times."""


def find_rt_columns(sheet: Sheet) -> list[str]:
    stated = sheet.stated_columns("rt")
    sheet.roles["rt"] = _guess_rt_columns(sheet) if stated is None else stated
    if not sheet.roles["rt"]:
        if empty := [name for name in sheet.header if names.names_rt(name)]:
            raise NoResponseTimesError(
                f"{sheet.name}: column {empty[0]!r} is empty, so there are no response times."
            )
        found = {
            role: sheet.usual_columns(role)[0] for role in names.USUAL_COLUMNS if sheet.usual_columns(role)
        }
        found |= {role: columns[0] for role, columns in sheet.roles.items() if columns}
        raise NoResponseTimesError(
            f"{sheet.name}: the layout is unknown, and no column is named like a response time ('rt'). The "
            f"columns are {cells.listed(sheet.header, 60)}. Give {option('columns', 'rt', 'NAME')}, or fill "
            f"in this file and give `--layout FILE.toml`:\n\n{template(found)}"
        )
    return sheet.roles["rt"]


def _guess_rt_columns(sheet: Sheet) -> list[str]:
    named = [
        name for name in sheet.unused() if names.names_rt(name) and not words(name) & names.OTHER_SCREENS
    ]
    usual = sheet.known_columns("rt") or sheet.usual_columns("rt")
    named = [name for name in named if name in usual or len(named) == 1 or sheet.holds_numbers(name)]
    if len(named) < 2 or not all(map(sheet.holds_numbers, named)):
        return usual[:1] or named
    timed = {name: sheet.numbers(name) > 0 for name in named}
    by_kind = [name for name in named if any(kind in plain(name) for kind in ("go", "stop", "signal"))]
    parts = list(dict.fromkeys([*usual[:1], *by_kind]))
    if len(parts) > 1 and np.sum([timed[name] for name in parts], axis=0).max() == 1:
        return parts
    twins = [name for name in named if plain(name.split(" (")[0]) == plain(usual[0])] if usual else named
    first = (usual or named)[0]
    if usual and all(sheet.frame[name].equals(sheet.frame[first]) for name in twins):
        return [first]
    # A key that ends a screen of instructions has a response time, too, on a few rows.
    counts = {name: np.count_nonzero(timed[name]) for name in twins}
    frequent = [name for name in twins if counts[name] > 0.05 * max(counts.values())]
    if len(frequent) != 1:
        raise sheet.refuse(
            f"the response time could be any of {cells.listed(twins)}. Give "
            f"{option('columns', 'rt', 'NAME')}, or {option('columns', 'rt', 'NAME,NAME')} if it is split "
            "over several."
        )
    return frequent


def stated_unit(sheet: Sheet, role: str) -> str | None:
    return sheet.stated.units[role][0] if role in sheet.stated.units else None


def without_codes(sheet: Sheet, name: str, code: str) -> Floats:
    """A column's numbers, with NaN for Inf and for the values that the user states under this code."""
    stated = sheet.stated.codes.get(code, ())
    values = sheet.numbers(name, stated)
    coded = np.isinf(values)
    for amount in filter(lambda amount: amount is not None, map(cells.number, stated)):
        coded |= values == amount
    return cells.blanked(values, coded)


def read_rt(sheet: Sheet, people: pd.Categorical) -> tuple[Floats, Booleans]:
    """Seconds, NaN for no response; and the trials whose response came before the stimulus."""
    rt = np.full(0, np.nan)
    early = np.zeros(len(sheet), dtype=bool)
    for name in sheet.roles["rt"]:
        values = without_codes(sheet, name, "no_response")
        coded = values <= 0
        codes = np.sort(pd.unique(values.compress(coded)))
        # One negative value is a code too if nothing else marks the trials without a response.
        negative = [code for code in codes if code < 0 and code not in NEGATIVE_CODES]
        if negative and (len(codes) > 1 or np.isnan(values).any()):
            early |= np.isin(values, negative)
        largest = np.fmax.reduce(values)
        if largest in (999, 9999, 99999, 999999) and not ((values > largest / 2) & (values < largest)).any():
            coded |= values == largest
        values = cells.blanked(values, coded)
        marks = [f"{code:g}" for code in codes if code == 0 or code in NEGATIVE_CODES or not early.any()]
        seconds = _rt_in_seconds(sheet, name, values, people, marks)
        rt = merged(sheet, "rt", rt, seconds) if len(rt) else seconds
    if np.isnan(rt).all():
        raise NoResponseTimesError(
            f"{sheet.name}: no trial has a response time in {cells.listed(sheet.roles['rt'])}."
        )
    return rt, early


def merged(sheet: Sheet, role: str, first: Floats, second: Floats) -> Floats:
    """One column from two that are filled on different rows."""
    clash = np.abs(first - second) > 1e-6
    if clash.any():
        problem = (
            f"{cells.listed(sheet.roles[role])} give this trial different values for {role}. Name only one."
        )
        raise sheet.refuse(problem, int(clash.argmax()))
    return np.where(np.isnan(first), second, first)


def _rt_in_seconds(
    sheet: Sheet, name: str, values: Floats, people: pd.Categorical, marks: list[str]
) -> Floats:
    sample = cells.sample(values, values > 0)
    if not len(sample):
        return values
    typical = float(np.median(sample))
    unit = stated_unit(sheet, "rt")
    if unit is None:
        fitting = [unit for unit, (low, high) in TYPICAL_RT.items() if low <= typical <= high]
        usual = sheet.known.units.get("rt", ("",))[0]
        if not fitting and (usual, typical < 50) != ("s", True):
            raise sheet.refuse(
                f"the unit of {name!r} is unclear: its median is {typical:g}. Give "
                f"{option('units', 'rt', 's')}, {option('units', 'rt', 'ms')} or "
                f"{option('units', 'rt', 'us')}."
            )
        unit = fitting[0] if fitting else usual
        seconds = in_seconds(sheet, "rt", name, values, unit, people)
    else:
        seconds = values / UNITS_PER_SECOND[unit]
        if not 0.02 < typical / UNITS_PER_SECOND[unit] < 50:
            raise sheet.refuse(f"{name!r} cannot be in {unit}: its median is {typical:g}.")
    sheet.notes.append(
        f"{name!r} is in {unit}" + (f"; {' or '.join(marks)} is no response." if marks else ".")
    )
    return seconds


def in_seconds(
    sheet: Sheet,
    role: str,
    name: str,
    values: Floats,
    unit: str,
    people: pd.Categorical,
    rows: Booleans | bool = True,
) -> Floats:
    """Times whose typical unit is known. Whole people may have the other one, but single rows may not."""
    edge = 50 if role == "rt" else 15
    large = ((values >= edge) | (values <= -edge)) & rows
    small = ((values > 1e-6) | (values < -1e-6)) & rows & ~large
    odd = small if unit == "ms" else large
    if not odd.any():
        return values / UNITS_PER_SECOND[unit] if unit != "s" else values
    sessions = people.codes.astype(np.int64) * len(sheet.origins) + sheet.file_numbers()
    sessions = pd.factorize(sessions)[0] if len(sheet.origins) > 1 else sessions
    timed = np.bincount(sessions, small | large)
    fractional = small & (values != np.round(values))
    # Somebody with nothing but whole numbers under 50 has milliseconds, however useless.
    other = (np.bincount(sessions, fractional if unit == "ms" else large) > 0.9 * timed)[sessions]
    in_ms = other != (unit == "ms")
    if other.any():
        who = cells.listed(cells.counts(people, other))
        sheet.notes.append(f"For {who}, {name!r} is in {'s' if unit == 'ms' else 'ms'} instead.")
    stray = np.where(in_ms, fractional, large & (np.abs(values) < 30_000))
    # 1.234 among whole numbers under 1000 is 1,234 ms written with a thousands separator, or a time in
    # seconds.
    if stray.any() and (
        (np.bincount(sessions, stray) > np.maximum(0.1 * timed, 2)).any()
        or (unit == "ms" and not (large & (values != np.round(values))).any() and role == "rt")
    ):
        row = int(stray.argmax())
        raise sheet.refuse(
            f"{name!r} has {str(sheet.frame[name].iloc[row])!r} among times in "
            f"{'ms' if in_ms[row] else 's'}. Either the column mixes units or its numbers have a thousands "
            "separator. Save it with plain numbers in one unit, or if it is right as it stands, give "
            f"{option('units', role, unit)}.",
            row,
        )
    return values / np.where(in_ms, 1000.0, 1.0)


def refuse_partial_times(sheet: Sheet, rt: Floats, stop: Booleans | None) -> None:
    """Tasks that show several screens in a trial may time each from its own onset, in a column of its own."""
    if "rt" in sheet.stated.columns or stop is None or len(sheet.roles["rt"]) == 1:
        return
    for name in filter(names.names_rt, sheet.unused()):
        if sheet.holds_numbers(name):
            missed = (sheet.numbers(name) > 0) & np.isnan(rt)
            if missed.any():
                raise sheet.refuse(
                    f"{name!r} has a response that {cells.listed(sheet.roles['rt'])} lack. Name the columns "
                    f"that count from the go stimulus with {option('columns', 'rt', 'NAME,...')}.",
                    int(missed.argmax()),
                )
    failed, go = cells.sample(rt, stop & (rt > 0)), cells.sample(rt, ~stop & (rt > 0))
    if min(len(failed), len(go)) >= 10 and np.median(failed) < 0.65 * np.median(go):
        raise sheet.refuse(
            f"failed stops are so fast that {cells.listed(sheet.roles['rt'])} may not all count from the go "
            f"stimulus. Add the delay where they count from the stop signal; if they are right, give "
            f"{option('columns', 'rt', ','.join(sheet.roles['rt']))}."
        )
