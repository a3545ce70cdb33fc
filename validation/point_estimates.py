"""`MaximumLikelihood` and `PosteriorMode` must find their optimum, and their 95% intervals must cover.

Run: python validation/point_estimates.py [REPLICATIONS]. It exits with 1 if a coverage is under 0.90 by more
than two Monte Carlo errors, or if five times the starts move over 5% of the fits by more than 10 ms.
A failed fit does not cover.
"""

import math
import sys

import numpy as np
import pandas as pd

import racesim as rs

LEAST_COVERAGE, MOST_MOVED = 0.90, 0.05
# One data set in this many is fitted again with more starts.
REFITTED = 4


def by_match(right: float, wrong: float):
    return rs.by("match", values={True: right, False: wrong})


WALDS = rs.Wald(drift=by_match(3.5, 1.0), threshold=1.6, t0=0.2)
STOP_TASK = rs.Design(
    factors={"stimulus": ["left", "right"]}, trials=600, stop_share=0.25, ssd=rs.Staircase()
)
CHOICE_TASK = rs.Design(factors={"stimulus": ["left", "right"]}, trials=200)
RACES = {
    "ex-Gaussian stop runner": rs.Race(
        go=WALDS, stop=rs.ExGaussian(mu=0.18, sigma=0.03, tau=0.04), trigger_failure=0.05
    ),
    "Wald stop runner": rs.Race(go=WALDS, stop=rs.Wald(drift=9.0, threshold=2.0), trigger_failure=0.05),
    "Walds": rs.Race(go=WALDS),
    "LBAs": rs.Race(go=rs.LBA(drift=by_match(2.5, 1.0), threshold=0.5, start_range=0.5, t0=0.25)),
    "DDM": rs.Race(go=rs.DDM(drift=1.8, boundary=1.3, start=0.5, t0=0.3)),
}


def measure(race: rs.Race, kind: type, replications: int, seed: int) -> dict[str, float | str]:
    design, watched = (STOP_TASK, "ssrt") if race.stop else (CHOICE_TASK, "go.t0")
    covered, moved, failed = [], [], 0
    for replication in range(replications):
        rng = np.random.default_rng([seed, replication])
        simulation = race.simulate(design, rng)
        fit = kind(race).fit(simulation.trials, rng)
        table = fit.table().join(pd.Series(simulation.truth.values, name="truth"), how="inner")
        covered.append(table.truth.between(table.lower, table.upper) & (fit.status == "ok"))
        failed += fit.status != "ok"
        if replication % REFITTED == 0:
            again = kind(race, starts=20).fit(simulation.trials, rng)
            moved.append(abs(again.estimates[watched].value - fit.estimates[watched].value) > 0.01)
    coverage = pd.DataFrame(covered).mean()
    shown = {"mean coverage": coverage.mean(), "least": coverage.min(), "of": coverage.idxmin()}
    return (
        shown
        | {name: coverage.get(name, math.nan) for name in ("stop.mu", "ssrt")}
        | {"moved": np.mean(moved), "failed": failed}
    )


def main(replications: int = 300) -> bool:
    rows = {
        (name, kind.__name__): measure(race, kind, replications, seed)
        for seed, (name, race) in enumerate(RACES.items(), start=2000)
        for kind in (rs.MaximumLikelihood, rs.PosteriorMode)
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["race", "estimator"])
    print(rs.to_markdown(table))
    error = math.sqrt(LEAST_COVERAGE * (1 - LEAST_COVERAGE) / replications)
    return bool(table["least"].min() >= LEAST_COVERAGE - 2 * error and table["moved"].max() <= MOST_MOVED)


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
