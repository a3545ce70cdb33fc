"""The pages of real trials: their description, and their fits."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from racesim.contracts import OK, FitsModel
from racesim.io.groups import Groups
from racesim.metrics.model_selection import state_choices
from racesim.parameters.printing import describe
from racesim.report.figures.choices import plot_model_selection
from racesim.report.figures.participants import (
    MOST_PEOPLE,
    plot_fit_accuracy,
    plot_fit_estimates,
    small_multiples,
)
from racesim.report.figures.states import plot_state_behaviour, plot_states
from racesim.report.page import Page


def fit_page(fits: Any) -> Page:
    *others, last = fits.estimators
    page = Page(f"Fit of {', '.join(others)} and {last}" if others else f"Fit of {last}")
    for add_section in (_setting, _failures, _known_states, _states, _estimates):
        add_section(page, fits)
    return page


def _reading(page: Page, reading: str) -> None:
    """How the files were understood."""
    for lines in (reading.splitlines()[:2], reading.splitlines()[2:]):
        page.paragraph(" ".join(map(str.strip, lines)))


def _setting(page: Page, fits: Any) -> None:
    page.heading("Data and estimators")
    _reading(page, fits.reading or f"{len(fits.trials):,} trials.")
    split = {"fitted apart by": ", ".join(fits.split)} if fits.split else {}
    described = {name: describe(estimator) for name, estimator in fits.estimators.items()}
    page.facts({**described, **split, "seed": fits.seed, "racesim": version("racesim")}, code=True)
    if any(isinstance(estimator, FitsModel) for estimator in fits.estimators.values()):
        page.paragraph("A model gives the structure only: the values of its free parameters play no part.")


def _failures(page: Page, fits: Any) -> None:
    page.heading("Failures and cautions")
    keys = ["estimator", *fits.groups]
    rows = fits.named_estimates[[*keys, "status", "notes"]].drop_duplicates()
    failed = rows[rows["status"] != OK].drop_duplicates(keys)
    if len(failed):
        count = len(rows.drop_duplicates(keys))
        page.paragraph(f"{len(failed):,} of {count:,} fits lack a usable estimate.", alert=True)
    else:
        page.paragraph("Every fit is usable.")
    remarkable = rows[(rows["status"] != OK) | (rows["notes"] != "")]
    if len(remarkable):
        ordered = remarkable.sort_values("status", key=lambda status: status == OK, kind="stable")
        who = ordered["participant"].astype(object)
        ordered = ordered.assign(participant=who.where(who.notna(), "(population)"))
        page.table(ordered, "Fits that failed or carry a caution", rest="estimates.csv")


def _estimates(page: Page, fits: Any) -> None:
    page.heading("Estimates")
    population = fits.estimates[fits.estimates["participant"].isna()]
    if len(population):
        shown = population.drop(columns=["participant", "notes"])
        page.table(shown, "The population. Times are in seconds", rest="estimates.csv", open_rows=len(shown))
    summary = fits.summary()
    if summary["n"].any():
        summary = summary.rename(columns={"without": "without estimate"})
        page.table(summary, "Over the participants with a usable estimate. Times are in seconds")
        if fits.state_columns.keys() < fits.people.keys():
            caption = "Each participant's usable estimates in rising order, with any 95% intervals."
            page.figure(plot_fit_estimates(fits), "estimates", caption)
    page.table(fits.estimates, "All estimates", rest="estimates.csv")


def _known_states(page: Page, fits: Any) -> None:
    if not (fits.truth and fits.state_columns):
        return
    page.heading("Against the known conditions")
    order = ", ".join(f"{number} is {label}" for number, label in fits.true_states.items())
    page.paragraph(
        f"The true states are the values of {fits.truth}, from the fastest: {order}. No estimator saw that "
        "column. Trials without a response are not scored. Each person's fitted states are matched to the "
        "true ones as well as possible. Chance is the accuracy of the same states, shifted in time so "
        "that they say nothing; the row of that name has the highest among the estimators."
    )
    page.table(fits.mean_accuracy(), "Share of trials in the true state, over participants")
    page.csv(fits.accuracy(), "accuracy.csv")
    if len(fits.state_columns) > 1:
        differences = fits.paired_differences()
        page.table(differences, "First minus second, and for how many participants the first is better")
        page.csv(differences, "paired_differences.csv")
    caption = "Each participant's share of trials in the true state. Bars: the mean with its 95% interval."
    page.figure(plot_fit_accuracy(fits), "accuracy", caption)


def _states(page: Page, fits: Any) -> None:
    if not fits.state_columns:
        return
    page.heading("States")
    selection = fits.model_selection()
    if len(selection):
        headings = {count: f"{count} states" for count in selection.columns[2:]} | {1: "1 state"}
        page.table(selection.rename(columns=headings), "Participants by their number of states")
        page.csv(selection, "model_selection.csv")
    if state_choices(fits.tables, "exclude")["n"].any():
        page.figure(plot_model_selection(fits), "model-selection", "How often each number is chosen.")
    caption = (
        "Participants' mean RT and accuracy by state. Boxes: quartiles; whiskers: 1.5 times their range."
    )
    page.figure(plot_state_behaviour(fits), "state-behaviour", caption)
    group, why = _example(fits)
    key = fits.groups.iloc[group]
    own = fits.trials
    for name in own.columns.intersection(key.index):
        own = own[own[name] == key[name]]
    if fits.truth:  # Trials without a response are not scored.
        own = own.assign(true_state=own["true_state"].where(own["rt"].notna()))
    shown = ["rt", *(["true_state"] if fits.truth else []), *fits.state_columns.values()]
    caption = f"States over time for participant {', '.join(map(str, key))}, {why}."
    page.figure(plot_states(own[shown], most_trials=2000), "states-over-time", caption)


def _example(fits: Any) -> tuple[int, str]:
    name = next(iter(fits.state_columns))
    scores = fits.accuracy()[name].dropna().sort_values() if fits.truth else None
    if scores is not None and len(scores):
        return scores.index[len(scores) // 2], "whose accuracy is the median"
    return [fit.states is None for fit in fits.people[name]].index(False), "the first one fitted"


def description_parts(table: pd.DataFrame, split: list[str]) -> dict[str, pd.DataFrame]:
    """The description in tables that fit a screen, by title."""
    delays = list(table.drop(columns=split).filter(regex="_ssd$|^p_respond_"))
    parts = {"Trials (times in s; RTs, omissions and accuracy are of go trials)": table.drop(columns=delays)}
    title = "The staircase's course, and the inhibition function by thirds of the delays"
    return parts | {title: table[["participant", *split, *delays]]} if delays else parts


def description_page(
    trials: pd.DataFrame, table: pd.DataFrame, inhibition: pd.DataFrame | None, split: list[str]
) -> Page:
    """`table` and `inhibition` are as `describe_trials` and `inhibition_function` give them."""
    page = Page("Description of the trials")
    page.heading("Data")
    _reading(page, trials.attrs.get("reading", ""))
    page.heading("Participants")
    page.csv(table, "participants.csv")
    flagged = np.zeros(len(table), dtype=bool)
    if inhibition is not None:
        flagged = ((table["status"] != "ok") | (table["notes"] != "")).to_numpy()
        text = f"{flagged.sum():,} of {len(table):,} break a rule of the consensus guide, or have no SSRT."
        page.paragraph(text, alert=flagged.any())
        if flagged.any():
            columns = ["participant", *split, "stop_trials", "p_respond", "ssrt", "status", "notes"]
            page.table(table.loc[flagged, columns], "Who they are")
    for title, part in description_parts(table, split).items():
        page.table(part.drop(columns=["status", "notes"], errors="ignore"), title, rest="participants.csv")
    captions = {"response-times": ("Response times", "Response times in order.")}
    if inhibition is not None:
        page.csv(inhibition, "inhibition.csv")
        shares = "The share of stop trials with a response, by delay. A point's area follows its trials."
        captions = {
            "staircases": ("Staircases", "The delays in order."),
            "inhibition": ("Inhibition functions", shares),
        }
    shown = np.sort(np.argsort(~flagged, kind="stable")[:MOST_PEOPLE])
    for kind, (heading, caption) in captions.items():
        if len(shown) < len(table):
            caption += f" {len(shown)} of {len(table):,} are shown, with as many of the flagged as possible."
        page.heading(heading)
        page.figure(small_multiples(Groups(trials, split), kind, shown), kind, caption)
    return page
