"""Responses and their accuracy."""

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats
from racesim.io import cells, names
from racesim.io.cells import Marks
from racesim.io.layout import option
from racesim.io.names import plain
from racesim.io.sheet import Sheet

AGREEMENT = 0.98  # Real files contradict themselves on a few rows.


def find_response(sheet: Sheet, responded: Booleans, stop: Booleans | None) -> pd.Categorical | None:
    """The response column's labels, unless its zeros and ones turn out to mean something else."""
    stated = "response" in sheet.stated.columns
    columns = sheet.roles["response"] = ([] if stated else sheet.beside_rt("keys", "resp")) or sheet.take(
        "response"
    )
    if not columns:
        return None
    labels = sheet.labels(columns[0])
    for other in columns[1:]:
        first, second = (pd.Series(part).astype("string") for part in (labels, sheet.labels(other)))
        labels = cells.as_labels(first.fillna(second))
    tally = {} if stated else sheet.few_labels(columns[0], 3)
    if not tally or any(plain(label) not in names.RIGHT | names.WRONG for label in tally):
        return labels
    right = cells.where(labels, lambda label: plain(label) in names.RIGHT)
    spelt_out = not {label.casefold() for label in tally} & (names.YES | names.NO)
    stopping = stop is not None and cells.share(right != responded, stop) > AGREEMENT and (right & stop).any()
    has_accuracy = "correct" in sheet.stated.columns or sheet.usual_columns("correct")
    if not (stopping or (spelt_out and right.any() and not has_accuracy)):
        return labels
    sheet.roles["response"] = []
    if not has_accuracy:
        sheet.roles["correct"] = columns
    sheet.notes.append(f"{columns[0]!r} holds accuracy, not the key.")
    return None


def without_response(sheet: Sheet, response: pd.Categorical, rt: Floats, stop: Booleans | None) -> Booleans:
    """The trials that have a time although their response column says that there was no response."""
    timed = rt > 0
    stated = [
        code for code in sheet.stated.codes.get("no_response", ()) if code and not _is_rt_code(sheet, code)
    ]
    none = timed & cells.among(
        response, [*stated, *(key for key in response.categories if plain(key) in names.NO_RESPONSE)]
    )
    unsure = [label for label in response.categories if label.casefold() in names.PERHAPS_NO_RESPONSE]
    for label in ["", *unsure]:
        rows = cells.among(response, [label]) & timed
        if rows.any() and (others := timed & ~rows & ~none).any():
            late = np.quantile(cells.sample(rt, rows), 0.1) > np.quantile(cells.sample(rt, others), 0.9)
            only_stops = stop is not None and cells.share(timed, stop) == 1 and cells.share(stop, rows) > 0.6
            if only_stops or (
                late and (np.count_nonzero(rows) > 2 or (timed.all() and rt[rows].min() >= rt[others].max()))
            ):
                none |= rows
    keys = cells.counts(response, timed).keys() - set(unsure)
    if untimed := np.count_nonzero(cells.where(response, keys.__contains__) & ~timed):
        sheet.notes.append(f"Trials with a key but no time are read as no response: {untimed:,}.")
    if none.any():
        found = cells.listed(cells.counts(response, none)) or "empty"
        sheet.notes.append(
            f"{np.count_nonzero(none):,} trials whose {sheet.roles['response'][0]!r} is {found} have no "
            "response, in spite of their time."
        )
    return none


def _is_rt_code(sheet: Sheet, code: str) -> bool:
    """A code such as 0 that the RT column has may be an ordinary key in the response column."""
    return any((sheet.numbers(name) == cells.number(code)).any() for name in sheet.roles["rt"])


def read_accuracy(sheet: Sheet) -> Marks | None:
    """The accuracy column as it stands, on all rows."""
    stated = sheet.stated_columns("correct")
    guesses = [
        *sheet.known_columns("correct"),
        *sheet.beside_rt("corr", "acc")[:1],
        *sheet.usual_columns("correct"),
    ]
    candidates = sheet.roles.get("correct") or (guesses if stated is None else stated)
    sheet.roles["correct"] = []
    for name in dict.fromkeys(candidates):
        labels = sheet.labels(name)
        right = cells.among(labels, sheet.codes("correct") or ())
        if not right.any():
            tally, known = cells.counts(labels), names.RIGHT | names.WRONG | {"-999", "none"}
            coded = "correct" in sheet.stated.codes
            if coded or any(not {label.casefold(), plain(label)} & known for label in tally):
                problem = (
                    f"Which values of {name!r} ({cells.listed(tally)}) are correct trials? "
                    f"Give {option('codes', 'correct', 'VALUE')}."
                )
                if stated or coded or (plain(name) == "correct" and sheet.holds_numbers(name)):
                    raise sheet.refuse(problem)
                sheet.notes.append(f"Not used as accuracy: {name!r}. {problem}")
                continue
            right = cells.where(labels, lambda label: plain(label) in names.RIGHT and label != "-1")
        sheet.roles["correct"] = [name]
        return cells.only(right.view(np.int8), labels.codes >= 0)
    return None


def accuracy_of_choices(sheet: Sheet, accuracy: Marks, responded: Booleans, stop: Booleans | None) -> Marks:
    """Accuracy where it is about a choice: not without a response, and not where it means "stopped"."""
    if stop is not None:
        right, failed = accuracy == 1, stop & responded
        stopping = cells.share(right, stop & ~responded) > 0.5 > cells.share(right, failed)
        never_right = cells.share(right, failed) < 1 - AGREEMENT
        if stopping or (never_right and np.count_nonzero(failed & (accuracy == 0)) >= 10):
            name = sheet.roles["correct"][0]
            sheet.notes.append(f"On stop trials {name!r} is the success of stopping, not of the choice.")
            return cells.only(accuracy, responded & ~stop)
    return cells.only(accuracy, responded)
