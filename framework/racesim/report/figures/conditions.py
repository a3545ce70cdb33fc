"""A metric by condition, with a series for each estimator."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.paired import differences_by_condition
from racesim.metrics.recovery import parameters
from racesim.metrics.summary import MetricFunction, Names, by_condition
from racesim.metrics.tables import STATE, StudyTables, as_tables, chosen_names
from racesim.report.export import cell_text
from racesim.report.figures.views import BASELINE, MOST_TICKS, View, views
from racesim.report.labels import IN_TARGET_UNITS, metric_label, metric_name, unit
from racesim.report.style import GREY, Z95, panels, series_style, shade_rows, shared_legend, styled, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 36
CHARACTERS_PER_INCH = 18
WILD_ERROR, WILD_VALUE = 50, 10  # times the median error, and times the largest of the other values
FROM_ZERO = ("rmse", "sd", "interval_width")
IDEAL = {"bias": 0.0, "coverage": 0.95}
BENCHMARKS: dict[str, dict[str, Any]] = {
    "ceiling": {"color": "black", "ls": "--"},
    "chance": {"color": GREY, "ls": ":"},
}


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
    layout = [(target, view) for target in targets for view in each_view]
    if len(layout) > MOST_PANELS:
        raise InputError(f"That makes {len(layout)} panels. Name fewer targets, or use plot_nested_loop.")
    alone, estimators = len(targets) == 1, tables.estimators
    shown = [name for name in estimators if (summary["estimator"] == name).any()]
    series = {
        name: series_style(estimators.index(name)) | {"label": wrapped(prefix + name, 60)} for name in shown
    }
    columns = 4 if len(layout) in (7, 8) or len(layout) > 9 else 2 if len(layout) == 4 else 3
    # Names that would stand under every panel go down the side instead, once for each row of panels.
    sideways = not alone and len(each_view) == 1 and not each_view[0].is_numeric
    height = 1.9 + 0.5 * (len(layout) < 4)
    titles = {name: wrapped(name + unit(name, tables) * (metric in IN_TARGET_UNITS), 24) for name in targets}
    if sideways:
        columns = min(columns, 3) if len(each_view[0].levels) > 1 else columns
        height = 0.5 + 0.13 * max(title.count("\n") + 1 for title in titles.values())
        height += len(each_view[0].levels) * (0.08 + 0.07 * len(shown))
    figure, axes = panels(len(layout), columns=columns, height=height, sharey=alone or sideways)
    for panel, (target, view) in zip(axes, layout, strict=True):
        own = summary[(summary["target"] == target) & summary["condition"].isin(view.levels.index)]
        _draw_view(panel, view, own, metric, series, sideways)
        if ideal is not None:
            (panel.axvline if sideways else panel.axhline)(ideal, color=GREY, lw=0.6, zorder=0)
        if sideways:
            panel.set_title(titles[target], pad=4)
        elif not alone:
            panel.set_ylabel(wrapped(metric_label(metric, target, tables), 26))
    if metric in FROM_ZERO and not prefix:
        for panel in axes:
            (panel.set_xlim if sideways else panel.set_ylim)(0, None)
    difference = ", difference" * bool(prefix)
    if alone:
        figure.supylabel(wrapped(metric_label(metric, targets[0], tables) + difference, 48))
    elif sideways:
        figure.set_layout_engine("constrained", h_pad=0.08)
        figure.supxlabel(wrapped(metric_name(metric) + difference, 80))
        figure.supylabel(wrapped(each_view[0].axis or each_view[0].title, 48))
    shared_legend(figure)
    return figure


def _draw_view(
    panel: "Axes", view: View, summary: pd.DataFrame, metric: str, series: dict[str, Any], sideways: bool
) -> None:
    levels, places, gap = view.places()
    rows = summary[summary["metric"] == metric].astype({"value": float, "mcse": float})
    rows = rows.assign(wild=_is_wild(rows))
    step = gap * (0.12 if view.is_numeric else 0.7) / max(len(series), 3 - sideways)
    for position, (name, style) in enumerate(series.items()):
        own = rows[rows["estimator"] == name].set_index("condition").reindex(levels.index)
        at, wild = places + step * (position - (len(series) - 1) / 2), own["wild"].eq(True).to_numpy()
        value, bar = own["value"].mask(wild), Z95 * own["mcse"]
        if sideways:
            panel.errorbar(value, at, xerr=bar, ls="", **style)
        else:
            panel.errorbar(at, value, bar, ls="-" if view.is_numeric else "", **style)
        for place, beyond in zip(at[wild], own["value"][wild], strict=True):
            _point_beyond(panel, place, beyond, style["color"], sideways)
    for name, style in BENCHMARKS.items():
        level = summary[summary["metric"] == name].groupby("condition")["value"].mean().reindex(levels.index)
        if level.notna().any():
            panel.hlines(level, places - 0.4 * gap, places + 0.4 * gap, lw=0.8, label=name, **style)
    if sideways:
        panel.set_yticks(places, [wrapped(cell_text(level), 24) for level in levels])
        panel.set_ylim(places[-1] + 0.5, -0.5)
        panel.tick_params(left=False)
        panel.locator_params(axis="x", nbins=4)
        shade_rows(panel, len(places))
    else:
        every = -(-len(places) // MOST_TICKS) if view.is_numeric else 1
        _label_levels(panel, places[::every], [cell_text(level) for level in levels[::every]])
        panel.set(title=wrapped(view.title, 28), xlabel=wrapped(view.axis, 28))
        panel.set_xlim(places[0] - 0.5 * gap, places[-1] + 0.5 * gap)


def _is_wild(rows: pd.DataFrame) -> pd.Series:
    """Values that a few runaway fits have carried so far off that they would flatten all the others."""
    errors = rows["mcse"]
    noisy = errors > WILD_ERROR * errors[errors > 0].quantile(0.5, "lower")
    return noisy & (rows["value"].abs() > WILD_VALUE * (rows["value"].abs() + Z95 * errors)[~noisy].max())


def _point_beyond(panel: "Axes", place: float, value: float, colour: str, sideways: bool) -> None:
    """Writes a value at the edge of its panel, with an arrow."""
    number, high = f"{float(f'{value:.3g}'):,g}".replace("-", "\N{MINUS SIGN}"), value > 0
    text = f"{number} →" if high else f"← {number}"
    style: dict[str, Any] = {"ha": "right" if high else "left", "va": "center", "size": 6.5, "color": colour}
    if sideways:
        panel.text(high, place, text, transform=panel.get_yaxis_transform(), **style)
    else:
        style |= {"rotation": 90, "rotation_mode": "anchor"}
        panel.text(place, high, text, transform=panel.get_xaxis_transform(), **style)


def _label_levels(panel: "Axes", places: np.ndarray, labels: list[str]) -> None:
    """Level labels in lines as wide as there is room for or, if neighbours would still touch, slanted."""
    figure: Any = panel.figure
    inches = (figure.get_figwidth() - 0.6) / figure.axes[0].get_gridspec().ncols - 0.15
    room = inches * CHARACTERS_PER_INCH / len(labels)
    longest_words = [max(map(len, label.split()), default=0) for label in labels]
    texts = [
        wrapped(label, word if label.endswith(BASELINE) else max(int(room), word, 1))
        for label, word in zip(labels, longest_words, strict=True)
    ]
    widths = np.array([max(map(len, text.split("\n"))) for text in texts])
    if ((widths[1:] + widths[:-1]) / 2 + 0.5 <= room).all() and widths.max() < 2 * room:
        panel.set_xticks(places, texts)
    else:
        texts = [wrapped(label, 24) for label in labels]
        panel.set_xticks(places, texts, rotation=40, ha="right", rotation_mode="anchor")
