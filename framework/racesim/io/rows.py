"""Which rows are trials."""

import numpy as np
import pandas as pd

from racesim.io import cells, names
from racesim.io.layout import option
from racesim.io.names import find_column, matching, plain, words
from racesim.io.participants import identifiers
from racesim.io.sheet import Sheet

TOTALS = {"total", "totals", "sum", "mean", "average", "grandtotal"}
UNITS = {"", "s", "sec", "seconds", "ms", "msec", "milliseconds"}
EXCLUSION_FLAGS = {"include", "included", "exclude", "excluded", "censor", "censored", "outlier"}


def leave_out_filler(sheet: Sheet) -> None:
    """Empty rows, the header again where files were joined, a row of units and a last row of totals."""
    empty = np.full(len(sheet), len(sheet.header) > 1)  # In a lone column, it is a trial without a response.
    for name in sorted(sheet.columns, key=lambda name: sheet.frame[name].dtype.kind not in "iu"):
        empty &= ~sheet.filled(name)
        if not empty.any():
            break
    sheet.leave_out(empty, "that are empty")
    if len(sheet.columns) > 1 and all(sheet.frame[name].dtype.kind == "O" for name in sheet.columns):
        repeats = [cells.among(sheet.labels(name), [name]) for name in sheet.columns[-2:]]
        sheet.leave_out(repeats[0] & repeats[1], "that repeat the header")
    ends = (
        np.flatnonzero(np.diff(sheet.file_numbers(), append=-1))
        if len(sheet.origins) > 1
        else [len(sheet) - 1]
    )
    starts = np.r_[0, np.add(ends, 1)[:-1]]
    units = np.zeros(len(sheet), dtype=bool)
    if any(sheet.frame[name].dtype.kind == "O" for name in filter(names.names_rt, sheet.columns)):
        first = sheet.frame[sheet.columns].iloc[starts]
        first = first.astype(object).where(first.notna(), "")
        units[starts] = first.map(lambda cell: plain(str(cell)) in UNITS).all(axis=1)
    totals = np.zeros(len(sheet), dtype=bool)
    for name in sheet.columns:
        if sheet.frame[name].dtype.kind == "O":
            for label in sheet.frame[name].iloc[ends].dropna().unique():
                if plain(str(label)) in TOTALS:
                    rows = (sheet.frame[name] == label).to_numpy(dtype=bool, na_value=False)
                    totals |= rows & (np.count_nonzero(rows) == np.count_nonzero(rows[ends]))
    sheet.leave_out(totals | units, "of units or totals")


def leave_out_as_stated(sheet: Sheet) -> set[str]:
    """Apply `keep` and `drop`. Gives the columns that they name, on which nothing more is guessed."""
    from_path = [
        name for name in sheet.origins if name not in ("file", "rows") and not matching(name, sheet.header)
    ]
    named = set()
    for keeping, rules in [(True, sheet.stated.keep), (False, sheet.stated.drop)]:
        for given, values in rules.items():
            name = find_column(given, [*sheet.header, *from_path], sheet.name)
            labels = sheet.from_path(name) if name in from_path else sheet.labels(name)
            hits = cells.among(labels, values)
            if not hits.any() and (keeping or name not in from_path):
                present = cells.listed(cells.counts(labels), 12)
                problem = f"no row has {name} {cells.listed(values)}; it has {present}."
                if keeping:
                    raise sheet.refuse(problem)
                sheet.notes.append(problem[0].upper() + problem[1:])
            sheet.leave_out(hits != keeping, f"whose {name} is {'not ' * keeping}{cells.listed(values)}")
            named.add(name)
    for pattern, values in sheet.known.drop.items():
        for name in set(matching(pattern, sheet.columns)) - named:
            sheet.leave_out(cells.among(sheet.labels(name), values), f"of practice ({name} is {values[0]})")
    return named


def leave_out_practice(sheet: Sheet, settled: set[str]) -> None:
    """Rows that a column calls practice, instructions and the like."""
    for name in sheet.unused():
        parts = words(name)
        if name in settled:
            continue
        if parts - {"is", "trial", "block"} and parts - {"is", "trial", "block"} <= names.PRACTICE | {
            "training"
        }:
            rows = cells.where(
                sheet.labels(name), lambda label: label.casefold() in names.YES | names.PRACTICE
            )
        elif sheet.frame[name].dtype.kind == "O" and (tally := sheet.few_labels(name, 40)):
            telling = names.PRACTICE | (names.PERHAPS_PRACTICE if parts & names.PHASES else set())
            labels = [
                label for label in tally if words(label) & telling and not words(label) & names.NEGATIONS
            ]
            if not labels or parts & {"stim", "stimulus", "word", "item", "target", "text"}:
                continue
            rows = cells.among(sheet.labels(name), labels)
        else:
            continue
        if rows.any() and _leaves_everybody_trials(sheet, rows):
            found = cells.listed(cells.counts(sheet.labels(name), rows), 4)
            sheet.leave_out(rows, f"of practice or instructions ({name} is {found})")
    for name in sheet.unused():
        if plain(name) in EXCLUSION_FLAGS and name not in settled and len(sheet.few_labels(name, 2)) == 2:
            sheet.notes.append(
                f"Column {name!r} flags rows, and all of them are read. To follow it, give "
                f"{option('keep', name, str(plain(name).startswith('in')))}."
            )


def _leaves_everybody_trials(sheet: Sheet, rows: cells.Booleans) -> bool:
    """False for a label such as the "practice" of a group of people, which no other group has."""
    if not sheet.roles["participant"]:
        return not rows.all()
    people = identifiers(sheet)
    return (
        bool(cells.counts(people, rows).keys() & cells.counts(people, ~rows).keys())
        or (people.codes[rows] < 0).all()
    )


def leave_out_other_events(sheet: Sheet) -> None:
    """In a log that has a row for every screen, the rows that lack what only trials have."""
    timed = sheet.timed()
    markers = [name for pattern in sheet.known.trial_markers for name in matching(pattern, sheet.columns)]
    if sheet.known.name == "PsychoPy":
        loops = [name for name in markers if sheet.filled(name)[timed].all()]
        outside = np.any([~sheet.filled(name) for name in loops] or [np.zeros_like(timed)], axis=0)
        sheet.leave_out(outside, "outside the loop of trials")
    elif markers:
        marked = np.any([sheet.filled(name) for name in markers], axis=0)
        alike = [_like_marked(sheet.labels(name), marked) for name in _screen_columns(sheet)]
        if len(alike) > 1 and not (marked & ~timed).any():  # Misses may have no accuracy, and must stay.
            marked |= np.all(alike, axis=0) & ~timed
        sheet.leave_out(~marked, f"of other screens ({cells.listed(markers)} empty)")
    elif sheet.known.trial_markers:
        for name in _screen_columns(sheet) if not sheet.stated.keep else ():
            if len(np.unique(sheet.labels(name).codes)) > 1:
                kinds = cells.listed(cells.counts(sheet.labels(name)))
                raise sheet.refuse(
                    f"this log has rows of several kinds ({name} is {kinds}), and no column marks the "
                    f"trials. Name them with {option('keep', 'COLUMN', 'VALUE')}."
                )
    elif sheet.known.name == "BIDS events":
        for name in matching("trial_type", sheet.columns):
            labels = sheet.labels(name)
            missed = cells.where(
                labels, lambda label: plain(label) in names.NO_RESPONSE or "miss" in label.lower()
            )
            sheet.leave_out(~_like_marked(labels, timed) & ~missed, f"whose {name} never has a response time")


def _screen_columns(sheet: Sheet) -> list[str]:
    """The columns of a log that say what kind of screen a row is."""
    named = [name for name in sheet.unused() if words(name) & (names.PHASES - {"block"})]
    return [name for name in named if sheet.frame[name].dtype.kind == "O" and sheet.few_labels(name, 40)]


def _like_marked(labels: pd.Categorical, marked: cells.Booleans) -> cells.Booleans:
    return np.isin(labels.codes, np.unique(labels.codes[marked]))
