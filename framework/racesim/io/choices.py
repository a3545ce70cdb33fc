"""Responses and their accuracy."""

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats
from racesim.io import cells, names
from racesim.io.cells import Marks
from racesim.io.names import plain, words
from racesim.io.sheet import Sheet

AGREEMENT = 0.98  # Real files contradict themselves on a few rows.


def find_response(sheet: Sheet, timed: Booleans) -> pd.Categorical | None:
    """The response column's labels, unless they turn out to be accuracy."""
    stated = sheet.roles["response"]
    named = [name for name in sheet.candidates("response") if (sheet.filled(name) & timed).any()]
    if not (columns := sheet.take("response", sheet.beside_rt("keys", "resp") or named[:1])):
        return None
    labels = sheet.labels(columns[0])
    for other in columns[1:]:
        first, second = (pd.Series(part).astype("string") for part in (labels, sheet.labels(other)))
        labels = cells.as_labels(first.fillna(second))
    said = set() if stated else set(map(plain, sheet.levels(columns[0], 3)))
    if not said or not said <= names.RIGHT | names.WRONG | names.YES | names.NO:
        return labels
    right = cells.where(labels, lambda label: plain(label) in names.RIGHT | names.YES and label != "-1")
    stopping = cells.share(right != timed, sheet.stop) > AGREEMENT and (right & sheet.stop).any()
    has_accuracy = "correct" in sheet.stated.columns or sheet.candidates("correct")
    if not stopping and (has_accuracy or not said & names.RIGHT):
        return labels
    sheet.roles |= {"response": [], "correct": [] if has_accuracy else columns}
    sheet.notes.append(f"{columns[0]!r} holds accuracy, not the key.")
    return None


def without_unanswered(sheet: Sheet, response: pd.Categorical, rt: Floats) -> Floats:
    """The times, without those of trials whose response column says that there was no response."""
    timed, keys = rt > 0, response.categories.tolist()
    # A code such as 0 that the RT column has may be an ordinary key in the response column.
    logged = sheet.numbers(sheet.roles["rt"][0])
    stated = [
        code for code in sheet.codes("no_response") if code and not (logged == cells.number(code)).any()
    ]
    none = timed & cells.among(response, [*stated, *(key for key in keys if plain(key) in names.NO_RESPONSE)])
    unsure = [key for key in keys if key.casefold() in names.PERHAPS_NO_RESPONSE]
    for label in ["", *unsure]:
        rows = cells.among(response, [label]) & timed
        if rows.any() and (others := timed & ~rows & ~none).any():
            late = np.quantile(cells.sample(rt, rows), 0.1) > np.quantile(cells.sample(rt, others), 0.9)
            late &= rows.sum() > 2 or (timed.all() and rt[rows].min() >= rt[others].max())
            if late or (cells.share(timed, sheet.stop) == 1 and cells.share(sheet.stop, rows) > 0.6):
                none |= rows
    pressed = cells.counts(response, timed & ~none).keys() - set(unsure)
    if untimed := np.count_nonzero(cells.where(response, pressed.__contains__) & ~timed):
        sheet.notes.append(f"Trials with a key but no time are read as no response: {untimed:,}.")
    return sheet.unanswered(rt, none, f"by {sheet.roles['response'][0]!r}")


def read_accuracy(sheet: Sheet, timed: Booleans) -> Marks | None:
    """The accuracy columns as they stand, found by name or by values such as `correct` and `incorrect`."""
    named = sheet.candidates("correct")
    for name in filter(sheet.is_text, sheet.unused()):
        said = set(map(plain, sheet.levels(name, 4)))
        if said & names.RIGHT and said & names.ERRORS and not words(name) & names.SUMMARIES:
            named.append(name)
    named = [name for name in named if sheet.levels(name, 8) and (sheet.filled(name) & timed).any()]
    columns = sheet.roles["correct"] or sheet.take("correct", sheet.beside_rt("corr", "acc") or named[:1])
    marks = [cells.only(_right(sheet, name, timed).view(np.int8), sheet.filled(name)) for name in columns]
    # Of several responses in a trial, the accuracy is that of the one which has the time.
    for own, name in zip(marks[1:], sheet.roles["rt"][1:], strict=False):
        marks[0] = np.where((sheet.numbers(name) > 0) | (marks[0] < 0), own, marks[0])
    return marks[0] if marks else None


def _right(sheet: Sheet, name: str, timed: Booleans) -> Booleans:
    if (right := sheet.rows(name, sheet.codes("correct"))).any():
        return right
    counts_errors = bool(words(name) & names.ERRORS)
    tally = cells.counts(sheet.labels(name), timed & ~sheet.stop)
    known = names.RIGHT | names.WRONG | names.YES | names.NO
    if "correct" in sheet.stated.codes or not all({own.casefold(), plain(own)} & known for own in tally):
        question = sheet.ask(f"which value of {name!r} is a correct response? It has {cells.listed(tally)}.")
        question.offer("If it is the commonest", codes={"correct": max(tally, key=tally.__getitem__)})
        raise question.offer("If the column is no accuracy", columns={"correct": ""})
    sheet.notes += [f"{name!r} marks errors: 0 is a correct response."] if counts_errors else []
    flags = names.NO if counts_errors else names.YES
    return cells.where(sheet.labels(name), lambda own: own.casefold() in flags or plain(own) in names.RIGHT)


def accuracy_of_choices(sheet: Sheet, accuracy: Marks, responded: Booleans) -> Marks:
    """Accuracy where it is about a choice: not without a response, and not where it means "stopped"."""
    right, failed = accuracy == 1, sheet.stop & responded
    stopping = cells.share(right, sheet.stop & ~responded) > 0.5 > cells.share(right, failed)
    if stopping or (cells.share(right, failed) < 1 - AGREEMENT and (failed & (accuracy == 0)).sum() >= 10):
        name = sheet.roles["correct"][0]
        sheet.notes.append(f"On stop trials {name!r} is the success of stopping, not of the choice.")
        return cells.only(accuracy, responded & ~sheet.stop)
    return cells.only(accuracy, responded)
