import numpy as np
import pandas as pd
import pytest

import racesim as rs
from racesim import (
    Fitted,
    plot_predictive_cdfs,
    plot_predictive_inhibition,
    plot_predictive_people,
    posterior_predictive,
)


@pytest.fixture(scope="module")
def check(fits):
    return posterior_predictive(fits, "with", draws=40)


@pytest.fixture
def one(trials):
    return trials[trials.participant == "z"]


def data_set(check, number):
    parts = []
    for person in check.people:
        names = np.array([*person.responses, "no response"])
        parts.append(
            person.trials.assign(rt=person.rt[number].astype(float), outcome=names[person.response[number]])
        )
    return pd.concat(parts).assign(trial_type=lambda rows: np.where(rows.ssd.isna(), "go", "stop"))


def test_distributions_agree_with_pandas(check, trials):
    keys = ["stimulus", "session", "trial_type", "outcome"]

    def by_hand(number):
        rows = data_set(check, number)
        each = rows.groupby(["participant", *keys], observed=True).rt.quantile(0.3).groupby(keys).mean()
        counts = rows.groupby(["participant", *keys], observed=True).size().unstack(fill_value=0)
        shares = counts.div(counts.sum(axis=1), axis=0).groupby(keys[:3]).mean().stack()
        return pd.concat({"rt_30": each, "share": shares}, names=["statistic"])

    table = (
        check.distributions(["stimulus", "session"]).set_index(["statistic", *keys]).loc[["rt_30", "share"]]
    )
    observed, *simulated = (by_hand(number).reindex(table.index) for number in range(41))
    simulated = pd.concat(simulated, axis=1)
    expected = [observed, simulated.mean(axis=1), *(simulated.quantile(q, axis=1) for q in (0.025, 0.975))]
    np.testing.assert_allclose(table[["observed", "predicted", "lower", "upper"]].T, expected, atol=1e-9)
    above = simulated.gt(observed, axis=0).sum(axis=1) / simulated.count(axis=1)
    np.testing.assert_allclose(table.p["rt_30"], above["rt_30"].where(observed["rt_30"].notna()))
    np.testing.assert_allclose(data_set(check, 0).rt, trials.rt, rtol=1e-6)


def test_levels_rise_and_people_keep_their_order(check):
    table = check.inhibition(["session", "participant"])
    assert list(table.participant.unique()) == ["z", "$a$", "m"]
    assert list(table.session.unique()) == [2, 10]


def test_inhibition_in_bins_of_equal_counts(race, certain):
    ssd = np.repeat([0.1, 0.15, 0.2, 0.3, 0.4], [2, 2, 4, 3, 1])
    rt = [np.nan] * 4 + [0.4, 0.6, np.nan, np.nan] + [0.5, 0.7, 0.9, np.nan]
    trials = pd.DataFrame({"ssd": ssd, "rt": rt, "correct": 1.0})
    table = posterior_predictive(certain(race, trials)).inhibition(bins=3).set_index("statistic")
    np.testing.assert_allclose(table.ssd["p_respond"], [0.125, 0.2, 0.325])
    np.testing.assert_allclose(table.observed["p_respond"], [0, 0.5, 0.75])
    np.testing.assert_allclose(table.observed["median_rt"], [np.nan, 0.5, 0.7], rtol=1e-6)


def test_a_delay_that_spans_several_bins_stands_for_each(race, certain):
    ssd = np.repeat([0.1, 0.2, 0.3], [2, 6, 2])
    trials = pd.DataFrame({"ssd": ssd, "rt": np.where(ssd > 0.1, 0.5, np.nan), "correct": 1.0})
    table = posterior_predictive(certain(race, trials)).inhibition(bins=5).set_index("statistic")
    np.testing.assert_allclose(table.ssd["p_respond"], [0.1, 0.2, 0.2, 0.2, 0.3])
    np.testing.assert_allclose(table.observed["p_respond"], [0, 1, 1, 1, 1])


def test_under_the_true_values_p_is_uniform(race, design, certain):
    design, rng = rs.with_changes(design, {"ssd": [0.2, 0.3, 0.4]}), np.random.default_rng(2)
    checks = [
        posterior_predictive(certain(race, race.simulate(design, rng).trials), seed=n) for n in range(40)
    ]
    p = pd.concat([table.p for check in checks for table in (check.distributions(), check.inhibition())])
    assert abs(p.mean() - 0.5) < 0.04
    assert 0.025 < ((p < 0.025) | (p > 0.975)).mean() < 0.09


def test_a_wrong_model_is_seen(fits, check):
    wrong = posterior_predictive(fits, "without", draws=40)
    right, wrong = (own.distributions().query("statistic == 'rt_10'").iloc[0] for own in (check, wrong))
    assert right.lower < right.observed < right.upper
    assert wrong.observed > wrong.upper + 0.05


def outcomes(table, trial_type):
    return list(table.outcome[table.trial_type == trial_type].unique())


def test_data_with_only_correct_give_the_same_check(race, one, certain):
    full, bare = (
        posterior_predictive(certain(race, rows))
        for rows in (one, one.drop(columns=["stimulus", "response"]))
    )
    np.testing.assert_allclose(full.distributions().observed, bare.distributions().observed)
    assert outcomes(bare.distributions(), "stop") == ["correct", "error", "no response"]
    assert outcomes(full.distributions("stimulus"), "go") == ["left", "right", "no response"]


def test_failed_stops_of_unknown_choice_are_one_outcome(race, one, certain):
    rows = one.drop(columns=["stimulus", "response"]).assign(correct=one.correct.where(one.ssd.isna()))
    check = posterior_predictive(certain(race, rows))
    table = check.distributions()
    assert outcomes(table, "go") == ["correct", "error", "no response"]
    assert outcomes(table, "stop") == ["any response", "no response"]
    assert table.observed[table.outcome == "any response"].iloc[0] == one.rt[one.ssd.notna()].notna().mean()
    assert len(plot_predictive_people(check).axes) == 10


def test_errors_among_three_responses_need_no_names(race, design, certain):
    design = rs.with_changes(design, {"factors": {"stimulus": list("abc")}})
    rows = race.simulate(design, np.random.default_rng(3)).trials.drop(columns="response")
    table = posterior_predictive(certain(race, rows)).distributions("stimulus")
    errors = table.query("stimulus == 'b' and outcome == 'error' and statistic == 'share'").iloc[0]
    assert errors.observed == (rows.correct[(rows.stimulus == "b") & rows.ssd.isna()] == 0).mean()
    assert abs(errors.predicted - errors.observed) < 0.15


def test_a_few_stray_keys_are_left_out(race, one, certain):
    rows = one.drop(columns="correct").astype({"response": object})
    strays = rows.index[rows.ssd.isna() & rows.rt.notna()][:3]
    rows.loc[strays, "response"] = "space"
    found, expected = (
        posterior_predictive(certain(race, own)).distributions() for own in (rows, rows.drop(strays))
    )
    np.testing.assert_allclose(found.observed, expected.observed)


def test_without_stop_trials(race, one):
    rows, estimator = one[one.ssd.isna()], rs.Bayes(race)
    check = posterior_predictive(Fitted(estimator, rows, estimator.fit(rows, 1)))
    assert len(plot_predictive_cdfs(check).axes) == 1
    with pytest.raises(rs.InputError, match="no stop trials"):
        check.inhibition()


def test_figures_draw_the_tables(check):
    assert len(plot_predictive_cdfs(check, ["stimulus", "participant"]).axes) == 12
    predicted, observed = plot_predictive_inhibition(check.of("m")).axes[0].lines
    table = check.inhibition("participant").query("participant == 'm' and statistic == 'p_respond'")
    np.testing.assert_allclose(
        [observed.get_ydata(), predicted.get_ydata()], [table.observed, table.predicted]
    )


def test_bad_input(fits, check, trials):
    for call, message in [
        (lambda: posterior_predictive(fits), "Name one of with, without"),
        (lambda: posterior_predictive(fits, "wiht"), "Did you mean 'with'"),
        (lambda: posterior_predictive(fits, "with", draws=0), "draws must be"),
        (lambda: posterior_predictive(fits.people["with"][0]), "Fitted"),
        (
            lambda: posterior_predictive(Fitted(fits.estimators["with"], trials, fits.people["with"][0])),
            "of 3",
        ),
        (lambda: check.distributions("sesion"), "session"),
        (lambda: check.distributions("correct"), "one of its results"),
        (lambda: check.of("nobody"), "Unknown participant"),
        (lambda: plot_predictive_cdfs(check.of("m"), "trial"), "350"),
    ]:
        with pytest.raises(rs.InputError, match=message):
            call()
