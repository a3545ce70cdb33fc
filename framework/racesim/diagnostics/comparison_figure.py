"""The figure of a model comparison."""

from typing import TYPE_CHECKING

import numpy as np

from racesim.diagnostics.comparing import Comparison
from racesim.errors import InputError
from racesim.estimators.comparison.scores import MARGINAL
from racesim.report.style import GREY, Z95, panels, series_style, shared_legend, styled, wrapped
from racesim.report.text import figure_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@styled
def plot_comparison(comparison: Comparison) -> "Figure":
    """For each participant, how much worse each model is than the one that is best over all of them.

    There is a panel for each criterion. Bars are 95% intervals: over trials, or for a Bayes factor of its
    Monte Carlo error.
    """
    if not isinstance(comparison, Comparison) or comparison.total["model"].nunique() < 2:
        raise InputError("Give the result of compare_models for two models or more.")
    models, total = list(comparison.total["model"].unique()), comparison.total
    criteria = comparison.people.groupby("criterion", sort=False)
    figure, axes = panels(criteria.ngroups, columns=2 if criteria.ngroups == 4 else 3, height=2.0)
    for panel, (criterion, rows) in zip(axes, criteria, strict=True):
        best = models[np.argmin(total.loc[total["criterion"] == criterion, "behind"].to_numpy())]
        each = {name: rows[rows["model"] == name].reset_index(drop=True) for name in models}
        for name in (name for name in models if name != best):
            own, leader = each[name], each[best]
            gap = (own["behind"] - leader["behind"]).dropna().sort_values()
            # A standard error is known for each model against the person's best one.
            error = own["se"].where(leader["behind"] == 0, leader["se"].where(own["behind"] == 0))
            error = (np.hypot(own["mcse"], leader["mcse"]) if criterion == MARGINAL else error)[gap.index]
            places, style = np.arange(len(gap)) + 1, series_style(models.index(name))
            panel.vlines(
                places, gap - Z95 * error, gap + Z95 * error, color=style["color"], lw=0.5, alpha=0.5
            )
            panel.plot(places, gap, ls="", ms=2.8, mew=0, label=figure_text(f"against {name}"), **style)
        panel.axhline(0, color=GREY, lw=0.6)
        title = "Log Bayes factor" if criterion == MARGINAL else f"Difference in {criterion.upper()}"
        panel.set(title=title, ylabel=wrapped(f"In favour of {best}", 30))
        panel.locator_params(axis="x", integer=True, nbins=5)
    figure.supxlabel("Participants, in order of the difference")
    shared_legend(figure)
    return figure
