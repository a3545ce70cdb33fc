"""Whether intervals and posteriors can be trusted: coverage and calibration."""

from functools import cache
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.correlation import CASE
from racesim.metrics.definitions import covered, error
from racesim.metrics.failures import Selector
from racesim.metrics.ranks import GRID, PASSES, band, verdicts_by_condition
from racesim.metrics.recovery import of_people, parameter_rows, truth_varies
from racesim.metrics.summary import Names, by_condition, target_groups
from racesim.metrics.tables import as_tables, chosen_names
from racesim.report.export import with_error
from racesim.report.figures.by_condition import one_target
from racesim.report.labels import unit
from racesim.report.style import (
    COLOURS,
    GREY,
    LIGHT_GREY,
    PAGE_WIDTH,
    bars,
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
MOST_TARGETS = 32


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
    wanted = list(target_groups(tables.targets, targets, families=False))
    rows = of_people(rows) if targets is None else rows[rows["target"].isin(wanted)]
    own = attrs.evolve(tables, estimates=rows)
    pooled = by_condition(own, "include", "coverage").set_index("target")
    if pooled.empty:
        raise InputError("This estimator gives no intervals, or all its truths lie on a bound.")
    height = pd.Series(np.arange(len(pooled)), index=pooled.index)
    labels = list(map(one_line, pooled.index))
    width = min(PAGE_WIDTH, 4 + 0.06 * max(map(len, labels)))
    figure, (panel,) = panels(height=0.5 + 0.15 * len(pooled), width=width)
    bands = [(pooled["n"], LIGHT_GREY, "range of a true 95%")]
    pooling = "coverage"
    if 1 < own.estimates["participant"].nunique() <= MOST_PEOPLE and not truth_varies(own.estimates, CASE):
        people = by_condition(own, "include", "coverage", by="participant").dropna(subset="participant")
        fits = people.groupby("target")["n"].median().reindex(pooled.index).fillna(pooled["n"]).astype(int)
        bands = [(fits, "#EEEEEE", "a true 95%: one person"), (pooled["n"], "#CCCCCC", "a true 95%: pooled")]
        panel.plot(people["value"], height[people["target"]], "|", color=GREY, mew=0.6, label="one person")
        pooling = "pooled"
    for fits, colour, label in bands:
        low, high = np.transpose([_range_of_nominal(count) for count in fits])
        panel.barh(height, high - low, 1, low, color=colour, label=label, zorder=0)
    panel.errorbar(pooled["value"], height, xerr=bars(pooled), fmt="o", color=COLOURS[0], label=pooling)
    missing = by_condition(own, "include", "no_interval").query("value > 0")
    if len(missing):
        at = 1 - missing["value"], height[missing["target"]]
        panel.plot(*at, "x", color=COLOURS[1], label="share that has an interval")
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
    selector = Selector(tables, failures)
    targets = target_groups(tables.targets, target or name, families=True)[name]
    axis = f"Interval minus true {name}{unit(name, tables)}"
    figure, axes = panels(len(summary), height=2.6, sharex=True, sharey=True)
    for panel, row in zip(axes, summary.itertuples(), strict=True):
        rows = selector.select(row.estimator, targets).rows
        rows = rows.assign(covers=covered(rows)).dropna(subset="covers")
        rows = rows[rows["condition"] == condition]
        arm = np.where(error(rows) > 0, rows["estimate"] - rows["lower"], rows["upper"] - rows["estimate"])
        order = np.lexsort([abs(error(rows)) / arm, 1 - rows["covers"]])
        picks = np.unique(np.linspace(0, len(rows) - 1, MOST_INTERVALS).astype(int))
        centile = 100 * (picks + 0.5) / len(rows)
        rows = rows.iloc[order[picks]]
        lower, upper = (rows[end] - rows["truth"] for end in ("lower", "upper"))
        for covers, colour, label in ((1, COLOURS[5], "covers"), (0, COLOURS[1], "misses")):
            own = rows["covers"] == covers
            panel.hlines(centile[own], lower[own], upper[own], color=colour, lw=0.6, label=label)
        if (bare := (upper - lower).isna()).any():
            panel.axhspan(centile[bare].min(), 100, color=LIGHT_GREY, lw=0, label="no interval")
        panel.axvline(0, color="black", lw=0.6)
        panel.axhline(95, color="black", lw=0.6, ls="--")
        panel.set_title(f"{wrapped(row.estimator)}\ncoverage {with_error(row.value, row.mcse)}")
        panel.set_xlabel(wrapped(axis, 34 if len(axes) > 1 else 56))
    figure.supylabel("Centile, by nearness to a miss")
    shared_legend(figure)
    return figure


@styled
def plot_calibration(
    results: Any,
    estimator: str | None = None,
    condition: int = 0,
    failures: str = "exclude",
    *,
    level: float = 0.05,
) -> "Figure":
    """ECDF differences of the truths' ranks, in a band that holds for all points and targets at `level`.

    Of more than 32 targets, those with the smallest p are shown.
    """
    tables = as_tables(results)
    verdicts = verdicts_by_condition(tables, level, failures)
    estimator = chosen_names("estimator", estimator, list(verdicts["estimator"].unique()))[0]
    own = verdicts[(verdicts["estimator"] == estimator) & (verdicts["condition"] == condition)]
    if own.empty:
        raise InputError(f"{estimator!r} has no ranks in condition {condition!r}.")
    own = own.nsmallest(MOST_TARGETS, "p").sort_index()
    figure, axes = panels(len(own), columns=4, height=1.35 + 0.85 * (len(own) < 3), sharex=True, sharey=True)
    for panel, row in zip(axes, own.itertuples(), strict=True):
        lower, upper = band(row.n, row.target_level)
        panel.fill_between(GRID, lower / row.n - GRID, upper / row.n - GRID, color=LIGHT_GREY, lw=0)
        panel.axhline(0, color=GREY, lw=0.5)
        panel.plot(GRID, row.counts / row.n - GRID, color=COLOURS[row.verdict != PASSES])
        panel.set_title(f"{wrapped(row.target, 26)}\n{row.verdict}", size=7)
        panel.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    figure.supxlabel("Rank of the truth among the draws, as a share")
    figure.supylabel("ECDF minus uniform")
    return figure
