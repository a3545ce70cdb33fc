"""Response times: their column, their unit, and the codes for trials that have none."""

import re
from typing import Any

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats
from racesim.io import cells, names
from racesim.io.layout import UNITS_PER_SECOND
from racesim.io.names import plain, words
from racesim.io.sheet import NoTrialsError, Sheet

NEGATIVE_CODES = (-1.0, -9.0, -99.0, -999.0, -1000.0, -9999.0)
LARGE_CODES = (999.0, 9999.0, 99999.0, 999999.0)


def find_rt_columns(sheet: Sheet) -> None:
    if not (sheet.roles["rt"] or sheet.take("rt", _likely_columns(sheet))) or not sheet.timed().any():
        named = cells.listed(sheet.roles["rt"] or sheet.stated.rt_among(sheet.frame))
        raise NoTrialsError(f"{sheet.name}: column {named} is empty, so there are no response times.")


def _likely_columns(sheet: Sheet) -> list[str]:
    usual = sheet.candidates("rt")[:1]
    others = [name for name in filter(names.names_rt, sheet.unused()) if not words(name) & names.PAUSES]
    named = list(dict.fromkeys(usual + others))
    if len(named) < 2 or (usual and sheet.filled(usual[0]).any() and not sheet.holds_numbers(usual[0])):
        return named[:1]
    timed = {name: sheet.numbers(name) > 0 for name in filter(sheet.holds_numbers, named)}
    counts = {name: int((own & cells.changes(sheet.numbers(name))).sum()) for name, own in timed.items()}
    kept: list[str] = []
    # A key that ends the instructions has a time on a few rows, or one on all. A column may copy another.
    for name in sorted(timed, key=lambda name: (name not in usual, -counts[name], len(name))):
        is_copy = any((sheet.numbers(name) == sheet.numbers(other))[timed[name]].all() for other in kept)
        rare = counts[name] <= (0 if "stop" in plain(name) else 0.05 * max(counts.values()))
        kept += (
            [] if is_copy or rare or (kept and _ends_breaks(sheet, timed[name], timed[kept[0]])) else [name]
        )
    by_kind = [name for name in kept if name in usual or re.search("go|stop|signal", plain(name))]
    if len(by_kind) > 1 and np.sum([timed[name] for name in by_kind], axis=0).max() == 1:
        return by_kind
    if usual and usual == kept[:1]:
        kept = [name for name in kept if plain(name.split(" (")[0]) == plain(kept[0])]
    if len(kept) < 2:
        return kept
    tally = cells.listed({name: counts[name] for name in kept})
    question = sheet.ask(f"the response time could be any of {tally}.", likely=False)
    if np.sum([timed[name] for name in kept], axis=0).max() == 1:
        question.offer("If each has a part of the trials", columns={"rt": kept})
    for name in kept[:6]:
        median = np.median(sheet.numbers(name)[timed[name]])
        question.offer(f"If it is {name!r}, whose median is {median:.4g}", columns={"rt": name})
    raise question


def _ends_breaks(sheet: Sheet, timed: Booleans, trials: Booleans) -> bool:
    """Whether these times are on single rows outside the loop of the trials."""
    if not sheet.logged("loops") or (timed[1:] & timed[:-1]).any():
        return False
    return not cells.alike(sheet.labels("loop"), trials)[timed].any()


def read_rt(sheet: Sheet) -> tuple[Floats, Booleans]:
    """Seconds, NaN for no response; and the trials whose response came before the stimulus."""
    early, parts = np.zeros(len(sheet), dtype=bool), []
    for name in sheet.roles["rt"]:
        values = sheet.times(name, "no_response")
        codes = sorted(pd.unique(values.compress(coded := values <= 0)))
        # One negative value is a code too if nothing else marks the trials without a response.
        negative = [code for code in codes if code < 0 and code not in NEGATIVE_CODES]
        if negative and (len(codes) > 1 or np.isnan(values).any()):
            early |= (before := np.isin(values, negative))
            _ask_about_signs(sheet, name, values, before)
            codes = sorted({*codes} - {*negative})
        largest = np.fmax.reduce(values)
        if largest in LARGE_CODES and not ((values > largest / 2) & (values < largest)).any():
            coded |= values == largest
            codes.append(largest)
        parts.append(in_seconds(sheet, "rt", name, cells.blanked(values, coded)))
        sheet.notes += [f"In {name!r}, {code:g} is no response." for code in codes]
    return merged(sheet, "rt", parts), early


def _ask_about_signs(sheet: Sheet, name: str, values: Floats, negative: Booleans) -> None:
    """Data for diffusion models may give errors, or one of the choices, a negative time."""
    sizes, others = -cells.sample(values, negative), cells.sample(values, values > 0)
    alike = len(np.unique(sizes)) >= 5 and len(others) and np.median(sizes) > 0.6 * np.median(others)
    if alike and "negative-times" not in sheet.stated.accept:
        finding = f"{name!r} has {negative.sum():,} negative times that are as long as the others."
        advice = "If the sign codes the choice or the accuracy, move it to a column of its own."
        question = sheet.ask(f"{finding} {advice}", negative, likely=False)
        raise question.offer("If they came before the stimulus, and are left out", accept="negative-times")


def merged(sheet: Sheet, role: str, parts: list[Floats]) -> Floats:
    """One column from several that are filled on different rows."""
    whole = parts[0]
    for part in parts[1:]:
        if clashes := np.count_nonzero(np.abs(whole - part) > 1e-6):
            raise sheet.ask(f"{cells.listed(sheet.roles[role])} differ on {clashes:,} trials. Name only one.")
        whole = np.where(np.isnan(whole), part, whole)
    return whole


def in_seconds(sheet: Sheet, role: str, name: str, values: Floats, rows: Any = ..., rt: float = 0) -> Floats:
    """The times of some rows, by their stated unit or their median. For delays, `rt` is a typical RT."""
    sizes = np.abs(cells.sample(values, np.isfinite(values)))
    if not (sizes := sizes[sizes > 1e-6]).size:
        return values
    typical, stated = float(np.median(sizes)), sheet.stated.units.get(role, ("",))[-1]
    if rt:
        in_s = typical < rt or (typical < 5 * rt and (sizes != np.round(sizes)).any())
        unit = "s" if in_s else "ms" if 30 <= typical < 5000 * rt else ""
    else:  # What lies between could be frames or centiseconds.
        in_s = typical <= 15 or (typical < 50 and "rt" in sheet.program.units)
        unit = "s" if in_s else "ms" if 100 <= typical <= 30_000 else ""
    if not (unit := stated.removesuffix("mixed") or unit):
        question = sheet.ask(f"the unit of {name!r} is unclear: its median is {typical:g}.")
        likeliest = ("microseconds", "us") if typical > 100 else ("frames (write your own rate)", "60Hz")
        for case, unit in (likeliest, ("milliseconds", "ms")):
            question.offer(f"If these are {case}", units={role: unit})
        raise question
    scale = UNITS_PER_SECOND.get(unit) or float(unit.removesuffix("Hz"))
    if stated and not (0.002 if rt else 0.02) < typical / scale < 50:
        raise sheet.ask(f"{name!r} cannot be in {unit}: its median is {typical:g}.")
    sheet.notes.append(f"{name!r} is in {'s and ms' if stated == 'mixed' else unit}.")
    if unit not in ("s", "ms") or f"{role}-outliers" in sheet.stated.accept:
        return values / scale
    scales = _scales(sheet, role, name, values, rows, unit == "ms")
    return values if np.ndim(scales) == 0 and unit == "s" else values / scales


def _scales(sheet: Sheet, role: str, name: str, values: Floats, rows: Any, in_ms: bool) -> Floats | float:
    """1000 for the times in milliseconds, else 1. Whole people may have the other unit; single rows not."""
    edge = 50 if role == "rt" else 15
    if (np.fmin.reduce(values) >= edge) if in_ms else (np.fmax.reduce(values) < edge):
        return 1000.0 if in_ms else 1.0
    large = np.abs(values) >= edge
    whole, stated = values == np.round(values), sheet.stated.units.get(role, ("",))[-1]
    small = (np.abs(values) > 1e-6) & ~large & ~whole  # Small whole numbers are milliseconds.
    if in_ms and not small.any():
        return 1000.0
    if stated == "mixed":
        return np.where(np.abs(values) > np.ceil(np.abs(values[small]).max(initial=0)), 1000, 1)
    sessions = np.cumsum(cells.changes(sheet.people.codes, sheet.files))[rows]
    timed = np.bincount(sessions, np.abs(values) > 1e-6)
    other = (np.bincount(sessions, small if in_ms else large) > 0.9 * timed)[sessions] & (not stated)
    if who := list(cells.counts(sheet.people[rows], other)):
        sheet.notes.append(f"For {cells.listed(who)}, {name!r} is in {'s' if in_ms else 'ms'} instead.")
    stray = np.where(other != in_ms, small, large & (np.abs(values) < 30_000))
    # A true outlier is rare, and is written like the other times: with decimals or without.
    unlike = whole[large & ~other].all() if in_ms else whole[stray].all()
    if stray.any() and (unlike or (np.bincount(sessions, stray) > np.maximum(0.1 * timed, 2)).any()):
        odd = cells.listed(cells.counts(sheet.labels(name)[rows], stray), 5)
        question = sheet.ask(f"{name!r} has {odd}, as if it mixes units.", np.arange(len(sheet))[rows][stray])
        question.offer("If the small ones are seconds, or have a thousands separator", units={role: "mixed"})
        raise question.offer("If all are in one unit", accept=f"{role}-outliers")
    return np.where(other != in_ms, 1000, 1)


def ask_about_other_times(sheet: Sheet, rt: Floats) -> None:
    """Tasks that show several screens in a trial may time each from its own onset, in a column of its own."""
    own = sheet.roles["rt"]
    for name in filter(sheet.holds_numbers, filter(names.names_rt, sheet.unused())):
        timed = sheet.numbers(name) > 0
        if cells.share(np.isnan(rt), timed) > 0.5 and not words(name) & names.PAUSES:
            question = sheet.ask(f"{name!r} has times that {cells.listed(own)} lacks.", timed, likely=False)
            question.offer("If they count from the same stimulus", columns={"rt": [*own, name]})
            raise question.offer("If they are no responses to it", accept="other-times")
    failed, go = cells.sample(rt, sheet.stop & (rt > 0)), cells.sample(rt, ~sheet.stop & (rt > 0))
    if min(len(failed), len(go)) >= 10 and np.median(failed) < (0.65 if own[1:] else 0.5) * np.median(go):
        finding = f"{cells.listed(own)} may not all count from the go stimulus: failed stops are so fast."
        question = sheet.ask(f"{finding} Add the delay to times from the signal.", likely=False)
        raise question.offer("If they are right", accept="other-times")
