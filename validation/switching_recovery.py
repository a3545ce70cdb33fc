"""Fit the published data of Kucharský et al. (2021), and fail where the results fall short of the paper's.

    python validation/switching_recovery.py FOLDER [recovery] [dutilh]

FOLDER holds `kucharsky2021/`, the authors' 1,000 simulated data sets with their truths, and
`tidy/dutilh2011.csv`. "recovery" sets each correlation beside the paper's and tests the ranks of the truths.
"dutilh" fits a guessing and a controlled state whose transitions follow the payoff, alone and together.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import racesim as rs

SCENARIO = rs.load_study("switching_lba")
BAYES = SCENARIO.estimators["bayes"]
# Each target, with its column among the truths and the paper's correlation.
PAPER = {
    "drift_controlled": ("drift_controlled", 0.77),
    "drift_guessing": ("drift_guessing", 0.89),
    "drift_sd": ("drift_sd", 0.79),
    "states.controlled.threshold": ("threshold_controlled", 0.87),
    "states.guessing.threshold": ("threshold_guessing", 0.84),
    "t0": ("t0", 0.99),
    "first.controlled": ("first_controlled", 0.22),
    "stay.controlled": ("stay_controlled", 0.81),
    "stay.guessing": ("stay_guessing", 0.79),
}


class Published:
    """A generator that gives the published data sets as the people of one sample."""

    def __init__(self, folder):
        self.folder = folder

    def simulate(self, design, rng):
        trials = pd.read_csv(self.folder / "trials.csv.gz").drop(columns="true_state").groupby("participant")
        people = {
            row["participant"]: rs.Simulation(
                trials=trials.get_group(row["participant"]).reset_index(drop=True),
                truth=rs.Truth(values={name: row[column] for name, (column, _) in PAPER.items()}),
            )
            for row in pd.read_csv(self.folder / "truths.csv").to_dict("records")
        }
        return rs.SampleSimulation(people=people, truth=rs.Truth())


def recovery(folder):
    generator = Published(folder / "kucharsky2021")
    study = rs.Study(generator=generator, design=SCENARIO.design, estimators={"bayes": BAYES}, replications=1)
    began = time.process_time()
    tables = study.run(workers=1).tables
    estimates = tables.estimates
    print(f"{time.process_time() - began:.0f} s of CPU time")

    at_truth = estimates.query("target == 'log_likelihood'")
    at_truth = at_truth["truth"].to_numpy()[np.argsort(at_truth["participant"].astype(int).to_numpy())]
    gap = np.abs(at_truth - pd.read_csv(generator.folder / "truths.csv")["loglik"]).max()
    converged = (estimates.groupby("participant", observed=True)["status"].first() == "ok").mean()
    print(f"log-likelihoods differ by {gap:.1g} at most; {converged:.1%} of the fits converged")

    # Each data set is a replication of its own.
    usable = estimates.query("status == 'ok'")
    apart = estimates.assign(replication=estimates["participant"].astype(int), participant="1")
    verdicts = rs.calibration(rs.StudyTables(estimates=apart))
    rows = {}
    for target, (_, paper) in PAPER.items():
        own = usable[usable["target"] == target]
        r = own["estimate"].corr(own["truth"])
        coverage = own["truth"].between(own["lower"], own["upper"]).mean()
        rows[target] = {"paper": paper, "r": r, "mcse": (1 - r**2) / len(own) ** 0.5, "coverage": coverage}
    table = pd.DataFrame(rows).T
    print(table.round(3), verdicts, sep="\n")
    return (
        gap < 1e-5
        and converged >= 0.97
        and (table["r"] >= table["paper"] - 0.02).all()
        and (verdicts["verdict"] == "passes").all()
    )


def dutilh(folder):
    trials = pd.read_csv(folder / "tidy/dutilh2011.csv")
    trials["payoff"] = (trials["payoff"] - 12) / 6
    model = rs.with_changes(BAYES.model, {"covariates": {"payoff": {"controlled": 0.0}}, "first": None})
    priors = {name: prior for name, prior in BAYES.priors.items() if name != "first.controlled"}
    priors |= {"drift_sd": (0.05, 0.6), "covariates.payoff.controlled": (-4, 4)}
    priors |= {
        f"states.{name}.threshold": own
        for name, own in [("controlled", (0.1, 0.8)), ("guessing", (0.01, 0.3))]
    }
    passed = True
    for estimator in (rs.Bayes(model, priors=priors), rs.HierarchicalBayes(model, priors=priors)):
        began = time.process_time()
        estimates = rs.fit_trials(trials, estimator, workers=1).estimates
        people = estimates.dropna(subset="participant")
        print(f"{type(estimator).__name__}: {time.process_time() - began:.0f} s of CPU time")
        print(people.pivot(index="participant", columns="target", values="estimate").T.round(2).to_string())
        print(people.groupby("participant", observed=True)["status"].first().value_counts())
        print(estimates[estimates["target"].str.startswith("mean(")].round(3).iloc[:, 1:5].to_string())
        passed &= (estimates["status"] == "ok").all()
    return passed


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    parts = {"recovery": recovery, "dutilh": dutilh}
    outcomes = [parts[name](Path(sys.argv[1])) for name in sys.argv[2:] or parts]
    sys.exit(not all(outcomes))
