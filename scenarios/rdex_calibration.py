"""Simulation-based calibration of rs.Bayes, for RDEX and for BEESTS: 1,000 data sets each.

Each data set comes from a new person, drawn from the default priors. If simulator, likelihood and sampler
are all right, each truth's rank among the posterior draws is uniform, and so is the log-likelihood's.
"""

import racesim as rs

design = rs.Design(
    factors={"stimulus": ["left", "right"]},
    trials=400,
    stop_share=0.25,
    ssd=rs.Staircase(start=0.2, step=0.05),
    deadline=3.0,
)

# The values only fill the models' places: the priors replace them all.
each = rs.by("match", values=1.0)
GO_RUNNERS = {
    "RDEX": rs.Wald(drift=each, threshold=1.5, t0=0.2),
    "BEESTS": rs.ExGaussian(mu=each, sigma=each, tau=each, lower=0.0),
}
stop = rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05)

models = {}
for name, go in GO_RUNNERS.items():
    race = rs.Race(go=go, stop=stop, trigger_failure=0.05, go_failure=0.01)
    # These people make no anticipations, so the likelihood must have none either.
    bayes = rs.Bayes(race, likelihood="censored")
    models[name] = {"generator": bayes.prior_population(design), "estimators.bayes": bayes}

study = rs.Study(
    title="Calibration of the Bayesian stop-signal fits",
    generator=models["RDEX"]["generator"],
    design=design,
    estimators={"bayes": models["RDEX"]["estimators.bayes"]},
    sweep=rs.grid({"model": models}),
    replications=1000,
    seed=1,
)
