"""The population given the people's parameters, which needs no likelihood."""

import math
from typing import Any

import numpy as np

from racesim.inference.truncated import log_mass
from racesim.numerics import helper, kernel

_ROUNDS = 6


@kernel
def move_centred(joint: Any, hypers: Any, variables: Any, rng: Any) -> None:
    """Random-walk Metropolis on each coefficient and log scale, with steps that suit the scale."""
    count, people = len(joint.owners), len(variables)
    size, effects = joint.loadings.shape
    for parameter in range(len(joint.scale_means)):
        # An effect with several variables is like a parameter with so many more people.
        start, end = (
            np.searchsorted(joint.scale_of, parameter),
            np.searchsorted(joint.scale_of, parameter + 1),
        )
        values, bounds, scale = (
            variables[:, start:end].flatten(),
            joint.bounds[start],
            hypers[count + parameter],
        )
        locations = np.zeros(len(values))
        first, last = np.searchsorted(joint.owners, parameter), np.searchsorted(joint.owners, parameter + 1)
        last = last if parameter < size else first  # the ties move only with the people in tow
        for person in range(people if parameter < size else 0):
            for j in range(effects):
                locations[person] += joint.loadings[parameter, j] * variables[person, size + j]
            for at in range(first, last):
                locations[person] += joint.weights[person, at] * hypers[at]
        density = _density(values, locations, locations, 0.0, scale, bounds)
        for _ in range(_ROUNDS):
            for at in range(first, last):
                weights, prior, information = joint.weights[:, at], joint.coefficient_priors[at], 0.0
                for weight in weights:
                    information += (weight / scale) ** 2
                shift = 3 * rng.standard_normal() / math.sqrt(information + prior[1] ** -2)
                if prior[2] < hypers[at] + shift < prior[3]:
                    new = _density(values, locations, weights, shift, scale, bounds)
                    by_prior = shift * (prior[0] - hypers[at] - 0.5 * shift) / prior[1] ** 2
                    if math.log(rng.random()) < new - density + by_prior < np.inf:
                        hypers[at], density = hypers[at] + shift, new
                        for person in range(people):
                            locations[person] += shift * weights[person]
            growth = 2 * rng.standard_normal() / math.sqrt(len(values))
            grown = scale * math.exp(growth)
            new = _density(values, locations, locations, 0.0, grown, bounds)
            by_prior = growth - (grown - scale) / joint.scale_means[parameter]
            if math.log(rng.random()) < new - density + by_prior < np.inf:
                scale, density = grown, new
        hypers[count + parameter] = scale


@helper
def _density(values: Any, locations: Any, weights: Any, shift: float, scale: float, bounds: Any) -> float:
    squares, masses, last, mass = 0.0, 0.0, np.nan, 0.0
    for person in range(len(values)):
        location = locations[person] + shift * weights[person]
        if location != last:
            last, mass = location, log_mass((bounds[0] - location) / scale, (bounds[1] - location) / scale)[0]
        squares += (values[person] - location) ** 2
        masses += mass
    return -0.5 * squares / scale**2 - masses - len(values) * math.log(scale)
