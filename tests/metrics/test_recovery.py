import numpy as np
import pandas as pd
import pytest

import racesim as rs


def test_second_modes_are_found_and_skew_or_rounding_is_not(make_tables):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(200, 50))
    one_mode = np.hstack([normal, np.exp(normal), np.round(6 * normal)])
    piled_up = np.where(rng.random(200) < 0.15, -5, normal[:, 0])
    apart = normal[:, 1] + 6 * (rng.random(200) < 0.4)
    tables = make_tables(0, {"a": np.column_stack([piled_up, apart, one_mode])[None]})
    assert sorted(rs.bimodal_estimates(tables).participant) == [1, 2]


def test_trade_offs_are_within_a_person(make_tables):
    rng = np.random.default_rng(1)
    errors = rng.multivariate_normal([0, 0], [[1, -0.6], [-0.6, 1]], (1, 500, 4))
    common_bias = np.array([0, 10, 20, 30])
    parts = [make_tables(0, {"a": errors[..., i] + common_bias}, target=name) for i, name in enumerate("xy")]
    tables = rs.StudyTables(estimates=pd.concat([part.estimates for part in parts], ignore_index=True))
    row = rs.trade_offs(tables).iloc[0]
    assert row.mcse == pytest.approx((1 - 0.6**2) / np.sqrt(2000), rel=0.15)
    assert row.value == pytest.approx(-0.6, abs=3 * row.mcse)


def test_a_rate_from_few_events_is_not_called_bimodal(make_tables):
    rng = np.random.default_rng(2)
    rates = rng.poisson(1, (200, 20)) + rng.normal(0.5, 0.02, (200, 20))
    apart = rng.normal(size=200) + 7 * (rng.random(200) < 0.3)
    tables = make_tables(1, {"a": np.column_stack([apart, rates])[None]}, half_width=2)
    assert rs.bimodal_estimates(tables).participant.tolist() == [1]
