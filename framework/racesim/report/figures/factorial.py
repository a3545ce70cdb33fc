"""Figures for studies with many conditions."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.definitions import covered, error
from racesim.metrics.factors import NOISE, factor_importance
from racesim.metrics.failures import Selector
from racesim.metrics.summary import MetricFunction, by_condition, target_groups
from racesim.metrics.tables import StudyTables, as_tables, chosen_names
from racesim.report.export import cell_text, with_error
from racesim.report.figures.conditions import IDEAL, default_targets
from racesim.report.labels import metric_label, path_label, short_path, unit
from racesim.report.style import (
    COLOURS,
    GREY,
    PAGE_WIDTH,
    Z95,
    panels,
    series_style,
    shared_legend,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_INTERVALS = 400
MOST_FACTORS = 10
MOST_WRITTEN_CELLS = 36


def _one_target(
    tables: StudyTables, metric: str | MetricFunction, target: str | None, failures: str
) -> tuple[pd.DataFrame, str]:
    """The metric's summary for the target, or for the first one that has it, and its axis label."""
    targets = default_targets(tables, str(metric), target)
    summary = by_condition(tables, failures, metric, targets, families=True).dropna(subset="value")
    if summary.empty:
        raise InputError(f"This study has no {getattr(metric, '__name__', metric)} to show.")
    first = summary.iloc[0]
    return summary[summary["target"] == first["target"]], metric_label(
        first["metric"], first["target"], tables
    )


def _levels(tables: StudyTables, path: str) -> tuple[pd.Series, list[str]]:
    """Each condition's position among the path's levels, and their labels."""
    column = tables.conditions[path]
    numeric = column.dtype.kind in "if"
    codes, levels = pd.factorize(column if numeric else column.map(str), sort=numeric, use_na_sentinel=False)
    return pd.Series(codes, index=column.index), [cell_text(level) for level in levels]


def _two_or_more_paths(tables: StudyTables) -> list[str]:
    if len(tables.varied_paths) < 2:
        raise InputError("This figure is for a study that sweeps two or more paths. Use plot_metric.")
    return tables.varied_paths


@styled
def plot_nested_loop(
    results: Any, metric: str | MetricFunction = "bias", target: str | None = None, failures: str = "exclude"
) -> "Figure":
    """A metric in every condition along one axis, with each path's level traced underneath."""
    tables = as_tables(results)
    levels = {path: _levels(tables, path) for path in _two_or_more_paths(tables)}
    summary, label = _one_target(tables, metric, target, failures)
    order = pd.DataFrame({path: codes for path, (codes, _) in levels.items()}).sort_values(list(levels))
    edges, legend_height = np.arange(len(order) + 1), 0.42 * len(levels)
    figure, (top, bottom) = panels(
        2,
        columns=1,
        height=(2.9 + legend_height) / 2,
        width=PAGE_WIDTH,
        sharex=True,
        height_ratios=[2.6, legend_height],
    )
    for name, own in summary.groupby("estimator", sort=False):
        value, mcse = own.set_index("condition").reindex(order.index)[["value", "mcse"]].to_numpy(float).T
        style = series_style(tables.estimators.index(name))
        low, high = (np.append(value + sign * Z95 * mcse, np.nan) for sign in (-1, 1))
        top.fill_between(edges, low, high, step="post", color=style["color"], alpha=0.25, lw=0)
        top.stairs(value, edges, baseline=None, color=style["color"], lw=0.8)
        every = max(1, len(value) // 25)
        top.plot(edges[:-1:every] + 0.5, value[::every], ls="", ms=2.5, label=wrapped(name, 60), **style)
    if isinstance(metric, str) and metric in IDEAL:
        top.axhline(IDEAL[metric], color=GREY, lw=0.6, zorder=0)
    for row, (path, (_, names)) in enumerate(levels.items()):
        bottom.stairs(0.4 * order[path] / (len(names) - 1) - row, edges, baseline=None, color=GREY, lw=0.7)
        text = f"{path_label(path, tables)}: {', '.join(names)}"
        bottom.text(0, 0.52 - row, wrapped(text if len(text) < 110 else text[:108] + "…", 110), size=7)
    top.set_ylabel(wrapped(label, 44))
    top.tick_params(bottom=False)
    bottom.set(xlim=(0, len(order)), ylim=(0.9 - len(levels), 0.9), yticks=[], xlabel="Conditions, in order")
    bottom.spines["left"].set_visible(False)
    shared_legend(figure)
    return figure


@styled
def plot_heat_map(
    results: Any,
    metric: str | MetricFunction = "rmse",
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
    summary, label = _one_target(tables, metric, target, failures)
    codes = {path: summary["condition"].map(_levels(tables, path)[0]) for path in paths}
    paths.sort(key=lambda path: -summary.groupby(["estimator", codes[path]])["value"].transform("mean").var())
    x = chosen_names("swept path", x, [path for path in paths if path != y])[0]
    y = chosen_names("swept path", y, [path for path in paths if path != x])[0]
    cells = summary.assign(variance=summary["mcse"] ** 2).groupby(["estimator", codes[y], codes[x]])
    value, mcse = cells["value"].mean(), np.sqrt(cells["variance"].mean() / cells.size())
    ideal = IDEAL.get(metric) if isinstance(metric, str) else None
    low, high = value.min(), value.max()
    if ideal is not None:
        low, high = ideal + np.array([-1, 1]) * abs(value - ideal).max()
    names, columns, rows = summary["estimator"].unique(), _levels(tables, x)[1], _levels(tables, y)[1]
    width = PAGE_WIDTH if len(names) > 1 else 4.6
    figure, axes = panels(len(names), columns=2, height=2.4, width=width, sharey=True)
    for panel, name in zip(axes, names, strict=True):
        grid = value[name].unstack().reindex(index=range(len(rows)), columns=range(len(columns)))
        mesh = panel.pcolormesh(grid, cmap="cividis" if ideal is None else "RdBu_r", vmin=low, vmax=high)
        for (row, column), cell in value[name].items() if grid.size <= MOST_WRITTEN_CELLS else ():
            colour = "white" if np.dot(mesh.to_rgba(cell)[:3], [0.3, 0.59, 0.11]) < 0.5 else "black"
            text = with_error(cell, mcse[name][row, column]).replace(" ± ", "\n±")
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
    results: Any, metric: str | MetricFunction = "rmse", target: str | None = None, failures: str = "exclude"
) -> "Figure":
    """The share of a metric's variance over the conditions that each factor explains, the largest first."""
    tables = as_tables(results)
    summary, label = _one_target(tables, metric, target, failures)
    shares = factor_importance(tables, metric, target or summary["target"].iloc[0], failures)
    if shares.empty:
        raise InputError("This metric does not vary over the conditions, or has no Monte Carlo errors.")
    largest = shares[shares["factor"] != NOISE].groupby("factor")["value"].max().nlargest(MOST_FACTORS)
    factors, estimators = [*largest.index, NOISE], shares.groupby("estimator", sort=False)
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
    panel.axvline(0, color=GREY, lw=0.6, zorder=0)
    panel.set(ylim=(len(factors) - 0.5, -0.5), xlabel=wrapped(f"Share of variance explained: {label}", 70))
    shared_legend(figure)
    return figure


@styled
def plot_zip(
    results: Any, target: str | None = None, condition: int = 0, failures: str = "exclude"
) -> "Figure":
    """Each fit's interval around the truth, sorted by how near it comes to missing, a panel an estimator.

    Where coverage is right, the intervals above the 95th centile miss, on both sides alike.
    """
    tables = as_tables(results)
    summary, _ = _one_target(tables, "coverage", target, failures)
    name = summary["target"].iloc[0]
    summary = summary[summary["condition"] == tables.checked_condition(condition)]
    if summary.empty:
        raise InputError(f"There are no intervals of {name!r} in condition {condition}.")
    selector, targets = Selector(tables, failures), target_groups(tables, target or name, families=True)[name]
    figure, axes = panels(len(summary), height=2.6, sharex=True, sharey=True)
    for panel, row in zip(axes, summary.itertuples(), strict=True):
        rows = selector.select(row.estimator, targets).rows
        rows = rows[(rows["condition"] == condition) & ~np.isnan(covered(rows))]
        arm = np.where(error(rows) > 0, rows["estimate"] - rows["lower"], rows["upper"] - rows["estimate"])
        order = np.lexsort([abs(error(rows)) / arm, 1 - covered(rows)])
        picks = np.unique(np.linspace(0, len(rows) - 1, MOST_INTERVALS).astype(int))
        rows, centile = rows.iloc[order[picks]], 100 * (picks + 0.5) / len(rows)
        lower, upper = (rows[end] - rows["truth"] for end in ("lower", "upper"))
        for covers, colour, label in ((1, COLOURS[5], "covers"), (0, COLOURS[1], "misses")):
            own = covered(rows) == covers
            panel.hlines(centile[own], lower[own], upper[own], color=colour, lw=0.6, label=label)
        panel.axvline(0, color="black", lw=0.6)
        panel.axhline(95, color="black", lw=0.6, ls="--")
        panel.set_title(f"{wrapped(row.estimator)}\ncoverage {with_error(row.value, row.mcse)}")
        panel.set_xlabel(wrapped(f"Interval minus true {name}{unit(name, tables)}"))
    figure.supylabel("Centile of error over the interval's arm")
    shared_legend(figure)
    return figure
