"""Hidden states: accuracy, the number chosen, and one data set over time."""

from racesim.metrics.tables import STATE
from racesim.report.figures.grids import CRITERION_LABELS, plot_model_selection, state_choices
from racesim.report.figures.states import plot_states
from racesim.report.sections.draft import Draft
from racesim.report.sections.errors import show_metric

MOST_GRID_ROWS = 80


def accuracy(draft: Draft) -> None:
    rows = draft.summary[draft.summary["target"] == STATE].drop(columns="target")
    if not rows["n"].any():
        return
    draft.page.heading("State accuracy")
    draft.page.paragraph(
        "Accuracy is the share of trials given their true state. The ceiling is the accuracy of each trial's "
        "most probable state under the true parameters, and chance is the share of the commonest true state."
    )
    show_metric(draft, "accuracy", [STATE], "Accuracy by condition.")
    draft.table(rows, "Accuracy, and its SD over people", "metric", "summary.csv")


def number_of_states(draft: Draft) -> None:
    choices = state_choices(draft.tables, draft.failures)
    if not choices["n"].any():
        return
    draft.page.heading("Number of states")
    if len(choices[["condition", "estimator", "target"]].drop_duplicates()) <= MOST_GRID_ROWS:
        caption = "How often each number of states is chosen. The true number is framed."
        draft.page.figure(plot_model_selection(draft.tables, draft.failures), "model-selection", caption)
    choices = choices.assign(target=choices["target"].map(CRITERION_LABELS))
    choices = choices.rename(columns={"target": "criterion"})
    draft.table(choices, "The share of data sets that chose each number", "metric", "summary.csv")


def states_over_time(draft: Draft) -> None:
    example = draft.tables.example
    if example is not None and any(str(name).startswith("fitted_state") for name in example):
        draft.page.heading("States over time")
        draft.page.figure(plot_states(example), "states", "One data set of the first condition.")
