"""Cutting a continuous response into bins."""

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.estimators.hmm.observations import without_outliers

BINNINGS = ("robust", "paper", "quantile")
_CELLS_BY_RANK = 40
_CELLS_AN_SD = 4


def default_bins(trials: int) -> int:
    """The paper's guideline: 5% of the trials, from 5 to 35."""
    return min(max(round(0.05 * trials), 5), 35)


def cut(values: Floats, bins: int, binning: str) -> Integers:
    """Each value's bin, from 0. Bins include their upper edge, as in R's `cut`."""
    if binning == "quantile":
        edges = np.quantile(values, np.linspace(0, 1, bins + 1), method="inverted_cdf")
        edges = np.minimum(
            edges, values[values < edges[-1]].max()
        )  # Ties at the top keep a bin to themselves.
    else:
        spanned = values if binning == "paper" else without_outliers(values)
        edges = np.linspace(spanned.min(), spanned.max(), bins + 1)
    return np.searchsorted(edges[1:-1], values)


def coarsened(values: Floats) -> Floats:
    """Each value replaced by the mean of a few close neighbours, which leaves about 60 distinct ones."""
    wide = np.floor(_CELLS_AN_SD * (values - values.mean()) / without_outliers(values).std())
    cells = np.unique(cut(values, _CELLS_BY_RANK, "quantile") + wide, return_inverse=True)[1]
    return (np.bincount(cells, values) / np.bincount(cells))[cells]
