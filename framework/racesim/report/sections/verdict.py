"""The verdict on a study's newcomer, against its other estimators."""

import pandas as pd

from racesim.metrics.rivals import GUESSES, LOSES, WINS, breakdowns, standings_by_condition
from racesim.metrics.tables import StudyTables
from racesim.report.export import with_error
from racesim.report.figures.by_condition import MOST_PANELS, plot_differences, views
from racesim.report.labels import condition_labels
from racesim.report.sections.draft import BARS, Draft


def newcomer(tables: StudyTables) -> str | None:
    """The estimator that the study names as its newcomer. Without one, a title can name it."""
    title = tables.description.get("title") or ""
    titled = title.removeprefix("Validating ") if title.startswith("Validating ") else None
    name = tables.description.get("newcomer") or titled
    return name if name in tables.estimators else None


def verdict_lines(tables: StudyTables, name: str, failures: str = "exclude") -> list[str]:
    """A paragraph for each rival, and last of all where the newcomer breaks."""
    labels, lines = condition_labels(tables).replace("", "the one condition"), []

    def listing(conditions: pd.Series) -> str:
        levels: dict[str, list[str]] = {}
        for manipulation, _, level in (
            labels[conditions].str.partition(": ").to_numpy() if len(conditions) else ()
        ):
            levels.setdefault(manipulation, []).append(level)
        return "; ".join(f"{key} {', '.join(own)}".strip() for key, own in levels.items()) or "nowhere"

    standings = standings_by_condition(tables, name, failures)
    for (rival, target), rows in standings.groupby(["reference", "target"], sort=False):
        parts = [f"Against {rival}, on {target}, in {len(rows)} conditions:"]
        for outcome in (WINS, LOSES):
            conditions = rows.loc[rows["verdict"] == outcome, "condition"]
            parts.append(f"  {outcome} {len(conditions)}: {listing(conditions)}")
        if guesses := (rows["verdict"] == GUESSES).sum():
            parts.append(f"  has the smaller error in {guesses}, but {GUESSES} from one to the next")
        lines.append("\n".join(parts))
    broken = [
        f"  {labels[row.condition]}: {row.reason}" for row in breakdowns(tables, name, failures).itertuples()
    ]
    return [
        *lines,
        "\n".join(["It breaks with:", *broken]) if broken else "It breaks in none of these conditions.",
    ]


def verdict(draft: Draft) -> None:
    tables, page, name = draft.tables, draft.page, newcomer(draft.tables)
    if name is None:
        return
    page.heading("Verdict")
    *comparisons, breaks = verdict_lines(tables, name, draft.failures)
    for line in comparisons:
        page.paragraph(line)
    page.paragraph(breaks, alert=len(breakdowns(tables, name, draft.failures)) > 0)
    page.paragraph(
        "A win or a loss is a paired difference in RMSE or accuracy that is significant at 5% over all "
        "comparisons. An estimator breaks where over 5% of its fits fail, its bias is over 10% of the "
        "truth, its coverage is under 90%, its correlation with the truth is under 0.3, or its accuracy is "
        "within 2 points of chance or over 10 below the ceiling."
    )
    standings = standings_by_condition(tables, name, draft.failures)
    if not standings["n"].any():
        return
    metric, target = standings[["metric", "target"]].iloc[0]
    if len(views(tables)) <= MOST_PANELS:
        caption = f"{name} is better {'above' if metric == 'accuracy' else 'below'} the line. {BARS}"
        page.figure(plot_differences(tables, name, metric, target, draft.failures), "differences", caption)
    page.csv(tables.with_conditions(standings), "standings.csv")
    cells = [f"{with_error(row.value, row.mcse)}: {row.verdict}" for row in standings.itertuples()]
    shown = standings[["condition", "target", "metric", "reference"]].assign(value=cells)
    draft.table(shown, f"{name} minus each rival", "reference", "standings.csv")
