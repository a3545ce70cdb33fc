"""Figures of posterior predictive checks, after Figures 4 and 5 of Tanis et al."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.diagnostics.predictive import Columns, Predictive
from racesim.diagnostics.statistics import GO, NONE, PERCENTILES, STOP
from racesim.errors import InputError
from racesim.report.export import cell_text
from racesim.report.style import (
    COLOURS,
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

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CELLS = 32
_CURVE = (2, *range(5, 100, 5), 98)
_MARKED = [_CURVE.index(percentile) for percentile in PERCENTILES]
_MOST_CLOUD_POINTS = 100
_TRIAL_TYPES = {GO: "Go trials", STOP: "Stop trials"}
_STOPPING = {"p_respond": "p(respond)", "median_rt": "Median signal-respond RT (s)"}
_OBSERVED: dict[str, Any] = {"mfc": "none", "ms": 5, "mew": 0.8, "lw": 1.2, "zorder": 4}
_PREDICTED: dict[str, Any] = {"ms": 2.8, "mew": 0, "lw": 0.7, "ls": "--", "zorder": 3}


@styled
def plot_predictive_cdfs(check: Predictive, by: Columns = None) -> "Figure":
    """Defective CDFs of go and signal-respond RTs, observed and predicted, for each level of `by`.

    A curve rises to its outcome's share of the trials. Marks are at the 10th, 30th, 50th, 70th and 90th
    percentiles, where the clouds show single replicates.
    """
    columns = _checked(check).columns(by)
    found = check.averaged_distributions(by, _CURVE)
    keys = found.keys[found.keys["outcome"] != NONE]
    _limit(keys, columns)
    outcomes = list(keys["outcome"].unique())
    parts = keys.groupby([*columns, "trial_type"], sort=False)
    figure, axes = _grid(parts.ngroups, sharex=True, sharey=True)
    for panel, ((*levels, trial_type), own) in zip(axes, parts, strict=True):
        for row, outcome in own["outcome"].items():
            _curves(panel, found.values[row], series_style(outcomes.index(outcome)))
        panel.set_title(_title(columns, levels, _TRIAL_TYPES[trial_type]))
    for number, outcome in enumerate(outcomes):
        axes[0].plot([], [], label=figure_text(outcome), **series_style(number))
    axes[0].plot([], [], label="observed", color="black", marker="o", **_OBSERVED)
    axes[0].plot([], [], label="predicted", color="black", marker="o", **_PREDICTED)
    axes[0].set_ylim(0, 1)
    figure.supxlabel("RT (s)")
    figure.supylabel("Cumulative share of trials")
    shared_legend(figure)
    return figure


def _curves(panel: "Axes", values: Any, style: dict[str, Any]) -> None:
    times = values[1:]
    heights = np.divide(_CURVE, 100)[:, None] * values[0]
    cloud = (part[_MARKED, 1 : 1 + _MOST_CLOUD_POINTS].ravel() for part in (times, heights))
    panel.plot(*cloud, ".", color=style["color"], ms=2.5, mew=0, alpha=0.2, rasterized=True)
    panel.plot(times[:, 0], heights[:, 0], markevery=_MARKED, **style, **_OBSERVED)
    predicted = pd.DataFrame(times[:, 1:]).mean(axis=1), heights[:, 1:].mean(axis=1)
    panel.plot(*predicted, markevery=_MARKED, color="black", marker=style["marker"], **_PREDICTED)


@styled
def plot_predictive_inhibition(check: Predictive, by: Columns = None, bins: int = 5) -> "Figure":
    """The inhibition function and the median signal-respond RT over SSD, for each level of `by`.

    Bars hold the central 95% of the replicates, and stand at the replicates' own delays.
    """
    columns = _checked(check).columns(by)
    table = check.inhibition(by, bins)
    _limit(table, columns)
    cells = list(table.groupby(columns, sort=False)) if columns else [((), table)]
    figure, axes = _grid(2 * len(cells))
    for at, panel in enumerate(axes):
        levels, own = cells[at // 2]
        statistic, label = list(_STOPPING.items())[at % 2]
        delays = own[own["statistic"] == "mean_ssd"]
        own = own[own["statistic"] == statistic]
        predicted_ssd = own["bin"].map(delays.set_index("bin")["predicted"]) if len(delays) else own["ssd"]
        panel.vlines(predicted_ssd, own["lower"], own["upper"], color="black", lw=0.7)
        panel.plot(predicted_ssd, own["predicted"], "ko", label="predicted, with 95%", **_PREDICTED)
        panel.plot(own["ssd"], own["observed"], label="observed", **series_style(0), **_OBSERVED)
        panel.set_ylabel(label if len(cells) == 1 else label.replace(" signal-respond", ""))
        panel.set_title(_title(columns, levels))
        if statistic == "p_respond":
            panel.set_ylim(-0.03, 1.03)
    figure.supxlabel("Stop-signal delay (s)")
    shared_legend(figure)
    return figure


@styled
def plot_predictive_people(check: Predictive) -> "Figure":
    """Observed against predicted for each person: the outcomes' shares, and fast, median and slow RTs."""
    table = _checked(check).distributions("participant").dropna(subset=["observed", "predicted"])
    shown = []
    for trial_type, own in table.groupby("trial_type", sort=False):
        shares = own[(own["statistic"] == "share") & (own["outcome"] != NONE)]
        commonest, *rarer = shares.groupby("outcome")["observed"].sum().sort_values(ascending=False).index
        wanted = [(commonest, f"rt_{percentile}") for percentile in (10, 50, 90)] + [(NONE, "share")]
        wanted += [(outcome, name) for outcome in rarer[:1] for name in ("share", "rt_50")]
        for outcome, name in wanted:
            measure = "share" if name == "share" else f"{name.removeprefix('rt_')}th percentile (s)"
            rows = own[(own["outcome"] == outcome) & (own["statistic"] == name)]
            shown.append((f"{_TRIAL_TYPES[trial_type]}, {wrapped(outcome, 16)}:\n{measure}", rows))
    figure, axes = panels(len(shown), columns=3, height=1.75, width=PAGE_WIDTH)
    for panel, (title, rows) in zip(axes, shown, strict=True):
        misses = is_outside(rows)
        panel.vlines(rows["observed"], rows["lower"], rows["upper"], color=LIGHT_GREY, lw=0.7)
        for own, label, marker, colour in [
            (rows[~misses], "observed within the 95% of replicates", "o", COLOURS[0]),
            (rows[misses], "outside", "X", COLOURS[1]),
        ]:
            panel.plot(own["observed"], own["predicted"], marker, color=colour, ms=3.2, mew=0, label=label)
        panel.axline((rows["observed"].mean() if len(rows) else 0,) * 2, slope=1, color=GREY, lw=0.5)
        panel.set_title(title)
        panel.locator_params(nbins=4)
    figure.supxlabel("Observed")
    figure.supylabel("Predicted")
    shared_legend(figure)
    return figure


def is_outside(table: pd.DataFrame) -> pd.Series:
    """Whether each observed value lies beyond the central 95% of the replicates."""
    return (table["observed"] < table["lower"] - 1e-9) | (table["observed"] > table["upper"] + 1e-9)


def _checked(check: Any) -> Predictive:
    if not isinstance(check, Predictive):
        raise InputError(f"Give the result of posterior_predictive; got {type(check).__name__}.")
    return check


def _limit(keys: pd.DataFrame, columns: list[str]) -> None:
    if columns and (count := len(keys[columns].drop_duplicates())) > MOST_CELLS:
        raise InputError(
            f"Splitting by {', '.join(columns)} gives {count:,} cells, and a figure holds {MOST_CELLS}. "
            "Split by less, or choose some people with check.of([...])."
        )


def _grid(count: int, **shared: Any) -> tuple["Figure", list["Axes"]]:
    """Panels that come in pairs."""
    few = count in (1, 2, 4, 6)
    return panels(count, columns=2 if few else 4, height=2.3 if count <= 2 else 1.7, **shared)


def _title(columns: list[str], levels: Any, *more: str) -> str:
    lines = [wrapped(f"{name} = {cell_text(level)}", 26) for name, level in zip(columns, levels, strict=True)]
    return "\n".join([*lines, *more])
