"""The sections of a fit's page on hidden states."""

from racesim.report.figures.states import plot_states
from racesim.report.fit_figures import plot_fit_accuracy, plot_state_behaviour
from racesim.report.fit_tables import FitTables
from racesim.report.page import Page


def add_known_states(page: Page, fits: FitTables) -> None:
    if not (fits.truth and fits.state_columns):
        return
    page.heading("Against the known conditions")
    order = ", ".join(f"{number} is {label}" for number, label in fits.true_states.items())
    page.paragraph(
        f"The true states are the values of {fits.truth}, from the fastest: {order}. No estimator saw that "
        "column. Trials without a response are not scored."
    )
    page.table(fits.mean_accuracy(), "Share of trials in the true state, over participants")
    page.csv(fits.accuracy(), "accuracy.csv")
    if len(fits.state_columns) > 1:
        differences = fits.paired_differences()
        page.table(differences, "First minus second, and for how many participants the first is better")
        page.csv(differences, "paired_differences.csv")
    caption = "Each participant's share of trials in the true state. Bars: the mean with its 95% interval."
    page.figure(plot_fit_accuracy(fits), "accuracy", caption)


def add_states(page: Page, fits: FitTables) -> None:
    if not fits.state_columns:
        return
    page.heading("States")
    selection = fits.model_selection()
    if len(selection):
        headings = {count: f"{count} state{'s' * (count != 1)}" for count in selection.columns[2:]}
        page.table(selection.rename(columns=headings), "Participants by their number of states")
        page.csv(selection, "model_selection.csv")
    caption = (
        "Participants' mean RT and accuracy in each state. Boxes: quartiles; whiskers: 1.5 times their range."
    )
    page.figure(plot_state_behaviour(fits), "state-behaviour", caption)
    group, why = _example(fits)
    key = fits.groups.iloc[group]
    own = fits.trials
    for name in own.columns.intersection(key.index):
        own = own[own[name] == key[name]]
    if fits.truth:  # Trials without a response are not scored.
        own = own.assign(true_state=own["true_state"].where(own["rt"].notna()))
    shown = ["rt", *(["true_state"] if fits.truth else []), *fits.state_columns.values()]
    caption = f"States over time for participant {', '.join(map(str, key))}, {why}."
    page.figure(plot_states(own[shown], most_trials=2000), "states-over-time", caption)


def _example(fits: FitTables) -> tuple[int, str]:
    name = next(iter(fits.state_columns))
    scores = fits.accuracy()[name].dropna().sort_values() if fits.truth else None
    if scores is not None and len(scores):
        return scores.index[len(scores) // 2], "whose accuracy is the median"
    return next(
        n for n, fit in enumerate(fits.people[name]) if fit.states is not None
    ), "the first one fitted"
