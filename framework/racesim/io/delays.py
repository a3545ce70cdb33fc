"""Stop-signal delays: their column, and the delay that was in force on each stop trial."""

import numpy as np

from racesim.arrays import Booleans, Floats, Integers
from racesim.io import cells, names, times
from racesim.io.sheet import EVIDENCE, Sheet

NO_DELAY_CODES = (*times.NEGATIVE_CODES, *times.LARGE_CODES)
SAME = 1e-4  # seconds


def delay_columns(sheet: Sheet, vague: bool) -> list[str]:
    if (stated := sheet.stated_columns("ssd")) is not None:
        return stated
    named = list(dict.fromkeys([*sheet.candidates("ssd"), *filter(names.names_ssd, sheet.unused())]))
    others = sheet.unused() if vague and not named else []
    return named or [
        own for own in others if names.plain(own) in names.VAGUE_DELAYS or "soa" in names.words(own)
    ]


class StopTrials:
    """The rows of the stop trials, how each ended, and whether it follows one of the same person's."""

    def __init__(self, sheet: Sheet, responded: Booleans) -> None:
        self.rows = np.flatnonzero(sheet.stop)
        self.stopped = ~responded.take(self.rows)
        self.follows = ~cells.changes(sheet.people.codes.take(self.rows))

    def share_logged_after(self, delays: Floats) -> float:
        """How often the delay moves with the outcome of its own trial rather than of the trial before.

        Only where the two outcomes differ does this tell them apart. It is 0 for a staircase logged as it was
        in force, under one half for fixed delays, and 1 for one logged after it moved. Weak evidence gives 0.
        """
        moves, stopped = np.diff(delays[:EVIDENCE]), self.stopped[:EVIDENCE]
        telling = self.follows[1:EVIDENCE] & (stopped[1:] != stopped[:-1]) & (np.abs(moves) > SAME)
        count, own = telling.sum(), (((moves > 0) == stopped[1:]) & telling).sum()
        return own / count if count and (own - count / 2 > 1.5 * np.sqrt(count) or own == count >= 7) else 0.0


def read_ssd(sheet: Sheet, rt: Floats, responded: Booleans) -> Floats:
    """The delay in force in seconds, on the stop trials only."""
    if not (columns := sheet.take("ssd", delay_columns(sheet, vague=True))):
        marked = sheet.tally(signal := sheet.roles["signal"][0], sheet.stop)
        finding = f"{signal!r} marks stop trials, {cells.listed(marked)}, but no column is named like an SSD."
        question = sheet.ask(f"{finding} If one has it, give `--column ssd=NAME`.", likely=False)
        for name in filter(sheet.holds_numbers, sheet.unused()):
            timed = sheet.numbers(name) > 0
            theirs = cells.share(sheet.stop, timed) == 1 and cells.share(timed, sheet.stop) > 0.8
            # A delay goes up and down, as an onset does not.
            if theirs and cells.share(np.diff(sheet.numbers(name)[timed]) < 0) > 0.2:
                question.offer(f"If it is {name!r}, which only they have", columns={"ssd": name})
        question.offer("If these are no-go trials, to be left out", drop={signal: marked})
        raise question.offer("If they are ordinary trials", columns={"signal": ""})
    stated, stops = "ssd" in sheet.stated.columns, StopTrials(sheet, responded)
    columns = columns if stated else list(filter(sheet.holds_numbers, columns)) or columns
    found = {name: _in_seconds(sheet, name, stops.rows, rt) for name in columns}
    if not stated and len(found) > 1 and np.isfinite(list(found.values())).sum(axis=0).max() > 1:
        columns = sheet.roles["ssd"] = [_choose(sheet, found, stops)]
    name, delays = columns[0], times.merged(sheet, "ssd", [found[name] for name in columns])
    absent = np.isnan(delays) & ~np.isfinite(sheet.numbers(name).take(stops.rows))
    if absent.any() and not names.MISSING & {*map(str.casefold, sheet.codes("no_ssd"))}:
        question = sheet.ask(f"stop trials have no delay in {name!r}: {absent.sum():,}.", stops.rows[absent])
        raise question.offer("To leave them out", codes={"no_ssd": [*sheet.codes("no_ssd"), "NA"]})
    zero = delays == 0  # A measured delay may be 0 when the response came before the signal.
    unplayed = zero.sum() >= 3 and not stops.stopped[zero].any() and "delays" not in sheet.stated.accept
    if unplayed and 2 * len(np.unique(others := cells.sample(delays, ~zero, 2000))) > len(others):
        finding = f"{name!r} looks measured, and is 0 on {zero.sum():,} stop trials, which all failed."
        question = sheet.ask(f"{finding} Name the scheduled delay with `--column ssd=NAME`.", likely=False)
        raise question.offer("If those delays were 0", accept="delays")
    delays, ssd = _in_force(sheet, name, delays, stops), np.full(len(sheet), np.nan)
    # Single precision leaves noise in the eighth decimal, which would split equal delays.
    if 0 < np.nanmax(np.abs(delays[:EVIDENCE] - np.round(delays[:EVIDENCE], 4)), initial=0) < 1e-6:
        delays = np.where(np.abs(delays - np.round(delays, 4)) < 1e-6, np.round(delays, 4) + 0.0, delays)
    ssd[stops.rows] = delays
    return ssd


def _in_seconds(sheet: Sheet, name: str, rows: Integers, rt: Floats) -> Floats:
    """A column's delays on the stop trials. An extreme that lies far from all others may be a code."""
    values, typical_rt = sheet.times(name, "no_ssd").take(rows), np.nanmedian(rt[:: len(rt) // EVIDENCE | 1])
    longest = 4 * typical_rt * (1000 if np.nanmedian(np.abs(values[:EVIDENCE])) > 15 else 1)
    for edge in () if "delays" in sheet.stated.accept else (np.fmax.reduce(values), np.fmin.reduce(values)):
        # Among seconds, 250 may be in milliseconds, which is another question.
        too_long = abs(edge) > longest and not 15 < abs(edge) < 4000 * typical_rt
        own, suspect = values == edge, edge in NO_DELAY_CODES or too_long
        if suspect and not (~own & (np.abs(values - edge) < 0.3 * abs(edge))).any():
            question = sheet.ask(f"{name!r} is {edge:g} on {own.sum():,} stop trials: a code?", rows[own])
            coded = {"no_ssd": [*sheet.codes("no_ssd"), f"{edge:g}"]}
            if sheet.roles["signal"]:
                question.offer("To leave them out", codes=coded)
            else:  # Here a trial without a delay is a go trial.
                question.offer("To leave them out", drop={name: f"{edge:g}"})
                question.offer("If it marks go trials", codes=coded)
            raise question.offer("If it is a real delay", accept="delays")
    return times.in_seconds(sheet, "ssd", name, values, rows, typical_rt)


def _choose(sheet: Sheet, delays: dict[str, Floats], stops: StopTrials) -> str:
    """Of several columns, the delay that was in force, and the scheduled one rather than the measured one."""
    complete = [name for name in delays if not np.isnan(delays[name]).any()] or list(delays)
    in_force = [name for name in complete if stops.share_logged_after(delays[name]) < 0.95] or complete
    variety = {name: len(np.unique(np.round(delays[name][:EVIDENCE], 5))) for name in in_force}
    best = min(in_force, key=variety.__getitem__)
    for name in delays:
        gaps = np.abs(delays[name] - delays[best])
        if name not in in_force:
            reason = "is logged after the staircase moved" if name in complete else "has gaps"
        elif not (gaps > SAME).any():
            continue
        elif variety[name] > 1.5 * variety[best] and np.median(gaps) < 0.035:
            reason = "is the measured delay"
        else:
            finding = f"the delay could be any of {cells.listed(in_force)}."
            caution = "If these are staircases that take turns, none is: add a column with the one in force."
            question = sheet.ask(f"{finding} {caution}", likely=False)
            for own in in_force:
                question.offer(f"If it is {own!r}", columns={"ssd": own})
            raise question
        sheet.notes.append(f"The delay is {best!r}, not {name!r}, which {reason}.")
    return best


def _in_force(sheet: Sheet, name: str, delays: Floats, stops: StopTrials) -> Floats:
    """Undo the staircase's step where a file logs each delay after it."""
    stated, rows, stopped, follows = sheet.stated.ssd_logged, stops.rows, stops.stopped, stops.follows
    after = stops.share_logged_after(delays) if stated is None else float(stated == "after")
    if after <= 0.6:
        return delays
    previous = np.where(follows, np.roll(delays, 1), np.nan)
    direction = np.where(stopped, 1.0, -1.0)
    moves, step = np.round((delays - previous) * direction, 5), np.zeros(len(delays))
    for outcome in (stopped, ~stopped):
        sizes, counts = np.unique(moves[outcome & (moves > SAME)], return_counts=True)
        if not len(sizes):
            raise sheet.ask(f"{name!r} follows no staircase, so no step can be undone.")
        step[outcome] = sizes[counts.argmax()]
    # The last value logged is the one in force, unless the staircase was reset or is one of several.
    at_bound = np.abs(delays - np.where(stopped, np.nanmax(delays), np.nanmin(delays))) < SAME
    logged = sheet.numbers(name)
    above = logged[rows - 1] * np.nanmax(np.abs(delays)) / np.nanmax(np.abs(logged[rows]))
    in_force = delays - direction * step
    for candidate in (np.where(cells.changes(sheet.people.codes)[rows], np.nan, above), previous):
        move = (delays - candidate) * direction
        fits = (np.abs(move - step) < SAME) | (at_bound & (move > -SAME) & (move < step))
        in_force = np.where(fits, candidate, in_force)
    if stated is None and (after < 0.95 or cells.share(np.abs(in_force - previous) < SAME, follows) < 0.9):
        question = sheet.ask(f"{name!r} moves with its own trial's outcome, as if logged after the step.")
        question.offer("If it was, and the commonest step is to be undone", ssd_logged="after")
        raise question.offer("If it is the delay in force", ssd_logged="before")
    sheet.notes.append(f"{name!r} is logged after the staircase moved; each trial gets the delay in force.")
    return in_force
