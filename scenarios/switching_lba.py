"""Recovery of a switching LBA, after Kucharský, Tran, Veldkamp, Raijmakers and Visser (2021).

Each of 1,000 data sets comes from a new person, drawn from the paper's priors, who switches between a
controlled state and guessing. The same priors serve the fit, so the report shows its calibration too.
"""

import numpy as np

import racesim as rs

# The right and the wrong runner's drifts sum to 1. Formulas that name one coefficient share it.
drifts = {
    "controlled": rs.formula(
        lambda match, drift_controlled: np.where(match, drift_controlled, 1 - drift_controlled),
        drift_controlled=0.7,
    ),
    "guessing": rs.formula(
        lambda match, drift_guessing: np.where(match, drift_guessing, 1 - drift_guessing), drift_guessing=0.5
    ),
}
shared = {
    "drift_sd": rs.formula(lambda drift_sd: drift_sd, drift_sd=0.4),
    "t0": rs.formula(lambda t0: t0, t0=0.2),
}
# The values only fill the model's places: the priors replace them all.
model = rs.MarkovSwitching(
    states={name: rs.LBA(drift=drift, threshold=0.4, **shared) for name, drift in drifts.items()},
    stay={"controlled": 0.8, "guessing": 0.8},
    first={"controlled": 0.5},
)
priors = {
    "drift_controlled": rs.Prior.beta(14, 6),
    "drift_guessing": rs.Prior.beta(10, 10),
    "drift_sd": rs.Prior(mean=0.4, sd=0.1),
    "states.controlled.threshold": rs.Prior(mean=0.5, sd=0.1),
    "states.guessing.threshold": rs.Prior(mean=0.25, sd=0.05),
    "t0": rs.Prior.exponential(rate=5),
    "first.controlled": rs.Prior.beta(5, 5),
    "stay.controlled": rs.Prior.beta(8, 2),
    "stay.guessing": rs.Prior.beta(8, 2),
}
bayes = rs.Bayes(model, priors=priors, likelihood="censored")
design = rs.Design(trials=200)

study = rs.Study(
    title="Recovery of a switching LBA",
    generator=bayes.prior_population(design),
    design=design,
    estimators={"bayes": bayes},
    replications=1000,
    seed=1,
    notes="After Kucharský, Tran, Veldkamp, Raijmakers and Visser (2021), doi 10.1007/s42113-021-00115-0.",
)
