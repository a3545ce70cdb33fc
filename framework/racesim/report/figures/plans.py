"""A plan's curves."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from racesim.errors import unknown_name
from racesim.metrics.jackknife import Z95
from racesim.report.labels import levels_label, metric_label
from racesim.report.style import panels, series_style, shared_legend, styled, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES = 7


@styled
def plot_plan(plan: Any, goal: Any = 0) -> "Figure":
    """A goal's curve with its 95% Monte Carlo band: against trials or, for power, against people.

    The false-positive rates stand beside the power. `goal` is one of the planner's, or its position from 0.
    """
    goal = plan.planner.goals[goal] if isinstance(goal, int) else goal
    rows = plan.table[plan.table["goal"] == goal.describe()]
    if rows.empty:
        raise unknown_name("goal", goal.describe(), plan.table["goal"].unique())
    x, series = ("people", ["trials", *plan.settings]) if goal.groups else ("trials", plan.settings)
    cheapest = plan.cheapest_for(goal)
    metrics = rows["metric"].unique()
    curves = rows.groupby(series or (lambda _: 0), sort=False).ngroup()
    shown = list(range(0, curves.max() + 1, curves.max() // MOST_CURVES + 1))
    if cheapest is not None and curves[cheapest.name] not in shown:
        shown = sorted([*shown[: MOST_CURVES - 1], curves[cheapest.name]])
    figure, axes = panels(len(metrics), columns=2, height=2.4)
    for panel, metric in zip(axes, metrics, strict=True):
        for position, curve in enumerate(shown):
            own = rows[(curves == curve) & (rows["metric"] == metric)]
            _draw_curve(panel, own, x, wrapped(levels_label(own[series]), 60), series_style(position))
        level = goal.threshold if metric == goal.metric else goal.alpha
        panel.axhline(level, color="black", lw=0.7, ls="--")
        if goal.groups:
            panel.set(ylim=(0, 1.02), xlabel="People in each group" if goal.groups > 1 else "People")
            panel.set(title=wrapped(metric.capitalize(), 50), ylabel="Share of significant tests")
        else:
            panel.set(xlabel="Trials", ylabel=wrapped(metric_label(metric, plan.planner.target), 40))
    if cheapest is not None:
        axes[0].plot(cheapest[x], cheapest["value"], "*", ms=11, mfc="white", mec="black", mew=0.8)
    shared_legend(figure)
    return figure


def _draw_curve(panel: "Axes", rows: pd.DataFrame, x: str, label: str, style: dict[str, Any]) -> None:
    at, value, mcse = rows[[x, "value", "mcse"]].to_numpy(float).T
    panel.fill_between(at, value - Z95 * mcse, value + Z95 * mcse, color=style["color"], alpha=0.2, lw=0)
    panel.plot(at, value, label=label or None, markevery=max(1, len(at) // 8), **style)
