"""People who drift and lapse, measured by the integration method, the paper's model and the default `rdex`.

With mild drift, go RTs have about the autocorrelation of the median person in two public data sets. The
lapses are uniform guesses, which is not the form that the default assumes.
"""

import racesim as rs

race = rs.Race(
    go=rs.Wald(drift=rs.by("match", values={True: 3.8, False: 1.0}), threshold=1.6, t0=0.2),
    stop=rs.ExGaussian(mu=0.18, sigma=0.03, tau=0.04, lower=0.05),
    trigger_failure=0.05,
)

study = rs.Study(
    title="Stop-signal fits of people who drift and lapse",
    generator=race,
    design=rs.Design(
        factors={"stimulus": ["left", "right"]}, trials=900, stop_share=0.25, ssd=rs.Staircase()
    ),
    estimators={
        "integration": rs.IntegrationSSRT(),
        "paper": rs.rdex(wandering=False, likelihood="paper"),
        "default": rs.rdex(),
    },
    sweep=rs.grid(
        {
            "drift": {
                "none": {},
                "mild": {"generator.wandering": rs.Wandering("threshold", sd=0.16, persistence=0.97)},
                "medium": {"generator.wandering": rs.Wandering("threshold", sd=0.24, persistence=0.98)},
            },
            "lapses": {
                "none": {},
                "2%": {"generator.slow_outliers": rs.Outliers(share=0.02, low=1.1, high=2.2)},
            },
        }
    ),
    replications=50,
    seed=1,
)
