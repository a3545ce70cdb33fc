"""Estimates against their truths, over the replications, and against each other."""

from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.correlation import CASE, cases, held_paths, representatives
from racesim.metrics.definitions import CORRELATIONS, FOR_PARAMETERS, error
from racesim.metrics.failures import Selection
from racesim.metrics.recovery import bimodal_cases, of_people, parameter_rows, trade_offs, truth_varies
from racesim.metrics.summary import Names, measure, target_groups
from racesim.metrics.tables import StudyTables, as_tables, family
from racesim.report.labels import unit
from racesim.report.style import (
    COLOURS,
    PAGE_WIDTH,
    one_line,
    panels,
    series_style,
    shared_legend,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 1500
MOST_FAMILIES = 24
FENCE = 5  # interquartile ranges
ANNOTATIONS = {"correlation_of_means": "r of means", "correlation": "r of one fit", "coverage": "coverage"}
MOST_PEOPLE, MOST_TARGETS = 4, 4


class RecoveryPanel(NamedTuple):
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

    Each of a family's cells has its own colour, and the correlations are taken within cells.
    A truth that is kept through the replications shows its mean estimate and the central 95% of its
    estimates. Redrawn truths show single fits. Without a `condition` (a row of the study's conditions),
    it is the first if the truth varies among people, and otherwise those that differ from the first only in
    paths that move a truth. Of `targets`, or of all, the first 24 families are shown. A list of estimators
    sets their panels side by side.
    """
    tables = as_tables(results)
    names: list[Any] = [estimator] if estimator is None or isinstance(estimator, str) else list(estimator)
    shown = [
        RecoveryPanel(family_name, rows, ([wrapped(name, 24)] if len(names) > 1 else []) + _annotations(rows))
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
        low, high = _fences(rows)
        drawn = panel.dataLim.intervaly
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


def _squares(shown: list[RecoveryPanel], columns: int) -> tuple["Figure", list["Axes"]]:
    """Panels that come out about square below their notes."""
    columns = min(columns, len(shown))
    side = min(2.4, PAGE_WIDTH / columns)
    notes = max(len(each.notes) for each in shown)
    height = side - 0.1 + 0.1 * notes - 0.5 / ceil(len(shown) / columns)
    return panels(len(shown), columns=columns, height=height, width=side * columns)


def _families(
    tables: StudyTables, estimator: str | None, condition: int | None, failures: str, targets: Names
) -> dict[str, pd.DataFrame]:
    """The rows of each family, leaving out those whose truth is constant unless all are."""
    rows = parameter_rows(tables, estimator, failures, condition)[1]
    rows = rows[rows["target"].isin(list(target_groups(tables.targets, targets, families=False)))]
    if condition is None and len(rows):
        rows = rows[rows["condition"].isin(recovery_conditions(tables, rows))]
    if rows.empty:
        raise InputError("There are no usable estimates to show.")
    families = dict(iter(rows.groupby(rows["target"].map(family).astype(object), sort=False)))
    moving = {name: own for name, own in families.items() if truth_varies(own, ["target"])} or families
    return dict(list(moving.items())[:MOST_FAMILIES])


def _annotations(rows: pd.DataFrame) -> list[str]:
    metrics = {name: FOR_PARAMETERS[name] for name in ("coverage", *CORRELATIONS)}
    measured = measure(Selection(rows, rows[:0]), ["estimator"], metrics).dropna(subset="value")
    value, mcse = (measured.set_index("metric")[column] for column in ("value", "mcse"))
    errors = {name: f" ± {max(own, 0.001):.3f}" for name, own in mcse[mcse > 0].items()}
    lines = [
        f"{text} {value[name]:z.3f}{errors.get(name, '')}"
        for name, text in ANNOTATIONS.items()
        if name in value
    ]
    if "lowest_correlation" in value:
        span = f"by cell {value['lowest_correlation']:z.2f} to {value['highest_correlation']:z.2f}"
        lines.insert(len(lines) - ("coverage" in value), span)
    return lines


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
    redrawn = truth_varies(rows, CASE)
    cells = rows.groupby("target", observed=True, sort=False)
    most = -(-MOST_POINTS // cells.ngroups)
    for position, (_, own) in enumerate(cells):
        style: dict[str, Any] = series_style(position) | {"ls": "", "mew": 0, "ms": 2.5}
        if redrawn:
            own = own.iloc[:: -(-len(own) // most)]
            style["ms"] = 1.5 if len(rows) > 300 else 2.5
            panel.plot(own["truth"], own["estimate"], alpha=0.6, rasterized=True, **style)
        else:
            by_case = own.groupby(cases(own))
            truth = by_case["truth"].first()[:most]
            lower, upper = (by_case["estimate"].quantile(share)[:most] for share in (0.025, 0.975))
            panel.vlines(truth, lower, upper, color=style["color"], alpha=0.45, lw=0.6)
            panel.plot(truth, by_case["estimate"].mean()[:most], **style)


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
        rows = rows[rows["target"].isin(list(target_groups(tables.targets, targets, families=False)))]
    rows = of_people(rows)
    if rows.empty:
        raise InputError("There are no usable estimates to show.")
    who = rows["participant"].astype(object)
    rows = rows.assign(participant=who.where(who.notna(), "").map(str))
    bimodal = bimodal_cases(rows)
    people = _people_to_show(rows, bimodal) if participants is None else list(map(str, participants))
    names = list(rows["target"].unique()) if targets is not None else _targets_to_show(rows, bimodal)
    columns = min(len(names), MOST_TARGETS)
    figure, axes = panels(len(people) * len(names), columns=columns, height=1.6)
    flagged = set(zip(bimodal["participant"], bimodal["target"], strict=True))
    for panel, (person, name) in zip(axes, [(p, name) for p in people for name in names], strict=True):
        own = rows[(rows["participant"] == person) & (rows["target"] == name)]
        second_mode = (person, name) in flagged
        bins = min(60, 8 + int(1.5 * np.sqrt(len(own))))
        panel.hist(own["estimate"].round(12), bins, histtype="stepfilled", color=COLOURS[int(second_mode)])
        panel.axvline(own["truth"].mean(), color="black", ls="--", label="truth")
        title = [f"participant {person}"] if rows["participant"].nunique() > 1 else []
        panel.set_title(wrapped(": ".join([*title, "bimodal"] if second_mode else title), 24))
        if person == people[-1] or len(names) > columns:
            panel.set_xlabel(wrapped(name + unit(name, tables), 22))
        panel.locator_params(axis="x", nbins=3)
        panel.locator_params(axis="y", nbins=3, integer=True)
    figure.supylabel("Replications")
    shared_legend(figure)
    return figure


def _people_to_show(rows: pd.DataFrame, bimodal: pd.DataFrame) -> list[str]:
    squared = pd.Series(error(rows) ** 2, rows.index)
    relative = squared / squared.groupby(rows["target"], observed=True).transform("mean")
    ranked = list(relative.groupby(rows["participant"]).mean().sort_values().index)
    flagged = list(bimodal["participant"].unique())
    plain = [person for person in ranked if person not in flagged] or ranked
    return list(dict.fromkeys([plain[(len(plain) - 1) // 2], *(flagged or ranked[-1:])]))[:MOST_PEOPLE]


def _targets_to_show(rows: pd.DataFrame, bimodal: pd.DataFrame) -> list[str]:
    first_of_family: dict[str, str] = {}
    for target in [*bimodal["target"], *rows["target"].unique()]:
        first_of_family.setdefault(family(target), target)
    return list(first_of_family.values())[:MOST_TARGETS]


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
        row = names.index(first)
        column = names.index(second)
        matrix[max(row, column), min(row, column)] = value
    side = max(min(4.2, 1.2 + 0.14 * len(names)), 0.12 * len(names))
    figure, (panel,) = panels(height=side, width=min(PAGE_WIDTH, side + 1.2 + 0.06 * max(map(len, names))))
    mesh = panel.pcolormesh(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    centres = np.arange(len(names)) + 0.5
    numbers = range(1, len(names) + 1)
    every = 1 + len(names) // 26
    panel.set_xticks(centres[::every], map(str, numbers[::every]), size=5.5 if len(names) > 15 else 7)
    labels = [f"{one_line(name)}  {number}" for number, name in zip(numbers, names, strict=True)]
    panel.set_yticks(centres, labels, size=6 if len(names) > 15 else 7)
    panel.set(xlim=(0, len(names) - 1), ylim=(len(names), 0))
    figure.colorbar(mesh, label="Correlation of errors", shrink=0.8)
    return figure
