"""A sample's posterior, the approximation that gives it its coordinates, and where chains start in it."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.hierarchical.joint_density import (
    ORDERED_ROWS,
    OWN_ROWS,
    Joint,
    compiled_densities,
    find_coordinates,
)
from racesim.estimators.hierarchical.population_model import PopulationModel
from racesim.inference.density import LogDensity
from racesim.inference.hmc import PRIOR_DRAWS
from racesim.inference.optimising import Peak, find_peaks, point_near
from racesim.inference.priors import SCALES
from racesim.numerics.memory import Packed

# A refit passes over gradients that are this many times further from the approximation than is typical.
_OUTLIER = 30.0


@attrs.frozen(eq=False)
class Approximation:
    """Each person's log-likelihood as `linear x - x curvatures x / 2`, on the linked scale.

    All arrays have the people first. `centres` are typical values of x.
    """

    curvatures: Floats
    linear: Floats
    centres: Floats

    def posterior_roots(self, root: Floats) -> Floats:
        """Roots of the people's covariances, in a population whose covariance has this root.

        Rounding can leave a large curvature slightly indefinite, which must not give a negative variance.
        """
        values, axes = np.linalg.eigh(root.T @ self.curvatures @ root)
        return root @ axes / np.sqrt(1 + np.maximum(values, 0))[:, None]

    def refitted(self, linked: Floats, gradients: Floats, root: Floats) -> "Approximation":
        """Regress gradients on draws, both people by draws by parameters, for a symmetric curvature.

        The population's `root` sets the units, in which the draws have an SD near 1.
        """
        inverses, centres = self.posterior_roots(root).mT, linked.mean(axis=1)
        roots = np.linalg.inv(inverses)
        # Next to a bound a gradient can be huge, or undefined. One such draw would outweigh all the others.
        expected = self.linear[:, None] - linked @ self.curvatures
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.nan_to_num(np.linalg.norm((gradients - expected) @ inverses.mT, axis=2), nan=np.inf)
        typical = np.quantile(errors, 0.5, axis=1, keepdims=True, method="lower").clip(1, _OUTLIER)
        gradients = np.where((errors < _OUTLIER * typical)[..., None], gradients, expected)
        offsets = linked - centres[:, None]
        points = offsets @ roots
        residuals = (gradients + offsets @ self.curvatures) @ inverses.mT
        spreads, axes = np.linalg.eigh(points.mT @ points + PRIOR_DRAWS * np.eye(len(root)))
        products = axes.mT @ points.mT @ residuals @ axes
        change = axes @ ((products + products.mT) / (spreads[:, None] + spreads[..., None])) @ axes.mT
        values, axes = np.linalg.eigh(inverses @ self.curvatures @ inverses.mT - change)
        halves = roots @ axes * np.sqrt(np.maximum(values, 0))[:, None]
        return self.through(halves @ halves.mT, centres, gradients.mean(axis=1))

    @classmethod
    def through(cls, curvatures: Floats, centres: Floats, gradients: Floats) -> "Approximation":
        """The approximation with these gradients at the centres."""
        return cls(curvatures, gradients + np.einsum("pij,pj->pi", curvatures, centres), centres)

    def orders(self, root: Floats, bounds: Floats, loadings: Floats) -> Integers:
        """Each person's variables, the nearest to a bound first: only the first is truncated exactly.

        A random effect comes before all the cells that it acts on, as it does in the population.
        """
        sds = np.linalg.norm(self.posterior_roots(root), axis=2)
        room = np.minimum(self.centres - bounds[:, 0], bounds[:, 1] - self.centres) / sds
        least = np.where(loadings != 0, room[..., None], np.inf).min(axis=1)
        return np.argsort(np.hstack([room, np.nextafter(least, -np.inf)]), axis=1, kind="stable")


class State(NamedTuple):
    """The coefficients and then the scales, and people by variables.

    Both may have further axes in front, such as chains and draws.
    """

    hypers: Floats
    variables: Floats


class SamplePosterior:
    """Of the posteriors, which share a layout, only the likelihoods count. One object serves one thread."""

    def __init__(self, people: Sequence[Posterior], population: PopulationModel) -> None:
        self.people, self.population, self.size = people, population, len(population.hyperparameters)
        count, variables, parameters = len(people), len(population.scale_of), len(population.names)
        shapes = {
            "scale_units": population.scale_means.shape,
            "curvatures": (count, variables, variables),
            "hypers": (3, self.size),
            "log_likelihoods": (count,),
            "ordered": (ORDERED_ROWS, variables),
            "own": (OWN_ROWS, variables),
        }
        shapes |= dict.fromkeys(["linear", "points"], (count, variables))
        shapes |= dict.fromkeys(["values", "gradients"], (count, parameters))
        shapes |= dict.fromkeys(["loadings", "loadings_adjoint"], population.fixed_loadings.shape)
        shapes |= dict.fromkeys(
            ["precision", "precision_adjoint", "factor", "factor_adjoint"], (variables,) * 2
        )
        self.joint = Joint(
            likelihoods=np.array(
                [(p.likelihood.function, p.likelihood.context) for p in people], dtype=np.intp
            ),
            links=np.array([SCALES.index(prior.scale) for prior in population.priors], dtype=np.intp),
            bounds=population.bounds,
            fixed_loadings=np.array(population.fixed_loadings, order="C"),
            cross_loaded=population.cross_loaded,
            scale_of=population.scale_of,
            owners=population.owners,
            weights=np.array(population.weights, order="C"),
            coefficient_priors=population.coefficient_priors,
            scale_means=population.scale_means,
            orders=np.zeros((count, variables), dtype=np.intp),
            person=np.zeros(1, dtype=np.intp),
            **{name: np.zeros(shape) for name, shape in shapes.items()},
        )
        self.joint.values[:] = np.nan
        self._packed = Packed(self.joint)

    def densities(self) -> list[LogDensity]:
        """Of the point of `joint.person`; and of the population's, with `joint.points` held fixed."""
        sizes, address = (len(self.joint.scale_of), self.size), self._packed.address
        return [
            LogDensity(
                size=size, function=own.address, context=address, owner=self, raise_errors=self.raise_errors
            )
            for size, own in zip(sizes, compiled_densities(), strict=True)
        ]

    def raise_errors(self) -> None:
        for person in self.people:
            person.likelihood.raise_errors()

    def scales(self, hypers: Floats) -> Floats:
        """The typical scales among some draws."""
        return np.median(hypers.reshape(-1, self.size), axis=0)[len(self.population.owners) :]

    def reparameterise(self, approximation: Approximation, scales: Floats) -> None:
        """Change the coordinates to suit an approximation, and scales of about this size."""
        joint, (size, effects) = self.joint, self.joint.loadings.shape
        loadings = self.population.loadings(np.ones(self.size))
        orders = approximation.orders(self.population.covariance_root(scales), joint.bounds[:size], loadings)
        rows, padding = np.arange(len(orders))[:, None], [(0, 0), (0, effects), (0, effects)]
        joint.scale_units[:], joint.orders[:] = scales / 2, orders
        joint.linear[:] = np.pad(approximation.linear, padding[:2])[rows, orders]
        curvatures = np.pad(approximation.curvatures, padding)
        joint.curvatures[:] = curvatures[rows[..., None], orders[..., None], orders[:, None]]

    def refitted(self, approximation: Approximation, draws: State, gradients: Floats) -> Approximation:
        """An approximation that has learnt from draws, and from the log-likelihoods' gradients there."""
        linked = draws.variables[..., : gradients.shape[-1]]
        root = self.population.covariance_root(self.scales(draws.hypers))
        return approximation.refitted(linked.swapaxes(0, 1), gradients.swapaxes(0, 1), root)

    def coordinates(self, states: State) -> tuple[Floats, Floats]:
        """The population's point and the people's, for the state of each chain."""
        hypers, variables = (np.array(part, order="C") for part in states)
        populations, people = np.empty_like(hypers), np.empty_like(variables)
        for arrays in zip(hypers, variables, populations, people, strict=True):
            find_coordinates(self.joint, *arrays)
        # This is the warm-up, so a person who is out of the new coordinates' reach may start again.
        return populations, np.where(np.isfinite(people).all(axis=-1, keepdims=True), people, 0.0)


_SEARCHES = 3
_STEP = 1e-4


def individual_starts(
    posterior: SamplePosterior, chains: int, rng: np.random.Generator
) -> tuple[State, Approximation, int]:
    """A state for each chain, a first approximation, and the number of likelihoods that they took."""
    population, values, shapes, evaluations = posterior.population, [], [], 0
    for person in posterior.people:
        peaks, searched = find_peaks(person.density, person.starts(_SEARCHES, rng))
        # Each person's modes go to different chains, so that the chains disagree if they cannot cross.
        chosen = rng.permutation(chains) % len(peaks)
        values.append(
            person.values(np.array([point_near(person.density, peaks[at], 1, rng) for at in chosen]))
        )
        shapes.append(_quadratic_at(person, peaks[0], population))
        evaluations += searched + chains + person.density.size
    linked = population.link(np.stack(values, axis=1))
    hypers, variables = map(np.array, zip(*(_regressed(population, own) for own in linked), strict=True))
    curvatures, centres, gradients = map(np.array, zip(*shapes, strict=True))
    # A peak's curvature can be far too sharp for the region that the starts come from.
    offsets = (linked - centres).swapaxes(0, 1)
    curvatures = np.linalg.solve(
        np.eye(offsets.shape[2]) + curvatures @ offsets.mT @ offsets / (9 * chains), curvatures
    )
    return State(hypers, variables), Approximation.through(curvatures, centres, gradients), evaluations


def _quadratic_at(
    person: Posterior, peak: Peak, population: PopulationModel
) -> tuple[Floats, Floats, Floats]:
    """The log-likelihood's curvature at a peak, the peak on the linked scale, and the gradient there."""
    values = person.values(peak.point + _STEP * np.vstack([np.zeros(len(peak.point)), peak.root.T]))
    linked = population.link(values)
    link_derivatives = (population.unlink(linked + 1e-6) - population.unlink(linked - 1e-6)) / 2e-6
    gradients = np.array([person.likelihood(own)[1] for own in values]) * link_derivatives
    moves, changes = (linked[1:] - linked[0]) / _STEP, (gradients[0] - gradients[1:]) / _STEP
    whitened = np.nan_to_num(moves @ changes.T)
    curvatures, axes = np.linalg.eigh((whitened + whitened.T) / 2)
    half = np.linalg.solve(moves, axes * np.sqrt(np.maximum(curvatures, 0)))
    return half @ half.T, linked[0], gradients[0]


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
    loadings = population.fixed_loadings
    effects = np.linalg.solve(
        loadings.T @ loadings + 0.5 * np.eye(loadings.shape[1]), (residuals @ loadings).T
    ).T
    variances = np.mean(np.hstack([residuals - effects @ loadings.T, effects]) ** 2, axis=0)
    scales = np.sqrt(np.bincount(population.scale_of, variances) / np.bincount(population.scale_of))
    sds = np.array([prior.sd for prior in population.priors])
    least = 0.01 * np.append(sds, [sds[effect.loadings.any(axis=1)].min() for effect in population.effects])
    return np.append(coefficients, np.maximum(scales, least)), np.hstack([linked, effects])
