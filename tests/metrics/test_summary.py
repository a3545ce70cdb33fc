import attrs
import numpy as np
import pandas as pd
import pytest

import racesim as rs


def values(summary):
    return summary.set_index("metric").value


def test_values_equal_their_definitions_even_far_from_zero(make_tables):
    rng = np.random.default_rng(0)
    truth = 1e6 + rng.normal(size=5)
    estimate = truth + rng.normal(0.2, 1, (1, 40, 5))
    summary = rs.summarise(make_tables(truth, {"a": estimate}, half_width=1.5))
    error = estimate - truth
    expected = {
        "truth": truth.mean(),
        "mean": estimate.mean(),
        "sd": estimate.std(ddof=1),
        "bias": error.mean(),
        "rmse": np.sqrt(np.mean(error**2)),
        "coverage": np.mean(abs(error) <= 1.5),
        "interval_width": 3,
        "correlation": np.corrcoef(np.tile(truth, 40), estimate.ravel())[0, 1],
        "correlation_of_means": np.corrcoef(truth, estimate.mean(axis=1))[0, 1],
    }
    assert values(summary).to_dict() == pytest.approx(expected, rel=1e-8)
    assert list(summary) == ["design.trials", "estimator", "target", "metric", "value", "mcse", "n", "failed"]
    assert set(summary.n) == {200}


def test_split_by_participant(make_tables):
    estimate = np.random.default_rng(0).normal(size=(2, 10, 3))
    summary = rs.summarise(make_tables([1, 2, 3], {"a": estimate}), by="participant", metrics="bias")
    assert summary.value.tolist() == pytest.approx((estimate.mean(axis=1) - [1, 2, 3]).ravel())
    assert summary.participant.tolist() == [1, 2, 3] * 2


def test_a_truth_on_a_bound_is_left_out_of_coverage_alone(make_tables):
    tables = make_tables([0, 1], {"a": np.ones((1, 4, 2))}, half_width=0.5)
    tables.estimates["on_bound"] = tables.estimates.truth == 0
    summary = rs.summarise(tables).set_index("metric")
    assert summary.loc["coverage", ["value", "n"]].tolist() == [1, 4]
    assert summary.loc["bias", ["value", "n"]].tolist() == [0.5, 8]


def test_a_target_without_truth_has_a_mean_and_an_sd(make_tables):
    assert rs.summarise(make_tables(np.nan, {"a": [[[1], [2]]]})).metric.tolist() == ["mean", "sd"]


def test_states_are_scored_beside_ceiling_and_chance(make_tables):
    tables = make_tables(0.95, {"a": [[[0.9], [0.8]]]}, target="state", half_width=0.3)
    expected = {"accuracy": 0.85, "sd": 0.005**0.5, "ceiling": 0.95, "chance": 0.55, "below_ceiling": 0.1}
    assert values(rs.summarise(tables)).to_dict() == pytest.approx(expected)


def test_how_often_each_number_of_states_is_chosen(make_tables):
    summary = rs.summarise(make_tables(2, {"a": [[[1], [2], [2], [4]]]}, target="states"))
    expected = {
        "mean": 2.25,
        "chose_true": 0.5,
        "chose_1": 0.25,
        "chose_2": 0.5,
        "chose_3": 0,
        "chose_4": 0.25,
    }
    assert values(summary).to_dict() == expected


def test_correlations_run_across_the_conditions_that_move_the_truth(make_tables):
    grid = pd.MultiIndex.from_product(
        [[1, 2, 4], [0.0, 0.1], [50, 100]], names=["generator.x", "generator.other", "design.trials"]
    ).to_frame(index=False)
    truth = grid["generator.x"].to_numpy()[:, None, None]
    estimate = truth + np.random.default_rng(0).normal(size=(12, 30, 1))
    summary = rs.summarise(make_tables(truth, {"a": estimate}, conditions=grid))
    across = summary[summary.metric == "correlation"]
    assert across["generator.x"].isna().all()
    assert across["design.trials"].tolist() == [50, 100, 50, 100]
    expected = np.corrcoef(np.repeat([1, 2, 4], 30), estimate[::4].ravel())[0, 1]
    assert across.value.iloc[0] == pytest.approx(expected)
    means = summary[summary.metric == "correlation_of_means"].value.iloc[0]
    assert means == pytest.approx(np.corrcoef([1, 2, 4], estimate[::4].mean(axis=(1, 2)))[0, 1])


def test_families_pool_their_cells(make_tables):
    cells = [make_tables(t, {"a": [[[t + 1], [t + 3]]]}, target=f"v[c={t}]").estimates for t in (1, 2)]
    tables = rs.StudyTables(estimates=pd.concat(cells, ignore_index=True))
    row = rs.summarise(tables, metrics="bias", families=True).iloc[0]
    assert (row.target, row.value, row.n, row.mcse) == ("v", 2, 4, 1)


def test_a_users_score_for_each_row_is_averaged(make_tables):
    tables = make_tables(0, {"a": [[[-1], [3]]]})
    row = rs.summarise(tables, metrics={"mae": lambda rows: abs(rows.estimate - rows.truth)}).iloc[0]
    assert (row.metric, row.value, row.mcse) == ("mae", 2, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "rsme"}, "Did you mean 'rmse'"),
        ({"by": "partcipant"}, "Did you mean 'participant'"),
        ({"failures": "exlude"}, "Did you mean 'exclude'"),
        ({"targets": "y"}, "Unknown target"),
        ({"metrics": lambda rows: rows}, "one number"),
    ],
)
def test_bad_options_are_named(make_tables, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.summarise(make_tables(0, {"a": [[[1], [2]]]}), **options)


def test_no_results_give_an_empty_summary(make_tables):
    tables = make_tables(0, {"a": [[[1]]]})
    assert rs.summarise(attrs.evolve(tables, estimates=tables.estimates[:0])).empty


def test_a_value_too_long_to_read_is_named_by_its_level():
    conditions = {
        "generator.states": ["a" * 99, "b" * 99, "c", "a" * 99],
        "level": ["baseline", "B", "C", "9"],
    }
    tables = rs.StudyTables(estimates=pd.DataFrame(), conditions=pd.DataFrame(conditions))
    named = tables.with_conditions(pd.DataFrame({"condition": [3, 2, 1]}))
    assert list(named["generator.states"]) == ["baseline", "c", "B"]
