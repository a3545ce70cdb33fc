import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import racesim as rs
from racesim.estimators.bayes.notes import has_two_modes

RACE = rs.Race(
    go=rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=0.2),
    stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05),
    trigger_failure=0.05,
    go_failure=0.02,
)


def simulated(race=RACE, trials=960, deadline=2.0, seed=1):
    design = rs.Design(
        factors={"stimulus": ["left", "right"]},
        trials=trials,
        stop_share=0.25,
        ssd=rs.Staircase(),
        deadline=deadline,
    )
    return race.simulate(design, np.random.default_rng(seed)).trials


def test_the_reference_posterior(reference):
    table = pd.read_csv(reference / "rdex_parameters.csv", index_col=0)
    rate = {"lower": 0.001, "upper": 0.999}
    bounds = {"go.t0": {"lower": 0.05}, "trigger_failure": rate, "go_failure": rate}
    priors = {
        name: rs.Prior(mean=row.prior_mean, sd=row.prior_sd, scale=row.prior_scale, **bounds.get(name, {}))
        for name, row in table.iterrows()
    }
    cells = {
        "go.drift": rs.by("block_type", "difficulty", "match"),
        "go.threshold": rs.by("block_type", "cue", "accumulator"),
    }
    bayes = rs.Bayes(rs.with_changes(RACE, cells), priors=priors, likelihood="paper", ess=20_000)
    fit = bayes.fit(pd.read_csv(reference / "rdex_trials.csv"), 1)
    ours = fit.table().loc[table.index]
    assert fit.status == "ok" and ours.ess.min() >= 20_000
    assert ((ours.estimate - table.posterior_mean).abs() / table.posterior_sd).max() < 0.1
    np.testing.assert_allclose(ours.sd, table.posterior_sd, rtol=0.05)


PRIORS = {
    "go.drift[match=True]": rs.Prior(mean=3, sd=1, upper=4),
    "go.t0": rs.Prior.between(0.1, 0.3, scale="log", lower=0.05, upper=0.25),
    "stop.sigma": rs.Prior(mean=0.03, sd=0.05, lower=0.01),
    "trigger_failure": rs.Prior(mean=-1.5, sd=0.7, scale="probit", upper=0.2),
    "go_failure": rs.Prior(mean=-2, sd=0.7, scale="probit", lower=0.001),
}


def test_coordinates_carry_the_right_gradient_and_jacobian():
    posterior = rs.Bayes(RACE, priors=PRIORS).posterior(simulated(trials=100))
    for point in posterior.starts(3, np.random.default_rng(1)):
        values, steps = posterior.values(point), 1e-5 * np.eye(len(point))
        np.testing.assert_allclose(posterior.point(values), point, atol=1e-8)
        differences = [
            (posterior.density(point + step)[0] - posterior.density(point - step)[0]) / 2e-5 for step in steps
        ]
        np.testing.assert_allclose(posterior.density(point)[1], differences, rtol=1e-4, atol=1e-4)

        def linked(point):
            return np.array(
                [
                    prior.link(value)
                    for prior, value in zip(posterior.priors, posterior.values(point), strict=True)
                ]
            )

        jacobian = np.array([(linked(point + step) - linked(point - step)) / 2e-5 for step in steps])
        exact = [stats.truncnorm(*(p.link(p.bounds) - p.mean) / p.sd, p.mean, p.sd) for p in posterior.priors]
        expected = (
            sum(each.logpdf(x) for each, x in zip(exact, linked(point), strict=True))
            + np.linalg.slogdet(jacobian)[1]
        )
        assert posterior.log_prior(point) - posterior.log_prior_normaliser == pytest.approx(
            expected, abs=1e-6
        )


@pytest.mark.parametrize("estimator", [rs.Bayes, rs.PosteriorMode, rs.MaximumLikelihood])
def test_the_models_values_never_reach_the_fit(estimator):
    other = rs.with_changes(
        RACE, {"go.drift": rs.by("match"), "go.t0": 5.0, "stop.mu": 3.0, "go_failure": 0.9}
    )
    first, second = (estimator(race).fit(simulated(), np.random.default_rng(1)) for race in (RACE, other))
    assert first.status == "ok"
    pd.testing.assert_frame_equal(first.table(), second.table())


def test_a_default_fit_meets_its_rule_and_derives_contrasts():
    derived = {
        "advantage": lambda p: p["go.drift[match=True]"] - p["go.drift[match=False]"],
        "t0": lambda p: p["go.t0"],
    }
    fit = rs.Bayes(rs.with_changes(RACE, {"go.t0": rs.fixed(0.2)}), derived=derived).fit(simulated(), 1)
    table = fit.table().drop("t0")
    assert "go.t0" not in table.index and fit.estimates["t0"].value == pytest.approx(0.2)
    assert table.ess.min() >= 400 and table.rhat.max() < 1.01
    assert table.loc["advantage", "estimate"] == pytest.approx(2.0, abs=4 * table.loc["advantage", "sd"])
    assert table.loc["ssrt", "median"] == pytest.approx(0.25, abs=4 * table.loc["ssrt", "sd"])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_export_to_arviz():
    arviz = pytest.importorskip("arviz")
    fit = rs.Bayes(RACE).fit(simulated(), 1)
    assert float(arviz.rhat(fit.to_arviz())["ssrt"]) == pytest.approx(fit.estimates["ssrt"].rhat, abs=1e-4)


def test_a_spent_budget_is_in_the_status():
    fit = rs.Bayes(RACE, ess=5000, budget=5000).fit(simulated(), 1)
    assert fit.status.startswith("not converged") and "gradients" in fit.notes[-1]


def test_two_anticipations_move_nothing_and_are_reported():
    clean = simulated()
    dirty = pd.concat([clean, clean[clean.ssd.isna() & clean.rt.notna()].head(2).assign(rt=0.03)])
    before, after = (rs.Bayes(RACE, ess=2000).fit(data, 1) for data in (clean, dirty))
    for name in ("go.t0", "ssrt"):
        assert after.estimates[name].value == pytest.approx(before.estimates[name].value, abs=0.01)
    assert "Responses treated as anticipations: 2, with RTs up to 0.030 s." in after.notes


@pytest.mark.parametrize("told", [True, False])
def test_slow_trials_do_not_pass_for_go_failures(told):
    race = rs.with_changes(RACE, {"go.threshold": 1.5})
    data = simulated(race, trials=20_000, deadline=1.0)
    assert data.rt[data.ssd.isna()].isna().mean() > 0.06
    fit = rs.PosteriorMode(RACE).fit(data if told else data.drop(columns="deadline"), 1)
    estimate = fit.estimates["go_failure"]
    assert estimate.lower < 0.02 < estimate.upper < 0.04


def test_a_cut_off_does_not_bias_the_fit():
    fit = rs.PosteriorMode(RACE, likelihood="censored", min_rt=0.55, max_rt=1.1).fit(
        simulated(trials=40_000), 1
    )
    for name, truth in RACE.parameters(rs.Design(trials=1)).items():
        estimate = fit.estimates[name]
        assert estimate.value == pytest.approx(truth, abs=estimate.upper - estimate.lower), name


def test_maximum_likelihood_matches_scipy():
    times = rs.ExGaussian(mu=0.5, sigma=0.05, tau=0.1).sample(2000, np.random.default_rng(1))
    fit = rs.MaximumLikelihood(rs.ExGaussian(mu=1, sigma=1, tau=1), likelihood="censored").fit(
        pd.DataFrame({"rt": times}), 1
    )
    best = optimize.minimize(
        lambda x: -stats.exponnorm.logpdf(times, x[2] / x[1], x[0], x[1]).sum(),
        [0.5, 0.05, 0.1],
        method="Nelder-Mead",
        tol=1e-9,
    )
    np.testing.assert_allclose(fit.table().estimate[["go.mu", "go.sigma", "go.tau"]], best.x, rtol=1e-4)
    assert fit.estimates["aic"].value == pytest.approx(2 * best.fun + 6)


@pytest.mark.parametrize(
    "go",
    [
        rs.ExGaussian(mu=rs.by("match", values={True: 0.5, False: 0.65}), sigma=0.08, tau=0.1),
        rs.LBA(drift=rs.by("match", values={True: 2.5, False: 1.0}), threshold=0.8, start_range=0.5, t0=0.2),
        rs.LogNormal(mu=rs.by("match", values={True: -0.9, False: -0.3}), sigma=0.4, t0=0.2),
        rs.DDM(drift=1.2, boundary=1.5, start=0.55, t0=0.3),
        rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.12, skew=1.3), accuracy=0.8),
    ],
    ids=lambda go: type(go).__name__,
)
def test_other_go_sides_are_recovered(go):
    race = rs.with_changes(RACE, {"go": go})
    fit, truths = rs.Bayes(race).fit(simulated(race), 1), race.parameters(rs.Design(trials=1))
    assert fit.status == "ok"
    for name in fit.estimates.keys() - {"anticipation", "lapse"}:
        assert fit.estimates[name].value == pytest.approx(truths[name], abs=4 * fit.estimates[name].sd), name


def test_a_runner_in_scipy_gives_the_compiled_runners_mode():
    @rs.model
    class Own(rs.Runner):
        mu: rs.Value = rs.parameter(rs.REAL)
        sigma: rs.Value = rs.parameter(rs.POSITIVE)

        def sample(self, size, rng):
            return rng.lognormal(self.mu, self.sigma, size)

        def logpdf(self, t):
            return stats.lognorm.logpdf(t, self.sigma, scale=np.exp(self.mu))

        def logsf(self, t):
            return stats.lognorm.logsf(t, self.sigma, scale=np.exp(self.mu))

    priors, data = {"stop.mu": (-2.5, -1), "stop.sigma": (0.1, 0.6)}, simulated(trials=300)
    own, compiled = (
        rs.PosteriorMode(rs.with_changes(RACE, {"stop": kind(mu=0, sigma=1)}), priors=priors, starts=1)
        .fit(data, 1)
        .table()
        for kind in (Own, rs.LogNormal)
    )
    np.testing.assert_allclose(own.estimate, compiled.estimate, rtol=5e-3)


def test_a_second_mode_and_a_pile_up_are_noted():
    rng = np.random.default_rng(1)
    assert has_two_modes(np.r_[rng.normal(0, 1, 1000), rng.normal(6, 1, 400)])
    assert not any(has_two_modes(rng.gamma(shape, size=1000)) for shape in np.geomspace(0.5, 50, 100))
    fit = rs.Bayes(RACE, priors={"go.t0": rs.Prior(mean=0.3, sd=0.3, lower=0.28)}).fit(simulated(), 1)
    assert "The posterior piles up against a bound of go.t0." in fit.notes


def test_data_without_stop_trials_or_responses_give_no_estimate_of_them():
    data = simulated()
    fit = rs.Bayes(RACE).fit(data[data.ssd.isna()], 1)
    assert np.isnan(fit.estimates["ssrt"].value) and np.isfinite(fit.estimates["go.t0"].value)
    assert rs.Bayes(RACE).fit(data.assign(rt=np.nan), 1).status == "no responses"


def test_prior_predictive_people_follow_the_priors():
    design = rs.Design(trials=2)
    people = rs.Bayes(RACE, priors={"go.t0": (0.1, 0.4)}).prior_population(design, 4000).draw(design)
    np.testing.assert_allclose(people["go.t0"].quantile([0.025, 0.975]), [0.1, 0.4], rtol=0.06)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda data: rs.Bayes(RACE, priors={"stop.sigam": (0.01, 0.1)}), "Did you mean 'stop.sigma'"),
        (
            lambda data: rs.Bayes(RACE, priors={"go.drift[match=true]": (1, 2)}).check(data),
            r"go.drift\[match=True\]",
        ),
        (lambda data: rs.Bayes(RACE, priors={"go.t0": 0.2}).fit(data), "The prior of go.t0"),
        (lambda data: rs.Bayes(RACE, likelihood="papr"), "Did you mean 'paper'"),
        (lambda data: rs.Bayes(RACE, min_rt=200), "in seconds"),
        (lambda data: rs.Bayes(RACE).fit(data.assign(rt=data.rt * 1000)), "milliseconds"),
        (lambda data: rs.Bayes(RACE).fit(data.drop(columns="ssd")), "needs the column 'ssd'"),
        (lambda data: rs.Bayes(RACE).fit(data.assign(participant=data.trial % 2)), "fits one person"),
        (
            lambda data: rs.Bayes(rs.Race(go=RACE.go, stop=RACE.stop), likelihood="paper").fit(data),
            "Give it a go_failure",
        ),
        (lambda data: rs.rdex(by={"drift": ["dificulty", "match"]}).fit(data), "Unknown factor 'dificulty'"),
        (lambda data: rs.rdex(by={"drfit": "match"}), "Did you mean 'drift'"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(rs.InputError, match=message):
        attempt(simulated(trials=400))


def test_a_ddms_default_priors_follow_its_noise():
    data = simulated(rs.with_changes(RACE, {"go": rs.DDM(drift=1.2, boundary=1.5, t0=0.3)}), trials=200)
    unit, tenth = (
        rs.PosteriorMode(rs.with_changes(RACE, {"go": rs.DDM(drift=1, boundary=1, t0=0.1, noise=noise)}))
        .fit(data, 1)
        .table()
        for noise in (1.0, 0.1)
    )
    evidence = ["go.drift", "go.boundary"]
    np.testing.assert_allclose(tenth.estimate[evidence] * 10, unit.estimate[evidence], rtol=1e-3)


@pytest.mark.parametrize("levels", [[1, 0], ["word", "nonword"]])
def test_a_ddms_start_means_the_same_in_simulation_and_in_a_file(levels):
    race = rs.Race(go=rs.DDM(drift=1.5, boundary=1.5, start=0.7, t0=0.2))
    data = race.simulate(
        rs.Design(factors={"stimulus": levels}, trials=1000), np.random.default_rng(1)
    ).trials
    for recorded in (data, data.astype({"stimulus": str, "response": str})):
        assert rs.PosteriorMode(race).fit(recorded, 1).estimates["go.start"].value == pytest.approx(
            0.7, abs=0.04
        )


def test_a_stop_runner_with_no_digits_above_its_bound_is_not_likely():
    race = rs.with_changes(RACE, {"stop.mu": 0.0213965, "stop.sigma": 2.09461e-14, "stop.tau": 5.96972e-22})
    assert race.log_likelihood(pd.DataFrame({"rt": [np.nan], "ssd": 0.2}))[0] <= 0


def test_a_cell_without_stop_trials_has_no_ssrt():
    data = simulated().assign(half=lambda data: np.where(data.trial <= 480, "first", "second"))
    fit = rs.rdex(by={"stop.mu": "half"}).fit(data[(data.half == "first") | data.ssd.isna()], 1)
    assert (
        np.isnan(fit.estimates["ssrt[half=second]"].value) and fit.estimates["ssrt[half=first]"].value > 0.2
    )


def test_presets_keep_match_and_fix_what_they_are_given():
    families = rs.rdex(
        by={"drift": "stimulus"}, **{"model.go.t0": 0.1, "model.trigger_failure": 0}
    ).model.free_families()
    assert (
        families["go.drift"] == ("stimulus", "match") and not {"go.t0", "trigger_failure"} & families.keys()
    )


@pytest.mark.parametrize(
    "options",
    [{"model.stop.lower": 50}, {"max_rt": 1500}, {"priors.go.t0": (100, 300)}, {"model.go.t0": 200}],
)
def test_options_in_milliseconds_are_refused(options):
    with pytest.raises(rs.InputError, match="seconds"):
        rs.rdex(**options).check(simulated(trials=100))


def test_truths_follow_a_fitted_models_finer_or_reordered_cells():
    design = rs.Design(factors={"stimulus": ["left", "right"]}, trials=50, stop_share=0.2, ssd=0.2)
    finer = rs.Bayes(rs.with_changes(RACE, {"go.drift": rs.by("stimulus", "match")}))
    truths = finer.data_truths(RACE.simulate(design, np.random.default_rng(1)))
    assert truths["go.drift[stimulus=left,match=True]"] == 3.0 and np.isfinite(truths["log_likelihood"])


def test_a_shift_by_any_name_finds_a_start():
    @rs.model
    class Delayed(rs.Runner):
        delay: rs.Value = rs.parameter(rs.NON_NEGATIVE, typical=(0.2, 0.6))

        def sample(self, size, rng):
            return self.delay + rng.gamma(3, 0.05, size)

        def logpdf(self, t):
            return stats.gamma.logpdf(t, 3, self.delay, 0.05)

        def logsf(self, t):
            return stats.gamma.logsf(t, 3, self.delay, 0.05)

    data = pd.DataFrame({"rt": Delayed(delay=0.1).sample(300, np.random.default_rng(1))})
    fit = rs.PosteriorMode(Delayed(delay=0.1), likelihood="censored", starts=1).fit(data, 1)
    assert fit.estimates["go.delay"].value == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("name", "participant"), [("flashing_dots", 2), ("hedge2018", 10)])
def test_two_anticipations_do_not_move_a_real_persons_fit(name, participant, shared):
    trials = pd.read_csv(shared / "data" / "tidy" / f"{name}.csv").query("participant == @participant")
    dirty = pd.concat([trials, trials[trials.ssd.isna() & trials.rt.notna()].head(2).assign(rt=0.03)])
    before, after = (rs.rdex(wandering=False, ess=1500).fit(data, 1) for data in (trials, dirty))
    assert before.status == after.status == "ok"
    for target in ("go.t0", "ssrt"):
        assert after.estimates[target].value == pytest.approx(before.estimates[target].value, abs=0.01)


def test_equal_rts_give_no_estimates():
    data = simulated(trials=100)
    assert rs.Bayes(RACE).fit(data.assign(rt=data.rt * 0 + 0.5), 1).status == "no variation in the RTs"


@pytest.mark.parametrize(("failures", "status"), [(0.0, "ok"), (0.6, "undetermined")])
def test_a_stop_runner_whose_mean_runs_away_is_no_usable_fit(failures, status):
    go, stop = (
        rs.Wald(drift=3.0, threshold=1.5, t0=0.2),
        rs.Wald(drift=3.0, threshold=0.3, t0=rs.fixed(0.1)),
    )
    design = rs.Design(trials=800, stop_share=0.5, ssd=[0.0, 0.1, 0.2])
    trials = rs.Race(go=go, stop=stop, trigger_failure=failures, responses=1).simulate(design, 1).trials
    fit = rs.MaximumLikelihood(rs.Race(go=go, stop=stop, responses=1), likelihood="censored").fit(trials, 1)
    assert fit.status.startswith(status)
