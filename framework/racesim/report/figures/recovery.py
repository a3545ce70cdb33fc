"""Parameter recovery: truth against estimate."""

from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.across import held_paths, representatives
from racesim.metrics.correlation import CASE, cases
from racesim.metrics.definitions import FOR_PARAMETERS
from racesim.metrics.failures import Selection
from racesim.metrics.recovery import parameter_rows, truth_varies
from racesim.metrics.summary import Names, measure, target_groups
from racesim.metrics.tables import StudyTables, as_tables, family
from racesim.report.labels import unit
from racesim.report.style import (
    COLOURS,
    PAGE_WIDTH,
    panels,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 1500
MOST_FAMILIES = 24
FENCE = 5  # interquartile ranges
ANNOTATIONS = {
    "correlation_of_means": "r of means",
    "correlation": "r of one fit",
    "coverage": "coverage",
}


class Panel(NamedTuple):
    family: str
    rows: pd.DataFrame
    notes: list[str]


@styled
def plot_recovery(
    results: Any,
    estimator: Names = None,
    condition: int | None = None,
    failures: str = "exclude",
    *,
    targets: Names = None,
) -> "Figure":
    """Truth against estimate, a panel a parameter family, with both correlations and the coverage.

    A truth that is kept through the replications shows its mean estimate and the central 95% of its
    estimates. Redrawn truths show single fits. Without a `condition` (a row of the study's conditions),
    it is the first if the truth varies among people, and otherwise those that differ from the first only in
    paths that move a truth. Of `targets`, or of all, the first 24 families are shown. A list of estimators
    sets their panels side by side.
    """
    tables = as_tables(results)
    names: list[Any] = [estimator] if estimator is None or isinstance(estimator, str) else list(estimator)
    shown = [
        Panel(family_name, rows, [wrapped(name, 24)] * (len(names) > 1) + _annotations(rows))
        for name in names
        for family_name, rows in _families(tables, name, condition, failures, targets).items()
    ]
    small = len(shown) > 9 or len(names) > 3
    figure, axes = _squares(shown, 4 if small else 2 if len(shown) == 4 else 3)
    # One condition's parameters tell its runner, where the study has several.
    own = [each.family for each in shown if condition is not None]
    units = {each.family: unit(each.family, tables) or unit(each.family, own) for each in shown}
    reached: dict[str, list[float]] = {}
    for panel, (name, rows, notes) in zip(axes, shown, strict=True):
        _draw_recovery(panel, rows)
        (low, high), drawn = _fences(rows), panel.dataLim.intervaly
        reached.setdefault(name, []).extend([*panel.dataLim.intervalx, *np.clip(drawn, low, high)])
        if drawn[0] < low or drawn[1] > high:
            notes.append(f"off the scale: {(~rows['estimate'].between(low, high)).sum():,} of {len(rows):,}")
    for panel, (name, _, notes) in zip(axes, shown, strict=True):
        margin = 0.05 * (np.ptp(reached[name]) or abs(reached[name][0]) or 1)
        limits = min(reached[name]) - margin, max(reached[name]) + margin
        panel.plot(limits, limits, ls="--", color="black", lw=0.6, zorder=1.5)
        panel.set_title("\n".join(notes), size=6 if small else 6.5, loc="right", pad=2)
        panel.set(xlim=limits, ylim=limits, ylabel=f"Estimate{units[name]}")
        panel.set_xlabel(wrapped(f"True {name}{units[name]}", 20 if small else 28))
        panel.locator_params(nbins=4)
    return figure


def _squares(shown: list[Panel], columns: int) -> tuple["Figure", list["Axes"]]:
    """Panels that come out about square below their notes."""
    columns = min(columns, len(shown))
    side, notes = min(2.4, PAGE_WIDTH / columns), max(len(each.notes) for each in shown)
    height = side - 0.1 + 0.1 * notes - 0.5 / ceil(len(shown) / columns)
    return panels(len(shown), columns=columns, height=height, width=side * columns)


def _families(
    tables: StudyTables, estimator: str | None, condition: int | None, failures: str, targets: Names
) -> dict[str, pd.DataFrame]:
    """The rows of each family, leaving out those whose truth is constant unless all are."""
    rows = parameter_rows(tables, estimator, failures, condition)[1]
    rows = rows[rows["target"].isin(list(target_groups(tables, targets, families=False)))]
    if condition is None and len(rows):
        rows = rows[rows["condition"].isin(recovery_conditions(tables, rows))]
    if rows.empty:
        raise InputError("There are no usable estimates to show.")
    families = dict(iter(rows.groupby(rows["target"].map(family).astype(object), sort=False)))
    moving = {name: own for name, own in families.items() if truth_varies(own, ["target"])} or families
    return dict(list(moving.items())[:MOST_FAMILIES])


def _annotations(rows: pd.DataFrame) -> list[str]:
    metrics = {name: FOR_PARAMETERS[name] for name in ANNOTATIONS}
    measured = measure(Selection(rows, rows[:0]), ["estimator"], metrics).dropna(subset="value")
    return [
        f"{ANNOTATIONS[row.metric]} {row.value:.3f}" + f" ± {max(row.mcse, 0.001):.3f}" * (row.mcse > 0)
        for row in measured.itertuples()
    ]


def _fences(rows: pd.DataFrame) -> tuple[float, float]:
    """Beyond these, runaway estimates would squeeze all the others into a corner."""
    first, third = rows["estimate"].quantile([0.25, 0.75])
    reach = max(FENCE * (third - first), 2 * np.ptp(rows["truth"]))
    return min(first - reach, rows["truth"].min()), max(third + reach, rows["truth"].max())


def recovery_conditions(tables: StudyTables, rows: pd.DataFrame) -> list[int]:
    """The first condition that has rows, and those that a correlation across conditions pools with it."""
    first = rows["condition"].min()
    if truth_varies(rows, ["condition", "target"]):
        return [first]
    held = set(tables.paths)
    for _, own in rows[["condition", "truth"]].groupby(rows["target"], observed=True):
        paths = held_paths(tables, own)
        held &= held if paths is None else set(paths)
    pools = representatives(tables, list(held))
    return list(pools.index[pools == pools[first]])


def _draw_recovery(panel: "Axes", rows: pd.DataFrame) -> None:
    if truth_varies(rows, CASE):
        shown = rows.iloc[:: -(-len(rows) // MOST_POINTS)]
        size = 1.5 if len(shown) > 300 else 2.5
        panel.plot(shown["truth"], shown["estimate"], "o", ms=size, mew=0, alpha=0.6, rasterized=True)
    else:
        by_case, every = rows.groupby(cases(rows)), slice(MOST_POINTS)
        truth, estimates = by_case["truth"].first()[every], by_case["estimate"]
        lower, upper = (estimates.quantile(share)[every] for share in (0.025, 0.975))
        panel.vlines(truth, lower, upper, color=COLOURS[5], lw=0.6)
        panel.plot(truth, estimates.mean()[every], "o", ms=2.5, mew=0)
