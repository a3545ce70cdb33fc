"""Parameter recovery: truth against estimate, estimates over replications, coverage and trade-offs."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.across import held_paths, representatives
from racesim.metrics.correlation import cases
from racesim.metrics.definitions import CORRELATIONS, FOR_PARAMETERS, error
from racesim.metrics.failures import Selection
from racesim.metrics.recovery import CASE, bimodal_cases, of_people, parameter_rows, trade_offs, truth_varies
from racesim.metrics.summary import Names, by_condition, measure, target_groups
from racesim.metrics.tables import StudyTables, as_tables, family
from racesim.report.labels import unit
from racesim.report.style import (
    COLOURS,
    GREY,
    LIGHT_GREY,
    PAGE_WIDTH,
    Z95,
    panels,
    shared_legend,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 1500
MOST_FAMILIES = 24
MOST_PEOPLE, MOST_TARGETS = 4, 4
NOMINAL = 0.95
ANNOTATIONS = {
    "correlation_of_means": "r of means",
    "correlation": "r of one fit",
    "coverage": "coverage",
}


@styled
def plot_recovery(
    results: Any,
    estimator: str | None = None,
    condition: int | None = None,
    failures: str = "exclude",
    *,
    targets: Names = None,
) -> "Figure":
    """Truth against estimate, a panel a parameter family, with both correlations and the coverage.

    A truth that is kept through the replications shows its mean estimate and the central 95% of its
    estimates. Redrawn truths show single fits. Without a `condition` (a row of the study's conditions),
    it is the first if the truth varies among people, and otherwise those that differ from the first only in
    paths that move a truth. Of `targets`, or of all, the first 24 families are shown.
    """
    tables = as_tables(results)
    rows = parameter_rows(tables, estimator, failures, condition)[1]
    rows = rows[rows["target"].isin(list(target_groups(tables, targets, families=False)))]
    if condition is None and len(rows):
        rows = rows[rows["condition"].isin(recovery_conditions(tables, rows))]
    if rows.empty:
        raise InputError("There are no usable estimates to show.")
    families = dict(iter(rows.groupby(rows["target"].map(family).astype(object), sort=False)))
    moving = {name: own for name, own in families.items() if truth_varies(own, ["estimator"])} or families
    moving = dict(list(moving.items())[:MOST_FAMILIES])
    many = len(moving) > 9
    figure, axes = panels(
        len(moving), columns=4 if many else 2 if len(moving) == 4 else 3, height=2 if many else 2.35
    )
    metrics = {name: (CORRELATIONS | FOR_PARAMETERS)[name] for name in ANNOTATIONS}
    for panel, (name, own) in zip(axes, moving.items(), strict=True):
        _draw_recovery(panel, own)
        measured = measure(Selection(own, own[:0]), ["estimator"], metrics).dropna(subset="value")
        lines = [
            f"{ANNOTATIONS[row.metric]} {row.value:.3f}" + f" ± {max(row.mcse, 0.001):.3f}" * (row.mcse > 0)
            for row in measured.itertuples()
        ]
        panel.set_title("\n".join(lines), size=6 if many else 6.5, loc="right", pad=2)
        panel.set(
            xlabel=wrapped(f"True {name}{unit(name, tables)}", 24), ylabel=f"Estimate{unit(name, tables)}"
        )
    return figure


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
        panel.plot(
            shown["truth"],
            shown["estimate"],
            "o",
            ms=1.5 if len(shown) > 300 else 2.5,
            mew=0,
            alpha=0.6,
            rasterized=True,
        )
    else:
        by_case, every = rows.groupby(cases(rows)), slice(MOST_POINTS)
        truth, estimates = by_case["truth"].first()[every], by_case["estimate"]
        lower, upper = (estimates.quantile(share)[every] for share in (0.025, 0.975))
        panel.vlines(truth, lower, upper, color=COLOURS[5], lw=0.6)
        panel.plot(truth, estimates.mean()[every], "o", ms=2.5, mew=0)
    low, high = np.array([panel.get_xlim(), panel.get_ylim()]).T
    limits = low.min(), high.max()
    panel.plot(limits, limits, ls="--", color="black", lw=0.6, zorder=1.5)
    panel.set(xlim=limits, ylim=limits)
    panel.locator_params(nbins=4)


@styled
def plot_estimates(
    results: Any,
    estimator: str | None = None,
    condition: int = 0,
    failures: str = "exclude",
    *,
    targets: Names = None,
    participants: list[Any] | None = None,
) -> "Figure":
    """The distribution of estimates over replications: a row a person, a column a target.

    By default the first row is the person with the most typical errors, and the next are those with the
    clearest second mode, or else the one with the largest errors.
    """
    tables = as_tables(results)
    rows = parameter_rows(tables, estimator, failures, condition)[1]
    if targets is not None:
        rows = rows[rows["target"].isin(list(target_groups(tables, targets, families=False)))]
    rows = of_people(rows)
    if rows.empty:
        raise InputError("There are no usable estimates to show.")
    rows = rows.assign(participant=rows["participant"].astype(object).fillna("").map(str))
    bimodal = bimodal_cases(rows)
    people = _telling_people(rows, bimodal) if participants is None else list(map(str, participants))
    names = list(rows["target"].unique()) if targets is not None else _telling_targets(rows, bimodal)
    columns = min(len(names), MOST_TARGETS)
    figure, axes = panels(len(people) * len(names), columns=columns, height=1.75)
    flagged = set(zip(bimodal["participant"], bimodal["target"], strict=True))
    for panel, (person, name) in zip(axes, [(p, name) for p in people for name in names], strict=True):
        own = rows[(rows["participant"] == person) & (rows["target"] == name)]
        second_mode = (person, name) in flagged
        bins = min(60, 8 + int(1.5 * np.sqrt(len(own))))
        panel.hist(own["estimate"].round(12), bins, histtype="stepfilled", color=COLOURS[int(second_mode)])
        panel.axvline(own["truth"].mean(), color="black", ls="--", label="truth")
        title = [f"participant {person}"] * (rows["participant"].nunique() > 1) + ["bimodal"] * second_mode
        panel.set(title=wrapped(": ".join(title)), xlabel=wrapped(name + unit(name, tables), 26))
        panel.locator_params(nbins=3)
    figure.supylabel("Replications")
    shared_legend(figure)
    return figure


def _telling_people(rows: pd.DataFrame, bimodal: pd.DataFrame) -> list[str]:
    squared = error(rows) ** 2
    relative = squared / squared.groupby(rows["target"], observed=True).transform("mean")
    ranked = list(relative.groupby(rows["participant"]).mean().sort_values().index)
    flagged = list(bimodal["participant"].unique())
    plain = [person for person in ranked if person not in flagged] or ranked
    return list(dict.fromkeys([plain[(len(plain) - 1) // 2], *(flagged or ranked[-1:])]))[:MOST_PEOPLE]


def _telling_targets(rows: pd.DataFrame, bimodal: pd.DataFrame) -> list[str]:
    first_of_family: dict[str, str] = {}
    for target in [*bimodal["target"], *rows["target"].unique()]:
        first_of_family.setdefault(family(target), target)
    return list(first_of_family.values())[:MOST_TARGETS]


@styled
def plot_coverage(
    results: Any, estimator: str | None = None, condition: int = 0, failures: str = "exclude"
) -> "Figure":
    """Each parameter's coverage, pooled and by person, with the bands that a true 95% would stay in."""
    from scipy.stats import binom

    tables = as_tables(results)
    own = attrs.evolve(tables, estimates=parameter_rows(tables, estimator, failures, condition)[1])
    pooled = by_condition(own, "include", "coverage").set_index("target")
    if pooled.empty:
        raise InputError("This estimator gives no intervals, or all its truths lie on a bound.")
    height = pd.Series(np.arange(len(pooled)), index=pooled.index)
    figure, (panel,) = panels(height=0.7 + 0.17 * len(pooled), width=PAGE_WIDTH)
    bands = [(pooled["n"], "#AAAAAA", "95% band, pooled")]
    people = by_condition(own, "include", "coverage", by="participant").dropna(subset="participant")
    if 1 < people["participant"].nunique() <= 100 and not truth_varies(own.estimates, CASE):
        fits = people.groupby("target")["n"].median().reindex(pooled.index).fillna(pooled["n"]).astype(int)
        bands.insert(0, (fits, LIGHT_GREY, "95% band, one person"))
        panel.plot(people["value"], height[people["target"]], "|", color=GREY, mew=0.6, label="one person")
    for fits, colour, label in bands:
        low, high = np.divide(binom.interval(0.95, fits, NOMINAL), fits.to_numpy())
        panel.barh(height, high - low, 1, low, color=colour, label=label, zorder=0)
    panel.errorbar(
        pooled["value"], height, xerr=Z95 * pooled["mcse"], fmt="o", color=COLOURS[0], label="pooled"
    )
    panel.axvline(NOMINAL, color="black", lw=0.6)
    panel.set_yticks(height, [wrapped(name, 70) for name in pooled.index])
    panel.use_sticky_edges = False
    panel.set_xlim(right=min(panel.get_xlim()[1], 1.005))
    panel.set(xlabel="Share of 95% intervals that hold the truth", ylim=(len(pooled) - 0.5, -0.5))
    shared_legend(figure)
    return figure


@styled
def plot_trade_offs(
    results: Any, estimator: str | None = None, condition: int = 0, failures: str = "exclude"
) -> "Figure":
    """The correlations between the errors of all parameters, within a person."""
    tables = as_tables(results)
    pairs = trade_offs(tables, estimator, condition, failures)
    if pairs.empty:
        raise InputError("Trade-offs need an estimator of two or more parameters, and several replications.")
    names = [name for name in tables.targets if name in {*pairs["target"], *pairs["other"]}]
    matrix = np.full((len(names), len(names)), np.nan)
    for first, second, value in pairs[["target", "other", "value"]].itertuples(index=False):
        row, column = names.index(first), names.index(second)
        matrix[row, column] = matrix[column, row] = value
    side = min(4.2, 1.2 + 0.2 * len(names))
    figure, (panel,) = panels(height=side, width=min(PAGE_WIDTH, side + 1.4 + 0.06 * max(map(len, names))))
    mesh = panel.pcolormesh(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    centres, numbers = np.arange(len(names)) + 0.5, range(1, len(names) + 1)
    panel.set_xticks(centres, map(str, numbers), size=5.5 if len(names) > 15 else 7)
    labels = [f"{wrapped(name, 70)}  {number}" for number, name in zip(numbers, names, strict=True)]
    panel.set_yticks(centres, labels, size=6 if len(names) > 15 else 7)
    panel.invert_yaxis()
    figure.colorbar(mesh, label="Correlation of errors", shrink=0.8)
    return figure
