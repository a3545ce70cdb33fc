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
