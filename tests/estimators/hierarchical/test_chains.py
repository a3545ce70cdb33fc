"""With lognormal RTs of known spread this is the normal one-way model, whose posterior is an integral."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import racesim as rs

PEOPLE, NOISE = 6, 0.5
RACE = rs.Race(go=rs.LogNormal(mu=0.0, sigma=rs.fixed(NOISE)), responses=1)


def one_way(counts, spread):
    rng = np.random.default_rng(1)
    participant = np.repeat(np.arange(PEOPLE), counts)
    logs = rng.normal(0.3, spread, PEOPLE)[participant] + rng.normal(0, NOISE, len(participant))
    return pd.DataFrame({"participant": participant, "rt": np.exp(logs)})


def exact_moments(trials, lower):
    """Of the location, the scale and the first person, on a grid with the people integrated out."""
    logs = np.log(trials["rt"]).groupby(trials["participant"])
    means, variances = logs.mean().to_numpy(), NOISE**2 / logs.size().to_numpy()
    root = np.linspace(0, 2, 401)[1:, None, None]
    scale, location = root**2, np.linspace(max(lower, -3), 3, 1201)[:, None]
    location = (location[1:] + location[:-1]) / 2
    sd = (1 / variances + scale**-2) ** -0.5
    mean = sd**2 * (means / variances + location / scale**2)
    each = stats.norm.logpdf(means, location, np.sqrt(variances + scale**2))
    each += stats.norm.logsf(lower, mean, sd) - stats.norm.logsf(lower, location, scale)
    weights = np.exp(each.sum(axis=2, keepdims=True) - 0.5 * location**2 - scale) * root
    z = np.maximum((lower - mean) / sd, -30)
    hazard = np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z))
    first = ((mean + sd * hazard)[..., :1], (sd**2 * (1 + z * hazard - hazard**2))[..., :1])
    for value, variance in [(location, 0), (scale, 0), first]:
        centre = (weights * value).sum() / weights.sum()
        yield centre, np.sqrt((weights * ((value - centre) ** 2 + variance)).sum() / weights.sum())


@pytest.mark.parametrize(
    ("counts", "spread", "lower", "sampler"),
    [
        (5, 0.0, -np.inf, None),
        (2000, 0.0, -np.inf, None),
        (500, 0.6, -np.inf, None),
        ([3, 10, 30, 100, 300, 1000], 0.2, 0.2, None),
        ([3, 10, 30, 30, 100, 100], 0.2, 0.2, rs.DEMCMC(chains=60, thin=2)),
    ],
)
def test_the_posterior_is_the_exact_one(counts, spread, lower, sampler):
    trials, priors = one_way(counts, spread), {"go.mu": rs.Prior(mean=0, sd=1, lower=lower)}
    estimator = rs.HierarchicalBayes(
        RACE, likelihood="paper", priors=priors, ess=2500, rhat=1.05, sampler=sampler, threads=1
    )
    fit = estimator.fit(trials, 1)
    assert fit.population.status == "ok"
    found = [
        *(fit.population.estimates[f"{kind}(go.mu)"] for kind in ("location", "scale")),
        fit.people[0].estimates["go.mu"],
    ]
    for estimate, (mean, sd) in zip(found, exact_moments(trials, lower), strict=True):
        assert abs(estimate.value - mean) < 0.08 * sd
        assert estimate.sd == pytest.approx(sd, rel=0.1)


def test_threads_do_not_change_the_draws(race, trials):
    one, two = (rs.HierarchicalBayes(race, threads=count, budget=1).fit(trials, 1) for count in (1, 2))
    assert np.array_equal(one.people[3].draws["ssrt"], two.people[3].draws["ssrt"])
    assert one.population.status.startswith("not converged") and one.people[3].status == one.population.status


def test_long_runs_are_thinned():
    estimator = rs.HierarchicalBayes(
        RACE, likelihood="paper", ess=10, rhat=1 + 1e-9, budget=60_000, threads=1
    )
    fit = estimator.fit(one_way(5, 0.1), 1)
    assert fit.population.gradients > 20_000
    assert 100 <= fit.people[0].draws["go.mu"].shape[1] <= 260
