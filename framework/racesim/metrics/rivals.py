"""Where one estimator wins against its rivals, and where it breaks."""

from typing import Any

import numpy as np
import pandas as pd

from racesim.contracts import OK
from racesim.metrics.paired import differences_by_condition
from racesim.metrics.summary import by_condition
from racesim.metrics.tables import DATA_SET, STATE, StudyTables, as_tables, chosen_names

WINS, LOSES, TIES = "wins", "loses", "no clear difference"
LEVEL = 0.05
MOST_FAILED_SHARE = 0.05
MOST_RELATIVE_BIAS = 0.1
LEAST_COVERAGE = 0.9
MOST_BELOW_CEILING = 0.1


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
    with np.errstate(invalid="ignore", divide="ignore"):
        p = np.nan_to_num(
            2 * stdtr(np.minimum(n, _units(tables, table, failures)) - 1, -abs(value / mcse)), nan=1
        )
    order, clear = np.argsort(p), np.zeros(len(p), dtype=bool)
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
    summary, found = by_condition(tables, failures, families=True), []
    summary = summary[summary["estimator"] == estimator]
    for (condition, target), rows in summary.groupby(["condition", "target"], sort=False, dropna=False):
        value, margin = (
            dict(zip(rows["metric"], column, strict=True)) for column in (rows["value"], 2 * rows["mcse"])
        )
        failed, reasons = rows["failed"].max(), []
        if failed > MOST_FAILED_SHARE * (fits := rows["n"].max() + failed * (failures != "include")):
            reasons.append(f"{failed:,} of {fits:,} fits fail")
        if (
            "bias" in value
            and abs(value["bias"]) - margin["bias"] > MOST_RELATIVE_BIAS * abs(value["truth"]) > 0
        ):
            reasons.append(f"the bias is {value['bias'] / abs(value['truth']):+.0%} of the truth")
        if "coverage" in value and value["coverage"] + margin["coverage"] < LEAST_COVERAGE:
            reasons.append(f"95% intervals cover {value['coverage']:.0%} of truths")
        if (
            target == STATE
            and value.get("below_ceiling", 0) - margin.get("below_ceiling", 0) > MOST_BELOW_CEILING
        ):
            reasons.append(f"accuracy is {100 * value['below_ceiling']:.0f} points below the ceiling")
        if reasons:
            found.append((condition, target, "; ".join(reasons)))
    return pd.DataFrame(found, columns=["condition", "target", "reason"])
