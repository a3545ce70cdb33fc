"""Studies.

Overhead is the CPU time of more replications of a trivial generator and estimator, less that of a bare loop
over them. racesim stores its results on disk, and SimDesign keeps its own in memory. The steps in the life of
a study have the same trivial parts, and their sizes are replications. The two workers go by the clock, once
both are warm, and give the same numbers as one.
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Floor, Limit, Peer, Timing, has_r, once, python, rscript

import racesim as rs
from racesim.execution import scheduler

ALL_CORES = True
COPYING = "A third is pandas' copy of the data, which keeps an estimator from changing them. R needs none."
QUIET = {"workers": 1, "progress": False}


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


def bare_loop(generator, estimator, replications):
    rng = np.random.default_rng(1)
    for _ in range(replications):
        estimator(generator.simulate(None, rng).trials)


def overhead(folder, kind, replications):
    generator, estimator = {"drawn": (Normal(), mean), "constant": (Constant(), zero)}[kind]

    def run(count):
        study = rs.Study(generator=generator, estimators={"mean": estimator}, replications=count)
        return once(partial(study.run, tempfile.mkdtemp(dir=folder), **QUIET))[0]

    def ours():
        bare = once(partial(bare_loop, generator, estimator, replications))[0]
        return (run(replications + 100) - run(100) - bare) / replications

    run(100)
    own = np.median([ours() for _ in range(3)])
    peer = Peer("SimDesign", float(rscript("study_simdesign.R", replications, kind, cwd=folder)), 3)
    job = "a new DataFrame each time" if kind == "drawn" else "one data set"
    return Timing(f"`Study`: overhead a replication, with {job}", replications, own, peer, why=COPYING)


def life_of_a_study(replications, folder):
    """Runs in a process of its own, for its peak memory."""
    study = trivial(replications)

    def run_and_resume():
        study.replace(replications=replications * 6 // 10).run(folder, **QUIET)
        study.run(folder, **QUIET)

    steps = {
        "run 60%, then resume": run_and_resume,
        "run with nothing left": lambda: study.run(folder, **QUIET),
        "summary": lambda: rs.Results(folder).summary(),
        "report": lambda: rs.Results(folder).report(),
    }
    found = {name: once(step)[0] for name, step in steps.items()}
    bias = rs.Results(folder).summary(metrics="bias").iloc[0]
    assert bias["n"] == replications and abs(bias["mcse"] * np.sqrt(10 * replications) - 1) < 0.02
    print(json.dumps(found))


def lives(folder):
    each, running = once(partial(bare_loop, Normal(), mean, 10_000))[0] / 10_000, {}
    for count in (10_000, 100_000, 1_000_000):
        used = python(__file__, count, out := folder / str(count))
        steps, disk = json.loads(used.output), sum(part.stat().st_size for part in out.glob("estimates/*"))
        running[count] = steps.pop(step := next(iter(steps)))
        note = f"Peak memory {used.gigabytes:.2f} GB, and {disk / 1e6:.0f} MB on disk." * (count == 1_000_000)
        yield Timing(step, count, running[count], Floor("a bare loop", each * count), note)
        yield from (Timing(step, count, took, Limit(5)) for step, took in steps.items())
    assert used.gigabytes < 1 and running[1_000_000] < 12 * running[100_000], (used.gigabytes, running)


def task_costs():
    """CPU time in this process, which holds Dask's client and scheduler too, for tasks of one replication."""
    from distributed import Client, LocalCluster

    def each(job, **where):
        _, few, many = (once(partial(trivial(n).run, progress=False, **where))[0] for n in (20, 20, 320))
        return Timing(f"a task's cost to the scheduling process, {job}", 300, (many - few) / 300, Limit(0.01))

    scheduler.MOST_REPLICATIONS_A_TASK, usual = 1, scheduler.MOST_REPLICATIONS_A_TASK
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    yield each("with local workers", workers=2)
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        yield each("with Dask", executor=client)
    scheduler.MOST_REPLICATIONS_A_TASK = usual


def two_workers(replications):
    study, took, exports = rs.load_study("rdex_recovery"), [], []
    for workers in (1, 2):
        small = study.replace(
            replications=1, seed=99, generator=rs.with_changes(study.generator, {"people": 4})
        )
        small.run(workers=workers, progress=False)
        run = partial(study.replace(replications=replications).run, workers=workers, progress=False)
        clock, results = once(run, time.perf_counter)
        took.append(clock), exports.append(results.estimates())
    pd.testing.assert_frame_equal(*exports, check_exact=True)
    return Timing(
        "fits of `rdex_recovery` on two workers", 18 * replications, took[1], Peer("one worker", took[0], 1.8)
    )


def timings(thorough):
    with tempfile.TemporaryDirectory() as folder:
        yield from lives(Path(folder))
        for replications in ((2000, 10_000, 100_000) if thorough else (10_000,)) if has_r() else ():
            yield from (overhead(folder, kind, replications) for kind in ("constant", "drawn"))
    yield from task_costs()
    yield two_workers(10 if thorough else 4)


if __name__ == "__main__":
    life_of_a_study(int(sys.argv[1]), sys.argv[2])
