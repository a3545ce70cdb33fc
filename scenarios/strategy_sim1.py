"""Which data hide two strategies? Simulation 1 of Archambeau, Couto and Van Maanen (2023).

People switch between a fast, error-prone strategy and a slow, accurate one. Three hidden Markov models try
to name each trial's strategy, while one feature of the data changes at a time. Each replication is a person.
"""

import racesim as rs

fast = rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7)
slow = rs.Choice(rt=rs.ShiftedWald(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9)
FAST, SLOW = "generator.states.fast", "generator.states.slow"


def both_times(name, factor):
    return {
        f"{FAST}.rt.{name}": factor * getattr(fast.rt, name),
        f"{SLOW}.rt.{name}": factor * getattr(slow.rt, name),
    }


def bins(count):
    return {"estimators.binned.bins": count, "estimators.ordinal.bins": count}


study = rs.Study(
    title="Hidden strategies: Simulation 1",
    generator=rs.MarkovSwitching(states={"fast": fast, "slow": slow}, stay=0.8),
    design=rs.Design(trials=500),
    estimators={
        "binned": rs.BinnedHMM(states=2, bins=20, binning="paper"),
        "ordinal": rs.OrdinalHMM(states=2, bins=20, binning="paper"),
        "gaussian": rs.GaussianHMM(states=2),
    },
    sweep=rs.one_at_a_time(
        {
            "RT difference": {"0.15 s": {f"{SLOW}.rt.mean": 0.75}, "0.6 s": {f"{SLOW}.rt.mean": 1.2}},
            "SD": {"x 2/3": both_times("sd", 2 / 3), "x 4/3": both_times("sd", 4 / 3)},
            "skew": {"x 2/3": both_times("skew", 2 / 3), "x 4/3": both_times("skew", 4 / 3)},
            "fast accuracy": {"0.8": {f"{FAST}.accuracy": 0.8}, "0.6": {f"{FAST}.accuracy": 0.6}},
            "trials": {
                "125": {"design.trials": 125},
                "125, 10 bins": {"design.trials": 125, **bins(10)},
                "1000": {"design.trials": 1000},
            },
            "stay": {"0.7": {"generator.stay": 0.7}, "0.9": {"generator.stay": 0.9}},
            "bins": {"10": bins(10), "30": bins(30)},
            "fast share": {"0.75": {"generator.shares": (0.75, 0.25)}},
            "number of states": {"1 to 4": {"estimators.*.states": (1, 2, 3, 4)}},
        }
    ),
    replications=100,
    seed=1,
    notes="""After Archambeau, Couto and Van Maanen (2023), doi 10.3758/s13428-022-01837-0, whose
non-parametric, semi-parametric and parametric models are called binned, ordinal and gaussian here.

The paper's text states the baseline and the levels of SD and skew. Its table of the other levels was not at
hand: an RT difference of 0.6 s and 125 trials are inferred from its results, and the rest are ours. With a
fast share of 0.75 the states' stay probabilities are 0.9 and 0.7, so that their mean is still 0.8.

Under "number of states" each estimator chooses among 1 to 4 states on the baseline's data, and its accuracy
is that of the model with the lowest BIC. Everywhere else it is told that there are two.""",
)
