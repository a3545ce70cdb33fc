"""A sample's posterior: the people's likelihoods, tied together by the population."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.hierarchical.approximation import Approximation
from racesim.estimators.hierarchical.density import Joint, find_coordinates, joint_density, workspace
from racesim.estimators.hierarchical.population import PopulationModel
from racesim.inference.density import Floats, LogDensity
from racesim.inference.priors import SCALES


class State(NamedTuple):
    """The coefficients and then the scales, and people by parameters on the linked scale.

    Both may have further axes in front, such as chains and draws.
    """

    hypers: Floats
    linked: Floats


class SamplePosterior:
    """Of the posteriors, which share a layout, only the likelihoods count. One object serves one thread."""

    def __init__(self, people: Sequence[Posterior], population: PopulationModel) -> None:
        self.people, self.population, size = people, population, len(population.names)
        links = [SCALES.index(prior.scale) for prior in population.priors]
        values = np.array(people[0].with_known(np.full((len(people), size), np.nan)).T, order="C")
        self.joint = Joint(
            likelihoods=np.array(
                [(p.likelihood.function, p.likelihood.context) for p in people], dtype=np.intp
            ),
            parameters=np.column_stack([people[0].free, links]),
            bounds=population.bounds,
            owners=population.owners,
            weights=population.weights,
            coefficient_priors=population.coefficient_priors,
            scale_means=population.scale_means,
            values=values,
            slopes=np.zeros_like(values),
            **workspace(len(people), size, len(population.owners)),
        )
        self.size = len(population.owners) + size

    def density(self, people: Floats) -> LogDensity:
        """Over the population's point, with the people's points held fixed."""

        def evaluate(point: Floats) -> tuple[float, Floats]:
            gradient = np.zeros(self.size)
            return joint_density(self.joint, point, people, gradient), gradient

        return LogDensity.from_python(evaluate, self.size)

    def raise_errors(self) -> None:
        for person in self.people:
            person.likelihood.raise_errors()

    def scales(self, hypers: Floats) -> Floats:
        """The typical scales among some draws."""
        return np.median(hypers.reshape(-1, self.size), axis=0)[len(self.population.owners) :]

    def follow(self, approximation: Approximation, scales: Floats) -> None:
        """Change the coordinates to suit an approximation, and scales of about this size."""
        joint, orders = self.joint, approximation.orders(scales**-2, self.joint.bounds)
        rows = np.arange(len(orders))[:, None]
        joint.knees[:], joint.orders[:], joint.pulls[:] = (
            scales / 2,
            orders,
            approximation.pulls[rows, orders],
        )
        joint.curvatures[:] = approximation.curvatures[rows[..., None], orders[..., None], orders[:, None]]

    def coordinates(self, states: State) -> tuple[Floats, Floats]:
        """The population's point and the people's, for the state of each chain."""
        hypers, linked = (np.array(part, order="C") for part in states)
        populations, people = np.empty_like(hypers), np.empty_like(linked)
        for arrays in zip(hypers, linked, populations, people, strict=True):
            find_coordinates(self.joint, *arrays)
        # This is the warm-up, so a person who is out of the new coordinates' reach may start again.
        return populations, np.where(np.isfinite(people).all(axis=-1, keepdims=True), people, 0.0)
