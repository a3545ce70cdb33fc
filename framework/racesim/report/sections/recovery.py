"""Parameter recovery and calibration."""

import pandas as pd

from racesim.metrics.correlation import FEWEST_MEANS
from racesim.metrics.definitions import CORRELATIONS
from racesim.metrics.ranks import COLUMNS, PASSES, ranked_targets, verdicts_by_condition
from racesim.metrics.recovery import (
    CASE,
    FEWEST_DISTINCT_ESTIMATES,
    bimodal_cases,
    parameter_rows,
    parameters,
    trade_offs,
    truth_varies,
)
from racesim.metrics.tables import NO_PARAMETERS
from racesim.report.export import readable
from racesim.report.figures.calibration import plot_calibration
from racesim.report.figures.recovery import (
    plot_coverage,
    plot_estimates,
    plot_recovery,
    plot_trade_offs,
    recovery_conditions,
)
from racesim.report.labels import condition_labels
from racesim.report.sections.draft import BARS, Draft

MOST_SHOWN = 4
MOST_DETAILED = 2
MOST_CALIBRATIONS = 8
STRONGEST_PAIRS = 8
FEWEST_TRADING = 3


def recovery(draft: Draft) -> None:
    tables, page = draft.tables, draft.page
    moving, detailed = {}, []
    for name in filter(lambda name: parameters(tables, name), tables.estimators):
        rows = parameter_rows(tables, name, draft.failures)[1][[*CASE, "truth"]]
        shown = rows[rows["condition"].isin(recovery_conditions(tables, rows))] if len(rows) else rows
        across = shown["condition"].nunique() > 1
        # Manipulations one at a time are about robustness, and move a truth by the way.
        if not (across and "manipulation" in tables.conditions) and _enough_truths(shown):
            moving[name] = None if across else shown["condition"].min(), truth_varies(shown, CASE)
        if rows["target"].nunique() >= FEWEST_TRADING:
            detailed.append(name)
    if not (moving or detailed):
        return
    page.heading("Recovery")
    if moving:
        page.paragraph(
            "The correlation of means sets each truth against the mean of its estimates over replications. "
            "It flatters a single fit, whose own correlation stands beside it. Both grow with the spread "
            "of the truths, and a family's pools its cells."
        )
    for name, (condition, redrawn) in list(moving.items())[:MOST_SHOWN]:
        points = "Points are means over replications, and bars span the central 95% of the estimates."
        caption = "Points are single fits." if redrawn else points
        pooled = "The conditions that move the truth, with other paths at their first level. "
        caption = f"{draft.place(name, condition)} {pooled * (condition is None)}{caption}"
        page.figure(plot_recovery(tables, name, condition, draft.failures), f"recovery-{name}", caption)
    tabled = [*CORRELATIONS, "coverage"]
    pools, cells = (rows[~rows["target"].isin(NO_PARAMETERS)] for rows in (draft.by_family, draft.summary))
    if pools["metric"].isin(list(CORRELATIONS)).any():
        draft.table(pools[pools["metric"].isin(tabled)], "By parameter family", "metric")
    if draft.by_family is not draft.summary:
        cells = cells[cells["metric"].isin(["bias", "rmse", *tabled])]
        draft.table(cells, "By parameter", "metric", "summary.csv")
    for name in detailed[:MOST_DETAILED]:
        _details(draft, name)
    if len(moving) > MOST_SHOWN or len(detailed) > MOST_DETAILED or len(tables.conditions) > 1:
        page.paragraph("rs.plot_recovery and its kin draw any other estimator or condition.")


def _enough_truths(rows: pd.DataFrame) -> bool:
    return bool(rows["truth"].round(9).groupby(rows["target"], observed=True).nunique().max() >= FEWEST_MEANS)


def _details(draft: Draft, name: str) -> None:
    rows = parameter_rows(draft.tables, name, draft.failures)[1]
    tables, page, condition = draft.tables, draft.page, rows["condition"].min()
    arguments, place = (tables, name, condition, draft.failures), draft.place(name, condition)
    first = rows[rows["condition"] == condition]
    if (first["lower"].notna() & first["upper"].notna() & ~first["on_bound"]).any():
        caption = f"{place} Coverage, without truths that lie on a bound. {BARS}"
        page.figure(plot_coverage(*arguments), f"coverage-{name}", caption)
    if first["replication"].nunique() < FEWEST_DISTINCT_ESTIMATES:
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
    tables, page = draft.tables, draft.page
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
        page.paragraph(f"{draft.place(name, condition)} {verdict}", alert=bool(faults))
        caption = "A curve that leaves the grey band fails."
        figure = plot_calibration(tables, name, condition, draft.failures)
        page.figure(figure, f"calibration-{name} {condition_labels(tables)[condition]}", caption)
    page.csv(tables.with_conditions(verdicts[COLUMNS]), "calibration.csv")
    draft.table(verdicts[COLUMNS], "Verdicts", rest="calibration.csv")
