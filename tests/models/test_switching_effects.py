import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

import racesim as rs

STATES = {
    "slow": rs.Choice(rt=rs.ShiftedWald(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9),
    "fast": rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7),
}


def simulate(generator, **design):
    return generator.simulate(rs.Design(**design), np.random.default_rng(0))


def test_a_covariate_adds_to_the_log_odds_of_a_state():
    generator = rs.MarkovSwitching(states=STATES, stay=0.8, covariates={"payoff": {"slow": 0.5}})
    person = simulate(generator, trials=60_000, factors={"payoff": [-2, 0, 3]})
    slow, payoff = person.truth.states == 2, person.trials.payoff.to_numpy()
    for before, usual in ((True, 0.8), (False, 0.2)):
        for level in (-2, 0, 3):
            share = slow[1:][(slow[:-1] == before) & (payoff[1:] == level)].mean()
            assert share == pytest.approx(expit(logit(usual) + 0.5 * level), abs=0.02)
    assert person.truth.values["slope.payoff[from=1,to=2]"] == 0.5


def test_pace_and_items_stretch_times_and_leave_the_ceiling_alone():
    design = {"trials": 400, "factors": {"item": ["a", "b"]}}
    plain = simulate(rs.MarkovSwitching(states=STATES, stay=0.8), **design)
    generator = rs.MarkovSwitching(states=STATES, stay=0.8, time_scale=2, item_effects={"b": 0.4, "a": 0})
    stretched = simulate(generator, **design)
    factors = 2 * np.exp(0.4 * (plain.trials["item"] == "b"))
    np.testing.assert_allclose(stretched.trials.rt, plain.trials.rt * factors)
    np.testing.assert_array_equal(stretched.truth.best_states, plain.truth.best_states)


def test_without_memory_the_ceiling_is_each_trials_likelier_state():
    person = simulate(rs.MarkovSwitching(states=STATES, stay=0.5), trials=1000)
    densities = []
    for state in (STATES["fast"], STATES["slow"]):
        mu = 3 * state.rt.sd / state.rt.skew
        shape = mu**3 / state.rt.sd**2
        wald = stats.invgauss.pdf(person.trials.rt, mu / shape, state.rt.mean - mu, shape)
        densities.append(wald * stats.bernoulli.pmf(person.trials.correct, state.accuracy))
    np.testing.assert_array_equal(person.truth.best_states, 1 + np.argmax(densities, axis=0))


def test_states_follow_blocks_trials_or_a_factor():
    by_block = simulate(rs.ScheduledSwitching(states=STATES, schedule=["fast", "slow"]), trials=9, blocks=3)
    assert by_block.truth.states.tolist() == [1, 1, 1, 2, 2, 2, 1, 1, 1]
    by_trial = simulate(
        rs.ScheduledSwitching(states=STATES, schedule=["slow", "fast"], per="trial"), trials=3
    )
    assert by_trial.truth.states.tolist() == [2, 1, 2]
    cued = simulate(
        rs.ScheduledSwitching(states=STATES, schedule="cue"), trials=2000, factors={"cue": ["fast", "slow"]}
    )
    np.testing.assert_array_equal(cued.truth.states == 2, cued.trials.cue == "slow")
    assert cued.trials.rt[cued.truth.states == 2].mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (rs.ScheduledSwitching, {"schedule": ["fast", "slwo"]}, "Did you mean 'slow'"),
        (rs.ScheduledSwitching, {"schedule": ["fast", "slow"]}, "lists 2 blocks, and the design has 1"),
        (rs.ScheduledSwitching, {"schedule": "cue"}, "Unknown factor 'cue'"),
        (rs.MarkovSwitching, {"stay": 0.8, "covariates": {"pay": {"slow": 1}}}, "Unknown column 'pay'"),
        (rs.MarkovSwitching, {"stay": 0.8, "covariates": {"pay": {"quick": 1}}}, "Unknown state 'quick'"),
        (rs.MarkovSwitching, {"stay": 0.8, "item_effects": [0.1, -0.1]}, 'the factor "item"'),
        (rs.MarkovSwitching, {"stay": 0.8, "time_scale": 0}, "time_scale must be"),
    ],
)
def test_what_does_not_fit_the_design_is_refused_beforehand(kind, options, message):
    with pytest.raises(rs.InputError, match=message):
        kind(states=STATES, **options).check(rs.Design(trials=10))


@pytest.mark.parametrize(
    ("states", "stimuli"),
    [
        (STATES, ["a", "b", "c"]),
        ({size: rs.DDM(drift=1.2, boundary=int(size), start=0.4, t0=0.2) for size in "12"}, ["a", "b"]),
    ],
)
def test_the_ceiling_follows_the_races_likelihood_with_omissions_too(states, stimuli):
    design = rs.Design(trials=600, factors={"stimulus": stimuli}, deadline=0.8)
    person = rs.MarkovSwitching(states=states, stay=0.5).simulate(design, 3)
    logs = [rs.Race(go=states[name]).log_likelihood(person.trials) for name in sorted(states)]
    assert person.trials.rt.isna().sum() > 50
    np.testing.assert_array_equal(person.truth.best_states, 1 + np.argmax(logs, axis=0))


def test_the_states_behaviour_has_its_true_values():
    diffusion = rs.DDM(drift=1.5, boundary=1.4, t0=0.5)
    quick = rs.Choice(rt=rs.ExGaussian(mu=0.3, sigma=0.03, tau=0.04), accuracy=0.6)
    generator = rs.MarkovSwitching(states={"slow": diffusion, "fast": quick}, stay=[0.9, 0.7], time_scale=2)
    truth = generator.simulate(rs.Design(trials=10), 1).truth.values
    expected = {
        "rt.mean[state=1]": 0.68,
        "rt.sd[state=1]": 0.1,
        "correct[state=1]": 0.6,
        "rt.mean[state=2]": 2 * (0.5 + 0.7 / 1.5 * np.tanh(1.05)),
        "correct[state=2]": 1 / (1 + np.exp(-2.1)),
        "stay[state=1]": 0.7,
        "transition[from=2,to=1]": 0.1,
        "share[state=2]": 0.75,
    }
    assert {name: truth[name] for name in expected} == pytest.approx(expected, abs=2e-5)


def test_those_of_a_race_with_a_deadline_are_what_many_trials_show():
    drift = rs.by("match", "load", values=lambda match, load: 1 + match * load)
    states = {name: rs.Wald(drift=drift, threshold=gap, t0=0.2) for name, gap in [("a", 0.8), ("b", 1.6)]}
    factors = {"stimulus": ["left", "right"], "load": rs.Factor([1, 3], shares=[0.2, 0.8])}
    design = rs.Design(trials=200_000, factors=factors, deadline=0.7)
    simulation = rs.DwellSwitching(states=states, dwell=[2, 6], regularity=5).simulate(design, 1)
    slow = simulation.truth.states == 2
    trials = simulation.trials[slow]
    seen = [
        trials["rt"].mean(),
        trials["rt"].std(),
        trials["correct"].mean(),
        slow.mean(),
        slow[1:][slow[:-1]].mean(),
    ]
    names = ["rt.mean", "rt.sd", "correct", "share", "stay"]
    assert [simulation.truth.values[f"{name}[state=2]"] for name in names] == pytest.approx(seen, rel=0.006)
