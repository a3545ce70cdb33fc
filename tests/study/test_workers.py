import importlib
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_info

import racesim as rs
from racesim.cli import main as main_command
from racesim.execution.parallel import parallel_map

BUILT_IN = """
race = rs.Race(go=rs.Wald(drift=3.0, threshold=1.5))
study = rs.Study(generator=race, design=rs.Design(trials=5), estimators={"n": lambda data: {"n": len(data)}})
"""


def pooled(data):
    return {"grand": data["x"].mean()}


pooled.whole_sample = True


def test_any_number_of_workers_gives_the_same_export(toy, exported):
    def slow(data):
        time.sleep(0.02)  # so that samples of varying size are split between tasks
        return {"threads": max(pool["num_threads"] for pool in threadpool_info())}

    many = toy.study(sweep=rs.grid({"generator.mean": [0, 1]}), replications=300)
    samples = toy.study(generator=toy.People(4, extra=6), replications=4)
    samples = samples.replace(estimators={"noisy": toy.noisy, "pooled": pooled, "slow": slow})
    for study in (many, samples):
        alone = exported(toy.run(study))
        assert exported(results := toy.run(study, workers=2)) == alone
        with ThreadPoolExecutor(3) as threads:
            assert exported(toy.run(study, executor=threads, workers=3)) == alone
    assert set(results.tables.estimates.query("target == 'threads'")["estimate"]) == {1}


@pytest.mark.parametrize("split", ["people", "estimators"])
def test_a_single_replication_is_shared_between_workers(toy, tmp_path, split):
    main = os.getpid()

    def meet(data):
        if os.getpid() != main:  # which repeats a fit
            (tmp_path / str(os.getpid())).touch()
        end = time.monotonic() + 30
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < end:
            time.sleep(0.01)
        return {"met": len(list(tmp_path.iterdir()))}

    parts = {"generator": toy.People(2), "estimators": {"a": meet}}
    study = toy.study(
        replications=1, **parts if split == "people" else {"estimators": {"a": meet, "b": meet}}
    )
    assert toy.run(study, workers=2).tables.estimates["estimate"].tolist() == [2, 2]


def test_what_cannot_travel_is_refused_by_name(toy):
    lock = threading.Lock()
    study = toy.study(estimators={"locked": lambda data: {"mean": lock.locked()}})
    with pytest.raises(rs.InputError, match="'locked' cannot be sent"):
        toy.run(study, workers=2)
    assert toy.run(study).status().complete
    with pytest.raises(rs.InputError, match="workers must be"):
        toy.run(study, workers=0)


def test_workers_run_the_loaded_code_and_not_the_file_as_edited_since(toy, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lab_methods.py").write_text("def constant(data): return {'mean': 1}")
    module = importlib.import_module("lab_methods")
    (tmp_path / "lab_methods.py").write_text("def constant(data): return {'mean': 22}")
    try:
        results = toy.run(toy.study(estimators={"c": module.constant}), workers=2)
    finally:
        del sys.modules["lab_methods"]
    assert set(results.tables.estimates["estimate"]) == {1}


def test_a_script_needs_no_main_guard_and_its_workers_compile_once(script, tmp_path):
    (tmp_path / "kernels.py").write_text("import numba\n@numba.njit(cache=True)\ndef twice(x): return 2 * x")
    source = """
        import functools, os, pathlib, time
        import pandas as pd
        import racesim as rs

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        class One:
            def simulate(self, design, rng):
                return rs.Simulation(trials=pd.DataFrame({"x": [1]}), truth=rs.Truth())

        def compiled(data):
            from kernels import twice
            pathlib.Path(f"{os.getpid()}.here").touch()
            while len(list(pathlib.Path().glob("*.here"))) < 2:
                time.sleep(0.001)
            return {"value": twice(fibonacci(10)), "compiled": len(twice.stats.cache_misses)}

        print("top level")
        study = rs.Study(generator=One(), estimators={"c": compiled}, replications=2)
        print(study.run(workers=2).tables.estimates.groupby("target")["estimate"].sum().tolist())
    """
    output = script(source).communicate(timeout=120)[0]
    assert "[220.0, 1.0]" in output and "2 fits" in output, output
    assert (output.count("top level"), output.count("Compiling")) == (1, 1)


def test_dask_gives_the_same_export_and_loses_nothing_with_a_worker(toy, tmp_path, exported, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    distributed = pytest.importorskip("distributed")
    main = os.getpid()

    def fatal_once(data, rng):
        if os.getpid() != main and data["x"].iloc[0] > 2 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), 9)
        return toy.noisy(data, rng)

    study = toy.study(estimators={"mean": toy.mean, "fatal": fatal_once}, replications=500)
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        results = study.run(executor=client, progress=False)
        limited = toy.study(time_limit=60, replications=1, estimators={"noisy": toy.noisy})
        assert exported(limited.run(executor=client, progress=False)) == exported(toy.run(limited))
        (tmp_path / "s.py").write_text("import racesim as rs\n" + BUILT_IN)
        line = [
            "run",
            str(tmp_path / "s.py"),
            "--out",
            str(tmp_path / "cli"),
            "--shard",
            "1/1",
            "--scheduler",
        ]
        assert CliRunner().invoke(main_command, [*line, cluster.scheduler_address]).exit_code == 0
        assert rs.Results(tmp_path / "cli").status().complete
        monkeypatch.setattr("racesim.execution.engine.package_digest", lambda: "another")
        with pytest.raises(rs.InputError, match="another version of racesim"):
            toy.study().run(executor=client, progress=False)
    assert (tmp_path / "killed").exists() and exported(results) == exported(toy.run(study))


def test_the_parallel_map_keeps_order_and_passes_errors_on():
    def square(number):
        return number**2

    assert parallel_map(square, range(100), workers=2, progress=False) == list(map(square, range(100)))
    assert parallel_map(square, [], progress=False) == []
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: 1 / number, [1, 0], workers=1, progress=False)
