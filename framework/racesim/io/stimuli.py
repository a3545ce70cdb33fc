"""Stimulus and response in the same labels, so that a response is right if it has the stimulus's."""

import re
from collections.abc import Iterator

import numpy as np

from racesim.arrays import Booleans
from racesim.io import cells
from racesim.io.cells import Labels, Marks
from racesim.io.choices import AGREEMENT
from racesim.io.names import words
from racesim.io.sheet import Sheet

MOST_KEYS = 50
STRAYS = 0.01  # Keys that no stimulus asks for are slips if they are rarer than this.
Choices = tuple[Labels | None, Labels | None, Marks | None]  # stimulus, response, accuracy
Reading = tuple[Labels, str, str]  # the right answers, their column if any, and how they were found
NO_STIMULI = {"response", "resp", "key", "keys", "prev", "previous", "last"}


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
