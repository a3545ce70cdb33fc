import numpy as np
import pytest
from scipy import special, stats

import racesim as rs
from racesim.estimators.hierarchical.chains import EvolvingChains, GradientChains
from racesim.estimators.hierarchical.cohort import Cohort
from racesim.estimators.hierarchical.joint_posterior import SamplePosterior, State
from racesim.estimators.hierarchical.population_model import NormalPeople

PRIORS = {
    "go.t0": rs.Prior(mean=0.2, sd=0.1, lower=0.1, upper=0.3),
    "go.threshold": rs.Prior.between(0.8, 3, scale="log"),
}


@pytest.fixture
def parts(race, trials):
    estimator = rs.HierarchicalBayes(
        race, priors=PRIORS, groups={"go.t0": "group"}, covariates={"stop.tau": "age"}
    )
    sample = Cohort.of(estimator, trials[trials.participant <= 3])
    targets = estimator.targets(sample.first.likelihood.layout, estimator.between(sample.trials))
    return SamplePosterior(list(sample.posteriors.values()), targets.population), targets


def position(model, name):
    return list(map(str, model.hyperparameters)).index(name)


def jacobian(function, point, step=1e-6):
    return np.array(
        [function(point + move) - function(point - move) for move in step * np.eye(len(point))]
    ) / (2 * step)


def test_the_gradients_are_those_of_the_densities(parts):
    posterior, targets = parts
    chains = GradientChains([posterior], targets, 2, 400, np.random.default_rng(1))
    posterior.joint.points[:], posterior.joint.person[0] = chains.people[1], 2
    of_person, of_population = posterior.densities()
    # The latter leaves the last person's conditional distributions in place, for the former.
    for density, point in [(of_population, chains.populations[1]), (of_person, chains.people[1, 2])]:
        differences = jacobian(lambda x, density=density: density(x)[0], point)
        assert density(point)[1] == pytest.approx(differences, abs=1e-3)


def test_the_density_is_the_written_model_times_the_jacobian(parts):
    chains, posterior = EvolvingChains(*parts, rs.DEMCMC(), 400, np.random.default_rng(1)), parts[0]
    model = posterior.population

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
        coefficients, scales, variables = np.split(values(point), [len(model.owners), posterior.size])
        variables = variables.reshape(3, -1)
        linked, (level, ease, match) = variables[:, :-3], variables[:, -3:].T
        locations = np.array(
            [
                np.bincount(model.owners, weights * coefficients)[: len(model.names)]
                for weights in model.weights
            ]
        )
        for at, name in enumerate(model.names):
            if name.startswith("go.drift"):
                locations[:, at] += (
                    level + ease * (1 if "ease=0" in name else -1) + match * (1 if "True" in name else -1)
                )
            elif name.startswith("go."):
                locations[:, at] += level * coefficients[position(model, f"slope({name} | go.drift)")]
        written = truncated(linked, locations, scales[:-3], *model.bounds[:-3].T)
        written += stats.norm.logpdf(variables[:, -3:], 0, scales[-3:]).sum()
        population = NormalPeople(model, np.append(coefficients, scales))
        assert isinstance(population, rs.People)
        table = population.draw(None, np.random.default_rng(1))
        table[:] = np.hstack([model.unlink(linked), variables[:, -3:]])
        unlinking = (model.unlink(linked + 1e-6) - model.unlink(linked - 1e-6)) / 2e-6
        assert population.log_density(table).sum() == pytest.approx(written - np.log(unlinking).sum())
        written += truncated(coefficients, *model.coefficient_priors.T) + stats.expon.logpdf(scales).sum()
        for person, own in zip(posterior.people, model.unlink(linked), strict=True):
            written += person.likelihood(own)[0]
        gaps.append(score - written - np.linalg.slogdet(jacobian(values, point))[1])
        back = posterior.coordinates(State(np.append(coefficients, scales)[None], variables[None]))
        assert np.append(*back) == pytest.approx(point, abs=1e-7)
    assert np.ptp(gaps) < 1e-4


@pytest.mark.parametrize(
    "name", ["go.drift[ease=0,match=False]", "go.t0", "go.threshold", "stop.tau", "trigger_failure"]
)
def test_the_moments_are_those_of_simulated_people(parts, name):
    model, rng = parts[0].population, np.random.default_rng(1)
    at, count = model.names.index(name), 400_000
    hypers = np.append(
        model.coefficient_priors[:, 0] + 0.002 * np.arange(len(model.owners)),
        [0.4] * len(model.names) + [0.8, 0.3, 0.5],
    )
    hypers[len(model.owners) - 2 : len(model.owners)] = -0.5, 0.4
    locations = model.weights[:, model.owners == at] @ hypers[: len(model.owners)][model.owners == at]
    prior = model.priors[at]
    centres = np.repeat(locations, count)
    if name.startswith("go.drift"):
        centres += rng.normal(0, [0.8, 0.3, 0.5], (len(centres), 3)).sum(axis=1)
    elif name.startswith("go."):
        centres += hypers[position(model, f"slope({name} | go.drift)")] * rng.normal(0, 0.8, len(centres))
    lower, upper = (prior.link(prior.bounds)[:, None] - centres) / 0.4
    low, high = special.ndtr(-upper), special.ndtr(-lower)
    draws = prior.unlink(centres - 0.4 * special.ndtri(rng.uniform(low, high)))
    mean, sd = model.moments(at, hypers, np.full((1, 3), 1 / 3))
    assert (mean[0], sd[0]) == pytest.approx((draws.mean(), draws.std()), rel=0.005)
