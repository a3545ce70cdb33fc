"""rs.HMM and rs.HierarchicalHMM against their targets. The exit status is 1 if one is missed.

    python validation/strategy_recommended.py [PART ...] [--people N] [--data DIR]

The parts are cells, drift, families, intervals, experiment1, pooling and payoff. The simulations are the
scenarios strategy_estimators and strategy_pooling, and drift that is made here. The real data are those of
Miletić and Van Maanen (2019) and of Dutilh, Wagenmakers, Visser and van der Maas (2011).
"""

import argparse
import math
import operator
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, stats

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
TRIAL = np.arange(500)
# The recommended distribution's shape and priors were settled without these.
FAMILIES = {
    "Weibull, shape 1.2": ("weibull_min", 1.2),
    "Weibull, shape 2": ("weibull_min", 2.0),
    "log-logistic": ("fisk", 4.0),
    "inverse gamma": ("invgamma", 6.0),
    "Gumbel": ("gumbel_r",),
    "half-normal": ("halfnorm",),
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


def slow_change(trials, rng):
    """An autoregression with a correlation of 0.95 and an SD of 1."""
    return signal.lfilter([math.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=trials + 200))[200:]


def one_over_f(trials, rng):
    spectrum = np.fft.rfft(rng.normal(size=trials))[1:]
    noise = np.fft.irfft(np.r_[0, spectrum / np.sqrt(1 + np.arange(len(spectrum)))], trials)
    return noise / noise.std()


def scores(trials, rng, share=0.0, noise=slow_change):
    return math.sqrt(1 - share) * rng.normal(size=trials) + math.sqrt(share) * noise(trials, rng)


def one_strategy(rng, factor=1.0, **drift):
    rt = factor * (0.25 + 0.35 * np.exp(0.35 * scores(500, rng, **drift)))
    return pd.DataFrame({"rt": rt, "correct": 1.0 * (rng.random(500) < 0.85), "block": TRIAL // 50})


def within_states(person, rng):
    """Each state's trials in a new order, such that 20% of their normal scores' variance is slow change."""
    order, z = np.arange(len(person.trials)), scores(len(person.trials), rng, 0.2)
    for state in np.unique(person.truth.states):
        own = np.flatnonzero(person.truth.states == state)
        order[own[np.argsort(z[own])]] = own[np.argsort(person.trials.rt.to_numpy()[own])]
    return person.trials[["rt", "correct"]].iloc[order]


def stretched(person, rng):
    """All RTs times a slow change with an SD of 7%, which is 15% of the baseline's fast state's variance."""
    return person.trials.assign(rt=person.trials.rt * np.exp(0.07 * slow_change(len(person.trials), rng)))


def counted(name, sessions, states, target=90):
    fits = [rs.HMM().fit(trials, 1) for trials in sessions]
    if failed := sum(fit.status != "ok" for fit in fits):
        print(f"{name}: {failed} fits did not converge. They are included.")
    right = 100.0 * np.array([fit.estimates["states"].value == states for fit in fits])
    return row(
        f"{name}: % with the true number", right.mean(), stats.sem(right), ">=" if target else "", target
    )


def drift(arguments):
    rng, people = np.random.default_rng(2), range(1, arguments.people + 1)
    kinds = {
        "no drift": {},
        **{f"slow change, {share:.0%}": {"share": share} for share in (0.1, 0.2, 0.3)},
        **{f"1/f, {share:.0%}": {"share": share, "noise": one_over_f} for share in (0.1, 0.2, 0.3)},
        "practice": {"factor": 1 + 0.5 * np.exp(-TRIAL / 100)},
        "slow first trials": {"factor": 1 + 0.5 * np.exp(-(TRIAL % 50) / 3)},
    }
    for name, kind in kinds.items():
        yield counted(f"one strategy, {name}", (one_strategy(rng, **kind) for _ in people), 1)
    for share in (0.6, 1.0):
        sessions = (one_strategy(rng, share=share, noise=one_over_f) for _ in people)
        yield counted(f"one strategy, 1/f, {share:.0%}", sessions, 1, target=None)
    study = load_study("strategy_estimators").replace(replications=arguments.people)
    for condition, cell in study.conditions["level"].items():
        sample = [study.simulate(person, condition) for person in people]
        rng = np.random.default_rng([2, condition])
        for change in (within_states, stretched):
            name = f"{cell}, drift {change.__name__.replace('_', ' ')}"
            yield counted(name, (change(own, rng) for own in sample), sample[0].truth.values["states"])


def of_family(name, *shape):
    """The baseline's states, with their means and SDs, in a family of SciPy's."""
    mean, variance = getattr(stats, name).stats(*shape)
    states = {}
    for state, own_mean, sd, accuracy in (("fast", 0.6, 0.10, 0.7), ("slow", 0.9, 0.15, 0.9)):
        scale = float(sd / np.sqrt(variance))
        shapes = dict(zip(["shape"], shape, strict=False))
        runner = rs.SciPyRunner(name, **shapes, loc=float(own_mean - scale * mean), scale=scale)
        states[state] = rs.Choice(rt=runner, accuracy=accuracy)
    return states


def families(arguments):
    study = load_study("strategy_estimators")
    levels = {name: {"generator.states": of_family(*family)} for name, family in FAMILIES.items()}
    changes = {"estimators": {"hmm": rs.HMM()}, "sweep": rs.grid({"family": levels}), "seed": 3}
    found = percents(study.replace(**changes, replications=arguments.people), "family", arguments.workers)
    for name in FAMILIES:
        yield row(
            f"{name}: points below the ceiling", *found.loc[name, "hmm", "state", "below_ceiling"], "<=", 1
        )
        yield row(
            f"{name}: % with the true number", *found.loc[name, "hmm", "states", "chose_true"], ">=", 90
        )


def coverages(study, arguments, target):
    """Over the states and the people. The error is that among replications."""
    results = study.run(workers=arguments.workers, progress=False)
    print(f"{len(results.failures())} fits failed or did not converge. Those with estimates are included.")
    rows = results.estimates().dropna(subset="truth")
    rows = rows[rows.target.str.contains("[", regex=False) & ~rows.target.str.startswith("item")]
    covered = 100.0 * rows.truth.between(rows.lower, rows.upper)
    each = covered.groupby(
        [rows.estimator, rows.target.str.split("[").str[0], rows.replication], observed=True
    ).mean()
    for (estimator, name), own in each.groupby(level=[0, 1], observed=True):
        yield row(
            f"{estimator}: % of {name} covered",
            own.mean(),
            own.sem(),
            ">=" if estimator in target else "",
            90,
        )


def intervals(arguments):
    """The paper's estimators have no target: normal states are the wrong model, and so are coarse bins."""
    baseline = load_study("strategy_estimators").replace(sweep=None, replications=arguments.people, seed=4)
    estimators = {
        kind.__name__: kind(states=2) for kind in (rs.HMM, rs.BinnedHMM, rs.OrdinalHMM, rs.GaussianHMM)
    }
    yield from coverages(baseline.replace(estimators=estimators), arguments, ["HMM"])
    diffusions = {
        "fast": rs.DDM(drift=1.0, boundary=1.0, t0=0.25),
        "slow": rs.DDM(drift=1.5, boundary=2.0, t0=0.4),
    }
    own = {
        "generator": rs.MarkovSwitching(states=diffusions, stay=0.8),
        "estimators": {"DDM": rs.HMM(states=2, emission=diffusions["fast"])},
    }
    yield from coverages(baseline.replace(**own), arguments, ["DDM"])
    pooled = {"sweep": None, "estimators": {"HierarchicalHMM": rs.HierarchicalHMM(items=None)}, "seed": 4}
    yield from coverages(load_study("strategy_pooling").replace(**pooled), arguments, ["HierarchicalHMM"])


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
    single = [rs.HMM().fit(trials, rng) for _, trials in data.groupby(["participant", "condition"])]
    for name, fits in (("people", choosing.values()), ("single conditions", single)):
        counts = Counter(int(fit.estimates["states"].value) for fit in fits)
        yield from (row(f"{name} with {states} states", counts[states]) for states in (1, 2, 3, 4))
    yield row("% right, choosing the number of states", 100 * np.mean(right(choosing)))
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
    parts = {
        part.__name__: part for part in (cells, drift, families, intervals, experiment1, pooling, payoff)
    }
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
