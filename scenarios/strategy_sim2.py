"""Can three strategies be told apart? Simulation 2 of Archambeau, Couto and Van Maanen (2023).

Fast guesses join the two strategies of Simulation 1. Each replication is a person.
"""

import racesim as rs

states = {
    "guess": rs.Choice(rt=rs.ShiftedWald(mean=0.3, sd=0.07, skew=1.25), accuracy=0.5),
    "fast": rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7),
    "slow": rs.Choice(rt=rs.ShiftedWald(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9),
}

study = rs.Study(
    title="Hidden strategies: Simulation 2",
    generator=rs.MarkovSwitching(states=states, stay=0.8),
    design=rs.Design(trials=750),
    estimators={
        "binned": rs.BinnedHMM(states=3, bins=20, binning="paper"),
        "ordinal": rs.OrdinalHMM(states=3, bins=20, binning="paper"),
        "gaussian": rs.GaussianHMM(states=3),
    },
    sweep=rs.one_at_a_time({"number of states": {"1 to 4": {"estimators.*.states": (1, 2, 3, 4)}}}),
    replications=100,
    seed=1,
    notes="""After Archambeau, Couto and Van Maanen (2023), doi 10.3758/s13428-022-01837-0. At baseline the
estimators are told that there are three states. Under "number of states" they choose, on the same data.""",
)
