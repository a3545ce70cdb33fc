"""Broken assumptions, each against a closed form or brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs

GO = rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.5, t0=0.2)
STOP = rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05)
STAIRCASE = {"stop_share": 0.25, "ssd": rs.Staircase()}


def run(generator, seed=1, **design):
    return generator.simulate(rs.Design(**design), np.random.default_rng(seed))


def test_slowing_adds_its_times():
    races = (
        rs.Race(go=GO, stop=STOP, slowing=slowing)
        for slowing in (None, rs.Slowing(per_trial=0.001, after_stop=0.05))
    )
    plain, slowed = (run(race, trials=200, blocks=10, **STAIRCASE).trials for race in races)
    after_stop = plain.ssd.groupby(plain.block).shift().notna()
    expected = plain.rt + 0.001 * (plain.trial - 1) + 0.05 * after_stop
    np.testing.assert_allclose(slowed.rt[plain.ssd.isna()], expected[plain.ssd.isna()])


@pytest.mark.parametrize("correlation", [-0.8, 0.6])
def test_correlated_normal_runners_stop_as_the_bivariate_normal_says(correlation):
    go, stop = rs.SciPyRunner("norm", loc=0.5, scale=0.08), rs.SciPyRunner("norm", loc=0.2, scale=0.05)
    trials = run(
        rs.Race(go=go, stop=stop, correlation=correlation), trials=50_000, stop_share=1, ssd=0.24
    ).trials
    gap = stats.norm(0.5 - 0.2 - 0.24, np.sqrt(0.08**2 + 0.05**2 - 2 * correlation * 0.08 * 0.05))
    assert trials.rt.notna().mean() == pytest.approx(gap.cdf(0), abs=0.008)


@pytest.mark.parametrize("go", [GO, rs.DDM(drift=1, boundary=1.5, start=0.3, t0=0.2)], ids=["race", "ddm"])
def test_a_correlation_leaves_the_stop_runners_distribution_alone(go):
    design, rng = rs.Design(trials=20_000, factors={"stimulus": ["a", "b"]}), np.random.default_rng(1)
    race = rs.Race(go=go, stop=STOP, correlation=0.9).in_design(design)
    rows = race.rows(design.schedule(rng), None)
    cells = rows.cell
    go_time, _, stop_time = race.layout.draw(race.values, rows, np.ones(len(cells), dtype=bool), rng)
    assert stats.kstest(np.exp(STOP.logsf(stop_time)), "uniform").pvalue > 0.001
    assert stats.spearmanr(go_time[cells == 1], stop_time[cells == 1])[0] == pytest.approx(
        6 / np.pi * np.arcsin(0.45), abs=0.01
    )


def test_outliers_are_at_chance_and_ignore_the_stop_signal():
    race = rs.Race(
        go=GO,
        stop=STOP,
        fast_guesses=rs.Outliers(share=0.1, low=0.05, high=0.15),
        slow_outliers=rs.Outliers(share=0.05, low=8, high=9),
    )
    trials = run(race, trials=40_000, stop_share=0.5, ssd=-0.5).trials
    for own, share in [(trials[trials.rt < 0.15], 0.1), (trials[trials.rt > 8], 0.05 * 0.9)]:
        assert len(own) / len(trials) == pytest.approx(share, abs=0.005)
        assert own.correct.mean() == pytest.approx(0.5, abs=0.04) == own.ssd.notna().mean()


def test_a_fit_says_what_it_leaves_out():
    race = rs.Race(go=GO, stop=STOP, correlation=0.3, slowing=rs.Slowing(after_stop=0.05))
    trials = run(race, trials=300, **STAIRCASE).trials
    with pytest.raises(rs.InputError, match="no likelihood for a race with correlation"):
        race.log_likelihood(trials)
    assert "leaves out the model's correlation" in " ".join(rs.PosteriorMode(race).fit(trials, 1).notes)


def test_finishes_follow_the_delay_that_the_staircase_really_gave():
    go = rs.SciPyRunner("norm", loc=rs.linear(0.6, {"ssd": -0.2}), scale=0.05)
    race = rs.Race(go=go, stop=STOP, trigger_failure=0.3)
    stops = run(race, trials=600, stop_share=0.5, ssd=rs.Staircase(step=0.02)).trials.dropna(subset="ssd")
    np.testing.assert_allclose(
        stops.ssd.diff()[1:][stops.ssd[1:] > 0],
        np.where(stops.rt.isna(), 0.02, -0.02)[:-1][stops.ssd[1:] > 0],
    )
    exact = rs.with_changes(race, {"go.scale": 1e-9})
    trials = run(exact, trials=600, stop_share=0.5, ssd=rs.Staircase(step=0.02)).trials.dropna(subset="rt")
    np.testing.assert_allclose(trials.rt, 0.6 - 0.2 * trials.ssd.fillna(0), atol=1e-7)


VARYING = rs.Race(
    go=rs.Wald(
        drift=rs.linear(
            GO.drift,
            {"cut": rs.by("match", values={True: -1.5, False: 0.5})},
            terms={"cut": lambda ssd: np.exp(-ssd / 0.3)},
        ),
        threshold=rs.linear(1.5, {"load": 0.2}, link="log"),
        t0=0.2,
    ),
    stop=rs.ExGaussian(mu=rs.linear(0.2, {"ssd": -0.1}), sigma=0.03, tau=0.04, lower=0.05),
    trigger_failure=0.05,
)
VARYING_DESIGN = {"stop_share": 0.4, "ssd": [0.05, 0.2, 0.4, 0.6], "covariates": {"load": [-1, 0, 0.5, 2, 1]}}


def test_a_varying_races_likelihood_is_that_of_a_plain_race_for_each_trial():
    trials = run(VARYING, trials=30, **VARYING_DESIGN).trials
    expected = []
    for row in trials.itertuples():
        cut, ssd = np.nan_to_num([np.exp(-row.ssd / 0.3), row.ssd])
        drift = rs.by("match", values={True: 3 - 1.5 * cut, False: 1 + 0.5 * cut})
        changes = {
            "go.drift": drift,
            "go.threshold": 1.5 * np.exp(0.2 * row.load),
            "stop.mu": 0.2 - 0.1 * ssd,
        }
        expected.append(rs.with_changes(VARYING, changes).log_likelihood(trials.loc[[row.Index]])[0])
    np.testing.assert_allclose(VARYING.log_likelihood(trials), expected)

    likelihood = VARYING.likelihood(trials)
    values, free = likelihood.own_values(), [entry.free for entry in likelihood.parameters]
    differences = [
        (likelihood(values + step)[0] - likelihood(values - step)[0]) / 2e-6
        for step in 1e-6 * np.eye(len(values))[free]
    ]
    np.testing.assert_allclose(likelihood(values)[1][free], differences, rtol=1e-4, atol=1e-4)


def test_slopes_are_recovered_under_their_sweep_names():
    simulation = run(
        rs.with_changes(VARYING, {"go.threshold.slopes.load": 0.1}), trials=4000, **VARYING_DESIGN
    )
    fit = rs.Bayes(VARYING, likelihood="censored").fit(simulation.trials, 1)
    assert fit.status == "ok" and simulation.truth.values["go.threshold.slopes.load"] == 0.1
    assert {
        "go.drift.slopes.cut[match=True]",
        "stop.mu.intercept",
        "stop.mu.slopes.ssd",
    } < fit.estimates.keys()
    for name, estimate in fit.estimates.items():
        assert estimate.value == pytest.approx(simulation.truth.values[name], abs=4 * estimate.sd), name


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VARYING.check(rs.Design(trials=9)), "Unknown column 'load'"),
        (
            lambda: rs.with_changes(VARYING, {"stop.mu.slopes.ssd": -1}).check(
                rs.Design(trials=50, **VARYING_DESIGN)
            ),
            "On every trial",
        ),
        (lambda: rs.ExGaussian(mu=1, sigma=1, tau=1, lower=rs.linear(0.1, {"trial": 1})), "is a constant"),
        (
            lambda: VARYING.log_likelihood(pd.DataFrame({"rt": [0.5], "ssd": np.nan})),
            "needs the column 'load'",
        ),
        (lambda: rs.SciPyRunner("gama", shape=2), "Did you mean 'gamma'"),
        (lambda: rs.SciPyRunner("gamma"), "takes shape"),
        (lambda: rs.SciPyRunner("gamma", shape=-1), "does not allow"),
        (lambda: rs.SciPyRunner(stats.gamma(2)), "unfrozen"),
        (lambda: rs.Slowing(after_stop=50), "in seconds"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(rs.InputError, match=message):
        make()


def test_a_scipy_runner_has_the_likelihood_of_its_compiled_twin():
    trials = run(rs.Race(go=GO, stop=STOP), trials=100, **STAIRCASE).trials
    own = rs.Race(go=GO, stop=rs.SciPyRunner(stats.lognorm, shape=0.3, scale=0.2, loc=0.05))
    compiled = rs.Race(go=GO, stop=rs.LogNormal(mu=np.log(0.2), sigma=0.3, t0=0.05))
    np.testing.assert_allclose(own.log_likelihood(trials), compiled.log_likelihood(trials), atol=1e-6)


STATES = {
    name: rs.Choice(rt=rs.ShiftedWald(mean=mean, sd=0.1, skew=1.5), accuracy=0.8)
    for name, mean in [("a", 0.6), ("b", 0.75)]
}


def test_dwell_times_have_their_mean_and_spread():
    states = run(rs.DwellSwitching(states=STATES, dwell=6, regularity=10), trials=20_000).truth.states
    lengths = np.diff(np.flatnonzero(np.diff(states)))
    assert lengths.mean() == pytest.approx(6, abs=0.2) and lengths.var() == pytest.approx(
        5 + 25 / 10, rel=0.12
    )


def test_the_ceiling_allows_for_outliers():
    outliers = rs.Outliers(share=0.3, low=0.05, high=0.15)
    states = {"a": rs.Race(go=STATES["a"]), "b": rs.Race(go=STATES["b"], fast_guesses=outliers)}
    simulation = run(rs.MarkovSwitching(states=states, stay=0.5), trials=500)
    guesses = (simulation.trials.rt < 0.15).to_numpy()
    assert guesses.sum() > 40 and (simulation.truth.best_states == simulation.truth.states)[guesses].all()
