"""Estimators against each other on the same data sets: their differences, and who wins where."""

from itertools import combinations
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.metrics.correlation import correlation
from racesim.metrics.definitions import Metric, RowMetric, metrics_for
from racesim.metrics.failures import Selection, Selector
from racesim.metrics.jackknife import Jackknife, Measurement, unanimous_error, with_t_interval
from racesim.metrics.summary import COLUMNS, Names, by_condition, measure, split_keys, stacked, target_groups
from racesim.metrics.tables import DATA_SET, STATE, StudyTables, as_tables, chosen_names

PAIRED_METRICS = ["accuracy", "chose_true", "bias", "rmse", "coverage", "interval_width"]
KEYS = [*DATA_SET, "target"]
SCORED = ["truth", "estimate", "lower", "upper", "on_bound"]
WINS, LOSES, TIES = "wins", "loses", "no clear difference"
GUESSES = "does not follow the truth"
LEVEL = 0.05
MOST_FAILED_SHARE = 0.05
# The range in which a metric must lie, and what to say otherwise.
SOUND = {
    "relative_bias": (-0.1, 0.1, "the bias is {:+.0%} of the truth"),
    "coverage": (0.9, 1, "95% intervals cover {:.0%} of truths"),
    "correlation": (0.3, 1, "estimates correlate {:.2f} with the truth"),
    "above_chance": (0.02, 1, "accuracy is at chance"),
    "below_ceiling": (-1, 0.1, "accuracy is {:.0%} of trials below the ceiling"),
}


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
    return tables.with_conditions(table.drop(columns="units"))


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
    """`paired_differences` for these (estimator, reference) pairs, with conditions by number, and `units`."""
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
    return stacked(parts, [*keys, "estimator", "reference", *COLUMNS[1:], "units"])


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
        value, mcse, _, _, n, units = jackknife.measured(own - other, scores[0] + scores[1])
        if self.metric.is_share:  # Two that have always agreed may yet differ.
            mcse = np.where(mcse == 0, unanimous_error(units), mcse)
        return with_t_interval(value, mcse, n, units)


def standings(results: Any, estimator: str, failures: str = "exclude") -> pd.DataFrame:
    """An estimator's paired difference from each rival, in RMSE or state accuracy, with a `verdict`.

    It "wins" or "loses" where the difference is significant at 5% over the whole table, by Holm's method.
    A good guess can have the least error, so there is no win for estimates that are unrelated to the truth
    over the whole study, while the rival's follow it.
    """
    tables = as_tables(results)
    return tables.with_conditions(standings_by_condition(tables, estimator, failures))


def standings_by_condition(tables: StudyTables, estimator: str, failures: str) -> pd.DataFrame:
    from scipy.special import stdtr

    chosen_names("estimator", estimator, tables.estimators)
    pairs = [(estimator, rival) for rival in tables.estimators if rival != estimator]
    table = differences_by_condition(tables, pairs, failures, ["rmse", "accuracy"], families=True)
    value, mcse, n = table[["value", "mcse", "n"]].to_numpy(float).T
    degrees = table.pop("units").to_numpy(float) - 1
    with np.errstate(invalid="ignore", divide="ignore"):
        p = np.nan_to_num(2 * stdtr(degrees, -abs(value / mcse)), nan=1)
    order = np.argsort(p)
    clear = np.zeros(len(p), dtype=bool)
    clear[order] = np.logical_and.accumulate(p[order] * np.arange(len(p), 0, -1) <= LEVEL)
    clear &= abs(value) > 1e-12  # The same method, written another way, differs by rounding.
    better = np.where(table["metric"] == "accuracy", value > 0, value < 0)
    guessed = _guessed(tables, estimator, failures)
    guesses = np.array(
        [pair in guessed for pair in zip(table["reference"], table["target"], strict=True)], bool
    )
    cases = [n == 0, ~clear, ~better, guesses]
    return table.assign(verdict=np.select(cases, ["no pairs", TIES, LOSES, GUESSES], WINS))


def _guessed(tables: StudyTables, estimator: str, failures: str) -> set[tuple[str, str]]:
    """The rivals and families for which the estimator's correlation may be 0, and is clearly the lower."""
    selector = Selector(tables, failures)
    groups = target_groups(tables.targets, None, families=True)
    groups.pop(STATE, None)  # Its `truth` is the ceiling.
    found = {
        (name, target): row
        for name in tables.estimators
        for target, (rows, _) in selector.each(name, groups)
        for row in measure(Selection(rows, rows[:0]), ["estimator"], {"r": correlation}).itertuples()
    }
    return {
        (rival, target)
        for (rival, target), theirs in found.items()
        if (own := found.get((estimator, target))) and own.lower <= 0 and own.upper < theirs.lower
    }


def breakdowns(tables: StudyTables, estimator: str, failures: str) -> pd.DataFrame:
    """The conditions in which an estimator is unfit for use, beyond Monte Carlo error, and why."""
    summary = by_condition(tables, failures, families=True)
    summary = summary[summary["estimator"] == estimator]
    found = []
    for (condition, target), rows in summary.groupby(["condition", "target"], sort=False, dropna=False):
        failed = rows["failed"].max()
        reasons = []
        if failed > MOST_FAILED_SHARE * (fits := rows["n"].max() + failed * (failures != "include")):
            reasons.append(f"{failed:,} of {fits:,} fits fail")
        for row in rows[rows["metric"].isin(list(SOUND))].itertuples():
            least, most, reason = SOUND[row.metric]
            if row.upper < least or row.lower > most:
                reasons.append(reason.format(row.value))
        if reasons:
            found.append((condition, target, "; ".join(reasons)))
    return pd.DataFrame(found, columns=["condition", "target", "reason"])
