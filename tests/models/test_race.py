import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs

RACE = rs.Race(
    go=rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=0.2),
    stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05),
    trigger_failure=0.0,
)
DESIGN = rs.Design(factors={"stimulus": ["left", "right"]}, trials=200, stop_share=0.25, ssd=rs.Staircase())


def run(generator, design=DESIGN, seed=1):
    return generator.simulate(design, np.random.default_rng(seed))


def test_a_trial_past_the_deadline_is_an_omission_and_is_not_redrawn():
    free, limited = (run(RACE, rs.Design(trials=2000, deadline=deadline)).trials for deadline in (None, 0.8))
    late = free.rt >= 0.8
    assert 200 < late.sum() < 1800
    assert limited.loc[late, ["rt", "response", "correct"]].isna().all(axis=None)
    assert limited.rt[~late].equals(free.rt[~late])


def test_simulation_is_reproducible_and_leaves_the_global_state_alone():
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    pd.testing.assert_frame_equal(run(RACE).trials, run(pickle.loads(pickle.dumps(RACE))).trials)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_changing_the_trials_does_not_reach_the_next_simulation():
    trials = run(RACE).trials
    expected = trials.copy()
    trials.loc[:, ["block", "trial", "rt"]] = 7
    pd.testing.assert_frame_equal(run(RACE).trials, expected)


def test_truth_has_the_mean_of_the_truncated_stop_runner_and_flags_bounds():
    race = rs.with_changes(RACE, {"stop.lower": 0.22})
    truth = run(race).truth
    assert truth.values["ssrt"] == pytest.approx(
        stats.exponnorm(0.05 / 0.04, 0.2, 0.04).expect(lb=0.22, conditional=True)
    )
    assert truth.on_bound == {"trigger_failure"}


def test_a_ddms_start_favours_the_first_response_and_its_drift_the_right_one():
    design = rs.Design(factors={"stimulus": ["left", "right"]}, trials=40_000)
    trials = run(rs.Race(go=rs.DDM(drift=0.5, boundary=2, start=0.7)), design).trials
    for stimulus, start in [("left", 0.7), ("right", 0.3)]:
        expected = np.expm1(-2 * start) / np.expm1(-2)
        assert trials.correct[trials.stimulus == stimulus].mean() == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rs.Race(go=RACE.go).check(DESIGN), "no stop runner"),
        (lambda: rs.Race(go=RACE.go, trigger_failure=0.1), "cannot have a trigger_failure"),
        (lambda: rs.Race(go=RACE.go, stop=rs.DDM(drift=1, boundary=1)), "one boundary"),
        (lambda: rs.Race(go=RACE.go, go_failure=1.5), "go_failure must be"),
        (
            lambda: rs.Race(go=rs.DDM(drift=1, boundary=1), responses=3).check(rs.Design(trials=5)),
            "can have 2 responses",
        ),
        (lambda: rs.with_changes(RACE, {"responses": ["a", "b"]}).check(DESIGN), "Unknown response 'left'"),
    ],
)
def test_bad_races_are_refused(make, message):
    with pytest.raises(rs.InputError, match=message):
        make()


def truths(sample, name):
    return [person.truth.values[name] for person in sample.people.values()]


@pytest.mark.parametrize("redraw", [False, True])
def test_a_population_keeps_or_redraws_its_people(redraw):
    population = rs.Population(
        model=RACE, people=5, parameters={"stop.mu": stats.uniform(0.15, 0.1)}, redraw=redraw
    )
    settled = population.settle(np.random.default_rng(0))
    first, second = run(settled, seed=1), run(settled, seed=2)
    assert (truths(first, "stop.mu") == truths(second, "stop.mu")) is not redraw
    assert len(set(truths(first, "stop.mu"))) == 5 and not first.trials.rt.equals(second.trials.rt)
    assert first.truth.values["mean(stop.mu)"] == pytest.approx(0.2)


def test_people_come_from_a_table_with_their_names_and_covariates():
    table = pd.DataFrame({"participant": ["007", "b"], "go.drift[match=True]": [2.0, 4.0], "age": [70, 20]})
    sample = run(rs.Population(model=RACE, table=table, covariates={"age": "age"}))
    assert truths(sample, "go.drift[match=True]") == [2.0, 4.0]
    assert sample.trials.groupby("participant").age.first().to_dict() == {"007": 70, "b": 20}


def test_sources_can_depend_on_groups_and_on_each_other():
    parameters = {
        "stop.mu": rs.by("group", values={"young": stats.uniform(0.1, 0.05), "old": 0.3}),
        "stop.tau": lambda person, rng: person["stop.mu"] / 2,
        "go.drift": stats.uniform(1, 1),
        "go.drift[match=True]": 5.0,
    }
    people = rs.Population(
        model=RACE, people=6, covariates={"group": ["young", "old"]}, parameters=parameters
    ).draw(DESIGN)
    assert (people["stop.mu"][people.group == "old"] == 0.3).all() and people["stop.mu"][
        people.group == "young"
    ].max() < 0.15
    assert people["stop.tau"].equals(people["stop.mu"] / 2)
    assert people["go.drift[match=False]"].between(1, 2).all() and (people["go.drift[match=True]"] == 5).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"stop.sigam": 0.1}, "Did you mean 'stop.sigma'"),
        ({"stop.tau": [0.1, -0.1]}, "participant 2.*tau must be"),
    ],
)
def test_bad_populations_are_refused_before_simulating(parameters, message):
    with pytest.raises(rs.InputError, match=message):
        rs.Population(model=RACE, people=3, parameters=parameters).check(DESIGN)


@pytest.mark.parametrize("prefix", ["", "model.", "parameters."])
def test_a_sweep_reaches_parameters_that_a_population_draws_or_reads(prefix):
    table = pd.DataFrame({"trigger_failure": [0.1, 0.2], "go.drift": [2.0, 2.5]})
    population = rs.Population(model=RACE, table=table, parameters={"stop.mu": stats.uniform(0.15, 0.1)})
    changes = {"trigger_failure": 0.5, "stop.mu": 0.3, "go.drift[match=True]": 4.0, "go.t0": 0.3}
    sample = run(rs.with_changes(population, {prefix + name: value for name, value in changes.items()}))
    assert {name: truths(sample, name) for name in changes} == {
        name: [value] * 2 for name, value in changes.items()
    }
    assert truths(sample, "go.drift[match=False]") == [2.0, 2.5]


def test_a_study_sweeps_a_populations_parameter_one_at_a_time():
    study = rs.Study(
        generator=rs.Population(
            model=RACE, people=2, parameters={"stop.mu": stats.uniform(0.15, 0.1)}, redraw=False
        ),
        design=DESIGN,
        estimators={"own": lambda data: {"stop.mu": 0.0}},
        sweep=rs.one_at_a_time({"generator.stop.mu": [0.4], "generator.go.t0": [0.3]}),
        replications=1,
    )
    found = study.run(workers=1, progress=False).tables.estimates.groupby("condition").truth.min()
    assert found[1] == 0.4 and found[0] == found[2] < 0.25


def test_a_cells_source_beats_its_familys_in_any_order():
    parameters = {"go.drift[match=True]": 3.3, "go.drift": stats.uniform(1, 0.1)}
    assert truths(
        run(rs.Population(model=RACE, people=2, parameters=parameters)), "go.drift[match=True]"
    ) == [3.3, 3.3]


def test_a_covariate_cannot_replace_a_factor():
    with pytest.raises(rs.InputError, match="would replace a column"):
        rs.Population(model=RACE, people=2, covariates={"stimulus": ["a", "b"]}).check(DESIGN)
