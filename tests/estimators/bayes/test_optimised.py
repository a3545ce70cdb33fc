"""`PosteriorMode` and `MaximumLikelihood`, on trials that are simulated here with NumPy and SciPy alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import racesim as rs

FALL = stats.chi2.ppf(0.95, 1) / 2
GO = rs.Wald(drift=rs.by("match"), threshold=1, t0=0.1)
RACE = rs.Race(go=GO, stop=rs.ExGaussian(mu=1, sigma=1, tau=1), trigger_failure=0.5)
TRUTH = {"stop.mu": 0.18, "stop.sigma": 0.03, "stop.tau": 0.04, "trigger_failure": 0.05, "ssrt": 0.22}


def stop_signal_trials(seed, count=600):
    rng = np.random.default_rng(seed)
    times = 0.2 + rng.wald(1.6 / np.array([3.5, 1.0]), 1.6**2, (count, 2))
    stops = np.where(
        rng.random(count) < 0.05, np.inf, rng.normal(0.18, 0.03, count) + rng.exponential(0.04, count)
    )
    rt, ssd, delay = times.min(axis=1), np.full(count, np.nan), 0.3
    for trial in range(3, count, 4):
        ssd[trial], is_stopped = delay, delay + stops[trial] < rt[trial]
        rt[trial] = np.nan if is_stopped else rt[trial]
        delay += 0.05 if is_stopped else -0.05
    return pd.DataFrame(
        {"rt": rt, "ssd": ssd, "correct": np.where(np.isnan(rt), np.nan, times.argmin(axis=1) == 0)}
    )


def covers(fit, name, truth):
    return fit.status == "ok" and fit.estimates[name].lower <= truth <= fit.estimates[name].upper


def test_more_starts_find_nothing_better():
    for seed in range(15):
        few, many = (
            rs.MaximumLikelihood(RACE, starts=starts).fit(stop_signal_trials(seed), starts).estimates
            for starts in (4, 20)
        )
        assert few["loglik"].value == pytest.approx(many["loglik"].value, abs=0.02)
        assert few["ssrt"].value == pytest.approx(many["ssrt"].value, abs=0.002)


@pytest.mark.parametrize("estimator", [rs.MaximumLikelihood, rs.PosteriorMode])
def test_the_stop_runners_intervals_cover(estimator):
    fits = [estimator(RACE).fit(stop_signal_trials(seed), seed) for seed in range(100, 160)]
    for name, truth in TRUTH.items():
        assert np.mean([covers(fit, name, truth) for fit in fits]) >= 0.85, name


def test_limits_are_where_scipys_profile_has_fallen():
    times = stats.exponnorm.rvs(2, 0.5, 0.05, size=80, random_state=1)
    derived = {"mean": lambda p: p["go.mu"] + p["go.tau"], "ratio": lambda p: p["go.tau"] / p["go.sigma"]}
    estimator = rs.MaximumLikelihood(
        rs.ExGaussian(mu=1, sigma=1, tau=1), likelihood="censored", derived=derived
    )
    estimates = estimator.fit(pd.DataFrame({"rt": times}), 1).estimates
    # For each target: mu, sigma and tau from its own value and two free ones, and where these start.
    profiles = {
        "go.sigma": (lambda own, a, b: (a, own, b), [0.5, 0.1]),
        "mean": (lambda own, a, b: (own - b, a, b), [0.05, 0.1]),
        "ratio": (lambda own, a, b: (a, b, own * b), [0.5, 0.05]),
    }

    def deviance(free, limit, parameters):
        mu, sigma, tau = np.abs(parameters(limit, *free))
        return -stats.exponnorm.logpdf(times, tau / sigma, mu, sigma).sum()

    for name, (parameters, start) in profiles.items():
        for limit in estimates[name][1:3]:
            least = optimize.minimize(deviance, start, (limit, parameters), method="Nelder-Mead").fun
            assert estimates["loglik"].value + least == pytest.approx(FALL, abs=0.1), name


def test_a_share_on_its_bound_has_the_binomial_limit():
    trials = pd.DataFrame({"rt": np.random.default_rng(1).lognormal(-1, 0.3, 200)})
    race = rs.Race(go=rs.LogNormal(mu=0, sigma=1), go_failure=0.5)
    estimate = rs.MaximumLikelihood(race, likelihood="censored").fit(trials, 1).estimates["go_failure"]
    assert estimate.value < 1e-6 and estimate.lower == 0
    assert estimate.upper == pytest.approx(1 - np.exp(-FALL / 200), rel=0.03)


def test_the_posteriors_limits_are_those_of_a_conjugate_normal():
    logs = np.random.default_rng(1).normal(-1, 0.3, 10)
    runner, priors = rs.LogNormal(mu=0, sigma=rs.fixed(0.3)), {"go.mu": rs.Prior(mean=-0.5, sd=0.2)}
    fit = rs.PosteriorMode(runner, priors=priors, likelihood="censored").fit(
        pd.DataFrame({"rt": np.exp(logs)}), 1
    )
    precision = 10 / 0.3**2 + 1 / 0.2**2
    exact = stats.norm.ppf(
        [0.5, 0.025, 0.975], (logs.sum() / 0.3**2 - 0.5 / 0.2**2) / precision, precision**-0.5
    )
    np.testing.assert_allclose(fit.estimates["go.mu"][:3], exact, atol=0.002)


@pytest.mark.parametrize(
    "stop", [RACE.stop, rs.Wald(drift=1, threshold=1, t0=rs.fixed(0.1)), rs.LogNormal(mu=0, sigma=1)]
)
def test_a_stop_runner_keeps_some_spread(stop):
    estimator = rs.MaximumLikelihood(rs.with_changes(RACE, {"stop": stop}))
    fits = [estimator.fit(stop_signal_trials(seed, 200), seed) for seed in range(15)]
    assert 0.008 < min(fit.estimates["ssrt_sd"].value for fit in fits) < 0.02
    assert all(np.isfinite(fit.table().loc["ssrt", ["lower", "upper"]]).all() for fit in fits)


def test_a_prior_can_ask_for_a_sharper_stop_runner():
    estimator = rs.MaximumLikelihood(RACE, priors={"stop.sigma": (0.003, 0.1)})
    fits = [estimator.fit(stop_signal_trials(seed, 200), seed) for seed in range(10)]
    assert min(fit.estimates["stop.sigma"].value for fit in fits) == pytest.approx(0.003, rel=0.01)


def test_an_interval_without_an_end_is_noted():
    trials = pd.DataFrame({"rt": np.random.default_rng(1).lognormal(-1, 0.3, 100), "correct": 1.0})
    fit = rs.MaximumLikelihood(rs.LogNormal(mu=rs.by("match"), sigma=1), likelihood="censored").fit(trials, 1)
    assert any(note.startswith("The data set no limit to go.mu[match=False],") for note in fit.notes)
    assert -1 < fit.estimates["go.mu[match=False]"].lower < 0.5


@pytest.mark.parametrize(("estimator", "count"), [(rs.PosteriorMode, 60), (rs.Bayes, 20)])
def test_the_default_priors_cover_a_usual_lba(estimator, count):
    lba, drifts = rs.LBA(drift=rs.by("match"), threshold=1, start_range=1, t0=0.1), np.array([2.5, 1.0])
    fits = []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        slopes = stats.truncnorm.rvs(-drifts, np.inf, drifts, size=(200, 2), random_state=rng)
        times = 0.25 + (0.5 + 0.5 * rng.random((200, 2))) / slopes
        trials = pd.DataFrame({"rt": times.min(axis=1), "correct": times.argmin(axis=1) == 0})
        fits.append(estimator(lba).fit(trials, seed))
    for name, truth in {"go.threshold": 0.5, "go.start_range": 0.5, "go.t0": 0.25}.items():
        assert np.mean([covers(fit, name, truth) for fit in fits]) >= 0.9, name
    assert np.mean([fit.estimates["go.threshold"].value for fit in fits]) == pytest.approx(0.5, abs=0.25)
