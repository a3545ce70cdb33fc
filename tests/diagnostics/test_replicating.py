import attrs
import numpy as np
import pandas as pd
import pytest

import racesim as rs
from racesim import posterior_predictive


@pytest.mark.parametrize("go", [None, rs.DDM(drift=1.0, boundary=1.5, t0=0.2)], ids=["racers", "ddm"])
@pytest.mark.parametrize(
    "options",
    [{}, {"min_rt": 0.35, "max_rt": 0.8}, {"likelihood": "censored"}, {"likelihood": "paper"}],
    ids=str,
)
def test_replicates_follow_the_likelihood(race, certain, go, options):
    race = rs.with_changes(race, {"go": go or race.go})
    cells = [("left", np.nan), ("right", 0.3)]
    times = np.linspace(options.get("min_rt", 0), options.get("max_rt", 0.9), 601)
    step, times = times[1] - times[0], (times[1:] + times[:-1]) / 2
    rows = [(*cell, response, rt) for cell in cells for response in ("left", "right") for rt in times]
    rows += [(*cell, None, np.nan) for cell in cells]
    grid = pd.DataFrame(rows, columns=["stimulus", "ssd", "response", "rt"]).assign(deadline=0.9)
    fitted = certain(race, grid, anticipation=0.15, **options)
    posterior = fitted.estimator.posterior(grid)
    values = np.array([fitted.fit.draws[name][0, 0] for name in posterior.names])
    chance = np.exp(posterior.likelihood.pointwise(values)) * np.where(grid.rt > 0, step, 1)

    (found,) = posterior_predictive(fitted).people
    for stimulus, _ in cells:
        own = (grid.stimulus == stimulus).to_numpy()
        rt, response = found.rt[1:, own], found.response[1:, own]
        pairs = [(np.isnan(rt).mean(), chance[own & grid.rt.isna()].sum())]
        for code, name in enumerate(found.responses):
            for end in times[[150, 350, -1]] + step / 2:
                expected = chance[own & (grid.response == name) & (grid.rt < end)].sum()
                pairs.append((((response == code) & (rt < end)).mean(), expected))
        for share, expected in pairs:
            assert abs(share - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / rt.size) + 2e-4


def test_each_replicate_has_one_draw_of_its_own(race, trials, certain):
    fitted = certain(race, trials[trials.participant == "z"])
    draws = fitted.fit.draws | {"go_failure": np.array([[0.0] * 5, [1.0] * 5])}
    (found,) = posterior_predictive(attrs.evolve(fitted, fit=rs.Fit(draws=draws)), draws=10).people
    assert np.isnan(found.rt[1:]).all(axis=1).sum() == 5


def test_trials_beyond_the_cut_offs_and_the_deadline_are_as_the_fit_saw_them(race, trials, certain):
    own = trials[trials.participant == "z"].assign(deadline=0.7)
    (found,) = posterior_predictive(certain(race, own, min_rt=0.45)).people
    assert found.rt.shape == (101, (~(own.rt < 0.45)).sum())
    assert np.nanmin(found.rt) > 0.4499 and np.nanmax(found.rt) < 0.7001


def test_parameters_that_depend_on_the_delay_or_the_trial(race, certain):
    drift = rs.linear(3.0, {"ssd": -3.0, "trial": 0.002})
    race = rs.with_changes(race, {"go.drift": drift})
    design = rs.Design(trials=600, stop_share=0.5, ssd=[0.2, 0.5], deadline=2.0)
    rng = np.random.default_rng(1)
    trials = race.simulate(design, rng).trials.assign(half=lambda rows: rows.trial > 300)
    table = posterior_predictive(certain(race, trials)).inhibition("half", bins=2)
    many = pd.concat([race.simulate(design, rng).trials for _ in range(60)])
    expected = many.rt.notna().groupby([many.trial > 300, many.ssd]).mean()
    np.testing.assert_allclose(table.predicted[table.statistic == "p_respond"], expected, atol=0.03)


def test_the_true_model_passes_where_a_staircase_set_the_delays(race, certain):
    """With the observed delays, the outer bins of such a sample had a p of 0."""
    design = rs.Design(trials=200, stop_share=0.25, ssd=rs.Staircase(start=0.3))
    tables = []
    for seed in range(6):
        people = rs.Population(model=race, people=30).simulate(design, np.random.default_rng(seed)).people
        each = [
            posterior_predictive(certain(race, own.trials, likelihood="censored"), seed=who)
            for who, own in people.items()
        ]
        tables.append(attrs.evolve(each[0], people=[own.people[0] for own in each]).inhibition())
    table = pd.concat(tables)
    assert set(table.statistic) == {"mean_ssd", "p_respond", "median_rt"}
    assert table.p.between(0.02, 0.98).mean() > 0.88
    assert table.groupby(["statistic", "bin"]).p.mean().between(0.15, 0.85).all()
    slower = rs.with_changes(race, {"stop.mu": 0.3})
    wrong = posterior_predictive(certain(slower, people[1].trials)).inhibition()
    assert wrong.p[wrong.statistic == "mean_ssd"].mean() < 0.2


@pytest.mark.parametrize("by", ["stimulus", "block"])
def test_a_staircase_is_run_again_with_its_tracks_and_restarts(race, certain, by):
    staircase = rs.Staircase(start=0.3, step=0.03, by="stimulus")
    design = rs.Design(factors={"stimulus": ["a", "b"]}, trials=120, stop_share=0.5, ssd=staircase)
    if by == "block":
        design = rs.with_changes(design, {"ssd.by": (), "trials": 12})
    blocks = [
        race.simulate(design, seed).trials.assign(block=seed) for seed in range(1 if by == "stimulus" else 10)
    ]
    trials = pd.concat(blocks, ignore_index=True)
    (found,) = posterior_predictive(certain(race, trials), draws=5).people
    stops = trials[trials.ssd.notna()]
    for delays, rt in zip(found.delays, found.rt[:, trials.ssd.notna()], strict=True):
        due = pd.Series(np.maximum(delays + np.where(np.isnan(rt), 0.03, -0.03), 0))
        np.testing.assert_allclose(delays, due.groupby(stops[by].to_numpy()).shift().fillna(0.3), atol=1e-9)
    assert (found.delays[1:] != found.delays[0]).any()


def test_a_staircase_is_found_in_shuffled_rows(race, certain):
    trials = race.simulate(rs.Design(trials=120, stop_share=0.5, ssd=rs.Staircase()), 1).trials
    fitted = certain(race, trials)
    (ordered,) = posterior_predictive(fitted, draws=5).people
    shuffled = attrs.evolve(fitted, trials=trials.sample(frac=1, random_state=1))
    np.testing.assert_array_equal(posterior_predictive(shuffled, draws=5).people[0].delays, ordered.delays)


@pytest.mark.parametrize(("lower", "jitter"), [(0.0, 0.004), (0.3, 0.001)])
def test_jitter_leaves_a_staircase_its_step_and_its_bound(race, lower, jitter):
    design = rs.Design(trials=400, stop_share=0.5, ssd=rs.Staircase(start=0.3, lower=lower))
    trials = race.simulate(design, 1).trials
    trials["ssd"] += np.random.default_rng(1).normal(0, jitter, len(trials))
    found = rs.infer_design(trials).ssd
    assert found.up is None and (found.step, found.lower) == pytest.approx((0.05, lower), abs=0.0015)


def test_delays_that_are_fixed_for_a_block_are_no_staircase():
    """Both changes of delay happen to go with the outcome before them."""
    trials = pd.DataFrame({"ssd": np.repeat([0.2, 0.3, 0.1], 20), "rt": np.tile([0.5, np.nan], 30)})
    trials.loc[39, "rt"] = 0.5
    go = pd.DataFrame({"rt": np.full(60, 0.5)})
    assert isinstance(rs.infer_design(pd.concat([trials, go], ignore_index=True)).ssd, rs.FixedSSD)


def test_replicates_wander_where_the_person_did(race, certain):
    race = rs.with_changes(race, {"wandering": rs.Wandering("threshold", sd=0.4, persistence=0.99)})
    trials = race.simulate(rs.Design(trials=600), 1).trials
    (found,) = posterior_predictive(certain(race, trials)).people
    stretches = np.nanmean(np.log(found.rt).reshape(-1, 20, 30), axis=2)
    assert np.corrcoef(stretches[0], stretches[1:].mean(axis=0))[0, 1] > 0.9
