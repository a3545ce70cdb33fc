"""One person's trials as the arrays that a hidden Markov model reads, and their bins."""

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from racesim.arrays import Booleans, Floats, Integers
from racesim.errors import InputError
from racesim.trials import numeric_column, response_times

MOST_LEVELS = 100
OUTLIER_FENCE = 3.0
COARSE_TICK = 0.05
# A heap is a value with more trials than the first number plus the second times its commonest neighbour's.
_HEAP, _TIMES_THE_NEIGHBOURS = 3, 4
_FEWEST_AROUND_A_HEAP = 15


@attrs.frozen
class Category:
    """A categorical response: each trial's index into `levels`, or -1 where it is missing."""

    name: str
    codes: Integers
    levels: tuple[object, ...]


@attrs.frozen(slots=False)
class ResponseSeries:
    """The continuous response (NaN where missing), the categorical ones, and where sequences begin.

    `choices` is there for an emission that scores them, as `read_choices` gives them.
    """

    name: str
    values: Floats
    categories: tuple[Category, ...]
    begins: Booleans
    begins_block: Booleans
    choices: Integers | None = None

    @cached_property
    def present(self) -> Booleans:
        return ~np.isnan(self.values)

    @cached_property
    def observed(self) -> Floats:
        return self.values[self.present]

    def unrounded(self) -> "ResponseSeries":
        """With values that a coarse clock rounded spread evenly over its tick, where states would settle."""
        distinct = np.unique(self.observed)
        if len(distinct) < 2 or 2 * len(distinct) > len(self.observed):
            return self
        tick = np.diff(distinct).min()
        if tick < COARSE_TICK * without_outliers(self.observed).std():
            return self
        widths = np.minimum(tick, self.values) if self.name == "rt" else tick
        # The same offsets whatever the seed, so that the fit's labels do not hang on it.
        offsets = np.random.default_rng(0).uniform(-0.5, 0.5, len(self.values))
        return attrs.evolve(self, values=self.values + widths * offsets)

    def without_heaps(self) -> "ResponseSeries":
        """Without values that are far commoner than the two to either side, as a filled gap or a code is.

        No continuous distribution has such a heap, so it would get a state of its own. One at a ceiling is
        spread over the tail that was cut off, and any other counts as missing.
        """
        distinct, repeats = np.unique(self.observed, return_counts=True)
        padded = np.pad(repeats, 2)
        neighbours = np.max([padded[start:][: len(repeats)] for start in (0, 1, 3, 4)], axis=0)
        heaps = distinct[repeats > _HEAP + _TIMES_THE_NEIGHBOURS * neighbours]
        # Among a few values, the commonest is the distribution's peak.
        if not len(heaps) or len(distinct) - len(heaps) < _FEWEST_AROUND_A_HEAP:
            return self
        values = np.where(np.isin(self.values, heaps), np.nan, self.values)
        if heaps[-1] == distinct[-1]:
            below = np.sort(values[~np.isnan(values)])[-max(repeats[-1], _FEWEST_AROUND_A_HEAP) :]
            span = heaps[-1] - below[0]
            # Values thin out long before a code, and hardly before a ceiling, from where the tail goes on.
            if below.mean() - below[0] > span / 3:
                tail = np.random.default_rng(0).exponential(span * repeats[-1] / len(below), repeats[-1])
                values[self.values == heaps[-1]] = heaps[-1] + tail
        return attrs.evolve(self, values=values)

    def part(self, rows: slice) -> "ResponseSeries":
        categories = tuple(attrs.evolve(category, codes=category.codes[rows]) for category in self.categories)
        return ResponseSeries(
            self.name, self.values[rows], categories, self.begins[rows], self.begins_block[rows]
        )


def read_observations(
    data: pd.DataFrame, response: str, categorical: Sequence[str], sequences: Sequence[str]
) -> ResponseSeries:
    """Rows are taken in order. A sequence begins wherever one of the `sequences` columns changes."""
    values = response_times(data) if response == "rt" else finite_column(data, response)
    categories = []
    for name in categorical:
        column = data[name].to_numpy()
        if name == "correct":
            column = numeric_column(data, name)
            if response == "rt":  # Files differ in whether a trial without a response is wrong or blank.
                column = np.where(np.isnan(values), np.nan, column)
        categories.append(as_category(name, column))
    begins = changes(data, sequences)
    begins_block = begins | changes(data, ["block"] if "block" in data.columns else [])
    return ResponseSeries(response, values, tuple(c for c in categories if c.levels), begins, begins_block)


def changes(data: pd.DataFrame, columns: Sequence[str]) -> Booleans:
    """The first row, and those in which one of the columns changes."""
    changed = np.arange(len(data)) == 0
    for name in columns:
        codes = pd.factorize(data[name].to_numpy())[0]
        changed[1:] |= codes[1:] != codes[:-1]
    return changed


def require_transitions(data: pd.DataFrame, sequences: Sequence[str]) -> None:
    """Refuse columns that cut most of the sessions into single trials."""
    people = ["participant"] if "participant" in data.columns else []
    if people:
        data = data.iloc[np.argsort(pd.factorize(data["participant"])[0], kind="stable")]
    later = ~changes(data, people)
    if later.sum() < 2 or 2 * (breaks := changes(data, sequences)[later].sum()) <= later.sum():
        return
    name = max(sequences, key=lambda name: changes(data, [name])[later].sum())
    raise InputError(
        f"Column {name!r} begins a new sequence of states on {breaks:,} of {len(data):,} trials, which "
        "leaves too few transitions to see. If it does not number the blocks, name one that does in "
        "`sequences`, or give sequences=() for one sequence."
    )


def read_choices(data: pd.DataFrame, needed_by: str) -> Integers:
    """For each trial, the positions of its response and of the right one, of two; -1 where not known.

    Responses are in alphabetical order. Where they were not recorded, the right one is the first.
    """
    answered = ~np.isnan(response_times(data))
    given, labels = pd.factorize(
        data.get("response", pd.Series(np.nan, data.index)).where(answered), sort=True
    )
    if len(labels) > 2:
        raise InputError(f"{needed_by} has two responses, and column 'response' has {len(labels)}.")
    if "correct" in data.columns:
        correct = numeric_column(data, "correct")
    elif "stimulus" in data.columns and data["stimulus"].isin(labels).any():
        correct = np.where(given >= 0, labels.get_indexer(data["stimulus"]) == given, np.nan)
    else:
        raise InputError(f"{needed_by} needs the choices: a column 'correct', or 'stimulus' and 'response'.")
    wrong = correct == 0
    response = np.where((given >= 0) & (len(labels) == 2), given, wrong)
    return np.where(np.isnan(correct)[:, None], -1, np.column_stack([response, response ^ wrong]))


def finite_column(data: pd.DataFrame, name: str) -> Floats:
    values = numeric_column(data, name)
    if np.isinf(values).any():
        raise InputError(f"Column {name!r} holds Inf. Leave it empty (NaN) where there is no value.")
    return values


def as_category(name: str, column: NDArray[np.generic]) -> Category:
    codes, levels = pd.factorize(column, sort=True)
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(levels)} different values, and a categorical response may have "
            f"{MOST_LEVELS} at most. Name a continuous one with response={name!r}."
        )
    return Category(name, codes.astype(np.int64), tuple(levels.tolist()))


def without_outliers(values: Floats) -> Floats:
    """The values, with those far beyond the rest moved in to the most extreme of the others.

    Far is three times the distance from the median to the 5th or the 95th percentile, counted from the
    median, so that a skewed distribution keeps its tail.
    """
    ordered = np.sort(values)
    last = len(ordered) - 1
    twentieth = min(-(-last // 20), last // 2)
    low, middle, high = ordered[[twentieth, last // 2, last - twentieth]]
    reach = OUTLIER_FENCE * (high - middle or middle - low), OUTLIER_FENCE * (middle - low or high - middle)
    if not any(reach):
        return values
    kept = ordered[(ordered <= middle + reach[0]) & (ordered >= middle - reach[1])]
    return np.clip(values, kept[0], kept[-1])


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
        # Ties at the top keep a bin to themselves.
        edges = np.minimum(edges, values[values < edges[-1]].max())
    else:
        spanned = values if binning == "paper" else without_outliers(values)
        edges = np.linspace(spanned.min(), spanned.max(), bins + 1)
    return np.searchsorted(edges[1:-1], values)


def coarsened(values: Floats) -> Floats:
    """Each value replaced by the mean of a few close neighbours, which leaves about 60 distinct ones."""
    wide = np.floor(_CELLS_AN_SD * (values - values.mean()) / without_outliers(values).std())
    cells = np.unique(cut(values, _CELLS_BY_RANK, "quantile") + wide, return_inverse=True)[1]
    return (np.bincount(cells, values) / np.bincount(cells))[cells]
