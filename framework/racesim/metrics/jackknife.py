"""Monte Carlo errors and intervals by leaving out one replication at a time.

Replications are independent whatever happens inside one: people kept or redrawn, fitted one by one or
together. So the replication is the unit, and one method serves every function of means.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.arrays import Booleans, Floats, Integers

Z95 = 1.959963984540054
# A function that makes a statistic about normal, and its inverse.
Scale = tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]
LOGARITHM: Scale = (np.log, np.exp)
FISHER_Z: Scale = (np.arctanh, np.tanh)


class Measurement(NamedTuple):
    """Each group's value, its error and 95% interval, and the rows and independent units behind it."""

    value: Floats
    mcse: Floats
    lower: Floats
    upper: Floats
    n: Floats
    units: Floats


def with_t_interval(value: Any, mcse: Any, n: Any, units: Any) -> Measurement:
    from scipy.special import stdtrit

    reach = stdtrit(units - 1, 0.975) * mcse
    return Measurement(value, mcse, value - reach, value + reach, n, units)


def as_share(measured: Measurement) -> Measurement:
    """With Wilson's interval, for as many independent rows as would give this error.

    A share of 0 or 1 shows neither its spread nor how far a unit's rows go together. Each unit then counts
    once, and the error is the interval's reach over 1.96.
    """
    from scipy.special import stdtrit

    share, mcse, _, _, n, units = measured
    variance = share * (1 - share)
    unanimous = variance < 1e-12
    size = n / np.maximum(1, (n - 1) * mcse**2 / variance) * (Z95 / stdtrit(units - 1, 0.975)) ** 2
    size = np.where(unanimous, units, np.clip(size, units, n))
    centre = (share * size + Z95**2 / 2) / (size + Z95**2)
    reach = Z95 * np.sqrt(size * np.maximum(variance, 0) + Z95**2 / 4) / (size + Z95**2)
    mcse = np.where(unanimous & (units > 1), unanimous_error(units), mcse)
    lower = np.clip(centre - reach, 0, share)
    return Measurement(share, mcse, lower, np.clip(centre + reach, share, 1), n, units)


def unanimous_error(units: Floats) -> Floats:
    return Z95 / (units + Z95**2)


class Jackknife:
    """Rows sorted into groups, and within each group into independent units and into a family's cells.

    A *statistic* is one array: each group's value, and then the value without each unit in turn.
    Arithmetic on statistics gives statistics. A *part* is the rows of one unit in one group.
    """

    def __init__(self, group: Integers, groups: int, unit: Integers, cell: Integers | None = None) -> None:
        self.group = group
        self.groups = groups
        self.part, self.part_group = _crossed(group, unit)
        self.units = np.bincount(self.part_group, minlength=groups)
        self.by_cell = self
        self.cell_group = np.arange(groups)
        if cell is not None and cell.any():
            finer, self.cell_group = _crossed(group, cell)
            self.by_cell = Jackknife(finer, len(self.cell_group), unit)

    def total(self, values: NDArray) -> Floats:
        """Each group's sum."""
        return np.bincount(self.group, values, self.groups).astype(float)

    def sum(self, values: NDArray) -> Floats:
        by_part = np.bincount(self.part, values, len(self.part_group))
        by_group = np.bincount(self.part_group, by_part, self.groups)
        return np.concatenate([by_group, by_group[self.part_group] - by_part])

    def count(self, values: Floats) -> Floats:
        """The number of values that are not NaN."""
        missing = np.isnan(values)
        return self.sum(~missing) if missing.any() else self._sizes

    def mean(self, values: Floats) -> Floats:
        """The mean of the values that are not NaN."""
        count = self.count(values)
        return np.where(count > 0, self.sum(_zero_for_nan(values)) / count, np.nan)

    def centred(self, values: Floats) -> Floats:
        """The values less their cell's mean."""
        cells = self.by_cell
        return values - (cells.total(_zero_for_nan(values)) / cells.total(~np.isnan(values)))[cells.group]

    def covariance(self, x: Floats, y: Floats) -> Floats:
        """Pooled within cells, of values that are `centred` and are NaN in the same rows."""
        cells = self.by_cell
        count = cells.count(x)
        sum_x = cells.sum(_zero_for_nan(x))
        sum_y = sum_x if y is x else cells.sum(_zero_for_nan(y))
        products = cells.sum(_zero_for_nan(x * y)) - sum_x * sum_y / np.maximum(count, 1)
        degrees = self._over_cells(np.maximum(count - 1, 0))
        return np.where(degrees > 0, self._over_cells(products) / degrees, np.nan)

    def extremes(self, values: Floats) -> tuple[Floats, Floats]:
        low, high = np.full((2, self.groups), np.nan)
        np.fmin.at(low, self.group, values)
        np.fmax.at(high, self.group, values)
        return low, high

    def varies(self, values: Floats) -> Booleans:
        """For each row, whether its cell's values differ by more than rounding."""
        low, high = self.by_cell.extremes(values)
        return (high - low > 1e-9 * np.maximum(abs(low), abs(high)))[self.by_cell.group]

    def value_and_error(self, statistic: Floats) -> tuple[Floats, Floats]:
        """Each group's value, and its standard error."""
        value = statistic[: self.groups]
        shift = statistic[self.groups :] - value[self.part_group]
        shift -= (np.bincount(self.part_group, shift, self.groups) / self.units)[self.part_group]
        variance = np.bincount(self.part_group, shift**2, self.groups) * (self.units - 1) / self.units
        error = np.where(self.units > 1, np.sqrt(variance), np.nan)
        return value, np.where(error < 1e-13 * abs(value), 0, error)

    def measured(self, statistic: Floats, scores: Floats, scale: Scale | None = None) -> Measurement:
        """The statistic of the `scores` that are not NaN, with a t interval that is taken on `scale`."""
        count = self.count(scores)
        n = count[: self.groups]
        units = np.bincount(self.part_group, count[self.groups :] < n[self.part_group], self.groups)
        plain = with_t_interval(*self.value_and_error(statistic), n, units)
        if scale is None:
            return plain
        forth, back = scale
        scaled = with_t_interval(*self.value_and_error(forth(statistic)), n, units)
        # A statistic at the end of its range, such as an SD of 0, has no place on the scale.
        least, most = back(np.array([-np.inf, np.inf]))
        inside = np.isfinite(scaled.mcse)
        return plain._replace(
            lower=np.where(inside, back(scaled.lower), np.maximum(plain.lower, least)),
            upper=np.where(inside, back(scaled.upper), np.minimum(plain.upper, most)),
        )

    def _over_cells(self, statistic: Floats) -> Floats:
        """A statistic of `by_cell`, summed over each group's cells."""
        cells = self.by_cell
        if cells is self:
            return statistic
        part = np.empty(len(cells.part_group), dtype=np.intp)
        part[cells.part] = self.part
        whole = np.bincount(self.cell_group, statistic[: cells.groups], self.groups)
        change = statistic[cells.groups :] - statistic[cells.part_group]
        return np.concatenate([whole, whole[self.part_group] + np.bincount(part, change)])

    @cached_property
    def _sizes(self) -> Floats:
        return self.sum(np.ones(len(self.part)))


def _crossed(group: Integers, other: Integers) -> tuple[Integers, Integers]:
    """A number for each row's pair of the two, and each pair's group."""
    span = int(other.max(initial=0)) + 1
    pair, keys = pd.factorize(group.astype(np.int64) * span + other)
    return pair, keys // span


def _zero_for_nan(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0, values)


def independent_units(rows: pd.DataFrame, of_people: bool = False) -> Integers:
    """Each row's replication or, if asked for or where there is only one, its participant."""
    replication, seen = pd.factorize(rows["replication"])
    if of_people or len(seen) == 1:
        return pd.factorize(rows["participant"], use_na_sentinel=False)[0]
    return replication


def positions_by_group(group: Integers, groups: int) -> list[Integers]:
    """The positions of each group's rows."""
    return np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group, minlength=groups))[:-1])
