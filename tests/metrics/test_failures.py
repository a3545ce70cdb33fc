import numpy as np
import pytest

import racesim as rs


@pytest.fixture
def troubled(make_tables):
    """Estimator a raises once, does not converge once and gives NaN once; b always works."""
    estimate = np.arange(6.0).reshape(1, 6, 1)
    tables = make_tables(0, {"a": estimate, "b": estimate + 10})
    tables.estimates.loc[0, ["target", "estimate", "status"]] = [np.nan, np.nan, "error: boom"]
    tables.estimates.loc[1, "status"] = "not converged"
    tables.estimates.loc[2, "estimate"] = np.nan
    tables.estimates.loc[[3, 4], "notes"] = ["few stop trials", "few stop trials; slow"]
    return tables


@pytest.mark.parametrize(
    ("failures", "bias", "n"),
    [
        ("exclude", [4, 12.5], [3, 6]),
        ("include", [3.25, 12.5], [4, 6]),
        ("drop_replication", [4, 14], [3, 3]),
    ],
)
def test_treatments(troubled, failures, bias, n):
    summary = rs.summarise(troubled, failures=failures, metrics="bias")
    assert (summary.value.tolist(), summary.n.tolist(), summary.failed.tolist()) == (bias, n, [3, 0])


def test_messages_are_counted(troubled):
    counts = rs.failure_counts(troubled)
    assert counts[["kind", "message", "count", "fits"]].to_numpy().tolist() == [
        ["failure", "error: boom", 1, 6],
        ["failure", "not converged", 1, 6],
        ["no estimate", "x", 1, 6],
        ["note", "few stop trials", 2, 6],
        ["note", "slow", 1, 6],
    ]


def test_pairs_use_the_data_sets_that_both_could_fit(troubled):
    row = rs.paired_differences(troubled, metrics="bias").iloc[0]
    assert (row.estimator, row.reference, row.value, row.mcse, row.n, row.failed) == ("b", "a", 10, 0, 3, 3)


@pytest.mark.parametrize("conditions", [[1], [0, 1]])
def test_a_condition_in_which_all_fits_raised_keeps_its_row(make_tables, conditions):
    tables = make_tables(0, {"a": np.ones((2, 3, 1))})
    raised = tables.estimates.condition.isin(conditions)
    tables.estimates.loc[raised, ["target", "estimate", "status"]] = [np.nan, np.nan, "error: boom"]
    last = rs.summarise(tables, metrics="bias").iloc[-1]
    assert (last["design.trials"], last.n, last.failed) == (1, 0, 3)
    assert np.isnan(last.value)


def test_a_whole_samples_fit_counts_once(make_tables):
    tables = make_tables(0, {"a": np.ones((1, 4, 3))})
    tables.estimates["participant"] = tables.estimates.participant.where(tables.estimates.participant > 1)
    tables.estimates.loc[tables.estimates.replication == 0, "status"] = "not converged"
    assert rs.failure_counts(tables)[["count", "fits"]].to_numpy().tolist() == [[1, 4]]


def test_a_note_that_several_people_of_a_sample_have_counts_once(make_tables):
    tables = make_tables(0.0, {"together": np.zeros((1, 2, 3))})
    tables.estimates["participant"] = [1, 2, None] * 2
    tables.estimates["notes"] = ["slow; few", "slow", "", "", "few", ""]
    counts = rs.failure_counts(tables)
    assert counts[["message", "count", "fits"]].to_numpy().tolist() == [["few", 2, 2], ["slow", 1, 2]]
