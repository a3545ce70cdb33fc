"""Reading five million trials and scoring their SSRTs, against pandas reading the same file.

    python validation/benchmarks/reading.py [--people N]

Each job runs in a process of its own, three times, and the least time counts. "Python" is `read_trials` and
`fit_trials` against `pandas.read_csv`, after the imports. "Command" is the whole of `racesim fit --no-report`
against a script that imports pandas and reads the file. Time on the clock needs a quiet machine; CPU time, of
all threads, is given beside it. The exit status is 1 if Python takes more than twice as long as pandas on the
clock, if a job needs 2 GB, or if an SSRT is wrong.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

TRIALS, REPEATS = 400, 3
CLOCKS = "(time.perf_counter(), time.process_time())"
TIMED = f"import sys, time; {{}}; began = {CLOCKS}; {{}}; print(*map(float.__sub__, {CLOCKS}, began))"
PANDAS = TIMED.format("import pandas", "pandas.read_csv(sys.argv[1])")
PYTHON = TIMED.format(
    "from racesim import fit_trials, read_trials",
    "fit_trials(read_trials(sys.argv[1], quiet=True), 'ssrt-integration')",
)


def write_files(folder, people):
    """The same trials in racesim's columns and in a lab's, and their SSRTs by plain array arithmetic."""
    rng, shape = np.random.default_rng(1), (people, TRIALS)
    stop = rng.permuted(np.tile(np.arange(TRIALS) % 4 == 0, (people, 1)), axis=1)
    rt = np.round(rng.normal(450, 50, shape) + rng.exponential(120, shape), 1)
    rt[rng.random(shape) < 0.02] = np.nan
    ssd, level = np.zeros(shape), np.full(people, 250.0)
    for trial in range(TRIALS):
        ssd[:, trial] = level
        stopped = stop[:, trial] & ~(rt[:, trial] < level + rng.normal(220, 30, people))
        rt[stopped, trial] = np.nan
        level = np.maximum(level + 50 * (2 * stopped - stop[:, trial]), 0)
    go = rt[~stop].reshape(people, -1)
    go = np.sort(np.where(np.isnan(go), np.nanmax(go, axis=1, keepdims=True), go), axis=1)
    rank = 3 * (stop & (rt > 0)).sum(axis=1)
    ssrt = go[np.arange(people), rank - 1] - ssd[stop].reshape(people, -1).mean(axis=1)

    stop, rt, ssd = stop.ravel(), rt.ravel(), ssd.ravel()
    side = rng.integers(0, 2, rt.size)
    key = np.where(rt > 0, side ^ (rng.random(rt.size) < 0.05), -1)
    person, trial = np.divmod(np.arange(rt.size), TRIALS)
    sides, named = ["left", "right"], pd.Categorical.from_codes
    tables = {
        "racesim's columns": {
            "participant": person + 1,
            "trial": trial + 1,
            "stimulus": named(side, sides),
            "response": named(key, sides),
            "rt": np.round(rt / 1000, 4),
            "ssd": np.where(stop, ssd / 1000, np.nan),
        },
        "a lab's columns": {
            "Subject": named(person, [f"S{number:05}" for number in range(people)]),
            "Trial": trial,
            "TrialType": named(stop.astype(int), ["go", "stop"]),
            "Stim": named(side, sides),
            "Key": named(key + 1, ["none", "z", "m"]),
            "Acc": np.where(stop, key < 0, key == side).astype(int),
            "SSD": ssd,
            "RT": np.nan_to_num(rt, nan=-1),
        },
    }
    for name, columns in tables.items():
        table = pa.Table.from_pandas(pd.DataFrame(columns))
        pyarrow.csv.write_csv(table, folder / f"{name}.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    np.save(folder / "ssrt.npy", ssrt / 1000)


def run(*arguments):
    """The least of several runs: clock and CPU time inside the job, the same in all, and the memory."""
    results = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        job = subprocess.Popen(
            [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        printed = job.stdout.read()
        _, status, usage = os.wait4(job.pid, 0)
        if status:
            sys.exit(f"This failed: {arguments}")
        inner = map(float, printed.split()) if arguments[0] == "-c" else (np.nan, np.nan)
        results.append(
            [*inner, time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6]
        )
    return np.min(results, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=12_500)
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return write_files(options.write, options.people)
    passed = True
    print(f"{options.people * TRIALS:,} rows; load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts at its parent's, so the files are made elsewhere.
        subprocess.run(
            [sys.executable, __file__, "--people", str(options.people), "--write", folder], check=True
        )
        for file in sorted(Path(folder).glob("*.csv")):
            out = file.with_suffix("")
            peer, python = run("-c", PANDAS, file), run("-c", PYTHON, file)
            command = run(
                "-m", "racesim", "fit", file, "--estimator=ssrt-integration", "--no-report", "--out", out
            )
            error = np.abs(
                pd.read_csv(out / "estimates.csv")["estimate"] - np.load(file.with_name("ssrt.npy"))
            ).max(skipna=False)
            print(f"{file.stem} ({file.stat().st_size / 1e6:.0f} MB), largest error of an SSRT {error:.0e} s")
            for name, ours, column in [("Python", python, 0), ("Command", command, 2)]:
                times = f"{ours[column]:.2f} s against {peer[column]:.2f} s"
                ratios = "ratio {:.2f}, in CPU time {:.2f}".format(*(ours / peer)[column : column + 2])
                print(f"  {name}: {times}, {ratios}; {ours[4]:.2f} GB")
            passed &= python[0] <= 2 * peer[0] and max(python[4], command[4]) < 2 and error < 1e-9
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
