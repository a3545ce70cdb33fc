import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs


class Conjugate:
    """Lognormal RTs with a known sigma and a normal prior on each cell's mu: all is known in closed form."""

    sigma, mean, sd, cells = 0.4, -0.7, 0.5, "abcdef"

    def __init__(self):
        rng = np.random.default_rng(1)
        self.logs = rng.normal(-0.9, self.sigma, (len(self.cells), 12))
        self.trials = pd.DataFrame({"cell": np.repeat(list(self.cells), 12), "rt": np.exp(self.logs.ravel())})
        go = rs.LogNormal(mu=rs.by("cell", values=0.0), sigma=rs.fixed(self.sigma))
        prior = rs.Prior(mean=self.mean, sd=self.sd)
        self.estimator = rs.Bayes(rs.Race(go=go), priors={"go.mu": prior}, likelihood="paper")
        self.posterior = self.estimator.posterior(self.trials)

    def updated(self, total, count):
        variance = 1 / (self.sd**-2 + count / self.sigma**2)
        return variance * (self.mean / self.sd**2 + total / self.sigma**2), variance

    def exact_fit(self, rng, draws=500):
        means, variance = self.updated(self.logs.sum(axis=1), 12)
        each = [rng.normal(mean, np.sqrt(variance), (4, draws)) for mean in means]
        return rs.Fit(draws={f"go.mu[cell={cell}]": own for cell, own in zip(self.cells, each, strict=True)})

    def deviance(self, mean, variance):
        sd = np.sqrt(variance + self.sigma**2)
        return -2 * (stats.norm.logpdf(self.logs, mean, sd) - self.logs).sum()

    @property
    def exact(self):
        mean, variance = self.updated(self.logs.sum(axis=1, keepdims=True), 12)
        penalty = ((self.logs - mean) ** 2 * variance + variance**2 / 2) / self.sigma**4
        joint = stats.multivariate_normal(np.full(12, self.mean), self.sd**2 + self.sigma**2 * np.eye(12))
        return {
            "dic": self.deviance(mean, 0) + 2 * self.logs.size * variance / self.sigma**2,
            "waic": self.deviance(mean, variance) + 2 * penalty.sum(),
            "loo": self.deviance(*self.updated(self.logs.sum(axis=1, keepdims=True) - self.logs, 11)),
            "log_marginal_likelihood": joint.logpdf(self.logs).sum() - self.logs.sum(),
        }


@pytest.fixture(scope="session")
def conjugate():
    return Conjugate()
