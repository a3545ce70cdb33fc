"""The joint posterior, in coordinates that take the funnel out of it.

Each person's log-likelihood has a quadratic approximation. With the population distributions, that makes
a normal distribution for the person. Its conditionals, one variable after another and each cut off at
its bounds, map standard normal coordinates to the person's variables. Where the data say little these
are the non-centred coordinates, where they say much the centred ones, and correlations are allowed for.
The density is exact whatever the approximation: a poor one only slows a sampler down.

A point of the population has a coordinate for each coefficient, standard normal under its prior, and then
one for each scale, which is logarithmic below the scale's knee and linear above.
"""

import math
from typing import Any

import numpy as np

from racesim.estimators.hierarchical import joint as rows
from racesim.estimators.hierarchical.elimination import (
    conditional,
    eliminate,
    fill_loadings,
    fill_precision,
    reverse_elimination,
    reverse_precision,
)
from racesim.inference.priors import SCALES
from racesim.inference.truncated import log_mass, normal_cdf, normal_density, truncate, untruncate
from racesim.numerics import helper, kernel
from racesim.numerics.memory import call

_LOG, _PROBIT = SCALES.index("log"), SCALES.index("probit")
_ROUNDING = 1e-13


@kernel(allocates=False)
def joint_density(joint: Any, population: Any, people: Any, gradient: Any) -> float:
    """The log density, and its gradient by the population's point."""
    hypers, own, count, total = joint.hypers, joint.own, len(joint.owners), set_population(joint, population)
    joint.precision_bar[:] = 0.0
    joint.loadings_bar[:] = 0.0
    for person in range(len(people)):
        eliminate(joint, person)
        total += person_density(joint, person, people[person], own[rows.SPARE])
        if not total > -np.inf:
            return -np.inf
        reverse_elimination(joint, person)
        for at in range(count):
            hypers[rows.SLOPE, at] += joint.weights[person, at] * own[rows.LOCATION_BAR, joint.owners[at]]
        for at, scale in enumerate(joint.scale_of):
            hypers[rows.SLOPE, count + scale] += own[rows.SCALE_BAR, at]
    reverse_precision(joint)
    for at in range(len(population)):
        stretch = hypers[rows.STRETCH, at]
        by_prior = -population[at] if at < count else 1 - stretch / joint.knees[at - count]
        gradient[at] = hypers[rows.SLOPE, at] * stretch + by_prior
    return total


@kernel(allocates=False)
def set_population(joint: Any, point: Any) -> float:
    """Fill `hypers`, `loadings` and `precision` for a point. Returns the point's log prior density."""
    values, stretches, slopes = joint.hypers[rows.VALUE], joint.hypers[rows.STRETCH], joint.hypers[rows.SLOPE]
    count, total = len(joint.owners), 0.0
    for at in range(count):
        prior = joint.coefficient_priors[at]
        mean, sd = prior[0], prior[1]
        image, stretch, _, _ = truncate(point[at], (prior[2] - mean) / sd, (prior[3] - mean) / sd)
        values[at], stretches[at], slopes[at] = mean + sd * image, sd * stretch, 0.0
        total -= 0.5 * point[at] ** 2
    for at in range(count, len(point)):
        knee, rate = joint.knees[at - count], 1 / joint.scale_means[at - count]
        softened = max(point[at], 0.0) + math.log1p(math.exp(-abs(point[at])))
        values[at], stretches[at], slopes[at] = knee * softened, knee * math.exp(point[at] - softened), -rate
        total += point[at] - softened - rate * knee * softened
    fill_loadings(joint)
    fill_precision(joint)
    return total


@kernel(allocates=False)
def person_density(joint: Any, person: int, point: Any, gradient: Any) -> float:
    """The terms of the joint density that hold one person's point. `eliminate` comes first."""
    total = _map(joint, person, point)
    if not total > -np.inf:
        return -np.inf
    total += _in_population(joint) + _add_likelihood(joint, person)
    total += 0.0 * _reverse_map(joint, person, point, gradient)  # a gradient must be finite too
    return total if np.isfinite(total) else -np.inf


@helper
def _map(joint: Any, person: int, point: Any) -> float:
    """Fill in the variables that a point stands for. Returns the log of the Jacobian."""
    work, total = joint.mapped, 0.0
    for k, at in enumerate(joint.orders[person]):
        mean, sd, lower, upper = conditional(joint, k, at)
        work[rows.MEAN, k], work[rows.LOWER, k], work[rows.UPPER, k] = mean, lower, upper
        z = point[k]
        image, work[rows.BY_Z, k], work[rows.BY_LOWER, k], work[rows.BY_UPPER, k] = truncate(z, lower, upper)
        mass, work[rows.MASS_BY_LOWER, k], work[rows.MASS_BY_UPPER, k] = log_mass(lower, upper)
        linked = mean + sd * image
        if not joint.bounds[at, 0] < linked < joint.bounds[at, 1]:
            return -np.inf
        work[rows.IMAGE, k], work[rows.LINKED, k], joint.own[rows.VARIABLE, at] = image, linked, linked
        total += math.log(sd / joint.own[rows.SCALE, at]) + mass + 0.5 * (image * image - z * z)
    return total


@helper
def _in_population(joint: Any) -> float:
    """The log density of the variables, but for the scales' logarithms, which `_map` has; and its bars."""
    own, loadings, size, total = joint.own, joint.loadings, len(joint.loadings), 0.0
    variables, bars = own[rows.VARIABLE], own[rows.VARIABLE_BAR]
    for at in range(len(variables) - 1, -1, -1):
        centre, scale, effects = own[rows.LOCATION, at], own[rows.SCALE, at], loadings.shape[1] * (at < size)
        for j in range(effects):
            centre += loadings[at, j] * variables[size + j]
        lower, upper = (joint.bounds[at, 0] - centre) / scale, (joint.bounds[at, 1] - centre) / scale
        mass, by_lower, by_upper = log_mass(lower, upper)
        deviation = (variables[at] - centre) / scale
        total -= 0.5 * deviation * deviation + mass
        bars[at], own[rows.LOCATION_BAR, at] = -deviation / scale, (deviation + by_lower + by_upper) / scale
        own[rows.SCALE_BAR, at] = (deviation * deviation - 1 + by_lower * lower + by_upper * upper) / scale
        for j in range(effects):
            bars[size + j] += loadings[at, j] * own[rows.LOCATION_BAR, at]
    return total


@helper
def _add_likelihood(joint: Any, person: int) -> float:
    """Add the log-likelihood's gradient to the variables' bars, and return its value."""
    own, values, slopes, is_known = joint.own, joint.values[person], joint.slopes[person], True
    for at in range(len(joint.parameters)):
        place = joint.parameters[at, 0]
        value, own[rows.UNLINKING, at] = _unlink(joint.parameters[at, 1], own[rows.VARIABLE, at])
        is_known &= abs(values[place] - value) <= _ROUNDING * abs(value)
        values[place] = value
    # Each kind of update starts where the other ended, which the likelihood has often just seen.
    if not is_known or np.isnan(joint.log_likelihoods[person]):
        arguments = (joint.likelihoods[person, 1], values.ctypes.data, slopes.ctypes.data)
        joint.log_likelihoods[person] = call(joint.likelihoods[person, 0], arguments)
    for at in range(len(joint.parameters)):
        own[rows.VARIABLE_BAR, at] += slopes[joint.parameters[at, 0]] * own[rows.UNLINKING, at]
    return joint.log_likelihoods[person]


@helper
def _unlink(link: int, linked: float) -> tuple[float, float]:
    """A parameter in its own units, and the derivative."""
    if link == _PROBIT:
        return normal_cdf(linked), normal_density(linked)
    if link == _LOG:
        return math.exp(linked), math.exp(linked)
    return linked, 1.0


@helper
def _reverse_map(joint: Any, person: int, point: Any, gradient: Any) -> float:
    """Take the variables' bars back to the point and the conditionals. Returns the gradient's sum."""
    work, order, bars, total = joint.mapped, joint.orders[person], joint.mapped[rows.BAR], 0.0
    for k, at in enumerate(order):
        bars[k] = joint.own[rows.VARIABLE_BAR, at]
    for k in range(len(order) - 1, -1, -1):
        bar, sd, image = bars[k], work[rows.SD, k], work[rows.IMAGE, k]
        image_bar = bar * sd + image
        gradient[k] = image_bar * work[rows.BY_Z, k] - point[k]
        lower_bar = image_bar * work[rows.BY_LOWER, k] + work[rows.MASS_BY_LOWER, k]
        upper_bar = image_bar * work[rows.BY_UPPER, k] + work[rows.MASS_BY_UPPER, k]
        by_bounds = lower_bar * work[rows.LOWER, k] + upper_bar * work[rows.UPPER, k]
        mean_bar = bar - (lower_bar + upper_bar) / sd
        work[rows.MEAN_BAR, k], work[rows.SD_BAR, k] = mean_bar, bar * image + (1 - by_bounds) / sd
        for m in range(k):
            bars[m] -= mean_bar * sd * sd * joint.factor[k, m]
        total += gradient[k]
    return total


@helper
def read_person(joint: Any, person: int, variables: Any, slopes: Any) -> None:
    """The variables of the last `person_density`, and the log-likelihood's gradient by the parameters."""
    for at in range(len(variables)):
        variables[at] = joint.own[rows.VARIABLE, at]
    for at in range(len(slopes)):
        slopes[at] = joint.slopes[person, joint.parameters[at, 0]] * joint.own[rows.UNLINKING, at]


@kernel(allocates=False)
def find_coordinates(joint: Any, hypers: Any, variables: Any, population: Any, people: Any) -> bool:
    """Fill the population's point and the people's, from the values that they stand for.

    Returns whether that worked: a value tens of SDs out in a truncated tail has no coordinate.
    """
    count, total = len(joint.owners), 0.0
    for at in range(count):
        prior = joint.coefficient_priors[at]
        mean, sd = prior[0], prior[1]
        population[at] = untruncate((hypers[at] - mean) / sd, (prior[2] - mean) / sd, (prior[3] - mean) / sd)
    for at in range(count, len(hypers)):
        softened = hypers[at] / joint.knees[at - count]
        population[at] = softened + math.log(-math.expm1(-softened))
    total += set_population(joint, population)
    for person in range(len(people)):
        eliminate(joint, person)
        for k, at in enumerate(joint.orders[person]):
            mean, sd, lower, upper = conditional(joint, k, at)
            joint.mapped[rows.LINKED, k] = variables[person, at]
            people[person, k] = untruncate((variables[person, at] - mean) / sd, lower, upper)
            total += people[person, k]
    return np.isfinite(total)
