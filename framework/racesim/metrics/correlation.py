"""Correlations between truths and estimates, across people or across the conditions of a sweep."""

import numpy as np
import pandas as pd

from racesim.arrays import Floats, Integers
from racesim.metrics.jackknife import Jackknife, positions_by_group
from racesim.metrics.tables import StudyTables

FEWEST_MEANS = 3
CASE = ["condition", "participant", "target"]


def pearson(jackknife: Jackknife, x: Floats, y: Floats) -> Floats:
    """The correlation over the rows that have both values, as a jackknife statistic."""
    missing = np.isnan(x + y)
    x, y = (jackknife.centred(np.where(missing, np.nan, values)) for values in (x, y))
    mean_x = jackknife.mean(x)
    mean_y = jackknife.mean(y)
    spread = (jackknife.mean(x * x) - mean_x**2) * (jackknife.mean(y * y) - mean_y**2)
    return np.clip((jackknife.mean(x * y) - mean_x * mean_y) / np.sqrt(spread), -1, 1)


def correlation(rows: pd.DataFrame, jackknife: Jackknife) -> tuple[Floats, Floats, Floats]:
    """Between truth and single estimates, in the groups where the truth varies."""
    truth = rows["truth"].to_numpy(float)
    estimate = rows["estimate"].to_numpy(float)
    count = jackknife.total(~np.isnan(truth)) * jackknife.varies(truth)
    if not count.any():
        return count * np.nan, count * np.nan, count
    value, error = jackknife.value_and_error(pearson(jackknife, truth, estimate))
    defined = jackknife.varies(estimate)
    return np.where(defined, value, np.nan), np.where(defined, error, np.nan), count


def correlation_of_means(rows: pd.DataFrame, jackknife: Jackknife) -> tuple[Floats, Floats, Floats]:
    """Between truth and mean estimate, where three or more truths are kept through the replications."""
    result = np.tile([np.nan, np.nan, 0], (jackknife.groups, 1))
    truth = rows["truth"].to_numpy(float)
    estimate = rows["estimate"].to_numpy(float)
    varies = jackknife.varies(truth)
    if varies.any():
        case = cases(rows)
        replication = rows["replication"].to_numpy()
        for group, own in enumerate(positions_by_group(jackknife.group, jackknife.groups)):
            if varies[group]:
                own = own[~np.isnan(truth[own])]
                result[group] = _of_means(case[own], replication[own], truth[own], estimate[own])
    return result[:, 0], result[:, 1], result[:, 2]


def cases(rows: pd.DataFrame) -> Integers:
    """Numbers the things that replications repeat: one target of one person in one condition."""
    case = np.zeros(len(rows), dtype=np.int64)
    for key in CASE:
        codes, levels = pd.factorize(rows[key])
        case = case * (len(levels) + 1) + codes + 1
    return pd.factorize(case)[0]


def _of_means(case: Integers, replication: Integers, truth: Floats, estimate: Floats) -> tuple[float, ...]:
    case = pd.factorize(case)[0]
    replication = pd.factorize(replication)[0]
    fits = np.bincount(case)
    truths = np.bincount(case, truth) / fits
    means = np.bincount(case, estimate) / fits
    if len(fits) < FEWEST_MEANS or not np.allclose(truths[case], truth, rtol=1e-9, atol=0):
        return np.nan, np.nan, 0
    influence = np.zeros((replication.max() + 1, len(fits)))
    influence[replication, case] = (estimate - means[case]) / np.sqrt(fits * (fits - 1))[case]
    truths = truths - truths.mean()
    means = means - means.mean()
    length = np.linalg.norm(means)
    truths = truths / np.linalg.norm(truths)
    means = means / length
    value = float(np.clip(truths @ means, -1, 1))
    if fits.max() == 1:
        return value, np.nan, len(truth)
    influence = np.nan_to_num(influence) / length
    return value, _error_of_means(value, truths, means, influence), len(truth)


def _error_of_means(value: float, truths: Floats, means: Floats, influence: Floats) -> float:
    """The delta method to second order; `truths` and `means` are centred unit vectors.

    Near r = 1 the estimated gradient is mostly noise, which adds twice the second-order term to the
    first-order one (and to the jackknife). That is taken off, and the rest counts if it stands out.
    """
    across = influence - influence.mean(axis=1, keepdims=True)
    across -= np.outer(across @ means, means)
    replications, size = across.shape
    gram = across @ across.T if replications < size else across.T @ across
    trace_of_square = max(np.sum(gram**2) - np.sum(np.sum(across**2, axis=1) ** 2), 0)
    second = value**2 * trace_of_square / 2
    first = np.sum((influence @ (truths - value * means)) ** 2) - 2 * second
    noise = 2 * second * np.sqrt(2 * trace_of_square) / np.trace(gram)
    return float(np.sqrt(second + (0 if first < 2 * noise else first)))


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
