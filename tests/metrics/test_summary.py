import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs

MEASURED = ["value", "mcse", "lower", "upper"]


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
        "relative_bias": error.mean() / truth.mean(),
        "empirical_se": error.std(ddof=1),
        "model_se": 1.5 / stats.norm.ppf(0.975),
        "bias_eliminated_coverage": np.mean(abs(error - error.mean()) <= 1.5),
        "rejection_rate": 1,
        "correlation": np.corrcoef(np.tile(truth, 40), estimate.ravel())[0, 1],
        "correlation_of_means": np.corrcoef(truth, estimate.mean(axis=1))[0, 1],
    }
    assert values(summary).to_dict() == pytest.approx(expected, rel=1e-8)
    assert list(summary) == [*["design.trials", "estimator", "target", "metric"], *MEASURED, "n", "failed"]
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


def test_a_target_without_truth_has_a_mean_and_an_sd_and_is_named(make_tables, caplog):
    rs.summarise(make_tables(0, {"a": [[[1], [2]]]}))
    assert not caplog.text
    assert rs.summarise(make_tables(np.nan, {"a": [[[1], [2]]]})).metric.tolist() == ["mean", "sd"]
    assert "without bias or coverage: x" in caplog.text


def test_a_missing_interval_is_a_miss_and_is_counted(make_tables):
    tables = make_tables(0, {"a": np.zeros((2, 100, 1)), "none": np.zeros((2, 100, 1))}, half_width=1)
    rows = tables.estimates
    rows.loc[(rows.replication < 35) | (rows.condition == 1) | (rows.estimator == "none"), "lower"] = np.nan
    summary = rs.summarise(tables, metrics=["coverage", "no_interval"])
    assert set(summary.estimator) == {"a"}
    assert (summary.value.tolist(), set(summary.n)) == ([0.65, 0.35, 0, 1], {100})
    counts = rs.failure_counts(tables)[["estimator", "kind", "count"]]
    assert counts.to_numpy().tolist() == [["a", "no interval", 35], ["a", "no interval", 100]]


@pytest.mark.parametrize("target", ["effect", "p", "p(effect)"])
def test_rejection_rates_are_those_of_a_z_test(make_tables, target):
    effect = np.array([0, 2.8])[:, None, None]
    z = effect + np.random.default_rng(0).normal(size=(2, 4000, 1))
    if target == "effect":
        tables = make_tables(effect, {"a": z}, half_width=1.96, target=target)
    else:
        tables = make_tables(np.nan, {"a": 2 * stats.norm.sf(abs(z))}, target=target)
    rates = rs.summarise(tables, metrics="rejection_rate")
    assert (abs(rates.value - [0.05, 0.8]) < 3 * rates.mcse).all()
    assert rates.mcse.tolist() == pytest.approx(np.sqrt([0.0475 / 4000, 0.16 / 4000]), rel=0.1)


def test_the_usual_metrics_tell_bias_from_a_wrong_standard_error(make_tables):
    noise = np.random.default_rng(0).normal(size=(1, 4000, 1))
    tables = make_tables(10, {"biased": 11 + noise, "too sure": 10 + 2 * noise}, half_width=1.96)
    found = rs.summarise(tables).pivot(index="estimator", columns="metric", values="value")
    names = ["relative_bias", "model_se", "empirical_se", "coverage", "bias_eliminated_coverage"]
    assert found.loc["biased", names].tolist() == pytest.approx([0.1, 1, 1, 0.830, 0.95], rel=0.03)
    assert found.loc["too sure", names[1:]].tolist() == pytest.approx([1, 2, 0.673, 0.673], rel=0.03)
    stated = attrs.evolve(tables, estimates=tables.estimates.assign(sd=[3.0, 4.0] * 4000))
    assert rs.summarise(stated, metrics="model_se").value.tolist() == pytest.approx([12.5**0.5] * 2)


def test_truths_on_both_sides_of_zero_have_no_relative_bias(make_tables):
    assert rs.summarise(make_tables([-1, 2], {"a": np.ones((1, 3, 2))}), metrics="relative_bias").empty


def family_of(make_tables, truths, estimates):
    cells = [
        make_tables(truth, {"a": estimate}, target=f"v[c={cell}]").estimates
        for cell, (truth, estimate) in enumerate(zip(truths, estimates, strict=True))
    ]
    return rs.StudyTables(estimates=pd.concat(cells, ignore_index=True))


def test_a_familys_correlation_is_within_cells_and_has_their_range(make_tables):
    rng = np.random.default_rng(0)
    truths = rng.normal(size=(3, 1, 1, 12)) + np.reshape([0, 10, 20], (3, 1, 1, 1))
    estimates = truths + rng.normal(size=(3, 1, 15, 12)) * np.reshape([0.5, 1, 3], (3, 1, 1, 1))

    def within(x, y):
        x, y = (each - each.mean(axis=(1, 2, 3), keepdims=True) for each in np.broadcast_arrays(x, y))
        return np.corrcoef(x.ravel(), y.ravel())[0, 1]

    summary = rs.summarise(family_of(make_tables, truths, estimates), families=True).set_index("metric")
    expected = {
        "correlation": within(truths, estimates),
        "lowest_correlation": within(truths[2:], estimates[2:]),
        "highest_correlation": within(truths[:1], estimates[:1]),
        "correlation_of_means": within(truths, estimates.mean(axis=2, keepdims=True)),
    }
    assert summary.value[list(expected)].to_dict() == pytest.approx(expected)
    without = [within(truths, np.delete(estimates, left_out, axis=2)) for left_out in range(15)]
    assert summary.mcse["correlation"] == pytest.approx(np.std(without) * np.sqrt(14))


def test_knowing_each_cells_usual_value_is_no_recovery(make_tables):
    usual = np.reshape([1.1, 2.3, 3.7], (3, 1, 1, 1))
    truths = usual + np.random.default_rng(0).normal(0, 0.3, (3, 1, 1, 18))
    tables = family_of(make_tables, truths, np.broadcast_to(usual, (3, 1, 10, 18)))
    summary = rs.summarise(tables, families=True)
    assert summary.value[summary.metric.str.contains("correlation")].tolist() == [0] * 4


def test_states_are_scored_beside_ceiling_and_chance(make_tables):
    tables = make_tables(0.95, {"a": [[[0.9], [0.8]]]}, target="state", half_width=0.3)
    expected = {"accuracy": 0.85, "sd": 0.005**0.5, "ceiling": 0.95, "chance": 0.55, "below_ceiling": 0.1}
    expected["above_chance"] = 0.3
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
