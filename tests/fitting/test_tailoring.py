"""Simulated experiments come back from their own trials."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import racesim as rs
from racesim.cli import main

RACE = rs.Race(
    go=rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.5, t0=0.2),
    stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05),
)
SIDES = ["left", "right"]


def sample(model, design, people=6, **parameters):
    population = rs.Population(model=model, people=people, parameters=parameters)
    return population.simulate(design, np.random.default_rng(4)).trials


@pytest.mark.parametrize(
    "ssd",
    [
        rs.Staircase(start=0.25, step=0.03),
        rs.Staircase(start=0.3, up=0.06, down=0.02, lower=0.3, upper=0.6),
        rs.Staircase(start=-0.1, step=0.05, lower=-inf),
        rs.Staircase(start=0.3, by="cue"),
        rs.FixedSSD([0.1, 0.2, 0.4], shares=[0.25, 0.25, 0.5]),
    ],
)
def test_a_design_is_recovered(ssd):
    factors = {
        "pace": rs.Factor(["fast", "slow"], per="block"),
        "cue": SIDES,
        "stimulus": rs.Factor(SIDES, given="cue", shares={"left": [0.75, 0.25], "right": [0.25, 0.75]}),
    }
    design = rs.Design(trials=320, blocks=4, factors=factors, stop_share=0.25, ssd=ssd, deadline=1.5)
    assert rs.infer_design(sample(RACE, design), ["pace", "cue"]) == design


def test_the_truths_of_a_study_are_the_usable_estimates():
    design = rs.Design(trials=200, factors={"stimulus": SIDES}, stop_share=0.25, ssd=rs.Staircase())
    trials = sample(RACE, design, people=3)
    trials.loc[trials["participant"] == 2, ["rt", "response", "correct"]] = np.nan
    fits = rs.fit_trials(trials, rs.PosteriorMode(RACE), workers=1, progress=False)
    study = fits.study()
    assert "for 2 of the 3 participants" in study.notes
    estimates = fits.estimates.set_index(["participant", "target"])["estimate"]
    for person, simulation in study.simulate().people.items():
        for name in ("go.drift[match=False]", "go.t0", "stop.tau"):
            assert simulation.truth.values[name] == estimates[person, name]
    with pytest.raises(rs.InputError, match="no model to simulate from"):
        rs.fit_trials(trials, "ssrt-mean").study()


def test_trials_without_choices_give_a_race_with_one_response():
    design = rs.Design(trials=200, stop_share=0.25, ssd=rs.Staircase())
    fits = rs.fit_trials(
        sample(RACE, design, people=1)[["rt", "ssd"]], rs.PosteriorMode(RACE), progress=False
    )
    assert fits.study().simulate().trials["response"].nunique() == 1


def test_fitted_states_become_a_generator_and_one_command_runs_its_recovery(tmp_path):
    fast = rs.Choice(rt=rs.ShiftedWald(mean=0.4, sd=0.04, skew=1), accuracy=0.6)
    slow = rs.Choice(rt=rs.ShiftedWald(mean=0.9, sd=0.1, skew=1), accuracy=0.9)
    trials = sample(
        rs.MarkovSwitching(states={"a": slow, "b": fast}, stay=[0.95, 0.8]), rs.Design(trials=3000), 2
    )
    fits = rs.fit_trials(trials, "gaussian-hmm", workers=1, progress=False)
    people = fits.population()
    means = people.table.filter(regex="mean|accuracy").mean()
    np.testing.assert_allclose(means, [0.4, 0.6, 0.9, 0.9], atol=0.04)
    np.testing.assert_allclose(people.parameters["transitions"][1], [[0.8, 0.2], [0.05, 0.95]], atol=0.04)

    trials.to_csv(tmp_path / "a.csv")
    options = ["--estimator=gaussian-hmm", "--trials=200", "--replications=2", "--workers=1", "--out"]
    result = CliRunner().invoke(main, ["tailor", str(tmp_path / "a.csv"), *options, str(tmp_path)])
    assert result.exit_code == 0, result.output
    summary = pd.read_csv(tmp_path / "recovery/summary.csv").query("metric == 'accuracy'")
    assert summary["value"].iloc[0] > 0.98


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--estimator ssrt-mean", "give --estimator rdex --analysis ssrt-mean"),
        ("--estimator rdex --hierarchical", "Add --analysis rdex"),
    ],
)
def test_a_plan_that_cannot_be_made_is_refused_before_the_files_are_read(options, advice):
    result = CliRunner().invoke(main, ["tailor", "absent.csv", "--goal=rmse=0.03", *options.split()])
    assert (result.exit_code, advice in result.output) == (2, True), result.output
