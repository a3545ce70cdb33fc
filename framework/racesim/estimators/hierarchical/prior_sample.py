"""Samples from a hierarchical model's own priors."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import SampleSimulation, Truth
from racesim.design import Design
from racesim.estimators.hierarchical.population import PopulationModel
from racesim.models import Population
from racesim.parameters import model

if TYPE_CHECKING:
    from racesim.estimators.hierarchical.estimator import HierarchicalBayes


@model
class PriorSample:
    """Each data set has new locations, slopes and scales from the estimator's priors, and new people."""

    estimator: "HierarchicalBayes"
    people: int
    covariates: Mapping[str, Any] = attrs.field(factory=dict)

    def simulate(self, design: Design, rng: np.random.Generator) -> SampleSimulation:
        """The sample's truth has all the population's targets."""
        race = self.estimator.model
        known = Population(model=race, people=self.people, covariates=self.covariates).draw(design, rng)
        between = self.estimator.between({who: known.loc[[who]] for who in known.index})
        targets = self.estimator.targets(race.laid_out(design), between)
        hypers, values = _draw(targets.population, rng)
        table = pd.DataFrame(values, index=known.index, columns=targets.population.names).join(known)
        sample = Population(model=race, table=table, covariates={name: name for name in known})
        truth = {name: float(value[0]) for name, value in targets.of_population(hypers[None]).items()}
        return attrs.evolve(sample.simulate(design, rng), truth=Truth(values=truth))


def _draw(population: PopulationModel, rng: np.random.Generator) -> tuple[Any, Any]:
    from scipy.stats import truncnorm

    def truncated(mean: Any, sd: Any, lower: Any, upper: Any) -> Any:
        return truncnorm.rvs((lower - mean) / sd, (upper - mean) / sd, mean, sd, random_state=rng)

    coefficients, scales = (
        truncated(*population.coefficient_priors.T),
        rng.exponential(population.scale_means),
    )
    size, spreads = len(population.names), scales[population.scale_of]
    effects = rng.normal(0, spreads[size:], (len(population.weights), len(spreads) - size))
    locations = (
        population.weights * coefficients @ np.eye(len(spreads), size)[population.owners]
        + effects @ population.tied_loadings(coefficients).T
    )
    return np.append(coefficients, scales), population.unlink(
        truncated(locations, scales[:size], *population.bounds[:size].T)
    )
