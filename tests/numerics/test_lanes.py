import mpmath
import numba
import numpy as np
import pytest

from racesim.numerics import WIDTH, any_lane, exp, lane_max, lane_sum, load, log, splat, store, traced, where
from racesim.numerics.elementary import upper_tail


def apply(function, x):
    @numba.njit
    def over_tiles(tiles, out):
        for tile in range(len(tiles)):
            store(out, tile, function(load(tiles, tile)))

    tiles = np.resize(np.array(x, dtype=float), (-(-len(x) // WIDTH), WIDTH))
    out = np.empty_like(tiles)
    over_tiles(tiles, out)
    return out.ravel()[: len(x)]


@pytest.mark.parametrize(
    ("ours", "exact", "x"),
    [
        (exp, mpmath.exp, np.linspace(-699, 708, 801)),
        (log, mpmath.log, np.r_[np.logspace(-300, 300, 400), np.linspace(0.5, 2, 400)]),
        (
            traced(upper_tail),
            lambda z: mpmath.ncdf(-z) * mpmath.exp(z * z / 2),
            np.r_[np.linspace(0, 17, 400), 1e3, 1e8],
        ),
    ],
)
def test_elementary_functions_match_mpmath(ours, exact, x):
    with mpmath.workdps(50):
        expected = [float(exact(mpmath.mpf(point))) for point in x]
    np.testing.assert_allclose(apply(ours, x), expected, rtol=3e-15)


def test_special_values():
    np.testing.assert_array_equal(apply(exp, [-np.inf, -1e300, 0, np.nan]), [0, 0, 1, np.nan])
    np.testing.assert_array_equal(apply(log, [0, 1, -1, np.nan]), [-np.inf, 0, np.nan, np.nan])


def test_arithmetic_and_reductions_match_numpy():
    @numba.njit
    def mix(x):
        lanes = load(x, (1, 2))
        total = splat(1)
        total += where((lanes > 0.5) & ~(lanes >= 2), 2 / lanes, -abs(lanes) * 3) - 1.5
        return lane_sum(total), lane_max(total), any_lane(lanes > 99), any_lane(lanes < 0)

    x = np.random.default_rng(1).normal(size=(2, 3, WIDTH))
    row = x[1, 2]
    total = np.where((row > 0.5) & (row < 2), 2 / row, -abs(row) * 3) - 0.5
    assert mix(x) == pytest.approx((total.sum(), total.max(), False, True))
