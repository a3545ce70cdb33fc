"""Coverage of hierarchical fits, with standard errors clustered by sample. It exits with 1 on a miss.

    python validation/hierarchical_coverage.py prior|scenario|entangled [FOLDER [WORKERS]]

`prior` fits 50 samples from a realistic prior under that prior, and `scenario` runs rdex_hierarchical.
`entangled` has people whose parameters go together in more ways than the hierarchy allows for.
With a folder, it can resume.
"""

import sys

import attrs
import numpy as np
import pandas as pd

import racesim as rs
from racesim.study import load_study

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
    # A drift or a threshold varies by five scales: its own, and those of four shared effects.
    scales={
        "go.drift": 0.15,
        "go.threshold": 0.1,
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
    parts = rows["target"].astype(str).str.extract(r"^(?:(\w+)\()?([^\[) ]+)")
    families = parts[1].where(~parts[1].str.startswith(CONTRASTS), "contrasts")
    kinds = dict.fromkeys(("mean", "sd", "location", "scale", "shared", "slope"), "population")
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


def entangled_people(count=18):
    """A trait runs through all the go parameters, another through stopping, and effects differ in size."""
    rng, group = np.random.default_rng(1), SCENARIO.generator.model.parameters(SCENARIO.design)
    going, stopping = rng.standard_normal((2, count))

    def factor(trait, correlation, spread):
        return np.exp(
            spread * (correlation * trait + np.sqrt(1 - correlation**2) * rng.standard_normal(count))
        )

    people = {"go.t0": 0.2 * factor(going, -0.7, 0.3), "stop.mu": 0.18 * factor(going, 0.4, 0.15)}
    for name, typical in {"stop.sigma": 0.03, "stop.tau": 0.08, "trigger_failure": 0.06}.items():
        people[name] = typical * factor(stopping, 0.7, 0.4)
    for part in (("go.threshold",), ("go.drift", "match=True"), ("go.drift", "match=False")):
        cells = {name: value for name, value in group.items() if all(piece in name for piece in part)}
        mean, level, effect = np.mean([*cells.values()]), factor(going, 0.7, 0.2), factor(going, 0.5, 0.4)
        for name, value in cells.items():
            people[name] = mean * level * (value / mean) ** effect * rng.lognormal(0, 0.03, count)
    return rs.Population(model=SCENARIO.generator.model, table=pd.DataFrame(people))


def when_entangled(folder=None, workers=None):
    estimators = {name: SCENARIO.estimators[name] for name in ("hierarchical", "individual")}
    study = attrs.evolve(SCENARIO, generator=entangled_people(), estimators=estimators)
    return at_the_scenario(folder, workers, study)


def at_the_scenario(folder=None, workers=None, study=SCENARIO):
    rows = scored(study, folder, workers)
    tables = {name: coverage(own) for name, own in rows.groupby("estimator", observed=True)}
    print(pd.concat(tables, axis=1).round(3).to_string())
    people = rows[rows["level"] == "people"].assign(square=lambda own: (own["estimate"] - own["truth"]) ** 2)
    squares = people.pivot_table("square", ["family", "replication"], "estimator", observed=True)
    rmse = np.sqrt(squares.groupby("family").mean())
    errors = squares.groupby("family").sem() / (2 * rmse)
    print(pd.concat({"rmse": rmse, "se": errors}, axis=1).round(4).to_string())
    gains = squares.loc["ssrt", "individual"] - squares.loc["ssrt", "hierarchical"]
    gain, error = (
        np.array([gains.mean(), gains.sem()]) / rmse.loc["ssrt", ["individual", "hierarchical"]].sum()
    )
    print(f"In the same samples, the hierarchy lowers the RMSE of ssrt by {gain:.5f} ± {error:.5f} s.")
    is_covered = (tables["hierarchical"].loc["people", "coverage"] >= 0.9).all()
    return is_covered and gain > 0


if __name__ == "__main__":
    checks = {"prior": under_the_prior, "scenario": at_the_scenario, "entangled": when_entangled}
    sys.exit(not checks[sys.argv[1]](*sys.argv[2:3], *map(int, sys.argv[3:])))
