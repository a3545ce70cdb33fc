"""Differences between estimators on the same data sets."""

from itertools import combinations
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.errors import InputError
from racesim.metrics.definitions import Measurement, Metric, RowMetric, metrics_for
from racesim.metrics.failures import Selection, Selector
from racesim.metrics.jackknife import Jackknife
from racesim.metrics.summary import COLUMNS, Names, measure, split_keys, stacked, target_groups
from racesim.metrics.tables import DATA_SET, StudyTables, as_tables, chosen_names

PAIRED_METRICS = ["accuracy", "chose_true", "bias", "rmse", "coverage", "interval_width"]
SCORED = ["truth", "estimate", "lower", "upper", "on_bound"]


def paired_differences(
    results: Any,
    by: Names = (),
    failures: str = "exclude",
    metrics: Names = None,
    *,
    reference: str | None = None,
    targets: Names = None,
    families: bool = False,
) -> pd.DataFrame:
    """Each metric of `estimator` minus that of `reference`, on the data sets that both could fit.

    Without a `reference`, every estimator is set against each one before it. `metrics` are among
    accuracy, chose_true, bias, rmse, coverage and interval_width. The rest is as in `summarise`.
    """
    tables = as_tables(results)
    if reference is None:
        pairs = all_pairs(tables)
    else:
        chosen_names("estimator", reference, tables.estimators)
        pairs = [(name, reference) for name in tables.estimators if name != reference]
    table = differences_by_condition(tables, pairs, failures, metrics, targets, by=by, families=families)
    return tables.with_conditions(table)


def all_pairs(tables: StudyTables) -> list[tuple[str, str]]:
    return [(later, earlier) for earlier, later in combinations(tables.estimators, 2)]


def differences_by_condition(
    tables: StudyTables,
    pairs: list[tuple[str, str]],
    failures: str,
    metrics: Names = None,
    targets: Names = None,
    *,
    by: Names = (),
    families: bool = False,
) -> pd.DataFrame:
    """`paired_differences` for the given (estimator, reference) pairs, with conditions by number."""
    names = chosen_names("metric for a paired difference", metrics, PAIRED_METRICS)
    keys, groups = split_keys(tables, by), target_groups(tables, targets, families)
    selector, parts = Selector(tables, failures), []
    for estimator, reference in pairs:
        for target, own in selector.each(estimator, groups):
            for _, other in selector.each(reference, {target: groups[target]}):
                rows, partners = _aligned(own.rows, other.rows)
                if not rows["truth"].notna().any() and "accuracy" not in metrics_for(target):
                    continue
                differences: dict[str, Metric] = {
                    name: _Difference(metric, partners)
                    for name, metric in metrics_for(target).items()
                    if name in names and isinstance(metric, RowMetric)
                }
                failed = pd.concat([own.failed, other.failed]).drop_duplicates()
                part = measure(Selection(rows, failed), keys, differences)
                parts.append(part.assign(estimator=estimator, reference=reference, target=target))
    return stacked(parts, [*keys, "estimator", "reference", *COLUMNS[1:]])


def _aligned(rows: pd.DataFrame, others: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    keys = [*DATA_SET, "target"]
    rows, others = (part[keys + SCORED].reset_index(drop=True) for part in (rows, others))
    if rows[keys].equals(others[keys]):
        return rows, others
    try:
        pairs = rows[keys].reset_index().merge(others[keys].reset_index(), on=keys, validate="1:1")
    except pd.errors.MergeError:
        raise InputError("An estimator has two estimates of one target for the same data set.") from None
    return rows.iloc[pairs["index_x"]], others.iloc[pairs["index_y"]]


@attrs.frozen
class _Difference:
    metric: RowMetric
    partners: pd.DataFrame

    def __call__(self, rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
        scores = self.metric.scores(rows), self.metric.scores(self.partners)
        both = ~np.isnan(scores[0] + scores[1])
        own, other = (self.metric.combine(jackknife, np.where(both, each, np.nan)) for each in scores)
        return *jackknife.value_and_error(own - other), jackknife.total(both)
