"""A sample's posterior: the people's likelihoods, tied together by the population."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.estimators.bayes.posterior import Posterior
from racesim.estimators.hierarchical.approximation import Approximation
from racesim.estimators.hierarchical.density import find_coordinates, joint_density
from racesim.estimators.hierarchical.joint import MASS_BY_UPPER, SPARE, Joint
from racesim.estimators.hierarchical.population import PopulationModel
from racesim.inference.density import LogDensity
from racesim.inference.priors import SCALES


class State(NamedTuple):
    """The coefficients and then the scales, and people by variables.

    Both may have further axes in front, such as chains and draws.
    """

    hypers: Floats
    variables: Floats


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
            values=values,
            slopes=np.zeros_like(values),
            **_population_fields(population),
        )
        self.size = len(population.hyper_names)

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
        joint, (size, effects) = self.joint, self.joint.loadings.shape
        orders = approximation.orders(
            self.population.precision(scales),
            joint.bounds[:size],
            self.population.tied_loadings(np.ones(self.size)),
        )
        rows, padding = np.arange(len(orders))[:, None], [(0, 0), (0, effects), (0, effects)]
        joint.knees[:], joint.orders[:] = scales / 2, orders
        joint.pulls[:] = np.pad(approximation.pulls, padding[:2])[rows, orders]
        curvatures = np.pad(approximation.curvatures, padding)
        joint.curvatures[:] = curvatures[rows[..., None], orders[..., None], orders[:, None]]

    def refitted(self, approximation: Approximation, draws: State, slopes: Floats) -> Approximation:
        """An approximation that has learnt from draws, and from the log-likelihoods' gradients there."""
        linked, precision = (
            draws.variables[..., : slopes.shape[-1]],
            self.population.precision(self.scales(draws.hypers)),
        )
        return approximation.refitted(linked.swapaxes(0, 1), slopes.swapaxes(0, 1), precision)

    def coordinates(self, states: State) -> tuple[Floats, Floats]:
        """The population's point and the people's, for the state of each chain."""
        hypers, variables = (np.array(part, order="C") for part in states)
        populations, people = np.empty_like(hypers), np.empty_like(variables)
        for arrays in zip(hypers, variables, populations, people, strict=True):
            find_coordinates(self.joint, *arrays)
        # This is the warm-up, so a person who is out of the new coordinates' reach may start again.
        return populations, np.where(np.isfinite(people).all(axis=-1, keepdims=True), people, 0.0)


def _population_fields(population: PopulationModel) -> dict[str, Any]:
    """The fields of `Joint` that do not depend on the people's trials."""
    people, size, scales = len(population.weights), len(population.scale_of), len(population.scale_means)
    shapes = {
        "knees": (scales,),
        "curvatures": (people, size, size),
        "pulls": (people, size),
        "hypers": (3, len(population.owners) + scales),
        "log_likelihoods": (people,),
        "loadings_bar": population.loadings.shape,
        "mapped": (MASS_BY_UPPER + 1, size),
        "own": (SPARE + 1, size),
    } | dict.fromkeys(("precision", "precision_bar", "factor", "factor_bar"), (size, size))
    given = (
        "bounds",
        "loadings",
        "tied_cells",
        "scale_of",
        "owners",
        "weights",
        "coefficient_priors",
        "scale_means",
    )
    return (
        {name: np.zeros(shape) for name, shape in shapes.items()}
        | {name: getattr(population, name) for name in given}
        | {"orders": np.zeros((people, size), dtype=np.intp), "untied_loadings": population.loadings}
    )
