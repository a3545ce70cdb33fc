import numpy as np
import pytest
from scipy import stats

from racesim.planning import power

PEOPLE = np.array([5, 20, 64])
NORMAL = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)


def test_the_error_covers_the_pool_as_well_as_the_experiments(monkeypatch):
    monkeypatch.setattr(power, "BATCHES", 4)
    rng, found = np.random.default_rng(0), []
    for _ in range(60):
        first = rng.normal(size=300)
        found.append(power.welch_rate(first, 0.8 * first + rng.normal(0.5, 0.6, 300), np.array([15]), 0.05))
    value, mcse = np.squeeze(found).T
    assert mcse.mean() == pytest.approx(value.std(ddof=1), rel=0.25)


def test_lost_people_count_as_in_scipys_welch_test():
    rng = np.random.default_rng(1)
    first, second = np.where(rng.random(5000) < 0.3, np.nan, NORMAL), 0.8 + 2 * NORMAL
    drawn = [rng.choice(pool, (20_000, 20)) for pool in (first, second)]
    described = [(np.nanmean(x, 1), np.nanstd(x, 1, ddof=1), np.isfinite(x).sum(1)) for x in drawn]
    expected = np.mean(
        stats.ttest_ind_from_stats(*described[0], *described[1], equal_var=False).pvalue < 0.05
    )
    assert power.welch_rate(first, second, np.array([20]), 0.05)[0] == pytest.approx(expected, abs=0.014)


@pytest.mark.parametrize("strength", [0.0, 0.4])
def test_correlation_power_against_the_exact_mixture(strength):
    # Given the predictor, the statistic is a noncentral t, whose noncentrality follows a chi distribution.
    expected = []
    for n in PEOPLE:
        shift = strength / np.sqrt(1 - strength**2) * stats.chi.ppf((np.arange(200) + 0.5) / 200, n - 1)
        expected.append(stats.ncf.sf(stats.f.isf(0.05, 1, n - 2), 1, n - 2, shift**2 + 1e-9).mean())
    assert power.correlation_rate(NORMAL, NORMAL, strength, PEOPLE, 0.05)[0] == pytest.approx(
        expected, abs=0.011
    )
