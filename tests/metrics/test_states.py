from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs
from racesim.metrics.states import state_score


def switching(first, second, **options):
    states = {
        name: rs.Choice(rt=rs.ShiftedWald(mean=mean, sd=0.1, skew=1.5), accuracy=accuracy)
        for name, (mean, accuracy) in {"a": first, "b": second}.items()
    }
    return rs.MarkovSwitching(states=states, **options)


def run(generator, estimator, replications, trials=500, **options):
    parts = {"generator": generator, "design": rs.Design(trials=trials), "estimators": {"it": estimator}}
    return rs.Study(**parts, replications=replications, seed=1, **options).run(workers=1, progress=False)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_accuracy_and_chance_equal_those_of_trying_every_matching_and_shift(count):
    rng = np.random.default_rng(count)
    true = np.repeat(rng.integers(1, 4, 30), 10)
    fitted = np.where(rng.random(300) < 0.7, (true + 1) % count + 1, rng.integers(1, count + 1, 300))

    def best(states):
        return max(np.mean(np.array(order)[states - 1] == true) for order in permutations(range(1, 5)))

    score = state_score(fitted, true)
    assert score.value == pytest.approx(best(fitted))
    assert score.lower == pytest.approx(
        np.mean([best(np.roll(fitted, by)) for by in range(1, 300)]), abs=0.005
    )


def test_trials_without_a_state_are_wrong():
    assert state_score(np.array([0, 0, 1, 1]), np.array([1, 1, 2, 2])).value == 0.5
    assert state_score(np.zeros(4, int), np.array([1, 1, 2, 2]))[:2] == (0, 0)


@pytest.mark.parametrize("blocks", [2, 20, 100, 200])
def test_chance_does_not_fall_in_with_the_blocks(blocks):
    true = np.arange(1600) * blocks // 1600 % 2 + 1
    assert state_score(true, true).lower == pytest.approx(0.75, abs=0.03)


def test_states_of_nearly_the_same_speed_are_not_swapped():
    results = run(
        switching((0.60, 0.97), (0.61, 0.55), stay=0.99), rs.HMM(states=2), 40, 1000, keep=["states"]
    )
    estimates = results.estimates().pivot(index="replication", columns="target", values="estimate")
    assert estimates["state"].min() >= 0.5
    assert estimates["state"].mean() == pytest.approx(0.96, abs=0.02)
    assert (estimates["rt.mean[state=1]"] > estimates["rt.mean[state=2]"]).any()
    found = estimates[estimates["state"] > 0.85]
    assert (found["correct[state=1]"] > found["correct[state=2]"] + 0.2).all()
    kept = results.kept("states")
    assert (kept.fitted_state == kept.true_state).mean() == pytest.approx(estimates["state"].mean())
    assert (kept.p_state_1[kept.true_state == 1] > 0.5).mean() > 0.9


def backwards(data):
    fits = {}
    targets = {"rt[state=1]": 0.9, "rt[state=2]": 0.3, "move[from=1,to=2]": 7, "other[estate=1]": 5}
    estimates = {name: rs.Estimate(value) for name, value in targets.items()}
    for who, own in data.groupby("participant"):
        fits[who] = rs.Fit(estimates=estimates, states=np.where(own.rt > 0.6, 1, 2))
    return rs.SampleFit(people=fits, population=rs.Fit(estimates=estimates))


backwards.whole_sample = True


def test_the_targets_of_people_and_of_their_population_follow_the_matching():
    people = rs.Population(model=switching((0.4, 0.9), (0.9, 0.9), stay=0.8), people=2)
    rows = run(people, backwards, 1).estimates().query("target != 'state'")
    expected = {"rt[state=2]": 0.9, "rt[state=1]": 0.3, "move[from=2,to=1]": 7, "other[estate=1]": 5}
    assert list(zip(rows.target, rows.estimate, strict=True)) == 3 * list(expected.items())


def test_a_relative_pace_is_scored_on_its_own_scale():
    paces = {"time_scale": stats.lognorm(0.15, scale=1.2)}
    people = rs.Population(model=switching((0.6, 0.7), (0.9, 0.9), stay=0.8), people=8, parameters=paces)
    summary = (
        run(people, rs.HierarchicalHMM(), 3, 200).summary(targets="time_scale").set_index("metric").value
    )
    assert abs(summary["bias"]) < 0.005
    assert summary["rmse"] < 0.03
    assert summary["correlation"] > 0.95


# The slowest drift keeps a gain of about 0.04, since a shifted session joins its end to its start.
@pytest.mark.parametrize(("memory", "gain"), [(0.95, 0), (0.99, 0.04)])
def test_drift_scores_near_chance_against_blocked_conditions_that_do_nothing(memory, gain):
    rng = np.random.default_rng(0)
    people = []
    for person in range(60):
        drift = np.zeros(400)
        drift[0] = rng.normal()
        for trial in range(1, 400):
            drift[trial] = memory * drift[trial - 1] + np.sqrt(1 - memory**2) * rng.normal()
        rt = 0.25 + 0.35 * np.exp(0.25 * drift + 0.2 * rng.normal(size=400))
        people.append(pd.DataFrame({"participant": person, "rt": rt, "task": np.repeat(["a", "b"], 200)}))
    fits = rs.fit_trials(
        pd.concat(people), {"hmm": rs.HMM(states=2)}, truth="task", workers=1, progress=False
    )
    table = fits.mean_accuracy().set_index("estimator")
    assert table["mean"]["hmm"] > 0.57
    assert abs(table.above_chance["hmm"] - gain) < 3 * table.above_se["hmm"] < 0.045
    assert table["mean"]["chance"] == pytest.approx(table["mean"]["hmm"] - table.above_chance["hmm"])
