"""How many trials, stop trials and people does a study of SSRT need?

    racesim plan plan_stop_trials    the cheapest design that is enough, and its false-positive rates
    racesim run plan_stop_trials     bias and error in the same designs

The people are ours: plausible young adults in a fast choice task. Put your own in their place.
"""

from scipy import stats

import racesim as rs

person = rs.Race(
    go=rs.Wald(drift=rs.by("match", values={True: 4.5, False: 1.2}), threshold=1.6, t0=0.2),
    stop=rs.ExGaussian(mu=0.19, sigma=0.03, tau=0.04, lower=0.05),
    trigger_failure=0.02,
    go_failure=0.01,
)
people = rs.Population(
    model=person,
    people=20,
    parameters={
        "go.threshold": stats.uniform(1.2, 0.8),
        "stop.mu": stats.truncnorm(-3, 3, loc=0.19, scale=0.03),
        "trigger_failure": stats.beta(1, 39),
    },
    redraw=True,
)
design = rs.Design(
    factors={"stimulus": ["left", "right"]},
    trials=200,
    stop_share=0.25,
    ssd=rs.Staircase(start=0.25, step=0.05),
    deadline=1.5,
)
TRIALS = [100, 200, 300, 400, 600]
STOP_SHARES = [0.25, 0.33]

planner = rs.Planner(
    title="How many stop trials does SSRT need?",
    generator=people,
    design=design,
    estimator=rs.IntegrationSSRT(),
    target="ssrt",
    goals=[
        rs.MaxRMSE(0.02),
        rs.MinReliability(0.7),
        rs.GroupDifference(
            {"stop.mu": 0.02},  # patients stop 20 ms more slowly
            power=0.8,
            # Groups with the same SSRT, which a test should not tell apart.
            confounds={"more trigger failures": {"trigger_failure": 0.1}, "slower go": {"go.threshold": 0.5}},
        ),
    ],
    trials=TRIALS,
    stop_share=STOP_SHARES,
    people=range(10, 151, 5),
    seed=1,
)

study = rs.Study(
    title="The error of SSRT, by the number of stop trials",
    generator=people,
    design=design,
    estimators={"integration": rs.IntegrationSSRT(), "mean": rs.MeanSSRT()},
    sweep=rs.grid({"design.trials": TRIALS, "design.stop_share": STOP_SHARES}),
    replications=100,
    seed=1,
)
