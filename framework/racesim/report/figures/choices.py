"""Tables of shares drawn as shaded grids: which number of states, or which model, is chosen."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.model_selection import state_choices, wins_by_condition
from racesim.metrics.summary import Names
from racesim.metrics.tables import STATE_COUNTS, as_tables
from racesim.report.labels import condition_labels
from racesim.report.style import LIGHT_GREY, PAGE_WIDTH, ink_on, most_lines, panels, styled, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CRITERION_LABELS = {
    "states": "Own choice",
    "states_bic": "BIC",
    "states_aic": "AIC",
    "log_marginal_likelihood": "Marginal likelihood",
}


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
    choices = choices.assign(truth=choices["condition"].map(true_count))
    columns = sorted({*choices["column"], *choices["truth"].dropna()})
    estimator = choices["estimator"].astype(str)
    criterion = choices["target"].astype(str).map(CRITERION_LABELS)
    if choices["condition"].nunique() == 1:
        choices = choices.assign(row=estimator, panel=criterion)
    else:
        panel = estimator + ", " + criterion if criterion.nunique() > 1 else estimator
        choices = choices.assign(row=choices["condition"].map(condition_labels(tables)), panel=panel)
    return _grids(choices, columns, "Number of states", "")


@styled
def plot_confusion(results: Any, criteria: Names = None, failures: str = "exclude") -> "Figure":
    """The confusion matrix of model recovery: generators by candidate models, a panel a criterion."""
    tables = as_tables(results)
    wins = wins_by_condition(tables, criteria, failures)
    labels = condition_labels(tables).str.removeprefix("generator = ").replace("", "all")
    wins = wins.assign(row=wins["condition"].map(labels), column=wins["estimator"], truth=np.nan)
    wins["panel"] = [CRITERION_LABELS.get(name, name.upper()) for name in wins["criterion"]]
    return _grids(wins, list(wins["column"].unique()), "Winning model", "Generator")


def _grids(cells: pd.DataFrame, columns: list[Any], xlabel: str, ylabel: str) -> "Figure":
    from matplotlib.patches import Rectangle

    rows = list(cells["row"].unique())
    parts = cells.groupby("panel", sort=False)
    across = max(1, min(3, parts.ngroups, 9 // len(columns)))
    across = 2 if (parts.ngroups, across) == (4, 3) else across
    width = min(PAGE_WIDTH, 2 + across * (0.2 + 0.65 * len(columns)))
    labels = [wrapped(row, 36) for row in rows]
    height = 0.4 + len(rows) * (0.13 + 0.11 * most_lines(labels))
    figure, axes = panels(parts.ngroups, columns=across, height=height, width=width, sharey=True)
    figure.set_layout_engine("constrained", wspace=0.07)
    for panel, (name, own) in zip(axes, parts, strict=True):
        shape = {"index": rows, "columns": columns}
        value = own.pivot_table("value", "row", "column", observed=True).reindex(**shape)
        mcse = own.pivot_table("mcse", "row", "column", observed=True).reindex(**shape)
        value = value.where(value.notna() | ~value.notna().any(axis=1).to_numpy()[:, None], 0.0)
        _shade(panel, value.to_numpy(float), mcse.to_numpy(float))
        for row, truth in own[["row", "truth"]].dropna().drop_duplicates().itertuples(index=False):
            corner = (columns.index(truth), rows.index(row))
            panel.add_patch(Rectangle(corner, 1, 1, fill=False, ec="black", lw=1.4, clip_on=False))
        ticks = [f"{column:g}" if isinstance(column, float) else wrapped(column, 11) for column in columns]
        panel.set_xticks(np.arange(len(columns)) + 0.5, ticks)
        panel.set_yticks(np.arange(len(rows)) + 0.5, labels)
        panel.set(title=wrapped(name, 36), ylim=(len(rows), 0))
    figure.supxlabel(f"{xlabel} (cells: % of data sets)")
    if ylabel:
        figure.supylabel(ylabel)
    return figure


def _shade(panel: "Axes", value: np.ndarray, mcse: np.ndarray) -> None:
    mesh = panel.pcolormesh(value, cmap="Blues", vmin=0, vmax=1, edgecolors=LIGHT_GREY, lw=0.5)
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)
    for (row, column), share in np.ndenumerate(value):
        if not np.isnan(share):
            error = 100 * mcse[row, column]
            text = f"{100 * share:.0f} ± {max(error, 1):.0f}" if error > 0 else f"{100 * share:.0f}"
            colour = ink_on(mesh.to_rgba(share))
            panel.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=6.5, color=colour)
