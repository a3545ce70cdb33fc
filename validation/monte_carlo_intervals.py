"""How often a default population study's 95% Monte Carlo intervals hold the true bias, RMSE and correlation.

    python validation/monte_carlo_intervals.py [--seeds 200] [--workers N]

The true values are taken with NumPy from all the seeds' people together, so their error is a fourteenth of
one study's. The exit status is 1 if a share lies outside 92 to 98%.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from scipy import stats

import racesim as rs

REPLICATIONS = (10, 100)
race = rs.Race(
    go=rs.Wald(drift=rs.by("match", values={True: 3.5, False: 1.0}), threshold=1.6, t0=0.2),
    stop=rs.ExGaussian(mu=0.18, sigma=0.03, tau=0.04),
)
people = rs.Population(
    model=race, people=20, parameters={"stop.mu": stats.norm(0.2, 0.03), "trigger_failure": stats.beta(1, 9)}
)
design = rs.Design(trials=200, stop_share=0.25, ssd=rs.Staircase(start=0.3, step=0.05))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    parts = {"generator": people, "design": design, "estimators": {"integration": rs.IntegrationSSRT()}}
    summaries = []
    pairs = []
    for seed in range(1, options.seeds + 1):
        for replications in REPLICATIONS:
            study = rs.Study(**parts, replications=replications, seed=seed)
            results = study.run(workers=options.workers, progress=False)
            summary = results.summary(metrics=["bias", "rmse", "correlation"])
            summaries.append(summary.assign(replications=replications))
        pairs.append(results.estimates().query("status == 'ok'")[["truth", "estimate"]].to_numpy())
    truth, estimate = np.concatenate(pairs).T
    true = {
        "bias": np.mean(estimate - truth),
        "rmse": np.sqrt(np.mean((estimate - truth) ** 2)),
        "correlation": np.corrcoef(truth, estimate)[0, 1],
    }
    rows = pd.concat(summaries, ignore_index=True)
    rows["true"] = rows["metric"].map(true)
    rows["held"] = rows["true"].between(rows["lower"], rows["upper"])
    table = rows.groupby(["replications", "metric"]).agg(
        true=("true", "first"),
        held=("held", "mean"),
        mean_mcse=("mcse", "mean"),
        sd_over_seeds=("value", "std"),
    )
    error = np.sqrt(0.95 * 0.05 / options.seeds)
    print(f"{table.round(4).to_string()}\nEach share has a Monte Carlo error of {error:.3f}.")
    return int(not table["held"].between(0.92, 0.98).all())


if __name__ == "__main__":
    sys.exit(main())
