"""The planner against the t test's closed form, and its recommendation against a fresh simulation.

Run: python validation/planner.py. It exits with 1 if they part.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import racesim as rs
from racesim.parameters import with_changes
from racesim.study.user_files import load_object, locate_study

EXPERIMENTS = 400


def mean_log_rt(data: pd.DataFrame) -> dict[str, float]:
    return {"go.mu": np.log(data["rt"].to_numpy()).mean()}


def closed_form() -> bool:
    """The mean log RT of lognormal RTs is exactly normal, so its power is a noncentral F probability."""
    between, within, effect = 0.1, 0.4, 0.07
    person = rs.Race(go=rs.LogNormal(mu=-1, sigma=within))
    plan = rs.Planner(
        generator=rs.Population(model=person, people=1, parameters={"go.mu": stats.norm(-1, between)}),
        design=rs.Design(trials=10),
        estimator=mean_log_rt,
        target="go.mu",
        goals=rs.GroupDifference({"go.mu": effect}),
        trials=[10, 100],
        people=[10, 20, 40, 80],
        simulations=5000,
    ).run(progress=False)
    rows = plan.table.query("metric == 'power'")[["trials", "people", "value", "mcse"]].astype(float)
    noncentrality = effect**2 * rows["people"] / (2 * (between**2 + within**2 / rows["trials"]))
    freedom = 2 * rows["people"] - 2
    rows["closed form"] = stats.ncf.sf(stats.f.isf(0.05, 1, freedom), 1, freedom, noncentrality)
    print(rs.to_markdown(rows))
    return bool((abs(rows["value"] - rows["closed form"]) < 3 * rows["mcse"]).all())


def fresh_simulation() -> bool:
    """Whole experiments in the recommended design, through a Study and SciPy's own t test."""
    planner = load_object(f"{locate_study('plan_stop_trials')[0]}:planner")
    plan = planner.run(progress=False)
    print(plan, end="\n\n")
    rmse, reliability, difference = planner.goals
    controls = with_changes(planner.generator, {"people": plan.people})
    usual = controls.parameters["stop.mu"]
    slower = usual.dist(*usual.args, **usual.kwds | {"loc": usual.kwds["loc"] + difference.effect["stop.mu"]})
    patients = with_changes(controls, {"parameters": {**controls.parameters, "stop.mu": slower}})
    retested = with_changes(controls, {"people": 4000, "redraw": False})

    def estimates(generator: rs.Population, replications: int, seed: int) -> tuple[rs.Results, np.ndarray]:
        arguments = {
            "generator": generator,
            "design": plan.design,
            "replications": replications,
            "seed": seed,
        }
        results = rs.Study(estimators={"e": planner.estimator}, **arguments).run(progress=False)
        wide = results.tables.estimates.pivot(index="replication", columns="participant", values="estimate")
        return results, wide.to_numpy()

    (results, first), (_, second) = (
        estimates(controls, EXPERIMENTS, 101),
        estimates(patients, EXPERIMENTS, 102),
    )
    tests = stats.ttest_ind(first, second, axis=1, equal_var=False, nan_policy="omit")
    power, error = np.mean(tests.pvalue < difference.alpha), results.summary(metrics="rmse").iloc[0]
    r = pd.DataFrame(estimates(retested, 2, 103)[1].T).corr().iloc[0, 1]
    table = pd.DataFrame(
        [
            (rmse.describe(), error["value"], error["mcse"]),
            (reliability.describe(), r, (1 - r**2) / np.sqrt(retested.people)),
            (difference.describe(), power, np.sqrt(power * (1 - power) / EXPERIMENTS)),
        ],
        columns=["goal, in a fresh simulation", "value", "mcse"],
    )
    print(rs.to_markdown(table))
    return error["value"] <= rmse.limit and r >= reliability.reliability and power >= difference.power


if __name__ == "__main__":
    agreed = [closed_form(), fresh_simulation()]
    print("They agree." if all(agreed) else "They part.")
    sys.exit(not all(agreed))
