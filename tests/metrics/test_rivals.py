import numpy as np
import pytest

import racesim as rs


@pytest.mark.parametrize("shape", [(2, 10), (1, 8)])
def test_equal_estimators_are_seldom_told_apart_however_few_the_replications(make_tables, shape):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(40):
        tables = make_tables(0.0, {name: rng.normal(size=(3, *shape)) for name in "ab"})
        verdicts.append((rs.standings(tables, "a").verdict != "no clear difference").any())
    assert sum(verdicts) <= 5  # 40 tests at 5% give more once in 70 times


def test_a_better_estimator_wins(make_tables):
    noise = np.random.default_rng(0).normal(size=(2, 1, 10, 10))
    tables = make_tables(0.0, {"a": noise[0], "b": 3 * noise[1]})
    assert list(rs.standings(tables, "a").verdict) == ["wins"]


@pytest.mark.parametrize(("follows", "verdict"), [(0, "does not follow the truth"), (1, "wins")])
def test_a_good_guess_wins_nothing(make_tables, follows, verdict):
    truth, noise, other = np.random.default_rng(0).normal(size=(3, 1, 10, 20))
    tables = make_tables(truth, {"a": follows * truth + 0.1 * noise, "b": truth + 2 * other})
    assert list(rs.standings(tables, "a").verdict) == [verdict]
