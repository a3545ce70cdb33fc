import attrs
import numpy as np
import pytest

import racesim as rs
from racesim import compare_models, plot_comparison

QUICK = ["waic", "log_marginal_likelihood"]


@pytest.fixture(scope="module")
def comparison(fits):
    return compare_models(fits, QUICK, progress=False)


def test_the_true_model_wins_and_totals_are_sums(comparison):
    total = comparison.total.set_index(["criterion", "model"])
    values = comparison.people.pivot(index="participant", columns=["criterion", "model"], values="value")
    np.testing.assert_allclose(total.value, values.sum()[total.index])
    assert list(total.wins) == [3, 0, 3, 0]
    gaps = values["waic", "without"] - values["waic", "with"]
    np.testing.assert_allclose(
        total.loc[("waic", "without"), ["behind", "se_people"]], [gaps.sum(), 3 * gaps.sem()]
    )
    factors = comparison.bayes_factors("with", "without")
    assert list(factors) == ["participant", "log_bayes_factor", "mcse"]
    assert factors.log_bayes_factor.sum() == pytest.approx(total.behind[QUICK[1], "without"])
    assert len(plot_comparison(comparison).axes) == 2


def test_the_error_of_a_difference_is_over_trials(race, trials, certain):
    own, other = trials[trials.participant == "z"], rs.with_changes(race, {"go.threshold": 1.8})
    rivals = {name: certain(each, own, likelihood="censored") for name, each in [("a", race), ("b", other)]}
    worse = compare_models(rivals, "waic", progress=False).total.iloc[1]
    gaps = 2 * (race.log_likelihood(own) - other.log_likelihood(own))
    np.testing.assert_allclose([worse.behind, worse.se], [gaps.sum(), np.sqrt(len(gaps)) * gaps.std(ddof=1)])


def test_a_failed_fit_takes_its_person_out_of_every_sum(fits, comparison):
    people = {**fits.people, "without": [rs.Fit(status="error"), *fits.people["without"][1:]]}
    found = compare_models(attrs.evolve(fits, people=people), "waic", progress=False)
    kept = comparison.people.query("criterion == 'waic' and participant != 'z'").groupby("model").value.sum()
    np.testing.assert_allclose(found.total.value, kept)
    assert list(found.total.left_out) == [1, 1] and "error" in set(found.people.status)


def test_models_of_different_observations_are_refused(race, trials, certain):
    own = trials[trials.participant == "z"]
    for other, message in [
        (certain(race, own, min_rt=0.5), "different observations"),
        (certain(race, own.assign(deadline=0.6)), "different observations"),
        (certain(race, own.assign(participant="y")), "only one of"),
    ]:
        with pytest.raises(rs.InputError, match=message):
            compare_models({"a": certain(race, own), "b": other})
