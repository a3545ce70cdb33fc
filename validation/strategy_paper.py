"""Archambeau, Couto and Van Maanen (2023) beside racesim. The exit status is 1 if they part.

    python validation/strategy_paper.py [sim1] [sim2] [sim3] [experiment1] [--people N] [--data FILE]

A simulated figure parts from the paper's if they differ by more than 3.5 standard errors, counting the Monte
Carlo error of both. Experiment 1 has no such error: it is the same data, and only the optima found differ.
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import racesim as rs
from racesim.study import load_study

MOST_ERRORS = 3.5
PAPERS_PEOPLE = 100
EXPERIMENT = Path(__file__).parents[2] / "shared" / "data" / "tidy" / "miletic2019.csv"

# Percent of trials right, by manipulation, level and estimator.
ACCURACY = {
    "sim1": {
        ("baseline", "baseline"): {"binned": 93.21, "ordinal": 93.25, "gaussian": 89.31},
        ("trials", "125, 10 bins"): {"binned": 90.55, "ordinal": 90.60},
    },
    "sim2": {("baseline", "baseline"): {"binned": 95.65, "gaussian": 94.15}},
    "sim3": {("baseline", "baseline"): {"binned": 94.87, "gaussian": 93.93}},
}
# People for whom a criterion chose 1, 2, 3 and 4 states. None: the paper's text does not say.
CHOICES = {
    "sim1": {
        "bic": {"binned": (12, 88, 0, 0), "ordinal": (29, 71, 0, 0), "gaussian": (0, 18, 82, 0)},
        "aic": {"binned": (0, 100, 0, 0), "ordinal": (0, 100, 0, 0), "gaussian": (0, 0, 1, 99)},
    },
    "sim2": {
        "bic": {"binned": (0, 0, 100, 0), "gaussian": (0, 0, 22, 78)},
        "aic": {"binned": (0, 0, 100, 0), "gaussian": (0, 0, 0, 100)},
    },
    "sim3": {
        "bic": {"binned": (2, 98, 0, 0), "gaussian": (0, 0, 35, 65)},
        "aic": {"binned": (0, 100, 0, 0), "gaussian": (0, 0, 0, 100)},
    },
    "experiment1": {
        "bic": {"binned": (None, 48, None, None), "gaussian": (None, None, 30, 25)},
        "aic": {"binned": (0, 16, 27, 13), "gaussian": (0, 0, 0, 56)},
    },
}
# The paper's table of the manipulations was not at hand. These are from an independent implementation.
INDEPENDENT = {
    ("RT difference", "0.15 s"): {"binned": 77.3, "gaussian": 69.8},
    ("RT difference", "0.6 s"): {"binned": 98.0, "gaussian": 98.3},
    ("SD", "x 2/3"): {"binned": 97.0, "gaussian": 96.0},
    ("SD", "x 4/3"): {"binned": 88.4, "gaussian": 84.8},
    ("skew", "x 2/3"): {"binned": 91.9, "gaussian": 91.1},
    ("skew", "x 4/3"): {"binned": 94.3, "gaussian": 88.6},
    ("fast accuracy", "0.8"): {"binned": 93.0, "gaussian": 88.6},
    ("fast accuracy", "0.6"): {"binned": 93.7, "gaussian": 90.5},
    ("trials", "125"): {"binned": 88.0, "gaussian": 88.7},
    ("trials", "1000"): {"binned": 94.2, "gaussian": 89.7},
    ("stay", "0.7"): {"binned": 89.2, "gaussian": 86.0},
    ("stay", "0.9"): {"binned": 96.8, "gaussian": 94.4},
    ("bins", "10"): {"binned": 93.3},
    ("bins", "30"): {"binned": 92.6},
    ("fast share", "0.75"): {"binned": 93.4, "gaussian": 89.4},
}
EXPERIMENT_ACCURACY = {"binned": 88.41, "gaussian": 86.36}
# An independent implementation gave 87.3 to 88.7 by seed, and was one or two people off with BIC.
EXPERIMENT_POINTS, EXPERIMENT_PEOPLE = 1.0, 3
REMARKS = {
    "sim1": "The paper's SD of 15.91 for the Gaussian model is a misprint: it is Experiment 2's, and the "
    "paper's own paired differences have an SD of 2.49. Errors here use our SD on both sides.",
    "sim2": "",
    "sim3": "The paper prints the slow state's t0 as 0.203, which gives a mean RT of 1.050 s. The 1.677 s "
    "that it reports needs 0.83, which is used here.",
    "experiment1": "The binned model's AIC counts do not reproduce, here or in an independent implementation "
    "(8, 29 and 19 people), and are shown without being judged. "
    "They hang on the optima found for 3 and 4 states.",
}


def row(figure, source, theirs, ours, allowed, error=math.nan):
    verdict = "not judged" if allowed is None else "ok" if abs(ours - theirs) <= allowed else "PARTS"
    return {"figure": figure, "source": source, "theirs": theirs, "racesim": ours, "mcse": error, "": verdict}


def simulation(name, people, workers):
    results = load_study(f"strategy_{name}").replace(replications=people).run(workers=workers, progress=False)
    summary = results.summary(failures="include")
    print(f"{len(results.failures())} fits failed or did not converge. Those with estimates are included.")
    found = summary.set_index(["manipulation", "level", "estimator", "target", "metric"]).sort_index()
    for source, table in {
        "paper": ACCURACY[name],
        "independent": INDEPENDENT if name == "sim1" else {},
    }.items():
        for condition, figures in table.items():
            for estimator, theirs in figures.items():
                ours, error = 100 * found.loc[(*condition, estimator, "state", "accuracy"), ["value", "mcse"]]
                allowed = MOST_ERRORS * error * math.sqrt(1 + people / PAPERS_PEOPLE)
                label = f"% right, {estimator}, {' '.join(dict.fromkeys(condition))}"
                yield row(label, source, theirs, ours, allowed, error)
    for criterion, estimator, states, theirs in choices(name):
        at = ("number of states", "1 to 4", estimator, f"states_{criterion}", f"chose_{states}")
        ours, error = 100 * found.loc[at, ["value", "mcse"]]
        pooled = (ours * people + theirs * PAPERS_PEOPLE) / (people + PAPERS_PEOPLE)
        allowed = MOST_ERRORS * math.sqrt(pooled * (100 - pooled) * (1 / people + 1 / PAPERS_PEOPLE))
        if theirs or ours:
            yield row(
                f"% with {states} by {criterion.upper()}, {estimator}", "paper", theirs, ours, allowed, error
            )


def experiment(path):
    """As in the paper: trials without a response are dropped, and both blocks are one sequence."""
    people = [trials for _, trials in pd.read_csv(path).dropna(subset="rt").groupby("participant")]
    estimators = {"binned": rs.BinnedHMM(bins=20, binning="paper"), "gaussian": rs.GaussianHMM()}
    rng, choosing = np.random.default_rng(1), {}
    for name, estimator in estimators.items():
        right = [
            np.mean(estimator.fit(p, rng).states == 1 + (p.condition == "long_deadline")) for p in people
        ]
        yield row(
            f"% right, {name}", "paper", EXPERIMENT_ACCURACY[name], 100 * np.mean(right), EXPERIMENT_POINTS
        )
        choosing[name] = [rs.with_changes(estimator, {"states": range(1, 5)}).fit(p, rng) for p in people]
    for criterion, name, states, theirs in choices("experiment1"):
        ours = sum(fit.estimates[f"states_{criterion}"].value == states for fit in choosing[name])
        allowed = None if (criterion, name) == ("aic", "binned") else EXPERIMENT_PEOPLE
        if theirs or ours:
            yield row(f"people with {states} by {criterion.upper()}, {name}", "paper", theirs, ours, allowed)


def choices(name):
    for criterion, estimators in CHOICES[name].items():
        for estimator, counts in estimators.items():
            for states, count in enumerate(counts, start=1):
                if count is not None:
                    yield criterion, estimator, states, count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(CHOICES)}; by default all")
    parser.add_argument("--people", type=int, default=PAPERS_PEOPLE, help="simulated people a condition")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--data", type=Path, default=EXPERIMENT, help="Experiment 1's trials")
    arguments = parser.parse_args()
    if strays := set(arguments.parts) - set(CHOICES):
        parser.error(f"there is no part {strays.pop()!r}")
    parted = False
    for name in arguments.parts or CHOICES:
        print(f"\n== {name}")
        if name != "experiment1":
            table = pd.DataFrame(simulation(name, arguments.people, arguments.workers))
        elif arguments.data.is_file():
            table = pd.DataFrame(experiment(arguments.data)).drop(columns="mcse")
        elif arguments.parts:
            parser.error(f"{arguments.data} is not there. Name the trials with --data")
        else:
            print(f"Skipped: {arguments.data} is not there. Name the trials with --data.")
            continue
        print(table.to_string(index=False, float_format="{:.2f}".format), REMARKS[name], sep="\n")
        parted |= (table[""] == "PARTS").any()
    return int(parted)


if __name__ == "__main__":
    sys.exit(main())
