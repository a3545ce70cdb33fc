"""The page that describes real trials, with each participant's staircase and inhibition function."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from racesim.io.groups import Groups
from racesim.report.fit import add_reading
from racesim.report.page import Page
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
from racesim.trials import require_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 30
MOST_DELAYS = 12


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
    add_reading(page, trials.attrs.get("reading", ""))
    page.heading("Participants")
    page.csv(table, "participants.csv")
    flagged = np.zeros(len(table), dtype=bool)
    if inhibition is not None:
        flagged = ((table["status"] != "ok") | (table["notes"] != "")).to_numpy()
        page.paragraph(
            f"{flagged.sum():,} of {len(table):,} break a rule of the consensus guide, or have no SSRT.",
            alert=flagged.any(),
        )
        if flagged.any():
            page.table(
                table.loc[
                    flagged, ["participant", *split, "stop_trials", "p_respond", "ssrt", "status", "notes"]
                ],
                "Who they are",
            )
    for title, part in description_parts(table, split).items():
        page.table(part.drop(columns=["status", "notes"], errors="ignore"), title, rest="participants.csv")
    shown = np.sort(np.argsort(~flagged, kind="stable")[:MOST_PANELS])
    who = f" {len(shown)} of {len(table):,} are shown, among them as many as possible of those flagged." * (
        len(shown) < len(table)
    )
    groups = Groups(trials, split)
    if inhibition is None:
        page.heading("Response times")
        page.figure(
            _multiples(groups, shown, _rts, "Trial", "RT (s)"),
            "response-times",
            "Response times in order." + who,
        )
        return page
    page.heading("Staircases")
    page.figure(
        _multiples(groups, shown, _staircase, "Stop trial", "SSD (s)"),
        "staircases",
        "The delays in order." + who,
    )
    page.heading("Inhibition functions")
    page.csv(inhibition, "inhibition.csv")
    caption = (
        "The share of stop trials with a response, by delay. A point's area follows its number of trials."
    )
    page.figure(_multiples(groups, shown, _inhibition, "SSD (s)", "p(respond)"), "inhibition", caption + who)
    return page


def plot_staircases(trials: pd.DataFrame) -> "Figure":
    """The delays of the first 30 participants in order, marked by how each stop trial ended."""
    require_columns(trials, ("rt", "ssd"), "plot_staircases")
    groups = Groups(trials)
    return _multiples(groups, np.arange(len(groups))[:MOST_PANELS], _staircase, "Stop trial", "SSD (s)")


def plot_inhibition(trials: pd.DataFrame) -> "Figure":
    """p(respond) by delay, for the first 30 participants."""
    require_columns(trials, ("rt", "ssd"), "plot_inhibition")
    groups = Groups(trials)
    return _multiples(groups, np.arange(len(groups))[:MOST_PANELS], _inhibition, "SSD (s)", "p(respond)")


@styled
def _multiples(
    groups: Groups, shown: np.ndarray, draw: Callable[["Axes", pd.DataFrame], None], x: str, y: str
) -> "Figure":
    many = len(shown) > 3
    figure, axes = panels(
        len(shown),
        columns=6,
        height=0.95 if many else 2,
        width=PAGE_WIDTH if many else None,
        sharex=True,
        sharey=True,
    )
    for panel, group in zip(axes, shown, strict=True):
        draw(panel, groups.trials_of(group))
        panel.set_title(wrapped(groups.label(group), 15), pad=2, y=1)
        panel.locator_params(axis="x", nbins=3)
    figure.supxlabel(x)
    figure.supylabel(y)
    shared_legend(figure, axes[:1])
    return figure


def _rts(panel: "Axes", trials: pd.DataFrame) -> None:
    panel.plot(
        np.arange(1, len(trials) + 1), trials["rt"], ls="", ms=1, mew=0, rasterized=True, **series_style(0)
    )
    panel.set_yscale("log")
    panel.yaxis.set_major_formatter("{x:g}")
    panel.yaxis.set_minor_formatter("")


def _staircase(panel: "Axes", trials: pd.DataFrame) -> None:
    stops = trials[trials["ssd"].notna()]
    number, stopped = np.arange(1, len(stops) + 1), stops["rt"].isna()
    panel.plot(number, stops["ssd"], color=LIGHT_GREY, lw=0.5)
    for position, (own, label) in enumerate([(stopped, "stopped"), (~stopped, "responded")]):
        panel.plot(
            number[own], stops["ssd"][own], ls="", ms=1.6, mew=0, label=label, **series_style(position)
        )


def _inhibition(panel: "Axes", trials: pd.DataFrame) -> None:
    stops = trials.loc[trials["ssd"].notna(), ["ssd", "rt"]]
    delays = stops["ssd"].round(3)
    bins = pd.qcut(delays, MOST_DELAYS, duplicates="drop") if delays.nunique() > 2 * MOST_DELAYS else delays
    points = stops.assign(rt=stops["rt"].notna()).groupby(bins, observed=True)
    means, sizes = points.mean(), points.size()
    panel.axhline(0.5, color=GREY, ls=":", lw=0.5)
    panel.plot(means["ssd"], means["rt"], color=LIGHT_GREY, lw=0.7)
    panel.scatter(
        means["ssd"], means["rt"], s=80 * sizes / max(len(stops), 1) + 1, lw=0, zorder=3, **series_style(0)
    )
    panel.set(ylim=(-0.08, 1.08), yticks=(0, 0.5, 1))
