import numpy as np
import pandas as pd
import pytest

import racesim as rs
from racesim.fitting.builtin import named_estimators, option_value


@pytest.fixture
def trials():
    rng = np.random.default_rng(3)
    fast = np.tile(np.arange(120) < 50, 4)
    return pd.DataFrame(
        {
            "participant": np.repeat(["a", "b", "c", "d"], 120),
            "trial": np.tile(np.arange(120), 4),
            "instruction": np.where(fast, "speed", "accuracy"),
            "correct": (rng.random(480) < 0.8) * 1.0,
            "rt": np.where(fast, 0.4, 0.9) + rng.uniform(0, 0.1, 480),
        }
    )


def fit(*arguments, **options):
    return rs.fit_trials(*arguments, **{"workers": 1, "progress": False, **options})


def noisy(data, rng):
    return {"first": data["rt"].iloc[0], "noise": rng.random()}


def by_person(fits):
    return fits.estimates.set_index(["participant", "target"])["estimate"].sort_index()


def test_a_fit_depends_on_the_seed_and_on_nobody_else(trials):
    everybody = by_person(fit(trials, noisy))
    assert everybody.nunique() == 8
    shuffled = trials.sample(frac=1, random_state=1)
    pd.testing.assert_series_equal(by_person(fit(shuffled, noisy, workers=2)), everybody)
    assert by_person(fit(trials[240:360], noisy))["c", "noise"] == everybody["c", "noise"]
    assert by_person(fit(trials, noisy, seed=2))["c", "noise"] != everybody["c", "noise"]


def test_blocks_whose_trial_numbers_restart_are_put_in_running_order(trials):
    blocked = trials.assign(block=trials["trial"] // 40, trial=trials["trial"] % 40)
    for table in (blocked, blocked.sort_values("rt"), blocked.drop(columns="block")):
        assert by_person(fit(table, noisy))["b", "first"] == trials["rt"][120]


def test_a_failed_fit_is_a_row(trials):
    def fragile(data):
        return {"mean": {"a": 1.0, "b": np.nan, "c": 3.0}[data["participant"][0]]}

    fits = fit(trials, fragile)
    assert list(fits.estimates["status"]) == ["ok", "no estimate", "ok", "error: KeyError: 'd'"]
    assert fits.summary().loc[0, ["n", "without", "mean"]].tolist() == [2, 2, 2]


def test_estimates_are_split_by_a_condition(trials):
    found = fit(trials, lambda data: {"mean": data["rt"].mean()}, split="Instruction").estimates
    expected = trials.groupby(["participant", "instruction"])["rt"].mean()
    assert found.set_index(["participant", "instruction"])["estimate"].to_dict() == pytest.approx(
        expected.to_dict()
    )


@pytest.mark.parametrize("split", [None, "instruction"])
def test_a_whole_sample_gives_people_and_population(trials, split, tmp_path):
    def pooled(data):
        people = {
            name: rs.Fit(
                estimates={"n": rs.Estimate(len(own), sd=1)}, states=1 + (own["rt"] > 0.6).to_numpy()
            )
            for name, own in data.groupby("participant")
        }
        return rs.SampleFit(people=people, population=rs.Fit(estimates={"total": rs.Estimate(len(data))}))

    pooled.whole_sample = True
    fits = fit(trials[::-1], pooled, split=split)
    population = fits.estimates["participant"].isna()
    assert (
        fits.estimates["estimate"][population].sum() == fits.estimates["estimate"][~population].sum() == 480
    )
    for person, fit_of_group in zip(fits["pooled"].people, fits.people["pooled"], strict=True):
        assert person.fit is fit_of_group and person.fit.estimates["n"].value == len(person.trials)
    assert list(fits.estimates.columns[-3:]) == ["sd", "ess", "rhat"]
    assert (fits.trials["fitted_state"] == 1 + (fits.trials["rt"] > 0.6)).all()


def test_known_conditions_are_hidden_from_estimators_and_scored(trials):
    def by_position(data):
        assert "instruction" not in data and "true_state" not in data
        cut = {"a": 50, "b": 38, "c": 62}[data["participant"][0]]
        return rs.Fit(states=1 + (np.arange(120) >= cut))

    trials.loc[0, "rt"] = np.nan
    fits = fit(trials, {"hmm": rs.GaussianHMM(states=[1, 2]), "cut": by_position}, truth="instruction")
    assert fits.true_states == {1: "speed", 2: "accuracy"}
    scores = fits.accuracy()
    np.testing.assert_allclose(scores["cut"], [1, 0.9, 0.9, np.nan])
    true = np.arange(120) >= 50
    agreement = np.array([np.mean(np.roll(true, shift) == true) for shift in range(1, 120)])
    np.testing.assert_allclose(scores["chance"][1:3], np.maximum(agreement, 1 - agreement).mean())
    assert (scores["hmm with 2 states"] == 1).all()
    (pair,) = fits.paired_differences().to_dict("records")
    assert (pair["mean"], pair["se"]) == pytest.approx((0.2 / 3, 0.1 / 3))
    assert (pair["better"], pair["equal"], pair["worse"]) == (2, 1, 0)
    assert fits.mean_accuracy().set_index("estimator").loc["cut", "failed"] == 1
    assert list(fits.model_selection()[2]) == [4, 4, 4]
    assert list(rs.summarise(fits, metrics="accuracy")["value"]) == pytest.approx([1, 2.8 / 3, 1])


def test_bad_input_is_refused_before_any_fit(trials):
    for message, table, options in [
        ("milliseconds", trials.assign(rt=trials["rt"] * 1000), {}),
        ("Did you mean 'instruction'", trials, {"split": "instructions"}),
        ("True states need from 2", trials, {"truth": "trial"}),
        ("more than 1,000 levels", pd.concat([trials] * 3).assign(x=range(1440)), {"split": "x"}),
        ("seed", trials, {"seed": -1}),
    ]:
        with pytest.raises(rs.InputError, match=message):
            fit(table, pytest.fail, **options)
    with pytest.raises(rs.InputError, match="needs the column 'ssd'"):
        fit(trials, "ssrt-mean")


def test_each_estimator_gets_the_options_that_it_has(tmp_path):
    assert [option_value(text) for text in ("1-3", "1,2", "2", "1e-3", "True", "bic")] == [
        (1, 2, 3),
        (1, 2),
        2,
        0.001,
        True,
        "bic",
    ]
    (tmp_path / "mine.py").write_text("def shifted(data, by_seconds=0):\n    return by_seconds\n")
    chosen = named_estimators(
        ["binned-hmm", "gaussian-hmm", f"{tmp_path}/mine.py:shifted"],
        {"bins": 9, "states": 3, "by_seconds": 2},
    )
    assert chosen["binned-hmm"] == rs.BinnedHMM(bins=9, states=3)
    assert chosen["gaussian-hmm"] == rs.GaussianHMM(states=3)
    assert chosen["shifted"](None) == 2
    with pytest.raises(rs.InputError, match="Did you mean 'states'"):
        named_estimators(["binned-hmm"], {"state": 3})
    pooled = named_estimators(["hmm", "rdex"], {"hierarchical": True})
    assert [type(estimator) for estimator in pooled.values()] == [rs.HierarchicalHMM, rs.HierarchicalBayes]
    with pytest.raises(rs.InputError, match="no hierarchical version"):
        named_estimators(["ssrt-mean"], {"hierarchical": True})


def test_the_description_of_a_staircase():
    ssd = [np.nan, np.nan, np.nan, 0.2, 0.1, 0.1, 0.2, 0.3, 0.3]
    trials = pd.DataFrame({"rt": [0.4, 0.6, np.nan, 0.3, np.nan, np.nan, np.nan, 0.4, 0.5], "ssd": ssd})
    row = rs.describe_trials(trials).iloc[0]
    expected = {
        "omissions": 1 / 3,
        "median_rt": 0.5,
        "p_respond": 0.5,
        "first_ssd": 0.2,
        "last_ssd": 0.3,
        "at_min_ssd": 1 / 3,
        "ssrt": 0.4,
    }
    assert row[list(expected)].tolist() == pytest.approx(list(expected.values()))
    assert (
        row.filter(like="p_respond_").tolist()
        == list(rs.inhibition_function(trials)["p_respond"])
        == [0, 0.5, 1]
    )
    assert rs.describe_trials(trials[:3]).loc[0, "status"] == "no stop trials"
