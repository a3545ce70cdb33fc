"""The built-in contaminants, and the two that the robust likelihood adds to any race."""

from math import inf
from typing import Any

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.parameters import NON_NEGATIVE, POSITIVE, PROBABILITY, Value, model, parameter
from racesim.parameters.domains import Declaration

ANTICIPATION, LAPSE = "anticipation", "lapse"
# The shares of the contaminants that the robust likelihood adds.
ROBUST_SHARES = {
    ANTICIPATION: Declaration(PROBABILITY, typical=(0.00002, 0.1), label="anticipations"),
    LAPSE: Declaration(PROBABILITY, typical=(0.000001, 0.05), label="lapses"),
}
# Beside a race's own outliers such a share is fixed. It only catches an RT that these cannot explain.
STRAY_SHARE = 1e-4
# The log-logistic distribution's shape: a bump, and a tail that falls as t ** -6.
_SHAPE = 5.0
# The median of the robust likelihood's lapses lies within these multiples of a person's median RT.
_LEAST_SLOWER, _MOST_SLOWER = 2.7, 6.0


@model
class Outliers:
    """A `share` of trials that end in a random response, at a uniform time from `low` to `high` seconds.

    It is a `Contaminant`: a stop signal has no effect on these trials, and a fit estimates their share.

        Outliers(share=0.02, low=0.05, high=0.2)    # fast guesses
        Outliers(share=0.01, low=2, high=5)         # slow outliers
    """

    share: Value = parameter(PROBABILITY, typical=(0.0005, 0.3), label="share of outliers")
    low: float
    high: float

    def __attrs_post_init__(self) -> None:
        NON_NEGATIVE.check("Outliers' low", self.low)
        POSITIVE.check("Outliers' high", self.high)
        if not self.low < self.high:
            raise InputError(f"Outliers' low ({self.low}) must be below their high ({self.high}).")

    def draw(self, right: Integers, responses: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        size = len(right)
        return self.high - (self.high - self.low) * rng.random(size), rng.integers(responses, size=size)

    def log_density(self, t: Floats, response: Integers, right: Integers, responses: int) -> Floats:
        return np.where(
            (self.low <= t) & (t < self.high), -np.log((self.high - self.low) * responses), -np.inf
        )

    def log_survival(self, t: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.clip((self.high - t) / (self.high - self.low), 0, 1))


@model
class Lapses:
    """A `share` of trials that end in a late response, without a limit to how late.

    It is a `Contaminant`, for a race's `slow_outliers`: a stop signal has no effect on these trials.

    median: of their times, in seconds. These are log-logistic, and 94% lie from half to twice the median.
    high: cuts the times off, so that they all meet a deadline.
    informed: the share of lapses that still end in the right response. The others are guesses.

        Lapses(share=0.02, median=1.8)
    """

    share: Value = parameter(PROBABILITY, typical=(0.0005, 0.3), label="share of lapses")
    median: float
    high: float = inf
    informed: float = 0.5

    def __attrs_post_init__(self) -> None:
        POSITIVE.check("Lapses' median", self.median)
        PROBABILITY.check("Lapses' informed", self.informed)
        if self.high != inf:
            POSITIVE.check("Lapses' high", self.high)

    def draw(self, right: Integers, responses: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        below = (1 - rng.random(len(right))) * self._share_below(self.high)
        is_informed = rng.random(len(right)) < self.informed * (right >= 0)
        response = np.where(is_informed, right, rng.integers(responses, size=len(right)))
        return self.median * (below / (1 - below)) ** (1 / _SHAPE), response

    def log_density(self, t: Floats, response: Integers, right: Integers, responses: int) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            log_odds = _SHAPE * np.log(t / self.median)
            informed = self.informed * (right >= 0)
            chance = informed * (response == right) + (1 - informed) / responses
            scale = chance * _SHAPE / (t * self._share_below(self.high))
            logs = np.log(scale) + log_odds - 2 * np.logaddexp(0, log_odds)
        return np.where((t > 0) & (t <= self.high), logs, -np.inf)

    def log_survival(self, t: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            below = self._share_below(np.maximum(t, 0)) / self._share_below(self.high)
            return np.log1p(-np.where(t < self.high, np.minimum(below, 1), 1))

    def _share_below(self, t: Any) -> Any:
        return 1 / (1 + np.divide(self.median, t) ** _SHAPE)


def robust_contaminants(rt: Floats, deadline: float) -> dict[str, Any]:
    """For a person with these RTs, by the names of their shares.

    Lapses centre on the RTs beyond Tukey's far fence. They meet the deadline, or they could not be told from
    go failures.
    """
    low, median, high = np.quantile(rt, [0.25, 0.5, 0.75]).tolist() if len(rt) else (1.0, 1.0, 1.0)
    far = rt[rt > high + 3 * (high - low)]
    centre = np.clip(np.median(far) if len(far) else 0, _LEAST_SLOWER * median, _MOST_SLOWER * median)
    return {
        LAPSE: Lapses(share=0.0, median=float(centre), high=deadline),
        ANTICIPATION: Outliers(share=0.0, low=0.0, high=median),
    }
