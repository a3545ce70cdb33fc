"""Hierarchical against individual fits of 18 people in the design of Tanis et al.

`racesim run rdex_hierarchical` scores them over whole samples. `python rdex_hierarchical.py FOLDER` does
the paper's analysis of one sample: its contrasts, and its Figures 4, 5 and 8.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import racesim as rs

recovery = rs.load_study("rdex_recovery")
model = recovery.generator.model


def easy_minus_hard(cell="", sign=1):
    """Weights for the effect of difficulty on matching minus mismatching drift."""
    signs = {("easy", True): 1, ("easy", False): -1, ("hard", True): -1, ("hard", False): 1}
    return {f"go.drift[{cell}difficulty={d},match={m}]": sign * own for (d, m), own in signs.items()}


def uncued_minus_cued(cell="", sign=1):
    """Weights for the effect of the cue on thresholds."""
    pairs = [(cue, response) for cue in ("blue", "orange") for response in ("blue", "orange")]
    return {
        f"go.threshold[{cell}cue={c},accumulator={r}]": sign * (-0.5 if c == r else 0.5) for c, r in pairs
    }


contrasts = {}
for effect in (easy_minus_hard, uncued_minus_cued):
    blockwise, trialwise = "block_type=blockwise,", "block_type=trialwise,"
    contrasts |= {
        effect.__name__: rs.Contrast(effect()),
        f"{effect.__name__}[block_type=blockwise]": rs.Contrast(effect(blockwise)),
        f"{effect.__name__}[block_type=trialwise]": rs.Contrast(effect(trialwise)),
        f"{effect.__name__}_interaction": rs.Contrast(effect(trialwise) | effect(blockwise, sign=-1)),
    }

estimators = {
    "hierarchical": rs.HierarchicalBayes(model, likelihood="censored", derived=contrasts),
    "independent cells": rs.HierarchicalBayes(
        model, likelihood="censored", derived=contrasts, correlated=False
    ),
    "individual": rs.Bayes(model, likelihood="censored", derived=contrasts),
}

study = rs.Study(
    title="Hierarchical and individual fits of the racing-diffusion ex-Gaussian model",
    notes=(
        "The design, model and 18 people of rdex_recovery. The people are the same in every replication, so "
        "the averages over them have true values, and the population's parameters have none. Each "
        "person's thresholds rise and fall together, as do their drifts. The default hierarchy allows for "
        "that. The paper's has independent cells, which biases its thresholds, drifts and t0. The true stop "
        "parameters are posterior means under the priors of the individual fits, which favours those fits."
    ),
    generator=recovery.generator,
    design=recovery.design,
    estimators=estimators,
    replications=10,
    seed=1,
)


def analyse_one_sample(folder, repeats=9):
    folder.mkdir(parents=True)
    sample = study.generator.simulate(study.design, np.random.default_rng(study.seed))
    together, alone = estimators["hierarchical"], estimators["individual"]
    fits = [together.fit(sample.trials, seed) for seed in range(repeats)]

    names = [f"{kind}({name})" for name in contrasts for kind in ("average", "population")]
    table = fits[0].population.table().loc[names, ["median", "lower", "upper"]]
    table.assign(truth=pd.Series(together.sample_truths(sample))).to_csv(folder / "contrasts.csv")

    check = rs.posterior_predictive(rs.Fitted(together, sample.trials, fits[0]))
    rs.plot_predictive_cdfs(check, by=["stimulus", "cue"]).savefig(folder / "figure4.png")
    rs.plot_predictive_inhibition(check).savefig(folder / "figure5.png")

    # Individual fits go wrong along the ridge of t0 and the thresholds. This person's goes furthest.
    def miss(person):
        return abs(alone.fit(person.trials, 0).estimates["go.t0"].value - person.truth.values["go.t0"])

    worst = max(sample.people, key=lambda who: miss(sample.people[who]))
    rows = {
        "individual": [alone.fit(sample.people[worst].trials, seed) for seed in range(repeats)],
        "hierarchical": [fit.people[worst] for fit in fits],
    }
    shown = [
        next(name for name in rows["individual"][0].draws if part in name)
        for part in ("thresh", "drift", "t0")
    ]
    rs.plot_repeated_fits(rows, shown).savefig(folder / "figure8.png")

    agreement = pd.concat(
        {who or "population": rs.fit_agreement(fits, who) for who in [None, *sample.people]}
    )
    agreement.to_csv(folder / "agreement.csv")
    print(table.round(3), f"\nStatus of the {repeats} fits: {[fit.population.status for fit in fits]}")
    print(f"Their means span at most {agreement['range'].max():.2f} SD; R-hat {agreement['rhat'].max():.3f}.")
    print(
        f"Participant {worst}:", {name: round(sample.people[worst].truth.values[name], 3) for name in shown}
    )


if __name__ == "__main__":
    analyse_one_sample(Path(sys.argv[1] if len(sys.argv) > 1 else "rdex_hierarchical"))
