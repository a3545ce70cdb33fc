"""The same statistics of the observed trials and of each replicate, averaged over people."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats, Integers
from racesim.diagnostics.replicating import NO_RESPONSE, UNKNOWN_CHOICE, Replicates
from racesim.parameters.values import label

RESPONSE, CORRECT, ANY = "response", "correct", "any"
NONE = "no response"
# With no more than this share of responses unclassified, those trials are left out, simulated ones too.
_MOST_UNCLASSIFIED = 0.05
PERCENTILES = (10, 30, 50, 70, 90)
GO, STOP = "go", "stop"
Key = tuple[Any, ...]


class Outcomes(NamedTuple):
    """A way of sorting responses, and its categories."""

    kind: str
    names: list[str]

    def of(self, person: Replicates, rows: Booleans) -> Integers:
        """The category of some trials in each replicate, or `NO_RESPONSE` or `UNKNOWN_CHOICE`."""
        response = person.response[:, rows]
        if self.kind == RESPONSE:
            positions = [*map(self.names.index, person.responses), UNKNOWN_CHOICE, NO_RESPONSE]
            return np.array(positions)[response]
        found = np.zeros(response.shape, dtype=np.intp)
        if self.kind == CORRECT:
            found[:] = response != person.right[rows]
            found[0, _is_unknown(CORRECT, person)[rows]] = UNKNOWN_CHOICE
        return np.where(response == NO_RESPONSE, NO_RESPONSE, found)


def finest_outcomes(people: Sequence[Replicates], is_stop: bool, by_stimulus: bool) -> Outcomes:
    """Responses by name within a stimulus, right and wrong across stimuli, or else all as one."""
    names = list(dict.fromkeys(name for person in people for name in person.responses))
    by_name = Outcomes(RESPONSE, names)
    scored = Outcomes(CORRECT, ["correct", "error"])
    mixes_stimuli = not by_stimulus and any(person.has_stimulus for person in people)
    answered = [(person.winners > 0) & ((person.ssd < np.inf) == is_stop) for person in people]
    for outcomes in [] if len(names) == 1 else [scored, by_name] if mixes_stimuli else [by_name, scored]:
        unknown = [
            np.count_nonzero(_is_unknown(outcomes.kind, person) & rows)
            for person, rows in zip(people, answered, strict=True)
        ]
        if sum(unknown) <= _MOST_UNCLASSIFIED * sum(map(np.count_nonzero, answered)):
            return outcomes
    return Outcomes(ANY, ["any response"])


def _is_unknown(kind: str, person: Replicates) -> Booleans:
    is_open = person.response[0] == UNKNOWN_CHOICE
    if kind == RESPONSE:
        return is_open
    may_be_right = (person.winners >> np.maximum(person.right, 0) & 1) > 0
    return (is_open & may_be_right) | (person.right < 0)


class Averaged(NamedTuple):
    """`values` is rows of `keys` by statistics by data sets, of which the first is the observed one.

    `people` has the number behind each observed value: those who have the trials that it needs.
    """

    keys: pd.DataFrame
    statistics: list[str]
    values: Floats
    people: Integers

    def table(self) -> pd.DataFrame:
        """A row for each statistic that is observed or predicted at all."""
        values = self.values.reshape(-1, self.values.shape[2])
        observed = values[:, :1]
        simulated = values[:, 1:]
        count = np.count_nonzero(~np.isnan(simulated), axis=1)
        starts = simulated.shape[1] * np.arange(len(values))
        lower, upper = _quantiles(np.sort(simulated).ravel(), starts, count, [0.025, 0.975]).T
        with np.errstate(invalid="ignore"):
            tied = np.isclose(simulated, observed, rtol=0, atol=1e-9)
            above = (np.sum((simulated > observed) & ~tied, axis=1) + tied.sum(axis=1) / 2) / count
            predicted = np.nansum(simulated, axis=1) / count
        table = self.keys.loc[self.keys.index.repeat(len(self.statistics))].assign(
            statistic=self.statistics * len(self.keys),
            people=self.people.ravel(),
            observed=observed[:, 0],
            predicted=predicted,
            lower=lower,
            upper=upper,
            p=np.where(np.isnan(observed[:, 0]), np.nan, above),
        )
        return table.dropna(subset=["observed", "predicted"], how="all").reset_index(drop=True)


def rt_distributions(people: Sequence[Replicates], by: list[str], percentiles: Sequence[int]) -> Averaged:
    """For go and for stop trials: each outcome's share of them, and the percentiles of its RTs."""

    def rows() -> Iterator[tuple[Key, Floats]]:
        for trial_type in (GO, STOP):
            outcomes = finest_outcomes(people, trial_type == STOP, "stimulus" in by)
            names = [*outcomes.names, NONE]
            for person in people:
                chosen = (person.ssd < np.inf) == (trial_type == STOP)
                outcome = outcomes.of(person, chosen)
                chosen[chosen] = known = outcome[0] != UNKNOWN_CHOICE
                cell, levels = _cells(person.trials[chosen], by)
                outcome = np.where(outcome == NO_RESPONSE, len(names) - 1, outcome)
                group = cell * len(names) + outcome[:, known]
                counts, times = _by_group(person.rt[:, chosen], group, len(levels) * len(names), percentiles)
                for at in range(len(counts)):
                    share = counts[at] / np.count_nonzero(cell == at // len(names))
                    key = (*levels[at // len(names)], trial_type, names[at % len(names)])
                    yield key, np.vstack([share, times[at]])

    statistics = ["share", *(f"rt_{percentile}" for percentile in percentiles)]
    return _averaged(rows(), by, ["trial_type", "outcome"], statistics)


def stopping(people: Sequence[Replicates], by: list[str], bins: int) -> Averaged:
    """For each of a person's own bins of SSDs: their mean, the share of responses, and the median RT."""

    def rows() -> Iterator[tuple[Key, Floats]]:
        for person in people:
            chosen = person.ssd < np.inf
            cell, levels = _cells(person.trials[chosen], by)
            group = cell * bins + _equal_count_bins(person.delays, cell, bins)
            rt, count = person.rt[:, chosen], len(levels) * bins
            responses, medians = _by_group(rt, np.where(np.isnan(rt), count, group), count + 1, [50])
            sets = np.arange(len(rt))
            flat = (group + count * sets[:, None]).ravel()
            sizes, sums = (
                np.bincount(flat, weights, count * len(sets)).reshape(len(sets), count).T
                for weights in (None, person.delays.ravel())
            )
            for number, key in enumerate(levels):
                # A delay that is common enough to span a bin stands for it, so that all bins have everybody.
                ordered = np.sort(group[:, cell == number])
                for own in range(bins):
                    spanning = ordered[:, int((own + 0.5) * ordered.shape[1] / bins)]
                    at = np.where(sizes[number * bins + own] > 0, number * bins + own, spanning)
                    means = np.array([sums[at, sets], responses[at, sets]]) / sizes[at, sets]
                    yield (*key, own + 1), np.vstack([means, medians[at, 0, sets]])

    return _averaged(rows(), by, ["bin"], ["mean_ssd", "p_respond", "median_rt"])


def _equal_count_bins(ssd: Floats, cell: Integers, bins: int) -> Integers:
    """Within each row and cell. Equal delays share a bin, so with few distinct ones some bins stay empty."""
    rank = pd.DataFrame(ssd.round(6).T).groupby(cell).rank().to_numpy().T
    return ((rank - 0.5) * bins / np.bincount(cell)[cell]).astype(np.intp)


def _cells(trials: pd.DataFrame, by: list[str]) -> tuple[Integers, list[Key]]:
    cell = np.zeros(len(trials), dtype=np.intp)
    for name in by:
        codes, levels = pd.factorize(trials[name], use_na_sentinel=False)
        cell = np.unique(cell * len(levels) + codes, return_inverse=True)[1]
    firsts = np.unique(cell, return_index=True)[1]
    columns = [["" if pd.isna(level) else level for level in trials[name].iloc[firsts]] for name in by]
    return cell, [tuple(column[at] for column in columns) for at in range(len(firsts))]


def _by_group(rt: Any, group: Any, count: int, percentiles: Sequence[int]) -> tuple[Any, Floats]:
    """Counts, as groups by data sets; and RT percentiles, as groups by percentiles by data sets."""
    sets = len(rt)
    counts = np.bincount((group + count * np.arange(sets)[:, None]).ravel(), minlength=sets * count)
    # One sort serves all groups, once each is moved into a range of its own.
    span = float(np.nanmax(rt, initial=0)) + 1
    ordered = np.sort(group * span + np.nan_to_num(rt, nan=-0.5)).ravel()
    found = _quantiles(ordered, np.cumsum(counts) - counts, counts, np.divide(percentiles, 100))
    found = found.reshape(sets, count, len(percentiles)) - span * np.arange(count)[:, None]
    return counts.reshape(sets, count).T, np.moveaxis(np.where(found < -0.25, np.nan, found), 0, -1)


def _quantiles(ordered: Floats, starts: Any, counts: Any, shares: Any) -> Floats:
    """NumPy's default quantiles of sorted runs. An empty run has NaN."""
    found = np.full((len(starts), len(shares)), np.nan)
    filled = counts > 0
    place = (counts[filled, None] - 1) * np.asarray(shares)
    below = ordered[starts[filled, None] + np.floor(place).astype(np.intp)]
    above = ordered[starts[filled, None] + np.ceil(place).astype(np.intp)]
    found[filled] = below + (above - below) * (place % 1)
    return found


def _averaged(
    rows: Iterable[tuple[Key, Floats]], by: list[str], own: list[str], statistics: list[str]
) -> Averaged:
    sums: dict[Key, Floats] = {}
    for key, values in rows:
        is_known = ~np.isnan(values)
        sums[key] = sums.get(key, 0) + np.array([np.where(is_known, values, 0), is_known])
    arrival = {level: at for at, level in enumerate(dict.fromkeys(key[0] for key in sums))}

    def place(key: Key) -> list[Any]:
        """People as they came, levels and bins in rising order; the sort keeps the order of the rest."""
        levels = [arrival[key[0]], *key[1 : len(by)]] if "participant" in by else key[: len(by)]
        numbers = [(1, label(level)) if isinstance(level, str) else (0, level) for level in levels]
        return [*numbers, key[-1] if own == ["bin"] else 0]

    keys = sorted(sums, key=place)
    shape = (len(keys), 2, len(statistics), -1 if keys else 2)
    total, people = np.array([sums[key] for key in keys]).reshape(shape).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        frame = pd.DataFrame(keys, columns=[*by, *own])
        return Averaged(frame, statistics, total / people, people[..., 0].astype(np.intp))
