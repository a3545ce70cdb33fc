"""Where the chains start: around each person's own fit."""

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.bayes.modes import Peak, find_peaks, point_near
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.hierarchical.approximation import Approximation
from racesim.estimators.hierarchical.population import PopulationModel
from racesim.estimators.hierarchical.posterior import SamplePosterior, State

_SEARCHES = 3
_STEP = 1e-4


def individual_starts(
    posterior: SamplePosterior, chains: int, rng: np.random.Generator
) -> tuple[State, Approximation, int]:
    """A state for each chain, a first approximation, and the number of likelihoods that they took."""
    population, values, shapes, evaluations = posterior.population, [], [], 0
    for person in posterior.people:
        peaks, searched = find_peaks(person, _SEARCHES, rng, tolerance=1e-2, least_curvature=0.1)
        # Each person's modes go to different chains, so that the chains disagree if they cannot cross.
        chosen = rng.permutation(chains) % len(peaks)
        values.append(person.values(np.array([point_near(person, peaks[at], 1, rng) for at in chosen])))
        shapes.append(_shape(person, peaks[0], population))
        evaluations += searched + chains + person.density.size
    linked = population.link(np.stack(values, axis=1))
    hypers, variables = map(np.array, zip(*(_regressed(population, own) for own in linked), strict=True))
    curvatures, centres, slopes = map(np.array, zip(*shapes, strict=True))
    # A peak's curvature can be far too sharp for the region that the starts come from.
    offsets = (linked - centres).swapaxes(0, 1)
    curvatures = np.linalg.solve(
        np.eye(offsets.shape[2]) + curvatures @ offsets.mT @ offsets / (9 * chains), curvatures
    )
    return State(hypers, variables), Approximation.through(curvatures, centres, slopes), evaluations


def _shape(person: Posterior, peak: Peak, population: PopulationModel) -> tuple[Floats, Floats, Floats]:
    """The log-likelihood's curvature at a peak, the peak on the linked scale, and the gradient there."""
    values = person.values(peak.point + _STEP * np.vstack([np.zeros(len(peak.point)), peak.root.T]))
    linked = population.link(values)
    unlinking = (population.unlink(linked + 1e-6) - population.unlink(linked - 1e-6)) / 2e-6
    slopes = (
        np.array([person.likelihood(person.with_known(own))[1][person.free] for own in values]) * unlinking
    )
    moves, changes = (linked[1:] - linked[0]) / _STEP, (slopes[0] - slopes[1:]) / _STEP
    whitened = np.nan_to_num(moves @ changes.T)
    curvatures, axes = np.linalg.eigh((whitened + whitened.T) / 2)
    half = np.linalg.solve(moves, axes * np.sqrt(np.maximum(curvatures, 0)))
    return half @ half.T, linked[0], slopes[0]


def _regressed(population: PopulationModel, linked: Floats) -> tuple[Floats, Floats]:
    """Hypers that suit these people's parameters, and the people's variables."""
    means, sds, lower, upper = population.coefficient_priors.T
    coefficients, residuals = np.zeros(len(means)), np.empty_like(linked)
    for at, values in enumerate(linked.T):
        own = population.owners == at
        weights, spread = population.weights[:, own], max(values.std(), 0.01 * population.priors[at].sd)
        ridge = (spread / sds[own]) ** 2
        fitted = np.linalg.solve(
            weights.T @ weights + np.diag(ridge), weights.T @ values + ridge * means[own]
        )
        margin = 0.01 * min(spread, (upper - lower)[own].min())
        coefficients[own] = np.clip(fitted, lower[own] + margin, upper[own] - margin)
        residuals[:, at] = values - weights @ coefficients[own]
    loadings = population.loadings
    effects = np.linalg.solve(
        loadings.T @ loadings + 0.5 * np.eye(loadings.shape[1]), (residuals @ loadings).T
    ).T
    variances = np.mean(np.hstack([residuals - effects @ loadings.T, effects]) ** 2, axis=0)
    scales = np.sqrt(np.bincount(population.scale_of, variances) / np.bincount(population.scale_of))
    sds = np.array([prior.sd for prior in population.priors])
    least = 0.01 * np.append(sds, [sds[effect.loadings.any(axis=1)].min() for effect in population.effects])
    return np.append(coefficients, np.maximum(scales, least)), np.hstack([linked, effects])
