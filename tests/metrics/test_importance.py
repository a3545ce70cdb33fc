import numpy as np
import pandas as pd
import pytest

import racesim as rs


def test_shares_of_known_effects(make_tables):
    grid = pd.MultiIndex.from_product([[-1, 1]] * 3, names=list("abc")).to_frame(index=False)
    bias = (3 * grid.a + 2 * grid.b + grid.a * grid.b + grid.a * grid.b * grid.c).to_numpy()
    estimate = bias[:, None, None] + np.random.default_rng(0).normal(size=(8, 2000, 1))
    shares = rs.factor_importance(make_tables(0, {"e": estimate}, conditions=grid), "bias")
    assert shares.value.sum() == pytest.approx(1)
    assert (shares.value * 15).tolist() == pytest.approx([9, 4, 0, 1, 0, 0, 1, 0], abs=0.1)
