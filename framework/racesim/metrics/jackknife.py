"""Monte Carlo errors by leaving out one replication at a time.

Replications are independent whatever happens inside one: people kept or redrawn, fitted one by one or
together. So the replication is the unit, and one method serves every function of means.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.arrays import Booleans, Floats, Integers


class Jackknife:
    """Rows sorted into groups, and within each group into independent units.

    A *statistic* is one array: each group's value, and then the value without each unit in turn.
    Arithmetic on statistics gives statistics.
    """

    def __init__(self, group: Integers, groups: int, unit: Integers) -> None:
        self.group = group
        self.groups = groups
        span = int(unit.max(initial=0)) + 1
        self.cell, keys = pd.factorize(group.astype(np.int64) * span + unit)
        self.cell_group = keys // span

    def total(self, values: NDArray) -> Floats:
        """Each group's sum."""
        return np.bincount(self.group, values, self.groups).astype(float)

    def sum(self, values: NDArray) -> Floats:
        by_cell = np.bincount(self.cell, values, len(self.cell_group))
        by_group = np.bincount(self.cell_group, by_cell, self.groups)
        return np.concatenate([by_group, by_group[self.cell_group] - by_cell])

    def count(self, values: Floats) -> Floats:
        """The number of values that are not NaN."""
        missing = np.isnan(values)
        return self.sum(~missing) if missing.any() else self._sizes

    def mean(self, values: Floats) -> Floats:
        """The mean of the values that are not NaN."""
        count = self.count(values)
        return np.where(count > 0, self.sum(np.where(np.isnan(values), 0, values)) / count, np.nan)

    def centred(self, values: Floats) -> Floats:
        """The values less their group's mean, which keeps sums of squares exact."""
        known = ~np.isnan(values)
        return values - (self.total(np.where(known, values, 0)) / self.total(known))[self.group]

    def varies(self, values: Floats) -> Booleans:
        """Whether each group's values differ by more than rounding."""
        low, high = np.full((2, self.groups), np.nan)
        np.fmin.at(low, self.group, values)
        np.fmax.at(high, self.group, values)
        return high - low > 1e-9 * np.maximum(abs(low), abs(high))

    def value_and_error(self, statistic: Floats) -> tuple[Floats, Floats]:
        """Each group's value, and its standard error."""
        value = statistic[: self.groups]
        shift = statistic[self.groups :] - value[self.cell_group]
        units = np.bincount(self.cell_group, minlength=self.groups)
        shift -= (np.bincount(self.cell_group, shift, self.groups) / units)[self.cell_group]
        variance = np.bincount(self.cell_group, shift**2, self.groups) * (units - 1) / units
        error = np.where(units > 1, np.sqrt(variance), np.nan)
        return value, np.where(error < 1e-13 * abs(value), 0, error)

    @cached_property
    def _sizes(self) -> Floats:
        return self.sum(np.ones(len(self.cell)))


def independent_units(rows: pd.DataFrame) -> Integers:
    """Each row's replication or, where there is only one, its participant."""
    replication, seen = pd.factorize(rows["replication"])
    return replication if len(seen) > 1 else pd.factorize(rows["participant"], use_na_sentinel=False)[0]


def positions_by_group(group: Integers, groups: int) -> list[Integers]:
    """The positions of each group's rows."""
    return np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group, minlength=groups))[:-1])
