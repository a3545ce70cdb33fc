"""Estimators against each other on the same data sets: their differences, and who wins where."""

from collections import defaultdict
from itertools import combinations
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK
from racesim.metrics.definitions import Measurement, Metric, RowMetric, metrics_for
from racesim.metrics.failures import Selection, Selector
from racesim.metrics.jackknife import Jackknife
from racesim.metrics.summary import COLUMNS, Names, by_condition, measure, split_keys, stacked, target_groups
from racesim.metrics.tables import DATA_SET, StudyTables, as_tables, chosen_names

PAIRED_METRICS = ["accuracy", "chose_true", "bias", "rmse", "coverage", "interval_width"]
KEYS = [*DATA_SET, "target"]
SCORED = ["truth", "estimate", "lower", "upper", "on_bound"]
WINS, LOSES, TIES = "wins", "loses", "no clear difference"
LEVEL = 0.05
MOST_FAILED_SHARE = 0.05
MOST_RELATIVE_BIAS = 0.1
LEAST_COVERAGE = 0.9
MOST_BELOW_CEILING = 0.1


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
    keys = split_keys(tables, by)
    groups = target_groups(tables.targets, targets, families)
    selector = Selector(tables, failures, [*KEYS, *SCORED])
    parts = []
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


def standings(results: Any, estimator: str, failures: str = "exclude") -> pd.DataFrame:
    """An estimator's paired difference from each rival, in RMSE or state accuracy, with a `verdict`.

    It "wins" or "loses" where the difference is significant at 5% over the whole table, by Holm's method.
    """
    tables = as_tables(results)
    return tables.with_conditions(standings_by_condition(tables, estimator, failures))


def standings_by_condition(tables: StudyTables, estimator: str, failures: str) -> pd.DataFrame:
    from scipy.special import stdtr

    chosen_names("estimator", estimator, tables.estimators)
    pairs = [(estimator, rival) for rival in tables.estimators if rival != estimator]
    table = differences_by_condition(tables, pairs, failures, ["rmse", "accuracy"], families=True)
    value, mcse, n = table[["value", "mcse", "n"]].to_numpy(float).T
    degrees = np.minimum(n, _units(tables, table, failures)) - 1
    with np.errstate(invalid="ignore", divide="ignore"):
        p = np.nan_to_num(2 * stdtr(degrees, -abs(value / mcse)), nan=1)
    order = np.argsort(p)
    clear = np.zeros(len(p), dtype=bool)
    clear[order] = np.logical_and.accumulate(p[order] * np.arange(len(p), 0, -1) <= LEVEL)
    clear &= abs(value) > 1e-12  # The same method, written another way, differs by rounding.
    better = np.where(table["metric"] == "accuracy", value > 0, value < 0)
    return table.assign(verdict=np.select([n == 0, ~clear, better], ["no pairs", TIES, WINS], LOSES))


def _units(tables: StudyTables, pairs: pd.DataFrame, failures: str) -> np.ndarray:
    """The replications behind each difference, or its people where there is one: the jackknife's units."""
    rows = tables.estimates
    rows = rows[[*DATA_SET, "estimator"]][(rows["status"] == OK) | (failures == "include")]
    unit = "replication" if rows["replication"].nunique() > 1 else "participant"
    counts = rows.groupby(["condition", "estimator"], observed=True)[unit].nunique().to_dict()
    each = zip(pairs["condition"], pairs["estimator"], pairs["reference"], strict=True)
    return np.array([min(counts.get((condition, name), 0) for name in names) for condition, *names in each])


def breakdowns(tables: StudyTables, estimator: str, failures: str) -> pd.DataFrame:
    """The conditions in which an estimator is unfit for use, by two Monte Carlo errors, and why."""
    summary = by_condition(tables, failures, families=True)
    summary = summary[summary["estimator"] == estimator]
    found = []
    for (condition, target), rows in summary.groupby(["condition", "target"], sort=False, dropna=False):
        value = defaultdict(lambda: np.nan, zip(rows["metric"], rows["value"], strict=True))
        margin = defaultdict(lambda: np.nan, zip(rows["metric"], 2 * rows["mcse"], strict=True))
        failed = rows["failed"].max()
        reasons = []
        if failed > MOST_FAILED_SHARE * (fits := rows["n"].max() + failed * (failures != "include")):
            reasons.append(f"{failed:,} of {fits:,} fits fail")
        if abs(value["bias"]) - margin["bias"] > MOST_RELATIVE_BIAS * abs(value["truth"]) > 0:
            reasons.append(f"the bias is {value['bias'] / abs(value['truth']):+.0%} of the truth")
        if value["coverage"] + margin["coverage"] < LEAST_COVERAGE:
            reasons.append(f"95% intervals cover {value['coverage']:.0%} of truths")
        if value["below_ceiling"] - margin["below_ceiling"] > MOST_BELOW_CEILING:
            reasons.append(f"accuracy is {100 * value['below_ceiling']:.0f} points below the ceiling")
        if reasons:
            found.append((condition, target, "; ".join(reasons)))
    return pd.DataFrame(found, columns=["condition", "target", "reason"])
