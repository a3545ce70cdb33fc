import numpy as np
import pytest
from scipy import stats

import racesim as rs


@pytest.fixture(scope="session")
def race():
    return rs.Race(
        go=rs.Wald(
            drift=rs.by("ease", "match", values=lambda ease, match: 1.0 + match * (1 + ease)),
            threshold=1.5,
            t0=0.2,
        ),
        stop=rs.ExGaussian(mu=0.2, sigma=rs.fixed(0.04), tau=0.05, lower=0.05),
        trigger_failure=0.05,
    )


@pytest.fixture(scope="session")
def design():
    factors = {"stimulus": ["left", "right"], "ease": [0, 1]}
    return rs.Design(factors=factors, trials=120, stop_share=0.25, ssd=rs.Staircase(start=0.2, step=0.05))


@pytest.fixture(scope="session")
def population(race):
    return rs.Population(
        model=race,
        people=6,
        covariates={"group": ["old", "young"], "age": [20, 30, 70]},
        parameters={
            "go.threshold": stats.norm(1.5, 0.2),
            "go.drift[ease=1,match=True]": stats.norm(3.0, 0.3),
        },
    )


@pytest.fixture
def trials(population, design):
    return population.simulate(design, np.random.default_rng(1)).trials
