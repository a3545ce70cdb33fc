"""Stop-signal delays: their column, their unit, and which of several was in force."""

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats
from racesim.io import cells, names, staircases, times
from racesim.io.layout import UNITS_PER_SECOND, option
from racesim.io.names import plain
from racesim.io.sheet import Sheet


def delay_columns(sheet: Sheet, vague: bool) -> list[str]:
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


def read_ssd(sheet: Sheet, stop: Booleans, rt: Floats, people: pd.Categorical) -> Floats:
    """The delay in force in seconds, on the stop trials only."""
    columns = delay_columns(sheet, vague=True)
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
    split = (
        len(columns) > 1 and np.sum([~np.isnan(seconds) for seconds, _ in delays.values()], axis=0).max() == 1
    )
    if stated or split:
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
    sheet: Sheet, name: str, stop: Booleans, rt: Floats, people: pd.Categorical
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
    return times.in_seconds(sheet, "ssd", name, values, unit, people, stop), unit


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
