"""Studies, real data and plans go through one engine, so each has what the others have."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import attrs
import numpy as np
import pandas as pd
import pytest

import racesim as rs
from racesim.execution import scheduler
from racesim.execution.workers import Workers
from racesim.fitting import people

QUIET = {"workers": 1, "progress": False}
DESIGN = rs.Design(trials=8)
TRIALS = pd.DataFrame({"participant": np.repeat(list("abc"), 2), "rt": [0.3, 0.5, 0.6, 0.8, 0.9, 1.1]})


@attrs.frozen
class Uniform:
    mean: float = 1.0

    def simulate(self, design, rng):
        rt = self.mean + rng.uniform(-0.5, 0.5, design.trials)
        return rs.Simulation(trials=pd.DataFrame({"rt": rt}), truth=rs.Truth(values={"mean": self.mean}))


def noisy(data, rng):
    return {"mean": data["rt"].mean() + 0.01 * rng.normal()}


def planner(estimator, **options):
    usual = {"generator": Uniform(), "design": DESIGN, "target": "mean", "trials": [8], "simulations": 20}
    return rs.Planner(estimator=estimator, goals=rs.MaxRMSE(1), **usual | options)


def study(estimator, **options):
    return rs.Study(**{"generator": Uniform(), "design": DESIGN} | options, estimators={"e": estimator})


def test_a_plan_has_an_estimators_own_truths():
    def doubled(data):
        return {"twice": 2 * data["rt"].mean()}

    doubled.derived_truths = lambda values: {"twice": 2 * values["mean"]}
    (row,) = planner(doubled, target="twice", simulations=400).run(**QUIET).table.itertuples()
    assert row.value == pytest.approx(2 / np.sqrt(12 * 8), abs=3 * row.mcse)


def test_an_objects_fit_may_return_a_dict():
    class Mean:
        def fit(self, data, rng):
            return {"mean": data["rt"].mean()}

    rs.check_estimator(Mean(), TRIALS)
    assert rs.fit_trials(TRIALS, Mean(), **QUIET).estimates["estimate"].tolist() == pytest.approx(
        [0.4, 0.7, 1]
    )
    estimate = study(Mean(), replications=1).run(**QUIET).estimates()["estimate"].item()
    assert estimate == study(Mean()).simulate(1).trials["rt"].mean()
    assert planner(Mean()).run(**QUIET).failures.empty


def test_a_bare_go_side_is_a_generator():
    def fastest(data):
        return {"go.t0": data["rt"].min()}

    ddm = rs.DDM(drift=1.0, boundary=1.0, t0=0.3)
    design = rs.Design(factors={"stimulus": ["a", "b"]}, trials=8)
    bare, wrapped = (study(fastest, generator=given, design=design) for given in (ddm, rs.Race(go=ddm)))
    pd.testing.assert_frame_equal(bare.simulate().trials, wrapped.simulate().trials)
    for sweep in ({"generator.go.t0": [0.2]}, {"generator": [rs.DDM(drift=1.0, boundary=1.0, t0=0.2)]}):
        assert set(bare.replace(sweep=rs.grid(sweep), replications=2).run(**QUIET).estimates()["truth"]) == {
            0.2
        }
    assert planner(fastest, generator=ddm, design=design, target="go.t0").run(**QUIET).failures.empty


def test_an_estimators_check_refuses_before_any_fit():
    class Needy:
        def check(self, data):
            raise rs.InputError("it needs the column 'pupil'.")

        def fit(self, data, rng):
            pytest.fail("It was fitted.")

    for start in (study(Needy()).run, planner(Needy()).run, lambda **o: rs.fit_trials(TRIALS, Needy(), **o)):
        with pytest.raises(rs.InputError, match="cannot be used: it needs the column 'pupil'"):
            start(**QUIET)


def test_real_data_and_plans_survive_a_hang_and_a_crash():
    def wayward(data):
        mean = data["rt"].mean()
        if mean == stuck:
            sum(range(10**13))
        if mean == fatal:
            os._exit(1)
        return {"mean": mean}

    stuck, fatal = (TRIALS["rt"][rows].mean() for rows in ([0, 1], [4, 5]))
    statuses = rs.fit_trials(TRIALS, wayward, time_limit=1, **QUIET).estimates["status"]
    assert [status[:9] for status in statuses] == ["timed out", "ok", "crashed: "]

    seen = []
    planner(lambda data: seen.append(data["rt"].mean()) or {"mean": 1}).run(**QUIET)
    stuck, fatal = seen[-2:]
    failures = planner(wayward, time_limit=1).run(**QUIET).failures
    assert sorted(failures["message"].str[:9]) == ["crashed: ", "timed out"] and set(failures["count"]) == {1}


def test_a_fit_that_ends_a_worker_costs_only_itself():
    def fragile(data):
        return os._exit(1) if data["participant"][0] == "b" else {"mean": data["rt"].mean()}

    estimates = rs.fit_trials(TRIALS, fragile, workers=2, progress=False).estimates
    np.testing.assert_allclose(estimates["estimate"], [0.4, np.nan, 1])


@pytest.fixture(params=["threads", "dask"])
def executor(request, monkeypatch):
    if request.param == "threads":
        with ThreadPoolExecutor(2) as threads:
            yield threads
        return
    monkeypatch.setattr(sys, "path", list(sys.path))
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, silence_logs=50, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_an_executor_gives_the_same_numbers(executor):
    elsewhere = {"executor": executor, "progress": False}
    here, there = (rs.fit_trials(TRIALS, noisy, **options).estimates for options in (QUIET, elsewhere))
    pd.testing.assert_frame_equal(here, there)
    pd.testing.assert_frame_equal(planner(noisy).run(**QUIET).table, planner(noisy).run(**elsewhere).table)


@pytest.mark.parametrize("name", ["target", "estimate", "status", "estimator", "n", "mean"])
def test_a_split_cannot_take_the_name_of_a_column_of_the_results(name):
    with pytest.raises(rs.InputError, match=f"Cannot split by '{name}'"):
        rs.fit_trials(TRIALS.assign(**{name: [1, 2] * 3}), noisy, split=name, **QUIET)


class Remembers:
    def __init__(self):
        self.means = []

    def fit(self, data, rng):
        self.means.append(data["rt"].mean())
        return {"mean": self.means[0]}


@pytest.mark.parametrize("as_method", [False, True])
def test_an_object_carries_nothing_from_one_fit_to_the_next(as_method):
    def mean(data):
        return {"mean": data["rt"].mean()}

    original = Remembers()
    remembers = original.fit if as_method else original
    fitted = rs.fit_trials(TRIALS, remembers, **QUIET).estimates["estimate"]
    np.testing.assert_allclose(fitted, [0.4, 0.7, 1.0])
    one, other = (study(each, replications=4).run(**QUIET).estimates() for each in (remembers, mean))
    pd.testing.assert_frame_equal(one, other)
    pd.testing.assert_frame_equal(planner(remembers).run(**QUIET).table, planner(mean).run(**QUIET).table)
    assert not original.means


def test_an_object_with_its_own_random_generator_is_refused():
    estimator = Remembers()
    estimator.noise = np.random.default_rng(1)
    for run in (study(estimator).run, planner(estimator.fit).run, partial(rs.fit_trials, TRIALS, estimator)):
        with pytest.raises(rs.InputError, match="random generator in `noise`"):
            run(**QUIET)


@pytest.mark.parametrize(("states", "refused"), [([0, 1, 1], True), ([0, 2, 1], False), ([-1, 1, 0], False)])
def test_states_that_count_from_zero_are_not_scored_as_wrong(states, refused):
    trials = pd.DataFrame({"participant": "a", "rt": [0.3, 0.6, np.nan]})
    fits = rs.fit_trials(trials, lambda data: rs.Fit(states=np.array(states)), **QUIET)
    assert ("count from 1" in fits.estimates["status"][0]) == refused


def test_external_states_that_count_from_zero_are_refused():
    with pytest.raises(rs.InputError, match="count from 1"):
        rs.External(states=pd.DataFrame({"participant": "a", "trial": [1, 2], "fitted_state": [0, 1]}))


def test_an_estimator_cannot_state_its_own_accuracy():
    with pytest.raises(rs.EverythingFailed, match="another name"):
        study(lambda data: {"state": 1.0}, replications=2).run(**QUIET)


def test_a_plan_for_interval_width_counts_the_fits_without_an_interval():
    def mostly_bare(data):
        mean = data["rt"].mean()
        return {"mean": (mean, mean - 0.01, mean + 0.01) if data["rt"].iloc[0] > 0.8 else mean}

    options = {"generator": Uniform(), "design": DESIGN, "target": "mean", "trials": [8], "simulations": 200}
    plan = rs.Planner(estimator=mostly_bare, goals=rs.MaxIntervalWidth(1), **options).run(**QUIET)
    assert plan.design is None and abs(plan.table["failed"][0] - 0.3 * 200) < 20


@pytest.mark.parametrize("worth", [0, 1e9])
def test_real_data_get_one_progress_bar_wherever_their_fits_run(worth, monkeypatch, capsys):
    trials = pd.DataFrame({"participant": np.repeat(np.arange(40), 20), "rt": np.linspace(0.3, 0.9, 800)})
    sent = []

    class Elsewhere(Workers):
        def submit(self, task):
            sent.extend(task.job.replications)
            return super().submit(task)

    estimator = rs.GaussianHMM(states=1)
    expected = rs.fit_trials(trials, estimator, **QUIET).estimates
    monkeypatch.setattr(people, "WORTH_PROCESSES_SECONDS", worth)
    monkeypatch.setattr(people, "open_workers", lambda *_, **__: Elsewhere())
    monkeypatch.setattr(scheduler, "MOST_REPLICATIONS_A_TASK", 1)
    pd.testing.assert_frame_equal(rs.fit_trials(trials, estimator).estimates, expected)
    shown = capsys.readouterr().err
    assert shown.count("starting") == 1 and "40 fits" in shown
    assert len(sent) == (0 if worth else 38)
