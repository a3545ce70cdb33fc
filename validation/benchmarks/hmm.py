"""The hidden Markov estimators against hmmlearn and depmixS4, in CPU time on one core.

    python validation/benchmarks/hmm.py [--without-depmixs4]

Everybody runs 20 restarts to a relative change of 1e-8, from a DataFrame of 500 trials to decoded states.
hmmlearn cannot fit RT and accuracy as two responses, so it gets its nearest models: one joint symbol, and
RT alone. racesim is timed on the full job, and its likelihood is compared on hmmlearn's own models.
The exit status is 1 if a target is missed.
"""

import argparse
import io
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
from hmmlearn import hmm
from threadpoolctl import threadpool_limits

import racesim as rs
from racesim.numerics.markov_kernels import forward_backward
from racesim.study.loading import load_study

HERE = Path(__file__).parent
TRIALS = HERE.parents[1] / "tests" / "reference" / "hmm_trials.csv"
RESTARTS, TOLERANCE, ITERATIONS = 20, 1e-8, 500
JOBS = {"2 states": (2,), "1-4 states": (1, 2, 3, 4)}
# With more states than the data hold, both sides land on local optima, now one ahead and now the other.
SHORTFALL = {"2 states": 1e-3, "1-4 states": 0.5}
ESTIMATORS = {
    "binned": lambda states: rs.BinnedHMM(states=states, bins=20, binning="paper"),
    "Gaussian": lambda states: rs.GaussianHMM(states=states),
}
FIRST_FIT = """
import time, numba.core.event as event, pandas as pd, racesim as rs
data = pd.read_csv({path!r}).query("participant == 1")
estimators = [rs.BinnedHMM(), rs.GaussianHMM(), rs.OrdinalHMM(), rs.HMM()]
began = time.process_time()
with event.install_recorder("numba:compile") as compiled:
    for estimator in estimators:
        estimator.fit(data, 1)
print(len(compiled.buffer) // 2, time.process_time() - began)
"""


def timed(estimator, people, repeats=5):
    """Seconds a person, and the last fits."""
    estimator.fit(people[0], 0)
    began = time.process_time()
    for seed in range(repeats):
        fits = [estimator.fit(data, seed) for data in people]
    return (time.process_time() - began) / repeats / len(people), fits


def logliks(fit, counts):
    names = ["loglik"] if len(counts) == 1 else [f"loglik[states={states}]" for states in counts]
    return [fit.estimates[name].value for name in names]


def joint_symbols(data):
    return pd.factorize(2 * pd.cut(data.rt, 20, labels=False) + data.correct)[0]


def hmmlearn_fit(model, data, states):
    """Seconds, and the best log-likelihood."""
    began = time.process_time()
    values = (joint_symbols(data) if model == "binned" else data.rt.to_numpy())[:, None]
    kind, options = (
        (hmm.CategoricalHMM, {}) if model == "binned" else (hmm.GaussianHMM, {"covars_prior": 1e-9})
    )
    # hmmlearn's tolerance is absolute, so it is scaled by the log-likelihood of one state.
    fits = [kind(n_components=1, implementation="scaling", **options).fit(values)]
    if states > 1:
        options |= {"tol": TOLERANCE * abs(fits[0].score(values)), "n_iter": ITERATIONS}
        fits = [
            kind(n_components=states, implementation="scaling", random_state=seed, **options).fit(values)
            for seed in range(RESTARTS)
        ]
    scores = [fit.score(values) for fit in fits]
    fits[np.nanargmax(scores)].predict(values)
    return time.process_time() - began, np.nanmax(scores)


def on_hmmlearns_model(model, data, counts):
    if model == "Gaussian":
        return logliks(rs.GaussianHMM(states=counts, categorical=()).fit(data, 1), counts)
    symbols = joint_symbols(data)
    estimator = rs.BinnedHMM(states=counts, response="symbol", bins=symbols.max() + 1, binning="paper")
    return logliks(estimator.fit(pd.DataFrame({"symbol": symbols}), 1), counts)


def compare(label, ours, theirs, target, gain=None, shortfall=0.0):
    met = theirs / ours >= target and (gain is None or gain >= -shortfall)
    likelihood = "" if gain is None else f"log-likelihood {gain:+.4f}"
    print(
        f"{label:44} {1000 * ours:6.1f} ms {1000 * theirs:8.0f} ms {theirs / ours:6.0f}x  "
        f"target {target:3}x  {likelihood}{'' if met else '  MISSED'}"
    )
    return met


def against_hmmlearn(people):
    for model, make in ESTIMATORS.items():
        peer = {k: np.array([hmmlearn_fit(model, data, k) for data in people]) for k in JOBS["1-4 states"]}
        for job, counts in JOBS.items():
            theirs = sum(peer[k][:, 0].mean() for k in counts)
            ours = np.array([on_hmmlearns_model(model, data, counts) for data in people]).T
            gain = np.mean(ours - [peer[k][:, 1] for k in counts], axis=1)
            worst = gain[np.argmin(gain)]
            yield compare(
                f"hmmlearn, {model}, {job}", timed(make(counts), people)[0], theirs, 20, worst, SHORTFALL[job]
            )
        if model == "Gaussian":
            yield compare(
                "hmmlearn, Gaussian, 1-4 states, for rs.HMM", timed(rs.HMM(), people)[0], theirs, 10
            )


def against_trials():
    """For rs.HMM, the time for a trial may not double from 10,000 to 100,000 of them."""
    generator = load_study("strategy_sim1").generator
    sessions = [
        generator.simulate(rs.Design(trials=n), np.random.default_rng(1)) for n in (1000, 10_000, 100_000)
    ]
    for estimator in (rs.HMM(), rs.BinnedHMM(), rs.GaussianHMM()):
        seconds, fits = zip(
            *(timed(estimator, [session.trials], repeats=1) for session in sessions), strict=True
        )
        right = np.mean(fits[-1][0].states == sessions[-1].truth.states)
        times = ", ".join(f"{1000 * each:.0f}" for each in seconds)
        print(f"{estimator}: {times} ms for 1,000, 10,000 and 100,000 trials, {right:.1%} of the last right.")
        yield right > 0.85 and (seconds[2] < 20 * seconds[1] or not isinstance(estimator, rs.HMM))


def against_depmixs4(data):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "trials.csv", index=False)
        command = ["Rscript", HERE / "hmm_depmixs4.R", path, RESTARTS, TOLERANCE, ITERATIONS]
        output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout
    peer = pd.read_csv(io.StringIO(output), index_col=["model", "states"])
    for model, make in ESTIMATORS.items():
        for job, counts in JOBS.items():
            rows = peer.loc[model].loc[list(counts)]
            ours, (fit,) = timed(make(counts), [data], repeats=20)
            worst = min(logliks(fit, counts) - rows.loglik)
            yield compare(f"depmixS4, {model}, {job}", ours, rows.seconds.sum(), 300, worst, SHORTFALL[job])


def compiling():
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", FIRST_FIT.format(path=str(TRIALS))]
        for run in ("first", "second"):
            done = subprocess.run(
                command,
                env={**os.environ, "NUMBA_CACHE_DIR": cache},
                check=True,
                capture_output=True,
                text=True,
            )
            functions, seconds = done.stdout.split()
            print(f"The {run} run compiles {functions} functions, and its fits take {float(seconds):.2f} s.")
    yield functions == "0"

    fresh = numba.njit(forward_backward.py_func, error_model="numpy")  # Cached code cannot be inspected.
    fresh.compile(forward_backward.signatures[0])
    operations = re.findall(r"\bv?(?:mul|add|div|fmadd\d*)([ps])d\b", fresh.inspect_asm(fresh.signatures[0]))
    if operations:
        print(f"Forward-backward: {operations.count('p')} vector operations, {operations.count('s')} scalar.")
        yield operations.count("p") > 10 * operations.count("s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--without-depmixs4", action="store_true", help="leave out the slowest peer")
    arguments = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    people = [data for _, data in pd.read_csv(TRIALS).groupby("participant")]
    print(f"{'':44} {'racesim':>9} {'peer':>11}  (log-likelihood: racesim minus peer, at the worst count)")
    with threadpool_limits(1):
        met = list(against_hmmlearn(people))
        if arguments.without_depmixs4 or not shutil.which("Rscript"):
            print("depmixS4 was not run.")
        else:
            met += against_depmixs4(people[0])
        met += against_trials()
        met += compiling()
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
