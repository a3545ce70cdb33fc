"""Default fits of people who drift and lapse, from a simulator that shares no code with racesim.

    python validation/real_people.py [CASE...] [--people 100] [--seed 1] [--workers N]

Each case is fitted by the default and by the plain model. A case with a target fails if the default covers
t0, a drift or the SSRT for under 88% of its people. "steady" also fails if the default's RMSE of the SSRT is
over 10% above the plain model's.
"""

import argparse
import sys

import numpy as np
import pandas as pd

import racesim as rs

TRIALS, LEAST_COVERAGE = 900, 0.88
DRIFTS, THRESHOLD, T0, STOP, TRIGGER_FAILURE = (3.8, 1.0), 1.6, 0.2, (0.18, 0.03, 0.04), 0.05
SHOWN = ["go.t0", "go.drift[match=True]", "go.drift[match=False]", "go.drift", "ssrt"]


def autoregressive(sd, persistence, rng):
    z = [rng.normal()]
    for _ in range(TRIALS - 1):
        z.append(persistence * z[-1] + np.sqrt(1 - persistence**2) * rng.normal())
    return sd * np.array(z)


def one_over_f(sd, rng):
    frequencies = np.fft.rfftfreq(TRIALS)[1:]
    spectrum = (rng.normal(size=len(frequencies)) + 1j * rng.normal(size=len(frequencies))) / frequencies**0.5
    z = np.fft.irfft(np.r_[0, spectrum], TRIALS)
    return sd * z / z.std()


# What each case does to a session: to the log threshold, to the log drifts, and the share of late responses.
CASES = {
    "steady": lambda rng: {},
    "mild": lambda rng: {"threshold": autoregressive(0.16, 0.97, rng)},
    "medium": lambda rng: {"threshold": autoregressive(0.24, 0.98, rng)},
    "strong": lambda rng: {"threshold": autoregressive(0.36, 0.99, rng)},
    "late": lambda rng: {"late": 0.02},
    "late diffusion": None,
    "1/f": lambda rng: {"threshold": one_over_f(0.2, rng)},
    "ramp": lambda rng: {"threshold": np.linspace(-0.3, 0.3, TRIALS)},
    "in the drift rate": lambda rng: {"drift": autoregressive(0.2, 0.97, rng)},
}
WITHOUT_TARGET = {"1/f", "ramp", "in the drift rate"}


class Person:
    """A generator of one case."""

    def __init__(self, case):
        self.case = case

    def simulate(self, design, rng):
        if self.case == "late diffusion":
            return self.diffusion(rng)
        changes = CASES[self.case](rng)
        threshold = THRESHOLD * np.exp(changes.get("threshold", np.zeros(TRIALS)))
        pace = np.exp(changes.get("drift", 0))
        right, wrong = (T0 + rng.wald(threshold / (drift * pace), threshold**2) for drift in DRIFTS)
        rt = np.minimum(right, wrong)
        rt += (rng.random(TRIALS) < changes.get("late", 0)) * rng.uniform(0.5, 1.5, TRIALS)
        ssd, delay = np.full(TRIALS, np.nan), 0.2
        for trial in np.sort(rng.choice(TRIALS, TRIALS // 4, replace=False)):
            ssd[trial] = delay
            stopping = rng.normal(*STOP[:2]) + rng.exponential(STOP[2])
            if rng.random() > TRIGGER_FAILURE and delay + stopping < rt[trial]:
                rt[trial] = np.nan
            delay = round(delay + 0.05 if np.isnan(rt[trial]) else max(delay - 0.05, 0), 2)
        trials = pd.DataFrame(
            {"correct": np.where(np.isnan(rt), np.nan, right < wrong), "rt": rt, "ssd": ssd}
        )
        truth = {"go.t0": T0, SHOWN[1]: DRIFTS[0], SHOWN[2]: DRIFTS[1], "ssrt": STOP[0] + STOP[2]}
        return rs.Simulation(trials=trials, truth=rs.Truth(values=truth))

    def diffusion(self, rng, drift=2.0, boundary=1.2, t0=0.3, step=0.0005, trials=400):
        """Euler steps, between boundaries that are moved in by the mean overshoot."""
        position, rt = np.zeros(trials), np.full(trials, t0 - step / 2)
        while (going := np.abs(position) < boundary / 2 - 0.5826 * step**0.5).any():
            position[going] += rng.normal(drift * step, step**0.5, going.sum())
            rt[going] += step
        rt = np.where(rng.random(trials) < 0.04, rng.uniform(1.5, 4, trials), rt)
        table = pd.DataFrame({"correct": (position > 0) * 1.0, "rt": rt + rng.uniform(0, step, trials)})
        return rs.Simulation(trials=table, truth=rs.Truth(values={"go.drift": drift, "go.t0": t0}))


def estimators(case):
    if case == "late diffusion":
        ddm = rs.DDM(drift=1.0, boundary=1.0, t0=0.2)
        return {"default": rs.Bayes(ddm), "plain": rs.Bayes(ddm, likelihood="censored")}
    return {"default": rs.rdex(), "plain": rs.rdex(wandering=False, likelihood="censored")}


def passes(case, options):
    study = rs.Study(
        generator=Person(case),
        design=rs.Design(trials=TRIALS),
        estimators=estimators(case),
        replications=options.people,
        seed=options.seed,
    )
    results = study.run(workers=options.workers, progress=False)
    table = results.summary(
        metrics=["coverage", "bias", "rmse"], targets=SHOWN[:3] + SHOWN[4:] if CASES[case] else SHOWN[::3]
    )
    table["shown"] = [
        f"{value:.4f} ± {error:.4f}" for value, error in zip(table["value"], table["mcse"], strict=True)
    ]
    print(f"\n{case}; failed fits: {table.groupby('estimator', observed=True)['failed'].max().to_dict()}")
    print(
        table.pivot(index=["estimator", "target"], columns="metric", values="shown").to_string(), flush=True
    )
    values = table.set_index(["estimator", "metric", "target"])["value"].sort_index()
    is_precise = (
        case != "steady" or values["default", "rmse", "ssrt"] <= 1.1 * values["plain", "rmse", "ssrt"]
    )
    return case in WITHOUT_TARGET or (is_precise and values["default", "coverage"].min() >= LEAST_COVERAGE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--people", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    missed = [case for case in given.cases or CASES if not passes(case, given)]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
