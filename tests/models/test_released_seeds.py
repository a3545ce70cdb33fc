"""A study's seed gives the trials that it gave in 0.1.0. `released_seeds.json` is from that release."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs

GO = rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=0.2)
STOP = rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.15)
RACE = rs.Race(go=GO, stop=STOP, trigger_failure=0.1, go_failure=0.05)
DDM = rs.DDM(drift=1.2, boundary=1.5, t0=0.3, start=0.6)
CHOICE = rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.1, skew=1.5), accuracy=0.7)
OUTLIERS = rs.Outliers(share=0.1, low=0.05, high=0.2)
STATES = {"fast": CHOICE, "slow": DDM}
CHOOSING = rs.Design(
    trials=80, blocks=2, factors={"stimulus": ["left", "right"]}, covariates={"load": [0, 1, 2]}
)
STOPPING = rs.with_changes(CHOOSING, {"stop_share": 0.3, "ssd": rs.Staircase(), "deadline": 1.0})
SOURCES = {"stop.mu": stats.norm(0.2, 0.02), "go.drift": stats.uniform(1, 2)}
WEAKENED = rs.linear(GO.drift, {"cut": -0.8}, link="log", terms={"cut": lambda ssd: np.exp(-ssd / 0.1)})


def changed(changes):
    return rs.with_changes(RACE, changes)


STUDIES = {
    "race": (RACE, STOPPING),
    "fixed delays": (RACE, rs.with_changes(STOPPING, {"ssd": [0.1, 0.3]})),
    "own controller": (RACE, rs.with_changes(STOPPING, {"ssd": lambda history: history.rng.uniform(0, 0.5)})),
    "named runners": (changed({"go": {"left": GO, "right": rs.LBA(drift=2, threshold=1)}}), STOPPING),
    "diffusion": (changed({"go": DDM, "correlation": 0.4}), STOPPING),
    "choice": (changed({"go": CHOICE}), STOPPING),
    "departures": (
        changed(
            {"slowing": rs.Slowing(after_stop=0.05), "fast_guesses": OUTLIERS, "slow_outliers": OUTLIERS}
        ),
        STOPPING,
    ),
    "linear in ssd": (changed({"go.drift": WEAKENED, "stop.mu": rs.linear(0.2, {"ssd": -0.1})}), STOPPING),
    "linear in load": (changed({"go.threshold": rs.linear(1.5, {"load": 0.1, "trial": 0.001})}), STOPPING),
    "markov": (rs.MarkovSwitching(states=STATES, stay=0.8, time_scale=1.1), CHOOSING),
    "markov races": (rs.MarkovSwitching(states={"a": RACE, "b": changed({"go": DDM})}, stay=0.7), STOPPING),
    "dwell": (rs.DwellSwitching(states=STATES, dwell=4, regularity=3), CHOOSING),
    "scheduled": (rs.ScheduledSwitching(states=STATES, schedule=["slow", "fast"]), CHOOSING),
    "kept people": (rs.Population(model=RACE, people=2, parameters=SOURCES, redraw=False), STOPPING),
    "new people": (rs.Population(model=RACE, people=2, parameters=SOURCES, redraw=True), STOPPING),
    "seeded people": (rs.Population(model=RACE, people=2, parameters=SOURCES, seed=3), STOPPING),
    "listed people": (rs.Population(model=RACE, people=2, parameters={"stop.mu": [0.18, 0.22]}), STOPPING),
    "table": (rs.Population(model=RACE, table=pd.DataFrame({"stop.mu": [0.18, 0.22]})), STOPPING),
}


def sums(name):
    """Each trial counts with a weight of its own, so that the order matters too."""
    generator, design = STUDIES[name]
    study = rs.Study(generator=generator, design=design, estimators={"n": lambda data: {}}, seed=7)
    trials = study.simulate(2).trials
    numbers = trials[["rt", "ssd", "correct"]].assign(left=trials["response"] == "left").fillna(-1)
    return (np.arange(1, len(trials) + 1) @ numbers.to_numpy(float)).tolist()


@pytest.mark.parametrize("name", STUDIES)
def test_a_seed_gives_the_released_trials(name):
    released = json.loads(Path(__file__).with_name("released_seeds.json").read_text())
    np.testing.assert_allclose(sums(name), released[name], rtol=1e-9)
