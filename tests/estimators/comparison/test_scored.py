import pickle

import numpy as np
import pytest

import racesim as rs
from racesim.estimators.comparison import WithCriteria
from racesim.metrics.model_selection import model_recovery

QUICK = ["dic", "waic", "log_marginal_likelihood"]


def test_a_sampled_fit_gets_the_closed_forms(conjugate):
    estimator = pickle.loads(pickle.dumps(WithCriteria(conjugate.estimator, criteria=QUICK)))
    fit, plain = estimator.fit(conjugate.trials, 1), conjugate.estimator.fit(conjugate.trials, 1)
    for name in QUICK:
        assert abs(fit.estimates[name].value - conjugate.exact[name]) < 4 * fit.estimates[name].sd < 2
    assert {name: fit.estimates[name] for name in plain.estimates} == plain.estimates


def test_a_study_recovers_the_model():
    def race(mu):
        return rs.Race(go=rs.LogNormal(mu=mu, sigma=0.3))

    one, two = race(-0.7), race(rs.by("cell", values={"a": -0.9, "b": -0.5}))
    study = rs.Study(
        generator=one,
        design=rs.Design(factors={"cell": ["a", "b"]}, trials=100),
        estimators={
            name: WithCriteria(rs.Bayes(own), criteria=QUICK) for name, own in [("one", one), ("two", two)]
        },
        sweep=rs.grid({"generator": {"one": one, "two": two}}),
        replications=6,
        seed=1,
    )
    wins = model_recovery(study.run(workers=1, progress=False))
    right = wins[wins["generator"] == wins["estimator"]]
    assert set(right["criterion"]) == set(QUICK)
    assert (right["value"] > 0.5).all() and (right["n"] == 6).all()


def test_without_stop_trials_the_stop_runner_costs_nothing():
    go = rs.Wald(drift=3.0, threshold=1.5, t0=0.2)
    trials = rs.Race(go=go).simulate(rs.Design(trials=100), np.random.default_rng(1)).trials
    races = [rs.Race(go=go), rs.Race(go=go, stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05))]
    name = "log_marginal_likelihood"
    first, second = (
        WithCriteria(rs.Bayes(race), criteria=name).fit(trials, 1).estimates[name] for race in races
    )
    assert abs(first.value - second.value) < 4 * np.hypot(first.sd, second.sd) < 0.3


def test_bad_options_are_refused():
    with pytest.raises(rs.InputError, match="needs a Bayes"):
        WithCriteria(rs.PosteriorMode(rs.rdex().model))
    with pytest.raises(rs.InputError, match="Did you mean 'waic'"):
        WithCriteria(rs.rdex(), criteria="WAIC")
