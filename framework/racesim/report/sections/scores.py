"""The metrics by condition: errors of estimates, accuracy of states, and comparisons of estimators."""

from racesim.errors import InputError
from racesim.metrics.correlation import CASE
from racesim.metrics.definitions import is_p_value
from racesim.metrics.importance import factor_importance
from racesim.metrics.model_selection import candidates, state_choices, wins_by_condition
from racesim.metrics.recovery import parameters, truth_varies
from racesim.metrics.rivals import all_pairs, differences_by_condition
from racesim.metrics.summary import Metrics, by_condition, target_groups, wanted_metrics
from racesim.metrics.tables import CRITERIA, NO_PARAMETERS, STATE, STATE_COUNTS, family
from racesim.report.figures.by_condition import MOST_PANELS, plot_metric, views
from racesim.report.figures.choices import CRITERION_LABELS, plot_confusion, plot_model_selection
from racesim.report.figures.factorial import plot_factors, plot_heat_map, plot_nested_loop
from racesim.report.figures.intervals import plot_zip
from racesim.report.figures.states import plot_states
from racesim.report.labels import condition_labels, metric_name
from racesim.report.sections.draft import BARS, Draft

MOST_VIEWS = 12
MOST_FAMILY_PANELS = 16
MOST_FAMILY_FIGURES = 3
FEWEST_FACTORIAL_CONDITIONS = 12
MOST_GENERATORS = 30
ON_ERRORS = ["truth", "bias", "relative_bias", "rmse", "coverage"]
ON_INTERVALS = [
    "empirical_se",
    "model_se",
    "coverage",
    "bias_eliminated_coverage",
    "no_interval",
    "interval_width",
]
MOST_GRID_ROWS = 80


def is_factorial(draft: Draft) -> bool:
    conditions = draft.tables.conditions
    crossed = "manipulation" not in conditions and len(draft.tables.varied_paths) > 1
    return crossed and len(conditions) >= FEWEST_FACTORIAL_CONDITIONS


def leading_families(draft: Draft) -> list[str]:
    """The families that have a truth, those that most estimators give first, and of those the SSRT."""
    rows = draft.by_family[(draft.by_family["metric"] == "bias") & (draft.by_family["n"] > 0)]
    rivals = draft.of_people(rows).groupby("target", sort=False)["estimator"].nunique()
    rivals = rivals + 0.5 * (rivals.index == "ssrt")
    return list(rivals.sort_values(ascending=False, kind="stable").index)


def show_metric(draft: Draft, metric: str, families: list[str], caption: str, own: Metrics = None) -> None:
    """The metric by condition, in as many figures as the sweep needs. `own` defines a user's."""
    tables = draft.tables
    panels = len(views(draft.tables))
    if panels == 1:
        figure = plot_metric(tables, own or metric, families[:MOST_FAMILY_PANELS], draft.failures)
        draft.page.figure(figure, metric, f"{caption} {BARS}")
        return
    for name in families[:MOST_FAMILY_FIGURES]:
        if panels <= (MOST_PANELS if "manipulation" in tables.conditions else MOST_VIEWS):
            figure = plot_metric(tables, own or metric, name, draft.failures)
            note = BARS
        elif len(tables.varied_paths) > 1:
            figure = plot_nested_loop(tables, own or metric, name, draft.failures)
            note = "Shading is the 95% Monte Carlo interval; the steps underneath give each path's level."
        else:
            continue
        draft.page.figure(figure, metric if name == STATE else f"{metric}-{name}", f"{caption} {note}")


def errors(draft: Draft) -> None:
    families = leading_families(draft)
    if not families:
        return
    draft.page.heading("Bias and error")
    if len(draft.tables.conditions) > 1 or len(draft.tables.estimators) > 1:
        show_metric(draft, "bias", families, "Bias: the mean of estimate minus truth.")
        show_metric(draft, "rmse", families, "Root mean squared error.")
    if len(families) > (MOST_FAMILY_FIGURES if len(views(draft.tables)) > 1 else MOST_FAMILY_PANELS):
        draft.page.paragraph("rs.plot_metric(results, metric, target) draws the other parameters.")
    rows = draft.by_family[draft.by_family["target"].isin(families)]
    draft.metric_table(rows, ON_ERRORS, "By parameter family. Times are in seconds")


def _having(draft: Draft, metric: str) -> list[str]:
    """The leading families that have this metric."""
    rows = draft.by_family[(draft.by_family["metric"] == metric) & (draft.by_family["n"] > 0)]
    return [name for name in leading_families(draft) if name in set(rows["target"])]


def intervals(draft: Draft) -> None:
    if not (families := _having(draft, "coverage")):
        return
    draft.page.heading("Intervals")
    draft.page.paragraph(
        "The model SE is the error that the fits state, and the empirical SE is the SD of their actual "
        "errors. Bias-eliminated coverage is that of the truth plus the bias: where it is right and coverage "
        "is not, bias is the cause. A fit that lacks its interval counts as a miss."
    )
    if len(draft.tables.conditions) > 1 or len(draft.tables.estimators) > 1:
        show_metric(draft, "model_se", families, "Stated errors beside actual ones.")
    rows = draft.by_family[draft.by_family["target"].isin(families)]
    draft.metric_table(rows, ON_INTERVALS, "By parameter family. Times are in seconds")
    name = families[0]
    condition = rows.query("target == @name and metric == 'coverage' and n > 0")["condition"].iloc[0]
    label = ", ".join(filter(None, [name, condition_labels(draft.tables)[condition]]))
    caption = f"Zip plot of {label}. With the right coverage, the intervals above the dashed line miss."
    draft.page.figure(plot_zip(draft.tables, name, condition, draft.failures), "zip", caption)


def rejections(draft: Draft) -> None:
    """For p values, and for the targets that may lie on either side of 0."""
    estimates = draft.tables.estimates
    signed = set(estimates["target"][(estimates["lower"] < 0) & estimates["truth"].notna()].unique())
    signed.discard("ssrt")  # A wide interval of it reaches below 0, but nobody asks whether it is 0.
    rows = draft.summary[(draft.summary["metric"] == "rejection_rate") & (draft.summary["n"] > 0)]
    targets = [name for name in rows["target"].unique() if name in signed or is_p_value(name)]
    if not targets:
        return
    draft.page.heading("Power and Type I error")
    draft.page.paragraph(
        "The rejection rate is the share of fits whose 95% interval excludes 0, or whose p is below 0.05. "
        "It is the Type I error where there is no true effect, and otherwise the power."
    )
    # Cells may differ in whether they have an effect, so a figure that pooled them would mean nothing.
    if plain := [name for name in targets if name == family(name)]:
        show_metric(draft, "rejection_rate", plain, "Rejection rate.")
    rows = draft.summary[draft.summary["target"].isin(targets)]
    draft.metric_table(rows, ["truth", "rejection_rate", "no_interval"], "By target")


def other_people(draft: Draft) -> None:
    """Where people differ and are kept, the errors that a claim about people in general has."""
    rows = draft.tables.estimates[[*CASE, "replication", "truth"]]
    families = leading_families(draft)
    if not families or rows["replication"].nunique() < 2 or (people := rows["participant"].nunique()) < 2:
        return
    cells = target_groups(draft.tables.targets, families, families=True)
    own = {name: rows[rows["target"].isin(targets)] for name, targets in cells.items()}
    differing = [name for name in families if truth_varies(own[name], ["condition", "target"])]
    if kept := [name for name in differing if not truth_varies(own[name], CASE)]:
        draft.page.heading("Other people")
        draft.page.paragraph(
            f"Every replication has the same {people:,} people, and the errors elsewhere on this page hold "
            "for just these. Here they also cover the choice of other people from the same population."
        )
        metrics = ["bias", "rmse", "coverage", "correlation", "correlation_of_means"]
        summary = by_condition(
            draft.tables, draft.failures, metrics, kept, families=True, errors_over="people"
        )
        draft.table(summary, "By parameter family, with errors over people", "metric")


def population(draft: Draft) -> None:
    known = parameters(draft.tables)
    targets = draft.population_targets.intersection([*known, *map(family, known)])
    pools, cells = (rows[rows["target"].isin(targets)] for rows in (draft.by_family, draft.summary))
    if cells.empty:
        return
    draft.page.heading("The whole sample")
    draft.page.paragraph("A whole sample gives one estimate of each of these, so they rest on few fits.")
    draft.metric_table(pools, ON_ERRORS, "By parameter family. Times are in seconds")
    if (pools["metric"] == "coverage").any():
        draft.metric_table(pools, ON_INTERVALS, "Their intervals")
    if cells["target"].nunique() > pools["target"].nunique():
        draft.metric_table(cells, ON_ERRORS, "By parameter")


def factors(draft: Draft) -> None:
    families = leading_families(draft)
    metric, target = ("rmse", families[0]) if families else ("accuracy", STATE)
    if not is_factorial(draft) or not (families or STATE in draft.tables.targets):
        return
    tables = draft.tables
    page = draft.page
    shares = factor_importance(tables, metric, target, draft.failures)
    if shares.empty:
        return
    page.heading("Which factors matter")
    caption = f"How the variation over conditions divides among the swept paths and their pairs. {BARS}"
    page.figure(plot_factors(tables, metric, target, draft.failures), "factors", caption)
    page.csv(shares, "factors.csv")
    caption = "The two paths that matter most, averaged over any others."
    page.figure(plot_heat_map(tables, metric, target, draft.failures), "heat-map", caption)


def comparisons(draft: Draft) -> None:
    tables = draft.tables
    differences = differences_by_condition(tables, all_pairs(tables), draft.failures, families=True)
    if differences.empty:
        return
    differences = differences.drop(columns="units")
    draft.page.heading("Paired differences")
    draft.page.paragraph(
        "Each value is the estimator's minus the reference's, on the data sets that both could fit. Pairing "
        "takes out the luck of the data, so these errors are smaller than the separate ones suggest."
    )
    draft.page.csv(tables.with_conditions(differences), "differences.csv")
    draft.table(differences, "Estimator minus reference", "metric", "differences.csv")


def model_recovery(draft: Draft) -> None:
    # HMMs report criteria too, but a likelihood of bins cannot be set against one of continuous RTs.
    tables = draft.tables
    if not candidates(tables) or {STATE, *STATE_COUNTS}.intersection(tables.targets):
        return
    draft.page.heading("Model recovery")
    try:
        wins = wins_by_condition(tables, None, draft.failures)
    except InputError as error:
        draft.page.paragraph(str(error), alert=True)
        return
    usable = tables.estimates[tables.estimates["target"].isin(list(CRITERIA))].dropna(subset="estimate")
    if silent := list(
        usable["estimator"][usable.reindex(columns=["observations"]).isna().any(axis=1)].unique()
    ):
        text = (
            f"The criteria must be of the same observations. That cannot be checked for {', '.join(silent)}."
        )
        draft.page.paragraph(text, alert=True)
    caption = (
        "The share of data sets that each candidate wins. There is no winner where any candidate failed."
    )
    if len(tables.conditions) <= MOST_GENERATORS and wins["n"].any():
        draft.page.figure(plot_confusion(tables, None, draft.failures), "confusion", caption)
    draft.page.csv(tables.with_conditions(wins), "model-recovery.csv")
    draft.table(wins.rename(columns={"estimator": "metric"}), "Shares won", "metric", "model-recovery.csv")


def own_metrics(draft: Draft) -> None:
    if draft.metrics is None:
        return
    rows = by_condition(draft.tables, draft.failures, draft.metrics, families=True)
    draft.page.heading("Your metrics")
    leading = leading_families(draft)
    for name, own in (wanted_metrics(draft.metrics) or {}).items():
        having = list(rows["target"][(rows["metric"] == name) & (rows["n"] > 0)].unique())
        if families := [target for target in leading if target in having] or having:
            show_metric(draft, name, families, f"{metric_name(name)}.", {name: own.function} if own else None)
    draft.table(rows, "By parameter family", "metric", "summary.csv")


def without_truth(draft: Draft) -> None:
    rows = draft.summary[~draft.summary["target"].isin(NO_PARAMETERS) & (draft.summary["n"] > 0)]
    has_truth = (rows["metric"] == "truth").groupby([rows["condition"], rows["estimator"], rows["target"]])
    if len(rows := rows[~has_truth.transform("any").astype(bool)]):
        draft.page.heading("Without a true value")
        draft.page.paragraph("The generator has no truth by these names, so they have no bias or coverage.")
        draft.metric_table(rows, ["mean", "sd"], "Mean and SD over data sets")


def accuracy(draft: Draft) -> None:
    rows = draft.summary[draft.summary["target"] == STATE].drop(columns="target")
    if not rows["n"].any():
        return
    draft.page.heading("State accuracy")
    draft.page.paragraph(
        "Fitted states are matched to the true ones as well as possible, and accuracy is the share of trials "
        "then in their true state. Chance is the same for an estimator's own states, shifted in time so that "
        "they say nothing. The ceiling is for each trial's most probable state under the true parameters."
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
