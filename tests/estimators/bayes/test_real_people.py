"""Default fits of people who drift and lapse."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import racesim as rs

DDM = rs.DDM(drift=2.0, boundary=1.2, t0=0.3)
WALDS = rs.Wald(drift=rs.by("match", values={True: 3.8, False: 1.0}), threshold=1.6, t0=0.2)
RACE = rs.Race(go=WALDS, stop=rs.ExGaussian(mu=0.18, sigma=0.03, tau=0.04), trigger_failure=0.05)
STOPPING = rs.Design(trials=900, stop_share=0.25, ssd=rs.Staircase())
QUICK = {"ess": 100, "rhat": 1.05}


def choices(seed, threshold=1.6, trials=700):
    """A race of two Walds, from NumPy's own."""
    rng = np.random.default_rng(seed)
    right, wrong = (0.2 + rng.wald(threshold / drift, threshold**2, trials) for drift in (3.8, 1.0))
    return pd.DataFrame({"correct": 1.0 * (right < wrong), "rt": np.minimum(right, wrong)})


def drifts(fit):
    return any("drift:" in note for note in fit.notes)


def test_the_default_is_right_where_the_threshold_swings_and_the_plain_model_says_that_it_is_not():
    threshold = 1.6 * np.exp(0.4 * np.sin(np.arange(700) / 25))
    data = [choices(seed, threshold).assign(ssd=np.nan) for seed in range(4)]
    default, plain = ([rs.rdex(wandering=own, **QUICK).fit(one, 1) for one in data] for own in (True, False))
    assert np.mean([fit.estimates["go.t0"].value for fit in default]) == pytest.approx(0.2, abs=0.025)
    assert np.mean([fit.estimates["go.t0"].value for fit in plain]) < 0.15
    assert all(0.15 < fit.estimates["wandering.sd"].value < 0.4 for fit in default)
    assert all(map(drifts, plain)) and not any(map(drifts, default))


def test_steady_people_and_modelled_trends_get_no_note_of_drift():
    steady = rs.PosteriorMode(WALDS, starts=1)
    assert not any(drifts(steady.fit(choices(seed), 1)) for seed in range(20))
    learning = rs.with_changes(WALDS, {"threshold": rs.linear(1.6, {"trial": 0.001})})
    data = choices(1, 1.6 + 0.001 * np.arange(700)).assign(trial=np.arange(700))
    assert drifts(steady.fit(data, 1)) and not drifts(rs.PosteriorMode(learning).fit(data, 1))


def test_slowing_and_wandering_are_recovered_under_their_names():
    parts = {
        "slowing": rs.Slowing(after_stop=0.06),
        "wandering": rs.Wandering("threshold", sd=0.2, persistence=0.95),
    }
    simulation = rs.with_changes(RACE, parts).simulate(STOPPING, 1)
    fit = rs.rdex(slowing="after_stop", **QUICK).fit(simulation.trials, 1)
    for name in ("slowing.after_stop", "wandering.sd", "wandering.persistence", "ssrt"):
        assert fit.estimates[name].value == pytest.approx(
            simulation.truth.values[name], abs=3.5 * fit.estimates[name].sd
        )
    assert fit.status == "ok" and fit.estimates["slowing.after_stop"].lower > 0.02


def test_late_responses_leave_the_drift_alone():
    estimates = {"robust": [], "censored": []}
    for seed in range(12):
        data, rng = choices(seed), np.random.default_rng([seed, 1])
        data["rt"] += (rng.random(700) < 0.02) * rng.uniform(0.5, 1.5, 700)
        for kind, found in estimates.items():
            found.append(
                rs.Bayes(WALDS, likelihood=kind, **QUICK).fit(data, 1).estimates["go.drift[match=True]"].value
            )
    assert (
        np.mean(estimates["robust"]) == pytest.approx(3.8, abs=0.2) and np.mean(estimates["censored"]) < 3.4
    )


OUTLIERS = {
    "fast_guesses": rs.Outliers(share=0.01, low=0.1, high=0.2),
    "slow_outliers": rs.Outliers(share=0.01, low=2, high=3),
}


@pytest.mark.parametrize("race", [rs.Race(go=DDM), rs.Race(go=WALDS), rs.Race(go=DDM, **OUTLIERS)])
@pytest.mark.parametrize("rt", [0.001, 4.0, 1174.8])
def test_no_single_rt_moves_a_fit_far(race, rt):
    trials = race.simulate(rs.Design(trials=400), 1).trials
    before, after = (
        rs.Bayes(race).fit(data, 1).estimates
        for data in (trials, trials.assign(rt=trials.rt.mask(trials.trial == 9, rt)))
    )
    for name in (own for own in before if own.startswith("go.")):
        assert after[name].value == pytest.approx(before[name].value, abs=0.6 * before[name].sd), name


def test_a_real_person_with_an_rt_of_twenty_minutes(shared):
    trials = rs.read_trials(next((shared / "data/speed_acc").glob("*.RData")))
    own = trials[trials.participant == trials.participant[trials.rt.idxmax()]]
    fit = rs.Bayes(DDM).fit(own[["correct", "rt"]], 1)
    trimmed = rs.Bayes(DDM).fit(own.loc[own.rt < 3, ["correct", "rt"]], 1)
    assert own.rt.max() == pytest.approx(1174.8, abs=0.1) and fit.status == "ok"
    for name in ("go.boundary", "go.t0"):
        assert fit.estimates[name].value == pytest.approx(trimmed.estimates[name].value, rel=0.02)


@pytest.mark.parametrize("go", [DDM, WALDS])
@pytest.mark.parametrize("likelihood", ["robust", "censored"])
def test_cut_offs_need_no_deadline(go, likelihood):
    simulation = rs.Race(go=go).simulate(rs.Design(trials=2000), 1)
    fit = rs.Bayes(go, likelihood=likelihood, max_rt=0.9, **QUICK).fit(simulation.trials, 1)
    assert fit.status == "ok"
    for name, truth in simulation.truth.values.items():
        if name in fit.estimates:
            assert fit.estimates[name].value == pytest.approx(truth, abs=4 * fit.estimates[name].sd), name


@pytest.mark.parametrize(
    ("prior", "known"),
    [
        (rs.Prior(mean=0.2, sd=0.5, scale="log"), stats.lognorm(0.5, scale=np.exp(0.2))),
        (rs.Prior.beta(3, 5), stats.beta(3, 5)),
        (rs.Prior.exponential(4), stats.expon(scale=0.25)),
    ],
)
def test_a_priors_log_density(prior, known):
    assert prior.log_density(0.7) - prior.log_density(0.2) == pytest.approx(
        known.logpdf(0.7) - known.logpdf(0.2)
    )


@pytest.mark.parametrize(
    ("go", "name"),
    [
        (rs.Wald(drift=rs.fixed(3), threshold=1.5), "threshold"),
        (rs.DDM(drift=rs.fixed(1), boundary=rs.fixed(1), start=0.5), "start"),
    ],
)
def test_hops_between_the_modes_of_wandering_keep_the_posterior(go, name):
    """With one free parameter, hops alone stay on a lattice, whose exact weights are known."""
    race = rs.Race(go=go, wandering=rs.Wandering(name, sd=rs.fixed(0.5), persistence=rs.fixed(0.999)))
    trials, rng = race.simulate(rs.Design(trials=15), 1).trials, np.random.default_rng(1)
    posterior = rs.Bayes(race, likelihood="censored").posterior(trials)
    link, back = (np.log, np.exp) if name == "threshold" else (special.logit, special.expit)
    point, visited = posterior.point(np.array([0.6])), []
    for _ in range(4000):
        visited.append(link(posterior.values(point := posterior.density.hop(point, rng))[0]))
    lattice = link(0.6) + np.arange(-8, 9) * 0.5 * 2 / 7**0.5
    points, nearby = (posterior.point(back(lattice + step)[:, None]) for step in (0, 1e-6))
    weights = np.exp([posterior.density(own)[0] for own in points]) * (nearby - points)[:, 0]
    assert np.mean(visited) == pytest.approx(np.average(lattice, weights=weights), abs=0.06)
    assert np.std(visited) > 0.2
