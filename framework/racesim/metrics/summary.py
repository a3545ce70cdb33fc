"""A study's summary: every metric of every estimator and target, with its Monte Carlo error."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from racesim.errors import unknown_name
from racesim.metrics.correlation import held_paths, representatives
from racesim.metrics.definitions import (
    CORRELATIONS,
    METRIC_NAMES,
    FunctionMetric,
    Metric,
    RowMetric,
    is_p_value,
    metrics_for,
)
from racesim.metrics.failures import Selection, Selector
from racesim.metrics.jackknife import Jackknife, Measurement, independent_units
from racesim.metrics.tables import (
    CRITERIA,
    DATA_SET,
    NO_PARAMETERS,
    STATE_COUNTS,
    StudyTables,
    as_tables,
    chosen_names,
    family,
)

MetricFunction = Callable[[pd.DataFrame], Any]
Metrics = str | MetricFunction | Iterable[str | MetricFunction] | Mapping[str, MetricFunction] | None
Names = str | Iterable[str] | None
TargetGroups = dict[str, list[str]]
MOST_STATES = 50
MOST_NAMED = 6
SPLITS = ["participant", "replication"]
MEASURED = ["value", "mcse", "lower", "upper", "n"]
COLUMNS = ["estimator", "target", "metric", *MEASURED, "failed"]


def summarise(
    results: Any,
    by: Names = (),
    failures: str = "exclude",
    metrics: Metrics = None,
    *,
    targets: Names = None,
    families: bool = False,
    errors_over: str = "replications",
) -> pd.DataFrame:
    """A row for each condition, estimator, target and metric, with `value`, `mcse`, `n` and `failed`.

    `lower` and `upper` are the value's 95% Monte Carlo interval. Where people are kept through the
    replications, `errors_over="people"` gives errors that also cover the choice of other people.
    Rows pool the people unless `by` is "participant" (or "replication"). `failures` is "exclude",
    "include" or "drop_replication". `metrics` holds names, and functions of a group's rows that return
    one number or a score for each row; None gives all built-in ones. `targets` limits the targets, and
    `families=True` pools the cells of a parameter. A correlation across conditions leaves empty the
    paths that it runs across.
    """
    tables = as_tables(results)
    within = by_condition(
        tables, failures, metrics, targets, by=by, families=families, errors_over=errors_over
    )
    groups = target_groups(tables.targets, targets, families)
    if not {"bias", "rmse", "coverage"}.isdisjoint(wanted_metrics(metrics) or METRIC_NAMES):
        _warn_of_missing_truths(tables, groups)
    return with_correlations_across(tables, within, failures, metrics, groups)


def _warn_of_missing_truths(tables: StudyTables, groups: TargetGroups) -> None:
    rows = tables.estimates[["target", "truth", "estimate"]]
    lacking = set(rows["target"][rows["truth"].isna() & rows["estimate"].notna()].unique())
    names = [family(name) for name, cells in groups.items() if lacking.intersection(cells)]
    scores = {*NO_PARAMETERS, *CRITERIA, "loglik", "parameters"}
    if names := [name for name in dict.fromkeys(names) if name not in scores and not is_p_value(name)]:
        listed = ", ".join([*names[:MOST_NAMED], "…"] if len(names) > MOST_NAMED else names)
        logging.getLogger(__name__).warning(
            "Without a true value, and so without bias or coverage: %s", listed
        )


def with_correlations_across(
    tables: StudyTables, within: pd.DataFrame, failures: str, metrics: Metrics, groups: TargetGroups
) -> pd.DataFrame:
    """The part that `by_condition` gives, and correlations across the conditions that move a truth."""
    wanted = wanted_metrics(metrics)
    correlations = {name: metric for name, metric in CORRELATIONS.items() if wanted is None or name in wanted}
    parts = [tables.with_conditions(within)]
    if len(tables.conditions) < 2 or not correlations:
        return parts[0]
    splits = [key for key in SPLITS if key in within]
    selector = Selector(tables, failures)
    for estimator in tables.estimators:
        for target, selection in selector.each(estimator, groups):
            held = held_paths(tables, selection.rows) if "correlation" in metrics_for(target) else None
            if held is not None:
                first = representatives(tables, held)
                pools = Selection(*(part.assign(pool=part["condition"].map(first)) for part in selection))
                part = measure(pools, ["pool", *splits], correlations).rename(columns={"pool": "condition"})
                part = tables.with_conditions(part.assign(estimator=estimator, target=target))
                parts += [part[[*held, *splits, *COLUMNS]]] if len(part) else []
    if len(parts) == 1:
        return parts[0]
    # Whole numbers and flags keep their type beside the empty cells.
    nullable = {"i": "Int64", "b": "boolean"}
    types = {path: nullable.get(parts[0][path].dtype.kind, parts[0][path].dtype) for path in tables.paths}
    return pd.concat(parts, ignore_index=True).astype(types)


def by_condition(
    tables: StudyTables,
    failures: str,
    metrics: Metrics = None,
    targets: Names = None,
    *,
    by: Names = (),
    families: bool = False,
    errors_over: str = "replications",
) -> pd.DataFrame:
    """The summary within conditions, which are given by number."""
    of_people = chosen_names("errors_over", errors_over, ["replications", "people"]) == ["people"]
    groups = target_groups(tables.targets, targets, families)
    keys = split_keys(tables, by)
    selector = Selector(tables, failures)
    wanted = wanted_metrics(metrics)
    counts = _numbers_of_states(tables)
    parts = []
    for estimator in tables.estimators:
        for target, selection in selector.each(estimator, groups):
            suited = metrics_for(target, counts)
            if wanted is not None:
                suited = {name: own or suited[name] for name, own in wanted.items() if own or name in suited}
            parts.append(
                measure(selection, keys, suited, of_people).assign(estimator=estimator, target=target)
            )
        if not selector.given(estimator):
            own = tables.estimates.loc[tables.estimates["estimator"] == estimator, DATA_SET].drop_duplicates()
            failed = own.groupby(keys, observed=True, dropna=False).size()
            parts.append(failed.reset_index(name="failed").assign(estimator=estimator, n=0))
    return stacked(parts, [*keys, *COLUMNS])


def design_diagnostics(results: Any) -> pd.DataFrame:
    """The mean of each `design.*` diagnostic by condition, such as a staircase's share at its bounds."""
    tables = as_tables(results)
    return tables.with_conditions(diagnostics_by_condition(tables))


def diagnostics_by_condition(tables: StudyTables) -> pd.DataFrame:
    mean: dict[str, Metric] = {"mean": RowMetric(lambda rows: rows["truth"])}
    parts = [
        measure(Selection(rows, rows[:0]), ["condition"], mean).assign(target=target)
        for target, rows in tables.truths.groupby("target", observed=True, sort=False)
    ]
    return stacked(parts, ["condition", "target", *MEASURED])


def split_keys(tables: StudyTables, by: Names) -> list[str]:
    always_split = [*tables.conditions.columns, "condition", "estimator", "target"]
    names = chosen_names("column to split by", by or (), SPLITS + always_split)
    return ["condition", *(name for name in SPLITS if name in names)]


def target_groups(present: list[str], targets: Names, families: bool) -> TargetGroups:
    """The targets that make each row of a summary. A family's name stands for all its cells."""
    wanted = set(chosen_names("target", targets, list(dict.fromkeys([*present, *map(family, present)]))))
    groups: TargetGroups = {}
    for target in present:
        if target in wanted or family(target) in wanted:
            groups.setdefault(family(target) if families else target, []).append(target)
    return groups


def wanted_metrics(metrics: Metrics) -> dict[str, FunctionMetric | None] | None:
    """The metrics by name, with None for a built-in one."""
    if metrics is None:
        return None
    if isinstance(metrics, Mapping):
        return {name: FunctionMetric(name, function) for name, function in metrics.items()}
    wanted: dict[str, FunctionMetric | None] = {}
    for metric in [metrics] if isinstance(metrics, str) or callable(metrics) else metrics:
        if callable(metric):
            name = getattr(metric, "__name__", type(metric).__name__)
            name = f"{name}_{len(wanted) + 1}" if name in wanted else name
            wanted[name] = FunctionMetric(name, metric)
        elif metric in METRIC_NAMES or re.fullmatch(r"chose_\d+", str(metric)):
            wanted[metric] = None
        else:
            raise unknown_name("metric", metric, METRIC_NAMES)
    return wanted


def _numbers_of_states(tables: StudyTables) -> list[float]:
    """From 1 to the most that is true or chosen anywhere, so that a share of zero is shown too."""
    seen = tables.estimates.loc[tables.estimates["target"].isin(STATE_COUNTS), ["truth", "estimate"]]
    counts = np.round(seen.to_numpy(float))
    return list(np.arange(1, min(counts[np.isfinite(counts)].max(initial=0), MOST_STATES) + 1))


def measure(
    selection: Selection, keys: list[str], metrics: dict[str, Metric], of_people: bool = False
) -> pd.DataFrame:
    """The metrics for each group of rows. A group in which every fit failed has `n` 0 and no values."""
    rows, failed = selection
    every = pd.concat([rows[keys], failed[keys]]) if len(failed) else rows
    grouped = every.groupby(keys, observed=True, dropna=False)
    group = grouped.ngroup().to_numpy()
    labels = grouped.size().index
    cell = pd.factorize(rows["target"])[0]
    jackknife = Jackknife(group[: len(rows)], len(labels), independent_units(rows, of_people), cell)
    failures = np.bincount(group[len(rows) :], minlength=len(labels))
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        found = {name: metric(rows, jackknife) for name, metric in metrics.items()}
    names = [name for name, own in found.items() if own.n.any() or not (len(rows) or name in CORRELATIONS)]
    shape = len(names), len(Measurement._fields), len(labels)
    measured = Measurement(*np.reshape([found[name] for name in names], shape).transpose(1, 2, 0))
    group, position = np.nonzero((measured.n > 0) | (jackknife.units == 0)[:, None])
    n = measured.n[group, position].astype(int)
    columns = {key: labels.get_level_values(key)[group] for key in keys}
    columns |= {name: np.where(n, own[group, position], np.nan) for name, own in measured._asdict().items()}
    columns |= {"metric": np.array(names, dtype=object)[position], "n": n, "failed": failures[group]}
    return pd.DataFrame(columns, copy=False)


def stacked(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    """The parts in one table, in order of condition."""
    parts = [part for part in parts if len(part)]
    table = pd.concat(parts).reindex(columns=columns) if parts else pd.DataFrame(columns=columns)
    return table.sort_values("condition", kind="stable", ignore_index=True)
