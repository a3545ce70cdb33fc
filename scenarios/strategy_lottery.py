"""Calculate or prefer? The design of Experiment 2 of Archambeau, Couto and Van Maanen (2023), simulated.

Twelve people choose between lotteries in ten blocks of 64 trials. In alternate blocks they follow their
preference or calculate the expected values. `correct` marks a choice of the higher expected value.
"""

from scipy import stats

import racesim as rs

states = {
    "preference": rs.Choice(rt=rs.ShiftedWald(mean=2.4, sd=1.2, skew=2.0), accuracy=0.65),
    "calculate": rs.Choice(rt=rs.ShiftedWald(mean=3.8, sd=2.2, skew=2.2), accuracy=0.82),
}
people = rs.Population(
    model=rs.ScheduledSwitching(states=states, schedule=["preference", "calculate"]),
    people=12,
    parameters={
        "schedule": [("preference", "calculate"), ("calculate", "preference")],
        "time_scale": stats.lognorm(0.25),
        "states.calculate.rt.mean": stats.uniform(3.1, 1.9),
    },
    redraw=True,
)

study = rs.Study(
    title="Hidden strategies: the lottery experiment",
    generator=people,
    design=rs.Design(trials=640, blocks=10),
    estimators={  # The strategies change with the blocks, so the estimators are not told of blocks.
        "binned": rs.BinnedHMM(states=2, bins=20, binning="paper", sequences=()),
        "ordinal": rs.OrdinalHMM(states=2, bins=20, binning="paper", sequences=()),
        "gaussian": rs.GaussianHMM(states=2, sequences=()),
        "hmm": rs.HMM(states=2, sequences=()),
    },
    sweep=rs.one_at_a_time({"number of states": {"1 to 4": {"estimators.*.states": (1, 2, 3, 4)}}}),
    replications=10,
    seed=1,
    notes="""The design is that of Experiment 2 of Archambeau, Couto and Van Maanen (2023), doi
10.3758/s13428-022-01837-0. Its data are not public. All values of the generator are ours, chosen to be
plausible, so the results are not to be compared with the paper's.

At baseline the estimators are told that there are two states. Under "number of states" they choose, on the
same data. The ceiling is 1, because the true parameters include the schedule.""",
)
