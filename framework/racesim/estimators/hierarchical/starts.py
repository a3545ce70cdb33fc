"""Where the chains start: around each person's own fit."""

import numpy as np

from racesim.estimators.bayes.modes import Peak, find_peaks
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.hierarchical.approximation import Approximation
from racesim.estimators.hierarchical.population import PopulationModel
from racesim.estimators.hierarchical.posterior import SamplePosterior, State
from racesim.inference.density import Floats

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
        values.append(person.values(np.array([_near(person, peaks[at], rng) for at in chosen])))
        shapes.append(_shape(person, peaks[0], population))
        evaluations += searched + chains + person.density.size
    linked = population.link(np.stack(values, axis=1))
    hypers = np.array([_regressed(population, own) for own in linked])
    curvatures, centres, slopes = map(np.array, zip(*shapes, strict=True))
    # A peak's curvature can be far too sharp for the region that the starts come from.
    offsets = (linked - centres).swapaxes(0, 1)
    curvatures = np.linalg.solve(
        np.eye(offsets.shape[2]) + curvatures @ offsets.mT @ offsets / (9 * chains), curvatures
    )
    return State(hypers, linked), Approximation.through(curvatures, centres, slopes), evaluations


def _near(person: Posterior, peak: Peak, rng: np.random.Generator) -> Floats:
    offset = peak.root @ rng.standard_normal(len(peak.point))
    while not person.density(peak.point + offset)[0] > peak.value - len(offset) - 5:
        offset *= 0.7
    return peak.point + offset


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


def _regressed(population: PopulationModel, linked: Floats) -> Floats:
    """Coefficients and scales that suit these people."""
    means, sds, lower, upper = population.coefficient_priors.T
    coefficients, scales = np.empty(len(means)), np.empty(linked.shape[1])
    for at, values in enumerate(linked.T):
        own = population.owners == at
        weights, spread = population.weights[:, own], max(values.std(), 0.01 * population.priors[at].sd)
        ridge = (spread / sds[own]) ** 2
        fitted = np.linalg.solve(
            weights.T @ weights + np.diag(ridge), weights.T @ values + ridge * means[own]
        )
        margin = 0.01 * min(spread, (upper - lower)[own].min())
        coefficients[own], scales[at] = np.clip(fitted, lower[own] + margin, upper[own] - margin), spread
    return np.concatenate([coefficients, scales])
