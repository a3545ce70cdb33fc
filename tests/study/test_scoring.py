import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs


def test_estimates_and_summary_match_a_calculation_by_hand(toy):
    study = toy.study(generator=toy.Normal(mean=2), replications=30)
    results = toy.run(study)
    by_hand = np.array([study.simulate(replication).trials["x"].mean() for replication in range(1, 31)])
    rows = results.tables.estimates.query("estimator == 'mean'")
    np.testing.assert_allclose(rows["estimate"], by_hand)
    bias = results.summary().query("estimator == 'mean' and metric == 'bias'").iloc[0]
    assert (bias["value"], bias["mcse"]) == pytest.approx((by_hand.mean() - 2, stats.sem(by_hand)))


def test_streams_are_independent_between_replications_conditions_seeds_and_estimators(toy):
    def draw(data, rng):
        return {"own": rng.normal(), "child": rng.spawn(2)[1].normal(), "x": data["x"].iloc[0]}

    study = toy.study(
        estimators={"a": draw, "b": draw}, sweep=rs.grid({"design.trials": [1, 2]}), replications=400
    )
    rows = pd.concat([toy.run(study.replace(seed=seed)).tables.estimates for seed in (1, 2)], keys=[1, 2])
    rows = rows[(rows["target"] != "x") | (rows["estimator"] == "a")]
    columns = rows["estimate"].to_numpy()[np.lexsort([rows["replication"]])].reshape(400, -1)
    assert columns.shape[1] == 20 and stats.kstest(columns.ravel(), "norm").pvalue > 0.001
    lagged = np.hstack([columns[1:], columns[:-1]])
    assert np.abs(np.corrcoef(lagged.T) - np.eye(40)).max() < 4.5 / np.sqrt(400)


@pytest.mark.parametrize(
    "draw", [lambda data: data["x"].sample(99, replace=True).mean(), lambda _: random.random()]
)
def test_global_random_states_are_reproducible_inside_and_untouched_outside(toy, draw):
    study = toy.study(estimators={"boot": lambda data: {"mean": draw(data)}})
    random.seed(5)
    np.random.seed(5)  # noqa: NPY002
    np.random.normal()  # noqa: NPY002
    stored = toy.run(study).tables.estimates["estimate"].tolist()
    assert np.random.normal() == np.random.RandomState(5).normal(size=2)[1]  # noqa: NPY002
    assert random.random() == random.Random(5).random()
    replayed = [study.replay(n).fits["boot"].estimates["mean"].value for n in range(6, 0, -1)]
    assert stored == replayed[::-1] and len(set(stored)) == 6


def test_a_random_generator_outside_a_function_is_refused(toy):
    rng = np.random.default_rng(1)
    with pytest.raises(rs.InputError, match="Give the function a parameter `rng`"):
        toy.run(toy.study(estimators={"shared": lambda data: {"mean": rng.normal()}}))


def test_one_estimator_cannot_change_the_next_ones_data(toy):
    def vandal(data):
        data.loc[:, "x"] = 99.0
        return {"mean": data["x"].mean()}

    alone = toy.run(toy.study(estimators={"mean": toy.mean})).tables.estimates
    after = toy.run(toy.study(estimators={"vandal": vandal, "mean": toy.mean})).tables.estimates
    assert after["estimate"].tolist() == [99] * 6 + alone["estimate"].tolist()


def test_samples_are_scored_for_people_population_and_an_estimators_own_targets(toy):
    class Pooled:
        whole_sample = True

        def fit(self, data, rng):
            means = data.groupby("participant")["x"].mean()
            people = {name: rs.Fit(estimates={"twice": rs.Estimate(2 * m)}) for name, m in means.items()}
            whole = {"grand": rs.Estimate(means.mean()), "top": rs.Estimate(means.max())}
            return rs.SampleFit(people=people, population=rs.Fit(estimates=whole))

        def derived_truths(self, values):
            return {"twice": 2 * values["mean"]}

        def sample_truths(self, sample):
            return {"top": max(person.truth.values["mean"] for person in sample.people.values())}

    def size(data):
        return {"size": len(data), "unknown": 1}

    size.data_truths = lambda simulation: {"size": len(simulation.trials)}
    study = toy.study(generator=toy.People(3), estimators={"pooled": Pooled(), "size": size}, replications=1)
    rows = toy.run(study).tables.estimates
    pooled = rows[rows["estimator"] == "pooled"]
    assert (
        pooled["participant"].tolist()[:3] == ["000", "001", "002"] and pooled["participant"][3:].isna().all()
    )
    assert list(zip(pooled["target"], pooled["truth"], strict=True)) == [
        *(("twice", 2 * person) for person in range(3)),
        ("grand", 1),
        ("top", 2),
    ]
    np.testing.assert_equal(rows[rows["estimator"] == "size"]["truth"].to_numpy(), [5, np.nan] * 3)


def test_a_kept_population_has_the_same_people_everywhere():
    race = rs.Race(go=rs.Wald(drift=3.0, threshold=1.5, t0=0.2))
    for redraw, distinct in ((False, 3), (True, 12)):
        study = rs.Study(
            generator=rs.Population(
                model=race, people=3, parameters={"go.t0": stats.uniform(0.1, 0.2)}, redraw=redraw
            ),
            design=rs.Design(trials=4),
            estimators={"least": lambda data: {"go.t0": data["rt"].min()}},
            sweep=rs.grid({"design.trials": [4, 8]}),
            replications=2,
        )
        assert study.run(workers=1, progress=False).tables.estimates["truth"].nunique() == distinct


class Labelled:
    def simulate(self, design, rng):
        truth = rs.Truth(
            values={"p": 0.0, "q": 0.25, "states": 2},
            on_bound=frozenset(["p"]),
            states=np.array([1, 1, 1, 2, 2]),
            best_states=np.array([1, 1, 2, 2, 2]),
        )
        return rs.Simulation(trials=pd.DataFrame({"trial": range(1, 6), "rt": rng.random(5)}), truth=truth)


def decode(data):
    estimates = {"p": rs.Estimate(0.0), "q": rs.Estimate(0.5), "states_bic": rs.Estimate(3)}
    draws = {"p": np.zeros((2, 5)), "q": np.linspace(0, 1, 1000).reshape(4, 250)}
    return rs.Fit(estimates=estimates, states=np.array([1, 0, 2, 2, 1]), draws=draws)


def test_states_ranks_and_bounds(toy):
    results = toy.run(toy.study(generator=Labelled(), estimators={"d": decode}, replications=300))
    rows = results.tables.estimates.set_index("target")
    # The four shifts get 4, 3, 3 and 4 trials right.
    assert rows.loc["state"].iloc[0][["estimate", "truth", "lower"]].tolist() == [0.4, 0.8, 0.7]
    assert set(rows.loc["states_bic", "truth"]) == {2}
    assert rows.loc["q"].iloc[0][["rank", "draws", "on_bound"]].tolist() == [25 / 99, 99, False]
    assert rows.loc["p", "on_bound"].all() and set(rows.loc["p", "draws"]) == {10}
    assert stats.chisquare(np.bincount((rows.loc["p", "rank"] * 10).round().astype(int))).pvalue > 0.001
    example = results.tables.example
    assert example["true_state"].tolist() == [1, 1, 1, 2, 2]
    assert example["fitted_state[d]"].tolist() == [1, 0, 2, 2, 1]


def test_trials_states_and_draws_are_kept_on_request(toy, tmp_path):
    study = toy.study(generator=Labelled(), estimators={"d": decode}, replications=2)
    with pytest.raises(rs.InputError, match="No draws were kept"):
        toy.run(study).kept("draws")
    study = study.replace(keep=["trials", "states", "draws"])
    toy.run(study, tmp_path)
    study = study.replace(estimators={"d": decode, "e": decode})
    results = toy.run(study, tmp_path)
    trials = results.kept("trials")
    assert trials["rt"].tolist() == [rt for n in (1, 2) for rt in study.simulate(n).trials["rt"]]
    assert results.kept("states")["fitted_state"].tolist() == [1, 0, 2, 2, 1] * 4
    draws = results.kept("draws").query("estimator == 'e' and replication == 2")
    assert draws["q"].dropna().tolist() == np.linspace(0, 1, 1000).tolist() and draws["chain"].max() == 4
    next((tmp_path / "trials").iterdir()).write_bytes(b"torn")
    with pytest.raises(rs.InputError, match="damaged"):
        rs.Results(tmp_path).kept("trials")
    pd.testing.assert_frame_equal(toy.run(study, tmp_path).kept("trials"), trials)
