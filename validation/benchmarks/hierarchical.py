"""Groups of people.

The people of `rdex_recovery`, with 960 trials and 22 parameters each. Sizes are people. racesim is charged
for everything from the trial table on. NumPyro samples the same model, and is charged for neither compiling
nor warm-up: it is given starts and a dense mass matrix from racesim's draws, and each variable is centred or
not as suits it. It aims at an acceptance rate of 0.9, since at 0.8 it sticks. The means agree within Monte
Carlo error. The worst of 451 effective sizes is noisy in NumPyro's short run, so the median stands beside it.
"""

from numpyro_hierarchy import Hierarchy, linked_draws  # isort: skip (it sets JAX's threads)
import tempfile
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
from gradients import RECOVERY, seconds_a_gradient
from timing import Floor, Peer, Timing, once, python

import racesim as rs
from racesim.inference.diagnostics import diagnose

ESTIMATOR = rs.HierarchicalBayes(RECOVERY.generator.model, likelihood="paper", threads=1)
FIT_FROM_A_FILE = """
import sys, time, pandas, racesim as rs
estimator = rs.HierarchicalBayes(rs.load_study("rdex_recovery").generator.model, likelihood="paper")
trials, began = pandas.read_pickle(sys.argv[1]), time.process_time()
fit = estimator.fit(trials, 1).population
assert fit.status == "ok", fit.status
kilobytes = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(time.process_time() - began, fit.gradients, int(kilobytes) / 1e6)
"""


def trials_of(people):
    """The recovery study's 18 people, as often as it takes, each time with new trials."""
    table = pd.concat([RECOVERY.generator.table] * -(-people // 18), ignore_index=True)
    population = attrs.evolve(RECOVERY.generator, table=table, people=people)
    return population.simulate(attrs.evolve(RECOVERY.design, deadline=None), np.random.default_rng(4)).trials


def whole_fit(people):
    """In a process of its own, which reads its own peak memory: `ru_maxrss` would include this one's."""
    with tempfile.TemporaryDirectory() as folder:
        (trials := trials_of(people)).to_pickle(file := Path(folder, "trials.pkl"))
        usage = python("-c", FIT_FROM_A_FILE, file)
    took, gradients, gigabytes = map(float, usage.output.split())
    assert gigabytes < 2
    alone = rs.Bayes(ESTIMATOR.model, likelihood="paper").bound_likelihood(trials[trials.participant == 1])
    floor = Floor("its likelihoods", people * gradients * seconds_a_gradient(alone))
    note = f"{people} people: {took / gradients / people * 1e6:.0f} µs a gradient, {gigabytes:.1f} GB."
    return Timing("`HierarchicalBayes`, a converged fit", people, took, floor, note)


def effective_draws(people, peer_seconds):
    trials, priors = trials_of(people), ESTIMATOR.priors_in(RECOVERY.design)
    took, fit = once(lambda: ESTIMATOR.fit(trials, 1))
    ours = linked_draws(fit, priors)
    peer = Hierarchy(trials, priors)
    theirs, their_seconds, steps, diverged = peer.sample(np.concatenate(ours), 100_000, 0.9, peer_seconds)
    sizes, their_sizes = (diagnose(np.moveaxis(own, -1, 0)).ess for own in (ours, theirs[None]))
    gaps = (ours.mean(axis=(0, 1)) - theirs.mean(axis=0)) / ours.std(axis=(0, 1))
    assert fit.population.status == "ok" and np.mean(gaps**2 / (1 / sizes + 1 / their_sizes)) < 2
    note = f"NumPyro: {len(theirs):,} draws of {steps / len(theirs):.0f} steps; {diverged:.1%} diverged."
    for label, share in {"worst": 0.0, "median": 0.5}.items():
        beside = Peer("NumPyro", their_seconds / np.quantile(their_sizes, share), 10)
        job = f"an effective draw of the {label} quantity"
        yield Timing(job, people, took / np.quantile(sizes, share), beside, "" if share else note)


def timings(thorough):
    attrs.evolve(ESTIMATOR, budget=1).fit(trials_of(2), 1)  # compiles
    yield from effective_draws(18, 200 if thorough else 60)
    yield from map(whole_fit, (6, 18, 180) if thorough else (6, 18))
