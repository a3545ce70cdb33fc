import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs

STATES = {
    "slow": rs.Choice(rt=rs.ShiftedWald(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9),
    "fast": rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7),
}
DESIGN = rs.Design(trials=100, factors={"item": range(25)}, covariates={"payoff": stats.uniform(0, 10)})


def simulate(seed=0, people=30, **options):
    model = rs.MarkovSwitching(states=STATES, stay=0.8, **options)
    population = rs.Population(model=model, people=people, parameters={"time_scale": stats.lognorm(0.15)})
    return population.simulate(DESIGN, np.random.default_rng(seed))


def below_ceiling(fits, sample):
    truths = {name: person.truth for name, person in sample.people.items()}
    return np.mean(
        [1.0 * (t.best_states == t.states) - (fits[name].states == t.states) for name, t in truths.items()]
    )


def test_pooling_halves_the_gap_to_the_ceiling_and_finds_peoples_pace():
    separate, pooled = [], []
    for seed in range(4):
        sample = simulate(seed)
        fit = rs.HierarchicalHMM().fit(sample.trials, 1)
        alone = {name: rs.HMM(states=2).fit(person.trials, 1) for name, person in sample.people.items()}
        separate.append(below_ceiling(alone, sample))
        pooled.append(below_ceiling(fit.people, sample))
        paces = [
            (fit.people[n].estimates["time_scale"].value, p.truth.values["time_scale"])
            for n, p in sample.people.items()
        ]
        assert np.corrcoef(np.transpose(paces))[0, 1] > 0.97
        assert fit.population.status == "ok"
        assert fit.population.estimates["stay[state=1]"].value == pytest.approx(0.8, abs=0.04)
    assert np.mean(pooled) < np.mean(separate) / 2


def test_item_effects_are_recovered_and_gain_accuracy():
    effects = np.linspace(-0.25, 0.25, 25)
    sample = simulate(item_effects=effects)
    fit, blind = (rs.HierarchicalHMM(items=items).fit(sample.trials, 1) for items in ("item", None))
    found = [fit.population.estimates[f"item_effects[item={item}]"].value for item in range(25)]
    np.testing.assert_allclose(found, effects, atol=0.04)
    assert below_ceiling(fit.people, sample) < 0.01 < 0.04 < below_ceiling(blind.people, sample)


def test_items_seen_once_change_nothing():
    trials = simulate(people=5).trials
    fit, blind = (
        rs.HierarchicalHMM(items=items).fit(trials.assign(item=trials.index), 1) for items in ("item", None)
    )
    np.testing.assert_allclose(
        fit.people[1].state_probabilities, blind.people[1].state_probabilities, atol=1e-6
    )


def test_a_covariates_slopes_are_recovered_in_its_own_units():
    sample = simulate(covariates={"payoff": {"slow": 0.2}})
    trials = sample.trials.assign(side=np.resize(["left", "right"], 3000), room=1)
    fit = rs.HierarchicalHMM(covariates=["payoff", "side", "room"]).fit(trials, 1).population
    for name in ("slope.payoff[from=1,to=2]", "slope.payoff[from=2,to=1]"):
        found, truth = fit.estimates[name], sample.people[1].truth.values[name]
        assert abs(found.value - truth) < found.upper - found.lower < abs(truth)
    assert abs(fit.estimates["slope.side.right[from=1,to=2]"].value) < 0.5
    assert fit.notes == ("the covariate room does not vary, and was left out",)


def test_people_may_be_interleaved_unequal_silent_or_unusable():
    trials = simulate(people=6).trials.query("participant != 2 or trial <= 40")
    trials = trials.assign(rt=trials.rt.mask(trials.trial % 9 == 1).mask(trials.participant == 3))
    fit = rs.HierarchicalHMM().fit(trials, 1)
    mixed = rs.HierarchicalHMM().fit(trials.sort_values("trial", kind="stable"), 1)
    assert fit.people[3].status == "no trial has a value of rt"
    assert fit.people[2].state_probabilities.shape == (40, 2)
    for name in (1, 2, 6):
        np.testing.assert_array_equal(fit.people[name].states, mixed.people[name].states)


def test_too_few_trials_or_iterations_show_in_the_status():
    trials = simulate(people=3).trials
    assert "too few" in rs.HierarchicalHMM().fit(trials.head(6), 1).people[1].status
    assert "did not converge" in rs.HierarchicalHMM(iterations=1).fit(trials, 1).population.status


def test_unusable_covariates_and_items_are_refused():
    trials = simulate(people=2).trials
    with pytest.raises(rs.InputError, match="'payoff' is empty in row 3"):
        rs.HierarchicalHMM(covariates="payoff").check(
            trials.assign(payoff=trials.payoff.mask(trials.index == 2))
        )
    with pytest.raises(rs.InputError, match="needs the column 'word'"):
        rs.HierarchicalHMM(items="word").check(trials)


def test_guessing_fades_as_accuracy_pays(shared):
    data = pd.read_csv(shared / "data" / "tidy" / "dutilh2011.csv")
    found = rs.HierarchicalHMM(covariates="payoff").fit(data, 1).population.estimates
    assert found["correct[state=1]"].value == pytest.approx(0.5, abs=0.05)
    assert found["slope.payoff[from=1,to=2]"].lower > 0 > found["slope.payoff[from=2,to=1]"].upper
