"""Figures of fits to real trials."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from racesim.contracts import OK
from racesim.errors import InputError
from racesim.report.fit_tables import FitTables
from racesim.report.labels import unit
from racesim.report.style import (
    GREY,
    LIGHT_GREY,
    PAGE_WIDTH,
    Z95,
    panels,
    series_style,
    shared_legend,
    styled,
    wrapped,
)
from racesim.report.text import figure_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 24
MOST_POINTS = 300


@styled
def plot_fit_estimates(fits: FitTables) -> "Figure":
    """The participants' usable estimates in rising order, with a panel for each of the first 24 targets."""
    estimates = fits.named_estimates.dropna(subset=["participant", "estimate"])
    estimates = estimates[estimates["status"] == OK]
    targets = list(estimates["target"].unique())[:MOST_PANELS]
    if not targets:
        raise InputError("There is no usable estimate to show.")
    series = ["estimator", *fits.split] if len(fits.estimators) > 1 or not fits.split else fits.split
    numbered = estimates.assign(series=estimates.groupby(series, observed=True, sort=False).ngroup())
    count = numbered["series"].nunique()
    figure, axes = panels(len(targets), columns=4, height=2.1 if len(targets) < 5 else 1.5)
    for panel, target in zip(axes, targets, strict=True):
        for number, own in numbered[numbered["target"] == target].groupby("series"):
            own = own.sort_values("estimate")
            ranks = np.unique(np.linspace(0, len(own) - 1, MOST_POINTS).round().astype(int))
            own, style = own.iloc[ranks], series_style(number)
            label = figure_text(", ".join(map(str, own[series].iloc[0])))
            place = ranks + 1 + 0.5 * (number - (count - 1) / 2) / count
            panel.vlines(place, own["lower"], own["upper"], color=style["color"], lw=0.6, alpha=0.6)
            panel.plot(place, own["estimate"], ls="", ms=2.5, mew=0, label=label, **style)
        panel.set_title(wrapped(target + unit(target, repr(fits.estimators)), 25))
        panel.locator_params(axis="x", integer=True, nbins=4)
    figure.supxlabel("Participants, in order of their estimate")
    if count > 1:
        shared_legend(figure)
    return figure


@styled
def plot_fit_accuracy(fits: FitTables) -> "Figure":
    """Each participant's share of trials in the true state, by estimator, with the mean and chance."""
    scores, means = fits.accuracy(), fits.mean_accuracy().set_index("estimator")
    names = list(fits.state_columns)
    figure, (panel,) = panels(width=min(PAGE_WIDTH, 2.4 + 0.9 * len(names)), height=2.3)
    shown = scores[names].head(MOST_POINTS).to_numpy()
    places = np.arange(len(names)) + np.linspace(-0.12, 0.12, len(shown))[:, None]
    panel.plot(places.T, shown.T, color=LIGHT_GREY, lw=0.4, zorder=1)
    for number in range(len(names)):
        panel.plot(places[:, number], shown[:, number], ls="", ms=2.5, mew=0, **series_style(number))
    mean, error = means.loc[names, "mean"], Z95 * means.loc[names, "se"]
    panel.errorbar(np.arange(len(names)) + 0.25, mean, error, fmt="k_", ms=7, lw=1, label="mean")
    panel.axhline(means.loc["chance", "mean"], color=GREY, ls=":", label="chance")
    panel.set_xticks(range(len(names)), [wrapped(name, 14) for name in names])
    panel.set(ylabel="Share of trials in the true state", xlim=(-0.5, len(names) - 0.5))
    shared_legend(figure)
    return figure


@styled
def plot_state_behaviour(fits: FitTables) -> "Figure":
    """Participants' mean RT and accuracy in each true state, and in each estimator's fitted states."""
    if not fits.state_columns:
        raise InputError("There are no fitted states to show.")
    sources = ({"known conditions": "true_state"} if fits.truth else {}) | fits.state_columns
    trials = fits.trials[fits.trials["rt"].notna()]
    measures = {
        name: label for name, label in [("rt", "Mean RT (s)"), ("correct", "Accuracy")] if name in trials
    }
    people = trials["participant"] if "participant" in trials else pd.Series(1, trials.index)
    most = int(trials[list(sources.values())].max().max())
    figure, axes = panels(len(measures), columns=2 if len(sources) < 4 else 1, width=PAGE_WIDTH, height=2.2)
    for panel, (measure, label) in zip(axes, measures.items(), strict=True):
        for place, column in enumerate(sources.values()):
            means = (
                trials[measure].astype(float).groupby([trials[column], people], observed=True).mean().dropna()
            )
            for state, values in means.groupby(level=0):
                style = series_style(state - 1)
                line = {"color": style["color"], "lw": 0.8}
                panel.boxplot(
                    values,
                    positions=[place + 0.8 * (state - 0.5 - trials[column].max() / 2) / most],
                    widths=0.6 / most,
                    boxprops=line,
                    whiskerprops=line,
                    medianprops=line | {"lw": 1.5},
                    showcaps=False,
                    flierprops={"marker": style["marker"], "ms": 2, "mew": 0, "mfc": style["color"]},
                    manage_ticks=False,
                )
                known = f" (known: {fits.true_states[state]})" if state in fits.true_states else ""
                panel.plot([], [], label=figure_text(f"state {state}{known}"), **style)
        panel.set_xticks(range(len(sources)), [wrapped(name, 14) for name in sources])
        panel.set(ylabel=label, xlim=(-0.5, len(sources) - 0.5))
    shared_legend(figure)
    return figure
