"""A stop-signal task in which people drift off task, and three ways to measure their SSRT.

Off task, evidence accumulates more slowly and most stop signals are missed. The stop runner itself is the
same in both states, so the true SSRT does not depend on how often the mind wanders. The values are our own.
"""

import racesim as rs

# Formulas that name one coefficient share it.
threshold = rs.formula(lambda threshold: threshold, threshold=1.6)
t0 = rs.formula(lambda t0: t0, t0=0.2)
stop = rs.ExGaussian(
    mu=rs.formula(lambda mu: mu, mu=0.18),
    sigma=rs.formula(lambda sigma: sigma, sigma=0.03),
    tau=rs.formula(lambda tau: tau, tau=0.04),
    lower=0.05,
)


def state(right: float, wrong: float, trigger_failure: float) -> rs.Race:
    drift = rs.by("match", values={True: right, False: wrong})
    go = rs.Wald(drift=drift, threshold=threshold, t0=t0)
    return rs.Race(go=go, stop=stop, trigger_failure=trigger_failure)


person = rs.MarkovSwitching(
    states={"on_task": state(4.2, 1.0, 0.04), "off_task": state(2.0, 1.2, 0.6)},
    stay={"on_task": 0.97, "off_task": 0.9},
)

study = rs.Study(
    title="Mind wandering in the stop-signal task",
    generator=person,
    design=rs.Design(
        factors={"stimulus": ["left", "right"]},
        trials=800,
        stop_share=0.25,
        ssd=rs.Staircase(start=0.25, step=0.05),
        deadline=2.0,
    ),
    estimators={
        "integration": rs.IntegrationSSRT(),
        "one state": rs.rdex(wandering=False),
        "switching": rs.Bayes(person, priors={"states.off_task.trigger_failure": (0.05, 0.95)}),
    },
    sweep=rs.grid({"time off task": {"23%": {}, "41%": {"generator.stay.on_task": 0.93}}}),
    replications=100,
    seed=1,
)
