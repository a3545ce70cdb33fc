import numba
import numpy as np
import pytest
from scipy import stats

from racesim.inference import truncated
from racesim.inference.truncated import FAR


@numba.njit
def everything(z, lower, upper):
    image = truncated.truncate(z, lower, upper)
    return image, truncated.log_mass(lower, upper), truncated.untruncate(image[0], lower, upper)


@pytest.mark.parametrize(
    "bounds",
    [
        (-FAR, FAR),
        (0, FAR),
        (-2, 0.5),
        (6, FAR),
        (-FAR, -20),
        (3, 3.1),
        (-9, 9),
        (26, FAR),
        (-FAR, -60),
        (40, 40.05),
        (-30.1, -30),
    ],
)
@pytest.mark.parametrize("z", [-4.0, -0.3, 0.0, 1.0, 5.0])
def test_the_map_keeps_quantiles_and_has_the_derivatives_it_claims(bounds, z):
    at = np.array([z, *bounds], dtype=float)
    (image, *slopes), (mass, *mass_slopes), back = everything(*at)
    known = stats.truncnorm(*np.where(np.abs(bounds) == FAR, np.copysign(np.inf, bounds), bounds))
    assert image == pytest.approx(known.ppf(stats.norm.cdf(z)), abs=1e-7)
    assert mass == pytest.approx(stats.norm.logpdf(image) - known.logpdf(image), abs=1e-9)
    assert back == pytest.approx(z, abs=1e-5)
    for step, slope, mass_slope in zip(1e-6 * np.eye(3), slopes, [0, *mass_slopes], strict=True):
        above, below = everything(*(at + step)), everything(*(at - step))
        assert slope == pytest.approx((above[0][0] - below[0][0]) / 2e-6, abs=1e-6)
        assert mass_slope == pytest.approx((above[1][0] - below[1][0]) / 2e-6, abs=1e-6)
