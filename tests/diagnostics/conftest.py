import numpy as np
import pandas as pd
import pytest

import racesim as rs
from racesim import Fitted


@pytest.fixture(scope="session")
def race():
    return rs.Race(
        go=rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.5}), threshold=1.5, t0=0.2),
        stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05),
        trigger_failure=0.2,
        go_failure=0.03,
    )


@pytest.fixture(scope="session")
def design():
    factors = {"stimulus": ["left", "right"], "session": [10, 2]}
    return rs.Design(factors=factors, trials=400, stop_share=0.3, ssd=rs.Staircase(start=0.3), deadline=1.2)


@pytest.fixture(scope="session")
def trials(race, design):
    """Three people with different numbers of trials."""
    rng = np.random.default_rng(1)
    people = {"z": 400, "$a$": 300, "m": 350}
    each = [
        race.simulate(design, rng).trials.head(size).assign(participant=name) for name, size in people.items()
    ]
    return pd.concat(each, ignore_index=True)


@pytest.fixture(scope="session")
def fits(race, trials):
    estimators = {
        "with": rs.Bayes(race),
        "without": rs.Bayes(rs.with_changes(race, {"go.t0": rs.fixed(0.0), "go.threshold": rs.fixed(1.0)})),
    }
    return rs.fit_trials(trials, estimators, workers=1, progress=False)


@pytest.fixture(scope="session")
def certain():
    """A fit whose draws all equal the race's own values."""

    def make(race, trials, anticipation=0.0, **options):
        estimator = rs.Bayes(race, **options)
        values = {entry.name: entry.value for entry in estimator.posterior(trials).entries}
        draws = {
            name: np.full((2, 5), value)
            for name, value in (values | {"anticipation": anticipation, "lapse": anticipation / 2}).items()
        }
        return Fitted(estimator, trials, rs.Fit(draws=draws))

    return make
