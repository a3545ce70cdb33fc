"""Responses and their accuracy, and the stimulus in their labels: a response is right if it has the same."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats
from racesim.io import cells, names
from racesim.io.cells import Labels, Marks
from racesim.io.names import plain, words
from racesim.io.sheet import Sheet

AGREEMENT = 0.98  # Real files contradict themselves on a few rows.
MOST_KEYS = 50
STRAYS = 0.01  # Keys that no stimulus asks for are slips if they are rarer than this.
Choices = tuple[Labels | None, Labels | None, Marks | None]  # stimulus, response, accuracy
Reading = tuple[Labels, str, str]  # the right answers, their column if any, and how they were found
NO_STIMULI = {"response", "resp", "key", "keys", "prev", "previous", "last"}


def find_response(sheet: Sheet, timed: Booleans) -> Labels | None:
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


def without_unanswered(sheet: Sheet, response: Labels, rt: Floats) -> Floats:
    """The times, without those of trials whose response column says that there was no response."""
    timed, keys = rt > 0, response.categories.tolist()
    # A code such as 0 that the RT column has may be an ordinary key in the response column.
    logged = sheet.numbers(sheet.roles["rt"][0])
    stated = [own for own in sheet.codes("no_response") if own and not (logged == cells.number(own)).any()]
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


def read_accuracy(sheet: Sheet, response: Labels | None, timed: Booleans) -> Marks | None:
    """The accuracy columns as they stand, found by name or by values such as `correct` and `incorrect`."""
    named = sheet.candidates("correct")
    if response is not None and "correct" not in sheet.stated.codes:
        for name in sheet.roles["correct"] or ([] if "correct" in sheet.stated.columns else named[:1]):
            _ask_about_right_keys(sheet, name, response, timed & ~sheet.stop)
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


def _ask_about_right_keys(sheet: Sheet, name: str, response: Labels, go: Booleans) -> None:
    """A column called `correct` may hold the right key: its values are about as common, and mostly given."""
    tally = cells.counts(sheet.labels(name), go) if sheet.levels(name, MOST_KEYS) else {}
    if go.sum() >= 20 and tally and max(tally.values()) < 0.65 * sum(tally.values()):
        keys = {_key(label): label for label in response.categories}
        if (
            0.7
            < cells.share(_respelt(sheet.labels(name), keys).codes == _respelt(response, keys).codes, go)
            < 1
        ):
            question = sheet.ask(f"{name!r} is {cells.listed(tally)}, and mostly equals the response.")
            question.offer("If it is the right key", columns={"correct_response": name, "correct": ""})
            right = cells.those(tally, names.YES) or [max(tally, key=tally.__getitem__)]
            raise question.offer(f"If {right[0]!r} means a correct response", codes={"correct": right})


def _right(sheet: Sheet, name: str, timed: Booleans) -> Booleans:
    if (right := sheet.rows(name, sheet.codes("correct"))).any():
        return right
    counts_errors = bool(words(name) & names.ERRORS)
    tally = cells.counts(sheet.labels(name), timed & ~sheet.stop)
    praise = names.RIGHT | ({"right"} if "wrong" in map(plain, tally) else set())
    known = praise | names.WRONG | names.YES | names.NO
    if "correct" in sheet.stated.codes or not all({own.casefold(), plain(own)} & known for own in tally):
        question = sheet.ask(f"which value of {name!r} is a correct response? It has {cells.listed(tally)}.")
        question.offer("If it is the commonest", codes={"correct": max(tally, key=tally.__getitem__)})
        raise question.offer("If the column is no accuracy", columns={"correct": ""})
    sheet.notes += [f"{name!r} marks errors: 0 is a correct response."] if counts_errors else []
    flags = names.NO if counts_errors else names.YES
    good = [own for own in sheet.labels(name).categories if own.casefold() in flags or plain(own) in praise]
    if (total := sum(tally.values())) >= 20 and sum(tally.get(own, 0) for own in good) < 0.25 * total:
        question = sheet.ask(f"by {name!r} most responses are wrong: it is {cells.listed(tally)}.")
        question.offer("If it means the reverse", codes={"correct": max(tally, key=tally.__getitem__)})
        if good:
            question.offer("If they are wrong", codes={"correct": good})
        raise question.offer("If the column is no accuracy", columns={"correct": ""})
    return cells.where(sheet.labels(name), good.__contains__)


def accuracy_of_choices(sheet: Sheet, accuracy: Marks, responded: Booleans) -> Marks:
    """Accuracy where it is about a choice: not without a response, and not where it means "stopped"."""
    right, failed = accuracy == 1, sheet.stop & responded
    stopping = cells.share(right, sheet.stop & ~responded) > 0.5 > cells.share(right, failed)
    if stopping or (cells.share(right, failed) < 1 - AGREEMENT and (failed & (accuracy == 0)).sum() >= 10):
        name = sheet.roles["correct"][0]
        sheet.notes.append(f"On stop trials {name!r} is the success of stopping, not of the choice.")
        return cells.only(accuracy, responded & ~sheet.stop)
    return cells.only(accuracy, responded)


def _key(label: str) -> str:
    """What a stimulus and its response have in common: `blue` and `RESPONSE_BLUE`, `s1` and `r1`."""
    return re.sub(r"^(response|resp|stimulus|stim)[ _.-]+(?=.)|^[sr](?=\d+$)", "", cells.folded(label))


def _respelt(labels: Labels, spellings: dict[str, str]) -> Labels:
    """The labels among these spellings, by their key. Any other is missing."""
    codes = {key: code for code, key in enumerate(spellings)}
    table = [codes.get(_key(label), -1) for label in labels.categories]
    return cells.categorical(cells.recoded(labels.codes, table), list(spellings.values()))


def _spellings(tally: dict[str, int]) -> dict[str, str]:
    """The commonest label of each key."""
    return {_key(label): label for label in sorted(tally, key=tally.__getitem__)}


def read_choices(sheet: Sheet, response: Labels | None, correct: Marks | None, timed: Booleans) -> Choices:
    """The first reading of the right answers that the accuracy column bears out, if there is one."""
    shown = sheet.labels(sheet.roles["stimulus"][0]) if sheet.take("stimulus") else None
    if response is None:
        return shown, None, correct
    response = cells.categorical(cells.only(response.codes, timed), response.categories)
    response = _respelt(response, _spellings(cells.counts(response)))
    for answers, column, how in _right_answers(sheet, response, correct):
        if choices := _borne_out(sheet, answers, response, correct):
            sheet.roles["stimulus"] = [column] if column else []
            sheet.notes += [f"The stimulus is {how}."] if how else []
            return choices
    return shown, response, correct


def _borne_out(sheet: Sheet, answers: Labels, response: Labels, correct: Marks | None) -> Choices | None:
    asked, tally = _spellings(cells.counts(answers)), cells.counts(response)
    given = _spellings(tally)
    strays = {label: count for label, count in tally.items() if _key(label) not in asked}
    astray = sum(strays.values()) / max(sum(tally.values()), 1)
    if not asked or astray > 0.5 or (asked.keys() - given.keys() and astray >= STRAYS):
        return None
    spellings = dict(sorted((asked if astray < STRAYS else given | asked).items()))
    stimulus, response = _respelt(answers, spellings), _respelt(response, spellings)
    known = (stimulus.codes >= 0) & (response.codes >= 0)
    matches = cells.only((stimulus.codes == response.codes).view(np.int8), known)
    if correct is not None:
        errors, agrees = known & (correct == 0), matches == correct
        if not cells.share(agrees, known & (correct >= 0)) >= AGREEMENT:
            return None
        if np.count_nonzero(errors) >= 5 and cells.share(agrees, errors) < 0.5:
            return None
        matches = np.maximum(correct, cells.only(matches, correct < 0))
    if strays and astray < STRAYS:
        sheet.notes.append(f"Stray keys keep their time, with no known choice: {cells.listed(strays)}.")
    return stimulus, response, matches


def _right_answers(sheet: Sheet, response: Labels, correct: Marks | None) -> Iterator[Reading]:
    """What the trials may have asked for, the likeliest first."""
    keys, shown = {_key(label): label for label in response.categories}, sheet.roles["stimulus"]
    if len(keys) > MOST_KEYS:
        return

    def answerable(name: str) -> float:
        tally = sheet.levels(name, MOST_KEYS)
        return sum(count for label, count in tally.items() if _key(label) in keys) / len(sheet)

    columns = sheet.take("correct_response", sheet.beside_rt("cresp")[:1] or None)
    expected = {name: _respelt(sheet.labels(name), keys) for name in columns}
    sheet.roles["correct_response"] = []
    for name in filter(answerable, shown):
        yield sheet.labels(name), name, ""
    for name, labels in expected.items():
        if answerable(name) > 0.9:
            yield labels, name, f"the right key, {name!r}"
    for name in sheet.unused() if "stimulus" not in sheet.stated.columns else ():
        named = words(name) & {"stim", "stimulus", "target", "direction"}
        likely = (named or (correct is not None and sheet.is_text(name))) and not words(name) & NO_STIMULI
        if likely and answerable(name) > 0.9:
            yield sheet.labels(name), name, ""
    rights = [own.codes == response.codes for own in expected.values()] if correct is None else [correct == 1]
    for name in [*shown, *sheet.candidates("stimulus")] if rights else ():
        if sheet.levels(name, MOST_KEYS):  # Keys are often counterbalanced, so each person has their own.
            labels = sheet.labels(name)
            cell = sheet.people.codes * np.intp(len(labels.categories) + 1)
            cell += labels.codes + 1
            own = np.full(cell.max() + 1, -1, dtype=np.int8)
            np.maximum.at(own, cell, cells.only(response.codes, rights[0] & (labels.codes >= 0)))
            labels = cells.categorical(own.take(cell), response.categories)
            yield labels, "", f"each person's right key for {name!r}"
    for name, labels in expected.items():
        yield labels, name, f"the right key, {name!r}, where the file gives one"
    if shown and correct is not None and len(keys) == 2:
        codes = cells.only(response.codes ^ (correct == 0), (correct >= 0) & (response.codes >= 0))
        how = f"worked out from response and accuracy, since {shown[0]!r} is not the right answer"
        yield cells.categorical(codes, response.categories), "", how
