"""Stop trials and their delays."""

import numpy as np
import pandas as pd

from racesim.data import cells, names, staircases, times
from racesim.data.cells import Floats, Mask
from racesim.data.layout import UNITS_PER_SECOND, option
from racesim.data.names import plain, words
from racesim.data.sheet import Sheet

OUTCOMES = {
    "succ",
    "success",
    "successful",
    "acc",
    "accuracy",
    "correct",
    "corr",
    "inhibited",
    "fail",
    "failed",
}


def find_stop_trials(sheet: Sheet) -> Mask | None:
    """The stop trials, if a column marks them. Rows that are neither go nor stop trials are left out."""
    stated = sheet.stated_columns("signal")
    sheet.roles["signal"] = []
    for name in _likely_signal_columns(sheet) if stated is None else stated:
        kinds = _kinds(sheet, name, certain=stated is not None or name in sheet.known_columns("signal"))
        if kinds is not None:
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
        if not words(name) & OUTCOMES
        and not names.names_ssd(name)
        and plain(name) not in ("response", "stimulus")
    ]
    marked = [name for name in others if words(name) & {"stop", "signal", "ss"}]
    conditions = [name for name in others if words(name) & {"condition", "cond", "type"}]
    ordered = dict.fromkeys(
        [*(name for name in named if name not in vague), *vague, *marked, *conditions, *others]
    )
    return [name for name in ordered if not words(name) & {"block", "prev", "previous", "last", "next"}]


def _kinds(sheet: Sheet, name: str, certain: bool) -> dict[str, str] | None:
    """Which labels of a column mean "go" and "stop", if it is a signal column and that can be told."""
    stop, go = sheet.codes("stop"), sheet.codes("go")
    if not certain and sheet.frame[name].dtype.kind != "O" and len(sheet.frame[name].head(2000).unique()) > 4:
        return None
    tally = sheet.few_labels(name, 1000 if certain else 20)
    labels = pd.Categorical(list(tally))
    stated = "stop" in sheet.stated.codes or "go" in sheet.stated.codes
    has_the_word = any(cells.number(label) is None for label in labels[cells.among(labels, stop or ())])
    if (
        tally
        and (stop or go)
        and (certain or (stated and (has_the_word or name in sheet.usual_columns("signal"))))
    ):
        is_stop = cells.among(labels, stop) if stop else ~cells.among(labels, go or ())
        is_go = cells.among(labels, go) & ~is_stop if go else ~is_stop
        if stated and not is_stop.any() and not sheet.stated.keep:
            raise _unclear_codes(sheet, name)
        if stated or (is_stop | is_go).all():
            return {
                label: "stop" if s else "go"
                for label, s, g in zip(tally, is_stop, is_go, strict=True)
                if s or g
            }
    if stated:
        return None
    kinds = {label: kind for label in tally if (kind := names.trial_kind(label))}
    unknown = [label for label in tally.keys() - kinds.keys() if not words(label) & names.NOT_TRIALS]
    if kinds and not unknown and (certain or len(set(kinds.values())) == 2):
        return kinds
    if len(tally) > 2 or not tally:
        return None
    says_stop = certain or (words(name) | {plain(name)}) & {
        "stop",
        "signal",
        "ss",
        "stopsignal",
        "isstop",
        "sspresented",
    }
    flags = {
        label: "stop" if label.casefold() in names.YES else "go"
        for label in tally
        if label.casefold() in names.YES | names.NO
    }
    if by_delay := _kinds_by_delay(sheet, name, tally):
        return by_delay
    if len(flags) == len(tally) and (certain or len(flags) == 2):
        if plain(name) == "trialtype" or certain:
            return flags if _stops_are_withheld(sheet, name, flags) or len(flags) == 1 else None
        if says_stop and (name in sheet.usual_columns("signal") or _stops_are_withheld(sheet, name, flags)):
            return flags
    return None


def _kinds_by_delay(sheet: Sheet, name: str, tally: dict[str, int]) -> dict[str, str] | None:
    """Two labels are go and stop if one never has a delay (other than 0) and the other has."""
    for delay in _delay_columns(sheet, vague=False):
        if len(tally) == 2 and sheet.holds_numbers(delay):
            values = sheet.numbers(delay)
            real = np.isfinite(values) & (values != 0) & ~np.isin(values, times.NEGATIVE_CODES)
            with_delay = cells.counts(sheet.labels(name), real)
            if len(with_delay) == 1 and cells.share(~np.isfinite(values)) < 0.1:
                ((label, count),) = with_delay.items()
                if count > 0.5 * tally[label]:
                    return {other: "stop" if other == label else "go" for other in tally}
    return None


def _stops_are_withheld(sheet: Sheet, name: str, kinds: dict[str, str]) -> bool:
    """Whether two codes are read the right way round: stop trials lack a response more often."""
    if not _delay_columns(sheet, vague=True):
        return "signal" in sheet.stated.columns
    stop = cells.where(sheet.labels(name), lambda label: kinds.get(label) == "stop")
    timed = sheet.timed()
    if timed.all():
        return cells.share(stop) < 0.45
    return cells.share(~timed, stop) > cells.share(~timed, ~stop) + 0.1


def _unclear_codes(sheet: Sheet, name: str) -> Exception:
    return sheet.refuse(
        f"which values of {name!r} ({cells.listed(cells.counts(sheet.labels(name)), 12)}) are stop trials? "
        f"Give {option('codes', 'stop', 'VALUE,...')}, and {option('codes', 'go', 'VALUE,...')} if some are "
        "neither."
    )


def _delay_columns(sheet: Sheet, vague: bool) -> list[str]:
    stated = sheet.stated_columns("ssd")
    if stated is not None:
        return stated
    named = [
        *sheet.known_columns("ssd"),
        *sheet.usual_columns("ssd"),
        *filter(names.names_ssd, sheet.unused()),
    ]
    if vague and not named:
        named = [name for name in sheet.unused() if plain(name) in names.VAGUE_DELAYS]
    return list(dict.fromkeys(named))


def stop_trials_by_delay(sheet: Sheet) -> Mask | None:
    """In a file without a signal column, the stop trials are those that have a delay."""
    columns = _delay_columns(sheet, vague=False)
    if not columns:
        return None
    name = columns[0]
    values = times.without_codes(sheet, name, "no_ssd")
    stop = ~np.isnan(values)
    for other in columns[1:] if "ssd" in sheet.stated.columns else ():
        stop |= ~np.isnan(times.without_codes(sheet, other, "no_ssd"))
    if "no_ssd" in sheet.stated.codes or cells.share(stop) <= 0.55:
        return stop
    for code in times.NEGATIVE_CODES:
        if cells.share(values == code) > 0.3:
            sheet.notes.append(f"Go trials are those whose {name!r} is {code:g}.")
            return stop & (values != code)
    zero = values == 0
    if sheet.stated_columns("signal") == [] or (cells.share(~stop) > 0.1 and cells.share(zero) < 0.3):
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
        + f", or {option('codes', 'no_ssd', '0')} if that value marks the go trials."
    )


def read_ssd(sheet: Sheet, stop: Mask, rt: Floats, people: pd.Categorical) -> Floats:
    """The delay in force in seconds, on the stop trials only."""
    columns = _delay_columns(sheet, vague=True)
    sheet.roles["ssd"] = columns
    if not columns:
        raise sheet.refuse(
            f"{sheet.roles['signal'][0]!r} marks stop trials, but no column is named like their delay. Give "
            f"{option('columns', 'ssd', 'NAME')}, or {option('columns', 'signal', '')} if this is no "
            "stop-signal task."
        )
    stated = "ssd" in sheet.stated.columns
    if not stated and len(columns) > 1:
        columns = [name for name in columns if sheet.holds_numbers(name)] or columns
    delays = {name: _in_seconds(sheet, name, stop, rt, people) for name in columns}
    stops = staircases.StopTrials(stop, rt, people)
    if stated:
        name, *others = columns
        logged = delays[name][0]
        for other in others:
            logged = times.merged(
                sheet, "ssd", np.where(stop, logged, np.nan), np.where(stop, delays[other][0], np.nan)
            )
    else:
        name = _choose(sheet, {name: seconds for name, (seconds, _) in delays.items()}, stops)
        logged = delays[name][0]
        sheet.roles["ssd"] = [name]
    on_stops = logged.take(stops.rows)
    if not stated:
        _refuse_unplayed_signals(sheet, name, on_stops, stops)
    on_go_rows = sheet.roles["signal"] and not np.isnan(cells.spread(logged)[~cells.spread(stop)]).all()
    sheet.notes.append(
        f"{name!r} is in {delays[name][1]}" + ("; it is ignored on go trials." if on_go_rows else ".")
    )
    absent = np.isnan(on_stops)
    if absent.any() and "no_ssd" not in sheet.stated.codes:
        raise sheet.refuse(
            f"this stop trial has no delay in {name!r} ({np.count_nonzero(absent):,} have none). Name "
            f"another column with {option('columns', 'ssd', 'NAME')}, or leave them out with "
            f"{option('codes', 'no_ssd', 'NA')}.",
            int(stops.rows[absent.argmax()]),
        )
    ssd = np.full(len(sheet), np.nan)
    # Single precision leaves noise in the eighth decimal, which would split equal delays.
    ssd[stops.rows] = _without_noise(staircases.delays_in_force(sheet, name, logged, on_stops, stops))
    return ssd


def _without_noise(delays: Floats) -> Floats:
    noise = np.abs(cells.spread(delays) - np.round(cells.spread(delays), 4))
    if 0 < np.fmax.reduce(noise) < 1e-6:
        rounded = np.round(delays, 4) + 0.0
        return np.where(np.abs(delays - rounded) < 1e-6, rounded, delays)
    return delays


def _in_seconds(
    sheet: Sheet, name: str, stop: Mask, rt: Floats, people: pd.Categorical
) -> tuple[Floats, str]:
    values = times.without_codes(sheet, name, "no_ssd")
    values = cells.blanked(values, (values == -999) | (values == -9999))
    sizes = np.abs(cells.sample(values, stop))
    sizes = sizes[sizes > 1e-6]
    if not len(sizes):
        return values, "s"
    typical, typical_rt = float(np.median(sizes)), float(np.nanmedian(cells.spread(rt)))
    if unit := times.stated_unit(sheet, "ssd"):
        if not 0.002 < typical / UNITS_PER_SECOND[unit] < 20:
            raise sheet.refuse(f"{name!r} cannot be in {unit}: its median is {typical:g}.")
        return values / UNITS_PER_SECOND[unit], unit
    if 30 <= typical < 5000 * typical_rt:
        unit = "ms"
    elif typical < 5 * typical_rt and (typical < typical_rt or (sizes != np.round(sizes)).any()):
        unit = "s"
    else:
        raise sheet.refuse(
            f"the unit of {name!r} is unclear: its median is {typical:g}, beside response times of "
            f"{typical_rt:.3g} s. Give {option('units', 'ssd', 's')} or {option('units', 'ssd', 'ms')}; "
            "frames must be converted first."
        )
    return times.in_seconds(sheet, "ssd", name, values, unit, people), unit


def _choose(sheet: Sheet, delays: dict[str, Floats], stops: staircases.StopTrials) -> str:
    """Of several columns, the delay that was in force, and the scheduled one rather than the measured one."""
    if len(delays) == 1:
        return next(iter(delays))
    on_stops = {name: np.round(seconds[stops.rows], 5) for name, seconds in delays.items()}
    complete = [name for name, values in on_stops.items() if not np.isnan(values).any()] or list(delays)
    in_force = [name for name in complete if stops.share_logged_after(delays[name]) < 0.95] or complete
    variety = {name: len(np.unique(cells.spread(on_stops[name]))) for name in in_force}
    best = min(in_force, key=variety.__getitem__)
    for name in delays.keys() - {best}:
        gaps = np.abs(on_stops[name] - on_stops[best])
        if name not in in_force:
            reason = "is logged after the staircase moved" if name in complete else "has gaps"
        elif not (gaps > 1e-4).any():
            continue
        elif variety[name] > 1.5 * variety[best] and np.median(gaps) < 0.035:
            reason = "is the measured delay"
        else:
            raise sheet.refuse(
                f"the delay could be any of {cells.listed(delays)}, and they differ. Give "
                f"{option('columns', 'ssd', 'NAME')}."
            )
        sheet.notes.append(f"The delay is {best!r}, not {name!r}, which {reason}.")
    return best


def _refuse_unplayed_signals(sheet: Sheet, name: str, delays: Floats, stops: staircases.StopTrials) -> None:
    """A measured delay may be 0 when the response came first, and the scheduled one is then lost."""
    zero = delays == 0
    if np.count_nonzero(zero) >= 3 and not stops.stopped[zero].any():
        others = cells.spread(delays[~zero], 2000)
        if len(np.unique(others)) > 0.5 * len(others):
            raise sheet.refuse(
                f"{name!r} looks measured, and is 0 on {np.count_nonzero(zero):,} failed stops, where the "
                "response may have come before the signal. Name the scheduled delay with "
                f"{option('columns', 'ssd', 'NAME')}, or give {option('columns', 'ssd', name)} if those "
                "delays were 0."
            )
