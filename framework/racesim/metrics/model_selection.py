"""How often each candidate model, or each number of states, is chosen."""

from typing import Any

import pandas as pd

from racesim.errors import InputError
from racesim.metrics.definitions import Metric, share_of
from racesim.metrics.failures import Selection, Selector
from racesim.metrics.summary import MEASURED, Names, by_condition, measure, stacked
from racesim.metrics.tables import CRITERIA, DATA_SET, STATE_COUNTS, StudyTables, as_tables, chosen_names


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
    shared. A data set on which any candidate failed has no winner, and counts in `failed`. Criteria of
    different observations are refused.
    """
    tables = as_tables(results)
    return tables.with_conditions(wins_by_condition(tables, criteria, failures))


def wins_by_condition(tables: StudyTables, criteria: Names, failures: str) -> pd.DataFrame:
    rivals = candidates(tables)
    selector = Selector(tables, failures)
    parts = []
    if not rivals:
        raise InputError(f"Model recovery needs two estimators that report one of {', '.join(CRITERIA)}.")
    for criterion in chosen_names("criterion", criteria, list(rivals)):
        selections = [selector.select(name, [criterion]) for name in rivals[criterion]]
        rows = pd.concat([selection.rows for selection in selections], ignore_index=True)
        data_set = rows.groupby(DATA_SET, observed=True, dropna=False).ngroup()
        _refuse_other_observations(rows, data_set, criterion)
        score = rows["estimate"] * CRITERIA[criterion]
        best = score == score.groupby(data_set).transform("min")
        rows["share"] = best / best.groupby(data_set).transform("sum")
        complete = score.groupby(data_set).transform("size") == len(selections)
        undecided = pd.concat([rows.loc[~complete, DATA_SET], *(each.failed for each in selections)])
        wins: dict[str, Metric] = {"wins": share_of(lambda rows: rows["share"])}
        for name in rivals[criterion]:
            own = Selection(rows[complete & (rows["estimator"] == name)], undecided.drop_duplicates())
            parts.append(measure(own, ["condition"], wins).assign(criterion=criterion, estimator=name))
    return stacked(parts, ["condition", "criterion", "estimator", *MEASURED, "failed"])


def _refuse_other_observations(rows: pd.DataFrame, data_set: pd.Series, criterion: str) -> None:
    seen = rows.reindex(columns=["estimator", "observations"]).assign(data_set=data_set).dropna()
    kinds = seen.groupby("data_set")["observations"].nunique()
    if (kinds > 1).any():
        first = seen[seen["data_set"] == kinds.idxmax()].drop_duplicates("observations")
        raise InputError(
            f"{' and '.join(first['estimator'])} cannot be compared by {criterion}, since they explain "
            f"different observations in {(kinds > 1).sum():,} of {len(kinds):,} data sets. Their trials, "
            "RT cut-offs, bins and responses must be the same."
        )


def state_choices(tables: StudyTables, failures: str) -> pd.DataFrame:
    """The summary of the number of states, wherever an estimator had a choice."""
    targets = [target for target in STATE_COUNTS if target in tables.targets]
    summary = by_condition(tables, failures, targets=targets)
    summary = summary[summary["metric"].astype(str).str.startswith("chose_")]
    fits = [summary["condition"], summary["estimator"]]
    by_criterion = summary["target"] != "states"
    chosen = summary["metric"].astype(str).where((summary["value"] > 0) & (summary["metric"] != "chose_true"))
    chosen = chosen.where(~by_criterion)
    undecided = chosen.groupby(summary["estimator"]).transform("nunique") > 1
    has_criteria = by_criterion.groupby(summary["estimator"]).transform("any")
    if (undecided & ~has_criteria).any():
        # An estimator with a rule of its own can only be set beside what the others chose in the end.
        had_choice = by_criterion | (chosen.groupby(fits).transform("nunique") > 1)
        # Where the others choose in some conditions only, the rest are those in which the number is given.
        is_open = had_choice.groupby(summary["condition"]).transform("any") | ~by_criterion.any()
        return summary[~by_criterion & (undecided | has_criteria) & is_open]
    return summary[by_criterion]
