"""Parameter recovery of the racing-diffusion ex-Gaussian stop-signal model: 18 people, 200 data sets each.

The design and the 22 parameters are those of Tanis et al., "A hybrid approach to dynamic cognitive
psychometrics" (doi 10.3758/s13428-023-02295-y). Their 18 true parameter vectors are not available.
"""

import io

import numpy as np
import pandas as pd

import racesim as rs

COLOURS = ["blue", "orange"]

design = rs.Design(
    factors={
        "block_type": rs.Factor(["blockwise", "trialwise"], per="block"),
        "cue": COLOURS,
        "difficulty": ["easy", "hard"],
        "stimulus": rs.Factor(COLOURS, given="cue", shares={"blue": [0.7, 0.3], "orange": [0.3, 0.7]}),
    },
    trials=960,
    blocks=16,
    stop_share=0.25,
    ssd=rs.Staircase(start=0.2, step=0.05),
    deadline=2.0,
)


# The paper's group means: thresholds of 1.69 cued and 1.92 uncued, and matching minus mismatching drifts
# of 2.4 easy and 1.37 hard, with both effects larger where the cue changes from trial to trial.
# It does not report the mean of the two drifts. The 2.2 is ours.
def threshold(block_type, cue, accumulator):
    gap = {"blockwise": 0.12, "trialwise": 0.33}[block_type]
    return 1.805 + (-gap if accumulator == cue else gap) / 2


def drift(block_type, difficulty, match):
    effect = {"blockwise": 0.91, "trialwise": 1.15}[block_type]
    advantage = 1.885 + (effect if difficulty == "easy" else -effect) / 2
    return 2.2 + (advantage if match else -advantage) / 2


model = rs.Race(
    go=rs.Wald(
        drift=rs.by("block_type", "difficulty", "match", values=drift),
        threshold=rs.by("block_type", "cue", "accumulator", values=threshold),
        t0=0.2,
    ),
    stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05, lower=0.05),
    trigger_failure=0.05,
    go_failure=0.01,
)

# Posterior means of 18 real people in a two-choice stop-signal task (Strickland's "flashing dots" data,
# github.com/lukestrickland/ARI), as validation/rdex_truths.py derives them.
FITTED = """
 go.t0  stop.mu  stop.sigma  stop.tau  trigger_failure  go_failure
0.2746   0.1830      0.0252    0.0367           0.0223      0.0022
0.2218   0.2315      0.0570    0.0463           0.0362      0.0022
0.1801   0.2080      0.0245    0.0283           0.0504      0.0066
0.0395   0.1211      0.0722    0.0450           0.0231      0.0011
0.0603   0.1694      0.0831    0.0965           0.0286      0.0028
0.1594   0.2009      0.0338    0.0435           0.0731      0.0087
0.2686   0.2154      0.0394    0.0586           0.0274      0.0010
0.2144   0.1685      0.0781    0.0696           0.0355      0.0010
0.1214   0.2216      0.0168    0.0162           0.0369      0.0023
0.2337   0.1946      0.0307    0.0367           0.0178      0.0024
0.2368   0.2036      0.0945    0.0686           0.0263      0.0010
0.1588   0.2109      0.0499    0.0457           0.0533      0.0010
0.2010   0.1167      0.0660    0.0580           0.3022      0.0012
0.1069   0.2043      0.0322    0.0462           0.0157      0.0064
0.2266   0.1892      0.0665    0.0737           0.0662      0.0010
0.0551   0.1862      0.0203    0.0218           0.0082      0.0012
0.0390   0.1333      0.0442    0.0366           0.0354      0.0018
0.0530   0.1753      0.0243    0.0195           0.0202      0.0010
"""
people = pd.read_csv(io.StringIO(FITTED), sep=r"\s+")

# Each person has the group's thresholds times one number, and its drifts times another. Both numbers have
# an SD of 15%, which is less than the real people's fits show.
scales = np.random.default_rng(1).standard_normal((2, len(people)))
caution, speed = 1 + 0.15 * (scales - scales.mean(axis=1, keepdims=True)) / scales.std(axis=1, keepdims=True)
for name, value in model.parameters(design).items():
    if name.startswith(("go.threshold", "go.drift")):
        people[name] = value * (caution if name.startswith("go.threshold") else speed)

study = rs.Study(
    title="Recovery of the racing-diffusion ex-Gaussian model",
    notes=(
        "The design and model of Tanis et al. Non-decision times, stop parameters and failure rates are "
        "fits to 18 real people; thresholds and drifts lie around the paper's group means. The paper reports "
        "correlations of the mean estimate from 0.85 to 1.00, and coverage from 0.85 to 0.98."
    ),
    generator=rs.Population(model=model, table=people),
    design=design,
    estimators={"bayes": rs.Bayes(model, likelihood="censored")},
    replications=200,
    seed=1,
)
