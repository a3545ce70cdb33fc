"""Hidden Markov models.

From a DataFrame to decoded states. Sizes are trials. Everybody runs 20 restarts to a relative change of 1e-8,
except `HMM`, which keeps its defaults. hmmlearn cannot fit RT and accuracy as two responses, so it gets its
nearest models: one joint symbol, and RT alone. racesim is timed on the full job, and its log-likelihood is
compared on the peer's own model. At 500 trials, as a mean of six people, it may be 0.001 lower with two
states, and 0.5 lower with more, where both sides land on local optima. A note gives any shortfall at the
other sizes, of which the largest has one person. Fits of hmmlearn's with an SD under racesim's floor are not
compared. depmixS4 has the identity link, its fastest. It takes minutes for 1 to 4 states, so that needs
`--thorough`.
"""

import io
import logging
import re
import tempfile
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pandas as pd
from hmmlearn import hmm
from models import SWITCHING, sessions
from timing import Floor, Peer, Timing, has_r, once, rscript, seconds

import racesim as rs
from racesim.estimators.hmm.emissions.emission import SD_FLOOR
from racesim.numerics.forward_backward import forward_backward

SIZES = (200, 500, 5000)
PEOPLE = 6
RESTARTS, TOLERANCE, ITERATIONS = 20, 1e-8, 500
JOBS = {"2 states": (2,), "1 to 4 states": (1, 2, 3, 4)}
SHORTFALL = {"2 states": 1e-3, "1 to 4 states": 0.5}
ESTIMATORS = {"binned": partial(rs.BinnedHMM, bins=20, binning="paper"), "Gaussian": rs.GaussianHMM}
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def people(count, trials):
    return [session.trials for session in sessions(SWITCHING, rs.Design(trials=trials), count)]


def timing(estimator, job, sample, peer):
    each = seconds(lambda: [estimator.fit(data, 1) for data in sample]) / len(sample)
    return Timing(f"`{type(estimator).__name__}`, {job}", len(sample[0]), each, peer)


def logliks(estimator, data, counts):
    names = ["loglik"] if len(counts) == 1 else [f"loglik[states={states}]" for states in counts]
    estimates = estimator.fit(data, 1).estimates
    return [estimates[name].value for name in names]


def joint_symbols(data):
    return pd.factorize(2 * pd.cut(data.rt, 20, labels=False) + data.correct)[0]


def hmmlearn_fit(model, data, states):
    """The best log-likelihood."""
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
    if model == "Gaussian":  # A state that has collapsed onto a few trials is no better answer.
        sound = [np.sqrt(fit.covars_.min()) > SD_FLOOR * values.std() for fit in fits]
        return np.nanmax(scores, where=sound, initial=-np.inf)
    return np.nanmax(scores)


def on_hmmlearns_model(model, data, counts):
    if model == "Gaussian":
        return logliks(rs.GaussianHMM(states=counts, categorical=()), data, counts)
    symbols = joint_symbols(data)
    estimator = rs.BinnedHMM(states=counts, response="symbol", bins=symbols.max() + 1, binning="paper")
    return logliks(estimator, pd.DataFrame({"symbol": symbols}), counts)


def against_hmmlearn(sample):
    usual = len(sample[0]) == 500
    for model, make in ESTIMATORS.items():
        peer = {
            k: np.array([once(partial(hmmlearn_fit, model, data, k)) for data in sample]) for k in range(1, 5)
        }
        for job, counts in JOBS.items():
            ours = np.array([on_hmmlearns_model(model, data, counts) for data in sample]).T
            gain = np.mean(ours - [peer[k][:, 1] for k in counts], axis=1)
            # For one person, or for few trials, either side may have the luck with local optima.
            if usual and len(sample) >= PEOPLE:
                assert gain.min() >= -SHORTFALL[job], (model, job, gain)
            note = f"Log-likelihood {gain.min():+.1f} at {len(sample[0]):,} trials." * int(gain.min() < -0.05)
            theirs = partial(Peer, "hmmlearn", sum(peer[k][:, 0].mean() for k in counts))
            yield timing(make(states=counts), job, sample, theirs(20 if usual else 2))._replace(note=note)
            if model == "binned":
                yield timing(rs.OrdinalHMM(states=counts, bins=20, binning="paper"), job, sample, theirs())
            elif len(counts) > 1:
                yield timing(rs.HMM(), job, sample, theirs(20 if usual else 2))


def against_depmixs4(data, jobs):
    data = data[["rt", "correct"]].assign(bin=pd.cut(data.rt, 20, labels=False))
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "trials.csv", index=False)
        output = rscript(
            "hmm_depmixs4.R", path, RESTARTS, TOLERANCE, ITERATIONS, *set().union(*jobs.values())
        )
    peer = pd.read_csv(io.StringIO(output), index_col=["model", "states"])
    for model, make in ESTIMATORS.items():
        for job, counts in jobs.items():
            rows, estimator = peer.loc[model].loc[list(counts)], make(states=counts)
            gain = logliks(estimator, data, counts) - rows.loglik
            assert gain.min() >= -SHORTFALL[job], (model, job, gain)
            yield timing(
                estimator, job, [data], Peer("depmixS4", rows.seconds.sum(), 300 if len(data) == 500 else 2)
            )


def growth():
    long = [sessions(SWITCHING, rs.Design(trials=trials), 1)[0] for trials in (10_000, 100_000)]
    for estimator in (rs.HMM(), rs.BinnedHMM(), rs.GaussianHMM()):
        why = "The same steps, on arrays that outgrow the cache." * isinstance(estimator, rs.GaussianHMM)
        shorter = seconds(partial(estimator.fit, long[0].trials, 1))
        took, fit = once(partial(estimator.fit, long[1].trials, 1))
        assert np.mean(fit.states == long[1].truth.states) > 0.85
        floor = Floor("ten fits of 10,000 trials", 10 * shorter, 2)
        yield Timing(f"`{type(estimator).__name__}`, a long session", 100_000, took, floor, why=why)


def assembly():
    """That of the forward-backward kernel, checked to be mostly vector instructions."""
    fresh = numba.njit(forward_backward.py_func, error_model="numpy")  # Cached code cannot be inspected.
    fresh.compile(forward_backward.signatures[0])
    operations = re.findall(
        r"\bv?(?:mul|add|div|fmadd\d*)([ps])d\b", code := fresh.inspect_asm(fresh.signatures[0])
    )
    assert operations.count("p") >= 10 * operations.count("s")
    return code


def timings(thorough):
    few = {"2 states": (2,)}
    for size in SIZES:
        yield from against_hmmlearn(people(PEOPLE if thorough or size < 5000 else 1, size))
    for size in (SIZES if thorough else SIZES[:2]) if has_r() else ():
        yield from against_depmixs4(people(1, size)[0], JOBS if thorough and size < 5000 else few)
    yield from growth()
    assembly()
