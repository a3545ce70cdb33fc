"""The built-in metrics, which of them suit a target, and a user's function as a metric."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.metrics.correlation import correlation, correlation_of_means, extreme_cell
from racesim.metrics.jackknife import (
    LOGARITHM,
    Z95,
    Jackknife,
    Measurement,
    Scale,
    as_share,
    positions_by_group,
    with_t_interval,
)
from racesim.metrics.tables import STATE, STATE_COUNTS, family

Metric = Callable[[pd.DataFrame, Jackknife], Measurement]
RESAMPLES = 400
ALPHA = 0.05


@attrs.frozen
class RowMetric:
    """A score for each row, NaN where the row has none, and how a group's scores make one number."""

    score: Callable[[pd.DataFrame], Any]
    combine: Callable[[Jackknife, Floats], Floats] = Jackknife.mean
    scale: Scale | None = None
    is_share: bool = False

    def scores(self, rows: pd.DataFrame) -> Floats:
        return np.asarray(self.score(rows), dtype=float)

    def __call__(self, rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
        scores = self.scores(rows)
        measured = jackknife.measured(self.combine(jackknife, scores), scores, self.scale)
        return as_share(measured) if self.is_share else measured


share_of = partial(RowMetric, is_share=True)


def _root_mean_square(jackknife: Jackknife, scores: Floats) -> Floats:
    return np.sqrt(np.maximum(jackknife.mean(scores**2), 0))


def _standard_deviation(jackknife: Jackknife, scores: Floats) -> Floats:
    scores = jackknife.centred(scores)
    return np.sqrt(np.maximum(jackknife.covariance(scores, scores), 0))


def error(rows: pd.DataFrame) -> Floats:
    return rows["estimate"].to_numpy(float) - rows["truth"].to_numpy(float)


def width(rows: pd.DataFrame) -> Floats:
    return rows["upper"].to_numpy(float) - rows["lower"].to_numpy(float)


def _holds(rows: pd.DataFrame, values: Any) -> Floats:
    """Whether each interval holds its value. A missing one does not, unless all are missing."""
    if np.isnan(width(rows)).all():
        return np.full(len(rows), np.nan)
    holds = (rows["lower"].to_numpy(float) <= values) & (values <= rows["upper"].to_numpy(float))
    return np.where(np.isnan(values), np.nan, holds)


def covered(rows: pd.DataFrame) -> Floats:
    """1 where the interval holds the truth, 0 where not, NaN without a truth or with one on a bound."""
    return _holds(rows, np.where(rows["on_bound"], np.nan, rows["truth"].to_numpy(float)))


def _lacks_interval(rows: pd.DataFrame) -> Floats:
    missing = np.isnan(width(rows))
    return np.where(missing.any() and not missing.all(), missing, np.nan)


def _excludes_zero(rows: pd.DataFrame) -> Floats:
    return (1 - _holds(rows, 0)) * ~np.isnan(width(rows))


def _significant(rows: pd.DataFrame) -> Floats:
    # A generator's own parameter may be called p.
    return np.where(rows["truth"].isna(), rows["estimate"] < ALPHA, _excludes_zero(rows))


def _model_se(rows: pd.DataFrame) -> Floats:
    stated = np.asarray(rows.get("sd", np.nan), dtype=float)
    return np.where(rows["truth"].isna(), np.nan, np.where(np.isnan(stated), width(rows) / (2 * Z95), stated))


def _relative_bias(rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
    truth = rows["truth"].to_numpy(float)
    low, high = jackknife.extremes(truth)
    one_sign = (low * high >= 0) & (low + high != 0)
    errors = np.where(one_sign[jackknife.group], error(rows), np.nan)
    return jackknife.measured(jackknife.mean(errors) / jackknife.mean(truth), errors)


def _bias_eliminated_coverage(rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
    # The truth plus the bias is the estimate less its centred error.
    moved = rows["estimate"].to_numpy(float) - jackknife.centred(error(rows))
    return share_of(covered)(rows[["lower", "upper", "on_bound"]].assign(truth=moved), jackknife)


def _chose(count: float) -> RowMetric:
    return share_of(lambda rows: rows["estimate"] == count)


_ESTIMATE = RowMetric(lambda rows: rows["estimate"])
_TRUTH = RowMetric(lambda rows: rows["truth"])
_SD = RowMetric(_ESTIMATE.score, _standard_deviation, LOGARITHM)
CORRELATIONS: dict[str, Metric] = {
    "correlation": correlation,
    "lowest_correlation": partial(extreme_cell, np.argmin),
    "highest_correlation": partial(extreme_cell, np.argmax),
    "correlation_of_means": correlation_of_means,
}
FOR_PARAMETERS: dict[str, Metric] = {
    "truth": _TRUTH,
    "mean": _ESTIMATE,
    "sd": _SD,
    "bias": RowMetric(error),
    "relative_bias": _relative_bias,
    "rmse": RowMetric(error, _root_mean_square, LOGARITHM),
    "empirical_se": RowMetric(error, _standard_deviation, LOGARITHM),
    "model_se": RowMetric(_model_se, _root_mean_square, LOGARITHM),
    "coverage": share_of(covered),
    "bias_eliminated_coverage": _bias_eliminated_coverage,
    "no_interval": share_of(_lacks_interval),
    "interval_width": RowMetric(width),
    "rejection_rate": share_of(_excludes_zero),
    **CORRELATIONS,
}
FOR_STATES: dict[str, Metric] = {
    "accuracy": _ESTIMATE,
    "sd": _SD,
    "ceiling": _TRUTH,
    "chance": RowMetric(lambda rows: rows["lower"]),
    "above_chance": RowMetric(lambda rows: rows["estimate"] - rows["lower"]),
    "below_ceiling": RowMetric(lambda rows: -error(rows)),
}
FOR_STATE_COUNTS: dict[str, Metric] = {
    "mean": _ESTIMATE,
    "chose_true": share_of(lambda rows: np.where(rows["truth"].isna(), np.nan, error(rows) == 0)),
}
METRIC_NAMES = list(FOR_PARAMETERS | FOR_STATES | FOR_STATE_COUNTS)


def is_p_value(target: str) -> bool:
    return bool(re.fullmatch(r"p(_value)?(\(.+\))?", family(target)))


def metrics_for(target: str, counts: Iterable[float] = ()) -> dict[str, Metric]:
    """The built-in metrics that suit a target. `counts` are the numbers of states that may be chosen."""
    if target == STATE:
        return FOR_STATES
    if target in STATE_COUNTS:
        return FOR_STATE_COUNTS | {f"chose_{count:g}": _chose(count) for count in counts}
    if is_p_value(target):
        return FOR_PARAMETERS | {"rejection_rate": share_of(_significant)}
    return FOR_PARAMETERS


@attrs.frozen
class FunctionMetric:
    """Calls `function(rows)` on each group. It returns one number, or a score for each row to average.

    One number may be a median or a quantile, for which the jackknife fails. Its error comes from
    resampling whole replications.
    """

    name: str
    function: Callable[[pd.DataFrame], Any]

    def __call__(self, rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
        result = np.zeros((len(Measurement._fields), jackknife.groups))
        for group, own in enumerate(positions_by_group(jackknife.group, jackknife.groups)):
            if len(own):
                result[:, group] = np.ravel(
                    self._measure(rows.iloc[own], pd.factorize(jackknife.part[own])[0])
                )
        return Measurement(*result)

    def _measure(self, rows: pd.DataFrame, unit: Integers) -> Measurement:
        answer = self.function(rows.copy())
        try:
            scores = np.asarray(answer, dtype=float)
        except (TypeError, ValueError):
            scores = None
        if answer is None or scores is None or scores.shape not in {(), (len(rows),)}:
            raise InputError(f"The metric {self.name!r} must return one number, or one for each row.")
        if scores.ndim:
            is_share = bool(np.isin(scores[~np.isnan(scores)], (0, 1)).all())
            return RowMetric(lambda _: scores, is_share=is_share)(
                rows, Jackknife(np.zeros_like(unit), 1, unit)
            )
        if np.isnan(scores):
            return with_t_interval(np.nan, np.nan, 0, 0)
        return with_t_interval(float(scores), self._bootstrap_error(rows, unit), len(rows), unit.max() + 1)

    def _bootstrap_error(self, rows: pd.DataFrame, unit: Integers) -> float:
        units = unit.max() + 1
        if units == 1:
            return np.nan
        rng = np.random.default_rng(0)
        values = []
        for _ in range(RESAMPLES):
            times = np.bincount(rng.integers(units, size=units), minlength=units)[unit]
            resample = rows.iloc[np.repeat(np.arange(len(rows)), times)].reset_index(drop=True)
            values.append(float(self.function(resample)))
        return float(np.std(values, ddof=1) * np.sqrt(units / (units - 1)))
