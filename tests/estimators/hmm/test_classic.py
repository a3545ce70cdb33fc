import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax

import racesim as rs
from racesim.estimators.hmm.series import cut, default_bins


def value(fit, target):
    return fit.estimates[target].value


@pytest.mark.parametrize("emission", ["multinomial", "gaussian"])
def test_fits_match_depmixs4(reference, people, emission):
    table = pd.read_csv(reference / "hmm_depmixs4.csv").query("emission == @emission and link == 'identity'")
    assert len(table) == 15
    for row in table.itertuples():
        data = people[row.participant]
        if emission == "gaussian":
            fit = rs.GaussianHMM(states=row.n_states).fit(data, 1)
        else:
            fit = rs.BinnedHMM(states=row.n_states, bins=20, binning="paper").fit(data, 1)
        assert fit.status == "ok"
        assert value(fit, "parameters") == row.n_params
        if emission == "multinomial" and row.n_states == 3:  # depmixS4 sits on local optima.
            assert value(fit, "loglik") > row.loglik - 1e-3
        else:
            assert value(fit, "loglik") == pytest.approx(row.loglik, abs=1e-3)
            assert value(fit, "bic") == pytest.approx(row.bic, abs=2e-3)
        if row.n_states == 2:
            assert 100 * np.mean(fit.states == data.state) == pytest.approx(row.viterbi_accuracy)


def test_the_papers_bins_are_those_of_r(people):
    for data in people.values():
        np.testing.assert_array_equal(cut(data.rt.to_numpy(), 20, "paper") + 1, data.bin)
    np.testing.assert_array_equal(cut(np.arange(5.0), 2, "paper"), [0, 0, 0, 1, 1])


def test_the_number_of_bins_follows_the_guideline():
    assert [default_bins(trials) for trials in (20, 100, 400, 700, 5000)] == [5, 5, 20, 35, 35]


@pytest.mark.parametrize("binning", ["robust", "quantile"])
def test_a_slow_outlier_ruins_the_papers_bins_only(person, binning):
    data = person.assign(rt=np.where(person.trial == 100, 1174.8, person.rt))
    assert np.mean(rs.BinnedHMM(binning="paper").fit(data, 1).states == data.state) < 0.75
    assert np.mean(rs.BinnedHMM(binning=binning).fit(data, 1).states == data.state) > 0.92


def test_own_thresholds_fit_as_bins_do_and_count_the_empty_ones(person):
    binned, ordinal = (
        kind(bins=20, binning="paper").fit(person, 1) for kind in (rs.BinnedHMM, rs.OrdinalHMM)
    )
    assert value(ordinal, "loglik") == pytest.approx(value(binned, "loglik"))
    assert (value(binned, "parameters"), value(ordinal, "parameters")) == (39, 43)


def test_shared_thresholds_reach_the_maximum_that_scipy_finds(person):
    data = person.head(120)
    bins = cut(data.rt.to_numpy(), 4, "quantile")

    def deviance(free, first):
        thresholds = np.cumsum([free[0], *np.exp(free[1:3])])
        shares = np.diff(expit(thresholds[:, None] - [0, free[3]]), axis=0, prepend=0, append=1)
        transitions = softmax([[free[4], 0], [0, free[5]]], axis=1)
        ahead, total = np.eye(2)[first], 0.0
        for level in bins:
            joint = ahead * shares[level]
            total -= np.log(joint.sum())
            ahead = joint / joint.sum() @ transitions
        return total

    best = min(minimize(deviance, [0, 0.5, 0.5, 3, 1, 1], args=(first,)).fun for first in (0, 1))
    fit = rs.OrdinalHMM(thresholds="shared", bins=4, binning="quantile", categorical=()).fit(data, 1)
    assert value(fit, "loglik") == pytest.approx(-best, abs=2e-3)
    assert value(fit, "parameters") == 7


def test_no_state_collapses_onto_ties():
    rt = np.random.default_rng(1).normal(0.7, 0.15, 200)
    rt[60:90] = 0.5
    fit = rs.GaussianHMM(states=2).fit(pd.DataFrame({"rt": rt}), 1)
    assert min(value(fit, f"rt.sd[state={state}]") for state in (1, 2)) >= 0.03 * rt.std()
    assert np.isfinite(value(fit, "loglik"))
    assert "least SD allowed" in fit.notes[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_deadline_conditions_are_recovered_on_every_row(shared, seed):
    data = pd.read_csv(shared / "data" / "tidy" / "miletic2019.csv")
    rng = np.random.default_rng(seed)
    states = np.concatenate(
        [rs.BinnedHMM().fit(trials, rng).states for _, trials in data.groupby("participant", sort=False)]
    )
    assert np.mean(states == 1 + (data.condition == "long_deadline")) >= 0.88
