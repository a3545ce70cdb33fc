import attrs
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import racesim as rs
from racesim.cli import main

EFFECT = {"effect": rs.Contrast({"go.drift[ease=1,match=True]": 1, "go.drift[ease=0,match=True]": -1})}
QUICK = {"likelihood": "censored", "ess": 100, "rhat": 1.05, "threads": 1}


def test_a_contrast_averages_over_the_factors_that_it_leaves_out():
    values = {"v[a=1,b=1]": 1.0, "v[a=1,b=2]": 3.0, "v[a=2,b=1]": 10.0, "v[a=2,b=2]": 30.0, "t": 5.0}
    assert rs.Contrast({"v[a=2]": 1, "v[b=1, a=1]": -1, "t": 2})(values) == 20 - 1 + 10
    with pytest.raises(rs.InputError, match=r"Unknown parameter 'v\[a=3\]'"):
        rs.Contrast({"v[a=3]": 1})(values)


def test_groups_and_covariates_are_recovered(race, design):
    parameters = {
        "go.threshold": rs.by("group", values={"old": stats.norm(2.0, 0.05), "young": stats.norm(1.4, 0.05)}),
        "go.t0": lambda person, rng: 0.1 + 0.004 * person["age"],
    }
    covariates = {"group": ["old", "young"], "age": [20, 30, 70]}
    people = rs.Population(model=race, people=12, covariates=covariates, parameters=parameters)
    estimator = rs.HierarchicalBayes(
        race, groups={"go.threshold": "group"}, covariates={"go.t0": "age"}, derived=EFFECT, **QUICK
    )
    fit = estimator.fit(people.simulate(design, np.random.default_rng(1)).trials, 1)
    found = fit.population.estimates
    for name, truth in {"mean(go.threshold | group=young - old)": -0.6, "slope(go.t0 | age)": 0.004}.items():
        assert abs(found[name].value - truth) < 3 * found[name].sd < abs(truth)
    assert "population(effect)" in found and not [name for name in found if "effect |" in name]
    old = np.mean([fit.people[who].draws["go.threshold"] for who in range(1, 13, 2)], axis=0)
    assert fit.population.draws["average(go.threshold | group=old)"] == pytest.approx(old)


def test_people_may_lack_cells_stop_trials_and_responses(race, trials):
    who = trials["participant"]
    trials.loc[who == 3, ["rt", "response", "correct"]] = np.nan
    trials = trials[~((who == 1) & trials["ssd"].notna() | (who == 2) & (trials["ease"] == 1))]
    trials = trials.assign(
        group=pd.Categorical(np.where(trials.participant == 6, "b", "a"), ["a", "b", "nobody"])
    )
    fit = rs.HierarchicalBayes(race, groups={"go.t0": "group"}, **QUICK).fit(trials, 1)
    assert [own.status for own in fit.people.values()] == ["ok", "ok", "no responses", "ok", "ok", "ok"]
    assert "No trial informs stop.mu" in fit.people[1].notes[0] and "ease=1" in fit.people[2].notes[0]
    assert fit.people[1].estimates["ssrt"].sd > fit.people[4].estimates["ssrt"].sd
    assert {
        "The group group=b has one person, so its location is very uncertain.",
        "Left out for having no responses: 3.",
    } <= set(fit.population.notes)
    assert not [name for name in fit.population.estimates if "nobody" in name]


def test_a_stop_runner_with_cells_mixes_on_few_trials(race, trials):
    by_cell = rs.with_changes(race, {"stop.mu": rs.by("ease", values=0.2), "stop.sigma": 0.04})
    fit = rs.HierarchicalBayes(by_cell, budget=40_000, **QUICK).fit(trials, 1).population
    assert fit.status == "ok" and fit.estimates["shared(stop.mu)"].upper < 0.15


def test_what_nobody_informs_has_no_estimate(race, trials):
    race = rs.with_changes(race, {"stop.mu": rs.by("ease", values=0.2)})
    fit = rs.HierarchicalBayes(race, derived=EFFECT, **QUICK).fit(trials[trials["ssd"].isna()], 1)
    found = [fit.population.estimates[name].value for name in ("sd(stop.tau)", "shared(stop.mu)")]
    assert np.isnan([fit.people[1].estimates["ssrt[ease=0]"].value, *found]).all()
    assert fit.population.estimates["average(effect)"].lower > 0
    assert "Nobody's trials inform" in fit.population.notes[-1]


def test_a_study_scores_people_population_and_contrasts(race, design, population):
    estimators = {"together": rs.HierarchicalBayes(race, derived=EFFECT, **QUICK)}
    study = rs.Study(generator=population, design=design, estimators=estimators, replications=1, seed=1)
    rows = study.run(workers=1, progress=False).estimates()
    truths = rows[rows["participant"].isna()].set_index("target")["truth"]
    effects = rows.loc[rows["target"] == "effect", "truth"]
    assert set(rows["status"]) == {"ok"} and effects.nunique() == 6
    assert truths["average(effect)"] == pytest.approx(effects.mean())
    wanted = {
        "mean(go.threshold)": 1.5,
        "sd(go.threshold)": 0.2,
        "mean(go.t0)": 0.2,
        "population(effect)": 1.0,
    }
    assert truths[list(wanted)].tolist() == pytest.approx(list(wanted.values()))
    assert truths["population(ssrt)"] == pytest.approx(0.25, abs=1e-4)


def test_people_from_the_prior_have_the_moments_that_its_truth_gives(race, design):
    priors = {"go.threshold": (1, 2), "go.drift": (1, 3)}
    estimator = rs.HierarchicalBayes(
        race, priors=priors, scales={"stop.mu": 0.1, "stop.tau": 0.1}, groups="group"
    )
    generator = estimator.prior_population(design, 300, {"group": ["a", "b"]})
    sample = generator.simulate(attrs.evolve(design, trials=16), np.random.default_rng(1))
    truths = estimator.sample_truths(sample)
    for name in ("go.threshold", "stop.tau", "trigger_failure"):
        gap = truths[f"average({name} | group=b)"] - truths[f"mean({name} | group=b)"]
        assert abs(gap) < 4 * truths[f"sd({name})"] / np.sqrt(150)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, lambda data: data[data.participant == 1], "needs two people"),
        ({}, lambda data: data.drop(columns="participant"), "participant"),
        ({"groups": "grup"}, None, "Did you mean 'group'"),
        ({"groups": "stimulus"}, None, "one value a person; participant 1 has 2"),
        ({"groups": "group"}, lambda data: data.assign(group="old"), "only one group"),
        ({"covariates": "group"}, None, "group"),
        (
            {"covariates": "age"},
            lambda data: data.assign(age=data.age.where(data.participant > 1)),
            "participant 1 has 0",
        ),
        ({"groups": "age", "covariates": "age"}, None, "both"),
        ({"groups": {"go.to": "group"}}, None, "in groups. Did you mean 'go.t0'"),
        ({"scales": {"go.t0": 0}}, None, "scale of go.t0"),
        ({"scales": {"go.drift[ease=2]": 1}}, None, "Unknown parameter .* in scales"),
        ({"derived": EFFECT}, lambda data: data[data.ease == 0], r"Unknown parameter 'go.drift\[ease=1"),
        ({"derived": {"go.t0": lambda values: 1}}, None, "go.t0"),
        ({"sampler": "gibbs"}, None, "DEMCMC"),
    ],
)
def test_bad_input_is_named_before_any_work(race, trials, options, change, message):
    with pytest.raises(rs.InputError, match=message):
        rs.HierarchicalBayes(race, **options).check(change(trials) if change else trials)


def test_the_command_line(trials, tmp_path):
    trials.to_csv(tmp_path / "trials.csv", index=False)
    settings = [f"--set={own}" for own in ("groups.go.t0=group", "scales.stop.mu=0.1", "ess=100", "rhat=1.1")]
    arguments = [
        "fit",
        tmp_path / "trials.csv",
        "--estimator=rdex",
        "--hierarchical",
        "--out",
        tmp_path / "fit",
    ]
    result = CliRunner().invoke(main, [*map(str, arguments), "--no-report", *settings])
    assert result.exit_code == 0, result.output
    estimates = pd.read_csv(tmp_path / "fit" / "estimates.csv")
    assert "mean(go.t0 | group=young - old)" in set(estimates["target"][estimates["participant"].isna()])
    assert estimates.loc[estimates["target"] == "ssrt", "estimate"].between(0.15, 0.35).sum() == 6
