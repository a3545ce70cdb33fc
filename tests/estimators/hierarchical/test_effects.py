"""With lognormal RTs of known spread, shared effects make a linear mixed model."""

import itertools

import numpy as np
import pandas as pd
import pytest

import racesim as rs

PEOPLE, TRIALS, NOISE, SCALE_MEAN = 6, 10, 0.5, 0.2
CELLS = pd.DataFrame(itertools.product([1, 2, 3], ["x", "y"]), columns=["a", "b"])
RACE = rs.Race(go=rs.LogNormal(mu=rs.by("a", "b", values=0.0), sigma=rs.fixed(NOISE)), responses=1)
SAME_A, SAME_B = (np.equal.outer(*[CELLS[name].to_numpy()] * 2) for name in "ab")
# The correlations between cells of a level, and of effects that sum to 0 over a factor's levels.
PATTERNS = {
    "shared(go.mu)": np.ones((6, 6)),
    "shared(go.mu | a)": np.where(SAME_A, 1, -0.5),
    "shared(go.mu | b)": np.where(SAME_B, 1, -1),
} | {f"scale(go.mu[a={a},b={b}])": np.diag(np.arange(6) == at) for at, a, b in CELLS.itertuples()}


@pytest.fixture(scope="module")
def trials():
    rng = np.random.default_rng(1)
    covariance = 0.09 * PATTERNS["shared(go.mu)"] + 0.04 * PATTERNS["shared(go.mu | a)"]
    means = np.repeat(rng.multivariate_normal(np.zeros(6), covariance, PEOPLE), TRIALS)
    rows = pd.DataFrame({"participant": range(PEOPLE)}).merge(CELLS, how="cross")
    return rows.loc[rows.index.repeat(TRIALS)].assign(rt=rng.lognormal(means, NOISE)).reset_index(drop=True)


def exact_moments(trials):
    """Of the scales, by weighting draws from their prior, with the people and locations integrated out."""
    means = np.log(trials["rt"]).to_numpy().reshape(PEOPLE, 6, TRIALS).mean(axis=2)
    scales = np.random.default_rng(1).exponential(SCALE_MEAN, (250_000, len(PATTERNS)))
    within = np.tensordot(scales**2, np.array([*PATTERNS.values()]), 1) + NOISE**2 / TRIALS * np.eye(6)

    def deviance(covariance, scatter, count):
        return count * np.linalg.slogdet(covariance)[1] + (np.linalg.inv(covariance) * scatter).sum(
            axis=(1, 2)
        )

    total = deviance(within, (PEOPLE - 1) * np.cov(means.T), PEOPLE - 1)
    total += deviance(within / PEOPLE + np.eye(6), np.outer(*[means.mean(axis=0)] * 2), 1)
    weights = np.exp(-0.5 * (total - total.min()))
    assert weights.sum() ** 2 / (weights**2).sum() > 2000
    centres = np.average(scales, 0, weights)
    return zip(PATTERNS, centres, np.sqrt(np.average((scales - centres) ** 2, 0, weights)), strict=True)


def estimator(**options):
    priors = {"go.mu": rs.Prior(mean=0, sd=1)}
    return rs.HierarchicalBayes(
        RACE, likelihood="paper", priors=priors, scales={"go.mu": SCALE_MEAN}, threads=1, **options
    )


def test_the_posterior_is_that_of_the_mixed_model(trials):
    found = estimator(ess=3000).fit(trials, 1).population.estimates
    for name, mean, sd in exact_moments(trials):
        assert abs(found[name].value - mean) < 0.08 * sd
        assert found[name].sd == pytest.approx(sd, rel=0.1)


def test_a_person_borrows_from_their_other_cells_unless_cells_are_independent(trials):
    is_odd = trials["participant"] == 0
    trials = trials.assign(rt=trials["rt"] * np.where(is_odd, np.exp(1.5), 1))
    trials = trials[~(is_odd & (trials["a"] == 1) & (trials["b"] == "x"))]
    together, apart = (estimator(correlated=own, ess=100).fit(trials, 1) for own in (True, False))
    assert together.people[0].estimates["go.mu[a=1,b=x]"].lower > 0.5
    assert abs(apart.people[0].estimates["go.mu[a=1,b=x]"].value) < 0.5
    assert not [name for name in apart.population.estimates if name.startswith("shared")]
