"""Runners.

Sizes are numbers of values. Densities and survivals agree with SciPy's to 1e-8, and draws pass a
Kolmogorov-Smirnov test against SciPy's distribution. Where SciPy has no such distribution, it is the textbook
formula on `scipy.stats.norm`. ssm-simulators takes Euler steps of 1 ms, where racesim's draws are exact;
their means agree to 8%. The ex-Gaussian's `logsf` is set against the logarithm of SciPy's `sf`, which is
thousands of times quicker than its `logsf`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats
from timing import Floor, Peer, Timing, once, seconds

import racesim as rs

SIZES = (100, 10_000, 100_000)
SAME_DRAWS = "Four fifths of the time go to the random numbers, whose stream a seed has to keep."
rng = np.random.default_rng(1)


class Ballistic(NamedTuple):
    """Brown and Heathcote's equations for slopes with an SD of 1, given a positive slope."""

    drift: float
    gap: float
    width: float
    t0: float

    def _ends(self, t):
        elapsed = t - self.t0
        return elapsed, self.gap / elapsed - self.drift, (self.gap + self.width) / elapsed - self.drift

    def logpdf(self, t):
        (_, low, high), normal = self._ends(t), stats.norm
        density = self.drift * (normal.cdf(high) - normal.cdf(low)) + normal.pdf(low) - normal.pdf(high)
        return np.log(density / (self.width * normal.cdf(self.drift)))

    def sf(self, t):
        (elapsed, low, high), normal = self._ends(t), stats.norm
        slower = high * normal.cdf(high) - low * normal.cdf(low) + normal.pdf(high) - normal.pdf(low)
        return 1 - (1 - slower * elapsed / self.width) / normal.cdf(self.drift)

    def rvs(self, size, random_state):
        slopes = stats.truncnorm.rvs(-self.drift, np.inf, self.drift, size=size, random_state=random_state)
        return self.t0 + (self.gap + self.width * random_state.random(size)) / slopes


PAIRS = [
    (rs.Wald(drift=2.7, threshold=1.4, t0=0.23), stats.invgauss(1 / (2.7 * 1.4), 0.23, 1.4**2)),
    (rs.ShiftedWald(mu=0.4, shape=2.1, shift=0.3), stats.invgauss(0.4 / 2.1, 0.3, 2.1)),
    (rs.ExGaussian(mu=0.45, sigma=0.06, tau=0.13), stats.exponnorm(0.13 / 0.06, 0.45, 0.06)),
    (rs.LogNormal(mu=-0.8, sigma=0.45, t0=0.2), stats.lognorm(0.45, 0.2, np.exp(-0.8))),
    (rs.LBA(drift=2.6, threshold=0.7, start_range=0.4, t0=0.22), Ballistic(2.6, 0.7, 0.4, 0.22)),
    (rs.SciPyRunner("gamma", shape=4.5, scale=0.07, loc=0.24), stats.gamma(4.5, 0.24, 0.07)),
]


def against_scipy(ours, theirs, size):
    times = ours.sample(size, rng)
    assert stats.kstest(times, lambda t: 1 - theirs.sf(t)).pvalue > 1e-5
    log_survival = (
        (lambda t: np.log(theirs.sf(t))) if isinstance(ours, rs.ExGaussian | rs.LBA) else theirs.logsf
    )
    jobs = {"logpdf": theirs.logpdf, "logsf": log_survival}
    for method, peer in jobs.items():
        np.testing.assert_allclose(getattr(ours, method)(times), peer(times), atol=1e-8)
    for method, peer in (jobs | {"sample": theirs.rvs}).items():
        arguments, keywords = (
            ((size, rng), {"size": size, "random_state": rng}) if method == "sample" else ((times,), None)
        )
        own = seconds(partial(getattr(ours, method), *arguments))
        other = seconds(partial(peer, **keywords) if keywords else partial(peer, times))
        beside = Floor("the SciPy call", other) if isinstance(ours, rs.SciPyRunner) else Peer("SciPy", other)
        yield Timing(
            f"`{type(ours).__name__}.{method}`",
            size,
            own,
            beside,
            why=SAME_DRAWS * (method == "sample" and isinstance(ours, rs.ExGaussian)),
        )


def diffusion(size):
    from ssms.basic_simulators.simulator import simulator

    ours = rs.DDM(drift=0.9, boundary=1.7, start=0.45, t0=0.3)
    # Its `a` is half the separation.
    theirs = partial(simulator, {"v": 0.9, "a": 0.85, "z": 0.45, "t": 0.3}, model="ddm", n_samples=size)
    peer, drawn = once(theirs) if size > 1000 else (seconds(theirs), None)
    assert drawn is None or abs(drawn["rts"].mean() / ours.moments()[0] - 1) < 0.08
    own = seconds(partial(ours.sample_choices, size, rng))
    yield Timing("`DDM.sample_choices`", size, own, Peer("ssm-simulators", peer, 10))
    times = ours.sample(size, rng)
    floor = Floor("SciPy's density with one boundary", seconds(partial(PAIRS[0][1].logpdf, times)))
    yield Timing("`DDM.logpdf`", size, seconds(partial(ours.logpdf, times, upper=True)), floor)
    yield Timing("`DDM.logsf`", size, seconds(partial(ours.logsf, times)), floor)


def timings(thorough, sizes=SIZES):
    for size in sizes:
        for ours, theirs in PAIRS:
            yield from against_scipy(ours, theirs, size)
        yield from diffusion(size)
