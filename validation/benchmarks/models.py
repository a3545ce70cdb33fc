"""The models and designs that several groups time. No scenario or test has these values."""

import numpy as np
from scipy import stats

import racesim as rs

GO = rs.Wald(drift=rs.by("match", values={True: 3.1, False: 0.9}), threshold=1.6, t0=0.21)
STOP = rs.ExGaussian(mu=0.19, sigma=0.035, tau=0.055, lower=0.05)
RACE = rs.Race(go=GO, stop=STOP, trigger_failure=0.04, go_failure=0.01)
STATES = {
    "fast": rs.Choice(rt=rs.ShiftedWald(mean=0.55, sd=0.11, skew=1.4), accuracy=0.65),
    "slow": rs.Choice(rt=rs.ShiftedWald(mean=0.95, sd=0.2, skew=1.6), accuracy=0.92),
}
SWITCHING = rs.MarkovSwitching(states=STATES, stay=0.85)


def stop_task(trials, ssd=None):
    return rs.Design(
        factors={"stimulus": ["left", "right"]},
        trials=trials,
        stop_share=0.25,
        ssd=ssd or rs.Staircase(),
        deadline=2.0,
    )


def sessions(generator, design, count, seed=7):
    rng = np.random.default_rng(seed)
    return [generator.simulate(design, rng) for _ in range(count)]


def sample(generator, design, people):
    """People who differ in their SSRT or, if they switch, in their speed."""
    source = (
        {"stop.mu": stats.uniform(0.15, 0.1)} if generator is RACE else {"time_scale": stats.lognorm(0.12)}
    )
    return sessions(rs.Population(model=generator, people=people, parameters=source), design, 1)[0]


def planner(simulations):
    goals = {"estimator": rs.IntegrationSSRT(), "goals": rs.MaxRMSE(0.03)}
    return rs.Planner(generator=RACE, design=stop_task(200), simulations=simulations, **goals)
