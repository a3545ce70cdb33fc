import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import racesim as rs

TRIAL = np.arange(500)


def one_over_f(rng):
    spectrum = np.fft.rfft(rng.normal(size=500))[1:] / np.sqrt(np.arange(1, 251))
    noise = np.fft.irfft(np.r_[0, spectrum])
    return noise / noise.std()


def slow_change(rng):
    return lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=700))[200:]


def person(seed, strategies, noise=None, factor=1.0):
    rng = np.random.default_rng(seed)
    slow = np.cumsum(rng.random(500) < 0.2) % strategies
    z = rng.normal(size=500)
    z = z if noise is None else np.sqrt(0.7) * z + np.sqrt(0.3) * noise(rng)
    rt = factor * (0.25 + 0.3 * slow + 0.35 * np.exp(0.35 * z))
    correct = rng.random(500) < 0.7 + 0.2 * slow
    return pd.DataFrame({"rt": rt, "correct": 1.0 * correct, "block": TRIAL // 50, "state": 1 + slow})


DRIFTS = {
    "none": {},
    "slow change": {"noise": slow_change},
    "1/f": {"noise": one_over_f},
    "practice": {"factor": 1 + 0.5 * np.exp(-TRIAL / 100)},
    "warm-up": {"factor": 1 + 0.6 * np.exp(-(TRIAL % 50) / 2)},
}


@pytest.mark.parametrize("strategies", [1, 2])
@pytest.mark.parametrize("drift", DRIFTS.values(), ids=DRIFTS)
def test_drift_is_no_strategy_and_hides_none(drift, strategies):
    fits = [rs.HMM().fit(person(seed, strategies, **drift), 1) for seed in range(10)]
    assert {fit.status for fit in fits} == {"ok"}
    assert sum(fit.estimates["states"].value == strategies for fit in fits) >= 9


@pytest.mark.parametrize("strategies", [1, 2])
def test_nor_is_it_with_another_emission(strategies):
    estimator = rs.HMM(emission=rs.ExGaussian(mu=0.5, sigma=0.1, tau=0.1))
    fits = [estimator.fit(person(seed, strategies, slow_change), 1) for seed in range(3)]
    assert [fit.estimates["states"].value for fit in fits] == [strategies] * 3


def test_states_that_drift_are_told_apart_nearly_as_well_as_those_that_do_not():
    def right(factor):
        people = [person(seed, 2, factor=factor) for seed in range(6)]
        return np.mean([rs.HMM(states=2).fit(own, 1).states == own.state for own in people])

    assert right(1 + 0.8 * np.exp(-TRIAL / 100)) > right(1.0) - 0.02


def test_the_likelihood_gains_what_a_kalman_filter_gains():
    data = person(0, 1, slow_change).drop(columns="block")
    z = np.log((data.rt - 0.25) / 0.35) / 0.35
    covariance = 0.7 * np.eye(500) + 0.3 * 0.95 ** np.abs(TRIAL - TRIAL[:, None])
    exact = -(z @ np.linalg.solve(covariance, z) + np.linalg.slogdet(covariance)[1]) / 2
    exact += 250 * (1 + np.log(z.var(ddof=0)))
    in_order, shuffled = (
        rs.HMM(states=1).fit(own, 1).estimates for own in (data, data.sample(frac=1, random_state=0))
    )
    assert exact > 30
    assert in_order["loglik"].value - shuffled["loglik"].value == pytest.approx(exact, abs=8)
    # Drifting trials say less about the mean.
    widths = [own["rt.mean[state=1]"].upper - own["rt.mean[state=1]"].lower for own in (in_order, shuffled)]
    assert widths[0] > 2 * widths[1]
