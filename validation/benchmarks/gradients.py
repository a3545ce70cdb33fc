"""What a likelihood with its gradient costs for each kind of race, relative to the Wald race, on one core.

python validation/benchmarks/gradients.py
"""

import runpy
import time
from pathlib import Path

import numba
import numpy as np
from scipy import stats

import racesim as rs
from racesim.generators.likelihood import Likelihood
from racesim.numerics.memory import call


@numba.njit
def _repeat(function, arguments, times):
    for _ in range(times):
        call(function, arguments)


def microseconds_a_gradient(likelihood, repeats=200):
    """From inside compiled code, as a sampler calls it."""
    values = likelihood.layout.table.values()
    gradient, times = likelihood(values)[1], []
    for _ in range(11):
        began = time.process_time()
        _repeat(likelihood.function, (likelihood.context, values.ctypes.data, gradient.ctypes.data), repeats)
        times.append((time.process_time() - began) / repeats * 1e6)
    return min(times)


def main():
    scenario = runpy.run_path(str(Path(__file__).parents[2] / "scenarios/rdex_recovery.py"))
    rdex, design = scenario["model"], scenario["design"]

    def cells(right, wrong):
        return rs.by(
            "block_type", "difficulty", "match", values=lambda *levels: right if levels[-1] else wrong
        )

    threshold = rs.by("block_type", "cue", "accumulator", values=0.8)
    boundary, start = rs.by("block_type", values=1.6), rs.by("block_type", "cue", values=0.5)
    three = rs.Factor(["blue", "orange", "green"])
    cases = {
        "RDEX": ({}, {}),
        "BEESTS": (
            {"go": rs.ExGaussian(mu=cells(0.6, 0.8), sigma=cells(0.1, 0.15), tau=0.15, lower=0.0)},
            {},
        ),
        "LBA": ({"go": rs.LBA(drift=cells(2.5, 1.0), threshold=threshold, start_range=0.5, t0=0.2)}, {}),
        "lognormal": ({"go": rs.LogNormal(mu=cells(-0.7, -0.2), sigma=0.4, t0=0.2)}, {}),
        "DDM": (
            {"go": rs.DDM(drift=rs.by("difficulty", values=1.2), boundary=boundary, start=start, t0=0.3)},
            {},
        ),
        "start range": ({"go.start_range": 0.5}, {}),
        "three choices": ({}, {"factors.stimulus": three}),
        "jittered SSDs": ({}, {"ssd": lambda history: history.rng.uniform(0.1, 0.7)}),
        "a SciPy stop runner": ({"stop": rs.SciPyRunner(stats.gamma, shape=12, scale=0.02)}, {}),
        "ten times the trials": ({}, {"trials": 9600}),
    }
    first = None
    for name, (changes, design_changes) in cases.items():
        race = rs.with_changes(rdex, changes)
        trials = race.simulate(rs.with_changes(design, design_changes), np.random.default_rng(5)).trials
        cost = microseconds_a_gradient(Likelihood.of(race, trials), 3 if "SciPy" in name else 200)
        first = first or cost
        print(f"{name:22} {cost:8.1f} us {cost / first:6.1f} x")


if __name__ == "__main__":
    main()
