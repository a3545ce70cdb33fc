"""How often each candidate model wins, when each condition generates from another."""

from typing import Any

import pandas as pd

from racesim.errors import InputError
from racesim.metrics.definitions import Metric, RowMetric
from racesim.metrics.failures import Selection, Selector
from racesim.metrics.summary import Names, measure, stacked
from racesim.metrics.tables import DATA_SET, StudyTables, as_tables, chosen_names

# The sign that makes lower better.
CRITERIA = {"dic": 1, "waic": 1, "loo": 1, "log_marginal_likelihood": -1, "aic": 1, "bic": 1}


def candidates(tables: StudyTables) -> dict[str, list[str]]:
    """For each criterion that two or more estimators report, those estimators."""
    found = {}
    for criterion in set(tables.targets).intersection(CRITERIA):
        reporting = set(tables.estimates["estimator"][tables.estimates["target"] == criterion].unique())
        found[criterion] = [name for name in tables.estimators if name in reporting]
    return {criterion: found[criterion] for criterion in CRITERIA if len(found.get(criterion, ())) > 1}


def model_recovery(results: Any, criteria: Names = None, failures: str = "exclude") -> pd.DataFrame:
    """The share of data sets on which each estimator, as a candidate model, has the best criterion.

    Estimators report dic, waic, loo, aic or bic (lower is better), or log_marginal_likelihood. A tie is
    shared. A data set on which any candidate failed has no winner, and counts in `failed`.
    """
    tables = as_tables(results)
    return tables.with_conditions(wins_by_condition(tables, criteria, failures))


def wins_by_condition(tables: StudyTables, criteria: Names, failures: str) -> pd.DataFrame:
    rivals, selector, parts = candidates(tables), Selector(tables, failures), []
    if not rivals:
        raise InputError(f"Model recovery needs two estimators that report one of {', '.join(CRITERIA)}.")
    for criterion in chosen_names("criterion", criteria, list(rivals)):
        selections = [selector.select(name, [criterion]) for name in rivals[criterion]]
        rows = pd.concat([selection.rows for selection in selections], ignore_index=True)
        data_set = rows.groupby(DATA_SET, observed=True, dropna=False).ngroup()
        score = rows["estimate"] * CRITERIA[criterion]
        best = score == score.groupby(data_set).transform("min")
        rows["share"] = best / best.groupby(data_set).transform("sum")
        complete = score.groupby(data_set).transform("size") == len(selections)
        undecided = pd.concat([rows.loc[~complete, DATA_SET], *(each.failed for each in selections)])
        wins: dict[str, Metric] = {"wins": RowMetric(lambda rows: rows["share"])}
        for name in rivals[criterion]:
            own = Selection(rows[complete & (rows["estimator"] == name)], undecided.drop_duplicates())
            parts.append(measure(own, ["condition"], wins).assign(criterion=criterion, estimator=name))
    return stacked(parts, ["condition", "criterion", "estimator", "value", "mcse", "n", "failed"])
