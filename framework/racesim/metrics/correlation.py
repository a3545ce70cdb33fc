"""Correlations between truths and estimates, across people or across the conditions of a sweep.

A family's are taken within its cells. Across them, knowing each cell's usual value would pass for recovery.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.metrics.jackknife import FISHER_Z, Jackknife, Measurement, positions_by_group, with_t_interval
from racesim.metrics.tables import StudyTables

FEWEST_MEANS = 3
CASE = ["condition", "participant", "target"]


def pearson(jackknife: Jackknife, x: Floats, y: Floats) -> Floats:
    """The correlation over the rows that have both values, as a jackknife statistic."""
    missing = np.isnan(x + y)
    x, y = (jackknife.centred(np.where(missing, np.nan, values)) for values in (x, y))
    spread = jackknife.covariance(x, x) * jackknife.covariance(y, y)
    return np.clip(jackknife.covariance(x, y) / np.sqrt(spread), -1, 1)


def correlation(rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
    """Between truth and single estimates, in the cells where the truth varies. Constant estimates have 0."""
    truth = _varying_truth(rows, jackknife)
    if np.isnan(truth).all():
        return _nothing(jackknife)
    estimate = np.where(np.isnan(truth), np.nan, rows["estimate"].to_numpy(float))
    moves = jackknife.total(jackknife.varies(estimate)) > 0
    statistic = np.where(np.r_[moves, moves[jackknife.part_group]], pearson(jackknife, truth, estimate), 0)
    return jackknife.measured(statistic, truth, FISHER_Z)


def extreme_cell(pick: Callable[[Floats], np.intp], rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
    """The correlation of the cell that `pick` takes, in groups that have several."""
    result = np.array(_nothing(jackknife))
    if jackknife.by_cell is not jackknife:
        cells = correlation(rows, jackknife.by_cell)
        for group, own in enumerate(positions_by_group(jackknife.cell_group, jackknife.groups)):
            if len(own := own[cells.n[own] > 0]) > 1:
                result[:, group] = [column[own[pick(cells.value[own])]] for column in cells]
    return Measurement(*result)


def correlation_of_means(rows: pd.DataFrame, jackknife: Jackknife) -> Measurement:
    """Between truth and mean estimate, where three or more truths are kept through the replications."""
    truth = _varying_truth(rows, jackknife)
    if np.isnan(truth).all():
        return _nothing(jackknife)
    case = pd.factorize(cases(rows) * jackknife.groups + jackknife.group)[0]
    estimate = rows["estimate"].to_numpy(float)
    fits = np.bincount(case)[case]
    mean_truth, mean = (np.bincount(case, values)[case] / fits for values in (truth, estimate))
    kept = jackknife.total(abs(mean_truth - truth) > 1e-9 * abs(truth)) == 0
    kept &= jackknife.total(~np.isnan(truth) / fits) > FEWEST_MEANS - 0.5
    truth = np.where(kept[jackknife.group], truth, np.nan)
    first = np.unique(case, return_index=True)[1]
    means = pd.DataFrame({"truth": np.nan, "estimate": mean})
    means.loc[first, "truth"] = truth[first]
    measured = correlation(means, jackknife)._replace(n=jackknife.total(~np.isnan(truth)))
    if (jackknife.part[first][case] == jackknife.part).all():
        return measured  # The units are people, whom the jackknife can leave out.
    mcse = np.zeros(jackknife.groups)
    noise = (estimate - mean) / np.sqrt(fits * (fits - 1))
    for group, own in enumerate(positions_by_group(jackknife.group, jackknife.groups)):
        own = own[~np.isnan(truth[own])]
        if len(own) and measured.value[group]:
            codes = np.array(
                [pd.factorize(each[own])[0] for each in (jackknife.part, case, jackknife.by_cell.group)]
            )
            mcse[group] = _error_of_means(codes, truth[own], mean[own], noise[own])
    found = with_t_interval(measured.value, mcse, measured.n, jackknife.units)
    return found._replace(lower=np.maximum(found.lower, -1), upper=np.minimum(found.upper, 1))


def _varying_truth(rows: pd.DataFrame, jackknife: Jackknife) -> Floats:
    truth = rows["truth"].to_numpy(float)
    return np.where(jackknife.varies(truth), truth, np.nan)


def _nothing(jackknife: Jackknife) -> Measurement:
    return Measurement(*np.full((4, jackknife.groups), np.nan), *np.zeros((2, jackknife.groups)))


def cases(rows: pd.DataFrame) -> Integers:
    """Numbers the things that replications repeat: one target of one person in one condition."""
    case = np.zeros(len(rows), dtype=np.int64)
    for key in CASE:
        codes, levels = pd.factorize(rows[key])
        case = case * (len(levels) + 1) + codes + 1
    return pd.factorize(case)[0]


def _error_of_means(codes: Integers, truth: Floats, mean: Floats, noise: Floats) -> float:
    """The delta method to second order. `noise` is what each row adds to the error of its case's mean.

    Near r = 1 the estimated gradient is mostly noise, which adds twice the second-order term to the
    first-order one (and to the jackknife). That is taken off, and the rest counts if it stands out.
    """
    unit, case, cell = codes
    first_rows = np.unique(case, return_index=True)[1]
    in_cell = np.eye(cell.max() + 1)[cell[first_rows]]

    def centred(values: Floats) -> Floats:
        return values - (values @ in_cell / in_cell.sum(axis=0)) @ in_cell.T

    truths = centred(truth[first_rows])
    truths /= np.linalg.norm(truths)
    means = centred(mean[first_rows])
    influence = np.zeros((unit.max() + 1, len(means)))
    influence[unit, case] = np.nan_to_num(noise) / np.linalg.norm(means)
    means /= np.linalg.norm(means)
    value = truths @ means
    across = centred(influence)
    across -= np.outer(across @ means, means)
    replications, size = across.shape
    gram = across @ across.T if replications < size else across.T @ across
    trace_of_square = max(np.sum(gram**2) - np.sum(np.sum(across**2, axis=1) ** 2), 0)
    second = value**2 * trace_of_square / 2
    first = np.sum((influence @ (truths - value * means)) ** 2) - 2 * second
    doubt = 2 * second * np.sqrt(2 * trace_of_square) / np.trace(gram)
    return float(np.sqrt(second + (0 if first < 2 * doubt else first)))


def held_paths(tables: StudyTables, rows: pd.DataFrame) -> list[str] | None:
    """The swept paths that leave these rows' truth alone, or None if the sweep is not all that moves it."""
    truths = rows.groupby("condition")["truth"].agg(["min", "max"]).dropna()
    truth = truths["min"].map("{:.9g}".format)
    if truth.nunique() < 2 or (truth != truths["max"].map("{:.9g}".format)).any():
        return None
    levels = tables.conditions.loc[truth.index, tables.paths].map(str)
    return [path for path in levels if not _moves(path, levels, truth)]


def _moves(path: str, levels: pd.DataFrame, truth: pd.Series) -> bool:
    if levels[path].nunique() == 1:
        return False
    others = [levels[other] for other in levels if other != path]
    alike_but_for_path = truth.groupby(others or (lambda _: 0))
    if alike_but_for_path.size().max() > 1:
        return bool(alike_but_for_path.nunique().max() > 1)
    # The path never changes alone, so it is judged by where it points.
    return path.partition(".")[0] not in ("design", "estimators")


def representatives(tables: StudyTables, held: list[str]) -> pd.Series:
    """For each condition, the first that has the same levels of the held paths."""
    number = tables.conditions.index.to_series()
    levels = [tables.conditions[path].map(str) for path in held]
    return number.groupby(levels or (lambda _: 0)).transform("first")
