"""Which swept factors explain a metric: an analysis of variance of its values over the conditions."""

from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from racesim.arrays import Floats
from racesim.errors import InputError
from racesim.metrics.summary import Metrics, Names, by_condition
from racesim.metrics.tables import as_tables

NOISE, REST = "Monte Carlo noise", "higher interactions"
RESAMPLES = 400


def factor_importance(
    results: Any, metric: Metrics = "rmse", targets: Names = None, failures: str = "exclude"
) -> pd.DataFrame:
    """The share of a metric's variance over conditions that each path, and each pair of paths, explains.

    The share that simulation noise accounts for is taken off each `factor` and given a row of its own.
    In a full grid the shares add up to 1. Otherwise each is what the factor adds to the others.
    """
    tables = as_tables(results)
    if len(tables.varied_paths) < 2:
        raise InputError("Factors can be compared in a study that sweeps two or more paths.")
    levels = tables.conditions[tables.varied_paths].map(str)
    spaces = cache(lambda conditions: _spaces(levels.loc[list(conditions)]))
    summary = by_condition(tables, failures, metric, targets, families=True).dropna(subset=["value", "mcse"])
    found = []
    for (estimator, target), cells in summary.groupby(["estimator", "target"], sort=False):
        if cells["value"].nunique() > 1:
            shares = _shares(spaces(tuple(cells["condition"])), *cells[["value", "mcse"]].to_numpy(float).T)
            found += [(estimator, target, factor, *share) for factor, share in shares.items()]
    return pd.DataFrame(found, columns=["estimator", "target", "factor", "value", "mcse"])


def _spaces(levels: pd.DataFrame) -> dict[str, tuple[Floats, bool]]:
    """For each term, an orthonormal basis of what it adds to the terms that do not contain it.

    The rest is given by its complement (the flag), which is much the smaller basis.
    """
    from scipy.linalg import orth

    terms = [term for size in (1, 2) for term in combinations(levels.columns, size)]
    dummies = {term: pd.get_dummies(levels.groupby(list(term)).ngroup()).to_numpy(float) for term in terms}
    constant = np.ones((len(levels), 1))
    spaces = {}
    for term in terms:
        others = [dummies[other] for other in terms if other != term and len(other) <= len(term)]
        known = orth(np.hstack([constant, *others]))
        vectors, lengths, _ = np.linalg.svd(dummies[term] - known @ (known.T @ dummies[term]), False)
        if (lengths > 1e-8).any():
            spaces[" \N{MULTIPLICATION SIGN} ".join(term)] = vectors[:, lengths > 1e-8], False
    explained = orth(np.hstack([constant, *dummies.values()]))
    return spaces | ({REST: (explained, True)} if explained.shape[1] < len(levels) else {})


def _shares(spaces: dict[str, tuple[Floats, bool]], value: Floats, mcse: Floats) -> dict[str, Any]:
    # The first column is the study itself, and the others are what else it might have given.
    noise = np.random.default_rng(0).normal(size=(len(value), RESAMPLES)) * mcse[:, None]
    studies = np.column_stack([value, value[:, None] + noise])
    studies -= studies.mean(axis=0)
    total = np.sum(studies**2, axis=0)
    squares = {}
    for factor, (basis, complement) in spaces.items():
        square = np.sum((basis.T @ studies) ** 2, axis=0)
        expected = np.sum(basis**2, axis=1) @ mcse**2
        squares[factor] = total - square - (mcse @ mcse - expected) if complement else square - expected
    squares[NOISE] = np.full_like(total, mcse @ mcse * (1 - 1 / len(value)))
    return {name: (square[0] / total[0], np.std(square[1:] / total[1:])) for name, square in squares.items()}
