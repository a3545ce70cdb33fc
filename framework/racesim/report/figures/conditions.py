"""A metric by condition, with a series for each estimator."""

from itertools import product
from typing import TYPE_CHECKING, Any

import pandas as pd

from racesim.errors import InputError
from racesim.metrics.paired import differences_by_condition
from racesim.metrics.recovery import parameters
from racesim.metrics.summary import MetricFunction, Names, by_condition
from racesim.metrics.tables import STATE, StudyTables, as_tables, chosen_names
from racesim.report.export import cell_text
from racesim.report.figures.levels import BENCHMARKS, draw_view
from racesim.report.figures.views import View, views
from racesim.report.labels import IN_TARGET_UNITS, metric_label, metric_name, unit
from racesim.report.style import (
    GREY,
    most_lines,
    panels,
    series_style,
    shared_legend,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 36
MOST_CHARACTERS = 64  # of level labels, side by side under one panel
FROM_ZERO = ("rmse", "sd", "interval_width")
IDEAL = {"bias": 0.0, "coverage": 0.95}


@styled
def plot_metric(
    results: Any, metric: str | MetricFunction, targets: Names = None, failures: str = "exclude"
) -> "Figure":
    """A metric by condition and estimator, with 95% Monte Carlo intervals.

    `metric` is a name or a function, as in `summarise`. `targets` are parameters or their families, whose
    cells are pooled; None gives all that have a truth. A value that would flatten all others is written at
    its panel's edge.
    """
    tables = as_tables(results)
    name = metric if isinstance(metric, str) else getattr(metric, "__name__", type(metric).__name__)
    metrics = [metric, *BENCHMARKS] if metric == "accuracy" else [metric]
    summary = by_condition(tables, failures, metrics, _default_targets(tables, name, targets), families=True)
    return _draw(tables, summary, name, IDEAL.get(name))


def plot_accuracy(results: Any, failures: str = "exclude") -> "Figure":
    """The share of trials given the right state, by condition, between chance and the ceiling."""
    return plot_metric(results, "accuracy", STATE, failures)


def plot_bias(results: Any, targets: Names = None, failures: str = "exclude") -> "Figure":
    """The mean of estimate minus truth, by condition. `targets` is as in `plot_metric`."""
    return plot_metric(results, "bias", targets, failures)


@styled
def plot_differences(
    results: Any, estimator: str, metric: str = "rmse", targets: Names = None, failures: str = "exclude"
) -> "Figure":
    """An estimator's metric minus each rival's, on the same data sets, with 95% Monte Carlo intervals."""
    tables = as_tables(results)
    chosen_names("estimator", estimator, tables.estimators)
    pairs = [(estimator, rival) for rival in tables.estimators if rival != estimator]
    targets = _default_targets(tables, metric, targets)
    table = differences_by_condition(tables, pairs, failures, metric, targets, families=True)
    return _draw(tables, table.assign(estimator=table["reference"]), metric, 0, f"{estimator} minus ")


def _default_targets(tables: StudyTables, metric: str, targets: Names) -> Names:
    if targets is not None:
        return targets
    return {"accuracy": STATE, "chose_true": "states"}.get(metric) or parameters(tables) or None


def one_target(
    tables: StudyTables, metric: str | MetricFunction, target: str | None, failures: str
) -> tuple[pd.DataFrame, str]:
    """The metric's summary for the target, or for the first one that has it, and its axis label."""
    targets = _default_targets(tables, str(metric), target)
    summary = by_condition(tables, failures, metric, targets, families=True).dropna(subset="value")
    if summary.empty:
        raise InputError(f"This study has no {getattr(metric, '__name__', metric)} to show.")
    first = summary.iloc[0]
    label = metric_label(first["metric"], first["target"], tables)
    return summary[summary["target"] == first["target"]], label


def _draw(
    tables: StudyTables, summary: pd.DataFrame, metric: str, ideal: float | None, prefix: str = ""
) -> "Figure":
    targets = summary.loc[summary["metric"] == metric, "target"].unique()
    if not len(targets):
        raise InputError(f"This study has no {metric} to show.")
    each_view = views(tables)
    if (count := len(targets) * len(each_view)) > MOST_PANELS:
        raise InputError(f"That makes {count} panels. Name fewer targets, or use plot_nested_loop.")
    present, first = set(summary["estimator"]), each_view[0]
    series = {
        name: series_style(position) | {"label": wrapped(prefix + name, 60)}
        for position, name in enumerate(tables.estimators)
        if name in present
    }
    # Names that would stand under every panel, or that are too many for one, go down the side instead.
    crowded = count > 1 or sum(len(cell_text(level)) + 2 for level in first.levels) > MOST_CHARACTERS
    sideways = len(each_view) == 1 and not first.is_numeric and crowded
    difference = ", difference" * bool(prefix)
    if sideways:
        titles = [name + unit(name, tables) * (metric in IN_TARGET_UNITS) for name in targets]
        figure, axes = _sideways_panels(titles, first, len(series), metric_name(metric) + difference)
    else:
        labels = [metric_label(metric, target, tables) + difference for target in targets]
        figure, axes = _upright_panels(labels, len(each_view))
    for panel, (target, view) in zip(axes, product(targets, each_view), strict=True):
        own = summary[(summary["target"] == target) & summary["condition"].isin(view.levels.index)]
        draw_view(panel, view, own, metric, series, sideways)
        if ideal is not None:
            (panel.axvline if sideways else panel.axhline)(ideal, color=GREY, lw=0.6, zorder=0)
    for panel in axes if metric in FROM_ZERO and not prefix else ():
        (panel.set_xlim if sideways else panel.set_ylim)(0, None)
    shared_legend(figure)
    return figure


def _columns(count: int) -> int:
    return 4 if count in (7, 8) or count > 9 else 2 if count == 4 else 3


def _upright_panels(labels: list[str], each: int) -> tuple["Figure", list["Axes"]]:
    """`each` panels for each of these y labels."""
    count, alone = len(labels) * each, len(labels) == 1
    figure, axes = panels(count, columns=_columns(count), height=1.9 + 0.5 * (count < 4), sharey=alone)
    if alone:
        figure.supylabel(wrapped(labels[0], 48))
    else:
        for position, panel in enumerate(axes):
            panel.set_ylabel(wrapped(labels[position // each], 26))
    return figure, axes


def _sideways_panels(titles: list[str], view: View, series: int, label: str) -> tuple["Figure", list["Axes"]]:
    """A panel for each title, with a row for each of the view's levels."""
    titles, rows = [wrapped(title, 24) for title in titles], [wrapped(cell_text(x), 24) for x in view.levels]
    row_height = max(0.08 + 0.07 * series, 0.04 + 0.12 * most_lines(rows))
    height = 0.5 + 0.13 * most_lines(titles) + len(rows) * row_height
    columns = min(_columns(len(titles)), 3 if len(rows) > 1 else 4)
    figure, axes = panels(len(titles), columns=columns, height=height, sharey=True)
    figure.set_layout_engine("constrained", h_pad=0.08)
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, pad=4)
        panel.set_yticks(range(len(rows)), rows)
    figure.supxlabel(wrapped(label, 60))
    figure.supylabel(wrapped(view.axis or view.title, 48))
    return figure, axes
