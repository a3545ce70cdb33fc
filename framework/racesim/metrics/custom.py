"""A user's function as a metric."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Integers
from racesim.errors import InputError
from racesim.metrics.definitions import Measurement, RowMetric
from racesim.metrics.jackknife import Jackknife, positions_by_group

RESAMPLES = 400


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
        rng, values = np.random.default_rng(0), []
        for _ in range(RESAMPLES):
            times = np.bincount(rng.integers(units, size=units), minlength=units)[unit]
            resample = rows.iloc[np.repeat(np.arange(len(rows)), times)].reset_index(drop=True)
            values.append(float(self.function(resample)))
        return float(np.std(values, ddof=1) * np.sqrt(units / (units - 1)))
