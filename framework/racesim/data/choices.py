"""Responses, their accuracy, and the stimulus in the responses' own labels."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.data import cells, names
from racesim.data.cells import Floats, Mask
from racesim.data.layout import option
from racesim.data.names import matching, plain, words
from racesim.data.sheet import Sheet

AGREEMENT = 0.98
MOST_KEYS = 50
STRAYS = 0.01  # Keys that no stimulus asks for are slips if they are rarer than this.


def _beside_rt(sheet: Sheet, *endings: str) -> list[str]:
    """The columns that PsychoPy and E-Prime write beside `NAME.rt`."""
    stems = [name.rpartition(".")[0] for name in sheet.roles["rt"] if "." in name]
    return [
        name for stem in stems for ending in endings for name in matching(f"{stem}.{ending}", sheet.unused())
    ]


def find_response(sheet: Sheet, rt: Floats, stop: Mask | None) -> pd.Categorical | None:
    """The response column's labels, unless its zeros and ones turn out to mean something else."""
    siblings = _beside_rt(sheet, "keys", "resp")
    columns = sheet.take("response", siblings)
    if "response" not in sheet.stated.columns and siblings:
        columns = sheet.roles["response"] = siblings
    if not columns:
        return None
    labels = sheet.labels(columns[0])
    for other in columns[1:]:
        labels = cells.as_labels(
            pd.Series(labels).astype("string").fillna(pd.Series(sheet.labels(other)).astype("string"))
        )
    if "response" in sheet.stated.columns:
        return labels
    tally = sheet.few_labels(columns[0], 3)
    if tally and all(plain(label) in names.RIGHT | names.WRONG for label in tally):
        spelt_out = not {label.casefold() for label in tally} & (names.YES | names.NO)
        right = cells.where(labels, lambda label: plain(label) in names.RIGHT)
        stopping = (
            stop is not None and cells.share((right == np.isnan(rt))[stop]) > AGREEMENT and right[stop].any()
        )
        if (spelt_out and right.any()) or stopping:
            sheet.roles["response"] = []
            if "correct" not in sheet.stated.columns and not sheet.usual_columns("correct"):
                sheet.roles["correct"] = columns
            sheet.notes.append(f"{columns[0]!r} holds accuracy, not the key.")
            return None
    return labels


def without_response(sheet: Sheet, response: pd.Categorical, rt: Floats, stop: Mask | None) -> Mask:
    """The trials that have a time although their response column says that there was no response."""
    timed = rt > 0
    none = timed & (
        cells.where(response, lambda label: plain(label) in names.NO_RESPONSE)
        | cells.among(
            response,
            [
                code
                for code in sheet.stated.codes.get("no_response", ())
                if code and not _is_rt_code(sheet, code)
            ],
        )
    )
    unsure = [label for label in response.categories if label.casefold() in names.PERHAPS_NO_RESPONSE]
    for rows in [
        response.codes < 0,
        *(response.codes == response.categories.get_loc(label) for label in unsure),
    ]:
        rows = rows & timed
        others = timed & ~rows & ~none
        if rows.any() and others.any():
            late = np.quantile(cells.spread(rt[rows]), 0.1) > np.quantile(cells.spread(rt[others]), 0.9)
            only_stops = stop is not None and timed[stop].all() and cells.share(stop[rows]) > 0.6
            if only_stops or (late and (np.count_nonzero(rows) > 2 or rt[rows].min() >= rt[others].max())):
                none |= rows
    keys = cells.counts(response[timed]).keys() - set(unsure)
    if untimed := np.count_nonzero(cells.where(response, keys.__contains__) & ~timed):
        sheet.notes.append(f"Trials with a key but no time are read as no response: {untimed:,}.")
    if none.any():
        found = cells.listed(cells.counts(response[none])) or "empty"
        sheet.notes.append(
            f"{np.count_nonzero(none):,} trials whose {sheet.roles['response'][0]!r} is {found} have no "
            "response, in spite of their time."
        )
    return none


def _is_rt_code(sheet: Sheet, code: str) -> bool:
    """A code such as 0 that the RT column has may be an ordinary key in the response column."""
    return any((sheet.numbers(name) == cells.number(code)).any() for name in sheet.roles["rt"])


def read_accuracy(sheet: Sheet) -> Floats | None:
    """The accuracy column as 1, 0 and NaN, on all rows."""
    stated = sheet.stated_columns("correct")
    guesses = [
        *sheet.known_columns("correct"),
        *_beside_rt(sheet, "corr", "acc")[:1],
        *sheet.usual_columns("correct"),
    ]
    for name in sheet.roles.get("correct") or (guesses if stated is None else stated):
        labels = sheet.labels(name)
        codes = sheet.codes("correct")
        right = cells.among(labels, codes or ())
        if not right.any():
            known = names.RIGHT | names.WRONG | {"-999", "none"}
            unknown = [
                label
                for label in cells.counts(labels)
                if label.casefold() not in known and plain(label) not in known
            ]
            if unknown or "correct" in sheet.stated.codes:
                problem = (
                    f"Which values of {name!r} ({cells.listed(cells.counts(labels))}) are correct trials? "
                    f"Give {option('codes', 'correct', 'VALUE')}."
                )
                if (
                    stated
                    or "correct" in sheet.stated.codes
                    or (plain(name) == "correct" and sheet.holds_numbers(name))
                ):
                    raise sheet.refuse(problem)
                sheet.notes.append(f"Not used as accuracy: {name!r}. {problem}")
                continue
            right = cells.where(labels, lambda label: plain(label) in names.RIGHT and label != "-1")
        sheet.roles["correct"] = [name]
        return np.where(labels.codes < 0, np.nan, right)
    sheet.roles["correct"] = []
    return None


def accuracy_of_choices(sheet: Sheet, accuracy: Floats, responded: Mask, stop: Mask | None) -> Floats:
    """Accuracy where it is about a choice: not without a response, and not where it means "stopped"."""
    known = responded.copy()
    if stop is not None:
        failed = accuracy[stop & responded]
        stopping = cells.share(accuracy[stop & ~responded] == 1) > 0.5 and cells.share(failed == 1) < 0.5
        if stopping or (np.count_nonzero(failed == 0) >= 10 and cells.share(failed == 1) < 1 - AGREEMENT):
            known &= ~stop
            sheet.notes.append(
                f"On stop trials {sheet.roles['correct'][0]!r} is the success of stopping, not of the choice."
            )
    return np.where(known, accuracy, np.nan)


def _key(label: str) -> str:
    """What a stimulus and its response have in common: `blue` and `RESPONSE_BLUE`, `s1` and `r1`."""
    return re.sub(r"^(response|resp|stimulus|stim)[ _.-]+(?=.)|^[sr](?=\d+$)", "", cells.folded(label))


def read_choices(
    sheet: Sheet,
    response: pd.Categorical | None,
    correct: Floats | None,
    responded: Mask,
    people: pd.Categorical,
) -> dict[str, pd.Categorical | Floats | None]:
    """`stimulus`, `response` and `correct`. A response is right if it has the stimulus's label."""
    sheet.take("correct_response", _beside_rt(sheet, "cresp")[:1])
    shown = sheet.labels(sheet.roles["stimulus"][0]) if sheet.take("stimulus") else None
    if response is None:
        sheet.roles["correct_response"] = []
        return {"stimulus": shown, "correct": correct}
    response = pd.Categorical.from_codes(
        np.where(responded, response.codes, -1), dtype=response.dtype, validate=False
    )
    tally = cells.counts(response)
    spellings: dict[str, str] = {}
    for label in sorted(tally, key=tally.__getitem__, reverse=True):
        spellings.setdefault(_key(label), label)
    response = cells.relabelled(response.codes, [spellings.get(_key(label)) for label in response.categories])
    if len(spellings) <= MOST_KEYS:
        for source, asked, remark in _right_answers(sheet, response, correct, people):
            codes, answers = asked.codes, response.codes
            positions = {_key(label): code for code, label in enumerate(asked.categories)}
            answers = np.array(
                [*(positions.get(_key(label), -1) for label in response.categories), -1], codes.dtype
            )[answers]
            strays = (answers < 0) & (response.codes >= 0)
            compared = (codes >= 0) & (response.codes >= 0)
            matches = answers == codes
            astray = cells.share(strays[compared])
            unanswered = set(map(_key, cells.counts(asked))) - spellings.keys()
            if not compared.any() or astray > 0.5 or (unanswered and astray > STRAYS):
                continue
            if correct is not None:
                checked = compared & ~np.isnan(correct)
                if np.count_nonzero(checked & (matches != correct)) > (1 - AGREEMENT) * np.count_nonzero(
                    checked
                ):
                    continue
            return _matched(sheet, source, remark, asked, response, strays, compared, matches, correct)
    sheet.roles["correct_response"] = []
    if shown is not None and correct is None:
        sheet.notes.append(
            "Accuracy is unknown: responses and stimuli have different labels. Give "
            f"{option('columns', 'correct', 'NAME')} or {option('columns', 'correct_response', 'NAME')}."
        )
    return {"stimulus": shown, "response": response, "correct": correct}


def _matched(
    sheet: Sheet,
    source: str | None,
    remark: str,
    asked: pd.Categorical,
    response: pd.Categorical,
    strays: Mask,
    compared: Mask,
    matches: Mask,
    correct: Floats | None,
) -> dict[str, pd.Categorical | Floats | None]:
    sheet.roles["stimulus"], sheet.roles["correct_response"] = [source] if source else [], []
    if remark:
        sheet.notes.append(remark)
    spelling: dict[str, str | None] = {_key(label): label for label in asked.categories}
    if strays.any() and cells.share(strays[response.codes >= 0]) < STRAYS:
        found = cells.counts(response[strays])
        spelling |= dict.fromkeys(map(_key, found))
        compared = compared & ~strays
        sheet.notes.append(
            f"{sum(found.values()):,} stray responses ({cells.listed(found)}) keep their time; their choice "
            "is unknown."
        )
    accuracy = np.where(compared, matches, np.nan)
    response = cells.relabelled(
        response.codes, [spelling.get(_key(label), label) for label in response.categories]
    )
    labels = sorted(
        {*cells.counts(asked), *cells.counts(response)}
    )  # shared, so that the two can be compared
    return {
        "stimulus": asked.set_categories(labels),
        "response": response.set_categories(labels),
        "correct": accuracy if correct is None else np.where(np.isnan(correct), accuracy, correct),
    }


def _right_answers(
    sheet: Sheet, response: pd.Categorical, correct: Floats | None, people: pd.Categorical
) -> Iterator[tuple[str | None, pd.Categorical, str]]:
    """What the right answer to each trial may be, the likeliest first: its column, its labels and a note."""
    keys = {_key(label): label for label in response.categories}

    def in_keys(name: str) -> pd.Categorical:
        labels = sheet.labels(name)
        spelt = [keys.get(_key(label)) for label in labels.categories]
        return cells.relabelled(labels.codes, spelt)

    def answerable(name: str) -> bool:
        tally = sheet.few_labels(name, MOST_KEYS)
        return sum(count for label, count in tally.items() if _key(label) in keys) > 0.9 * len(sheet)

    shown, expected = sheet.roles["stimulus"], sheet.roles["correct_response"]
    for name in shown:
        if set(map(_key, sheet.few_labels(name, MOST_KEYS))) & keys.keys():
            yield name, sheet.labels(name), ""
    for name in expected:
        if answerable(name):
            yield name, in_keys(name), f"The stimulus is the right key, {name!r}."
    for name in sheet.unused() if "stimulus" not in sheet.stated.columns else ():
        trusted = words(name) & {"stim", "stimulus", "target", "direction"} and not words(name) & {
            "prev",
            "previous",
            "last",
        }
        if (
            (trusted or (correct is not None and sheet.frame[name].dtype.kind == "O"))
            and answerable(name)
            and not words(name) & {"response", "resp", "key"}
        ):
            yield name, sheet.labels(name), f"The stimulus is {name!r}."
    right = None if correct is None else correct == 1
    for name in expected:
        asked = in_keys(name)
        right = (
            (asked.codes >= 0) & (asked.set_categories(response.categories).codes == response.codes)
            if right is None
            else right
        )
    for name in [*shown, *sheet.usual_columns("stimulus")]:
        if right is not None and sheet.few_labels(name, MOST_KEYS):
            codes = _key_for_each_stimulus(sheet.labels(name), response, right, people)
            yield (
                None,
                cells.relabelled(codes, list(response.categories)),
                f"The stimulus is each person's right key for {name!r}.",
            )
    for name in expected:
        yield name, in_keys(name), f"The stimulus is the right key, {name!r}, where the file gives one."
    if shown and correct is not None and len(keys) == 2:
        codes = np.where(
            np.isnan(correct) | (response.codes < 0),
            -1,
            np.where(correct == 1, response.codes, 1 - response.codes),
        )
        remark = f"{shown[0]!r} is not the right answer, so that is worked out from response and accuracy."
        yield None, cells.relabelled(codes, list(response.categories)), remark


def _key_for_each_stimulus(
    shown: pd.Categorical, response: pd.Categorical, right: Mask, people: pd.Categorical
) -> NDArray[np.integer]:
    """The key with which each person answered each stimulus rightly. Keys are often counterbalanced."""
    cell = people.codes.astype(np.int64) * (len(shown.categories) + 1) + shown.codes + 1
    keys = np.full(cell.max() + 1, -1)
    known = right & (shown.codes >= 0) & (response.codes >= 0)
    keys[cell[known]] = response.codes[known]
    return keys[cell]
