"""Reading files.

Sizes are rows, 400 a person. `read_trials` with `fit_trials`, after the imports, and the whole command
without its report, against pandas reading the same file with and without its import. These go by the clock,
on all cores, as the least of three runs. Every SSRT agrees with plain array arithmetic to 1e-9.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from timing import Floor, Timing, python

ALL_CORES = True
SIZES = (20_000, 500_000, 5_000_000)
TRIALS = 400
FRESH_MEMORY = (
    "Arrow's parser, and the system's clearing of the memory for its columns, take two thirds of it."
)
TIMED = "import sys, time; {}; began = time.perf_counter(); {}; print(time.perf_counter() - began)"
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


def one_file(file, rows):
    largest, out = rows == SIZES[-1], file.with_suffix("")
    peer, ours = ([python("-c", code, file) for _ in range(3 if largest else 2)] for code in (PANDAS, PYTHON))
    command = python(
        "-m", "racesim", "fit", file, "--estimator=ssrt-integration", "--no-report", "--out", out
    )
    estimates = pd.read_csv(out / "estimates.csv")["estimate"]
    np.testing.assert_allclose(estimates, np.load(file.with_name("ssrt.npy")), rtol=0, atol=1e-9)
    memory = max(run.gigabytes for run in (*ours, command))
    assert memory < 2

    took, theirs = (min(float(run.output) for run in runs) for runs in (ours, peer))
    floor, note = Floor("pandas", theirs, 2 if largest else np.inf), f"Peak memory {memory:.1f} GB." * largest
    yield Timing(f"`read_trials` and `fit_trials`, {file.stem}", rows, took, floor, note, FRESH_MEMORY)
    yield Timing(
        f"`racesim fit`, {file.stem}", rows, command.clock, Floor("pandas", min(run.clock for run in peer))
    )


def timings(thorough):
    for rows in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            # A child's peak memory starts at its parent's, so the files are made elsewhere.
            python(__file__, folder, rows // TRIALS)
            for file in sorted(Path(folder).glob("*.csv"), reverse=True):
                yield from one_file(file, rows)


if __name__ == "__main__":
    write_files(Path(sys.argv[1]), int(sys.argv[2]))
