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
0.2755   0.1832      0.0253    0.0365           0.0219      0.0023
0.2236   0.2315      0.0572    0.0463           0.0359      0.0022
0.1851   0.2080      0.0242    0.0287           0.0500      0.0067
0.0401   0.1206      0.0724    0.0455           0.0228      0.0011
0.0623   0.1692      0.0833    0.0967           0.0287      0.0028
0.1680   0.2001      0.0342    0.0444           0.0724      0.0085
0.2692   0.2153      0.0396    0.0585           0.0280      0.0010
0.2187   0.1679      0.0787    0.0697           0.0361      0.0010
0.1300   0.2216      0.0169    0.0162           0.0371      0.0022
0.2348   0.1948      0.0309    0.0366           0.0178      0.0024
0.2373   0.2040      0.0951    0.0679           0.0268      0.0010
0.1611   0.2108      0.0505    0.0452           0.0540      0.0010
0.2015   0.1172      0.0659    0.0563           0.3043      0.0013
0.1101   0.2041      0.0318    0.0466           0.0159      0.0064
0.2274   0.1881      0.0679    0.0742           0.0655      0.0010
0.0578   0.1861      0.0202    0.0218           0.0080      0.0011
0.0404   0.1331      0.0447    0.0362           0.0355      0.0018
0.0558   0.1754      0.0242    0.0194           0.0202      0.0010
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
