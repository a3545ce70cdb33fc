"""The consensus guide's simulation: four ways to estimate SSRT, in 100 cells of 1,000 people each.

Verbruggen et al. (2019), eLife 8, e46323.
"""

from math import exp, inf

import attrs

import racesim as rs


def normal_above(lowest, mean, sd, rng):
    while (value := rng.normal(mean, sd)) <= lowest:
        pass
    return value


@attrs.frozen
class Participant:
    """A new person in each replication, whose go omissions are topped up to the share `omissions`.

    As in the guide's code, the staircase starts `tau` later than the design says.
    """

    tau: float
    omissions: float

    def simulate(self, design, rng):
        go_mu = normal_above(0.3, mean=0.5, sd=0.05, rng=rng)
        stop_mu = normal_above(0.1, mean=0.2, sd=0.02, rng=rng)
        go = rs.ExGaussian(mu=go_mu, sigma=0.05, tau=self.tau)
        too_slow = exp(go.logsf(design.deadline))
        race = rs.Race(
            go=go,
            stop=rs.ExGaussian(mu=stop_mu, sigma=0.02, tau=0.01),
            go_failure=max(self.omissions - too_slow, 0) / (1 - too_slow),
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
