"""Figures of sampled fits: convergence, repeated fits, shrinkage and model comparison."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.contracts import OK
from racesim.diagnostics.comparison import Comparison
from racesim.diagnostics.mixing import Repeats, common_targets, repeated_draws, target_diagnostics
from racesim.diagnostics.sampled_fits import one_model
from racesim.errors import InputError
from racesim.estimators.comparison.scores import MARGINAL
from racesim.metrics.jackknife import Z95
from racesim.metrics.summary import Names, target_groups
from racesim.report.labels import unit
from racesim.report.style import (
    COLOURS,
    GREY,
    LIGHT_GREY,
    PAGE_WIDTH,
    panels,
    series_style,
    shared_legend,
    styled,
    wrapped,
)
from racesim.report.text import figure_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TRACES, _MOST_CHAINS, _MOST_TRACED_DRAWS = 4, 6, 1000
_BINS = 240
_LINES = ("-", "--", ":", "-.")
MOST_PANELS = 28


@styled
def plot_convergence(fits: Any, model: str | None = None) -> "Figure":
    """Every target's R-hat and effective size, and the chains of those with the fewest effective draws."""
    from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

    fitted = one_model(fits, model)
    targets = target_diagnostics(fitted)
    slowest = targets.sort_values("ess").drop_duplicates("target").head(_TRACES + 1)
    figure, (overview, *traces) = panels(1 + len(slowest), height=1.7, width=PAGE_WIDTH)
    for number, (whose, own) in enumerate(targets.groupby("whose")):
        style: dict[str, Any] = series_style(number) | {"ms": 2.5, "mew": 0, "alpha": 0.6, "rasterized": True}
        overview.plot(own["ess"], own["rhat"], ls="", label=whose, **style)
    overview.axhline(fitted.estimator.rhat, color=GREY, ls=":", label="stopping rule")
    overview.axvline(fitted.estimator.ess, color=GREY, ls=":")
    overview.set(xscale="log", xlabel="Effective draws", ylabel="R-hat", title="All targets")
    is_narrow = targets["ess"].max() < 30 * min(targets["ess"].min(), fitted.estimator.ess)
    overview.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
    overview.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    for panel, row in zip(traces, slowest.itertuples(), strict=True):
        draws = row.fit.draws[row.target][:_MOST_CHAINS]
        shown = np.arange(0, draws.shape[1], -(-draws.shape[1] // _MOST_TRACED_DRAWS))
        for chain, colour in zip(draws, COLOURS, strict=False):
            panel.plot(shown + 1, chain[shown], color=colour, lw=0.3, alpha=0.7, rasterized=True)
        whose = f"\nparticipant {wrapped(row.name, 20)}" if row.whose == "people" else ""
        panel.set(title=wrapped(row.target + unit(row.target, row.fit.draws), 32) + whose, xlabel="Draw")
    shared_legend(figure)
    return figure


@styled
def plot_repeated_fits(
    fits: Repeats | Mapping[str, Repeats], targets: Names = None, participant: Hashable | None = None
) -> "Figure":
    """The posterior densities of repeated fits, laid over one another, with a panel for each target.

    fits: a list of fits, or such lists by name, as in `{"individual": [...], "hierarchical": [...]}`.
    targets: by default the first 28. A name without its cell stands for all the cells.
    participant: whose draws to take from hierarchical fits. By default, the population's.
    """
    named = fits if isinstance(fits, Mapping) else {"": fits}
    kinds = {str(name): repeated_draws(own, participant) for name, own in named.items()}
    names = _shown_targets(targets, common_targets(kinds.values()))
    figure, axes = panels(len(names), columns=4, height=1.9 if len(names) < 4 else 1.4)
    for panel, name in zip(axes, names, strict=True):
        ends = [np.nanquantile(draws[name], [0.001, 0.995]) for own in kinds.values() for draws in own]
        edges = np.histogram_bin_edges(ends, _BINS)
        for number, (kind, repeats) in enumerate(kinds.items()):
            line: Any = {"color": series_style(number)["color"], "ls": _LINES[number % len(_LINES)]}
            for draws in repeats:
                heights = _density(np.ravel(draws[name]), edges)
                panel.plot((edges[1:] + edges[:-1]) / 2, heights, lw=0.6, label=figure_text(kind), **line)
        panel.set(
            xlabel=wrapped(name + unit(name, common_targets(kinds.values())), 26), yticks=[], ylim=(0, None)
        )
        panel.locator_params(axis="x", nbins=4)
    figure.supylabel("Posterior density")
    shared_legend(figure)
    return figure


def _density(draws: Floats, edges: Floats) -> Floats:
    """A smoothed histogram. It is mirrored at the ends, so that a pile against a bound stays there."""
    from scipy.ndimage import gaussian_filter1d

    step = edges[1] - edges[0]
    quartiles = np.nanquantile(draws, [0.25, 0.75])
    width = 0.9 * np.ptp(quartiles) / 1.34 * len(draws) ** -0.2
    return gaussian_filter1d(np.histogram(draws, edges)[0] / (len(draws) * step), max(width / step, 0.5))


@styled
def plot_shrinkage(table: pd.DataFrame, targets: Names = None) -> "Figure":
    """Hierarchical against individual estimates, from `shrinkage`'s table: by default its first 28 targets.

    Points on the diagonal have not moved. The flatter the cloud, the more the hierarchy has shrunk it.
    """
    if not isinstance(table, pd.DataFrame) or not {"target", "hierarchical", "individual"} <= set(table):
        raise InputError("Give the table that shrinkage returns.")
    known = table.dropna(subset=["hierarchical", "individual"], ignore_index=True)
    names = _shown_targets(targets, list(known["target"].unique()))
    figure, axes = panels(len(names), columns=4, height=2.1 if len(names) < 4 else 1.6)
    for panel, name in zip(axes, names, strict=True):
        own = known[known["target"] == name]
        x = own["individual"]
        panel.vlines(x, own["hierarchical_lower"], own["hierarchical_upper"], LIGHT_GREY, lw=0.6)
        panel.axline((x.mean(),) * 2, slope=1, color=GREY, lw=0.5)
        for rows, marker, colour, label in [
            (own[own["status"] == OK], "o", COLOURS[0], "a person, with the hierarchical 95% interval"),
            (own[own["status"] != OK], "X", COLOURS[1], "individual fit not converged"),
        ]:
            if len(rows):
                panel.plot(x[rows.index], rows["hierarchical"], marker, c=colour, ms=3, mew=0, label=label)
        panel.update_datalim(np.column_stack([x, x]))
        panel.set_title(wrapped(name + unit(name, table["target"]), 26))
        panel.locator_params(nbins=3)
    figure.supxlabel("Individual estimate")
    figure.supylabel("Hierarchical estimate")
    shared_legend(figure)
    return figure


def _shown_targets(given: Names, known: list[str]) -> list[str]:
    names = known[:MOST_PANELS] if given is None else list(target_groups(known, given, families=False))
    if not 0 < len(names) <= MOST_PANELS:
        raise InputError(f"A figure shows 1 to {MOST_PANELS} targets, and there are {len(names)}.")
    return names


@styled
def plot_comparison(comparison: Comparison) -> "Figure":
    """For each participant, how much worse each model is than the one that is best over all of them.

    There is a panel for each criterion. Bars are 95% intervals: over trials, or for a Bayes factor of its
    Monte Carlo error.
    """
    if not isinstance(comparison, Comparison) or comparison.total["model"].nunique() < 2:
        raise InputError("Give the result of compare_models for two models or more.")
    models = list(comparison.total["model"].unique())
    total = comparison.total
    criteria = comparison.people.groupby("criterion", sort=False)
    figure, axes = panels(criteria.ngroups, columns=2 if criteria.ngroups == 4 else 3, height=2.0)
    for panel, (criterion, rows) in zip(axes, criteria, strict=True):
        best = models[np.argmin(total.loc[total["criterion"] == criterion, "behind"].to_numpy())]
        each = {name: rows[rows["model"] == name].reset_index(drop=True) for name in models}
        for name in (name for name in models if name != best):
            own = each[name]
            leader = each[best]
            gap = (own["behind"] - leader["behind"]).dropna().sort_values()
            # A standard error is known for each model against the person's best one.
            error = own["se"].where(leader["behind"] == 0, leader["se"].where(own["behind"] == 0))
            error = (np.hypot(own["mcse"], leader["mcse"]) if criterion == MARGINAL else error)[gap.index]
            places = np.arange(len(gap)) + 1
            style = series_style(models.index(name))
            panel.vlines(places, gap - Z95 * error, gap + Z95 * error, style["color"], lw=0.5, alpha=0.5)
            panel.plot(places, gap, ls="", ms=2.8, mew=0, label=figure_text(f"against {name}"), **style)
        panel.axhline(0, color=GREY, lw=0.6)
        title = "Log Bayes factor" if criterion == MARGINAL else f"Difference in {criterion.upper()}"
        panel.set(title=title, ylabel=wrapped(f"In favour of {best}", 30))
        panel.locator_params(axis="x", integer=True, nbins=5)
    figure.supxlabel("Participants, in order of the difference")
    shared_legend(figure)
    return figure
