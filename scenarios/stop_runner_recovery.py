"""Which stop runner can be measured? Four of them, each fitted to data that it generated.

Tanis et al. (doi 10.3758/s13428-023-02295-y) describe stopping with an ex-Gaussian, because a diffusing
stop runner with a shift of its own had proved impossible to recover. Here the same 20 people, with the
same go runners and the same mean and SD of SSRT, get each of the four stop runners in turn.
"""

import numpy as np
import pandas as pd

import racesim as rs

PEOPLE, KNOWN_SHIFT = 20, 0.1

design = rs.Design(
    factors={"stimulus": ["left", "right"]},
    trials=800,
    stop_share=0.25,
    ssd=rs.Staircase(start=0.3, step=0.05),
    deadline=2.0,
)
go = rs.Wald(drift=rs.by("match", values={True: 3.2, False: 1.2}), threshold=1.6, t0=0.2)

# Evenly spaced values, paired at random. `normal_share` is the normal's part of the ex-Gaussian's variance.
rng = np.random.default_rng(1)
mean, sd, shift, normal_share = (
    rng.permutation(np.linspace(low, high, PEOPLE))
    for low, high in [(0.22, 0.32), (0.035, 0.095), (0.04, 0.16), (0.2, 0.8)]
)


def wald(t0):
    drift = np.sqrt(mean - t0) / sd
    return {"drift": drift, "threshold": drift * (mean - t0)}


def lognormal(t0):
    variance = np.log1p((sd / (mean - t0)) ** 2)
    return {"mu": np.log(mean - t0) - variance / 2, "sigma": np.sqrt(variance)}


def ex_gaussian():
    tau = sd * np.sqrt(1 - normal_share)
    return {"mu": mean - tau, "sigma": sd * np.sqrt(normal_share), "tau": tau}


def condition(stop, parameters):
    """People with this stop runner, and estimators that know its form."""
    race, people = rs.Race(go=go, stop=stop), pd.DataFrame(parameters).add_prefix("stop.")
    return {"generator": rs.Population(model=race, table=people), "estimators.*.model": race}


known = rs.fixed(KNOWN_SHIFT)
runners = {
    "Wald, free shift": condition(rs.Wald(drift=6, threshold=1, t0=0.1), wald(shift) | {"t0": shift}),
    "Wald, fixed shift": condition(rs.Wald(drift=6, threshold=1, t0=known), wald(KNOWN_SHIFT)),
    "lognormal, fixed shift": condition(rs.LogNormal(mu=-2, sigma=0.4, t0=known), lognormal(KNOWN_SHIFT)),
    "ex-Gaussian": condition(rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05), ex_gaussian()),
}
first = runners["ex-Gaussian"]["generator"]

study = rs.Study(
    title="Recovery of four stop runners",
    notes=(
        "20 people do 800 trials, 200 of them stop trials. Their mean SSRT runs from 0.22 to 0.32 s and its "
        "SD from 0.035 to 0.095 s. A free shift runs from 0.04 to 0.16 s; a fixed one is 0.1 s, and the fit "
        "knows it. Maximum likelihood shows what the data say without the help of priors."
    ),
    generator=first,
    design=design,
    estimators={
        "bayes": rs.Bayes(first, likelihood="censored"),
        "maximum likelihood": rs.MaximumLikelihood(first, likelihood="censored"),
    },
    sweep=rs.grid({"stop runner": runners}),
    replications=10,
    seed=1,
)
