"""Each person's trials in the order in which they ran. Every repeat of a trial number must be explained."""

import re

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Integers
from racesim.io import cells, names
from racesim.io.cells import Codes
from racesim.io.layout import Question
from racesim.io.sheet import EVIDENCE, Sheet

OCCASIONS = ("baseline", "pre", "pretest", "before", "mid", "post", "posttest", "after", "retest", "followup")
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")
CLOCK_WORDS = {"order", "onset", "timestamp", "clock"}
DATE = re.compile(r"\d\d?([./-])\d\d?\1\d\d")


def ranks(labels: pd.Categorical, people: Codes) -> Codes:
    """Sessions or blocks by their numbers, or else as they come for each person."""
    spelt = labels.categories.tolist()
    for series in (OCCASIONS, ORDINALS):
        if set(map(names.plain, spelt)) <= set(series):
            return cells.recoded(labels.codes, [series.index(names.plain(label)) for label in spelt])
    if len({re.sub(r"-?\d+", "", label) for label in spelt}) == 1:
        numbers = [tuple(map(int, re.findall(r"^-?\d+|\d+", label))) for label in spelt]
        if numbers := _year_first(numbers) if all(map(DATE.match, spelt)) else numbers:
            return cells.recoded(labels.codes, pd.factorize(pd.Series(numbers), sort=True)[0])
    return pd.factorize(people * np.intp(len(spelt) + 1) + labels.codes)[0]


def _year_first(dates: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Dates such as 28/01/2020 in a form that sorts. Nothing if day and month cannot be told apart."""
    days = [place for place in (0, 1) if any(date[place] > 12 for date in dates)]
    return (
        [(date[2], date[1 - days[0]], date[days[0]], *date[3:]) for date in dates] if len(days) == 1 else []
    )


def is_tidy(*keys: Codes) -> bool:
    """Whether the last key rises through each combination of the others, whose rows lie together."""
    *parts, trial = keys
    starts = cells.changes(*parts)
    rising = (starts[1:] | (trial[1:] > trial[:-1])).all()
    return bool(rising) and not cells.repeats(*(part[starts] for part in parts)).any()


def numbering(parts: list[Codes], trial: Codes, least: int = 1) -> list[Codes] | None:
    """The fewest keys that tell all trials apart: the person, perhaps session and block, and their number."""
    for keys in ([*parts[:count], trial] for count in range(least, len(parts) + 1)):
        may_do = not cells.repeats(*(key[:EVIDENCE] for key in keys)).any()
        if may_do and (is_tidy(*keys) or not cells.repeats(*keys).any()):
            return keys
    return None


def sorting(*keys: Codes) -> Integers | None:
    """The rows in the order of these keys, or None if they are in it."""
    behind = keys[-1][1:] < keys[-1][:-1]
    for key in keys[-2::-1]:
        behind = (key[1:] < key[:-1]) | (behind & (key[1:] == key[:-1]))
    return np.lexsort(keys[::-1]) if behind.any() else None


def put_in_order(sheet: Sheet) -> None:
    sheet.people = cells.by_appearance(sheet.people)
    sessions = [*sheet.roles["session"], *({"run"} & set(sheet.paths))]
    blocks = [name for name in sheet.find("run") + sheet.roles["block"] if name not in sessions]
    parts = [sheet.people.codes]
    parts += [ranks(sheet.labels(name), parts[0]) for name in sessions + blocks]
    outer, clocks = parts[: 1 + len(sessions)], sheet.logged("clocks")
    # Trial numbers in a loop come from its list of conditions. A clock starts again in each session.
    counters = clocks + ([] if sheet.logged("loops") else sheet.roles["trial"] + sheet.candidates("trial"))
    counters = [name for name in counters if sheet.holds_numbers(name) and sheet.filled(name).all()]
    for counter in counters if "row-order" not in sheet.stated.accept else ():
        trial = sheet.frame[counter].to_numpy() if sheet.is_whole(counter) else sheet.numbers(counter)
        if keys := numbering(parts, trial, len(outer) if counter in clocks else 1):
            break
    else:
        counter, keys = "", outer
    if counter in ("", *clocks):
        _ask_about_shared_ids(sheet, parts)
    if not counter and "row-order" not in sheet.stated.accept:
        if counters and not _starts_again_in_parts(sheet, parts, counters[-1]):
            repeated = cells.repeats(*parts, sheet.numbers(counters[-1]))
            if not np.array_equal(repeated, sheet.frame.duplicated()):
                raise _repeats_question(sheet, parts, counters[-1], repeated)
            sheet.leave_out(repeated, "that repeat an earlier row in every column")
            return put_in_order(sheet)
        _ask_about_sorted_times(sheet)
        _ask_about_sorted_conditions(sheet, parts)
    order, vouched = sorting(*keys), "block-order" in sheet.stated.accept
    if order is not None and sorting(*outer) is None and is_tidy(*keys) and not vouched:
        question = sheet.ask(f"the blocks of {blocks[-1]!r} do not follow their numbers.")
        question.offer("If they ran as the rows stand", accept="row-order")
        raise question.offer("If they ran by their numbers", accept="block-order")
    if order is not None and counter not in ("", *clocks) and "trial" not in sheet.stated.columns:
        _ask_about_other_clocks(sheet, parts, counter)
    for name in set(filter(sheet.holds_numbers, sheet.roles["trial"])) - {counter}:
        own = [key if order is None else key[order] for key in numbering(parts, sheet.numbers(name)) or ()]
        if own and not is_tidy(*own):  # Numbers against the order are labels, and must not sort it later.
            sheet.roles["trial"] = []
    if order is not None:
        sheet.notes.append(f"The rows are put in order, by participant and {counter or 'session'!r}.")
        sheet.select(order)
    return None


def _ask_about_other_clocks(sheet: Sheet, parts: list[Codes], counter: str) -> None:
    """A trial's number may be its place in a list that was shuffled."""
    for name in [name for name in sheet.unused() if names.words(name) & CLOCK_WORDS]:
        rises = sheet.holds_numbers(name) and is_tidy(*parts, sheet.numbers(name))
        if rises and not is_tidy(*parts, sheet.numbers(counter)):
            question = sheet.ask(f"the rows follow {name!r}, and not the trial numbers in {counter!r}.")
            question.offer(f"If they ran in the order of {name!r}", columns={"trial": name})
            raise question.offer(f"If in that of {counter!r}", columns={"trial": counter})


def _starts_again_in_parts(sheet: Sheet, parts: list[Codes], counter: str) -> bool:
    """Whether the numbers start again just where further columns say that another part begins."""
    others = [name for name in sheet.unused() if names.marks(name) or names.words(name) & names.FACTORS]
    others = [name for name in others if len(sheet.levels(name, 200)) > 1 and sheet.in_runs(name)]
    return is_tidy(*parts, *(sheet.labels(name).codes for name in others), sheet.numbers(counter))


def _ask_about_shared_ids(sheet: Sheet, parts: list[Codes]) -> None:
    starts = cells.changes(sheet.files, *parts)
    heads = [key[starts] for key in (sheet.files, *parts)]
    if (shared := cells.repeats(*heads[1:]) & ~cells.repeats(*heads)).any():
        who = sheet.people[starts][shared][0]
        files = cells.listed(sheet.tally("file", np.asarray(sheet.people == who)), 4)
        question = sheet.ask(f"participant {who!r} is in {files}, with trial numbers that repeat or none.")
        if own := sheet.roles["participant"]:
            question.offer("If these are different people", columns={"participant": [*own, "file_name"]})
        raise question.offer("If they are one person's sessions, in this order", columns={"session": "file"})


def _repeats_question(sheet: Sheet, parts: list[Codes], counter: str, repeated: Booleans) -> Question:
    who = cells.listed(cells.counts(sheet.people, repeated), 5)
    question = sheet.ask(f"the trial numbers in {counter!r} repeat for {who}.", repeated)
    for name in [name for name in sheet.unused() if len(sheet.levels(name, 200)) > 1]:
        if not cells.repeats(*parts, sheet.labels(name).codes, sheet.numbers(counter)).any():
            tally, question.likely = sheet.tally(name, sheet.timed()), False
            people = {"participant": [*sheet.roles["participant"], name]}
            question.offer(f"If {name!r} ({cells.listed(tally, 4)}) tells people apart", columns=people)
            question.offer("If it tells sessions apart", columns={"session": name})
            question.offer("If it tells a trial's rows apart", keep={name: max(tally, key=tally.__getitem__)})
            break
    return question.offer("If no two people share an id, and the rows are in order", accept="row-order")


def _ask_about_sorted_times(sheet: Sheet) -> None:
    times = sheet.times(name := sheet.roles["rt"][0], "no_response")[:EVIDENCE]
    steps = np.diff(times[times > 0])
    if np.count_nonzero(steps) >= 20 and not 0.1 < cells.share(steps > 0, steps != 0) < 0.9:
        question = sheet.ask(f"the rows are sorted by {name!r}. `--column trial=NAME` restores their order.")
        raise question.offer("If nothing that you fit depends on the order", accept="row-order")


def _ask_about_sorted_conditions(sheet: Sheet, parts: list[Codes]) -> None:
    """Rows that are sorted by a factor show by a number that rises within each level, and never repeats."""
    numbers = [name for name in sheet.unused() if not sheet.is_text(name) and not sheet.levels(name, 15)]
    factors = [name for name in sheet.roles["signal"] + sheet.unused() if len(sheet.levels(name, 12)) > 1]
    for factor in filter(sheet.in_runs, factors):
        for name in numbers:
            values = sheet.numbers(name)
            within = is_tidy(*parts, sheet.labels(factor).codes, values)
            if within and not is_tidy(*parts, values) and not cells.repeats(*parts, values).any():
                question = sheet.ask(f"the rows seem to be sorted by {factor!r}, and then by {name!r}.")
                question.offer(f"If {name!r} gives the order in which they ran", columns={"trial": name})
                raise question.offer("If they ran as they stand", accept="row-order")
        if factor in sheet.roles["signal"]:
            sheet.notes.append(
                f"The rows are sorted by {factor!r}, so the order in which they ran is unknown."
            )
