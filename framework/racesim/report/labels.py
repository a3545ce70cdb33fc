"""Short names for paths, conditions, targets and metrics, with their units."""

import re
from collections.abc import Iterable

import pandas as pd

from racesim.metrics.tables import StudyTables, family
from racesim.report.export import cell_text, level_texts

_IN_SECONDS = re.compile(
    r"(^|\.)(ssrt(_sd|_mean|_median)?|t0|mu|sigma|tau|deadline|rt\.(mean|sd|shift)|ssd\.(start|step|up|down))$"
)
METRIC_LABELS = {
    "accuracy": "Share of trials in the right state",
    "rmse": "RMSE",
    "sd": "SD",
    "empirical_se": "Empirical SE",
    "model_se": "Model SE",
    "bias_eliminated_coverage": "Bias-eliminated coverage",
    "chose_true": "Share that chose the true number",
}
IN_TARGET_UNITS = {"truth", "mean", "sd", "bias", "rmse", "empirical_se", "model_se", "interval_width"}


def unit(name: str, source: StudyTables | str | Iterable[str] = "") -> str:
    """The unit of a target or path in brackets, such as ` (s)`, or nothing.

    A study knows the units that its generator declares. Other names are judged by their look.
    A lognormal's `mu` and `sigma` are not times. `source` tells them from an ex-Gaussian's: it is the study,
    a model in words, or all the targets of a fit.
    """
    name = re.sub(r"^(?:mean|sd|population|average)\((.*)\)$", r"\1", family(name))
    declared = source.description.get("units", {}) if isinstance(source, StudyTables) else {}
    if (own := declared.get(re.sub(r"^generator\.(model\.|parameters\.)?", "", name))) is not None:
        return f" ({own})" if own else ""
    *_, runner, parameter = ["", *name.split(".")]
    if parameter in ("mu", "sigma") and _may_be_lognormal(runner, source):
        return ""
    return " (s)" if _IN_SECONDS.search(name) else ""


def _may_be_lognormal(runner: str, source: StudyTables | str | Iterable[str]) -> bool:
    if isinstance(source, StudyTables):
        models = [source.description.get(part) for part in ("generator", "estimators")]
        source = " ".join(map(str, [*models, *source.conditions.to_numpy().flat]))
    if not isinstance(source, str):
        return not any(f"{runner}.tau" in target for target in source)
    holders = re.findall(r"(\w*)=?LogNormal\(", source)
    # A sweep's label may name a lognormal without saying which runner it is.
    return runner in holders or "" in holders if holders else "lognormal" in source.lower()


def short_path(path: str) -> str:
    return re.sub(r"^(generator|design|estimators)\.", "", path)


def path_label(path: str, tables: StudyTables) -> str:
    return short_path(path) + unit(path, tables)


def metric_name(metric: str) -> str:
    return METRIC_LABELS.get(metric, metric.replace("_", " ").capitalize())


def metric_label(metric: str, target: str, tables: StudyTables | str = "") -> str:
    """An axis label, such as `Bias of ssrt (s)`."""
    name = metric_name(metric)
    if metric == "accuracy":
        return name
    return f"{name} of {target}{unit(target, tables) if metric in IN_TARGET_UNITS else ''}"


def condition_columns(tables: StudyTables) -> pd.DataFrame:
    """The fewest columns that tell the conditions apart, under short headings."""
    conditions = tables.conditions
    if {"manipulation", "level"} <= set(conditions.columns):
        return pd.concat(
            [conditions["manipulation"].map(short_path), level_texts(conditions["level"])], axis=1
        )
    texts = {path: level_texts(conditions[path]) for path in tables.varied_paths}
    return pd.DataFrame(texts, conditions.index).rename(columns=lambda path: path_label(path, tables))


def condition_labels(tables: StudyTables) -> pd.Series:
    """One line for each condition, empty if there is only one."""
    columns = condition_columns(tables)
    if "manipulation" in columns:
        labels = [": ".join(dict.fromkeys(filter(None, row))) for row in columns.to_numpy()]
    else:
        labels = [levels_label(columns.loc[[number]]) for number in columns.index]
    return pd.Series(labels, index=columns.index, dtype=object)


def levels_label(levels: pd.DataFrame) -> str:
    """The first row as `name = value, ...`."""
    return ", ".join(f"{name} = {cell_text(column.iloc[0])}" for name, column in levels.items())
