import numpy as np
import pytest
from scipy import integrate, stats

from racesim.estimators.hmm.emissions.emission import SD_FLOOR
from racesim.estimators.hmm.emissions.skewed import LOGIT_LIGHTNESS, LOGIT_OUTLIERS, PRIOR, Skewed

VALUES = np.r_[0.01, np.linspace(0.3, 1.5, 60), 9.0]


@pytest.fixture
def parameters():
    """Two states by eight lanes, with skews of both signs."""
    return PRIOR[:, :1, None] + np.random.default_rng(0).normal(0, 0.6, (6, 2, 8))


def log_density(emission, parameters):
    out = np.zeros((len(VALUES), 2, 8))
    emission.add_log_density(VALUES, parameters, out)
    return out


def test_without_lightness_the_density_is_scipys_johnson_su_with_outliers(parameters):
    emission = Skewed(VALUES)
    parameters[LOGIT_LIGHTNESS] = -60
    centre, log_scale, skew, log_softness, _, logit = parameters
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
    nudges = 1e-6 * np.eye(6)[..., None, None]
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


def test_the_density_integrates_to_one_with_lightness_and_drift(parameters):
    parameters[LOGIT_OUTLIERS], parameters[LOGIT_LIGHTNESS] = -60, np.linspace(-2, 1, 8)
    values = 0.9 + 0.2 * np.sinh(np.linspace(-30, 30, 100_001))
    logs = np.zeros((len(values), 2, 8))
    drift = np.random.default_rng(1).normal(0, 0.5, (2, 1, 8))
    Skewed(VALUES).with_drift(drift).add_log_density(values, parameters, logs)
    np.testing.assert_allclose(integrate.simpson(np.exp(logs), x=values, axis=0), 1, atol=1e-3)


def test_with_drift_the_scores_are_the_densitys_derivatives(parameters):
    rng = np.random.default_rng(1)
    drift, weights = rng.normal(0, 0.5, (2, len(VALUES), 8)), rng.random((len(VALUES), 2, 8))

    def height(drift, parameters):
        return weights * log_density(Skewed(VALUES).with_drift(drift), parameters)

    moved = Skewed(VALUES).with_drift(drift)
    by_drift = [
        height(drift + h, parameters) - height(drift - h, parameters)
        for h in 1e-6 * np.eye(2)[..., None, None]
    ]
    by_shape = [
        height(drift, parameters + h) - height(drift, parameters - h)
        for h in 1e-6 * np.eye(6)[..., None, None]
    ]
    close = {"rtol": 1e-5, "atol": 1e-5}
    np.testing.assert_allclose(
        moved.drift_scores(VALUES, parameters, weights), np.sum(by_drift, axis=2) / 2e-6, **close
    )
    np.testing.assert_allclose(
        moved.scores(VALUES, parameters, weights)[1], np.sum(by_shape, axis=1) / 2e-6, **close
    )
