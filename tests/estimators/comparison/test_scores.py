import numpy as np
import pytest
from scipy import special

import racesim as rs
from racesim.estimators.comparison import scores
from racesim.estimators.comparison.criteria import Score, loo
from racesim.estimators.comparison.scores import CRITERIA, MARGINAL, cautions, chosen_criteria, score_fit


@pytest.mark.parametrize("criterion", CRITERIA)
def test_criteria_match_their_closed_forms_and_errors_their_spread(conjugate, criterion):
    if criterion == "loo":
        pytest.importorskip("arviz")
    rng = np.random.default_rng(2)
    fits = [conjugate.exact_fit(rng, 250) for _ in range(30)]
    values, errors = np.transpose(
        [score_fit(conjugate.posterior, fit, (criterion,), rng)[criterion][:2] for fit in fits]
    )
    assert abs(values.mean() - conjugate.exact[criterion]) < 3.5 * values.std() / np.sqrt(len(values))
    assert 0.65 < errors.mean() / values.std(ddof=1) < 1.5


def test_marginal_likelihood_of_a_stop_race_is_the_mean_likelihood_under_the_prior():
    # Truncated, log and probit priors and the ex-Gaussian's coordinates all have constants of their own.
    race = rs.Race(
        go=rs.Wald(drift=3.0, threshold=rs.fixed(1.5), t0=0.2),
        stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05),
        trigger_failure=0.1,
    )
    rng = np.random.default_rng(3)
    trials = race.simulate(rs.Design(trials=24, stop_share=0.5, ssd=[0.3, 0.5]), rng).trials
    estimator = rs.Bayes(race, priors={"go.t0": rs.Prior(mean=0.15, sd=0.1, lower=0.1, upper=0.3)})
    posterior = estimator.posterior(trials)
    found = score_fit(posterior, estimator.fit(trials, rng), (MARGINAL,), rng)[MARGINAL]
    values = np.column_stack([prior.rvs(60_000, rng) for prior in posterior.priors])
    logs = np.array([posterior.likelihood(own)[0] for own in values])
    brute = special.logsumexp(logs) - np.log(len(logs))
    error = np.hypot(found.mcse, np.exp(logs - brute).std() / np.sqrt(len(logs)))
    assert error < 0.05
    assert abs(found.value - brute) < 3.5 * error


def test_loo_counts_an_influential_trial_and_copes_with_a_constant_one():
    pytest.importorskip("arviz")
    z = np.random.default_rng(4).standard_normal((4, 500))
    found = loo(np.stack([0.1 * z, -(z**2), np.full_like(z, -2.0)], axis=-1))
    assert found.doubtful == 1
    assert found.pointwise[2] == 4.0


def test_cautions():
    given = {
        "dic": Score(1, 0, -2),
        "waic": Score(1, 0, doubtful=3),
        "loo": Score(np.nan, 0),
        MARGINAL: Score(1, 0.5),
    }
    for note, part in zip(cautions(given), ["negative", ": 3.", "cannot", "0.50"], strict=True):
        assert part in note
    assert cautions({"dic": Score(1, 0.5, 2), MARGINAL: Score(1, 0.02)}) == []


def test_without_arviz_loo_is_left_out_or_refused(monkeypatch):
    monkeypatch.setattr(scores, "find_spec", lambda name: None)
    assert chosen_criteria(None, False) == ("dic", "waic", MARGINAL)
    with pytest.raises(rs.InputError, match=r"racesim\[arviz\]"):
        chosen_criteria("loo", False)


def test_a_fit_of_another_model_is_refused(conjugate):
    with pytest.raises(rs.InputError, match="another model"):
        score_fit(conjugate.posterior, rs.Fit(draws={"x": np.zeros((2, 9))}), ("dic",), None)
