"""From a lab's files to the trial table."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.io import (
    cells,
    delays,
    formats,
    participants,
    responses,
    rows,
    signals,
    stimuli,
    timeouts,
    times,
)
from racesim.io.delimited import has_rt
from racesim.io.layout import ROLES, Layout, option, stated_layout
from racesim.io.sheet import Sheet
from racesim.io.sources import find_files, load_sheets
from racesim.trials import COLUMNS, LEADING_COLUMNS, TRAILING_COLUMNS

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
    deadline: float | None = None,
    ssd_logged: str | None = None,
    participant_pattern: str | None = None,
    table: str | None = None,
    encoding: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Read trials into racesim's own columns, in seconds and in the order of the files.

    source: a file (CSV or TSV, gzipped or not, xlsx, Parquet, RData, RDS), a pattern such as "raw/*.csv",
        a folder (BIDS too), a list of those, or a DataFrame.
    layout: a TOML file that holds any of the options below, apart from `quiet`.
    columns: role to column name, such as {"rt": "latency"}. "" says that no column has the role.
    units: "s", "ms" or "us" for "rt", "ssd" and "deadline".
    codes: the values that mean "stop", "go", "no_response", "no_ssd" and "correct".
    keep, drop: column to the values of the rows to read, or to leave out.
    deadline: in seconds. A time at or past it is no response.
    ssd_logged: "before" or "after" the staircase moved.
    participant_pattern: a regular expression that finds the participant in each file's path.
    table: the sheet of a workbook, or the object of an RData file.
    encoding: of text files; UTF-8 unless given.
    quiet: do not print what was understood. It is in the result's `attrs["reading"]` either way.

    Only what a file leaves open needs stating: there `InputError` names the option that settles it.
    """
    options = {
        "columns": columns,
        "units": units,
        "codes": codes,
        "keep": keep,
        "drop": drop,
        "deadline": deadline,
        "ssd_logged": ssd_logged,
        "participant_pattern": participant_pattern,
        "table": table,
        "encoding": encoding,
    }
    stated = stated_layout(layout, options)
    trials, notes = _read_sheets(_sheets(source, stated))
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"... and {len(notes) - MOST_NOTES} more remarks of these kinds."]
    people = trials["participant"].array.categories
    stops = f", {trials['ssd'].count():,} of them stop trials" if "ssd" in trials else ""
    headline = f"Read {len(trials):,} trials of {len(people):,} participant{'s' * (len(people) != 1)}{stops}."
    trials.attrs["reading"] = "\n  ".join([headline, *notes])
    if not quiet:
        print(trials.attrs["reading"], file=sys.stderr)
    return trials


def _sheets(source: Source | Iterable[Source] | pd.DataFrame, stated: Layout) -> list[Sheet]:
    if isinstance(source, pd.DataFrame):
        origin = pd.DataFrame({"participant": ["1"], "file": "The table", "rows": len(source)})
        return [Sheet(formats.from_frame(source).to_pandas(), origin, stated)]
    return load_sheets(find_files([source] if isinstance(source, str | os.PathLike) else source), stated)


def _read_sheets(sheets: list[Sheet]) -> tuple[pd.DataFrame, list[str]]:
    read: list[tuple[Sheet, pd.DataFrame]] = []
    errors = []
    for sheet in [sheet for sheet in sheets if has_rt(sheet.header, sheet.stated)] or sheets[:1]:
        try:
            read.append((sheet, _interpret(sheet)))
        except times.NoResponseTimesError as error:
            errors.append(str(error))
    if not read:
        raise InputError(errors[0])
    untimed = [sheet for sheet in sheets if sheet not in dict(read)]
    tasks = sorted({sheet.origins["task"].iloc[0] for sheet, _ in read if "task" in sheet.origins}, key=str)
    if len(tasks) > 1 and "task" not in sheets[0].stated.keep:
        raise InputError(
            f"The files are of several tasks: {cells.listed(tasks, 20)}. Give "
            f"{option('keep', 'task', 'NAME')}."
        )
    notes = list(dict.fromkeys(note for sheet, _ in read for note in sheet.notes))
    notes += [f"Left out, for having no response times: {sheet.name}." for sheet in untimed]
    if len(read) == 1:
        return read[0][1], notes
    if len({"ssd" in frame for _, frame in read}) > 1:
        without = next(sheet for sheet, frame in read if "ssd" not in frame)
        notes.append(f"There are no stop trials in {without.name}.")
    trials = pd.concat([frame for _, frame in read], ignore_index=True)
    files = np.concatenate([sheet.origins.index[sheet.file_numbers()] for sheet, _ in read])
    trials = trials.iloc[np.argsort(files, kind="stable")].reset_index(drop=True)
    for name in trials:
        if trials[name].dtype.kind == "O":
            trials[name] = cells.as_labels(trials[name], missing=[""])
    if {"stimulus", "response"} <= set(trials):
        labels = sorted({*trials["stimulus"].array.categories, *trials["response"].array.categories})
        trials = trials.astype(dict.fromkeys(("stimulus", "response"), pd.CategoricalDtype(labels)))
    return _in_order(dict(trials.items())), notes


def _interpret(sheet: Sheet) -> pd.DataFrame:
    stop = _select_trials(sheet)
    people = participants.read_participants(sheet)
    rt, early = times.read_rt(sheet, people)
    times.refuse_partial_times(sheet, rt, stop)
    response = responses.find_response(sheet, rt > 0, stop)
    accuracy = responses.read_accuracy(sheet)
    deadline = timeouts.read_deadline(sheet)
    rt = cells.blanked(rt, timeouts.flagged(sheet, rt > 0))
    if response is not None:
        rt = cells.blanked(rt, responses.without_response(sheet, response, rt, stop))
    if deadline is not None:
        rt = cells.blanked(rt, timeouts.past_deadline(sheet, rt, deadline))
    rt = cells.blanked(rt, timeouts.heaped(sheet, rt, stop, accuracy))

    responded = ~np.isnan(rt)
    correct = None if accuracy is None else responses.accuracy_of_choices(sheet, accuracy, responded, stop)
    stimulus, response, correct = stimuli.read_choices(sheet, response, correct, responded, people)
    table = {
        "participant": people,
        "stimulus": stimulus,
        "response": response,
        "rt": rt,
        "deadline": deadline,
    }
    if correct is not None:
        table["correct"] = correct.astype(np.float64)
        table["correct"][np.flatnonzero(correct < 0)] = np.nan
    without_delay = np.zeros(len(sheet), dtype=bool)
    if stop is not None and stop.any():
        table["ssd"] = delays.read_ssd(sheet, stop, np.where(early, 1.0, rt) if early.any() else rt, people)
        without_delay = stop & np.isnan(table["ssd"]) & ~early
    trials = _in_order(
        {name: values for name, values in table.items() if values is not None} | _others(sheet)
    )
    sheet.leave_out(early, "with a negative response time, a response before the stimulus")
    sheet.leave_out(without_delay[~early], "of stop trials without a delay")
    if len(sheet) < len(trials):
        trials = trials[~early & ~without_delay].reset_index(drop=True)
    trials["participant"] = _in_order_of_appearance(trials["participant"].array)
    sheet.notes.insert(0, _understood(sheet))
    return trials


def _select_trials(sheet: Sheet) -> cells.Booleans | None:
    """Leave out the rows that are no trials. Gives the stop trials among the rest, in a stop-signal task."""
    if not len(sheet):
        raise times.NoResponseTimesError(f"{sheet.name} has column names but no rows.")
    for role in sheet.stated.columns:
        sheet.take(role)
    participants.find_participant_column(sheet)
    rows.leave_out_filler(sheet)
    named = rows.leave_out_as_stated(sheet)
    times.find_rt_columns(sheet)
    rows.leave_out_practice(sheet, named)
    stop = signals.find_stop_trials(sheet)
    if stop is None:
        rows.leave_out_other_events(sheet)
        stop = signals.stop_trials_by_delay(sheet)
    for role in ("block", "trial"):
        sheet.take(role)
    return stop


def _in_order_of_appearance(people: pd.Categorical) -> pd.Categorical:
    codes = people.codes
    order = pd.unique(codes[np.r_[True, codes[1:] != codes[:-1]]])
    return (
        people
        if np.array_equal(order, range(len(people.categories)))
        else people.set_categories(people.categories[order])
    )


def _others(sheet: Sheet) -> dict[str, Any]:
    """Block, trial, what the path says, and the columns without a role, such as factors."""
    others = {role: _tidy(sheet, sheet.roles[role][0]) for role in ("block", "trial") if sheet.roles[role]}
    for name in sheet.unused():
        taken = name.casefold() in COLUMNS
        others[f"file_{name}" if taken else name] = _tidy(sheet, name)
    for name in ("session", "task", "run"):
        if name in sheet.origins and sheet.origins[name].notna().any():
            others.setdefault(
                "block" if name == "run" and "block" not in others else name, sheet.from_path(name)
            )
    return others


def _tidy(sheet: Sheet, name: str) -> Any:
    column = sheet.frame[name]
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.array
    labels = sheet.labels(name)
    tally = cells.counts(labels)
    labels = cells.relabelled(
        labels.codes, [label if label in tally else None for label in labels.categories]
    )
    if any(
        (label[:1] == "0" and label[1:2].isdigit()) or cells.number(label) is None
        for label in labels.categories
    ):
        return labels
    return pd.to_numeric(sheet.numbers(name), downcast="integer") if sheet.holds_numbers(name) else labels


def _in_order(columns: Mapping[str, Any]) -> pd.DataFrame:
    order = [*LEADING_COLUMNS, *(name for name in columns if name not in COLUMNS), *TRAILING_COLUMNS]
    return pd.DataFrame({name: columns[name] for name in order if name in columns}, copy=False)


def _understood(sheet: Sheet) -> str:
    roles = {role: " + ".join(sheet.roles[role]) for role in ROLES if sheet.roles.get(role)}
    if "participant" not in roles:
        roles["participant"] = (
            "from the path" if sheet.origins["participant"].ne("1").any() else "none (one person)"
        )
    renamed = sheet.known.name == "racesim" and any(role != name for role, name in roles.items())
    layout = f"{sheet.known.name} layout" if sheet.known.name and not renamed else "columns"
    return (
        f"{sheet.name}, {layout}: "
        + ", ".join(role if role == name else f"{role} = {name}" for role, name in roles.items())
        + "."
    )
