"""Monte Carlo errors against the spread over repeated whole studies: each condition is one study."""

import numpy as np
import pytest
from scipy import stats

import racesim as rs

STUDIES, REPLICATIONS, PEOPLE = 1000, 60, 8
METRICS = ["mean", "sd", "bias", "rmse", "coverage", "correlation", "correlation_of_means"]


def error_over_spread(summary):
    by_metric = summary.groupby("metric")
    return by_metric.mcse.apply(lambda mcse: np.sqrt(np.mean(mcse**2))) / by_metric.value.std()


def whole_studies(kind, rng):
    shape = (STUDIES, REPLICATIONS, 1 if kind == "one person, varying truth" else PEOPLE)
    kept = np.linspace(-1.5, 1.5, shape[2])
    truth = kept if kind.startswith("kept") else rng.normal(size=shape)
    noise = rng.normal(size=shape) * 0.5
    if "shared" in kind:
        noise += rng.normal(size=(*shape[:2], 1)) * 0.5
    return truth, noise + truth * (1 if "unbiased" in kind else 0.7 + 0.2 * np.sin(3 * truth))


@pytest.mark.parametrize(
    "kind",
    ["one person, varying truth", "redrawn", "redrawn, shared error", "kept", "kept, unbiased, shared error"],
)
def test_errors_agree_with_the_spread_over_whole_studies(make_tables, kind):
    truth, estimate = whole_studies(kind, np.random.default_rng(1))
    ratio = error_over_spread(
        rs.summarise(make_tables(truth, {"a": estimate}, half_width=1), metrics=METRICS)
    )
    assert len(ratio) == len(METRICS) - (not kind.startswith("kept"))
    # The spread of 1000 studies is known to 2.2%.
    assert ratio.between(0.9, 1.12).all(), ratio


def test_errors_of_paired_differences_agree_too(make_tables):
    rng = np.random.default_rng(2)
    truth, estimate = whole_studies("kept, shared error", rng)
    rival = estimate + rng.normal(0.05, 0.1, estimate.shape)
    differences = rs.paired_differences(make_tables(truth, {"a": estimate, "b": rival}, half_width=1))
    ratio = error_over_spread(differences.query("metric != 'interval_width'"))
    assert len(ratio) == 3
    assert ratio.between(0.9, 1.1).all(), ratio


def test_one_replication_takes_its_people_as_the_units(make_tables):
    estimate = np.random.default_rng(3).normal(size=(1, 1, 50))
    row = rs.summarise(make_tables(0, {"a": estimate}), metrics="bias").iloc[0]
    assert row.mcse == pytest.approx(estimate.std(ddof=1) / np.sqrt(50))


def test_a_single_fit_has_no_error(make_tables):
    assert rs.summarise(make_tables(0, {"a": [[[1.0]]]})).mcse.isna().all()


def test_a_users_median_gets_the_error_of_a_median(make_tables):
    estimate = np.random.default_rng(4).normal(size=(4, 2000, 1))

    def median_error(rows):
        return (rows.estimate - rows.truth).median()

    summary = rs.summarise(make_tables(0, {"a": estimate}), metrics=[median_error])
    assert summary.value.tolist() == pytest.approx(np.median(estimate, axis=(1, 2)))
    assert summary.mcse.mean() == pytest.approx(np.sqrt(np.pi / 2 / 2000), rel=0.2)


def holds(summary, true):
    """For each metric, the share of the studies whose interval holds its true value."""
    true = summary.metric.map(true)
    return ((summary.lower <= true) & (true <= summary.upper)).groupby(summary.metric).mean()


@pytest.mark.parametrize("people", [1, 20])
def test_intervals_hold_with_ten_replications(make_tables, people):
    rng = np.random.default_rng(5)
    truth, noise = rng.normal(size=(2, 2000, 10, people))
    true = {"bias": 0.2, "rmse": np.hypot(0.2, 0.5), "empirical_se": 0.5, "correlation": 1.25**-0.5}
    true["coverage"] = stats.norm.cdf(0.7, 0, 0.5) - stats.norm.cdf(-1.1, 0, 0.5)
    tables = make_tables(truth, {"a": truth + 0.2 + 0.5 * noise}, half_width=0.9)
    shares = holds(rs.summarise(tables, metrics=list(true)), true)
    assert len(shares) == 5
    assert shares.between(0.92, 0.985).all(), shares


def test_a_mean_has_students_interval(make_tables):
    estimate = np.random.default_rng(6).normal(size=(1, 10, 1))
    row = rs.summarise(make_tables(0, {"a": estimate}), metrics="bias").iloc[0]
    assert (row.lower, row.upper) == pytest.approx(
        stats.ttest_1samp(estimate.ravel(), 0).confidence_interval()
    )


@pytest.mark.parametrize("hits", [0, 1, 7, 10])
def test_a_share_has_wilsons_interval_and_never_an_error_of_zero(make_tables, hits):
    def near(rows):
        return abs(rows.estimate) < 1

    tables = make_tables(0, {"a": np.where(np.arange(10) < hits, 0, 5).reshape(1, 10, 1)}, half_width=1)
    for row in rs.summarise(tables, metrics=["coverage", near]).itertuples():
        assert (row.lower, row.upper) == pytest.approx(
            stats.binomtest(hits, 10).proportion_ci(method="wilson")
        )
        assert row.mcse > 0.09


def test_a_shares_interval_holds_where_a_samples_fits_hit_or_miss_together(make_tables):
    misses = np.random.default_rng(7).random((1000, 10, 1)) < 0.1
    summary = rs.summarise(make_tables(0, {"a": np.tile(5.0 * misses, 20)}, half_width=1), metrics="coverage")
    assert holds(summary, {"coverage": 0.9}).item() > 0.92


def test_errors_over_people_agree_with_the_spread_over_samples_that_are_kept(make_tables):
    rng = np.random.default_rng(8)
    truth, own_bias = rng.normal(size=(2, 1000, 1, 30))
    tables = make_tables(truth, {"a": truth + 0.5 * own_bias + rng.normal(0, 0.5, (1000, 20, 30))})
    metrics = ["bias", "rmse", "correlation", "correlation_of_means"]
    assert (error_over_spread(rs.summarise(tables, metrics=metrics)) < 0.5).all()
    ratio = error_over_spread(rs.summarise(tables, metrics=metrics, errors_over="people"))
    assert len(ratio) == 4
    assert ratio.between(0.9, 1.12).all(), ratio
