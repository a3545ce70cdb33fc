import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import racesim as rs

STOP = rs.ExGaussian(mu=0.2, sigma=0.03, tau=0.04)
DESIGN = rs.Design(
    trials=60,
    factors={"stimulus": ["left", "right"], "difficulty": ["easy", "hard"]},
    covariates={"load": [0.5, 1, 2]},
    stop_share=0.4,
    ssd=[0.1, 0.3, 0.5],
    deadline=1.5,
)


def learning(trial, final, gain, span):
    return final - gain * np.exp(-trial / span)


def race_with(**changes):
    race = rs.Race(go=rs.Wald(drift=2.5, threshold=1.5, t0=0.2), stop=STOP, trigger_failure=0.1)
    return rs.with_changes(race, {path.replace("__", "."): value for path, value in changes.items()})


def assert_exact_gradient(likelihood):
    values = likelihood.own_values()
    steps = 1e-6 * np.eye(len(values))
    differences = [(likelihood(values + step)[0] - likelihood(values - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(likelihood(values)[1], differences, rtol=2e-4, atol=2e-4)


def test_a_learning_curve_is_recovered():
    drift = rs.formula(learning, final=4.0, gain=2.0, span=150)
    race = rs.Race(go=rs.Wald(drift=drift, threshold=1.5, t0=0.2))
    simulation = race.simulate(rs.Design(trials=600), 1)
    priors = {"final": (1, 8), "gain": (-1, 4), "span": (20, 600)}
    fit = rs.Bayes(race, priors=priors, ess=200).fit(simulation.trials, 1)
    assert fit.status == "ok"
    for name in priors:
        estimate = fit.estimates[name]
        assert estimate.value == pytest.approx(simulation.truth.values[name], abs=3.5 * estimate.sd)
    assert fit.estimates["gain"].lower > 1 and fit.estimates["span"].upper < 400


EVERYWHERE = race_with(
    go__drift=rs.formula(
        lambda ssd, match, usual, rate: np.where(match, usual, 1.0) * (1 - np.exp(-rate * ssd) / 2),
        usual=rs.by("difficulty", values={"easy": 3.0, "hard": 2.0}),
        rate=5.0,
    ),
    go__threshold=rs.formula(
        lambda difficulty, trial, gap, rate: gap * (difficulty == "hard") + trial / trial.max() / rate,
        gap=0.2,
        rate=5.0,
        link="auto",
    ),
    stop__mu=rs.formula(lambda ssd, base, fall: base - fall * ssd, base=0.25, fall=rs.fixed(0.1)),
    trigger_failure=rs.formula(lambda ssd, odds: odds + 2 * ssd, odds=-2.0, link="logit"),
    go_failure=rs.linear(0.05, {"load": 0.3}, link="auto"),
    fast_guesses=rs.Outliers(share=rs.linear(0.02, {"trial": 0.001}), low=0.1, high=0.6),
)


def test_each_trial_is_scored_as_by_a_plain_race_with_its_values():
    trials = EVERYWHERE.simulate(DESIGN, 1).trials
    expected = []
    for row in trials.itertuples():
        ssd = 1e9 if math.isnan(row.ssd) else row.ssd
        kept = 1 - math.exp(-5 * ssd) / 2
        drifts = {True: kept * {"easy": 3, "hard": 2}[row.difficulty], False: kept}
        plain = race_with(
            responses=["left", "right"],
            go__drift=rs.by("match", values=drifts),
            go__threshold=math.exp(0.2 * (row.difficulty == "hard") + row.trial / 60 / 5),
            stop__mu=0.25 - 0.1 * min(ssd, 1),
            trigger_failure=special.expit(2 * ssd - 2),
            go_failure=special.expit(special.logit(0.05) + 0.3 * row.load),
            fast_guesses=rs.Outliers(share=0.02 + 0.001 * row.trial, low=0.1, high=0.6),
        )
        expected.append(plain.log_likelihood(trials.loc[[row.Index]])[0])
    np.testing.assert_allclose(EVERYWHERE.log_likelihood(trials), expected, rtol=1e-6)
    assert_exact_gradient(EVERYWHERE.likelihood(trials, cut_offs=(0.15, 1.2)))


@pytest.mark.parametrize(
    "function",
    [
        lambda load, a, b: a * load**b + load**0.5 * 2.0**-a,
        lambda load, a, b: np.sqrt(a) * np.square(b) + np.log1p(a * load) + np.expm1(b / load),
        lambda load, a, b: 3 + np.sin(a * load) + np.cos(b) * np.tanh(a - load),
        lambda load, a, b: special.ndtr(a - load) + special.expit(b) - special.logit(b / 2) + abs(b - load),
        lambda load, a, b: np.clip(a * load, 0.8, 2) + np.minimum(b, load) + np.logaddexp(a, b * load),
        lambda load, a, b: np.log2(a + 1) + np.log10(b + load) + np.floor(load),
    ],
)
def test_the_compiled_formula_is_the_one_that_numpy_computes(function):
    race = rs.Race(go=rs.Wald(drift=rs.formula(function, a=1.3, b=0.7), threshold=1.5))
    trials = pd.DataFrame({"rt": [0.4, 0.6, 0.9], "load": [0.5, 1.0, 2.0]})
    drift = function(trials["load"].to_numpy(), 1.3, 0.7)
    expected = stats.invgauss.logpdf(trials["rt"], 1 / (1.5 * drift), scale=1.5**2)
    np.testing.assert_allclose(race.log_likelihood(trials), expected, rtol=1e-9)
    assert_exact_gradient(race.likelihood(trials))


def test_simulated_failures_follow_their_formula():
    race = race_with(go_failure=rs.formula(lambda load, top: top * load / 2, top=0.4))
    trials = race.simulate(rs.Design(trials=30_000, covariates={"load": [0, 1, 2]}), 1).trials
    np.testing.assert_allclose(trials["rt"].isna().groupby(trials["load"]).mean(), [0, 0.2, 0.4], atol=0.015)


def test_a_coefficient_is_shared_swept_and_drawn_under_one_name():
    shared = rs.formula(lambda delay: delay, delay=0.1)
    race = race_with(go__t0=shared, stop=rs.Wald(drift=10, threshold=1, t0=shared))
    assert race.parameter_names(DESIGN).count("delay") == 1
    assert rs.Bayes(race).priors_in(DESIGN)["delay"] == rs.Bayes(race_with()).priors_in(DESIGN)["go.t0"]
    population = rs.Population(model=race, people=3, parameters={"delay": stats.uniform(0.1, 0.1)})
    for person in population.simulate(DESIGN, 1).people.values():
        assert person.truth.values["ssrt"] == pytest.approx(0.1 + person.truth.values["delay"])
    study = rs.Study(
        generator=race, design=DESIGN, estimators={"n": len}, sweep=rs.grid({"generator.delay": [0.1, 0.3]})
    )
    assert study.simulate(condition=1).truth.values["ssrt"] == pytest.approx(0.4)


def test_the_ssrt_of_a_changing_stop_runner_is_that_over_the_stop_trials():
    race = race_with(stop__mu=rs.linear(0.30, {"ssd": -0.2}))
    design = rs.with_changes(DESIGN, {"trials": 600, "ssd": rs.Staircase()})
    simulation = race.simulate(design, 1)
    means = 0.34 - 0.2 * simulation.trials["ssd"].dropna()
    assert simulation.truth.values["ssrt"] == pytest.approx(means.mean())
    assert simulation.truth.values["ssrt_sd"] == pytest.approx(np.hypot(0.05, means.std(ddof=0)))
    likelihood = race.likelihood(simulation.trials)
    assert likelihood.derived(likelihood.own_values())["ssrt"] == pytest.approx(means.mean())


def test_a_delay_that_the_staircase_never_reaches_is_no_error():
    race = race_with(stop__mu=rs.formula(lambda ssd, base: base - 0.3 * ssd, base=0.3))
    design = rs.with_changes(DESIGN, {"trials": 200, "ssd": rs.Staircase()})
    assert 0.3 < race.simulate(design, 1).truth.values["design.p_respond"] < 0.7


def test_states_can_have_formulas_and_share_a_coefficient():
    slower = rs.formula(lambda trial, step: 0.3 + step * trial, step=0.001)
    states = {
        name: rs.DDM(drift=drift, boundary=1, t0=slower) for name, drift in [("fast", 4), ("slow", 0.5)]
    }
    switching = rs.with_changes(rs.MarkovSwitching(states=states, stay=0.9), {"step": 0.002})
    simulation = switching.simulate(rs.Design(trials=500), 1)
    decision = simulation.trials["rt"] - 0.3 - 0.002 * simulation.trials["trial"]
    assert 0 < decision.min() < 0.05 and simulation.truth.values["step"] == 0.002
    assert np.mean(simulation.truth.best_states == simulation.truth.states) > 0.75


def test_a_populations_mean_can_follow_a_covariate():
    source = rs.formula(lambda age, slope: stats.norm(0.1 + slope * age, 0.01), slope=0.002)
    population = rs.Population(
        model=race_with(), people=400, covariates={"age": [20, 70]}, parameters={"stop.mu": source}
    )
    people = rs.with_changes(population, {"slope": 0.003}).draw(DESIGN, 1).groupby("age")["stop.mu"]
    np.testing.assert_allclose([people.mean(), people.std()], [[0.16, 0.31], [0.01, 0.01]], atol=0.003)


def fit(drift, **options):
    race = race_with(go__drift=drift)
    return rs.PosteriorMode(race, **options).check(race_with().simulate(DESIGN, 1).trials)


def run(**changes):
    return race_with(**changes).simulate(DESIGN, 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rs.formula(learning, final=1, gain=1, spam=1), "Did you mean 'span'"),
        (lambda: run(go__drift=rs.formula(learning, final=1, gain=1)), "Unknown column 'span'"),
        (lambda: run(go__drift=rs.formula(learning, final=1, gain=2, span=9)), "is -0.78.* where trial is 1"),
        (lambda: run(go__drift=rs.formula(lambda ssd, a: a + ssd, a=1)), "ssd is infinite on go trials"),
        (lambda: run(go__drift=rs.formula(lambda a: a - 2, a=1)), "go.drift must be"),
        (lambda: run(go__drift=rs.formula(lambda trial: math.exp(trial))), "NumPy's functions"),
        (lambda: run(go__drift=rs.formula(lambda stop: stop, stop=1)), "cannot be called 'stop'"),
        (lambda: run(go__drift=rs.formula(lambda a: a, a=1, link="logit")), "is no probability"),
        (lambda: run(go__drift=rs.fixed(rs.formula(lambda a: a, a=1))), "around each coefficient"),
        (
            lambda: run(go__drift=rs.formula(lambda a: a, a=1), go__t0=rs.formula(lambda a: a, a=0.2)),
            "'a' is 1 in go.drift and 0.2 in go.t0",
        ),
        (lambda: fit(rs.formula(learning, final=3, gain=1, span=9)), "coefficient final needs a prior"),
        (lambda: fit(rs.formula(lambda trial, a: 1 + (trial > a), a=9), priors={"a": (1, 50)}), "greater"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(rs.InputError, match=message):
        make()
