"""A hierarchical fit of 18 people x 960 trials x 22 parameters, beside NumPyro, and its growth with people.

    python validation/benchmarks/hierarchical.py              the time for an effective draw, on one core
    python validation/benchmarks/hierarchical.py --people 180 one default fit: its time and memory

racesim is charged for everything from the trial table on. NumPyro is not charged for compiling or warm-up.
"""

import argparse
import os
import resource
import time

import attrs
import numpy as np
import pandas as pd

import racesim as rs
from racesim.inference.diagnostics import diagnose
from racesim.study.loading import load_study

RECOVERY = load_study("rdex_recovery")
ESTIMATOR = rs.HierarchicalBayes(RECOVERY.generator.model, likelihood="paper")
PEER_SECONDS = 60


def trials_of(people):
    """The recovery study's 18 people, as often as it takes, each time with new trials."""
    table = pd.concat([RECOVERY.generator.table] * -(-people // 18), ignore_index=True)
    population = attrs.evolve(RECOVERY.generator, table=table, people=people)
    return population.simulate(attrs.evolve(RECOVERY.design, deadline=None), np.random.default_rng(4)).trials


def timed_fit(estimator, trials):
    cpu, wall = time.process_time(), time.perf_counter()
    fit = estimator.fit(trials, 1)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    gradients = fit.population.gradients * len(fit.people)
    print(
        f"{len(fit.people)} people: {fit.population.status}; {cpu:.1f} s of CPU, {wall:.1f} s by the clock; "
        f"{fit.population.gradients:,} gradients a person at {cpu / gradients * 1e6:.0f} us, all included; "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB"
    )
    return fit, cpu


def effective_sizes(linked):
    return diagnose(np.moveaxis(linked.reshape(*linked.shape[:2], -1), -1, 0)).ess


def race_the_peer():
    from numpyro_hierarchy import Hierarchy, linked_draws

    trials, priors = trials_of(18), ESTIMATOR.priors_in(RECOVERY.design)
    fit, seconds = timed_fit(attrs.evolve(ESTIMATOR, threads=1), trials)
    ours = linked_draws(fit, priors)
    peer = Hierarchy(trials, priors)
    theirs, peer_seconds, gradients, diverged = peer.sample(np.concatenate(ours), 10_000, 0.8, PEER_SECONDS)
    print(
        f"NumPyro: {len(theirs)} draws in {peer_seconds:.1f} s; {gradients / len(theirs):.0f} steps a draw "
        f"at {peer_seconds / gradients / 18 * 1e6:.0f} us a person; {diverged:.1%} diverged"
    )
    sizes, peer_sizes = effective_sizes(ours), effective_sizes(theirs[None])
    gaps = (ours.mean(axis=(0, 1)) - theirs.mean(axis=0)) / ours.std(axis=(0, 1))
    print(f"The means differ by {np.sqrt(np.mean(gaps**2)):.2f} SD (root mean square).")
    # The worst of 440 sizes is noisy in a short run, so a less extreme one stands beside it.
    for label, share in {"worst": 0.0, "5th percentile": 0.05, "median": 0.5}.items():
        own, other = seconds / np.quantile(sizes, share), peer_seconds / np.quantile(peer_sizes, share)
        print(
            f"An effective draw, {label}: {own * 1e3:.1f} ms against {other * 1e3:.0f} ms, {other / own:.1f}x"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int)
    arguments = parser.parse_args()
    attrs.evolve(ESTIMATOR, budget=1).fit(trials_of(2), 1)  # compiles
    if arguments.people:
        timed_fit(ESTIMATOR, trials_of(arguments.people))
    else:
        race_the_peer()
    print(f"Load: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
