import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import racesim as rs
from racesim.estimators.hmm.series import read_observations
from racesim.estimators.hmm.state_count import dependence

GUESS = rs.Choice(rt=rs.ShiftedWald(mean=0.3, sd=0.07, skew=1.25), accuracy=0.5)
FAST = rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7)
SLOW = rs.Choice(rt=rs.ShiftedWald(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9)


def value(fit, target):
    return fit.estimates[target].value


def simulate(*states, trials=500, stay=0.8, seed=0):
    generator = rs.MarkovSwitching(states={str(n): state for n, state in enumerate(states)}, stay=stay)
    return generator.simulate(rs.Design(trials=trials), np.random.default_rng(seed))


def below_ceiling(fit, person):
    return np.mean(person.truth.best_states == person.truth.states) - np.mean(
        fit.states == person.truth.states
    )


@pytest.mark.parametrize("states", [(FAST,), (FAST, SLOW), (GUESS, FAST, SLOW)], ids=len)
def test_the_number_of_states_is_found_and_the_ceiling_nearly_reached(states):
    people = [simulate(*states, trials=750, seed=seed) for seed in range(8)]
    fits = [rs.HMM().fit(person.trials, 1) for person in people]
    assert [value(fit, "states") for fit in fits] == [len(states)] * 8
    assert np.mean(list(map(below_ceiling, fits, people))) < 0.007


def test_outliers_make_no_state_and_swap_no_labels(person):
    rt = person.rt.to_numpy().copy()
    rt[np.flatnonzero(person.state == 1)[[5, 60, 120, 180]]] = 1174.8, 3.0, 4.5, 0.001
    fit = rs.HMM().fit(person.assign(rt=rt), 1)
    assert value(fit, "states") == 2
    assert np.mean(fit.states == person.state) > 0.93
    assert value(fit, "rt.outliers[state=1]") > 0.005


def test_a_coarse_clock_makes_no_states():
    trials = simulate(SLOW).trials
    assert value(rs.HMM().fit(trials.assign(rt=trials.rt.round(1)), 1), "states") == 1


TIES = {
    "filled with one value": lambda rt, some: np.where(some, 0.75, rt),
    "at a ceiling": lambda rt, some: np.minimum(rt, np.quantile(rt, 0.85)),
    "in a run": lambda rt, some: np.where(np.arange(len(rt)) < 75, 0.5, rt),
    "some on a coarse clock": lambda rt, some: np.where(some, rt.round(1), rt),
    "among milliseconds": lambda rt, some: np.where(some, 2.0, rt.round(3)),
}


@pytest.mark.parametrize("states", [(SLOW,), (FAST, SLOW)], ids=len)
@pytest.mark.parametrize("tie", TIES.values(), ids=TIES)
def test_tied_values_make_no_state(tie, states):
    for seed in range(3):
        trials, some = simulate(*states, seed=seed).trials, np.random.default_rng(seed).random(500) < 0.15
        fit = rs.HMM().fit(trials.assign(rt=tie(trials.rt.to_numpy(), some)), 1)
        assert value(fit, "states") == len(states)
        assert "lie in heaps" in fit.notes[0]


@pytest.mark.parametrize("digits", [1, 2, 3])
def test_a_clocks_ticks_are_no_heaps(digits, person):
    assert rs.HMM().fit(person.assign(rt=person.rt.round(digits)), 1).notes == ()


def test_a_long_session_makes_no_states_out_of_a_slight_misfit():
    rt = 0.3 + np.random.default_rng(0).gamma(1.5, 0.1, 20_000)
    assert value(rs.HMM().fit(pd.DataFrame({"rt": rt}), 1), "states") == 1


def test_the_units_of_another_response_do_not_matter(person):
    fit = rs.HMM(response="force").fit(person.assign(force=1000 * person.rt - 5000), 1)
    in_seconds = rs.HMM().fit(person, 1)
    np.testing.assert_array_equal(fit.states, in_seconds.states)
    assert value(fit, "loglik") == pytest.approx(value(in_seconds, "loglik") - 500 * np.log(1000), abs=0.01)


@pytest.mark.parametrize("correlation", [0.0, 0.5])
def test_dependence_is_the_autocorrelation_time(correlation):
    values = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=100_000))
    observations = read_observations(pd.DataFrame({"x": values}), "x", (), ())
    lags = np.arange(1, 40)
    expected = 1 + 2 * np.sum((1 - lags / 40) * correlation**lags)
    assert dependence(observations, np.ones((len(values), 1)), np.inf) == pytest.approx(expected, rel=0.06)
    assert dependence(observations, np.ones((len(values), 1)), 1.0) == 1


def test_told_of_two_states_it_finds_the_two_deadlines(shared):
    people = [
        trials for _, trials in pd.read_csv(shared / "data/tidy/miletic2019.csv").groupby("participant")
    ]
    fits = [rs.HMM(states=2).fit(trials, 1) for trials in people]
    right = [
        np.mean(fit.states == 1 + (p.condition == "long_deadline"))
        for fit, p in zip(fits, people, strict=True)
    ]
    assert np.mean(right) >= 0.895


def test_a_runner_as_emission_recovers_its_parameters_without_seeing_them():
    fast, slow = rs.ExGaussian(mu=0.4, sigma=0.04, tau=0.1), rs.ExGaussian(mu=0.8, sigma=0.08, tau=0.2)
    trials = simulate(rs.Choice(rt=fast, accuracy=0.7), rs.Choice(rt=slow, accuracy=0.9), trials=4000).trials
    fit, other = (rs.HMM(states=2, emission=runner).fit(trials, 1) for runner in (fast, slow))
    pd.testing.assert_frame_equal(fit.table(), other.table())
    for state, runner in enumerate((fast, slow), start=1):
        for name in ("mu", "sigma", "tau"):
            assert value(fit, f"rt.{name}[state={state}]") == pytest.approx(getattr(runner, name), abs=0.015)


@pytest.mark.parametrize("columns", [["correct"], ["stimulus", "response"], ["response", "correct"]], ids=str)
def test_a_diffusion_as_emission_sees_the_choices(columns):
    design = rs.Design(trials=1500, factors={"stimulus": ["left", "right"]})
    start = 0.5 if columns == ["correct"] else 0.65
    states = {
        "misled": rs.DDM(drift=-1.5, boundary=1.0, t0=0.2, start=start),
        "careful": rs.DDM(drift=1.5, boundary=2.0, t0=0.5),
    }
    person = rs.MarkovSwitching(states=states, stay=0.9).simulate(design, 0)
    trials = person.trials[["rt", *columns]].copy()
    trials.loc[::50, columns[-1]] = None
    found = rs.HMM(states=2, emission=states["misled"]).fit(trials, 1).estimates
    for name, truth in {
        "rt.drift[state=1]": -1.5,
        "rt.drift[state=2]": 1.5,
        "rt.start[state=1]": start,
    }.items():
        assert person.truth.values[name] == truth
        assert abs(found[name].value - truth) < found[name].upper - found[name].lower < 0.6 * abs(truth)


def test_a_diffusion_is_refused_without_two_choices(person):
    estimator = rs.HMM(emission=rs.DDM(drift=1, boundary=1))
    with pytest.raises(rs.InputError, match="DDM needs the choices"):
        estimator.check(person[["rt"]])
    with pytest.raises(rs.InputError, match="column 'response' has 3"):
        estimator.check(person.assign(response=person.trial % 3))


def test_a_users_runner_is_an_emission_and_its_fixed_parameters_stay(person):
    @rs.model
    class Gamma(rs.Runner):
        shape: float = rs.parameter(rs.POSITIVE)
        scale: float = rs.parameter(rs.POSITIVE)
        shift: float = rs.parameter(rs.POSITIVE)

        def sample(self, size, rng):
            return self.shift + rng.gamma(self.shape, self.scale, size)

        def logpdf(self, t):
            return stats.gamma.logpdf(t, self.shape, self.shift, self.scale)

        def logsf(self, t):
            return stats.gamma.logsf(t, self.shape, self.shift, self.scale)

    fit = rs.HMM(states=2, emission=Gamma(shape=rs.fixed(2.5), scale=1, shift=1)).fit(person, 1)
    assert np.mean(fit.states == person.state) > 0.93
    assert "rt.shape[state=1]" not in fit.estimates


def test_an_emission_is_a_small_class(person):
    class Poisson(rs.Emission):
        def start(self, values, weights):
            return np.log(np.tensordot(values, weights, 1) / weights.sum(axis=0))[None]

        def add_log_density(self, values, parameters, out):
            out += stats.poisson.logpmf(values[:, None, None], np.exp(parameters[0]))

        def describe(self, parameters):
            return {"rate": np.exp(parameters[0])}

    counts = np.random.default_rng(0).poisson(np.where(person.state == 1, 1.0, 6.0))
    fit = rs.HMM(response="fixations", emission=Poisson).fit(person.assign(fixations=counts), 1)
    assert value(fit, "states") == 2
    rates = [value(fit, f"fixations.rate[state={state}]") for state in (1, 2)]
    assert rates == pytest.approx([1, 6], rel=0.15)


@pytest.mark.parametrize(
    ("emission", "message"),
    [
        (rs.ExGaussian, "must be a runner, such as"),
        (rs.ExGaussian(mu=rs.by("cue", values=0.5), sigma=0.1, tau=0.1), "cannot vary by cue"),
        (rs.ExGaussian(mu=rs.fixed(0.5), sigma=rs.fixed(0.1), tau=rs.fixed(0.1)), "not fixed"),
    ],
)
def test_what_cannot_be_an_emission_is_refused(emission, message):
    with pytest.raises(rs.InputError, match=message):
        rs.HMM(emission=emission)
