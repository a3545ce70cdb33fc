"""The ordinary people and designs on which estimators are checked, and from which batteries depart."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from racesim.design import Design, Factor, Staircase
from racesim.models import Choice, MarkovSwitching, Population, Race
from racesim.parameters import by
from racesim.runners import ExGaussian, ShiftedWald, Wald

SAMPLE_SIZE = 4


def stop_signal() -> tuple[Race, Design]:
    """A choice of about 0.5 s, an SSRT of 0.23 s, and 100 stop trials on a staircase."""
    race = Race(
        go=Wald(drift=by("match", values={True: 5.0, False: 1.5}), threshold=1.7, t0=0.2),
        stop=ExGaussian(mu=0.2, sigma=0.03, tau=0.03, lower=0.05),
        trigger_failure=0.0,
        go_failure=0.0,
    )
    staircase = Staircase(start=0.25, step=0.05)
    design = Design(
        factors={"stimulus": Factor(["left", "right"])},
        trials=400,
        stop_share=0.25,
        ssd=staircase,
        deadline=2.0,
    )
    return race, design


def strategies() -> tuple[MarkovSwitching, Design]:
    """The baseline of Simulation 1 in Archambeau, Couto and Van Maanen (2023)."""
    fast = Choice(rt=ShiftedWald(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7)
    slow = Choice(rt=ShiftedWald(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9)
    return MarkovSwitching(states={"fast": fast, "slow": slow}, stay=0.8), Design(trials=500)


def example_trials(whole_sample: bool) -> Iterator[pd.DataFrame]:
    for generator, design in (stop_signal(), strategies()):
        people = Population(model=generator, people=SAMPLE_SIZE if whole_sample else 1)
        yield people.simulate(design, np.random.default_rng(1)).trials
