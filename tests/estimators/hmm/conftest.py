import pandas as pd
import pytest


@pytest.fixture
def people(reference):
    """Five people at the baseline of Simulation 1, with their true `state`."""
    return dict(list(pd.read_csv(reference / "hmm_trials.csv").groupby("participant")))


@pytest.fixture
def person(people):
    return people[1]
