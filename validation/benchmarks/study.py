"""What the study loop costs: beside SimDesign, at a million replications, and for each task.

    python validation/benchmarks/study.py                # overhead, scale, tasks and start-up
    python validation/benchmarks/study.py --two-workers  # rdex_recovery on 1 and 2 workers

Overhead is the CPU time of 10,000 more replications less that of a bare loop over the same generator and
estimator. racesim stores its results on disk, and SimDesign keeps its own in memory. `--two-workers` goes by
the clock, so it needs two idle cores. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import racesim as rs
from racesim.study import scheduler
from racesim.study.loading import load_study

HERE = Path(__file__).parent
REPLICATIONS = 10_000
missed = []


class Normal:
    def simulate(self, design, rng):
        trials = pd.DataFrame(rng.standard_normal((10, 1)), columns=COLUMNS, copy=False)
        return rs.Simulation(trials=trials, truth=rs.Truth(values={"mean": 0.0}))


class Constant:
    def simulate(self, design, rng):
        return ONE_DATA_SET


COLUMNS = pd.Index(["x"])
ONE_DATA_SET = Normal().simulate(None, np.random.default_rng(1))


def zero(data):
    return {"mean": 0.0}


def mean(data):
    return {"mean": data.to_numpy().sum() / 10}


def trivial(replications):
    return rs.Study(generator=Normal(), estimators={"mean": mean}, replications=replications)


def timed(action, clock=time.process_time):
    began = clock()
    action()
    return clock() - began


def verdict(met, text):
    print(f"  {text}: {'met' if met else 'MISSED'}")
    if not met:
        missed.append(text)


def overhead(folder, kind):
    generator, estimator = {"drawn": (Normal(), mean), "constant": (Constant(), zero)}[kind]

    def bare():
        rng = np.random.default_rng(1)
        for _ in range(REPLICATIONS):
            estimator(generator.simulate(None, rng).trials)

    def run(count):
        study = rs.Study(generator=generator, estimators={"mean": estimator}, replications=count)
        return timed(lambda: study.run(tempfile.mkdtemp(dir=folder), workers=1, progress=False))

    def ours():
        return 1e6 * (run(REPLICATIONS + 100) - run(100) - timed(bare)) / REPLICATIONS

    def theirs():
        command = ["Rscript", HERE / "study_simdesign.R", str(REPLICATIONS), kind]
        return float(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)

    run(100)
    own, peer = np.median(
        [(ours(), theirs() if shutil.which("Rscript") else np.nan) for _ in range(3)], axis=0
    )
    print(
        f"Overhead a replication, {kind} data: racesim {own:.1f} us, SimDesign {peer:.1f} us (medians of 3)"
    )
    if np.isnan(peer):
        print("  Rscript is not on PATH, so there is no ratio.")
    else:
        verdict(own <= peer / 3, f"{peer / own:.1f} times less, target 3")


def life_of_a_study(replications, folder):
    """Runs in a process of its own, for its peak memory."""
    study, options = trivial(replications), {"workers": 1, "progress": False}
    steps = {
        "run 60%": lambda: study.replace(replications=replications * 6 // 10).run(folder, **options),
        "resume": lambda: study.run(folder, **options),
        "nothing left": lambda: study.run(folder, **options),
        "summary": lambda: rs.Results(folder).summary(),
        "report": lambda: rs.Results(folder).report(),
    }
    found = {name: timed(step) for name, step in steps.items()}
    bias = rs.Results(folder).summary(metrics="bias").iloc[0]
    assert bias["n"] == replications and abs(bias["mcse"] * np.sqrt(10 * replications) - 1) < 0.02
    found["peak MB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    found["disk MB"] = sum(part.stat().st_size for part in Path(folder).glob("estimates/*")) / 1e6
    print(json.dumps(found))


def scale(folder):
    def life(count):
        command = [sys.executable, __file__, "--life", str(count), folder / str(count)]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    table = pd.DataFrame({count: life(count) for count in (100_000, 1_000_000)}).T
    print(f"CPU seconds by replications:\n{table.round(2).to_string()}")
    small, large = (table["run 60%"] + table["resume"]).tolist()
    verdict(large / small < 12, f"ten times the replications take {large / small:.1f} times as long")
    verdict(table["peak MB"].max() < 1000, f"peak memory {table['peak MB'].max():.0f} MB, target 1000")


def task_cost():
    """CPU time in this process, which holds Dask's client and scheduler too, for tasks of one replication."""

    def each(**where):
        few, many = (timed(lambda n=n: trivial(n).run(progress=False, **where)) for n in (20, 520))
        return 1e3 * (many - few) / 500

    from distributed import Client, LocalCluster

    scheduler.MOST_REPLICATIONS_A_TASK, usual = 1, scheduler.MOST_REPLICATIONS_A_TASK
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    trivial(20).run(workers=2, progress=False)
    local = each(workers=2)
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        trivial(20).run(executor=client, progress=False)
        print(
            f"A task costs the scheduling process {local:.1f} ms, or {each(executor=client):.1f} ms with Dask"
        )
    scheduler.MOST_REPLICATIONS_A_TASK = usual


def start_up():
    command = [sys.executable, "-m", "racesim", "--help"]
    best = min(
        timed(lambda: subprocess.run(command, capture_output=True), time.perf_counter) for _ in range(5)
    )
    verdict(best < 0.3, f"racesim --help answers in {best:.2f} s, target 0.3")


def two_workers(replications):
    """Both sides are warmed first, since starting up is no part of a run of ten minutes."""
    study, exports, seconds = load_study("rdex_recovery"), [], []
    for workers in (1, 2):
        study.replace(replications=1, seed=99).run(workers=workers, progress=False)
        began = time.perf_counter()
        results = study.replace(replications=replications).run(workers=workers, progress=False)
        seconds.append(time.perf_counter() - began)
        exports.append(results.estimates())
    pd.testing.assert_frame_equal(*exports, check_exact=True)
    print(
        f"rdex_recovery, {replications} replications: {seconds[0]:.1f} s and {seconds[1]:.1f} s, same results"
    )
    verdict(
        seconds[0] / seconds[1] >= 1.8, f"two workers give {seconds[0] / seconds[1]:.2f} times, target 1.8"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--two-workers", type=int, nargs="?", const=10, metavar="REPLICATIONS")
    parser.add_argument("--life", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.life:
        life_of_a_study(int(arguments.life[0]), arguments.life[1])
        sys.exit()
    print(f"Load at the start: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    if arguments.two_workers:
        two_workers(arguments.two_workers)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            overhead(Path(temporary), "constant")
            overhead(Path(temporary), "drawn")
            scale(Path(temporary))
        task_cost()
        start_up()
    sys.exit(bool(missed))
