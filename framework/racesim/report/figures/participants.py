"""Real participants, one by one: their trials, their estimates and their accuracy."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.contracts import OK
from racesim.errors import InputError
from racesim.io.groups import Groups
from racesim.report.figures.by_condition import plot_accuracy
from racesim.report.labels import unit
from racesim.report.style import (
    GREY,
    LIGHT_GREY,
    PAGE_WIDTH,
    panels,
    series_style,
    shared_legend,
    styled,
    wrapped,
)
from racesim.report.text import figure_text
from racesim.trials import STOP, kinds_of, require_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PEOPLE = 30
MOST_DELAYS = 12
MOST_TARGETS = 24
MOST_POINTS = 300


def plot_staircases(trials: pd.DataFrame) -> "Figure":
    """The delays of the first 30 participants in order, marked by how each stop trial ended."""
    require_columns(trials, ("rt", "ssd"), "plot_staircases")
    return small_multiples(Groups(trials), "staircases")


def plot_inhibition(trials: pd.DataFrame) -> "Figure":
    """p(respond) by delay, for the first 30 participants."""
    require_columns(trials, ("rt", "ssd"), "plot_inhibition")
    return small_multiples(Groups(trials), "inhibition")


@styled
def small_multiples(groups: Groups, kind: str, shown: Any = range(MOST_PEOPLE)) -> "Figure":
    """A panel for each group that is `shown`, of its "response-times", "staircases" or "inhibition"."""
    draw, x, y = {
        "response-times": (_rts, "Trial", "RT (s)"),
        "staircases": (_staircase, "Stop trial", "SSD (s)"),
        "inhibition": (_inhibition, "SSD (s)", "p(respond)"),
    }[kind]
    shown = shown[: len(groups)]
    size: dict[str, Any] = {"height": 0.95, "width": PAGE_WIDTH} if len(shown) > 3 else {"height": 2}
    figure, axes = panels(len(shown), columns=6, sharex=True, sharey=True, **size)
    for panel, group in zip(axes, shown, strict=True):
        draw(panel, groups.trials_of(group))
        panel.set_title(wrapped(groups.label(group), 15), pad=2, y=1)
        panel.locator_params(axis="x", nbins=3)
    figure.supxlabel(x)
    figure.supylabel(y)
    shared_legend(figure, axes[:1])
    return figure


def _rts(panel: "Axes", trials: pd.DataFrame) -> None:
    panel.plot(trials.index + 1, trials["rt"], ls="", ms=1, mew=0, rasterized=True, **series_style(0))
    panel.set_yscale("log")
    panel.yaxis.set_major_formatter("{x:g}")
    panel.yaxis.set_minor_formatter("")


def _staircase(panel: "Axes", trials: pd.DataFrame) -> None:
    stops = trials[kinds_of(trials)[0] == STOP]
    delays = pd.Series(stops["ssd"].to_numpy(), index=np.arange(1, len(stops) + 1))
    stopped = stops["rt"].isna().to_numpy()
    panel.plot(delays, color=LIGHT_GREY, lw=0.5)
    for position, (own, label) in enumerate([(stopped, "stopped"), (~stopped, "responded")]):
        panel.plot(delays[own], ls="", ms=1.6, mew=0, label=label, **series_style(position))


def _inhibition(panel: "Axes", trials: pd.DataFrame) -> None:
    stops = trials.loc[kinds_of(trials)[0] == STOP, ["ssd", "rt"]]
    delays = stops["ssd"].round(3)
    bins = pd.qcut(delays, MOST_DELAYS, duplicates="drop") if delays.nunique() > 2 * MOST_DELAYS else delays
    points = stops.assign(rt=stops["rt"].notna()).groupby(bins, observed=True)
    means = points.mean()
    areas = 80 * points.size() / max(len(stops), 1) + 1
    panel.axhline(0.5, color=GREY, ls=":", lw=0.5)
    panel.plot(means["ssd"], means["rt"], color=LIGHT_GREY, lw=0.7)
    panel.scatter(means["ssd"], means["rt"], s=areas, lw=0, zorder=3, **series_style(0))
    panel.set(ylim=(-0.08, 1.08), yticks=(0, 0.5, 1))


@styled
def plot_fit_estimates(fits: Any) -> "Figure":
    """The participants' usable estimates in rising order, with a panel for each of the first 24 targets."""
    estimates = fits.named_estimates.dropna(subset=["participant", "estimate"])
    estimates = estimates[estimates["status"] == OK]
    targets = list(estimates["target"].unique())[:MOST_TARGETS]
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
            own = own.iloc[ranks]
            style = series_style(number)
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
def plot_fit_accuracy(fits: Any) -> "Figure":
    """Each participant's share of trials in the true state, by estimator, with the mean and chance."""
    scores = fits.accuracy().head(MOST_POINTS)[list(fits.state_columns)]
    figure = plot_accuracy(fits)
    panel = figure.axes[0]
    centres = [mean.get_xdata()[0] for mean, *_ in panel.containers]
    places = np.add.outer(centres, np.linspace(-0.1, 0.1, len(scores)) / len(centres))
    panel.plot(places, scores.T, ".-", color=LIGHT_GREY, mfc=GREY, mew=0, lw=0.4, zorder=1)
    panel.set_xticks(centres, [wrapped(name, 14) for name in scores])
    return figure
