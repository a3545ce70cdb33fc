import numpy as np
import pytest
from scipy import stats

from racesim.estimators.hmm.emissions.emission import SD_FLOOR
from racesim.estimators.hmm.emissions.skewed import PRIOR, Skewed

VALUES = np.r_[0.01, np.linspace(0.3, 1.5, 60), 9.0]


@pytest.fixture
def parameters():
    """Two states by eight lanes, with skews of both signs."""
    return PRIOR[:, :1, None] + np.random.default_rng(0).normal(0, 0.6, (5, 2, 8))


def log_density(emission, parameters):
    out = np.zeros((len(VALUES), 2, 8))
    emission.add_log_density(VALUES, parameters, out)
    return out


def test_the_density_is_scipys_johnson_su_with_outliers(parameters):
    emission = Skewed(VALUES)
    centre, log_scale, skew, log_softness, logit = parameters
    scale, edge, share = (
        np.hypot(np.exp(log_scale), SD_FLOOR),
        np.abs(skew) * np.exp(log_softness),
        1 / (1 + np.exp(-logit)),
    )
    standard = (VALUES[:, None, None] - emission.scale.centre) / emission.scale.spread
    su = stats.johnsonsu(
        np.log(edge / 2) / skew, 1 / np.abs(skew), centre - scale / skew, scale * np.exp(log_softness)
    )
    outlying = (stats.cauchy.pdf(standard, scale=3) + emission.scale.spread / np.ptp(VALUES)) / 2
    expected = ((1 - share) * su.pdf(standard) + share * outlying) / emission.scale.spread
    assert (skew < 0).any()
    np.testing.assert_allclose(log_density(emission, parameters), np.log(expected), rtol=1e-9, atol=1e-9)


def test_the_scores_are_the_densitys_derivatives(parameters):
    emission, weights = Skewed(VALUES), np.random.default_rng(1).random((len(VALUES), 2, 8))
    nudges = 1e-6 * np.eye(5)[..., None, None]
    slopes = (
        np.array(
            [log_density(emission, parameters + h) - log_density(emission, parameters - h) for h in nudges]
        )
        / 2e-6
    )
    height, gradient, information = emission.scores(VALUES, parameters, weights)
    np.testing.assert_allclose(height, (weights * log_density(emission, parameters)).sum(axis=0))
    np.testing.assert_allclose(gradient, (weights * slopes).sum(axis=1), rtol=1e-5, atol=1e-5)
    products = np.einsum("pvsl,qvsl,vsl->pqsl", slopes, slopes, weights)
    np.testing.assert_allclose(information, products, rtol=1e-5, atol=1e-4)
