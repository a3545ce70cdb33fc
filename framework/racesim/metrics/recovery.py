"""What a recovery study shows beyond bias: second modes, and parameters that trade off."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from racesim.arrays import Floats
from racesim.errors import InputError
from racesim.metrics.correlation import CASE, cases, pearson
from racesim.metrics.definitions import error, width
from racesim.metrics.failures import Selector
from racesim.metrics.jackknife import Jackknife, independent_units, positions_by_group
from racesim.metrics.tables import DATA_SET, NO_PARAMETERS, StudyTables, as_tables, chosen_names

FEWEST_ESTIMATES = 20  # distinct ones, to look for a second mode in
BINS = 48
WINDOWS = (1, 2, 4, 8, 16)
BLUR = 0.15  # of an interval's width
VALLEY_P = 1e-5


def parameters(tables: StudyTables, estimator: str | None = None) -> list[str]:
    """The targets that have a truth, other than hidden states, their number and the log-likelihood."""
    estimates = tables.estimates
    known = estimates["truth"].notna()
    if estimator is not None:
        known &= estimates["estimator"] == estimator
    return [name for name in estimates["target"][known].unique() if name not in NO_PARAMETERS]


def parameter_rows(
    tables: StudyTables, estimator: str | None, failures: str, condition: int | None = None
) -> tuple[str, pd.DataFrame]:
    """An estimator's usable estimates of parameters. None is the first estimator that has any."""
    able = [name for name in tables.estimators if parameters(tables, name)]
    if not able:
        raise InputError("No estimator of this study estimates a parameter whose truth is known.")
    estimator = chosen_names("estimator", estimator, able)[0]
    rows = Selector(tables, failures).select(estimator, parameters(tables, estimator)).rows
    keep = rows["truth"].notna()
    if condition is not None:
        keep &= rows["condition"] == tables.checked_condition(condition)
    return estimator, rows if keep.all() else rows[keep]


def of_people(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows without the population's, unless those are all that there is."""
    personal = rows["participant"].notna()
    return rows[personal] if personal.any() else rows


def truth_varies(rows: pd.DataFrame, within: list[str]) -> bool:
    """Whether the truth differs among any rows that agree on these columns."""
    truths = rows.groupby(within, observed=True, dropna=False)["truth"]
    low = truths.min()
    high = truths.max()
    return bool((high - low > 1e-9 * abs(high)).any())


def bimodal_estimates(results: Any, failures: str = "exclude") -> pd.DataFrame:
    """The people and targets whose estimates have a second mode over the replications.

    `valley_p` is the chance of so empty a stretch between two fuller ones under a flat density, at the
    emptiest place found. Cases under 1e-5 are listed, the clearest first. Only truths that are kept
    through the replications are looked at.
    """
    tables = as_tables(results)
    parts = [
        bimodal_cases(parameter_rows(tables, name, failures)[1]).assign(estimator=name)
        for name in tables.estimators
        if parameters(tables, name)
    ]
    columns = [*CASE[:2], "estimator", "target", "truth", "valley_p"]
    return tables.with_conditions(pd.concat(parts)[columns] if parts else pd.DataFrame(columns=columns))


def bimodal_cases(rows: pd.DataFrame) -> pd.DataFrame:
    case = cases(rows)
    truth, estimate = rows[["truth", "estimate"]].to_numpy(float).T
    widths = width(rows)
    firsts = []
    histograms = []
    for own in positions_by_group(case, case.max(initial=0) + 1):
        enough = len(np.unique(estimate[own])) >= FEWEST_ESTIMATES
        if enough and np.allclose(truth[own], truth[own[0]], rtol=1e-9, atol=0):
            firsts.append(own[0])
            histograms.append(_histogram(estimate[own], widths[own]))
    found = rows.iloc[firsts][[*CASE, "truth"]].assign(valley_p=valley_p(np.reshape(histograms, (-1, BINS))))
    return found[found["valley_p"] < VALLEY_P].sort_values("valley_p")


def _histogram(values: Floats, widths: Floats) -> Floats:
    """Counts of the values, blurred so that rounding makes no valleys.

    Nor do the steps between a rate's estimates from 0, 1 and 2 events, which are small beside its intervals.
    """
    rng = np.random.default_rng(0)
    grid = np.median(np.diff(np.unique(values)))
    widths = widths[np.isfinite(widths)]
    blur = BLUR * abs(np.median(widths)) if len(widths) else 0
    values = values - np.median(values) + rng.uniform(-grid / 2, grid / 2, len(values))
    values += rng.normal(0, blur, len(values))
    return np.histogram(values, BINS, tuple(np.quantile(values, [0.005, 0.995])))[0].astype(float)


def valley_p(histograms: Floats) -> Floats:
    """For each row of counts, the smallest binomial p of a window against the lower of its two flanks.

    Under one mode no window is less dense than both a window to its left and one to its right, whatever
    the skew.
    """
    from scipy.special import betainc

    sums = {size: sliding_window_view(histograms, size, axis=1).sum(axis=2) for size in WINDOWS}
    smallest = np.ones(len(histograms))
    for flank, counts in sums.items():
        left = np.maximum.accumulate(counts, axis=1)
        right = np.maximum.accumulate(counts[:, ::-1], axis=1)[:, ::-1]
        for size in WINDOWS:
            start = np.arange(flank, BINS - size - flank + 1)
            peak = np.minimum(left[:, start - flank], right[:, start + size])
            p = betainc(np.maximum(peak, 1e-9), sums[size][:, start] + 1, flank / (flank + size))
            smallest = np.minimum(smallest, p.min(axis=1))
    return smallest


def trade_offs(
    results: Any, estimator: str | None = None, condition: int = 0, failures: str = "exclude"
) -> pd.DataFrame:
    """The correlation between the errors of each two parameters, within a person, the strongest first.

    `condition` is a row of the study's conditions. Columns: `target`, `other`, `value`, `mcse` and `n`.
    """
    rows = of_people(parameter_rows(as_tables(results), estimator, failures, condition)[1])
    by_case = pd.Series(error(rows)).groupby(cases(rows))
    standardised = ((error(rows) - by_case.transform("mean")) / by_case.transform("std")).to_numpy()
    data_set = rows.groupby(DATA_SET, observed=True, dropna=False, sort=False).ngroup().to_numpy()
    target, names = pd.factorize(rows["target"])
    errors = np.full((len(names), data_set.max(initial=-1) + 1), np.nan)
    errors[target, data_set] = np.where(np.isfinite(standardised), standardised, np.nan)
    unit = np.zeros(errors.shape[1], dtype=np.intp)
    unit[data_set] = independent_units(rows)
    jackknife = Jackknife(np.zeros_like(unit), 1, unit)
    found = []
    for first, second in zip(*np.triu_indices(len(names), 1), strict=True):
        if n := np.count_nonzero(~np.isnan(errors[first] + errors[second])):
            with np.errstate(invalid="ignore", divide="ignore"):
                value, mcse = jackknife.value_and_error(pearson(jackknife, errors[first], errors[second]))
            found.append((names[first], names[second], value[0], mcse[0], n))
    table = pd.DataFrame(found, columns=["target", "other", "value", "mcse", "n"])
    return table.sort_values("value", key=abs, ascending=False, ignore_index=True)
