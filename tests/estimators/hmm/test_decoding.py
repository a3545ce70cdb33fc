import numpy as np
import pandas as pd
import pytest

import racesim as rs

ESTIMATORS = [
    rs.HMM(states=2),
    rs.BinnedHMM(),
    rs.GaussianHMM(),
    rs.OrdinalHMM(),
    rs.OrdinalHMM(thresholds="shared"),
]
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def value(fit, target):
    return fit.estimates[target].value


@every_estimator
def test_other_seeds_give_the_same_labels_and_the_first_is_fastest(estimator, person):
    first, *others = (estimator.fit(person, np.random.default_rng(seed)) for seed in range(4))
    assert value(first, "rt.mean[state=1]") < value(first, "rt.mean[state=2]")
    assert value(first, "correct[state=1]") < value(first, "correct[state=2]")
    assert np.mean(first.states == person.state) > 0.9
    for other in others:
        np.testing.assert_array_equal(other.states, first.states)


def test_a_fit_that_did_not_converge_says_so(person):
    assert rs.GaussianHMM(iterations=1).fit(person, 1).status == "did not converge in 1 iteration"


def test_the_criteria_choose_among_numbers_of_states(reference, people):
    fit = rs.GaussianHMM(states=range(1, 4)).fit(people[5], 1)
    expected = pd.read_csv(reference / "hmm_depmixs4.csv").query(
        "emission == 'gaussian' and participant == 5"
    )
    np.testing.assert_allclose([value(fit, f"bic[states={k}]") for k in (1, 2, 3)], expected.bic, atol=0.01)
    assert [value(fit, name) for name in ("states", "states_bic", "states_aic")] == [2, 2, 3]
    assert rs.GaussianHMM(states=[1, 2, 3], criterion="AIC").fit(people[5], 1).states.max() == 3


@every_estimator
def test_trials_without_a_response_get_a_state_however_they_are_scored(estimator, people):
    person = pd.concat(people.values())
    silent = person.trial % 10 == 1
    blank = person.assign(rt=person.rt.mask(silent), correct=person.correct.mask(silent))
    fit, as_errors = estimator.fit(blank, 1), estimator.fit(blank.fillna({"correct": 0}), 1)
    assert fit.state_probabilities.shape == (2500, 2)
    np.testing.assert_allclose(fit.state_probabilities.sum(axis=1), 1)
    assert np.mean((fit.states == person.state)[silent]) > 0.65
    assert value(fit, "loglik") == value(as_errors, "loglik")
    assert value(fit, "bic") == pytest.approx(
        np.log(2250) * value(fit, "parameters") - 2 * value(fit, "loglik")
    )


def test_each_block_is_a_sequence_of_its_own(person):
    twice = pd.concat([person.assign(block=1), person.assign(block=2)])
    single = value(rs.GaussianHMM().fit(person, 1), "loglik")
    assert value(rs.GaussianHMM().fit(twice, 1), "loglik") == pytest.approx(2 * single, abs=1e-4)
    assert value(rs.GaussianHMM(sequences=()).fit(twice, 1), "loglik") < 2 * single - 0.1


@pytest.mark.parametrize("estimator", [*ESTIMATORS, rs.HierarchicalHMM()], ids=repr)
def test_blocks_of_single_trials_are_refused(estimator, people):
    both = pd.concat([people[1], people[2]]).sort_values("trial", kind="stable")
    for block in (both.trial, both.trial % 2):
        with pytest.raises(rs.InputError, match="'block' begins a new sequence of states on 998 of 1,000"):
            estimator.fit(both.assign(block=block), 1)
    estimator.check(both.assign(block=both.trial // 3))


def test_any_continuous_and_categorical_responses_can_be_fitted(person):
    rng = np.random.default_rng(1)
    slow = person.state.to_numpy() == 2
    gaze = np.where(slow, rng.choice(["left", "up"], 500), rng.choice(["left", "right"], 500))
    data = pd.DataFrame(
        {"pupil": rng.normal(-3000 + 100 * slow, 100), "gaze": gaze, "blink": slow & (gaze == "up")}
    )
    data.loc[::7, "gaze"] = None
    alone = rs.GaussianHMM(response="pupil").fit(data, 1)
    fit = rs.GaussianHMM(response="pupil", categorical=["gaze", "blink"]).fit(data, 1)
    assert value(fit, "parameters") == 3 + 2 * (2 + 2 + 1)
    assert value(fit, "gaze.up[state=1]") < 0.01
    joint = rs.GaussianHMM(response="pupil", categorical="gaze").fit(data, 1)
    assert np.mean(joint.states == person.state) > 0.85 > np.mean(alone.states == person.state)


def test_posterior_decoding_takes_each_trials_most_probable_state(person):
    fit = rs.BinnedHMM(decoding="posterior").fit(person, 1)
    np.testing.assert_array_equal(fit.states, fit.state_probabilities.argmax(axis=1) + 1)


@every_estimator
@pytest.mark.parametrize(
    ("rt", "cause"),
    [([0.5] * 50, "constant"), ([np.nan] * 50, "no trial"), ([], "no trial"), ([0.4, 0.5, 0.9], "too few")],
)
def test_data_that_cannot_be_fitted_get_a_status_with_the_cause(estimator, rt, cause):
    fit = estimator.fit(pd.DataFrame({"rt": np.array(rt, dtype=float)}), 1)
    assert cause in fit.status
    assert fit.states is None


@every_estimator
def test_nearly_constant_data_give_finite_answers(estimator):
    for odd in (0.4, 0.6):
        fit = estimator.fit(pd.DataFrame({"rt": [0.5] * 99 + [odd]}), 1)
        assert np.isfinite(fit.table().estimate).all()


def test_numbers_of_states_that_the_trials_cannot_support_are_left_out(person):
    fit = rs.GaussianHMM(states=range(1, 5)).fit(person.head(15), 1)
    assert "15 trials are too few for 3 states with 17 parameters" in fit.notes
    assert "bic[states=2]" in fit.estimates
    assert "bic[states=3]" not in fit.estimates


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": 0}, "states must be a whole number from 1 to 16"),
        ({"states": [2, 2.5]}, "got 2.5"),
        ({"states": []}, "states must be"),
        ({"states": "two"}, "got 'two'"),
        ({"bins": 1}, "bins must be"),
        ({"binning": "papre"}, "Did you mean 'paper'"),
        ({"tolerance": 0}, "tolerance must"),
        ({"categorical": 3}, "must name columns"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.BinnedHMM(**options)


def test_unusable_columns_are_refused(person):
    with pytest.raises(rs.InputError, match="needs the column 'rt'"):
        rs.BinnedHMM().check(person.drop(columns="rt"))
    with pytest.raises(rs.InputError, match="milliseconds"):
        rs.BinnedHMM().check(person.assign(rt=1000 * person.rt))
    with pytest.raises(rs.InputError, match="'trial' has 500 different values"):
        rs.BinnedHMM(categorical="trial").check(person)
