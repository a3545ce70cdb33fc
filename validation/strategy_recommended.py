"""rs.HMM and rs.HierarchicalHMM against their targets. The exit status is 1 if one is missed.

    python validation/strategy_recommended.py [cells] [experiment1] [pooling] [payoff] [--data DIR]

The simulations are the scenarios strategy_estimators and strategy_pooling. The real data are those of Miletić
and Van Maanen (2019) and of Dutilh, Wagenmakers, Visser and van der Maas (2011).
"""

import argparse
import math
import operator
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import racesim as rs
from racesim.study import load_study

DATA = Path(__file__).parents[2] / "shared" / "data" / "tidy"
FILES = {"experiment1": "miletic2019.csv", "payoff": "dutilh2011.csv"}
RELATIONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
# The most points below the ceiling, and the least percent of people with the true number of states.
EASY, HARD = (0.7, 95), (2.5, 85)
CELLS = {
    **dict.fromkeys(
        ["baseline", "Simulation 2", "Simulation 3", "1% outliers", "ex-Gaussian", "gamma"], EASY
    ),
    **dict.fromkeys(["100 trials", "difference 0.15 s"], HARD),
    "one state": (None, 97),
}


def row(figure, value, error=math.nan, relation="", target=math.nan):
    verdict = "" if not relation else "met" if RELATIONS[relation](value, target) else "MISSED"
    return {
        "figure": figure,
        "value": value,
        "mcse": error,
        "target": relation and f"{relation} {target:.3g}",
        "": verdict,
    }


def percents(study, column, workers):
    results = study.run(workers=workers, progress=False)
    print(f"{len(results.failures())} fits failed or did not converge. Those with estimates are included.")
    summary = results.summary(failures="include").set_index([column, "estimator", "target", "metric"])
    return 100 * summary[["value", "mcse"]].sort_index()


def cells(arguments):
    study = load_study("strategy_estimators")
    alone = study.replace(estimators={"hmm": study.estimators["hmm"]}, replications=arguments.people)
    found = percents(alone, "level", arguments.workers)
    for cell, (points, people) in CELLS.items():
        if points:
            yield row(
                f"{cell}: points below the ceiling",
                *found.loc[cell, "hmm", "state", "below_ceiling"],
                "<=",
                points,
            )
        yield row(
            f"{cell}: % with the true number", *found.loc[cell, "hmm", "states", "chose_true"], ">=", people
        )


def experiment1(arguments):
    data = pd.read_csv(arguments.data / FILES["experiment1"])
    people = dict(list(data.groupby("participant")))
    truth = {name: 1 + (trials.condition == "long_deadline") for name, trials in people.items()}

    def right(fits):
        return [np.mean(fits[name].states == truth[name]) for name in people]

    rng = np.random.default_rng(1)
    choosing, told = (
        {name: rs.HMM(states=k).fit(people[name], rng) for name in people} for k in ((1, 2, 3, 4), 2)
    )
    yield row("% right, choosing the number of states", 100 * np.mean(right(choosing)), math.nan, ">=", 89.5)
    yield row(
        "  the same over all rows", 100 * np.average(right(choosing), weights=list(map(len, truth.values())))
    )
    two = np.mean([fit.estimates["states"].value == 2 for fit in choosing.values()])
    yield row("% of people with two states", 100 * two, math.nan, ">=", 85)
    yield row("% right, told of two states", 100 * np.mean(right(told)), math.nan, ">=", 89.5)
    yield row("% right, hierarchical", 100 * np.mean(right(rs.HierarchicalHMM().fit(data, rng).people)))


def pooling(arguments):
    study = load_study("strategy_pooling")
    found, (separate, pooled, full) = percents(study, "data", arguments.workers), study.estimators
    for data, worse, better, share in [
        ("pace differs", separate, pooled, 0.5),
        ("items differ too", pooled, full, 1),
        ("payoff matters too", pooled, full, 1),
    ]:
        before, after = (found.loc[data, name, "state", "below_ceiling"] for name in (worse, better))
        yield row(f"{data}: points below the ceiling, {worse}", *before)
        yield row(f"{data}: points below the ceiling, {better}", *after, "<", share * before.value)
    for switch in ("from=1,to=2", "from=2,to=1"):
        coverage = found.loc["payoff matters too", full, f"slope.payoff[{switch}]", "coverage"]
        yield row(f"% of people's slopes [{switch}] covered", *coverage, ">=", 90)


def payoff(arguments):
    data = pd.read_csv(arguments.data / FILES["payoff"])
    fit = rs.HierarchicalHMM(covariates="payoff").fit(data, 1)
    found = fit.population.estimates
    for name, trials in data.groupby("participant"):
        data.loc[trials.index, "fast"] = fit.people[name].state_probabilities[:, 0]
    for state in (1, 2):
        yield row(f"state {state}: mean RT, s", found[f"rt.mean[state={state}]"].value)
        yield row(f"state {state}: % correct", 100 * found[f"correct[state={state}]"].value)
    yield row(
        "state 1: points from chance", abs(100 * found["correct[state=1]"].value - 50), math.nan, "<=", 5
    )
    yield row(
        "payoff's slope on leaving state 1, lower limit",
        found["slope.payoff[from=1,to=2]"].lower,
        math.nan,
        ">",
        0,
    )
    before = 100
    for payoffs, share in (100 * data.groupby(pd.qcut(data.payoff, 4), observed=True).fast.mean()).items():
        yield row(f"% in state 1 at payoffs {payoffs}", share, math.nan, "<", before)
        before = share


def main():
    parts = {part.__name__: part for part in (cells, experiment1, pooling, payoff)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--people", type=int, default=400, help="simulated people a cell")
    parser.add_argument("--workers", type=int)
    parser.add_argument(
        "--data", type=Path, default=DATA, help=f"the folder of {' and '.join(FILES.values())}"
    )
    arguments = parser.parse_args()
    missed = False
    for name in arguments.parts or parts:
        absent = name in FILES and not (arguments.data / FILES[name]).is_file()
        if name not in parts or (absent and arguments.parts):
            parser.error(
                f"{FILES[name]} is not in {arguments.data}" if absent else f"there is no part {name!r}"
            )
        print(f"\n== {name}")
        if absent:
            print(f"Skipped: {FILES[name]} is not in {arguments.data}. Name its folder with --data.")
            continue
        table = pd.DataFrame(parts[name](arguments))
        print(table.to_string(index=False, float_format="{:.2f}".format, na_rep=""))
        missed |= (table[""] == "MISSED").any()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
