"""A study's report: the sections that suit its tables, in order."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from racesim.errors import InputError
from racesim.metrics.summary import Metrics, by_condition, target_groups, with_correlations_across
from racesim.metrics.tables import as_tables
from racesim.report.page import DEFAULT_FORMATS, Page
from racesim.report.sections import overview, recovery, scores, verdict
from racesim.report.sections.draft import Draft

Section = Callable[[Draft], None]
SECTIONS: tuple[Section, ...] = (
    verdict.verdict,
    overview.study,
    overview.failures,
    scores.accuracy,
    scores.number_of_states,
    scores.model_recovery,
    recovery.calibration,
    recovery.recovery,
    scores.errors,
    scores.intervals,
    scores.other_people,
    scores.population,
    scores.rejections,
    scores.factors,
    scores.own_metrics,
    scores.comparisons,
    scores.states_over_time,
    overview.design,
    scores.without_truth,
)


def write_report(
    results: Any,
    folder: str | Path,
    failures: str = "exclude",
    metrics: Metrics = None,
    *,
    formats: str | Sequence[str] = DEFAULT_FORMATS,
    sections: Sequence[Section] = SECTIONS,
) -> Path:
    """Writes report.html, summary.csv and figures/ into `folder`, and returns the page's path.

    `failures` is as in `summarise`. `metrics` are functions of your own, which join the built-in ones.
    `formats` are those of the figures' files, among png, pdf and svg.
    An earlier report there is replaced, and no other file is.
    """
    tables = as_tables(results)
    if tables.estimates.empty:
        raise InputError("The study has no results to report yet.")
    page = Page(tables.description.get("title") or "Simulation study", formats)
    within = by_condition(tables, failures)
    own = [] if metrics is None else [by_condition(tables, failures, metrics)]
    groups = target_groups(tables.targets, None, families=False)
    every = pd.concat([within, *own]).drop_duplicates(["condition", "estimator", "target", "metric"])
    page.csv(with_correlations_across(tables, every, failures, None, groups), "summary.csv")
    if notes := tables.description.get("notes"):
        # The page breaks its own lines, except before a blank one, an indented one or a list's item.
        page.paragraph(re.sub(r"(?<=\S)\n(?![\s*-]|\d+[.)] )", " ", notes))
    page.paragraph("A number after ± is a Monte Carlo standard error. summary.csv holds the metrics in full.")
    draft = Draft(page, tables, failures, within, metrics)
    for section in sections:
        section(draft)
    return page.write(folder)
