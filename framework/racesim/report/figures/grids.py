"""Tables of shares drawn as shaded grids: which number of states, or which model, is chosen."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.criteria import wins_by_condition
from racesim.metrics.summary import Names, by_condition
from racesim.metrics.tables import STATE_COUNTS, StudyTables, as_tables
from racesim.report.labels import condition_labels
from racesim.report.style import PAGE_WIDTH, panels, styled, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CRITERION_LABELS = {
    "states": "Chosen",
    "states_bic": "BIC",
    "states_aic": "AIC",
    "log_marginal_likelihood": "Marginal likelihood",
}


def state_choices(tables: StudyTables, failures: str) -> pd.DataFrame:
    """The summary of the number of states, wherever an estimator had a choice."""
    targets = [target for target in STATE_COUNTS if target in tables.targets]
    summary = by_condition(tables, failures, targets=targets)
    summary = summary[summary["metric"].astype(str).str.startswith("chose_")]
    fit = summary["estimator"]
    by_criterion = summary["target"] != "states"
    chosen = summary["metric"].astype(str).where((summary["value"] > 0) & (summary["metric"] != "chose_true"))
    undecided = chosen.where(~by_criterion).groupby(fit).transform("nunique") > 1
    has_criteria = by_criterion.groupby(fit).transform("any")
    if (undecided & ~has_criteria).any():
        # An estimator with a rule of its own can only be set beside what the others chose in the end.
        return summary[~by_criterion & (undecided | has_criteria)]
    return summary[by_criterion]


@styled
def plot_model_selection(results: Any, failures: str = "exclude") -> "Figure":
    """How often each number of states is chosen, by estimator and criterion. The true number is framed."""
    tables = as_tables(results)
    choices = state_choices(tables, failures)
    choices = choices[choices["metric"] != "chose_true"]
    if choices.empty:
        raise InputError("No estimator of this study chooses among numbers of states.")
    choices = choices.assign(column=choices["metric"].str.removeprefix("chose_").astype(float))
    counts = tables.estimates[tables.estimates["target"].isin(STATE_COUNTS)].groupby("condition")["truth"]
    true_count = counts.min().where(counts.min() == counts.max())
    place = condition_labels(tables)[choices["condition"]].to_numpy()
    named = place + ", " if choices["condition"].nunique() > 1 else ""
    choices = choices.assign(row=named + choices["estimator"], truth=choices["condition"].map(true_count))
    columns = sorted({*choices["column"], *choices["truth"].dropna()})
    return _grids(choices, "target", columns, "Number of states", "")


@styled
def plot_confusion(results: Any, criteria: Names = None, failures: str = "exclude") -> "Figure":
    """The confusion matrix of model recovery: generators by candidate models, a panel a criterion."""
    tables = as_tables(results)
    wins = wins_by_condition(tables, criteria, failures)
    labels = condition_labels(tables).str.removeprefix("generator = ").replace("", "all")
    wins = wins.assign(row=wins["condition"].map(labels), column=wins["estimator"], truth=np.nan)
    return _grids(wins, "criterion", list(wins["column"].unique()), "Winning model", "Generator")


def _grids(cells: pd.DataFrame, panel_by: str, columns: list[Any], xlabel: str, ylabel: str) -> "Figure":
    from matplotlib.patches import Rectangle

    rows, parts = list(cells["row"].unique()), cells.groupby(panel_by, sort=False)
    across = max(1, min(3, parts.ngroups, 9 // len(columns)))
    across = 2 if (parts.ngroups, across) == (4, 3) else across
    width = min(PAGE_WIDTH, 2 + across * (0.2 + 0.75 * len(columns)))
    height = 0.5 + 0.34 * len(rows)
    figure, axes = panels(parts.ngroups, columns=across, height=height, width=width, sharey=True)
    for panel, (name, own) in zip(axes, parts, strict=True):
        value, mcse = (
            own.pivot_table(part, "row", "column", sort=False).reindex(index=rows, columns=columns)
            for part in ("value", "mcse")
        )
        value = value.where(value.notna() | ~value.notna().any(axis=1).to_numpy()[:, None], 0.0)
        _shade(panel, value.to_numpy(float), mcse.to_numpy(float))
        for row, truth in own[["row", "truth"]].dropna().drop_duplicates().itertuples(index=False):
            corner = (columns.index(truth), rows.index(row))
            panel.add_patch(Rectangle(corner, 1, 1, fill=False, ec="black", lw=1.4, clip_on=False))
        ticks = [f"{column:g}" if isinstance(column, float) else wrapped(column, 11) for column in columns]
        panel.set_xticks(np.arange(len(columns)) + 0.5, ticks)
        panel.set_yticks(np.arange(len(rows)) + 0.5, [wrapped(row, 36) for row in rows])
        panel.set(title=CRITERION_LABELS.get(name, name.upper()), xlabel=xlabel, ylim=(len(rows), 0))
    if ylabel:
        figure.supylabel(ylabel)
    return figure


def _shade(panel: "Axes", value: np.ndarray, mcse: np.ndarray) -> None:
    panel.pcolormesh(value, cmap="Blues", vmin=0, vmax=1, edgecolors="white", lw=1)
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)
    for (row, column), share in np.ndenumerate(value):
        if not np.isnan(share):
            text = f"{share:.0%}" + (f" ± {100 * mcse[row, column]:.1f}" if mcse[row, column] > 0 else "")
            colour = "white" if share > 0.6 else "black"
            panel.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=6.5, color=colour)
