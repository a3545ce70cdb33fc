"""Model recovery: can one person's trials reveal trigger failures, or the kind of go runner?

Each of three stop-signal models generates data, all three are fitted to every data set, and each
criterion picks one. The report draws the confusion matrices. PSIS-LOO joins in where ArviZ is installed.
"""

import racesim as rs

design = rs.Design(
    factors={"stimulus": ["left", "right"]},
    trials=600,
    stop_share=0.25,
    ssd=rs.Staircase(start=0.3, step=0.05),
    deadline=2.0,
)

stop = rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05)
diffusion = rs.Wald(drift=rs.by("match", values={True: 3.2, False: 1.2}), threshold=1.6, t0=0.2)
# These runners give nearly the same accuracy and RT percentiles as the diffusing ones.
lognormal = rs.LogNormal(
    mu=rs.by("match", values={True: -0.79, False: 0.05}),
    sigma=rs.by("match", values={True: 0.42, False: 0.65}),
    t0=0.2,
)

models = {
    "no failures": rs.Race(go=diffusion, stop=stop, go_failure=0.01),
    "trigger failures": rs.Race(go=diffusion, stop=stop, go_failure=0.01, trigger_failure=0.15),
    "lognormal go": rs.Race(go=lognormal, stop=stop, go_failure=0.01),
}

study = rs.Study(
    title="Model recovery in the stop-signal task",
    notes=(
        "One person does 600 trials, 150 of them stop trials. The models are racing diffusion with an "
        "ex-Gaussian stop runner, the same with 15% trigger failures, and lognormal go runners without "
        "trigger failures. The marginal likelihoods are under the default priors."
    ),
    generator=models["no failures"],
    design=design,
    estimators={
        name: rs.WithCriteria(rs.Bayes(model, likelihood="censored")) for name, model in models.items()
    },
    sweep=rs.grid({"generator": models}),
    replications=50,
    seed=1,
)
