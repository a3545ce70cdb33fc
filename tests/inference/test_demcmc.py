import numpy as np
import pytest

import racesim as rs
from racesim.inference.density import LogDensity
from racesim.inference.driver import StoppingRule

COVARIANCE = np.array([[1.0, 9.0, 0.0], [9.0, 100.0, 0.2], [0.0, 0.2, 0.01]])
PRECISION = np.linalg.inv(COVARIANCE)
GAUSSIAN = LogDensity.from_python(lambda x: (-0.5 * x @ PRECISION @ x, np.full(3, np.nan)), 3)


def far_starts(count, rng):
    return rng.uniform(20, 30, (count, 3))


def test_it_finds_a_correlated_normal_from_afar_without_gradients():
    run = rs.DEMCMC().sample(GAUSSIAN, far_starts, np.random.default_rng(1), StoppingRule(ess=2500))
    draws, sds = run.points.reshape(-1, 3), np.sqrt(np.diag(COVARIANCE))
    assert run.converged and len(run.points) == 9
    assert np.abs(draws.mean(axis=0) / sds).max() < 0.08
    assert np.abs((np.cov(draws.T) - COVARIANCE) / np.outer(sds, sds)).max() < 0.1


def test_migration_rescues_a_chain_from_a_negligible_mode():
    def two_modes(x):
        return np.logaddexp(-0.5 * x @ x, -30 - 0.5 * (x - 200) @ (x - 200)), x

    def starts(count, rng):
        return rng.standard_normal((count, 2)) + 200 * (np.arange(count) == 0)[:, None]

    density, rule = LogDensity.from_python(two_modes, 2), StoppingRule(budget=1000)
    assert rs.DEMCMC().sample(density, starts, np.random.default_rng(1), rule).points.max() < 10
    stuck = rs.DEMCMC(migration=0).sample(density, starts, np.random.default_rng(1), rule)
    assert not stuck.converged and stuck.points.max() > 100


def test_it_agrees_with_the_gradient_sampler_on_a_race():
    race = rs.Race(go=rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=0.2))
    trials = race.simulate(rs.Design(trials=200), np.random.default_rng(1)).trials
    hmc, de = (rs.Bayes(race, ess=2000, sampler=own).fit(trials, 1) for own in (None, rs.DEMCMC()))
    assert de.status == "ok"
    for name in race.parameter_names(rs.Design(trials=200)):
        assert abs(de.estimates[name].value - hmc.estimates[name].value) < 0.15 * hmc.estimates[name].sd
        assert de.estimates[name].sd == pytest.approx(hmc.estimates[name].sd, rel=0.1)


@pytest.mark.parametrize("options", [{"chains": 3}, {"thin": 0}, {"migration": 2}, {"jitter": 0}])
def test_bad_settings_are_named(options):
    with pytest.raises(rs.InputError, match=next(iter(options))):
        rs.DEMCMC(**options)


def test_chains_must_span_the_parameters():
    with pytest.raises(rs.InputError, match="cannot span 22 parameters"):
        rs.DEMCMC(chains=10).chains_for(22)
