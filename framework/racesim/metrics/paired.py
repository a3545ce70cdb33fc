"""Differences between estimators on the same data sets."""

from itertools import combinations
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.metrics.definitions import Measurement, Metric, RowMetric, metrics_for
from racesim.metrics.failures import Selection, Selector
from racesim.metrics.jackknife import Jackknife
from racesim.metrics.summary import COLUMNS, Names, measure, split_keys, stacked, target_groups
from racesim.metrics.tables import DATA_SET, StudyTables, as_tables, chosen_names

PAIRED_METRICS = ["accuracy", "chose_true", "bias", "rmse", "coverage", "interval_width"]
KEYS = [*DATA_SET, "target"]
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
    selector, parts = Selector(tables, failures, [*KEYS, *SCORED]), []
    for estimator, reference in pairs:
        shared = selector.given(estimator) & selector.given(reference)
        for target in (target for target, cells in groups.items() if shared.intersection(cells)):
            chosen = {name: metric for name, metric in metrics_for(target).items() if name in names}
            part = _difference(selector, (estimator, reference), groups[target], keys, chosen)
            parts.append(part.assign(estimator=estimator, reference=reference, target=target))
    return stacked(parts, [*keys, "estimator", "reference", *COLUMNS[1:]])


def _difference(
    selector: Selector, pair: tuple[str, str], cells: list[str], keys: list[str], metrics: dict[str, Metric]
) -> pd.DataFrame:
    (rows, failed), (partners, also_failed) = (selector.select(name, cells) for name in pair)
    rows, partners = _aligned(rows, partners)
    differences: dict[str, Metric] = {
        name: _Difference(metric, partners)
        for name, metric in metrics.items()
        if isinstance(metric, RowMetric)
    }
    return measure(Selection(rows, pd.concat([failed, also_failed]).drop_duplicates()), keys, differences)


def _aligned(rows: pd.DataFrame, others: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    key = pd.concat([rows[KEYS], others[KEYS]]).groupby(KEYS, observed=True, dropna=False).ngroup().to_numpy()
    position = np.full(len(key), -1)
    position[key[len(rows) :]] = np.arange(len(others))
    partner = position[key[: len(rows)]]
    return rows[partner >= 0], others[SCORED].iloc[partner[partner >= 0]]


@attrs.frozen
class _Difference:
    metric: RowMetric
    partners: pd.DataFrame

    def __call__(self, rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
        scores = self.metric.scores(rows), self.metric.scores(self.partners)
        both = ~np.isnan(scores[0] + scores[1])
        own, other = (self.metric.combine(jackknife, np.where(both, each, np.nan)) for each in scores)
        return *jackknife.value_and_error(own - other), jackknife.total(both)
