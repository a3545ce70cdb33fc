import numpy as np
import pytest
from scipy import stats

import racesim as rs
from racesim.estimators.hierarchical.chains import GradientChains
from racesim.estimators.hierarchical.evolution import EvolvingChains
from racesim.estimators.hierarchical.posterior import SamplePosterior, State
from racesim.estimators.hierarchical.sample import Sample

PRIORS = {
    "go.t0": rs.Prior(mean=0.2, sd=0.1, lower=0.1, upper=0.3),
    "go.threshold": rs.Prior.between(0.8, 3, scale="log"),
}


@pytest.fixture
def posterior(race, trials):
    estimator = rs.HierarchicalBayes(
        race, priors=PRIORS, groups={"go.t0": "group"}, covariates={"stop.tau": "age"}
    )
    sample = Sample.of(estimator, trials[trials.participant <= 3])
    targets = estimator.targets(sample.first.likelihood.layout, estimator.between(sample.trials))
    return SamplePosterior(list(sample.posteriors.values()), targets.population)


def jacobian(function, point, step=1e-6):
    return np.array(
        [function(point + move) - function(point - move) for move in step * np.eye(len(point))]
    ) / (2 * step)


def test_the_gradient_is_that_of_the_density(posterior):
    chains = GradientChains([posterior], 2, np.random.default_rng(1))
    density, point = posterior.density(chains.people[1]), chains.populations[1]
    assert density(point)[1] == pytest.approx(jacobian(lambda x: density(x)[0], point), abs=1e-3)


def test_the_density_is_the_written_model_times_the_jacobian(posterior):
    chains, model = EvolvingChains(posterior, rs.DEMCMC(), np.random.default_rng(1)), posterior.population

    def truncated(x, mean, sd, lower, upper):
        return stats.truncnorm.logpdf(x, (lower - mean) / sd, (upper - mean) / sd, mean, sd).sum()

    def values(point):
        state = chains._evaluate(point[None, : posterior.size], point[posterior.size :].reshape(1, 3, -1))[1]
        return np.append(*state)

    gaps = []
    for population, people, score in zip(
        chains.populations[:4], chains.people, chains.scores[:, 0], strict=False
    ):
        point = np.append(population, people)
        coefficients, scales, linked = np.split(values(point), [len(model.owners), posterior.size])
        linked = linked.reshape(3, -1)
        locations = [np.bincount(model.owners, weights * coefficients) for weights in model.weights]
        written = truncated(coefficients, *model.coefficient_priors.T) + stats.expon.logpdf(scales).sum()
        written += truncated(linked, np.array(locations), scales, *model.bounds.T)
        for person, own in zip(posterior.people, model.unlink(linked), strict=True):
            written += person.likelihood(person.with_known(own))[0]
        gaps.append(score - written - np.linalg.slogdet(jacobian(values, point))[1])
        back = posterior.coordinates(State(np.append(coefficients, scales)[None], linked[None]))
        assert np.append(*back) == pytest.approx(point, abs=1e-7)
    assert np.ptp(gaps) < 1e-4


@pytest.mark.parametrize("name", ["go.t0", "go.threshold", "stop.tau", "trigger_failure"])
def test_the_moments_are_those_of_simulated_people(posterior, name):
    model, rng = posterior.population, np.random.default_rng(1)
    at, count = model.names.index(name), 400_000
    hypers = np.append(
        model.coefficient_priors[:, 0] + 0.002 * np.arange(len(model.owners)), [0.4] * len(model.names)
    )
    locations = model.weights[:, model.owners == at] @ hypers[: len(model.owners)][model.owners == at]
    prior = model.priors[at]
    people = [
        rs.Prior(mean=own, sd=0.4, scale=prior.scale, lower=prior.lower, upper=prior.upper)
        for own in locations
    ]
    draws = np.concatenate([own.rvs(count, rng) for own in people])
    mean, sd = model.moments(at, hypers, np.full((1, 3), 1 / 3))
    assert (mean[0], sd[0]) == pytest.approx((draws.mean(), draws.std()), rel=0.005)
