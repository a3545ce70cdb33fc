"""The built-in metrics, which of them suit a target, and a user's function as a metric."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.metrics.correlation import correlation, correlation_of_means
from racesim.metrics.jackknife import Jackknife, positions_by_group
from racesim.metrics.tables import STATE, STATE_COUNTS

# Each group's value, its Monte Carlo error, and the number of rows behind it.
Measurement = tuple[Floats, Floats, Floats]
RESAMPLES = 400


class Metric(Protocol):
    def __call__(self, rows: pd.DataFrame, jackknife: Jackknife) -> Measurement: ...


@attrs.frozen
class RowMetric:
    """A score for each row, NaN where the row has none, and how a group's scores make one number."""

    score: Callable[[pd.DataFrame], Any]
    combine: Callable[[Jackknife, Floats], Floats] = Jackknife.mean

    def scores(self, rows: pd.DataFrame) -> Floats:
        return np.asarray(self.score(rows), dtype=float)

    def __call__(self, rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
        scores = self.scores(rows)
        return *jackknife.value_and_error(self.combine(jackknife, scores)), jackknife.total(~np.isnan(scores))


def _root_mean_square(jackknife: Jackknife, scores: Floats) -> Floats:
    return np.sqrt(np.maximum(jackknife.mean(scores**2), 0))


def _standard_deviation(jackknife: Jackknife, scores: Floats) -> Floats:
    count = jackknife.count(scores)
    scores = jackknife.centred(scores)
    variance = np.maximum(jackknife.mean(scores**2) - jackknife.mean(scores) ** 2, 0)
    return np.where(count > 1, np.sqrt(variance * count / (count - 1)), np.nan)


def error(rows: pd.DataFrame) -> pd.Series:
    return rows["estimate"] - rows["truth"]


def covered(rows: pd.DataFrame) -> Floats:
    """1 where the interval holds the truth, 0 where not, NaN without either or with a truth on a bound."""
    truth, lower, upper = (rows[name].to_numpy(float) for name in ("truth", "lower", "upper"))
    counts = ~(np.isnan(truth) | np.isnan(lower) | np.isnan(upper) | rows["on_bound"].to_numpy(bool))
    return np.where(counts, (lower <= truth) & (truth <= upper), np.nan)


def _chose(count: float) -> RowMetric:
    return RowMetric(lambda rows: rows["estimate"] == count)


_ESTIMATE = RowMetric(lambda rows: rows["estimate"])
_TRUTH = RowMetric(lambda rows: rows["truth"])
_SD = RowMetric(_ESTIMATE.score, _standard_deviation)
CORRELATIONS: dict[str, Metric] = {"correlation": correlation, "correlation_of_means": correlation_of_means}
FOR_PARAMETERS: dict[str, Metric] = {
    "truth": _TRUTH,
    "mean": _ESTIMATE,
    "sd": _SD,
    "bias": RowMetric(error),
    "rmse": RowMetric(error, _root_mean_square),
    "coverage": RowMetric(covered),
    "interval_width": RowMetric(lambda rows: rows["upper"] - rows["lower"]),
    **CORRELATIONS,
}
FOR_STATES: dict[str, Metric] = {
    "accuracy": _ESTIMATE,
    "sd": _SD,
    "ceiling": _TRUTH,
    "chance": RowMetric(lambda rows: rows["lower"]),
    "below_ceiling": RowMetric(lambda rows: -error(rows)),
}
FOR_STATE_COUNTS: dict[str, Metric] = {
    "mean": _ESTIMATE,
    "chose_true": RowMetric(lambda rows: np.where(rows["truth"].isna(), np.nan, error(rows) == 0)),
}
METRIC_NAMES = list(FOR_PARAMETERS | FOR_STATES | FOR_STATE_COUNTS)


def metrics_for(target: str, counts: Iterable[float] = ()) -> dict[str, Metric]:
    """The built-in metrics that suit a target. `counts` are the numbers of states that may be chosen."""
    if target == STATE:
        return FOR_STATES
    if target in STATE_COUNTS:
        return FOR_STATE_COUNTS | {f"chose_{count:g}": _chose(count) for count in counts}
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
        result = np.tile([np.nan, np.nan, 0], (jackknife.groups, 1))
        for group, own in enumerate(positions_by_group(jackknife.group, jackknife.groups)):
            if len(own):
                result[group] = self._measure(rows.iloc[own], pd.factorize(jackknife.cell[own])[0])
        return result[:, 0], result[:, 1], result[:, 2]

    def _measure(self, rows: pd.DataFrame, unit: Integers) -> tuple[float, ...]:
        answer = self.function(rows.copy())
        try:
            scores = np.asarray(answer, dtype=float)
        except (TypeError, ValueError):
            scores = None
        if answer is None or scores is None or scores.shape not in {(), (len(rows),)}:
            raise InputError(f"The metric {self.name!r} must return one number, or one for each row.")
        if scores.ndim:
            measured = RowMetric(lambda _: scores)(rows, Jackknife(np.zeros_like(unit), 1, unit))
            return tuple(part[0] for part in measured)
        if np.isnan(scores):
            return np.nan, np.nan, 0
        return float(scores), self._bootstrap_error(rows, unit), len(rows)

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
