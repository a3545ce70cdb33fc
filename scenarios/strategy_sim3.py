"""Speed or accuracy, from a diffusion model. Simulation 3 of Archambeau, Couto and Van Maanen (2023).

Each replication is a person.
"""

import racesim as rs

states = {
    "speed": rs.DDM(drift=0.081, boundary=0.081, t0=0.596, noise=0.1),
    "accuracy": rs.DDM(drift=0.081, boundary=0.203, t0=0.83, noise=0.1),
}

switching = rs.MarkovSwitching(states=states, stay=0.8)

study = rs.Study(
    title="Hidden strategies: Simulation 3",
    generator=switching,
    design=rs.Design(trials=500),
    estimators={
        "binned": rs.BinnedHMM(states=2, bins=20, binning="paper"),
        "ordinal": rs.OrdinalHMM(states=2, bins=20, binning="paper"),
        "gaussian": rs.GaussianHMM(states=2),
        "diffusions": rs.Bayes(switching),
    },
    sweep=rs.one_at_a_time({"number of states": {"1 to 4": {"estimators.*.states": (1, 2, 3, 4)}}}),
    replications=100,
    seed=1,
    notes="""After Archambeau, Couto and Van Maanen (2023), doi 10.3758/s13428-022-01837-0. At baseline the
estimators are told that there are two states. Under "number of states" the paper's three choose, on the
same data. "diffusions" is not in the paper: it fits the switching model itself, and recovers its parameters.

The paper prints the slow state's non-decision time as 0.203, which is also its boundary and gives a mean RT
of 1.050 s. The mean that it reports, 1.677 s, needs 0.83, which is used here.""",
)
