"""Bias and coverage of the non-parametric SSRT by design, on people simulated without racesim.

    python validation/ssrt_designs.py [--people N] [--seed N]

`coverage` is of the true SSRT, and `centred` of the method's own mean, which tests the interval without the
bias. The exit status is 1 if `centred` is under 0.92 anywhere, or if one of the cases without a staircase is
off by more than 7 ms. Variable stopping and trigger failures are left out of that second check.
"""

import argparse
import sys

import numpy as np
import pandas as pd

import racesim as rs

SSRT = 0.22
STOP_TRIALS = (25, 50, 100, 200)
FIVE, ELEVEN = np.linspace(0.1, 0.5, 5), np.linspace(0, 0.5, 11)
CASES = {
    "staircase": {},
    "staircase, drift": {"drift": 0.05},
    "5 fixed": {"fixed": FIVE},
    "5 fixed, drift": {"fixed": FIVE, "drift": 0.05},
    "11 fixed, go 0.40": {"fixed": ELEVEN, "go": 0.40},
    "11 fixed, go 0.61": {"fixed": ELEVEN, "go": 0.61},
    "5 fixed, jittered": {"fixed": FIVE, "jitter": 0.015},
    "random": {"fixed": [0.25], "jitter": 0.25},
    "half fixed, half staircase": {"fixed": FIVE, "fixed_share": 0.5},
    "two staircases": {"tracks": 2},
    "staircase at its bound": {"go": 0.24, "tau": 0.04, "sigma": 0.03, "start": 0.05},
    "staircase, 10% omissions": {"omissions": 0.1},
    "5 fixed, 10% omissions": {"fixed": FIVE, "omissions": 0.1},
    "staircase, go tau 0.2": {"go": 0.65, "tau": 0.2, "start": 0.4},
    "staircase, variable stopping": {"stop_tau": 0.08},
    "5 fixed, variable stopping": {"fixed": FIVE, "stop_tau": 0.08},
    "staircase, slowing by 0.3 s": {"ramp": 0.3},
    "staircase, 10% trigger failures": {"trigger_failure": 0.1},
    "5 fixed, 10% trigger failures": {"fixed": FIVE, "trigger_failure": 0.1},
}
ESTIMATORS = {"integration": rs.IntegrationSSRT(), "mean": rs.MeanSSRT()}


def go_times(rng, shape, go=0.52, sigma=0.05, tau=0.08, drift=0.0, ramp=0.0, omissions=0.0):
    """Ex-Gaussian with the mean `go`. `drift` is the SD of a wandering that keeps 0.9 from trial to trial."""
    wander = rng.normal(0, drift, shape)
    for trial in range(1, shape[1]):
        wander[:, trial] = 0.9 * wander[:, trial - 1] + np.sqrt(1 - 0.9**2) * wander[:, trial]
    times = rng.normal(go - tau, sigma, shape) + rng.exponential(tau, shape) + wander
    times = np.maximum(times + np.linspace(0, ramp, shape[1]), 0.01)
    return np.where(rng.random(shape) < omissions, np.inf, times)


def simulate(
    rng, people, stops, fixed=None, fixed_share=1.0, jitter=0.0, tracks=1, start=0.25, stop_tau=0.02,
    trigger_failure=0.0, **go,
):  # fmt: skip
    """Everybody's trials in one table, a quarter of them stop trials."""
    rt, everyone, shape = go_times(rng, (people, 4 * stops), **go), np.arange(people), (people, stops)
    ssd = np.full_like(rt, np.nan)
    places = np.sort(rng.random(rt.shape).argsort(axis=1)[:, :stops], axis=1)
    stopping = rng.normal(SSRT - stop_tau, 0.02, shape) + rng.exponential(stop_tau, shape)
    stopping[rng.random(shape) < trigger_failure] = np.inf
    count = 0 if fixed is None else round(fixed_share * stops)
    planned = np.resize(fixed, (people, count)) if count else np.empty((people, 0))
    planned = rng.permuted(planned, axis=1) + rng.uniform(-jitter, jitter, planned.shape)
    current = np.full((people, tracks), start)
    for stop, place in enumerate(places.T):
        track = rng.integers(tracks, size=people)
        delay = ssd[everyone, place] = planned[:, stop] if stop < count else current[everyone, track]
        failed = rt[everyone, place] < delay + stopping[:, stop]
        rt[everyone[~failed], place[~failed]] = np.inf
        if stop >= count:
            current[everyone, track] = np.maximum(delay + np.where(failed, -0.05, 0.05), 0).round(3)
    return pd.DataFrame({"rt": np.where(np.isinf(rt), np.nan, rt).ravel(), "ssd": ssd.ravel()})


def scores(fits):
    usable = [fit for fit in fits if fit.status == "ok"]
    value, lower, upper = np.array([fit.estimates["ssrt"][:3] for fit in usable]).T
    return {
        "bias": 1000 * (value.mean() - SSRT),
        "mcse": 1000 * value.std() / np.sqrt(len(value)),
        "coverage": np.mean((lower <= SSRT) & (upper >= SSRT)),
        "centred": np.mean((lower <= value.mean()) & (upper >= value.mean())),
        "width": 1000 * np.mean(upper - lower),
        "pooled": np.mean([not any("not pooled" in note for note in fit.notes) for fit in usable]),
        "failed": len(fits) - len(usable),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2)
    options, rows = parser.parse_args(), {}
    rng = np.random.default_rng(options.seed)
    for case, settings in CASES.items():
        for stops in STOP_TRIALS:
            trials = simulate(rng, options.people, stops, **settings)
            for name, estimator in ESTIMATORS.items():
                fits = estimator.fit_each(trials, range(0, len(trials) + 1, 4 * stops))
                rows[name, case, stops] = scores(fits)
    table = pd.DataFrame(rows.values(), index=pd.MultiIndex.from_tuples(rows))
    for name in ESTIMATORS:
        wide = table.loc[name].unstack(sort=False).to_string(float_format="{:.3f}".format)
        print(f"\n{name}, by the number of stop trials; times in ms\n{wide}")
    unbiased = [
        "fixed" in CASES[case] and not CASES[case].keys() & {"stop_tau", "trigger_failure"}
        for _, case, _ in table.index
    ]
    missed = table[(table["centred"] < 0.92) | (table["bias"].abs() > 7) & np.array(unbiased)]
    print(f"\nMissed:\n{missed.round(3).to_string()}" if len(missed) else "\nAll hold.")
    return int(len(missed) > 0)


if __name__ == "__main__":
    sys.exit(main())
