"""Parameter recovery and calibration."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.metrics.correlation import CASE, FEWEST_MEANS
from racesim.metrics.definitions import CORRELATIONS, covered
from racesim.metrics.ranks import COLUMNS, PASSES, ranked_targets, verdicts_by_condition
from racesim.metrics.recovery import (
    FEWEST_ESTIMATES,
    bimodal_cases,
    of_people,
    parameter_rows,
    parameters,
    trade_offs,
    truth_varies,
)
from racesim.metrics.tables import StudyTables, family
from racesim.report.export import readable
from racesim.report.figures.estimates import (
    plot_estimates,
    plot_recovery,
    plot_trade_offs,
    recovery_conditions,
)
from racesim.report.figures.intervals import plot_calibration, plot_coverage
from racesim.report.labels import condition_labels
from racesim.report.sections.draft import BARS, Draft

MOST_SHOWN = 4
MOST_DETAILED = 2
MOST_CALIBRATIONS = 8
STRONGEST_PAIRS = 8
FEWEST_TRADING = 3


class Scatter(NamedTuple):
    """What one figure of truth against estimate is about. A condition of None pools those that move it."""

    condition: int | None
    redrawn: bool
    families: frozenset[str]


def recovery(draft: Draft) -> None:
    tables = draft.tables
    page = draft.page
    scatters = {}
    detailed = []
    for name in filter(lambda name: parameters(tables, name), tables.estimators):
        rows = of_people(parameter_rows(tables, name, draft.failures)[1][[*CASE, "truth"]])
        if own := _scatters(tables, rows):
            scatters[name] = own
        if rows["target"].nunique() >= FEWEST_TRADING:
            detailed.append(name)
    if not (scatters or detailed):
        return
    page.heading("Recovery")
    if scatters:
        _show_scatters(draft, dict(list(scatters.items())[:MOST_SHOWN]))
    tabled = [*CORRELATIONS, "coverage", "no_interval"]
    pools, cells = (draft.of_people(rows) for rows in (draft.by_family, draft.summary))
    if pools["metric"].isin(list(CORRELATIONS)).any():
        draft.metric_table(pools, tabled, "By parameter family. Lowest and highest are of its cells")
    if draft.by_family is not draft.summary:
        draft.metric_table(cells, ["bias", "rmse", *tabled], "By parameter")
    for name in detailed[:MOST_DETAILED]:
        _details(draft, name)
    if len(scatters) > MOST_SHOWN or len(detailed) > MOST_DETAILED or len(tables.conditions) > 1:
        page.paragraph("rs.plot_recovery and its kin draw any other estimator or condition.")


def _scatters(tables: StudyTables, rows: pd.DataFrame) -> list[Scatter]:
    """One for the first condition, and for each later one whose model has other parameters."""
    if rows.empty:
        return []
    parts: list[tuple[Any, pd.DataFrame]]
    if len(pooled := recovery_conditions(tables, rows)) > 1:
        # Manipulations one at a time are about robustness, and move a truth by the way.
        parts = [] if "manipulation" in tables.conditions else [(None, rows[rows["condition"].isin(pooled)])]
    else:
        models = rows.groupby("condition")["target"].unique().map(frozenset).drop_duplicates()
        parts = [(condition, rows[rows["condition"] == condition]) for condition in models.index[:MOST_SHOWN]]
    return [
        Scatter(condition, truth_varies(own, CASE), frozenset(map(family, own["target"].unique())))
        for condition, own in parts
        if own["truth"].round(9).groupby(own["target"], observed=True).nunique().max() >= FEWEST_MEANS
    ]


def _show_scatters(draft: Draft, scatters: dict[str, list[Scatter]]) -> None:
    first, *_ = names = list(scatters)
    if not all(own[0].redrawn for own in scatters.values()):
        draft.page.paragraph(
            "The correlation of means sets each truth against the mean of its estimates over replications. "
            "It flatters a single fit, whose own correlation stands beside it. Both grow with the spread "
            "of the truths, and a family's are taken within its cells, which differ in colour."
        )
    leading = scatters[first][0]
    if len(names) > 1 and len(leading.families) == 1 and all(own[0] == leading for own in scatters.values()):
        figures = [(names, leading, "recovery")]
    else:
        figures = [([name], own[0], f"recovery-{name}") for name, own in scatters.items()]
    labels = condition_labels(draft.tables)
    figures += [([first], own, f"recovery-{first} {labels[own.condition]}") for own in scatters[first][1:]]
    for shown, (condition, redrawn, _), file in figures:
        points = "Points are means over replications, and bars span the central 95% of the estimates."
        caption = "Points are single fits." if redrawn else points
        if condition is None:
            caption = f"The conditions that move the truth, with other paths at their first level. {caption}"
        caption = f"{draft.whose(shown, condition)} {caption}"
        draft.page.figure(plot_recovery(draft.tables, shown, condition, draft.failures), file, caption)


def _details(draft: Draft, name: str) -> None:
    rows = parameter_rows(draft.tables, name, draft.failures)[1]
    tables = draft.tables
    page = draft.page
    condition = rows["condition"].min()
    arguments = (tables, name, condition, draft.failures)
    place = draft.whose(name, condition)
    first = of_people(rows[rows["condition"] == condition])
    if not np.isnan(covered(first)).all():
        caption = f"{place} Coverage, without truths that lie on a bound. {BARS}"
        page.figure(plot_coverage(*arguments), f"coverage-{name}", caption)
    if first["replication"].nunique() < FEWEST_ESTIMATES:
        return
    if not truth_varies(rows, CASE):
        bimodal = bimodal_cases(rows)
        caption = f"{place} Estimates over replications. Cases with a second mode: {len(bimodal)}."
        page.figure(plot_estimates(*arguments), f"estimates-{name}", caption)
        draft.table(bimodal, f"Bimodal estimates of {name}")
    pairs = trade_offs(*arguments)
    if len(pairs):
        caption = f"{place} Parameters whose errors are correlated trade off against each other."
        page.figure(plot_trade_offs(*arguments), f"trade-offs-{name}", caption)
        page.table(readable(pairs.head(STRONGEST_PAIRS)), "The strongest trade-offs")


def calibration(draft: Draft) -> None:
    tables = draft.tables
    page = draft.page
    usable = draft.summary.loc[draft.summary["n"] > 0, "estimator"].unique()
    if not any(ranked_targets(tables, name) for name in usable):
        return
    verdicts = verdicts_by_condition(tables, 0.05, draft.failures)
    page.heading("Calibration")
    page.paragraph(
        "If the truths are drawn from the estimator's own prior, each truth's rank among the posterior draws "
        "is uniform. Under any other distribution of truths, a sound estimator may fail. The test is at 5% "
        "over all targets of an estimator."
    )
    fits = verdicts.groupby(["estimator", "condition"], sort=False)
    for (name, condition), own in list(fits)[:MOST_CALIBRATIONS]:
        faults = [f"{row.target} ({row.verdict})" for row in own.itertuples() if row.verdict != PASSES]
        verdict = f"Fails on {', '.join(faults)}." if faults else f"All {len(own)} targets pass."
        unrelated = draft.summary.query(
            "estimator == @name and condition == @condition and metric == 'correlation' and not lower > 0"
        )
        if len(idle := own["target"][own["target"].isin(unrelated["target"])]):
            verdict += (
                f" Draws from the prior pass too, and these show no sign of the truth: {', '.join(idle)}."
            )
        page.paragraph(f"{draft.whose(name, condition)} {verdict}", alert=bool(faults or len(idle)))
        caption = "A curve that leaves the grey band fails."
        figure = plot_calibration(tables, name, condition, draft.failures)
        page.figure(figure, f"calibration-{name} {condition_labels(tables)[condition]}", caption)
    page.csv(tables.with_conditions(verdicts[COLUMNS]), "calibration.csv")
    draft.table(verdicts[COLUMNS], "Verdicts", rest="calibration.csv")
