"""Ways in which people depart from the independent race. They are simulated, and no estimator models them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from racesim.arrays import Floats
from racesim.design.schedule import Schedule
from racesim.errors import InputError
from racesim.parameters import NON_NEGATIVE, POSITIVE, PROBABILITY, Domain, model

if TYPE_CHECKING:
    from racesim.models.finishes import Finishes


@model
class Slowing:
    """Time that is added to the go side, in seconds.

    per_trial: for each trial that has gone before, as when people learn to wait for the stop signal.
    after_stop: on each trial that follows a stop trial in its block.
    """

    per_trial: float = 0.0
    after_stop: float = 0.0

    def __attrs_post_init__(self) -> None:
        Domain(0, 0.1).check("Slowing's per_trial, in seconds,", self.per_trial)
        Domain(0, 10).check("Slowing's after_stop, in seconds,", self.after_stop)

    def delays(self, schedule: Schedule) -> Floats:
        follows_stop = np.r_[False, schedule.is_stop[:-1] & (np.diff(schedule.block) == 0)]
        return self.per_trial * np.arange(len(schedule)) + self.after_stop * follows_stop


@model
class Outliers:
    """A `share` of trials that end in a random response, at a uniform time from `low` to `high` seconds.

    A stop signal has no effect on them, though the deadline has.

        Outliers(share=0.02, low=0.05, high=0.2)    # fast guesses
        Outliers(share=0.01, low=2, high=5)         # slow outliers
    """

    share: float
    low: float
    high: float

    def __attrs_post_init__(self) -> None:
        PROBABILITY.check("Outliers' share", self.share)
        NON_NEGATIVE.check("Outliers' low", self.low)
        POSITIVE.check("Outliers' high", self.high)
        if not self.low < self.high:
            raise InputError(f"Outliers' low ({self.low}) must be below their high ({self.high}).")

    def replace(self, finishes: "Finishes", responses: int, rng: np.random.Generator) -> None:
        """Turn some of the trials into outliers, in place."""
        chosen = np.flatnonzero(rng.random(len(finishes.go_time)) < self.share)
        finishes.go_time[chosen] = self.high - (self.high - self.low) * rng.random(len(chosen))
        finishes.response[chosen] = rng.integers(responses, size=len(chosen))
        finishes.stop_time[chosen] = np.inf

    def mixed_with(self, logs: Floats, rt: Floats, deadline: Floats, responses: int) -> Floats:
        """Each trial's log-likelihood with these outliers, given that without them."""
        width = self.high - self.low
        missed = np.clip((self.high - deadline) / width, 0, 1)
        own = np.where(np.isnan(rt), missed, ((rt >= self.low) & (rt <= self.high)) / (width * responses))
        with np.errstate(divide="ignore"):
            return np.logaddexp(logs + np.log1p(-self.share), np.log(self.share * own))


def correlated_times(
    stop: Any, go_log_survival: Floats, correlation: float, rng: np.random.Generator
) -> Floats:
    """Stop times whose normal scores have this correlation with those of the go side's finishing times."""
    go_score = -special.ndtri_exp(np.minimum(go_log_survival, -1e-15))
    score = correlation * go_score + np.sqrt(1 - correlation**2) * rng.standard_normal(len(go_score))
    return stop.quantile(special.ndtr(np.clip(score, -8, 8)))
