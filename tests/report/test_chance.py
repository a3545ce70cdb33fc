"""Estimators that never read the data score at chance in every kind of report."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs
from racesim.testing import examples

USUAL = {"go.drift[match=True]": 5.0, "go.drift[match=False]": 1.5}


def report(folder, generator, design, estimators, replications, **options):
    """The study's results, its page, and the summary that the report saved."""
    parts = {"generator": generator, "design": design, "estimators": estimators}
    results = rs.Study(**parts, replications=replications, seed=1, **options).run(workers=1, progress=False)
    return results, results.report(folder, formats=()).read_text(), pd.read_csv(folder / "summary.csv")


def is_near(rows, chance):
    return len(rows) > 0 and (abs(rows.value - chance) <= 3.5 * rows.mcse + 1e-12).all()


def usual_values(data):
    return USUAL


def prior_draws(data, rng):
    draws = {name: rng.normal(mean, 0.3, (1, 99)) for name, mean in USUAL.items()}
    return rs.Fit(draws=draws)


@pytest.mark.parametrize("redraw", [True, False])
def test_recovery_and_calibration(tmp_path, redraw):
    race, design = examples.stop_signal()
    sources = {name: stats.norm(mean, 0.3) for name, mean in USUAL.items()}
    people = rs.Population(model=race, people=18, parameters=sources, redraw=redraw)
    estimators = {"usual": usual_values, "prior": prior_draws}
    results, page, summary = report(tmp_path, people, design, estimators, 20)
    for rows in (summary, results.summary(families=True)):
        assert is_near(rows[rows.metric.str.contains("correlation")], 0)
    title = rs.plot_recovery(results, "usual").axes[0].get_title("right")
    assert "r of one fit 0.000\nby cell 0.00 to 0.00" in title
    assert not re.search(r"r of [a-z ]+0\.[1-9]", title)
    assert ("these show no sign of the truth: go.drift" in page) == redraw


def sticky_states(data, rng):
    states = 1 + np.cumsum(rng.random(len(data)) < 0.02) % 2
    return rs.Fit(states=states, estimates={"states": rs.Estimate(rng.integers(1, 4))})


def random_states(data, rng):
    return rs.Fit(states=rng.integers(1, 4, len(data)))


def one_state(data):
    return rs.Fit(states=np.full(len(data), 2))


STATE_GUESSERS = {"sticky": sticky_states, "random": random_states, "one": one_state}


def test_accuracy_of_states_and_their_number(tmp_path):
    sweep = rs.grid({"generator.stay": [0.8, 0.99]})
    _, _, summary = report(tmp_path, *examples.strategies(), STATE_GUESSERS, 100, sweep=sweep)
    assert summary.query("metric == 'accuracy'").value.max() > 0.6
    assert is_near(summary.query("metric == 'above_chance'"), 0)
    assert is_near(summary.query("metric == 'chose_true'"), 1 / 3)


def test_accuracy_against_known_conditions():
    switching, design = examples.strategies()
    trials = rs.Population(model=switching, people=40).simulate(design, 1).trials
    trials["task"] = trials["trial"] > 300
    fits = rs.fit_trials(trials, STATE_GUESSERS, truth="task", workers=1, progress=False)
    gains = fits.mean_accuracy().dropna().rename(columns={"above_chance": "value", "above_se": "mcse"})
    assert len(gains) == 3
    assert is_near(gains, 0)


def random_scores(data, rng):
    guess = rng.normal()
    return {"aic": rng.normal(), "p": rng.random(), "go.t0": (guess, guess - 1.96, guess + 1.96)}


def test_model_recovery_and_power(tmp_path):
    estimators = dict.fromkeys(["first", "second"], random_scores)
    sweep = rs.grid({"generator.go.t0": [0, 0.1, 0.3]})
    _, page, summary = report(tmp_path, *examples.stop_signal(), estimators, 200, sweep=sweep)
    assert is_near(pd.read_csv(tmp_path / "model-recovery.csv"), 0.5)
    assert is_near(summary.query("metric == 'rejection_rate'"), 0.05)
    assert is_near(summary.query("metric == 'correlation'"), 0)
    assert "Power and Type I error" in page
    assert "cannot be checked for first, second" in page


def test_a_plan():
    race, design = examples.stop_signal()
    people = rs.Population(model=race, people=1, parameters={"stop.mu": stats.norm(0.2, 0.03)})
    plan = rs.Planner(
        generator=people,
        design=design,
        estimator=lambda data, rng: {"ssrt": rng.normal(0.23, 0.01)},
        target="ssrt",
        goals=[rs.MinReliability(0.7), rs.GroupDifference({"stop.mu": 0.05})],
        trials=[100],
        people=[20],
    ).run(workers=1, progress=False)
    assert is_near(plan.table.query("metric == 'reliability'"), 0)
    assert is_near(plan.table.query("metric == 'power'"), 0.05)
