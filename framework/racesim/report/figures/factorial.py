"""Figures for studies with many conditions."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.importance import NOISE, factor_importance
from racesim.metrics.jackknife import Z95
from racesim.metrics.summary import Metrics
from racesim.metrics.tables import StudyTables, as_tables, chosen_names
from racesim.report.export import level_texts, with_error
from racesim.report.figures.by_condition import IDEAL, one_target
from racesim.report.labels import path_label, short_path
from racesim.report.style import (
    GREY,
    PAGE_WIDTH,
    ink_on,
    panels,
    series_style,
    shade_rows,
    shared_legend,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FACTORS = 10
MOST_WRITTEN_CELLS = 36


def _levels(tables: StudyTables, path: str) -> tuple[pd.Series, list[str]]:
    """Each condition's position among the path's levels, and their labels."""
    column = tables.conditions[path]
    numeric = column.dtype.kind in "if"
    codes, levels = pd.factorize(column if numeric else column.map(str), sort=numeric, use_na_sentinel=False)
    return pd.Series(codes, index=column.index), list(level_texts(pd.Series(levels)))


def _two_or_more_paths(tables: StudyTables) -> list[str]:
    if len(tables.varied_paths) < 2:
        raise InputError("This figure is for a study that sweeps two or more paths. Use plot_metric.")
    return tables.varied_paths


@styled
def plot_nested_loop(
    results: Any, metric: Metrics = "bias", target: str | None = None, failures: str = "exclude"
) -> "Figure":
    """A metric in every condition along one axis, with each path's level traced underneath."""
    tables = as_tables(results)
    levels = {path: _levels(tables, path) for path in _two_or_more_paths(tables)}
    summary, label = one_target(tables, metric, target, failures)
    order = pd.DataFrame({path: codes for path, (codes, _) in levels.items()}).sort_values(list(levels))
    edges = np.arange(len(order) + 1)
    heights = [2.6, 0.42 * len(levels)]
    size: dict[str, Any] = {"height": (0.3 + sum(heights)) / 2, "width": PAGE_WIDTH}
    figure, (top, bottom) = panels(2, columns=1, sharex=True, height_ratios=heights, **size)
    for name, own in summary.groupby("estimator", sort=False):
        own = own.set_index("condition").reindex(order.index)
        value = own["value"].to_numpy(float)
        style = series_style(tables.estimators.index(name))
        low, high = (np.append(own[end].to_numpy(float), np.nan) for end in ("lower", "upper"))
        top.fill_between(edges, low, high, step="post", color=style["color"], alpha=0.25, lw=0)
        top.stairs(value, edges, baseline=None, color=style["color"], lw=0.8)
        # The estimators take turns with their markers, so that equal curves both show.
        every = max(len(tables.estimators), len(value) // 25) if len(value) > 25 else 1
        marked = slice(tables.estimators.index(name) % every, None, every)
        x = edges[:-1][marked] + 0.5
        top.plot(x, value[marked], ls="", ms=2.5, zorder=3, label=wrapped(name, 60), **style)
    if isinstance(metric, str) and metric in IDEAL:
        top.axhline(IDEAL[metric], color=GREY, lw=0.6, zorder=0)
    for row, (path, (_, names)) in enumerate(levels.items()):
        bottom.stairs(0.36 * order[path] / (len(names) - 1) - row, edges, baseline=None, color=GREY, lw=0.7)
        text = f"{path_label(path, tables)}: {', '.join(names)}"
        bottom.text(0, 0.56 - row, wrapped(text if len(text) < 110 else text[:108] + "…", 110), size=7)
    top.set_ylabel(wrapped(label, 44))
    top.tick_params(bottom=False)
    bottom.set(xlim=(0, len(order)), ylim=(0.9 - len(levels), 0.9), yticks=[], xlabel="Conditions, in order")
    bottom.spines["left"].set_visible(False)
    shared_legend(figure)
    return figure


@styled
def plot_heat_map(
    results: Any,
    metric: Metrics = "rmse",
    target: str | None = None,
    failures: str = "exclude",
    *,
    x: str | None = None,
    y: str | None = None,
) -> "Figure":
    """A metric over two swept paths, averaged over the others, a panel an estimator.

    `x` and `y` default to the paths along which the metric changes most.
    """
    tables = as_tables(results)
    paths = _two_or_more_paths(tables)
    summary, label = one_target(tables, metric, target, failures)
    codes = {path: summary["condition"].map(_levels(tables, path)[0]) for path in paths}
    paths.sort(key=lambda path: -summary.groupby(["estimator", codes[path]])["value"].transform("mean").var())
    x = chosen_names("swept path", x, [path for path in paths if path != y])[0]
    y = chosen_names("swept path", y, [path for path in paths if path != x])[0]
    cells = summary.assign(variance=summary["mcse"] ** 2).groupby(["estimator", codes[y], codes[x]])
    value = cells["value"].mean()
    mcse = np.sqrt(cells["variance"].mean() / cells.size())
    ideal = IDEAL.get(metric) if isinstance(metric, str) else None
    low = value.min()
    high = value.max()
    if ideal is not None:
        low, high = ideal + np.array([-1, 1]) * abs(value - ideal).max()
    names = summary["estimator"].unique()
    columns = _levels(tables, x)[1]
    rows = _levels(tables, y)[1]
    width = PAGE_WIDTH if len(names) > 1 else 4.6
    figure, axes = panels(len(names), columns=2, height=2.4, width=width, sharey=True)
    for panel, name in zip(axes, names, strict=True):
        grid = value[name].unstack().reindex(index=range(len(rows)), columns=range(len(columns)))
        mesh = panel.pcolormesh(grid, cmap="cividis" if ideal is None else "RdBu_r", vmin=low, vmax=high)
        for (row, column), cell in value[name].items() if grid.size <= MOST_WRITTEN_CELLS else ():
            text = with_error(cell, mcse[name][row, column], digits=1).replace(" ± ", "\n±")
            colour = ink_on(mesh.to_rgba(cell))
            panel.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=6, color=colour)
        for axis, labels in ((panel.xaxis, columns), (panel.yaxis, rows)):
            every = -(-len(labels) // 8)
            axis.set_ticks(np.arange(len(labels))[::every] + 0.5, [wrapped(t, 10) for t in labels[::every]])
        panel.set(title=wrapped(name, 44), xlabel=wrapped(path_label(x, tables), 44))
    figure.supylabel(wrapped(path_label(y, tables), 44))
    figure.colorbar(mesh, ax=axes, label=wrapped(label, 40), aspect=30)
    return figure


@styled
def plot_factors(
    results: Any, metric: Metrics = "rmse", target: str | None = None, failures: str = "exclude"
) -> "Figure":
    """The share of a metric's variance over the conditions that each factor explains, the largest first."""
    tables = as_tables(results)
    summary, label = one_target(tables, metric, target, failures)
    shares = factor_importance(tables, metric, target or summary["target"].iloc[0], failures)
    if shares.empty:
        raise InputError("This metric does not vary over the conditions, or has no Monte Carlo errors.")
    largest = shares[shares["factor"] != NOISE].groupby("factor")["value"].max().nlargest(MOST_FACTORS)
    factors = [*largest.index, NOISE]
    estimators = shares.groupby("estimator", sort=False)
    height = 0.6 + len(factors) * (0.14 + 0.05 * estimators.ngroups)
    figure, (panel,) = panels(height=height, width=PAGE_WIDTH)
    for position, (name, own) in enumerate(estimators):
        own = own.set_index("factor").reindex(factors)
        place = np.arange(len(factors)) + 0.7 * ((position + 0.5) / estimators.ngroups - 0.5)
        style = series_style(tables.estimators.index(name))
        panel.errorbar(own["value"], place, xerr=Z95 * own["mcse"], ls="", label=wrapped(name, 60), **style)
    times = " \N{MULTIPLICATION SIGN} "
    labels = [wrapped(times.join(map(short_path, factor.split(times))), 50) for factor in factors]
    panel.set_yticks(range(len(factors)), labels)
    shade_rows(panel, len(factors))
    panel.axvline(0, color=GREY, lw=0.6, zorder=0)
    panel.set(ylim=(len(factors) - 0.5, -0.5), xlabel=wrapped(f"Share of variance explained: {label}", 70))
    shared_legend(figure)
    return figure
