"""What does a hierarchical HMM gain on short sessions, with item effects, and with a covariate?

Thirty people do 100 trials each at the baseline of Simulation 1 of Archambeau, Couto and Van Maanen (2023),
and differ in their overall pace with an SD of 15%. Each replication is a new sample.
"""

import numpy as np
from scipy import stats

import racesim as rs

ITEMS = 50
states = {
    "fast": rs.Choice(rt=rs.ShiftedWald(mean=0.6, sd=0.10, skew=1.50), accuracy=0.7),
    "slow": rs.Choice(rt=rs.ShiftedWald(mean=0.9, sd=0.15, skew=1.75), accuracy=0.9),
}
item_effects = stats.norm.ppf((np.arange(ITEMS) + 0.5) / ITEMS, scale=0.15)

study = rs.Study(
    title="Hidden strategies: pooling people and items",
    generator=rs.Population(
        model=rs.MarkovSwitching(states=states, stay=0.8),
        people=30,
        parameters={"time_scale": stats.lognorm(0.15)},
        redraw=True,
    ),
    design=rs.Design(
        trials=100, factors={"item": range(1, ITEMS + 1)}, covariates={"payoff": stats.uniform(-1, 2)}
    ),
    estimators={
        "separate": rs.HMM(states=2),
        "pooled": rs.HierarchicalHMM(items=None),
        "pooled, items, payoff": rs.HierarchicalHMM(covariates="payoff"),
    },
    sweep=rs.grid(
        {
            "data": {
                "pace differs": {},
                "items differ too": {"generator.model.item_effects": item_effects},
                "payoff matters too": {"generator.model.covariates": {"payoff": {"slow": 1.5}}},
            }
        }
    ),
    replications=20,
    seed=1,
    notes="""All estimators are told that there are two states. Where items differ, each of 50 stretches
everybody's RTs, with an SD of 15%. Where the payoff matters, each unit adds 1.5 to the log odds
of a slow trial.""",
)
