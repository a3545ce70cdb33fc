"""What would otherwise repeat, lose or merge a study's results, or never end."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import racesim as rs
from racesim.study import guard


class OwnRandomness:
    def __init__(self):
        self.rng = np.random.default_rng(1)

    def simulate(self, design, rng):
        return rs.Simulation(trials=pd.DataFrame({"x": self.rng.normal(size=3)}), truth=rs.Truth())


class Counting:
    calls = 0

    def simulate(self, design, rng):
        self.calls += 1
        return rs.Simulation(trials=pd.DataFrame({"x": self.calls + rng.normal(size=3)}), truth=rs.Truth())


class GlobalRandomness:
    def __init__(self, size=3):
        self.size = size

    def simulate(self, design, rng):
        x = np.random.normal(size=self.size)  # noqa: NPY002
        return rs.Simulation(trials=pd.DataFrame({"x": x}), truth=rs.Truth())


@pytest.mark.parametrize(("kind", "workers"), [(OwnRandomness, 1), (OwnRandomness, 2), (Counting, 1)])
def test_a_generator_with_a_state_of_its_own_is_refused(toy, kind, workers):
    study = toy.study(sweep=rs.grid({"generator": {"sound": toy.Normal(), "stateful": kind()}}))
    with pytest.raises(rs.InputError, match=r"(?s)`rng`.*generator=stateful"):
        toy.run(study, workers=workers)


def test_a_generator_that_draws_from_the_global_state_gives_new_data_sets_as_it_grows(toy, tmp_path):
    study = toy.study(generator=GlobalRandomness(), sweep=rs.grid({"generator.size": [2, 3, 4]}))
    toy.run(study.replace(replications=3), tmp_path)
    assert toy.run(study, tmp_path).estimates().query("estimator == 'mean'")["estimate"].nunique() == 18


def decoded(data, rng):
    return rs.Fit(states=1 + (data["x"] > 0).to_numpy(), draws={"mean": rng.normal(size=(2, 3))})


@pytest.mark.parametrize("kind", ["trials", "states", "draws"])
def test_a_deleted_part_of_what_is_kept_is_noticed_and_computed_again(toy, tmp_path, fits_made, kind):
    study = toy.study(generator=toy.People(2), estimators={"a": decoded}, keep=kind)
    toy.run(study.replace(replications=1), tmp_path)
    (first,) = (tmp_path / kind).iterdir()
    whole = toy.run(study, tmp_path).kept(kind)
    assert len(whole) == 6 * 2 * (6 if kind == "draws" else 5)

    first.unlink()
    with pytest.raises(rs.InputError, match="missing, such as that of replication 1"):
        rs.Results(tmp_path).kept(kind)
    pd.testing.assert_frame_equal(toy.run(study, tmp_path).kept(kind), whole)
    assert 2 <= len(fits_made) - 12 < 12

    shutil.rmtree(tmp_path / kind)
    shutil.rmtree(tmp_path / "example", ignore_errors=True)
    results = toy.run(study, tmp_path)
    pd.testing.assert_frame_equal(results.kept(kind), whole)
    assert len(results.tables.example) == 5


def test_a_precision_gives_up_where_all_fits_fail_and_goes_on_elsewhere(toy, caplog):
    def third(data):
        return {"mean": data["x"].iloc[2]}

    study = toy.study(estimators={"third": third, "mean": toy.mean}, sweep=rs.grid({"design.trials": [2, 3]}))
    results = toy.run(study, until=rs.Precision("bias", 0.05, most=5000))
    assert results.status().table["done"].max() < 1000
    assert results.summary(metrics="bias")["mcse"].le(0.05).sum() == 3
    assert "Gave up on 'third' in condition 0" in caplog.text and "limit" not in caplog.text


@pytest.mark.parametrize("shell", [False, True])
def test_a_time_limit_ends_the_programs_that_the_fit_started(toy, tmp_path, shell):
    beats, program = tmp_path / "beats", tmp_path / "program.py"
    program.write_text(
        f"import time\nfor _ in range(3000):\n    print(file=open({str(beats)!r}, 'a'))\n    time.sleep(0.02)"
    )

    def outside(data):
        line = [sys.executable, str(program)]
        return {"mean": os.system(" ".join(line)) if shell else subprocess.call(line)}

    results = toy.run(
        toy.study(estimators={"outside": outside}, replications=1, time_limit=3), stop_early=False
    )
    assert results.failures()["status"].tolist() == ["timed out after 3 s"]
    time.sleep(0.2)
    before = len(beats.read_text())
    time.sleep(0.5)
    assert 0 < before == len(beats.read_text()) < 3000


def test_what_is_too_large_is_refused_when_it_is_made(toy):
    race, design = rs.Race(go=rs.Wald(drift=3.0, threshold=1.5)), rs.Design(trials=10**6)
    crowd = rs.Population(model=race, people=10**5)
    plan = {"generator": race, "design": design, "estimator": toy.mean, "goals": rs.MaxRMSE(1)}
    for message, make in [
        ("replications must be", lambda: toy.study(replications=10**8)),
        (
            "1,000,000,000 fits",
            lambda: toy.study(replications=10**7, sweep=rs.grid({"generator.sd": range(100)})),
        ),
        (
            "200,000,000 fits",
            lambda: toy.study(generator=rs.Population(model=toy.Normal(), people=1000), replications=10**5),
        ),
        ("limit of 25,000,000 trials", lambda: toy.study(generator=crowd, design=design)),
        ("limit of 25,000,000 trials", lambda: crowd.simulate(design)),
        ("limit of 100,000", lambda: rs.Design(trials=10, factors={"item": range(10**9)})),
        ("limit of 100,000", lambda: rs.grid({"design.trials": range(10**9)})),
        ("200,000,000 fits", lambda: rs.Planner(**plan, trials=range(1, 21), simulations=10**7)),
    ]:
        with pytest.raises(rs.InputError, match=message):
            make()


def test_a_negative_rt_of_a_model_is_blamed_on_the_model(toy):
    def study(**cut):
        go, stop = (
            rs.ExGaussian(mu=0.25, sigma=0.2, tau=0.1, **cut),
            rs.ExGaussian(mu=0.2, sigma=0.03, tau=0.04),
        )
        design = rs.Design(trials=400, stop_share=0.25, ssd=rs.Staircase())
        return toy.study(
            generator=rs.Race(go=go, stop=stop), design=design, estimators={"i": rs.IntegrationSSRT()}
        )

    with pytest.raises((rs.InputError, rs.EverythingFailed), match="The model that drew it") as caught:
        toy.run(study())
    assert "read_trials" not in str(caught.value)
    assert toy.run(study(lower=0)).failures().empty


@pytest.mark.parametrize(
    "name", ["cell", "replications", "done", "missing", "fits", "level", "reference", "rank"]
)
def test_a_factor_called_like_one_of_our_columns_is_kept_apart(toy, tmp_path, name):
    def tables(factor):
        levels = {"low": {"generator.mean": 0}, "high": {"generator.mean": 9}}
        results = toy.run(toy.study(sweep=rs.grid({factor: levels})), tmp_path / factor)
        assert results.tables.paths == [factor]
        index = pd.read_parquet(tmp_path / factor / "index.parquet")
        return [
            index,
            results.status().table,
            results.summary(),
            results.paired_differences(),
            results.estimates(),
        ]

    for clashing, plain in zip(tables(name), tables("size"), strict=True):
        own = f"sweep.{name}" if name in plain else name
        pd.testing.assert_frame_equal(clashing, plain.rename(columns={"size": own}))


class Seeded:
    def simulate(self, design, rng):
        return GlobalRandomness().simulate(design, np.random.seed(1))  # noqa: NPY002


@pytest.mark.parametrize(("generator", "warned"), [(Seeded(), 1), (GlobalRandomness(), 0)])
def test_replications_with_the_same_data_are_pointed_out(toy, caplog, generator, warned):
    toy.run(toy.study(generator=generator, sweep=rs.grid({"design.trials": [2, 3]})))
    assert caplog.text.count("all have the same data") == warned


@pytest.mark.parametrize("instead", [{}, {"other": 1.0}])
def test_a_target_that_a_fit_leaves_out_counts_like_nan(toy, instead):
    def results(hard):
        def estimator(data):
            return toy.mean(data) if data["x"].iloc[0] > 1 else hard

        estimators = {"e": estimator, "mean": toy.mean, "never": lambda data: {"other": 0.0}}
        return toy.run(toy.study(generator=toy.People(3), estimators=estimators, keep="trials"))

    omitted, explicit = results(instead), results({**instead, "mean": np.nan})
    hard = (omitted.kept("trials").groupby(["replication", "participant"])["x"].first() <= 1).sum()
    assert omitted.summary(metrics="bias", targets="mean")["failed"].tolist() == [hard, 0] and hard
    for failures in ("exclude", "drop_replication"):
        one, other = (each.summary(failures=failures, targets="mean") for each in (omitted, explicit))
        pd.testing.assert_frame_equal(one, other)
    counts = rs.failure_counts(omitted).set_index("message")["count"]
    assert counts["mean"] == hard and counts.index.notna().all()


def test_a_change_to_a_named_file_is_found_though_it_alters_one_fit(toy, tmp_path, monkeypatch, exported):
    def capped(data):
        return {"mean": min(data["x"].mean(), float(Path("cap.txt").read_text()))}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(guard, "FIRST_SECONDS", 600)
    study = toy.study(estimators={"capped": capped}, replications=30)
    Path("cap.txt").write_text("9")
    Path("cap.txt").write_text(str(toy.run(study, "out").estimates()["estimate"].nlargest(2).mean()))
    assert exported(toy.run(study, "out")) == exported(toy.run(study))


def test_an_estimator_that_gives_nothing_stays_in_the_summary(toy):
    results = toy.run(toy.study(estimators={"mean": toy.mean, "silent": lambda data: {}}))
    summary = results.summary(metrics="bias")[["estimator", "n", "failed"]]
    assert summary.to_numpy().tolist() == [["mean", 6, 0], ["silent", 0, 6]]
