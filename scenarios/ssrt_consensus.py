"""The consensus guide's simulation: four ways to estimate SSRT, in 100 cells of 1,000 people each.

Verbruggen et al. (2019), eLife 8, e46323.
"""

from math import inf

import attrs
import numpy as np

import racesim as rs


def normal_above(lowest, mean, sd, rng):
    while (value := rng.normal(mean, sd)) <= lowest:
        pass
    return value


@rs.model
class ToppedUp(rs.ExGaussian):
    """A go runner that misses the deadline on as many further trials as make up the share `omissions`.

    The guide fixes their number. Leaving it to chance, with `go_failure`, adds 2 ms to the adjusted method.
    """

    omissions: float = 0.0
    deadline: float = inf

    def sample(self, size, rng):
        times = super().sample(size, rng)
        in_time = np.flatnonzero(times <= self.deadline)
        further = max(round(self.omissions * size) - (size - len(in_time)), 0)
        times[rng.choice(in_time, further, replace=False)] = 2 * self.deadline
        return times


@attrs.frozen
class Participant:
    """A new person in each replication.

    As in the guide's code, the staircase starts `tau` later than the design says.
    """

    tau: float
    omissions: float

    def simulate(self, design, rng):
        go_mu = normal_above(0.3, mean=0.5, sd=0.05, rng=rng)
        stop_mu = normal_above(0.1, mean=0.2, sd=0.02, rng=rng)
        race = rs.Race(
            go=ToppedUp(
                mu=go_mu, sigma=0.05, tau=self.tau, omissions=self.omissions, deadline=design.deadline
            ),
            stop=rs.ExGaussian(mu=stop_mu, sigma=0.02, tau=0.01),
        )
        later = rs.with_changes(design, {"ssd.start": design.ssd.start + self.tau})
        return race.simulate(later, rng)


# The guide leaves out whoever's failed stops are slower than their go responses.
race_check = {"exclude": "slow_failed_stops"}
as_in_guide = {"quantile": "type6", **race_check}

study = rs.Study(
    title="The consensus guide's simulation",
    notes=(
        "People whose failed stops are slower than their go responses are excluded, as in the guide, and are "
        "counted as failures. As in the guide's code, each staircase starts at 0.3 s plus the go runner's "
        "tau, quantiles are R's type 6, and the method that adjusts p(respond) also replaces omissions."
    ),
    generator=Participant(tau=0.05, omissions=0.0),
    design=rs.Design(
        trials=200, stop_share=0.25, ssd=rs.Staircase(start=0.3, step=0.05, lower=-inf), deadline=1.5
    ),
    estimators={
        "replace omissions": rs.IntegrationSSRT(omissions="replace", **as_in_guide),
        "drop omissions": rs.IntegrationSSRT(omissions="drop", **as_in_guide),
        "adjust p(respond)": rs.IntegrationSSRT(omissions="adjust", **as_in_guide),
        "mean": rs.MeanSSRT(**race_check),
    },
    sweep=rs.grid(
        {
            "design.trials": [100, 200, 400, 800],
            "generator.tau": [0.001, 0.05, 0.1, 0.15, 0.2],
            "generator.omissions": [0.0, 0.05, 0.1, 0.15, 0.2],
        }
    ),
    replications=1000,
    seed=1,
)
