"""From a lab's files to the trial table."""

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from racesim.errors import InputError, unknown_name
from racesim.io import cells, choices, delays, formats, order, rows, signals, timeouts, times
from racesim.io.layout import ROLES, Layout, Question, stated_layout
from racesim.io.participants import find_participant_column, identifiers, read_participants
from racesim.io.sheet import EVIDENCE, NoTrialsError, Sheet
from racesim.io.sources import find_files, is_numbered, load_sheets, which_files
from racesim.trials import COLUMNS, KIND, LEADING_COLUMNS, TRAILING_COLUMNS

Source = str | os.PathLike[str]
MOST_NOTES = 25


def read_trials(
    source: Source | Iterable[Source] | pd.DataFrame,
    *,
    layout: Source | None = None,
    columns: Mapping[str, Any] | None = None,
    units: Mapping[str, str] | None = None,
    codes: Mapping[str, Any] | None = None,
    keep: Mapping[str, Any] | None = None,
    drop: Mapping[str, Any] | None = None,
    header: Iterable[str] | None = None,
    accept: str | Iterable[str] | None = None,
    deadline: float | None = None,
    ssd_logged: str | None = None,
    participant_pattern: str | None = None,
    table: str | None = None,
    encoding: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Read trials into racesim's own columns, in seconds, each person's in the order in which they ran.

    source: a file (delimited text, gzipped or not, xlsx, Parquet, RData, RDS, SPSS, Stata, E-Prime's log), a
        pattern such as "raw/*.csv", a folder (BIDS too), a list of those, or a DataFrame.
    layout: a TOML file that holds any of the options below, apart from `quiet`.
    columns: role to column name, such as {"rt": "latency"}. "" says that no column has the role.
    units: "s", "ms" or "us" for "rt", "ssd" and "deadline"; for the first two also "mixed" or "60Hz".
    codes: the values that mean "stop", "go", "no_response", "no_ssd" and "correct".
    keep, drop: column to the values of the rows to read, or to leave out.
    header: the columns' names, for files that have none. They are otherwise called "1", "2" and so on.
    accept: findings that you vouch for, as a question names them, such as "row-order".
    deadline: in seconds. A time at or past it is no response.
    ssd_logged: "before" or "after" the staircase moved.
    participant_pattern: a regular expression that finds the participant in each file's path.
    table: the sheet of a workbook, or the object of an RData file.
    encoding: of text files; UTF-8 unless given.
    quiet: do not print what was understood. It is in the result's `attrs["reading"]` either way.

    Only what a file leaves open needs stating: there `InputError` asks, and names the answers.
    """
    options = {key: value for key, value in locals().items() if key not in ("source", "layout", "quiet")}
    stated, notes = stated_layout(layout, options), list[str]()
    if isinstance(source, pd.DataFrame):
        if source.empty:
            raise InputError("The table has no rows.")
        paths = pd.DataFrame({"file": ["The table"], "file_name": "1"})
        frame = formats.from_frame(source).to_pandas()
        sheets = [Sheet(frame, paths, np.zeros(len(frame), np.int8), stated)]
    else:
        files = find_files([source] if isinstance(source, str | os.PathLike) else source, notes)
        sheets = load_sheets(files, stated, notes)
    read = _read_sheets(sheets, stated, notes)
    trials = _joined(read, stated) if len(read) > 1 else next(iter(read.values()))
    trials.attrs["reading"] = _summary(trials, list(read), notes)
    if not quiet:
        print(trials.attrs["reading"], file=sys.stderr)
    return trials


def _read_sheets(sheets: list[Sheet], stated: Layout, notes: list[str]) -> dict[Sheet, pd.DataFrame]:
    """Each sheet is read, or asked about, or named as left out."""
    for sheet in sheets:
        rows.name_loops(sheet)
    for given in [*(name for columns in stated.columns.values() for name in columns), *stated.drop]:
        if given and not any(sheet.find(given) for sheet in sheets):
            raise unknown_name("column", given, max(sheets, key=len).frame, sheets[0].name)
    timed = [sheet for sheet in sheets if stated.rt_among(sheet.frame)]
    tasks = Counter(chain(*(own.paths.get("task", ()) for own in timed if stated.rt_among(own.columns))))
    if len(tasks) > 1 and "task" not in stated.keep:
        question = timed[0].ask(f"the files are of several tasks: {cells.listed(tasks, 20)}.", likely=False)
        for task in tasks:
            question.offer(f"To read {task!r}", keep={"task": task})
        raise question
    if not timed:
        raise _unknown_layout(max(sheets, key=len))
    for sheet in [sheet for sheet in sheets if sheet not in timed]:
        alike = any(sheet.frame.shape[1] == other.frame.shape[1] and len(sheet) > 20 for other in timed)
        if not tasks and (alike or is_numbered(sheet.frame)):
            raise _unknown_layout(sheet).offer("To leave it out", drop={"file": list(sheet.paths["file"])})
        notes.append(f"Left out, for having no response times: {sheet.name}.")
    for sheet in timed:
        find_participant_column(sheet)
    _ask_about_summaries(timed, stated)
    read, paths, errors = {}, pd.concat([sheet.paths for sheet in timed]), []
    for sheet in timed:
        try:
            _select_trials(sheet, paths)
            read[sheet] = _interpret(sheet)
        except NoTrialsError as error:
            errors.append(str(error))
    if not read:
        raise InputError(errors[0])
    notes += [f"Left out {error}" for error in errors]
    _ask_about_other_tasks(list(read), stated)
    return read


def _ask_about_summaries(sheets: list[Sheet], stated: Layout) -> None:
    """A table of results has response times too, but only a few for each person."""
    if len(sheets) > 1 and "all-files" not in stated.accept:
        sizes = {sheet: len(sheet) / max(len(pd.unique(identifiers(sheet).codes)), 1) for sheet in sheets}
        for sheet in [sheet for sheet in sheets if sizes[sheet] <= min(6, 0.1 * max(sizes.values()))]:
            finding = f"this looks like a summary, with {len(sheet):,} rows in all."
            raise which_files(list(sheet.paths["file"]), finding, stated)


def _ask_about_other_tasks(sheets: list[Sheet], stated: Layout) -> None:
    """A person's file without stop trials would add its go trials to those of the stop-signal task."""
    if "all-files" in stated.accept or sum(len(sheet.paths) for sheet in sheets) < 2:
        return
    stopping, files = {who for own in sheets for who in cells.counts(own.people, own.stop)}, list[str]()
    for sheet in sheets if stopping else ():
        theirs = sheet.tally("file", cells.where(sheet.people, stopping.__contains__))
        stops = sheet.tally("file", sheet.stop)
        files += [file for file, count in theirs.items() if count >= 20 and file not in stops]
    if files:
        raise which_files(
            files, "there are no stop trials, as there are in the same people's other files.", stated
        )


def _unknown_layout(sheet: Sheet) -> Question:
    """Offers as response times the column with the most different numbers that do not just rise."""
    problem = "no column is named like a response time ('rt')"
    if is_numbered(sheet.frame):
        problem = "there is no header. `--header NAME,NAME,...` names all columns in their order"
    first = ", ".join(f"{name!r} ({sheet.frame[name].iloc[0]!s:.20})" for name in sheet.columns[:60])
    roles = f"`--column ROLE=NAME` gives a column its role: {', '.join(ROLES)}."
    question = sheet.ask(f"{problem}. The columns, with their first values, are {first}. {roles}")
    numbers = {name: sheet.numbers(name)[:EVIDENCE] for name in filter(sheet.holds_numbers, sheet.columns)}
    if falling := [name for name, values in numbers.items() if cells.share(np.diff(values) < 0) > 0.1]:
        sheet.roles["rt"] = [max(falling, key=lambda name: len(np.unique(numbers[name])))]
        found = dict(zip(("rt", "ssd"), sheet.roles["rt"] + signals.possible_delays(sheet), strict=False))
        question.offer("If " + " and ".join(f"{found[role]!r} is {role}" for role in found), columns=found)
    return question


def _select_trials(sheet: Sheet, paths: pd.DataFrame) -> None:
    """Leave out the rows that are no trials, and find the others' participant, kind and order."""
    rows.leave_out_filler(sheet)
    rows.keep_first_responses(sheet)
    rows.leave_out_as_stated(sheet)
    rows.leave_out_practice(sheet)
    times.find_rt_columns(sheet)
    signals.find_signal_column(sheet)
    if not sheet.roles["signal"]:
        signals.find_stop_trials_by_delay(sheet)
    if not sheet.roles["signal"] or sheet.logged("loops"):
        rows.leave_out_other_events(sheet)
    if sheet.stop.any():
        signals.leave_out_other_signals(sheet)
    sheet.take("session", sheet.candidates("session")[:1] or sheet.find("session"))
    sheet.take("block")
    sheet.take("trial")
    rows.ask_about_parts(sheet)
    rows.ask_about_unnumbered(sheet)
    sheet.people = read_participants(sheet, paths)
    order.put_in_order(sheet)
    rows.ask_about_withheld(sheet)


def _interpret(sheet: Sheet) -> pd.DataFrame:
    rt, early = times.read_rt(sheet)
    if "other-times" not in sheet.stated.accept:
        times.ask_about_other_times(sheet, rt)
    response = choices.find_response(sheet, rt > 0)
    if response is not None:
        rt = choices.without_unanswered(sheet, response, rt)
    accuracy = choices.read_accuracy(sheet, response, rt > 0)
    deadline = timeouts.read_deadline(sheet)
    rt = timeouts.without_timeouts(sheet, rt, deadline, accuracy)
    timed = rt > 0
    correct = None if accuracy is None else choices.accuracy_of_choices(sheet, accuracy, timed)
    stimulus, response, correct = choices.read_choices(sheet, response, correct, timed)
    ssd = delays.read_ssd(sheet, rt, timed | early) if sheet.stop.any() else None
    table = {"participant": sheet.people, "stimulus": stimulus, "response": response, "rt": rt, "ssd": ssd}
    table["deadline"] = deadline
    if correct is not None:
        table["correct"] = correct.astype(np.float64)
        table["correct"][np.flatnonzero(correct < 0)] = np.nan
    trials = _in_order({name: own for name, own in table.items() if own is not None} | _others(sheet))
    lost = early if ssd is None else early | (sheet.stop & np.isnan(ssd))
    sheet.leave_out(early, "with a negative response time, a response before the stimulus")
    sheet.leave_out(lost[~early] if early.any() else lost, "of stop trials without a delay")
    if lost.any():
        trials = trials[~lost].reset_index(drop=True)
        trials["participant"] = cells.by_appearance(trials["participant"].array)
    for name in sheet.roles["signal"]:
        for kind, own in [("stop", sheet.stop), ("go", ~sheet.stop)]:
            sheet.account[f"Kept # as {kind} trials", name].update(sheet.tally(name, own))
    return trials


def _others(sheet: Sheet) -> dict[str, Any]:
    """Block, trial, what the path says, and the columns without a role, such as factors."""
    others = {role: _tidy(sheet, name) for role in ("block", "trial") for name in sheet.roles[role]}
    for name in sheet.unused():
        others[f"file_{name}" if name.casefold() in (*COLUMNS, KIND) else name] = _tidy(sheet, name)
    for name in set(sheet.roles["session"]) - set(sheet.frame):
        others["session"] = sheet.labels(name)
    for name in sorted({"task", "run"} & set(sheet.paths) - set(sheet.frame)):
        others["block" if name == "run" and "block" not in others else name] = sheet.labels(name)
    return others


def _tidy(sheet: Sheet, name: str) -> Any:
    if name in sheet.frame and not isinstance((column := sheet.frame[name]).dtype, pd.CategoricalDtype):
        counts = column.dtype.kind == "f" and name not in sheet.unused()
        return (pd.to_numeric(column, downcast="integer") if counts else column).array
    tally, labels = sheet.tally(name), sheet.labels(name)
    is_text = any(re.match(r"0\d", label) or cells.number(label) is None for label in tally)
    if not is_text and sheet.holds_numbers(name):
        return pd.to_numeric(sheet.numbers(name), downcast="integer")
    return cells.relabelled(labels.codes, [label if label in tally else None for label in labels.categories])


def _in_order(columns: Mapping[str, Any]) -> pd.DataFrame:
    names = [*LEADING_COLUMNS, *(name for name in columns if name not in COLUMNS), *TRAILING_COLUMNS]
    return pd.DataFrame({name: columns[name] for name in names if name in columns}, copy=False)


def _joined(read: dict[Sheet, pd.DataFrame], stated: Layout) -> pd.DataFrame:
    """Files with different headers as one table. A person may be in several of them."""
    paths = pd.concat([sheet.paths for sheet in read]).sort_index()
    files = paths.index.get_indexer(np.concatenate([sheet.paths.index[sheet.files] for sheet in read]))
    trials = pd.concat(read.values(), ignore_index=True).iloc[np.argsort(files, kind="stable")]
    for name in trials:
        if trials[name].dtype.kind == "O":
            trials[name] = (cells.as_names if name == "participant" else cells.as_labels)(trials[name])
    if {"stimulus", "response"} <= set(trials):
        labels = sorted({*trials["stimulus"].array.categories, *trials["response"].array.categories})
        trials = trials.astype(dict.fromkeys(("stimulus", "response"), pd.CategoricalDtype(labels)))
    whole = Sheet(trials.reset_index(drop=True), paths, np.sort(files), stated)
    whole.people = trials["participant"].array
    if len(whole.people.categories) < sum(own["participant"].nunique() for own in read.values()):
        whole.roles = {role: [role] if role in trials else [] for role in ROLES}
        whole.roles["participant"] = next(iter(read)).roles["participant"]
        whole.roles["session"] = whole.candidates("session")[:1]
        order.put_in_order(whole)
    return _in_order({**whole.frame.reset_index(drop=True), "participant": cells.by_appearance(whole.people)})


def _summary(trials: pd.DataFrame, sheets: list[Sheet], notes: list[str]) -> str:
    """The account of the rows is summed over the files, and never cut short."""
    people = len(trials["participant"].array.categories)
    stops = f", {trials['ssd'].count():,} of them stop trials" if "ssd" in trials else ""
    lines = [f"Read {len(trials):,} trials of {people:,} participant{'s' if people > 1 else ''}{stops}."]
    understood: dict[str, list[str]] = defaultdict(list)
    account: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for sheet in sheets:
        roles = {role: " + ".join(sheet.roles[role]) for role in ROLES if sheet.roles[role]}
        roles.setdefault("participant", "from the path" if people > 1 else "one person")
        program = f"{sheet.program.name} layout" if sheet.program.name else "columns"
        found = ", ".join(role if role == name else f"{role} = {name}" for role, name in roles.items())
        understood[f"{program}: {found}."] += list(sheet.paths["file"])
        for key, tally in sheet.account.items():
            account[key].update(tally)
        if "ssd" in trials and not sheet.stop.any():
            sheet.notes.append(f"There are no stop trials in {sheet.name}.")
    lines += [f"{cells.and_more(files)}, {reading}" for reading, files in understood.items()]
    for (sentence, column), tally in account.items():
        if total := tally.total():
            values = f": {column!r} is {cells.listed(tally)}" if column else ""
            lines.append(sentence.replace("#", f"{total:,} row{'s' if total > 1 else ''}", 1) + f"{values}.")
    if unfilled := [own for own in ("trial", "stimulus", "response", "correct", "ssd") if own not in trials]:
        lines.append(f"No column was found for {', '.join(unfilled)}. `--column ROLE=NAME` names one.")
    remarks = list(dict.fromkeys([*notes, *(note for sheet in sheets for note in sheet.notes)]))
    if len(remarks) > MOST_NOTES:
        remarks[MOST_NOTES:] = [f"... and {len(remarks) - MOST_NOTES} more remarks of these kinds."]
    return "\n  ".join(lines + remarks)
