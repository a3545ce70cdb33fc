"""A metric by condition, with a series for each estimator."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.paired import differences_by_condition
from racesim.metrics.recovery import parameters
from racesim.metrics.summary import MetricFunction, Names, by_condition
from racesim.metrics.tables import STATE, StudyTables, as_tables, chosen_names
from racesim.report.export import cell_text
from racesim.report.labels import condition_labels, levels_label, metric_label, path_label
from racesim.report.style import GREY, Z95, panels, series_style, shared_legend, styled, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 36
MOST_TICKS = 8
IDEAL = {"bias": 0.0, "coverage": 0.95}
BENCHMARKS: dict[str, dict[str, Any]] = {
    "ceiling": {"color": "black", "ls": "--"},
    "chance": {"color": GREY, "ls": ":"},
}


class View(NamedTuple):
    """The conditions of one panel, and their levels along its x axis."""

    title: str
    axis: str
    levels: pd.Series


def views(tables: StudyTables) -> list[View]:
    """A panel for each manipulation or, in a grid, for each setting of all paths but the longest."""
    conditions, paths = tables.conditions, tables.varied_paths
    if {"manipulation", "level"} <= set(conditions.columns) and len(conditions) > 1:
        baseline = conditions["manipulation"] == "baseline"
        changed = conditions[~baseline].groupby("manipulation", sort=False, observed=True)
        return [_around_baseline(tables, str(name), own, conditions[baseline]) for name, own in changed]
    if not paths:
        return [View("", "", pd.Series("", index=conditions.index))]
    text = conditions[paths].map(str)
    along = max(paths, key=lambda path: (text[path].nunique(), conditions[path].dtype.kind in "if"))
    others = [path for path in paths if path != along]
    settings = conditions.groupby([text[path] for path in others] or (lambda _: 0), sort=False)
    if settings.ngroups == len(conditions) > MOST_TICKS:
        return [View("", "Condition (row of the sweep, from 0)", conditions.index.to_series())]
    if settings.ngroups == len(conditions):
        return [View("", "", condition_labels(tables))]
    names = {path: path_label(path, tables) for path in paths}
    return [
        View(levels_label(own[others].rename(columns=names)), names[along], own[along]) for _, own in settings
    ]


def _around_baseline(tables: StudyTables, name: str, own: pd.DataFrame, baseline: pd.DataFrame) -> View:
    both = pd.concat([baseline, own])
    levels = both["level"].map(cell_text).astype(object).mask(both["manipulation"] == "baseline", "baseline")
    moved = [path for path in tables.varied_paths if both[path].nunique() > 1]
    numbers = pd.to_numeric(both[moved[0]].astype(object), errors="coerce") if moved else None
    if numbers is not None and numbers.notna().all():
        levels = levels[numbers.sort_values(kind="stable").index]
    return View(path_label(name, tables), "", levels)


@styled
def plot_metric(
    results: Any, metric: str | MetricFunction, targets: Names = None, failures: str = "exclude"
) -> "Figure":
    """A metric by condition and estimator, with 95% Monte Carlo intervals.

    `metric` is a name or a function, as in `summarise`. `targets` are parameters or their families, whose
    cells are pooled; None gives all that have a truth.
    """
    tables = as_tables(results)
    name = metric if isinstance(metric, str) else getattr(metric, "__name__", type(metric).__name__)
    metrics = [metric, *BENCHMARKS] if metric == "accuracy" else [metric]
    summary = by_condition(tables, failures, metrics, default_targets(tables, name, targets), families=True)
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
    targets = default_targets(tables, metric, targets)
    table = differences_by_condition(tables, pairs, failures, metric, targets, families=True)
    return _draw(tables, table.assign(estimator=table["reference"]), metric, 0, f"{estimator} minus ")


def default_targets(tables: StudyTables, metric: str, targets: Names) -> Names:
    if targets is not None:
        return targets
    return {"accuracy": STATE, "chose_true": "states"}.get(metric) or parameters(tables) or None


def _draw(
    tables: StudyTables, summary: pd.DataFrame, metric: str, ideal: float | None, prefix: str = ""
) -> "Figure":
    targets = summary.loc[summary["metric"] == metric, "target"].unique()
    if not len(targets):
        raise InputError(f"This study has no {metric} to show.")
    layout = [(target, view) for target in targets for view in views(tables)]
    if len(layout) > MOST_PANELS:
        raise InputError(f"That makes {len(layout)} panels. Name fewer targets, or use plot_nested_loop.")
    one_target = len(targets) == 1
    columns = 4 if len(layout) in (7, 8) or len(layout) > 9 else 2 if len(layout) == 4 else 3
    figure, axes = panels(
        len(layout), columns=columns, height=1.9 + 0.5 * (len(layout) < 4), sharey=one_target
    )
    for panel, (target, view) in zip(axes, layout, strict=True):
        own = summary[(summary["target"] == target) & summary["condition"].isin(view.levels.index)]
        _draw_view(panel, view, own, metric, tables.estimators, prefix)
        if ideal is not None:
            panel.axhline(ideal, color=GREY, lw=0.6, zorder=0)
        if not one_target:
            panel.set_ylabel(wrapped(metric_label(metric, target, tables), 26))
    if one_target:
        figure.supylabel(
            wrapped(metric_label(metric, targets[0], tables) + ", difference" * bool(prefix), 48)
        )
    shared_legend(figure)
    return figure


def _draw_view(
    panel: "Axes", view: View, summary: pd.DataFrame, metric: str, estimators: list[str], prefix: str
) -> None:
    numeric = view.levels.dtype.kind in "if" and np.isfinite(view.levels.astype(float)).all()
    levels = view.levels.sort_values() if numeric else view.levels
    x = levels.to_numpy(float) if numeric else np.arange(len(levels), dtype=float)
    logarithmic = numeric and len(x) > 2 and x[0] > 0 and x[-1] / x[0] >= 8 and np.median(x) < x[-1] / 2.5
    x = np.log(x) if logarithmic else x
    gap = min(np.diff(x).min(), np.ptp(x) / 3) if numeric and len(x) > 1 else 1.0
    shown = [name for name in estimators if (summary["estimator"] == name).any()]
    for position, name in enumerate(shown):
        own = summary[(summary["estimator"] == name) & (summary["metric"] == metric)]
        own = own.set_index("condition").reindex(levels.index)
        panel.errorbar(
            x + gap * (position - (len(shown) - 1) / 2) * (0.12 if numeric else 0.6) / max(len(shown), 3),
            own["value"].astype(float),
            Z95 * own["mcse"].astype(float),
            ls="-" if numeric else "",
            label=wrapped(prefix + name, 60),
            **series_style(estimators.index(name)),
        )
    for name, style in BENCHMARKS.items():
        level = summary[summary["metric"] == name].groupby("condition")["value"].mean().reindex(levels.index)
        if level.notna().any():
            panel.hlines(level, x - 0.4 * gap, x + 0.4 * gap, lw=0.8, label=name, **style)
    every = -(-len(x) // MOST_TICKS) if numeric else 1
    labels = [cell_text(level) for level in levels[::every]]
    crowded = len(labels) * max(map(len, labels)) > 190 / len(panel.figure.axes[:4]) ** 1.3
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    panel.set_xticks(x[::every], [wrapped(label, 24) for label in labels], **slanted)
    panel.set(title=wrapped(view.title, 28), xlabel=wrapped(view.axis, 28))
    panel.set_xlim(x[0] - 0.5 * gap, x[-1] + 0.5 * gap)
