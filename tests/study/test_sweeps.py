import dataclasses

import numpy as np
import pandas as pd
import pytest

import racesim as rs


def truths(results):
    rows = results.tables.estimates
    return rows.groupby("condition")["truth"].first().tolist()


def test_a_grid_crosses_its_factors(toy):
    study = toy.study(sweep=rs.grid({"generator.mean": np.array([1.0, 2.0]), "design.trials": range(3, 5)}))
    assert study.conditions.to_dict("list") == {"generator.mean": [1, 1, 2, 2], "design.trials": [3, 4, 3, 4]}
    results = toy.run(study)
    assert truths(results) == [1, 1, 2, 2]
    assert results.tables.truths.groupby("condition")["truth"].first().tolist() == [3, 4, 3, 4]


def test_one_at_a_time_fills_in_the_baseline(toy):
    both = {"wide": {"generator.mean": 5, "generator.sd": 2}}
    study = toy.study(sweep=rs.one_at_a_time({"design.trials": [9], "both": both}))
    assert study.conditions.to_dict("list") == {
        "design.trials": [5, 9, 5],
        "generator.mean": [0, 0, 5],
        "generator.sd": [1, 1, 2],
        "manipulation": ["baseline", "design.trials", "both"],
        "level": ["baseline", "9", "wide"],
    }
    assert truths(toy.run(study)) == [0, 0, 5]


def test_an_empty_cell_of_a_table_keeps_the_studys_value(toy):
    rows = [{"design.trials": 7}, {"generator.mean": 0.5}]
    for table in (rows, pd.DataFrame(rows)):
        study = toy.study(sweep=table)
        assert study.conditions.to_dict("list") == {"design.trials": [7, 5], "generator.mean": [0, 0.5]}
        assert len(study.simulate(condition=0).trials) == 7


def test_whole_generators_are_labelled_and_take_further_changes(toy):
    named = rs.grid({"generator": {"low": toy.Normal(1), "high": toy.Normal(9)}, "generator.sd": [0.0]})
    study = toy.study(sweep=named)
    assert study.conditions["generator"].tolist() == ["low", "high"]
    assert set(study.simulate(condition={"generator": "high"}).trials["x"]) == {9}
    assert "high: Normal(mean=9, sd=1)" in toy.run(study).tables.description["generator"]
    unnamed = toy.study(sweep=rs.grid({"generator": [toy.Normal(), toy.Normal(sd=2)]}))
    assert unnamed.conditions["generator"].tolist() == ["Normal()", "Normal(sd=2)"]
    alike = toy.study(sweep=rs.grid({"estimators.mean": [lambda d: {"mean": 1}, lambda d: {"mean": 2}]}))
    assert alike.conditions["estimators.mean"].tolist() == ["<lambda> #1", "<lambda> #2"]


def test_estimator_settings_share_data_and_leave_other_estimators_computed_once(toy, fits_made):
    results = toy.run(toy.study(sweep=rs.grid({"estimators.noisy.scale": [0.0, 1e-9]})))
    assert (fits_made.count("mean"), fits_made.count("noisy")) == (6, 12)
    table = results.tables.estimates.pivot(
        index=["estimator", "replication"], columns="condition", values="estimate"
    )
    assert table.loc["mean"][0].tolist() == table.loc["mean"][1].tolist()
    assert (table.loc["noisy"][0] - table.loc["noisy"][1]).abs().between(1e-14, 1e-8).all()


def test_the_wildcard_reaches_every_kind_of_estimator_that_has_the_field(toy):
    @dataclasses.dataclass
    class Data:
        scale: float = 1

        def __call__(self, data):
            return {"mean": self.scale}

    class Plain:
        def __init__(self, scale=1):
            self.scale, self.twice = scale, 2 * scale

        def __call__(self, data):
            return {"mean": self.twice}

    estimators = {"data": Data(), "plain": Plain(), "f": lambda d, scale=1: {"mean": -scale}, "v1.2": Data()}
    sweep = [{"estimators.v1.2.scale": 7, "estimators.*.scale": 3}]
    rows = toy.run(toy.study(estimators={**estimators, "mean": toy.mean}, sweep=sweep)).tables.estimates
    assert rows.groupby("estimator", observed=True)["estimate"].first().tolist()[:4] == [3, 6, -3, 7]


def test_only_limits_an_estimator_to_some_conditions(toy):
    sweep = rs.one_at_a_time({"design.trials": [3, 4]})
    rows = toy.run(toy.study(sweep=sweep, only={"mean": "baseline", "noisy": {"design.trials": [4, 5]}}))
    found = rows.tables.estimates.groupby("estimator", observed=True)["condition"].unique()
    assert found.map(list).to_dict() == {"mean": [0], "noisy": [0, 2]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sweep": rs.grid({"generator.maen": [1]})}, "Did you mean 'generator.mean'"),
        ({"sweep": rs.one_at_a_time({"generater.mean": [1]})}, "Did you mean 'generator.mean'"),
        ({"sweep": rs.grid({"trials": [1]})}, "Did you mean 'design.trials'"),
        ({"sweep": rs.grid({"estimators.nosy.scale": [1]})}, "Did you mean 'noisy'"),
        ({"sweep": rs.grid({"estimators.*.scal": [1]})}, r"Did you mean 'estimators.\*.scale'"),
        ({"sweep": rs.grid({"generator.mean": [1, 1.0]})}, "condition twice"),
        ({"sweep": rs.grid({"target": {"a": {"generator.sd": 2}}})}, "cannot be called 'target'"),
        ({"sweep": rs.grid({"generator": [3]})}, "simulate"),
        ({"sweep": {"generator.mean": [1]}}, "rs.grid"),
        ({"only": {"nosy": 0}}, "Did you mean 'noisy'"),
        ({"sweep": rs.grid({"design.trials": [3]}), "only": {"mean": {"design.trials": 4}}}, "Unknown level"),
        ({"estimators": {}}, "must be a dict"),
        ({"estimators": {"a": 3}}, "estimators.a must be a function"),
        ({"replications": 0}, "replications must be"),
        ({"replications": 1.5}, "replications must be"),
        ({"seed": -1}, "seed must be"),
        ({"time_limit": {"nosy": 1}}, "Did you mean 'noisy'"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"keep": "draw"}, "Did you mean 'draws'"),
    ],
)
def test_bad_input_is_refused_when_the_study_is_made(toy, changes, message):
    with pytest.raises(rs.InputError, match=message):
        toy.study(**changes)


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({"design.trials": 3}, "must be a list"),
        ({"design.trials": []}, "no levels"),
        ({"design.trials": range(1000), "generator.sd": range(1000)}, "limit of 100,000"),
        ({"design.trials": [1], "size": {"big": {"design.trials": 9}}}, "both set design.trials"),
    ],
)
def test_bad_grids_are_refused(factors, message):
    with pytest.raises(rs.InputError, match=message):
        rs.grid(factors)


def test_built_in_models_are_swept_by_cell_and_checked_together():
    race = rs.Race(go=rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=0.2))
    parts = {"generator": race, "design": rs.Design(factors={"stimulus": ["a", "b"]}, trials=20)}
    parts["estimators"] = {"n": lambda data: {"n": len(data)}}
    study = rs.Study(**parts, sweep=rs.one_at_a_time({"generator.go.drift[match=True]": [4.0]}))
    assert study.conditions["generator.go.drift[match=True]"].tolist() == [3, 4]
    assert study.simulate(condition=1).truth.values["go.drift[match=True]"] == 4
    with pytest.raises(rs.InputError, match=r"threshold.*in the condition generator.go.threshold=-1"):
        rs.Study(**parts, sweep=rs.grid({"generator.go.threshold": [1, -1]}))
