import errno
import os
import signal
import sys
import warnings

import numpy as np
import pytest

import racesim as rs
from racesim.execution import engine, scheduler
from racesim.storage import store


def moody(data):
    first = data["x"].iloc[0]
    if first > 0.5:
        raise ValueError("too\nlarge")
    if first < -0.5:
        return rs.Fit(estimates={"mean": rs.Estimate(first)}, status="did not converge", notes=("slow",))
    warnings.warn("hmm", stacklevel=1)
    return {"mean": first}


def firsts(study):
    return np.array([study.simulate(n + 1).trials["x"].iloc[0] for n in range(study.replications)])


def test_errors_warnings_and_non_convergence_are_stored_on_the_same_data(toy):
    study = toy.study(estimators={"moody": moody}, replications=30)
    results, x = toy.run(study), firsts(study)
    rows = results.tables.estimates
    kinds = [x > 0.5, x < -0.5]
    assert (
        rows["status"].tolist()
        == np.select(kinds, ["error: ValueError: too large", "did not converge"], "ok").tolist()
    )
    assert rows["notes"].tolist() == np.select(kinds, ["", "slow"], "UserWarning: hmm").tolist()
    assert results.status().table["failed"].item() == results.summary()["failed"].iloc[0] == np.sum(kinds)
    assert results.summary(failures="include")["n"].iloc[0] == np.sum(x <= 0.5)

    failed = results.failures().dropna(subset="traceback").iloc[0]
    assert 'File "test_failures.py"' in failed["traceback"] and "in moody" in failed["traceback"]
    with pytest.raises(ValueError, match="too"):
        study.replay(failed["replication"], failed["condition"], failed["estimator"], failed["participant"])


def test_a_replay_gives_the_stored_numbers(toy):
    study = toy.study(generator=toy.People(), sweep=rs.grid({"design.trials": [2, 3]}))
    stored = toy.run(study).tables.estimates.query(
        "condition == 1 and replication == 4 and estimator == 'noisy'"
    )
    everyone = study.replay(4, {"design.trials": 3}).fits["noisy"].people
    assert [fit.estimates["mean"].value for fit in everyone.values()] == stored["estimate"].tolist()
    one = study.replay(4, 1, "noisy", participant="002")
    assert one.fits["noisy"].estimates["mean"].value == stored["estimate"].iloc[2]
    assert (len(one.trials), one.truth.values["mean"]) == (3, 2)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda data: 3.0,
        lambda data: sys.exit(1),
        lambda data: {"mean": "high"},
        lambda data: rs.Fit(estimates={"mean": 1.0}),
        lambda data: rs.Fit(estimates={"mean": rs.Estimate("high")}),
        lambda data: rs.Fit(status=None),
        lambda data: rs.SampleFit(people={}, population=rs.Fit()),
    ],
)
def test_a_malformed_answer_is_a_failed_fit(toy, wrong, caplog):
    results = toy.run(toy.study(estimators={"wrong": wrong, "mean": toy.mean}), progress=True)
    assert results.status().table["failed"].tolist() == [6, 0]
    assert "Every fit of 'wrong' failed" in caplog.text


def test_a_study_in_which_everything_fails_stops_early(toy, tmp_path, fits_made):
    study = toy.study(estimators={"typo": lambda data: data["y"]}, replications=100_000)
    with pytest.raises(rs.EverythingFailed, match=r"(?s)Traceback.*KeyError: 'y'"):
        toy.run(study, tmp_path)
    assert len(fits_made) < 5000 and rs.Results(tmp_path).status().table["done"].item() == 0
    assert len(toy.run(study.replace(replications=60), stop_early=False).failures()) == 60


def test_one_hopeless_condition_does_not_stop_a_study(toy):
    third = {"third": lambda data: {"mean": data["x"].iloc[2]}}
    study = toy.study(estimators=third, sweep=rs.grid({"design.trials": [1, 2, 3]}), replications=80)
    assert toy.run(study).status().table["failed"].tolist() == [80, 80, 0]


def test_failures_are_retried_only_on_request(toy, tmp_path, monkeypatch, fits_made):
    def needy(data):
        return {"mean": float(os.environ["RACESIM_TEST_VALUE"]) if data["x"].iloc[0] > 0 else 0}

    study = toy.study(estimators={"needy": needy})
    failed = len(toy.run(study, tmp_path).failures())
    monkeypatch.setenv("RACESIM_TEST_VALUE", "1")
    assert len(toy.run(study, tmp_path).failures()) == failed > 0
    results = toy.run(study, tmp_path, retry_failed=True)
    assert results.failures().empty and len(fits_made) == 6 + failed and results.status().complete


def test_a_generators_error_ends_the_run_and_names_the_place(toy):
    with pytest.raises(ValueError, match=r"(?s)replication 1.*generator.sd=-1"):
        toy.run(toy.study(sweep=rs.grid({"generator.sd": [1, -1]})))


def test_a_time_limit_ends_code_that_never_yields(toy, tmp_path):
    study = toy.study(replications=3)
    worst = firsts(study).max()

    def stuck(data):
        if data["x"].iloc[0] == worst and os.path.exists(tmp_path / "hang"):  # noqa: PTH110
            sum(range(10**13))  # holds the interpreter's lock, as compiled code may
        return {"mean": 0}

    (tmp_path / "hang").touch()
    study = study.replace(estimators={"stuck": stuck, "noisy": toy.noisy}, time_limit={"stuck": 0.5})
    failures = toy.run(study, tmp_path / "a").failures()
    assert failures["status"].tolist() == ["timed out after 0.5 s"] and "in stuck" in failures["traceback"][0]
    (tmp_path / "hang").unlink()
    assert len(toy.run(study, tmp_path / "a").failures()) == 1
    assert toy.run(study.replace(time_limit=None), tmp_path / "a").failures().empty


def test_a_fit_that_ends_its_worker_is_a_result_and_an_outside_kill_is_not(toy, tmp_path):
    study = toy.study()
    x = firsts(study)

    def fragile(data, rng):
        if data["x"].iloc[0] == x[3]:
            os._exit(1)
        if data["x"].iloc[0] == x[0] and not (tmp_path / "once").exists():
            (tmp_path / "once").touch()
            os.kill(os.getpid(), signal.SIGTERM)
        return toy.noisy(data, rng)

    expected = toy.run(study).tables.estimates["estimate"].to_numpy(copy=True)
    results = toy.run(study.replace(estimators={"mean": toy.mean, "noisy": fragile}), workers=2)
    expected[6 + 3] = np.nan
    np.testing.assert_equal(results.tables.estimates["estimate"].to_numpy(), expected)
    assert [status[:8] for status in results.failures()["status"]] == ["crashed:"]


def test_a_full_disk_and_ctrl_c_lose_only_the_work_in_flight(toy, tmp_path, monkeypatch, exported):
    study, out = toy.study(replications=20), tmp_path / "a"
    whole, writes = exported(toy.run(study)), iter(range(99))
    monkeypatch.setattr(store, "SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(scheduler, "MOST_REPLICATIONS_A_TASK", 1)

    def sync(_):
        if next(writes) >= 8:  # the record, the manifest, the index and five parts fit
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", sync)
        toy.run(study, out)
    assert rs.Results(out).status().table["done"].tolist() == [5, 5] and not list(out.rglob("*.draft"))

    tasks, perform = iter(range(99)), engine.Task.__call__
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "SECONDS_BETWEEN_WRITES", 1000)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
        patch.setattr(
            engine.Task,
            "__call__",
            # The guard's replays keep nothing.
            lambda t: perform(t) if not t.keep or next(tasks) < 4 else signal.raise_signal(signal.SIGINT),
        )
        toy.run(study, out)
    assert rs.Results(out).status().table["done"].tolist() == [9, 9]
    assert exported(toy.run(study, out)) == whole


def test_a_second_run_on_a_folder_is_refused(toy, tmp_path):
    toy.run(toy.study(), tmp_path)
    with store.Store(tmp_path).claimed(), pytest.raises(rs.InputError, match="Another run is using"):
        toy.run(toy.study(), tmp_path)


KILLED = """
    import os, random, signal, sys, time
    import pandas as pd
    import racesim as rs
    from racesim.storage import store
    from racesim.execution import scheduler

    class Sample:
        def simulate(self, design, rng):
            truth = rs.Truth(values={"x": 0.5, "design.u": rng.random()})
            tables = [pd.DataFrame({"x": rng.random(2)}) for _ in range(3)]
            people = {n: rs.Simulation(trials=table, truth=truth) for n, table in enumerate(tables)}
            return rs.SampleSimulation(people=people, truth=rs.Truth())

    def slow(data, rng):
        time.sleep(0.002)
        return {"x": data["x"].sum() + rng.random()}

    study = rs.Study(generator=Sample(), estimators={"a": slow, "b": slow}, replications=150)
    study.run(workers=1, progress=False).export("fresh.csv")
    # Small tasks and parts, so that the kills also fall on writing and on joining parts.
    scheduler.TASK_SECONDS = scheduler.SHORTEST_TASK_SECONDS = 0.003
    store.SECONDS_BETWEEN_WRITES, store.MOST_SMALL_PARTS = 0, 3
    moments = random.Random(1)
    for _ in range(20):
        before = set(store.Store("out").parts())
        if (child := os.fork()) == 0:
            study.run("out", workers=1, progress=False)
            os._exit(0)
        while set(store.Store("out").parts()) == before:
            assert os.waitpid(child, os.WNOHANG)[0] == 0
            time.sleep(0.002)
        time.sleep(moments.uniform(0, 0.04))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
    print("done", rs.Results("out").status().table["done"].min())
    study.run("out", workers=1, progress=False).export("resumed.csv")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, to save twenty starts")
def test_a_run_killed_at_twenty_random_moments_resumes_to_the_same_export(script, tmp_path):
    output = script(KILLED).communicate(timeout=200)[0]
    assert "Traceback" not in output and 0 < int(output.rpartition("done ")[2]) < 150, output
    assert (tmp_path / "resumed.csv").read_bytes() == (tmp_path / "fresh.csv").read_bytes()
