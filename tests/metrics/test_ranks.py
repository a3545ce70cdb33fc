import numpy as np
import pytest

import racesim as rs


def normal_model(make_tables, width=1.0, shift=0.0, draws=99):
    """A standard normal truth seen once with unit noise, whose posterior is known."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(1, 1000, 1))
    mean, sd = (truth + rng.normal(size=truth.shape)) / 2, np.sqrt(0.5)
    posterior = rng.normal(mean + shift * sd, width * sd, (1, 1000, draws))
    tables = make_tables(truth, {"a": mean})
    tables.estimates[["rank", "draws"]] = [[rank, draws] for rank in (posterior < truth).mean(axis=2)[0]]
    return tables


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({}, "passes"),
        ({"draws": 7}, "passes"),
        ({"width": 1.2}, "too wide"),
        ({"width": 0.8}, "too narrow"),
        ({"shift": 0.2}, "too high"),
        ({"shift": -0.2}, "too low"),
    ],
)
def test_verdicts(make_tables, options, verdict):
    assert rs.calibration(normal_model(make_tables, **options)).verdict.tolist() == [verdict]


def test_kept_truths_are_refused(make_tables):
    tables = normal_model(make_tables)
    tables.estimates["truth"] = 0.0
    with pytest.raises(rs.InputError, match="redraw=True"):
        rs.calibration(tables)
