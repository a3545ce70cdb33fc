"""Ways in which people depart from the independent race: slowing, a correlation, and outliers."""

from typing import Any

import numpy as np
from scipy import special

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.parameters import NON_NEGATIVE, POSITIVE, PROBABILITY, Domain, Value, model, parameter
from racesim.trials import Schedule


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

    def draw(self, size: int, responses: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        return self.high - (self.high - self.low) * rng.random(size), rng.integers(responses, size=size)

    def log_density(self, t: Floats, response: Integers, responses: int) -> Floats:
        return np.where(
            (self.low <= t) & (t < self.high), -np.log((self.high - self.low) * responses), -np.inf
        )

    def log_survival(self, t: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.clip((self.high - t) / (self.high - self.low), 0, 1))


def correlated_times(
    stop: Any, go_log_survival: Floats, correlation: float, rng: np.random.Generator
) -> Floats:
    """Stop times whose normal scores have this correlation with those of the go side's finishing times."""
    go_score = -special.ndtri_exp(np.minimum(go_log_survival, -1e-15))
    score = correlation * go_score + np.sqrt(1 - correlation**2) * rng.standard_normal(len(go_score))
    return stop.quantile(special.ndtr(np.clip(score, -8, 8)))
