"""Which rows are trials."""

import re

import numpy as np
import pandas as pd

from racesim.arrays import Booleans
from racesim.io import cells, names
from racesim.io.layout import Lists
from racesim.io.names import find_column, matching, plain, words
from racesim.io.participants import identifiers
from racesim.io.sheet import NoTrialsError, Sheet

TOTALS = {"total", "totals", "sum", "mean", "average", "grandtotal"}
UNITS = {"", "s", "sec", "seconds", "ms", "msec", "milliseconds"}
NO_STOPS = "Some have no stop trials, and people go faster where they expect none"
FLAG_WORDS = {"is", "trial", "block", "flag", "mode", "phase", "values"}  # as in `is_practice_trial`


def leave_out_filler(sheet: Sheet) -> None:
    """Empty rows, the header again where files were joined, a first row of units and a last row of totals."""
    empty = np.full(len(sheet), sheet.frame.shape[1] > 1)  # In a lone column, it is an omission.
    for name in sorted(sheet.columns, key=lambda name: sheet.frame[name].dtype.kind not in "iu"):
        empty = empty & ~sheet.filled(name) if empty.any() else empty
    if empty.any() and sheet.roles["participant"]:  # who may be called NA
        empty &= identifiers(sheet).codes < 0
    sheet.leave_out(empty, "that are empty")
    text = list(filter(sheet.is_text, sheet.columns))
    if len(text) > 1 and (again := sheet.stated.rt_among(text)):
        sheet.leave_out(sheet.rows(again[0], again[:1]), "that repeat the header")
    starts = np.flatnonzero(cells.changes(sheet.files))
    ends, filler = np.r_[starts[1:], len(sheet)] - 1, np.zeros(len(sheet), dtype=bool)
    if sheet.stated.rt_among(text):
        first = sheet.frame[sheet.columns].iloc[starts].astype("string").fillna("")
        filler[starts] = first.map(lambda cell: plain(cell) in UNITS).all(axis=1)
    for name in text:
        if totals := [str(cell) for cell in sheet.frame[name].iloc[ends] if plain(str(cell)) in TOTALS]:
            filler |= (rows := sheet.rows(name, totals)) & (rows.sum() == len(totals))
    sheet.leave_out(filler, "of units or totals")


def leave_out_as_stated(sheet: Sheet) -> None:
    """Apply `keep` and `drop`: the user's, and the program's for the columns that the user leaves open."""
    for given, values in sheet.stated.keep.items():
        name = (sheet.find(given) or [find_column(given, sheet.frame, sheet.name)])[0]
        if not (rows := sheet.rows(name, values)).any():
            found = cells.listed(sheet.tally(name))
            raise NoTrialsError(f"{sheet.name}: no row has {name} {cells.listed(values)}; it has {found}.")
        sheet.leave_out(~rows, "as stated", name)
    for given, values in sheet.stated.drop.items():
        for name in set(sheet.find(given)) - {"file"}:
            if not (rows := sheet.rows(name, values)).any():
                sheet.notes.append(f"No row to drop has {name} {cells.listed(values)}.")
            sheet.leave_out(rows, "as stated", name)
    for keeping, rules in [(True, sheet.program.keep), (False, sheet.program.drop)]:
        for name in sheet.unsettled(sheet.like(rules)):
            sheet.leave_out(_fitting(sheet, rules, name) != keeping, "that are no test trials there", name)


def _fitting(sheet: Sheet, rules: Lists, *columns: str) -> Booleans:
    """The rows on which any of these columns has one of the values that the rules give it."""
    rows = np.zeros(len(sheet), dtype=bool)
    for pattern, values in rules.items():
        for name in matching(pattern, columns):
            rows |= sheet.rows(name, [hit for value in values for hit in matching(value, sheet.tally(name))])
    return rows


def name_loops(sheet: Sheet) -> None:
    """Add the column `loop`, with the loops that ran during each row."""
    counters = {name.rpartition(".")[0]: name for name in sheet.logged("loops")}
    if counters and "loop" not in sheet.frame:
        running = np.column_stack([sheet.filled(name) for name in counters.values()])
        patterns, codes = np.unique(running, axis=0, return_inverse=True)
        loops = ["+".join(np.array(list(counters))[pattern]) or None for pattern in patterns]
        sheet.add("loop", cells.relabelled(codes.ravel(), loops))


def keep_first_responses(sheet: Sheet) -> None:
    """In a log of events, a trial is the first response to a screen, or the end of its time."""
    screens = sheet.logged("screens")
    for kind in sheet.unsettled(sheet.like(sheet.program.responses)[:1]):
        late = _fitting(sheet, sheet.program.timeouts, *sheet.columns)
        answered = _fitting(sheet, sheet.program.responses, kind)
        screen = pd.MultiIndex.from_arrays([sheet.stop, *(sheet.labels(name).codes for name in screens)])
        sheet.add("timed_out", late)
        sheet.leave_out(~answered & ~(late & screen.isin(screen[answered])), "that are no responses", kind)
        for trial in sheet.candidates("trial")[:1]:
            keys = [sheet.labels(name).codes for name in (*sheet.roles["participant"], *screens, trial)]
            sheet.leave_out(~cells.changes(sheet.files, *keys), "that follow a trial's first response", kind)


def leave_out_practice(sheet: Sheet) -> None:
    """Rows that a column calls practice, instructions and the like."""
    for name in sheet.unsettled(dict.fromkeys(sheet.unused() + sheet.find("phase") + sheet.roles["block"])):
        own, marker, values = words(name) - FLAG_WORDS, names.marks(name), []
        if own and own <= names.PRACTICE | {"training"}:
            others = set(map(str.casefold, sheet.levels(name, 8) or ["many"])) - names.YES - names.NO
            values = [*names.PRACTICE, *(() if others else names.YES)]  # Of 1 and 2, either may be practice.
        elif sheet.is_text(name) and not own & {"stim", "stimulus", "word", "item", "target", "text"}:
            telling = names.NOT_TRIALS if marker else names.PRACTICE
            values = [label for label in sheet.levels(name) if names.says(label, telling)]
        if values and (rows := sheet.rows(name, values)).any():
            people = identifiers(sheet)  # A group of people may be called "practice", too.
            if marker or (cells.alike(people, ~rows) | (people.codes < 0))[rows].any():
                sheet.leave_out(rows, "of practice or instructions", name)


def leave_out_other_events(sheet: Sheet) -> None:
    """In a log that has a row for every screen, the rows that lack what only trials have."""
    if markers := sheet.logged("markers"):
        marked, timed = np.any([sheet.filled(name) for name in markers], axis=0), sheet.timed()
        kinds = [name for name in filter(names.marks, sheet.unused()) if sheet.is_text(name)]
        if len(kinds) > 1 and not (marked & ~timed).any():  # Misses may have no accuracy, and must stay.
            marked |= np.all([cells.alike(sheet.labels(name), marked) for name in kinds], axis=0) & ~timed
        sheet.leave_out(~marked & ~sheet.stop, f"of other screens, without {cells.listed(markers)}")
    for name in sheet.unsettled(sheet.logged("events")):
        labels = sheet.labels(name)
        trials = cells.alike(labels, sheet.timed() | sheet.stop)
        trials |= cells.where(labels, lambda label: words(label) & names.MISSES)
        if name == "stimulus":  # A rare one may have been missed every time.
            trials |= pd.Series(labels.codes).groupby(labels.codes).transform("size").to_numpy() < 10
        sheet.leave_out(~trials, "of events that never have a response time", name)
    if "markers" in sheet.program.logs and not markers:
        _ask_about_unmarked_screens(sheet)


def _ask_about_unmarked_screens(sheet: Sheet) -> None:
    """Instructions take a key, too. They lack what trials log, or show what no other row does."""
    for name in sheet.unsettled(name for name in sheet.unused() if name not in sheet.candidates("response")):
        tally = sheet.tally(name) if sheet.levels(name) else {}
        rare = [label for label in tally if name == "stimulus" and 10 * tally[label] < max(tally.values())]
        odd = {label: count for label, count in tally.items() if not label or label in rare}
        if odd and 0 < cells.share(sheet.rows(name, odd), sheet.timed()) < 0.5:
            question = sheet.ask(f"{name!r} is {cells.listed(odd)} on some rows of this log.")
            question.offer("If those are other screens", drop={name: odd})
            raise question.offer("If they are trials", keep={name: tally})


def ask_about_parts(sheet: Sheet) -> None:
    """Every value of a column that marks the part of the session, or the kind of trial, must be explained."""
    for name in sheet.unsettled(sheet.unused() + sheet.find("phase") + sheet.roles["block"]):
        marker = "screen" if name in sheet.logged("screens") else names.marks(name)
        marker = "flag" if words(name) - {"is", "trial"} in [{word} for word in names.MAIN] else marker
        if (marker or plain(name) in names.FACTORS) and sheet.levels(name):
            _ask_which_to_keep(sheet, name, *_doubt(sheet, name, marker, sheet.tally(name)))
        elif sheet.is_text(name) and len(sheet.levels(name, 6)) > 1 and sheet.in_runs(name):
            _ask_which_to_keep(sheet, name, NO_STOPS, _with_stop_trials(sheet, name, sheet.tally(name)))
        for ordinary in (_unflagged, _after_opening):
            _ask_which_to_keep(sheet, name, "The others may be no trials of the task", ordinary(sheet, name))
        if plain(name) in names.EXCLUSION_FLAGS and len(sheet.levels(name, 2)) == 2:
            advice = f"--keep {name}={plain(name).startswith('in')}"
            sheet.notes.append(f"{name!r} flags rows, but all are read. To follow it, give `{advice}`.")


def _ask_which_to_keep(sheet: Sheet, name: str, doubt: str, likely: list[str]) -> None:
    if likely and len(likely) < len(tally := sheet.tally(name)):
        question = sheet.ask(f"{name!r} is {cells.listed(tally)}. {doubt}.")
        question.offer(f"If the task's trials are {cells.listed(likely)}", keep={name: likely})
        raise question.offer("To read them all, perhaps with `--split`", keep={name: tally})


def _with_stop_trials(sheet: Sheet, name: str, tally: dict[str, int]) -> list[str]:
    """The values that have stop trials, or so few rows that they may lack them by chance."""
    stops = sheet.tally(name, sheet.stop)
    if not stops or (rate := sum(stops.values()) / sum(tally[label] for label in stops)) >= 0.9:
        return list(tally)
    return [label for label in tally if label in stops or (1 - rate) ** tally[label] > 0.02 / len(tally)]


def _unflagged(sheet: Sheet, name: str) -> list[str]:
    """The values of ordinary trials, in a column such as `is_catch`."""
    own = words(name) - FLAG_WORDS
    flags = len(own) == 1 and own <= names.OTHER_KINDS | names.DOUBTFUL | names.REHEARSALS | {"nogo"}
    if flags and sheet.levels(name, 2):
        return [label for label in sheet.tally(name) if label.casefold() not in names.YES]
    if own & names.PRACTICE and 0 < cells.share(filled := sheet.filled(name)) < 0.5:
        # The key that ends the practice may be logged on the first trial after it.
        return [""] if cells.share(filled[1:], filled[:-1]) > 0.5 else []
    return []


def _after_opening(sheet: Sheet, name: str) -> list[str]:
    """The other values, if one is called `demo` or the like, or only fills a short start of the session."""
    telling = words(name) & (names.PRACTICE | {"feedback"})
    tally = sheet.tally(name) if (telling or sheet.is_text(name)) and len(sheet.levels(name, 6)) > 1 else {}
    if not tally or not sheet.in_runs(name):
        return []
    people = identifiers(sheet)
    if odd := [label for label in tally if names.says(label, names.REHEARSALS)]:
        rows = sheet.rows(name, odd)  # A group of people may be called "training", too.
        return [own for own in tally if own not in odd] if cells.alike(people, ~rows)[rows].any() else []
    labels, starts = sheet.labels(name), cells.changes(people.codes)
    rows = labels.codes == labels.codes[0]
    later = cells.counts(labels, ~rows)
    opens = labels.codes[0] >= 0 and np.array_equal(rows & (starts | cells.changes(rows)), starts)
    return list(later) if opens and 8 * starts.sum() <= 2 * rows.sum() < min(later.values()) else []


def ask_about_unnumbered(sheet: Sheet) -> None:
    """Practice may be block `P`, trial `p3` or trial -5, or have no number where the others have one."""
    if sheet.program.logs or "unnumbered" in sheet.stated.accept:
        return
    for name in sheet.unsettled(sheet.roles["block"] + sheet.roles["trial"]):
        codes = ("99", "999") if name in sheet.roles["block"] and sheet.levels(name) else ()
        if name not in sheet.frame or (not codes and sheet.is_whole(name) and sheet.frame[name].min() >= 0):
            continue
        odd = ~cells.where(sheet.labels(name), lambda label: label[0].isdigit()) | sheet.rows(name, codes)
        if 0 < cells.share(odd) < 0.5:
            tally = sheet.tally(name, odd)
            question = sheet.ask(f"{name!r} is {cells.listed(tally)}, and a plain number elsewhere.", odd)
            question.offer("If those rows are practice, or no trials", drop={name: tally})
            raise question.offer("If they are trials like the others", accept="unnumbered")


def ask_about_withheld(sheet: Sheet) -> None:
    """No-go and null trials would count as omissions. A factor tells them, or their accuracy."""
    if cells.share(withheld := ~sheet.timed() & ~sheet.stop) < 0.04:
        return
    praised = [
        sheet.rows(own, names.YES) for own in sheet.candidates("correct")[:1] if not words(own) & names.ERRORS
    ]
    for name in sheet.unsettled(sheet.roles["signal"] + sheet.unused()):
        if words(name) & (names.OUTCOMES | names.ANSWERS) or not sheet.levels(name):
            continue
        tally, missed = sheet.tally(name, ~sheet.stop), sheet.tally(name, withheld)
        odd = {own: tally[own] for own in missed if missed[own] >= max(8, 0.6 * tally[own])}
        designed = names.marks(name) or words(name) & (names.FACTORS | {"stim", "stimulus", "signal", "stop"})
        odd = {own: odd[own] for own in odd if (own or designed) and not names.says_outcome(own)}
        if not odd or cells.share(withheld, ~(rows := sheet.rows(name, odd)) & ~sheet.stop) >= 0.2:
            continue
        if designed or any(cells.share(right, rows & withheld) > 0.9 for right in praised):
            question = sheet.ask(f"most go trials have no response where {name!r} is {cells.listed(odd)}.")
            question.offer("If those asked for none", drop={name: odd})
            raise question.offer("If they are omissions", keep={name: sheet.tally(name)})


def _doubt(sheet: Sheet, name: str, marker: str | None, tally: dict[str, int]) -> tuple[str, list[str]]:
    """What is in doubt about a column's values, and those of them that are likely to be trials."""
    in_runs = len(tally) > 1 and sheet.in_runs(name)
    if in_runs and len(mixed := _with_stop_trials(sheet, name, tally)) < len(tally):
        return NO_STOPS, mixed
    if marker == "flag":  # such as `experiment`, which is false during practice
        flags = {*map(str.casefold, tally)} <= names.YES | names.NO
        return "The others may be practice", cells.those(tally, names.YES) if flags and in_runs else []
    usual = [label for label in tally if not names.says(label, names.DOUBTFUL)]
    if not marker or len(usual) < len(tally):
        return "Some of these may be no trials of the task", usual if marker else []
    main = [label for label in tally if names.says(label, names.MAIN)]
    bare = marker in ("part", "screen")  # Blocks are told apart by numbers, and are alike. Phases are not.
    stems = {label: re.sub(r"[\d\W_]+", "", label) or (label if bare else "") for label in tally}
    if len(set(stems.values())) > 1:
        commonest = [label for label in tally if stems[label] == stems[max(tally, key=tally.__getitem__)]]
        apart = marker == "screen" or (marker == "part" and in_runs)
        return "These may be different parts of the session", main or (commonest if apart else [])
    first, *later = sorted(tally, key=lambda label: label != sheet.labels(name)[0])
    sizes = [tally[label] for label in later]
    regular = len(sizes) > 1 and min(sizes) == max(sizes)
    short = in_runs and tally[first] < (0.8 if regular else 0.5) * min(sizes)
    return "The first is so short that it may be practice", later if short else []
