"""The bias of the mean and integration methods for SSRT, under skewed go RTs and trigger failures."""

import racesim as rs

race = rs.Race(
    go=rs.ExGaussian(mu=0.5, sigma=0.05, tau=0.05),
    stop=rs.ExGaussian(mu=0.2, sigma=0.02, tau=0.01),
    trigger_failure=0.0,
)

study = rs.Study(
    title="Bias of the non-parametric SSRT",
    notes=(
        "Each person has 150 go and 50 stop trials, no deadline, and an SSRT of 0.21 s. The staircase "
        "starts at 0.3 s. With the longer go tau that is early, which adds to the mean method's bias."
    ),
    generator=race,
    design=rs.Design(trials=200, stop_share=0.25, ssd=rs.Staircase(start=0.3, step=0.05)),
    estimators={"mean": rs.MeanSSRT(), "integration": rs.IntegrationSSRT()},
    sweep=rs.grid({"generator.go.tau": [0.05, 0.2], "generator.trigger_failure": [0.0, 0.1, 0.2]}),
    replications=10_000,
    seed=1,
)
