import math

import numpy as np
import pytest
from scipy import stats

import racesim as rs
from racesim.runners import log_normal
from racesim.runners.base import Formulas

BUILT_IN = [
    rs.Wald(drift=3, threshold=1.8, t0=0.2),
    rs.Wald(drift=3, threshold=1, t0=0.1, start_range=0.7),
    rs.Wald(drift=0.5, threshold=1, t0=0.1, start_range=0.7),
    rs.ExGaussian(mu=0.5, sigma=0.2, tau=0.005),
    rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.15, upper=0.4),
    rs.ShiftedWald(mean=0.6, sd=0.1, skew=1.5),
    rs.ShiftedWald(mu=0.3, shape=2, shift=0.2),
    rs.LogNormal(mu=-0.9, sigma=0.4, t0=0.2),
    rs.LBA(drift=2.5, threshold=0.8, start_range=0.5, t0=0.2),
    rs.SciPyRunner("weibull_min", shape=1.8, scale=0.3, loc=0.2),
    rs.DDM(drift=1.2, boundary=1.5, start=0.4, t0=0.3),
]


@rs.model
class Gamma(rs.Runner):
    shape: float = rs.parameter(rs.POSITIVE, default=4.0)
    scale: float = rs.parameter(rs.POSITIVE, default=0.1)

    def sample(self, size, rng):
        return rng.gamma(self.shape, self.scale, size)

    def logpdf(self, t):
        return stats.gamma.logpdf(t, self.shape, scale=self.scale)

    def logsf(self, t):
        return stats.gamma.logsf(t, self.shape, scale=self.scale)


@rs.model
class SometimesNever(Gamma):
    def sample(self, size, rng):
        return np.where(rng.random(size) < 0.8, Gamma.sample(self, size, rng), np.inf)

    def logpdf(self, t):
        return np.log(0.8) + Gamma.logpdf(self, t)

    def logsf(self, t):
        return np.logaddexp(np.log(0.2), np.log(0.8) + Gamma.logsf(self, t))


@pytest.mark.parametrize("runner", [*BUILT_IN, Gamma(), Gamma(shape=0.7), SometimesNever()], ids=repr)
def test_sound_runners_pass(runner):
    assert len(rs.check_runner(runner)) == 11


def broken(**methods):
    return type("Broken", (Gamma,), methods)()


def _density_without_slope(t, mu, sigma, t0):
    return log_normal.density(t, mu, sigma.plain, t0)


class WrongGradient(rs.LogNormal):
    def formulas(self):
        return Formulas(_density_without_slope, log_normal.survival, log_normal.landmarks)


BROKEN = {
    "logsf is the log of the CDF": (
        broken(logsf=lambda self, t: stats.gamma.logcdf(t, self.shape, scale=self.scale)),
        "NOT having finished",
    ),
    "NaN before the support": (
        broken(logpdf=lambda self, t: Gamma.logpdf(self, t) + 0 * np.log(t)),
        "`logpdf` is NaN",
    ),
    "global random numbers": (
        broken(sample=lambda self, size, rng: stats.gamma.rvs(self.shape, scale=self.scale, size=size)),
        "global state",
    ),
    "a generator of its own": (
        broken(sample=lambda self, size, rng: Gamma.sample(self, size, np.random.default_rng())),
        "Equal `rng`s give different draws",
    ),
    "a density 0.1% too large": (
        broken(logpdf=lambda self, t: Gamma.logpdf(self, t) + 0.001),
        "integrates to 1.001",
    ),
    "a survival shifted by 1 ms": (
        broken(logsf=lambda self, t: Gamma.logsf(self, np.subtract(t, 0.001))),
        "Make them one distribution",
    ),
    "log(1 - cdf)": (
        broken(logsf=lambda self, t: np.log(1 - stats.gamma.cdf(t, self.shape, scale=self.scale))),
        "Compute the tail itself",
    ),
    "draws 2% too slow": (
        broken(sample=lambda self, size, rng: 1.02 * Gamma.sample(self, size, rng)),
        "`sample` disagrees",
    ),
    "sorted draws": (
        broken(sample=lambda self, size, rng: np.sort(Gamma.sample(self, size, rng))),
        "must be independent",
    ),
    "a variance for an SD": (
        broken(moments=lambda self: (self.shape * self.scale, self.shape * self.scale**2)),
        "`moments()` gives 0.4 and 0.04",
    ),
    "scalar mathematics": (
        broken(logpdf=lambda self, t: Gamma.logpdf(self, t) + 0 * math.log(self.scale)),
        "With an array for scale",
    ),
    "one value for all trials": (
        broken(sample=lambda self, size, rng: rng.gamma(np.ravel(self.shape)[0], self.scale, size)),
        "`sample` is wrong when shape is an array",
    ),
    "a missing derivative": (WrongGradient(mu=-0.9, sigma=0.4), "gradient in sigma"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_runner_fails_first_for_the_right_reason(name):
    runner, reason = BROKEN[name]
    with pytest.raises(rs.ContractError) as caught:
        rs.check_runner(runner)
    assert reason in str(caught.value).splitlines()[0]
