"""The recommended HMM beside the three of Archambeau, Couto and Van Maanen (2023), on nine kinds of data.

Every estimator keeps its settings throughout, and chooses among 1 to 4 states. Each replication is a person.
The two runners show how to add a distribution of one's own.
"""

import numpy as np
from scipy import stats

import racesim as rs


@rs.model
class ShiftedGamma(rs.Runner):
    """A gamma distribution after a shift, by its mean, SD and skew."""

    mean: float = rs.parameter(rs.POSITIVE)
    sd: float = rs.parameter(rs.POSITIVE)
    skew: float = rs.parameter(rs.POSITIVE)

    def arguments(self):
        return 4 / self.skew**2, self.mean - 2 * self.sd / self.skew, self.sd * self.skew / 2

    def sample(self, size, rng):
        return stats.gamma.rvs(*self.arguments(), size=size, random_state=rng)

    def logpdf(self, t):
        return stats.gamma.logpdf(t, *self.arguments())

    def logsf(self, t):
        return stats.gamma.logsf(t, *self.arguments())


@rs.model
class WithOutliers(rs.Runner):
    """The `usual` runner, but a `share` of the times lie anywhere from 2 to 5 s."""

    usual: rs.Runner
    share: float = rs.parameter(rs.SHARE)

    def sample(self, size, rng):
        return np.where(rng.random(size) < self.share, rng.uniform(2, 5, size), self.usual.sample(size, rng))

    def logpdf(self, t):
        return self.mixed(self.usual.logpdf(t), stats.uniform.logpdf(t, 2, 3))

    def logsf(self, t):
        return self.mixed(self.usual.logsf(t), stats.uniform.logsf(t, 2, 3))

    def mixed(self, usual, outlying):
        return np.logaddexp(np.log1p(-self.share) + usual, np.log(self.share) + outlying)


def ex_gaussian(mean, sd, skew):
    tau = sd * (skew / 2) ** (1 / 3)
    return rs.ExGaussian(mu=mean - tau, sigma=(sd**2 - tau**2) ** 0.5, tau=tau)


def with_outliers(**moments):
    return WithOutliers(usual=rs.ShiftedWald(**moments), share=0.01)


def strategies(family):
    return {
        "fast": rs.Choice(rt=family(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7),
        "slow": rs.Choice(rt=family(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9),
    }


usual = strategies(rs.ShiftedWald)
guess = rs.Choice(rt=rs.ShiftedWald(mean=0.3, sd=0.07, skew=1.25), accuracy=0.5)
diffusions = {
    "speed": rs.DDM(drift=0.081, boundary=0.081, t0=0.596, noise=0.1),
    "accuracy": rs.DDM(drift=0.081, boundary=0.203, t0=0.83, noise=0.1),
}

study = rs.Study(
    title="Hidden strategies: four estimators",
    generator=rs.MarkovSwitching(states=usual, stay=0.8),
    design=rs.Design(trials=500),
    estimators={
        "hmm": rs.HMM(),
        "binned": rs.BinnedHMM(states=(1, 2, 3, 4), bins=20, binning="paper"),
        "ordinal": rs.OrdinalHMM(states=(1, 2, 3, 4), bins=20, binning="paper"),
        "gaussian": rs.GaussianHMM(states=(1, 2, 3, 4)),
    },
    sweep=rs.one_at_a_time(
        {
            "true states": {
                "one state": {"generator.states": {"fast": usual["fast"]}},
                "Simulation 2": {"generator.states": {"guess": guess, **usual}, "design.trials": 750},
            },
            "distribution": {
                "Simulation 3": {"generator.states": diffusions},
                "1% outliers": {"generator.states": strategies(with_outliers)},
                "ex-Gaussian": {"generator.states": strategies(ex_gaussian)},
                "gamma": {"generator.states": strategies(ShiftedGamma)},
            },
            "less information": {
                "100 trials": {"design.trials": 100},
                "difference 0.15 s": {"generator.states.slow.rt.mean": 0.75},
            },
        }
    ),
    replications=100,
    seed=1,
    notes="""The baseline and Simulations 2 and 3 are those of Archambeau, Couto and Van Maanen (2023), doi
10.3758/s13428-022-01837-0. The ex-Gaussian and gamma states have the baseline's means, SDs and skews.
Outliers lie anywhere from 2 to 5 s.

Accuracy is that of the model which an estimator chose, so a wrong number of states costs much of it. The
scenarios strategy_sim1 to strategy_sim3 tell the paper's estimators the true number instead.""",
)
