"""Stimulus and response in the same labels, so that a response is right if it has the stimulus's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from racesim.arrays import Booleans
from racesim.io import cells
from racesim.io.cells import Marks
from racesim.io.layout import option
from racesim.io.names import words
from racesim.io.responses import AGREEMENT
from racesim.io.sheet import Sheet

MOST_KEYS = 50
STRAYS = 0.01  # Keys that no stimulus asks for are slips if they are rarer than this.
STIMULUS_WORDS = {"stim", "stimulus", "target", "direction"}
OTHER_WORDS = {"response", "resp", "key", "prev", "previous", "last"}


class Choices(NamedTuple):
    stimulus: pd.Categorical | None
    response: pd.Categorical | None
    correct: Marks | None


class RightAnswers(NamedTuple):
    """A reading of what each trial asked for. `column` is None where it is worked out."""

    labels: pd.Categorical
    column: str | None
    note: str


def _key(label: str) -> str:
    """What a stimulus and its response have in common: `blue` and `RESPONSE_BLUE`, `s1` and `r1`."""
    return re.sub(r"^(response|resp|stimulus|stim)[ _.-]+(?=.)|^[sr](?=\d+$)", "", cells.folded(label))


def _respelt(labels: pd.Categorical, spellings: dict[str, str]) -> pd.Categorical:
    """The labels among these spellings, by their key. Any other is missing."""
    codes = {key: code for code, key in enumerate(spellings)}
    table = [codes.get(_key(label), -1) for label in labels.categories]
    return cells.categorical(cells.recoded(labels.codes, table), list(spellings.values()))


def _spellings(tally: dict[str, int]) -> dict[str, str]:
    """The commonest label of each key."""
    return {_key(label): label for label in sorted(tally, key=tally.__getitem__)}


def read_choices(
    sheet: Sheet,
    response: pd.Categorical | None,
    correct: Marks | None,
    responded: Booleans,
    people: pd.Categorical,
) -> Choices:
    """The first reading of the right answers that the accuracy column bears out, if there is one."""
    shown = sheet.labels(sheet.roles["stimulus"][0]) if sheet.take("stimulus") else None
    if response is None:
        return Choices(shown, None, correct)
    response = cells.categorical(cells.only(response.codes, responded), response.categories)
    response = _respelt(response, _spellings(cells.counts(response)))
    for answers in (
        _right_answers(sheet, response, correct, people) if len(response.categories) <= MOST_KEYS else ()
    ):
        if choices := _borne_out(sheet, answers, response, correct):
            return choices
    if shown is not None and correct is None:
        sheet.notes.append(
            "Accuracy is unknown: responses and stimuli have different labels. Give "
            f"{option('columns', 'correct', 'NAME')} or {option('columns', 'correct_response', 'NAME')}."
        )
    return Choices(shown, response, correct)


def _borne_out(
    sheet: Sheet, answers: RightAnswers, response: pd.Categorical, correct: Marks | None
) -> Choices | None:
    asked, tally = _spellings(cells.counts(answers.labels)), cells.counts(response)
    given = _spellings(tally)
    strays = {label: count for label, count in tally.items() if _key(label) not in asked}
    astray = sum(strays.values()) / max(sum(tally.values()), 1)
    if not asked or astray > 0.5 or (asked.keys() - given.keys() and astray >= STRAYS):
        return None
    spellings = dict(sorted((asked if astray < STRAYS else given | asked).items()))
    stimulus, response = _respelt(answers.labels, spellings), _respelt(response, spellings)
    matches = cells.only(
        (stimulus.codes == response.codes).view(np.int8), (stimulus.codes >= 0) & (response.codes >= 0)
    )
    if correct is not None:
        errors, agrees = (matches >= 0) & (correct == 0), matches == correct
        if not cells.share(agrees, (matches >= 0) & (correct >= 0)) >= AGREEMENT:
            return None
        if np.count_nonzero(errors) >= 5 and cells.share(agrees, errors) < 0.5:
            return None
        matches = np.maximum(correct, cells.only(matches, correct < 0))
    sheet.roles["stimulus"] = [answers.column] if answers.column else []
    if answers.note:
        sheet.notes.append(answers.note)
    if strays and astray < STRAYS:
        count = sum(strays.values())
        sheet.notes.append(
            f"Stray keys ({cells.listed(strays)}) keep their time, with no known choice: {count:,}."
        )
    return Choices(stimulus, response, matches)


def _right_answers(
    sheet: Sheet, response: pd.Categorical, correct: Marks | None, people: pd.Categorical
) -> Iterator[RightAnswers]:
    """What the trials may have asked for, the likeliest first."""
    keys = {_key(label): label for label in response.categories}

    def answerable(name: str) -> float:
        tally = sheet.few_labels(name, MOST_KEYS)
        return sum(count for label, count in tally.items() if _key(label) in keys) / len(sheet)

    shown = sheet.roles["stimulus"]
    expected = {
        name: _respelt(sheet.labels(name), keys)
        for name in sheet.take("correct_response", sheet.beside_rt("cresp"))
    }
    sheet.roles["correct_response"] = []
    for name in filter(answerable, shown):
        yield RightAnswers(sheet.labels(name), name, "")
    for name, labels in expected.items():
        if answerable(name) > 0.9:
            yield RightAnswers(labels, name, f"The stimulus is the right key, {name!r}.")
    for name in sheet.unused() if "stimulus" not in sheet.stated.columns else ():
        checkable = correct is not None and sheet.frame[name].dtype.kind == "O"
        if (
            (checkable or words(name) & STIMULUS_WORDS)
            and not words(name) & OTHER_WORDS
            and answerable(name) > 0.9
        ):
            yield RightAnswers(sheet.labels(name), name, f"The stimulus is {name!r}.")
    rights = (
        [labels.codes == response.codes for labels in expected.values()]
        if correct is None
        else [correct == 1]
    )
    for name in [*shown, *sheet.usual_columns("stimulus")] if rights else ():
        if sheet.few_labels(name, MOST_KEYS):
            labels = _key_for_each_stimulus(sheet.labels(name), response, rights[0], people)
            yield RightAnswers(labels, None, f"The stimulus is each person's right key for {name!r}.")
    for name, labels in expected.items():
        yield RightAnswers(
            labels, name, f"The stimulus is the right key, {name!r}, where the file gives one."
        )
    if shown and correct is not None and len(keys) == 2:
        codes = cells.only(response.codes ^ (correct == 0), (correct >= 0) & (response.codes >= 0))
        note = f"{shown[0]!r} is not the right answer, so that is worked out from response and accuracy."
        yield RightAnswers(cells.categorical(codes, response.categories), None, note)


def _key_for_each_stimulus(
    shown: pd.Categorical, response: pd.Categorical, right: Booleans, people: pd.Categorical
) -> pd.Categorical:
    """The key with which each person answered each stimulus rightly. Keys are often counterbalanced."""
    cell = people.codes * np.intp(len(shown.categories) + 1)
    cell += shown.codes + 1
    keys = np.full(cell.max() + 1, -1, dtype=np.int8)
    np.maximum.at(keys, cell, cells.only(response.codes, right & (shown.codes >= 0)))
    return cells.categorical(keys.take(cell), response.categories)
