"""Coverage of hierarchical fits, with standard errors clustered by sample. It exits with 1 on a miss.

    python validation/hierarchical_coverage.py prior|scenario [FOLDER [WORKERS]]

`prior` fits 50 samples from a realistic prior under that prior, and `scenario` runs rdex_hierarchical.
With a folder, it can resume.
"""

import sys

import attrs
import numpy as np
import pandas as pd

import racesim as rs
from racesim.study.loading import load_study

SCENARIO = load_study("rdex_hierarchical")
CONTRASTS = ("easy_minus_hard", "uncued_minus_cued")
REALISTIC = attrs.evolve(
    SCENARIO.estimators["hierarchical"],
    threads=1,
    priors={
        "go.drift[match=True]": (2.3, 4.0),
        "go.drift[match=False]": (0.5, 2.0),
        "go.threshold": (1.4, 2.2),
        "go.t0": (0.12, 0.3),
        "stop.mu": (0.15, 0.25),
        "stop.sigma": (0.02, 0.07),
        "stop.tau": (0.02, 0.09),
        "trigger_failure": (0.01, 0.15),
        "go_failure": (0.002, 0.04),
    },
    scales={
        "go.drift": 0.3,
        "go.threshold": 0.2,
        "go.t0": 0.04,
        "stop.mu": 0.03,
        "stop.sigma": 0.015,
        "stop.tau": 0.02,
        "trigger_failure": 0.4,
        "go_failure": 0.4,
    },
)


def scored(study, folder, workers):
    """Every fit counts, converged or not."""
    rows = study.run(folder, workers=workers).tables.estimates.dropna(subset="truth")
    fits = rows.drop_duplicates(["estimator", "replication", "participant"])
    print(fits.groupby(["estimator", "status"], observed=True).size().to_string(), "\n")
    rows = rows.dropna(subset="lower")
    parts = rows["target"].astype(str).str.extract(r"^(?:(\w+)\()?([^\[)]+)")
    families = parts[1].where(~parts[1].str.startswith(CONTRASTS), "contrasts")
    kinds = {"mean": "population", "sd": "population", "location": "population", "scale": "population"}
    covered = (rows["lower"] <= rows["truth"]) & (rows["truth"] <= rows["upper"])
    return rows.assign(level=parts[0].fillna("people").replace(kinds), family=families, covered=covered)


def coverage(rows):
    """No sample can have less error than independent intervals would, which a few without a miss suggest."""
    samples = rows.groupby(["level", "family", "replication"])["covered"].agg(["mean", "size"])
    groups = samples.groupby(["level", "family"])
    independent = np.sqrt(0.95 * 0.05 / groups["size"].sum())
    table = pd.DataFrame(
        {"coverage": groups["mean"].mean(), "se": np.fmax(groups["mean"].sem(), independent)}
    )
    return table.assign(z=(table["coverage"] - 0.95) / table["se"])


def under_the_prior(folder=None, workers=None):
    design = attrs.evolve(SCENARIO.design, trials=320, blocks=4)
    study = rs.Study(
        generator=REALISTIC.prior_population(design, people=10),
        design=design,
        estimators={"hierarchical": REALISTIC},
        replications=50,
        seed=1,
    )
    table = coverage(scored(study, folder, workers))
    print(table.round(3).to_string())
    return (table["z"].abs() <= 3).all()


def at_the_scenario(folder=None, workers=None):
    rows = scored(SCENARIO, folder, workers)
    tables = {name: coverage(own) for name, own in rows.groupby("estimator", observed=True)}
    print(pd.concat(tables, axis=1).round(3).to_string())
    people = rows[rows["level"] == "people"].assign(square=lambda own: (own["estimate"] - own["truth"]) ** 2)
    squares = people.pivot_table("square", ["family", "replication"], "estimator", observed=True)
    rmse = np.sqrt(squares.groupby("family").mean())
    errors = squares.groupby("family").sem() / (2 * rmse)
    print(pd.concat({"rmse": rmse, "se": errors}, axis=1).round(4).to_string())
    is_covered = (tables["hierarchical"].loc["people", "coverage"].drop("contrasts") >= 0.9).all()
    return is_covered and rmse.loc["ssrt", "hierarchical"] < rmse.loc["ssrt", "individual"]


if __name__ == "__main__":
    sys.exit(
        not {"prior": under_the_prior, "scenario": at_the_scenario}[sys.argv[1]](
            *sys.argv[2:3], *map(int, sys.argv[3:])
        )
    )
