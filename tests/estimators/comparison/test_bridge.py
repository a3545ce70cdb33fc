import numpy as np
import pytest
from scipy import signal, special

from racesim.estimators.comparison.bridge import log_normaliser

SHAPES = np.linspace(0.7, 6, 22)
MIXING = np.eye(22) + 0.3 * np.random.default_rng(1).standard_normal((22, 22))
UNMIXING = np.linalg.inv(MIXING)


def mixed_log_gammas(point):
    logs = UNMIXING @ point
    return SHAPES @ logs - np.exp(logs).sum() - 5000, 0.0


@pytest.mark.parametrize("autocorrelation", [0.0, 0.8])
def test_a_skewed_correlated_density_in_22_dimensions(autocorrelation):
    rng, density = np.random.default_rng(2), mixed_log_gammas
    exact = special.gammaln(SHAPES).sum() + np.linalg.slogdet(MIXING)[1] - 5000
    found = []
    for _ in range(20):
        noise = rng.standard_normal((4, 650, 22)) * np.sqrt(1 - autocorrelation**2)
        z = signal.lfilter([1], [1, -autocorrelation], noise, axis=1)[:, 50:]
        found.append(
            log_normaliser(density, np.log(special.gammaincinv(SHAPES, special.ndtr(z))) @ MIXING.T, rng)
        )
    values, errors = np.transpose(found)
    assert abs(values.mean() - exact) < 3.5 * values.std() / np.sqrt(len(values))
    assert 0.6 < errors.mean() / values.std(ddof=1) < 1.6


def test_too_few_draws_or_a_stuck_chain_give_no_estimate():
    rng, density = np.random.default_rng(3), mixed_log_gammas
    assert np.isnan(log_normaliser(density, rng.standard_normal((2, 20, 22)), rng)).all()
    assert np.isnan(log_normaliser(density, np.zeros((2, 200, 22)), rng)).all()
