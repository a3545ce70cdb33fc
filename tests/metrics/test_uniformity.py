import numpy as np
import pytest

from racesim.metrics import ranks


@pytest.mark.parametrize("size", [40, 1000])
def test_band_and_p_values_against_simulation(size):
    counts = np.random.default_rng(0).multinomial(size, [0.01] * 100, 40_000).cumsum(axis=1)[:, :-1]
    lower, upper = ranks.band(size, 0.05)
    outside = ((counts < lower) | (counts > upper)).any(axis=1)
    assert 0.04 < outside.mean() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 40_000)
    for case in [*np.flatnonzero(outside)[:10], *np.flatnonzero(~outside)[:10]]:
        assert (ranks.p_value(counts[case], size) <= 0.05) == outside[case]
