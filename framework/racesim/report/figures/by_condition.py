"""A metric by condition, with a series for each estimator, and how conditions are shared out among panels."""

from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.definitions import is_p_value
from racesim.metrics.recovery import parameters
from racesim.metrics.rivals import differences_by_condition
from racesim.metrics.summary import Metrics, Names, by_condition, wanted_metrics
from racesim.metrics.tables import STATE, StudyTables, as_tables, chosen_names
from racesim.report.export import cell_text, level_texts
from racesim.report.labels import (
    IN_TARGET_UNITS,
    condition_columns,
    condition_labels,
    levels_label,
    metric_label,
    metric_name,
    path_label,
    unit,
)
from racesim.report.style import (
    GREY,
    bars,
    most_lines,
    one_line,
    panels,
    series_style,
    shade_rows,
    shared_legend,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_TICKS = 8
BASELINE = "baseline"
MOST_PANELS = 36
MOST_CHARACTERS = 64  # of level labels, side by side under one panel
FROM_ZERO = ("rmse", "sd", "empirical_se", "model_se", "interval_width")
IDEAL = {"bias": 0.0, "relative_bias": 0.0, "coverage": 0.95, "bias_eliminated_coverage": 0.95}
CHARACTERS_PER_INCH = 18
OUTLYING_ERROR, OUTLYING_VALUE = 50, 10  # times the median error, and times the largest of the other values
# What a metric is to be read against. Each estimator has its own, except for the ceiling.
BENCHMARKS = {"accuracy": ["ceiling", "chance"], "model_se": ["empirical_se"]}


class View(NamedTuple):
    """The conditions of one panel, and their levels along its axis."""

    title: str
    axis: str
    levels: pd.Series

    @property
    def is_numeric(self) -> bool:
        return self.levels.dtype.kind in "if" and bool(np.isfinite(self.levels.astype(float)).all())

    def places(self) -> tuple[pd.Series, np.ndarray, float]:
        """The levels in order, where they lie, and the room around each. Wide ranges are on a log scale."""
        if not self.is_numeric:
            return self.levels, np.arange(len(self.levels), dtype=float), 1.0
        levels = self.levels.sort_values()
        x = levels.to_numpy(float)
        if len(x) > 2 and x[0] > 0 and x[-1] / x[0] >= 8 and np.median(x) < x[-1] / 2.5:
            x = np.log(x)
        return levels, x, min(np.diff(x).min(), np.ptp(x) / 3) if len(x) > 1 else 1.0


def views(tables: StudyTables) -> list[View]:
    """A panel for each manipulation or, in a grid, for each setting of all paths but the longest."""
    conditions = tables.conditions
    paths = tables.varied_paths
    if {"manipulation", "level"} <= set(conditions.columns) and len(conditions) > 1:
        baseline = conditions["manipulation"] == BASELINE
        changed = conditions[~baseline].groupby("manipulation", sort=False, observed=True)
        return [
            _around_baseline(tables, str(name), own, conditions[baseline], paths) for name, own in changed
        ]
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
    labels = condition_columns(tables).iloc[:, [paths.index(path) for path in others]]
    return [
        View(levels_label(labels.loc[own.index]), path_label(along, tables), own[along])
        for _, own in settings
    ]


def _around_baseline(
    tables: StudyTables, name: str, own: pd.DataFrame, baseline: pd.DataFrame, paths: list[str]
) -> View:
    both = pd.concat([baseline, own])
    is_baseline = both["manipulation"] == BASELINE
    levels = level_texts(both["level"]).mask(is_baseline, BASELINE)
    moved = [path for path in paths if both[path].nunique() > 1]
    if moved:
        numbers = pd.to_numeric(both[moved[0]].astype(object), errors="coerce")
        known = numbers.dropna().map(cell_text)
        # Where the labels are the path's own values, the baseline shows its value too.
        alike = all(levels[row].startswith((text, BASELINE)) for row, text in known.items())
        if alike and (len(known) > 1 or len(moved) == 1):
            levels = levels.mask(is_baseline & numbers.notna(), numbers.map(cell_text) + f" {BASELINE}")
        if len(known) == len(numbers):
            levels = levels[numbers.sort_values(kind="stable").index]
    return View(path_label(name, tables), "", levels)


@styled
def plot_metric(results: Any, metric: Metrics, targets: Names = None, failures: str = "exclude") -> "Figure":
    """A metric by condition and estimator, with 95% Monte Carlo intervals.

    `metric` is a name or a function, as in `summarise`. `targets` are parameters or their families, whose
    cells are pooled; None gives all that have a truth. A value that would flatten all others is written at
    its panel's edge.
    """
    tables = as_tables(results)
    name = _one_name(metric)
    metrics = [name, *BENCHMARKS[name]] if isinstance(metric, str) and name in BENCHMARKS else metric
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


def _one_name(metric: Metrics) -> str:
    names = list(wanted_metrics(metric) or ())
    if len(names) != 1:
        raise InputError(f"A figure shows one metric; got {metric!r}.")
    return names[0]


def _default_targets(tables: StudyTables, metric: str, targets: Names) -> Names:
    special = {"accuracy": STATE, "above_chance": STATE, "chose_true": "states"}
    tests = list(filter(is_p_value, tables.targets)) if metric == "rejection_rate" else []
    return (special.get(metric) or [*parameters(tables), *tests] or None) if targets is None else targets


def one_target(
    tables: StudyTables, metric: Metrics, target: str | None, failures: str
) -> tuple[pd.DataFrame, str]:
    """The metric's summary for the target, or for the first one that has it, and its axis label."""
    targets = _default_targets(tables, _one_name(metric), target)
    summary = by_condition(tables, failures, metric, targets, families=True).dropna(subset="value")
    if summary.empty:
        raise InputError(f"This study has no {_one_name(metric)} to show.")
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
    present = set(summary["estimator"][summary["metric"] == metric])
    first = each_view[0]
    series = {
        name: series_style(position) | {"label": wrapped(prefix + name, 60)}
        for position, name in enumerate(tables.estimators)
        if name in present
    }
    # Names that would stand under every panel, or that are too many for one, go down the side instead.
    crowded = count > 1 or sum(len(cell_text(level)) + 2 for level in first.levels) > MOST_CHARACTERS
    sideways = len(each_view) == 1 and not first.is_numeric and crowded
    difference = ", difference" if prefix else ""
    if sideways:
        titles = [name + unit(name, tables) if metric in IN_TARGET_UNITS else name for name in targets]
        figure, axes = _sideways_panels(titles, first, len(series), metric_name(metric) + difference)
    else:
        labels = [metric_label(metric, target, tables) + difference for target in targets]
        figure, axes = _upright_panels(labels, len(each_view))
    for panel, (target, view) in zip(axes, product(targets, each_view), strict=True):
        own = summary[(summary["target"] == target) & summary["condition"].isin(view.levels.index)]
        _draw_view(panel, view, own, metric, series, sideways)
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
    count = len(labels) * each
    alone = len(labels) == 1
    figure, axes = panels(count, columns=_columns(count), height=1.9 + 0.5 * (count < 4), sharey=alone)
    if alone:
        figure.supylabel(wrapped(labels[0], 48))
    else:
        for position, panel in enumerate(axes):
            panel.set_ylabel(wrapped(labels[position // each], 26))
    return figure, axes


def _sideways_panels(titles: list[str], view: View, series: int, label: str) -> tuple["Figure", list["Axes"]]:
    """A panel for each title, with a row for each of the view's levels."""
    titles = [wrapped(title, 24) for title in titles]
    rows = [wrapped(text, 24) for text in level_texts(view.levels)]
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


def _draw_view(
    panel: "Axes", view: View, summary: pd.DataFrame, metric: str, series: dict[str, Any], sideways: bool
) -> None:
    levels, places, gap = view.places()
    rows = summary[summary["metric"] == metric].astype({"value": float, "mcse": float})
    rows = rows.assign(outlying=_is_outlying(rows))
    step = gap * (0.12 if view.is_numeric else 0.7) / max(len(series), 3 - sideways)
    tick = max(step / 2, 0.06 * gap)
    for position, (name, style) in enumerate(series.items()):
        own = rows[rows["estimator"] == name].set_index("condition").reindex(levels.index)
        at = places + step * (position - (len(series) - 1) / 2)
        outlying = own["outlying"].eq(True).to_numpy()
        value = own["value"].mask(outlying)
        bar = bars(own)
        if sideways:
            panel.errorbar(value, at, xerr=bar, ls="", **style)
        else:
            panel.errorbar(at, value, bar, ls="-" if view.is_numeric else "", **style)
        for place, beyond in zip(at[outlying], own["value"][outlying], strict=True):
            _point_beyond(panel, place, beyond, style["color"], sideways)
        for benchmark in BENCHMARKS.get(metric, ()):
            level = summary[(summary["metric"] == benchmark) & (summary["estimator"] == name)]
            level = level.set_index("condition")["value"].reindex(levels.index)
            lines = partial(panel.vlines if sideways else panel.hlines, lw=0.8, label=metric_name(benchmark))
            if benchmark == "ceiling" and level.notna().any():
                lines(level, places - 0.4 * gap, places + 0.4 * gap, color="black", ls="--")
            elif level.notna().any():
                lines(level, at - tick, at + tick, color=GREY, lw=1.2, zorder=3)
    if sideways:
        panel.set_ylim(places[-1] + 0.5, -0.5)
        panel.tick_params(left=False)
        panel.locator_params(axis="x", nbins=4)
        shade_rows(panel, len(places))
    else:
        every = -(-len(places) // MOST_TICKS) if view.is_numeric else 1
        _label_levels(panel, places[::every], list(level_texts(levels)[::every]))
        panel.set(title=wrapped(view.title, 28), xlabel=wrapped(view.axis, 28))
        panel.set_xlim(places[0] - 0.5 * gap, places[-1] + 0.5 * gap)


def _is_outlying(rows: pd.DataFrame) -> pd.Series:
    """Values that a few runaway fits have carried so far off that they would flatten all the others."""
    errors = rows["mcse"]
    noisy = errors > OUTLYING_ERROR * errors[errors > 0].quantile(0.5, "lower")
    return noisy & (rows["value"].abs() > OUTLYING_VALUE * (rows["value"].abs() + 2 * errors)[~noisy].max())


def _point_beyond(panel: "Axes", place: float, value: float, colour: str, sideways: bool) -> None:
    """Writes a value at the edge of its panel, with an arrow."""
    number = f"{float(f'{value:.3g}'):,g}".replace("-", "\N{MINUS SIGN}")
    high = value > 0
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
        texts = [one_line(label, 24) for label in labels]
        panel.set_xticks(places, texts, rotation=40, ha="right", rotation_mode="anchor")
