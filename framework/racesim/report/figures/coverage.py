"""How often intervals hold the truth."""

from functools import cache
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.correlation import CASE
from racesim.metrics.definitions import covered, error
from racesim.metrics.failures import Selector
from racesim.metrics.recovery import of_people, parameter_rows, truth_varies
from racesim.metrics.summary import Names, by_condition, target_groups
from racesim.metrics.tables import as_tables
from racesim.report.export import with_error
from racesim.report.figures.conditions import one_target
from racesim.report.labels import unit
from racesim.report.style import (
    COLOURS,
    GREY,
    LIGHT_GREY,
    PAGE_WIDTH,
    Z95,
    one_line,
    panels,
    shared_legend,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOMINAL = 0.95
MOST_INTERVALS = 200
MOST_PEOPLE = 100


@styled
def plot_coverage(
    results: Any,
    estimator: str | None = None,
    condition: int = 0,
    failures: str = "exclude",
    *,
    targets: Names = None,
) -> "Figure":
    """Each parameter's coverage, pooled and by person, with the bands that a true 95% would stay in.

    Without `targets`, it shows the people's parameters and not the population's.
    """
    tables = as_tables(results)
    rows = parameter_rows(tables, estimator, failures, condition)[1]
    wanted = list(target_groups(tables, targets, families=False))
    own = attrs.evolve(
        tables, estimates=of_people(rows) if targets is None else rows[rows["target"].isin(wanted)]
    )
    pooled = by_condition(own, "include", "coverage").set_index("target")
    if pooled.empty:
        raise InputError("This estimator gives no intervals, or all its truths lie on a bound.")
    height, labels = pd.Series(np.arange(len(pooled)), index=pooled.index), list(map(one_line, pooled.index))
    width = min(PAGE_WIDTH, 4 + 0.06 * max(map(len, labels)))
    figure, (panel,) = panels(height=0.5 + 0.15 * len(pooled), width=width)
    bands, pooling = [(pooled["n"], LIGHT_GREY, "range of a true 95%")], "coverage"
    if 1 < own.estimates["participant"].nunique() <= MOST_PEOPLE and not truth_varies(own.estimates, CASE):
        people = by_condition(own, "include", "coverage", by="participant").dropna(subset="participant")
        fits = people.groupby("target")["n"].median().reindex(pooled.index).fillna(pooled["n"]).astype(int)
        bands = [(fits, "#EEEEEE", "a true 95%: one person"), (pooled["n"], "#CCCCCC", "a true 95%: pooled")]
        panel.plot(people["value"], height[people["target"]], "|", color=GREY, mew=0.6, label="one person")
        pooling = "pooled"
    for fits, colour, label in bands:
        low, high = np.transpose([_range_of_nominal(count) for count in fits])
        panel.barh(height, high - low, 1, low, color=colour, label=label, zorder=0)
    value, bar = pooled["value"], Z95 * pooled["mcse"]
    bars = np.minimum([bar, bar], [value, 1 - value])
    panel.errorbar(value, height, xerr=bars, fmt="o", color=COLOURS[0], label=pooling)
    panel.axvline(NOMINAL, color="black", lw=0.6)
    panel.set_yticks(height, labels)
    panel.use_sticky_edges = False
    panel.set_xmargin(0.02)
    panel.set(xlabel="Share of 95% intervals that hold the truth", ylim=(len(pooled) - 0.5, -0.5))
    shared_legend(figure)
    return figure


@cache
def _range_of_nominal(fits: int) -> np.ndarray:
    """The central 95% of the coverage that so many fits show, if the true one is nominal."""
    from scipy.special import bdtr

    return np.searchsorted(bdtr(np.arange(fits + 1), fits, NOMINAL), [0.025, 0.975]) / max(fits, 1)


@styled
def plot_zip(
    results: Any, target: str | None = None, condition: int = 0, failures: str = "exclude"
) -> "Figure":
    """Each fit's interval around the truth, sorted by how near it comes to missing, a panel an estimator.

    Where coverage is right, the intervals above the 95th centile miss, on both sides alike.
    """
    tables = as_tables(results)
    summary, _ = one_target(tables, "coverage", target, failures)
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
        panel.set_xlabel(
            wrapped(f"Interval minus true {name}{unit(name, tables)}", 34 if len(axes) > 1 else 56)
        )
    figure.supylabel("Centile, by nearness to a miss")
    shared_legend(figure)
    return figure
