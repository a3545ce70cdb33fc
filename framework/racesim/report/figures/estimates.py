"""How estimates vary over replications: one at a time, and together."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.definitions import error
from racesim.metrics.recovery import bimodal_cases, of_people, parameter_rows, trade_offs
from racesim.metrics.summary import Names, target_groups
from racesim.metrics.tables import as_tables, family
from racesim.report.labels import unit
from racesim.report.style import (
    COLOURS,
    PAGE_WIDTH,
    one_line,
    panels,
    shared_legend,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PEOPLE, MOST_TARGETS = 4, 4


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
    who = rows["participant"].astype(object)
    rows = rows.assign(participant=who.where(who.notna(), "").map(str))
    bimodal = bimodal_cases(rows)
    people = _telling_people(rows, bimodal) if participants is None else list(map(str, participants))
    names = list(rows["target"].unique()) if targets is not None else _telling_targets(rows, bimodal)
    columns = min(len(names), MOST_TARGETS)
    figure, axes = panels(len(people) * len(names), columns=columns, height=1.6)
    flagged = set(zip(bimodal["participant"], bimodal["target"], strict=True))
    for panel, (person, name) in zip(axes, [(p, name) for p in people for name in names], strict=True):
        own = rows[(rows["participant"] == person) & (rows["target"] == name)]
        second_mode = (person, name) in flagged
        bins = min(60, 8 + int(1.5 * np.sqrt(len(own))))
        panel.hist(own["estimate"].round(12), bins, histtype="stepfilled", color=COLOURS[int(second_mode)])
        panel.axvline(own["truth"].mean(), color="black", ls="--", label="truth")
        title = [f"participant {person}"] * (rows["participant"].nunique() > 1) + ["bimodal"] * second_mode
        panel.set_title(wrapped(": ".join(title), 24))
        if person == people[-1] or len(names) > columns:
            panel.set_xlabel(wrapped(name + unit(name, tables), 22))
        panel.locator_params(axis="x", nbins=3)
        panel.locator_params(axis="y", nbins=3, integer=True)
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
        matrix[max(row, column), min(row, column)] = value
    side = max(min(4.2, 1.2 + 0.14 * len(names)), 0.12 * len(names))
    figure, (panel,) = panels(height=side, width=min(PAGE_WIDTH, side + 1.2 + 0.06 * max(map(len, names))))
    mesh = panel.pcolormesh(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    centres, numbers = np.arange(len(names)) + 0.5, range(1, len(names) + 1)
    every = 1 + len(names) // 26
    panel.set_xticks(centres[::every], map(str, numbers[::every]), size=5.5 if len(names) > 15 else 7)
    labels = [f"{one_line(name)}  {number}" for number, name in zip(numbers, names, strict=True)]
    panel.set_yticks(centres, labels, size=6 if len(names) > 15 else 7)
    panel.set(xlim=(0, len(names) - 1), ylim=(len(names), 0))
    figure.colorbar(mesh, label="Correlation of errors", shrink=0.8)
    return figure
