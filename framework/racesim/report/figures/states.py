"""True and fitted states: trial by trial, and how people behave in them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.states import matching
from racesim.metrics.tables import as_tables
from racesim.report.style import (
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
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_MARKED_SWITCHES = 30


@styled
def plot_states(results: Any, *, most_trials: int = 1000) -> "Figure":
    """One person's RTs, and the state that each estimator gives each trial, with the true states.

    Takes a study's results, or one person's trials with `rt`, a `fitted_state` column or several named
    `fitted_state[ESTIMATOR]`, and perhaps `true_state`. The first `most_trials` trials are shown, with
    the fitted states numbered to match the true ones.
    """
    trials = results if isinstance(results, pd.DataFrame) else as_tables(results).example
    fitted = [] if trials is None else [name for name in trials if str(name).startswith("fitted_state")]
    if trials is None or not fitted:
        raise InputError("There are no fitted states to show: no column is named fitted_state.")
    trials = trials.head(most_trials)
    number = np.arange(1, len(trials) + 1)
    truth = _states(trials["true_state"]) if "true_state" in trials else None
    ratios = [2.4, *[1] * len(fitted)]
    size: dict[str, Any] = {"height": (1.7 + 0.85 * len(fitted)) / len(ratios), "width": PAGE_WIDTH}
    figure, (top, *lower) = panels(len(ratios), columns=1, sharex=True, height_ratios=ratios, **size)
    colouring, kind = (_states(trials[fitted[0]]), "fitted") if truth is None else (truth, "true")
    rt = trials["rt"].to_numpy(float) if "rt" in trials else np.full(len(trials), np.nan)
    for state in np.unique(colouring[~np.isnan(colouring)]).astype(int):
        own = colouring == state
        label = f"{kind} state {state}"
        top.plot(number[own], rt[own], ls="", ms=2.2, mew=0, label=label, **series_style(state - 1))
    top.set_ylabel("RT (s)")
    for panel, column in zip(lower, fitted, strict=True):
        _draw_path(panel, number, _states(trials[column]), truth, column[len("fitted_state[") : -1])
    lower[-1].set(xlabel="Trial", xlim=(0, len(trials) + 1))
    shared_legend(figure)
    return figure


def _states(column: pd.Series) -> np.ndarray:
    states = column.astype(float).to_numpy()
    return np.where(states > 0, states, np.nan)


def _draw_path(panel: "Axes", number: Any, states: Any, truth: Any, name: str) -> None:
    title = name or "Fitted states"
    highest = np.nanmax(states, initial=1)
    if truth is not None:
        known = ~np.isnan(truth)
        decoded = known & ~np.isnan(states)
        numbers = matching(states[decoded].astype(int), truth[decoded].astype(int), int(highest))
        states = pd.Series(states).map(numbers).to_numpy(float)
        highest = np.nanmax(truth, initial=highest)
        wrong = known & (states != truth)
        title += f": {1 - wrong.sum() / max(known.sum(), 1):.1%} of these trials right"
        panel.step(number, truth, where="mid", color=LIGHT_GREY, lw=3, label="true path")
        panel.plot(number[wrong], states[wrong], "kx", ms=3, mew=0.7, label="wrong", zorder=3)
        switches = number[known][1:][np.diff(truth[known]) != 0] - 0.5
        for switch in switches if len(switches) <= MOST_MARKED_SWITCHES else ():
            panel.axvline(switch, ls="--", lw=0.8, color=series_style(1)["color"], label="true switch")
    panel.step(number, states, where="mid", color=GREY, lw=0.6, label="fitted path")
    panel.set(ylabel="State", yticks=range(1, int(highest) + 1), ylim=(0.6, highest + 0.4))
    panel.set_title(figure_text(title), loc="left", pad=3)


@styled
def plot_state_behaviour(fits: Any) -> "Figure":
    """Participants' mean RT and accuracy in each true state, and in each estimator's fitted states."""
    if not fits.state_columns:
        raise InputError("There are no fitted states to show.")
    sources = ({"known conditions": "true_state"} if fits.truth else {}) | fits.state_columns
    trials = fits.trials[fits.trials["rt"].notna()]
    measures = {"rt": "Mean RT (s)", "correct": "Accuracy"} if "correct" in trials else {"rt": "Mean RT (s)"}
    people = trials["participant"] if "participant" in trials else pd.Series(1, trials.index)
    most = int(trials[list(sources.values())].max().max())
    figure, axes = panels(len(measures), columns=2 if len(sources) < 4 else 1, width=PAGE_WIDTH, height=2.2)
    for panel, (measure, label) in zip(axes, measures.items(), strict=True):
        for place, column in enumerate(sources.values()):
            means = trials[measure].astype(float).groupby([trials[column], people], observed=True).mean()
            for state, values in means.dropna().groupby(level=0):
                style = series_style(state - 1)
                line = {"color": style["color"], "lw": 0.8}
                panel.boxplot(
                    values,
                    positions=[place + 0.8 * (state - 0.5 - trials[column].max() / 2) / most],
                    widths=0.6 / most,
                    boxprops=line,
                    whiskerprops=line,
                    medianprops=line | {"lw": 1.5},
                    showcaps=False,
                    flierprops={"marker": style["marker"], "ms": 2, "mew": 0, "mfc": style["color"]},
                    manage_ticks=False,
                )
                known = f" (known: {fits.true_states[state]})" if state in fits.true_states else ""
                panel.plot([], [], label=figure_text(f"state {state}{known}"), **style)
        panel.set_xticks(range(len(sources)), [wrapped(name, 14) for name in sources])
        panel.set(ylabel=label, xlim=(-0.5, len(sources) - 0.5))
    shared_legend(figure)
    return figure
