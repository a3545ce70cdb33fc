"""SSRT from delays that do not track the person, where the mean SSD says nothing about stopping."""

from math import nan, sqrt

import numpy as np

from racesim.contracts import Estimate
from racesim.estimators.ssrt.intervals import critical_value, with_interval
from racesim.estimators.ssrt.performance import Performance
from racesim.estimators.ssrt.ranking import Ranking
from racesim.estimators.ssrt.staircases import delay_levels

# With fewer trials at a delay, luck decides which delays are usable, and that biases their mean.
FEWEST_AT_A_DELAY = 30
USABLE_P_RESPOND = (0.1, 0.9)
HALVINGS = 24


def delay_by_delay(person: Performance, go: Ranking, fewest: int) -> Estimate | None:
    """The mean of the usable delays' estimates. None without one, or if any has under `fewest` trials."""
    levels = delay_levels(person.delays)
    trials, failed = np.bincount(levels), np.bincount(levels, person.responded)
    # With go omissions, p(respond) levels off below 1.
    share = failed * person.go_trials / (trials * len(go.rts))
    # After a delay that is too late, one that looks usable owes it to a run of omissions.
    usable = (share >= USABLE_P_RESPOND[0]) & ~np.logical_or.accumulate(share > USABLE_P_RESPOND[1])
    if trials.min() < fewest or not usable.any():
        return None
    delays = (np.bincount(levels, person.delays) / trials)[usable]
    trials, failed = trials[usable], failed[usable]
    each = list(map(go.quantile, failed.tolist(), trials.tolist())) - delays

    p = failed / trials
    weights = np.array(list(map(go.sparsity, p.tolist()))) / len(p)
    # The delays have their own stop trials, but share the go trials.
    covariance = np.diag(p * (1 - p) / trials) + (np.minimum.outer(p, p) - np.outer(p, p)) / person.go_trials
    variance, scatter = weights @ covariance @ weights, each.var() / max(len(each) - 1, 1)
    # Where the delays disagree by far more than that, it also matters which of them turned out usable.
    if scatter > 2 * variance:
        variance = scatter
    return with_interval(float(each.mean()), float(variance), int(trials.sum()))


def all_delays_at_once(person: Performance, go: Ranking) -> Estimate:
    """The SSRT at which the go RTs predict the number of failed stops, each trial at its own delay."""
    delays = np.sort(person.delays)
    ssrt = _predicting(person.failed_stops, person, go)
    if go.rts[0] == go.rts[-1]:
        return Estimate(ssrt, nan, nan)
    predicted = go.rts.searchsorted(person.delays + ssrt, "right") / go.ranked
    # The residuals exceed the binomial variance if stopping varies, and fall short of it only by luck.
    of_stops = max(np.sum((person.responded - predicted) ** 2), predicted @ (1 - predicted))
    beaten = np.zeros(person.go_trials)
    beaten[: len(go.rts)] = len(delays) - delays.searchsorted(go.rts - ssrt)
    half = critical_value(len(delays)) * sqrt(of_stops + beaten.var() / person.go_trials)
    lower, upper = (_predicting(person.failed_stops + change, person, go) for change in (-half, half))
    # Both ends can fall on one heap of coarse RTs.
    return Estimate(ssrt, lower, upper) if lower < upper else Estimate(ssrt, nan, nan)


def _predicting(failed_stops: float, person: Performance, go: Ranking) -> float:
    """The shortest SSRT at which the go RTs predict so many failed stops, by bisection."""
    low, high = float(go.rts[0] - person.delays.max()), float(go.rts[-1] - person.delays.min())
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        if go.rts.searchsorted(person.delays + middle, "right").sum() < failed_stops * go.ranked:
            low = middle
        else:
            high = middle
    return high
