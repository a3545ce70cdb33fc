"""Likelihoods of other races.

One likelihood with its gradient, called from compiled code as a sampler calls it, in the design of Tanis et
al. Sizes are trials. Each is set against the Wald race at the same size, which the section above sets against
JAX.
"""

import numba
import numpy as np
from scipy import stats
from timing import Floor, Timing, seconds

import racesim as rs
from racesim.numerics.memory import call

SIZES = (240, 960, 9600)
RECOVERY = rs.load_study("rdex_recovery")


@numba.njit
def _repeat(function, arguments, times):
    for _ in range(times):
        call(function, arguments)


def seconds_a_gradient(likelihood, repeats=200):
    values = likelihood.own_values()
    gradient = likelihood(values)[1]
    arguments = likelihood.context, values.ctypes.data, gradient.ctypes.data
    return seconds(lambda: _repeat(likelihood.function, arguments, repeats)) / repeats


def cases():
    """Each job's changes to the race and to the design."""

    def cells(right, wrong):
        return rs.by(
            "block_type", "difficulty", "match", values=lambda *levels: right if levels[-1] else wrong
        )

    threshold = rs.by("block_type", "cue", "accumulator", values=0.8)
    boundary, start = rs.by("block_type", values=1.6), rs.by("block_type", "cue", values=0.5)
    three = rs.Factor(["blue", "orange", "green"])
    return {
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
        "Wald with a start range": ({"go.start_range": 0.5}, {}),
        "three choices": ({}, {"factors.stimulus": three}),
        "jittered SSDs": ({}, {"ssd": lambda history: history.rng.uniform(0.1, 0.7)}),
        "a SciPy stop runner": ({"stop": rs.SciPyRunner(stats.gamma, shape=12, scale=0.02)}, {}),
    }


def cost(changes, design_changes):
    race, design = (
        rs.with_changes(RECOVERY.generator.model, changes),
        rs.with_changes(RECOVERY.design, design_changes),
    )
    return seconds_a_gradient(race.likelihood(race.simulate(design, np.random.default_rng(5)).trials), 20)


def timings(thorough):
    for trials in SIZES:
        wald = cost({}, {"trials": trials})
        for job, (changes, design_changes) in cases().items():
            most = 5 if trials == 960 and "SciPy" not in job else np.inf
            yield Timing(
                job,
                trials,
                cost(changes, design_changes | {"trials": trials}),
                Floor("the Wald race", wald, most),
            )
