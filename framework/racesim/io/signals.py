"""Which trials are stop trials."""

import numpy as np
import pandas as pd

from racesim.arrays import Booleans
from racesim.io import cells, names, times
from racesim.io.delays import delay_columns
from racesim.io.layout import option
from racesim.io.names import plain, words
from racesim.io.sheet import Sheet

Kinds = dict[str, str]  # "go" or "stop" for a column's labels

STOP_WORDS = {"stop", "signal", "ss"}
NO_DELAY_CODES = (*times.NEGATIVE_CODES, 999.0, 9999.0, 99999.0)
EVIDENCE = 20_000  # rows


def find_stop_trials(sheet: Sheet) -> Booleans | None:
    """The stop trials, if a column marks them. Rows that are neither go nor stop trials are left out."""
    stated = sheet.stated_columns("signal")
    sheet.roles["signal"] = []
    for name in _likely_signal_columns(sheet) if stated is None else stated:
        kinds = _kinds(sheet, name, certain=stated is not None or name in sheet.known_columns("signal"))
        if kinds is not None and (stated or not _contradicted_by_delays(sheet, name, kinds)):
            break
        if stated:
            raise _unclear_codes(sheet, name)
    else:
        for code in ("stop", "go"):
            if code in sheet.stated.codes:
                raise sheet.refuse(
                    f"which column has the {code} code? Give {option('columns', 'signal', 'NAME')}."
                )
        return None
    sheet.roles["signal"] = [name]
    labels = sheet.labels(name)
    stop = cells.where(labels, lambda label: kinds.get(label) == "stop")
    other = ~cells.where(labels, kinds.get)
    if "go" not in kinds.values() and not cells.counts(labels, other):  # Only stop trials are marked.
        other[:] = False
    unmarked = other & (labels.codes < 0)
    if unmarked.any() and not sheet.known.trial_markers and not sheet.known.name.startswith("BIDS"):
        timed = unmarked & sheet.timed()
        if timed.any() and "go" not in sheet.stated.codes:
            raise sheet.refuse(
                f"{name!r} is empty on a row with a response time. Fill it in, or leave out such rows with "
                f"{option('drop', name, '')}.",
                int(timed.argmax()),
            )
    stop_labels = [label for label, kind in kinds.items() if kind == "stop"]
    if stop_labels:
        sheet.notes.append(f"Stop trials are those whose {name!r} is {cells.listed(stop_labels)}.")
    found = cells.listed(cells.counts(labels, other)) or "empty"
    sheet.leave_out(other, f"that are neither go nor stop trials ({name} is {found})")
    return stop[~other] if other.any() else stop


def _likely_signal_columns(sheet: Sheet) -> list[str]:
    named = [*sheet.known_columns("signal"), *sheet.usual_columns("signal")]
    vague = [name for name in named if plain(name) == "trialtype"]
    others = [
        name
        for name in sheet.unused()
        if not words(name) & names.OUTCOMES
        and not names.names_ssd(name)
        and plain(name) not in ("response", "stimulus")
    ]
    marked = [name for name in others if words(name) & STOP_WORDS]
    conditions = [name for name in others if words(name) & {"condition", "cond", "type"}]
    ordered = dict.fromkeys(
        [*(name for name in named if name not in vague), *vague, *marked, *conditions, *others]
    )
    return [name for name in ordered if not words(name) & {"block", "prev", "previous", "last", "next"}]


def _kinds(sheet: Sheet, name: str, certain: bool) -> Kinds | None:
    """What a column's labels mean, if that can be told. It is `certain` if it is known to be the one."""
    tally = sheet.few_labels(name, 1000 if certain else 20 if sheet.frame[name].dtype.kind == "O" else 4)
    if not tally:
        return None
    if sheet.stated.codes.keys() & {"stop", "go"}:
        return _stated_kinds(sheet, name, list(tally), certain)
    if certain and (known := _coded_kinds(sheet, list(tally))).keys() == tally.keys():
        return known
    kinds = {label: kind for label in tally if (kind := names.trial_kind(label))}
    unknown = [label for label in tally.keys() - kinds.keys() if not words(label) & names.NOT_TRIALS]
    if kinds and not unknown and (certain or len(set(kinds.values())) == 2):
        return kinds
    if len(tally) == 2 and (label := _label_with_the_delays(sheet, name, tally)):
        return {other: "stop" if other == label else "go" for other in tally}
    if len(tally) > 2 or any(label.casefold() not in names.YES | names.NO for label in tally):
        return None
    flags = {label: "stop" if label.casefold() in names.YES else "go" for label in tally}
    if len(flags) == 1:
        return flags if certain else None
    return flags if _flags_stop_trials(sheet, name, flags, certain) else None


def _coded_kinds(sheet: Sheet, labels: list[str]) -> Kinds:
    stop, go, values = sheet.codes("stop"), sheet.codes("go"), pd.Categorical(labels)
    if not (stop or go):
        return {}
    is_stop = cells.among(values, stop) if stop else ~cells.among(values, go or ())
    is_go = cells.among(values, go) if go else ~is_stop
    return {
        label: "stop" if s else "go" for label, s, g in zip(labels, is_stop, is_go, strict=True) if s or g
    }


def _stated_kinds(sheet: Sheet, name: str, labels: list[str], certain: bool) -> Kinds | None:
    kinds = _coded_kinds(sheet, labels)
    stops = [label for label, kind in kinds.items() if kind == "stop"]
    has_the_word = "stop" in sheet.stated.codes and any(cells.number(label) is None for label in stops)
    if not (certain or has_the_word or name in sheet.usual_columns("signal")):
        return None
    if not stops and not sheet.stated.keep:
        raise _unclear_codes(sheet, name)
    return kinds


def _label_with_the_delays(sheet: Sheet, name: str, tally: dict[str, int]) -> str | None:
    """Of two labels, the only one with delays other than 0, or the only one that moves the staircase."""
    labels = sheet.labels(name)
    for delay in filter(sheet.holds_numbers, delay_columns(sheet, vague=True)):
        values = sheet.numbers(delay)[:EVIDENCE]
        if cells.share(np.isfinite(values)) < 0.9:
            continue
        real = np.isfinite(values) & (values != 0) & ~np.isin(values, NO_DELAY_CODES)
        moves = np.abs(np.diff(values)) > 1e-6
        for label in tally:
            own = cells.among(labels[:EVIDENCE], [label])
            if (
                plain(delay) not in names.VAGUE_DELAYS
                and cells.share(own, real) == 1
                and cells.share(real, own) > 0.5
            ):
                return label
            for moved_by in (
                (own[:-1], own[1:]) if np.count_nonzero(moves) >= 10 and cells.share(own) < 0.55 else ()
            ):
                if cells.share(moved_by, moves) > 0.9 and cells.share(moves, moved_by) > 0.6:
                    return label
    return None


def _flags_stop_trials(sheet: Sheet, name: str, flags: Kinds, certain: bool) -> bool:
    """Whether a column's yes and no mean stop and go: not the reverse, and not that stopping succeeded."""
    usual = name in sheet.usual_columns("signal") and plain(name) != "trialtype"
    if not delay_columns(sheet, vague=True):
        return certain or usual
    stop, timed = cells.where(sheet.labels(name), lambda label: flags.get(label) == "stop"), sheet.timed()
    if not certain and np.count_nonzero(stop) >= 20 and not (stop & timed).any():
        return False
    withheld = cells.share(~timed, stop) - cells.share(~timed, ~stop)
    if certain or usual or (timed.all() and plain(name) == "trialtype"):
        return withheld > 0.1 or (withheld > -0.1 and cells.share(stop) < 0.55)
    return withheld > 0.1 and bool(words(name) & STOP_WORDS or plain(name) == "trialtype")


def _contradicted_by_delays(sheet: Sheet, name: str, kinds: Kinds) -> bool:
    """A column may say "stop" of whole blocks, whose go trials then show by having no delay."""
    filled = [sheet.filled(delay) for delay in delay_columns(sheet, vague=False)]
    if not filled:
        return False
    stop = cells.where(sheet.labels(name), lambda label: kinds.get(label) == "stop")
    return 0 < cells.share(np.logical_or.reduce(filled), stop) < 0.55


def _unclear_codes(sheet: Sheet, name: str) -> Exception:
    return sheet.refuse(
        f"which values of {name!r} ({cells.listed(cells.counts(sheet.labels(name)), 12)}) are stop trials? "
        f"Give {option('codes', 'stop', 'VALUE,...')}, and {option('codes', 'go', 'VALUE,...')} if some are "
        "neither."
    )


def stop_trials_by_delay(sheet: Sheet) -> Booleans | None:
    """In a file without a signal column, the stop trials are those that have a delay."""
    columns = delay_columns(sheet, vague=False)
    if not columns:
        return None
    name, *others = columns
    values = times.without_codes(sheet, name, "no_ssd")
    stop = ~np.isnan(values)
    for other in filter(sheet.holds_numbers, others):
        filled = ~np.isnan(times.without_codes(sheet, other, "no_ssd"))
        stop |= filled if "ssd" in sheet.stated.columns or not (filled & stop).any() else False
    if "no_ssd" in sheet.stated.codes or cells.share(stop) <= 0.55:
        return stop
    for code in NO_DELAY_CODES:
        if cells.share(values == code) > 0.3:
            sheet.notes.append(f"Go trials are those whose {name!r} is {code:g}.")
            return stop & (values != code)
    zero = values == 0
    as_we_write_it = name == "ssd" and "participant" in sheet.header and cells.share(~stop) > 0.05
    if sheet.stated_columns("signal") == [] or (as_we_write_it and cells.share(zero) < 0.3):
        return stop
    # Zero is no delay if every real delay is more than a step away from it.
    grid = np.unique(np.round(values[stop & ~zero], 6))
    if (
        cells.share(zero) > 0.3
        and len(grid) > 1
        and grid[0] > 1.5 * np.median(np.diff(grid)) > 0.005 * np.median(grid)
    ):
        sheet.notes.append(f"Go trials are those whose {name!r} is 0: no delay comes near that.")
        return stop & ~zero
    candidates = [other for other in sheet.unused() if len(sheet.few_labels(other, 5)) >= 2]
    raise sheet.refuse(
        f"{name!r} is filled on {cells.share(stop):.0%} of the rows, so it does not tell stop trials from "
        "go trials"
        + (" (0 may be a real delay)" if zero.any() else "")
        + f". Give {option('columns', 'signal', 'NAME')} and {option('codes', 'stop', 'VALUE')}"
        + (f" (perhaps one of {cells.listed(candidates)})" if candidates else "")
        + f". If a value such as 0 or NA marks the go trials, give {option('codes', 'no_ssd', 'VALUE')}."
    )
