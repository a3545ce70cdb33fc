"""The joint posterior, in coordinates that take the funnel out of it.

Each person's log-likelihood has a quadratic approximation. With the population distributions, that makes
a normal distribution for the person. Its conditionals, one variable after another and each cut off at
its bounds, map standard normal coordinates to the person's variables. Where the data say little these
are the non-centred coordinates, where they say much the centred ones, and correlations are allowed for.
The density is exact whatever the approximation: a poor one only slows a sampler down.

A point of the population has a coordinate for each coefficient, standard normal under its prior, and then
one for each scale, which is logarithmic below the scale's knee and linear above.

A person's *variables* are their parameters, on the linked scale, and then their shared effects. The
population's *hypers* are its coefficients, and then the scales of the parameters and of the effects.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.inference.priors import SCALES
from racesim.inference.truncated import log_mass, normal_cdf, normal_density, truncate, untruncate
from racesim.inference.vectors import copy, dot
from racesim.numerics import helper, kernel
from racesim.numerics.memory import call

# The rows of `hypers`: a value, its derivative by its coordinate, and the density's by the value.
VALUE, STRETCH, SLOPE = range(3)
# The rows of `mapped`, whose columns are a person's variables in the order of that person's map.
# A bar is the density's derivative by something.
PULL, MEAN, SD, LOWER, UPPER, IMAGE, LINKED, BAR, MEAN_BAR, SD_BAR, PULL_BAR = range(11)
BY_Z, BY_LOWER, BY_UPPER, MASS_BY_LOWER, MASS_BY_UPPER = range(11, 16)
# The rows of `own`, whose columns are the variables in the population's order.
VARIABLE, LOCATION, SCALE, PRIOR_PULL, UNLINKING, VARIABLE_BAR, LOCATION_BAR, SCALE_BAR, SPARE = range(9)


class Joint(NamedTuple):
    likelihoods: Integers  # person: a C function and its context
    links: Integers  # parameter: its link
    bounds: Floats
    untied_loadings: Floats
    tied_cells: Floats
    scale_of: Integers
    owners: Integers
    weights: Floats
    coefficient_priors: Floats
    scale_means: Floats
    knees: Floats
    orders: Integers  # person: the variables, in the order of the map
    curvatures: Floats  # the approximation, in that order, is
    pulls: Floats  # pulls x - x curvatures x / 2
    hypers: Floats
    loadings: Floats
    loadings_bar: Floats
    precision: Floats  # of the variables in the population, but for truncation
    precision_bar: Floats
    values: Floats  # person: the likelihood's last argument,
    slopes: Floats  # its gradient there
    log_likelihoods: Floats  # and its value
    factor: Floats
    factor_bar: Floats
    mapped: Floats
    own: Floats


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
        total += person_density(joint, person, people[person], own[SPARE])
        if not total > -np.inf:
            return -np.inf
        reverse_elimination(joint, person)
        for at in range(count):
            hypers[SLOPE, at] += joint.weights[person, at] * own[LOCATION_BAR, joint.owners[at]]
        for at, scale in enumerate(joint.scale_of):
            hypers[SLOPE, count + scale] += own[SCALE_BAR, at]
    reverse_precision(joint)
    for at in range(len(population)):
        stretch = hypers[STRETCH, at]
        by_prior = -population[at] if at < count else 1 - stretch / joint.knees[at - count]
        gradient[at] = hypers[SLOPE, at] * stretch + by_prior
    return total


@kernel(allocates=False)
def set_population(joint: Any, point: Any) -> float:
    """Fill `hypers`, `loadings` and `precision` for a point. Returns the point's log prior density."""
    values, stretches, slopes = joint.hypers[VALUE], joint.hypers[STRETCH], joint.hypers[SLOPE]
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
        work[MEAN, k], work[LOWER, k], work[UPPER, k] = mean, lower, upper
        z = point[k]
        image, work[BY_Z, k], work[BY_LOWER, k], work[BY_UPPER, k] = truncate(z, lower, upper)
        mass, work[MASS_BY_LOWER, k], work[MASS_BY_UPPER, k] = log_mass(lower, upper)
        linked = mean + sd * image
        if not joint.bounds[at, 0] < linked < joint.bounds[at, 1]:
            return -np.inf
        work[IMAGE, k], work[LINKED, k], joint.own[VARIABLE, at] = image, linked, linked
        total += math.log(sd / joint.own[SCALE, at]) + mass + 0.5 * (image * image - z * z)
    return total


@helper
def _in_population(joint: Any) -> float:
    """The log density of the variables, but for the scales' logarithms, which `_map` has; and its bars."""
    own, loadings, size, total = joint.own, joint.loadings, len(joint.loadings), 0.0
    variables, bars = own[VARIABLE], own[VARIABLE_BAR]
    for at in range(len(variables) - 1, -1, -1):
        centre, scale, effects = own[LOCATION, at], own[SCALE, at], loadings.shape[1] * (at < size)
        for j in range(effects):
            centre += loadings[at, j] * variables[size + j]
        lower, upper = (joint.bounds[at, 0] - centre) / scale, (joint.bounds[at, 1] - centre) / scale
        mass, by_lower, by_upper = log_mass(lower, upper)
        deviation = (variables[at] - centre) / scale
        total -= 0.5 * deviation * deviation + mass
        bars[at], own[LOCATION_BAR, at] = -deviation / scale, (deviation + by_lower + by_upper) / scale
        own[SCALE_BAR, at] = (deviation * deviation - 1 + by_lower * lower + by_upper * upper) / scale
        for j in range(effects):
            bars[size + j] += loadings[at, j] * own[LOCATION_BAR, at]
    return total


@helper
def _add_likelihood(joint: Any, person: int) -> float:
    """Add the log-likelihood's gradient to the variables' bars, and return its value."""
    own, values, slopes, is_known = joint.own, joint.values[person], joint.slopes[person], True
    for at in range(len(joint.links)):
        value, own[UNLINKING, at] = _unlink(joint.links[at], own[VARIABLE, at])
        is_known &= abs(values[at] - value) <= _ROUNDING * abs(value)
        values[at] = value
    # Each kind of update starts where the other ended, which the likelihood has often just seen.
    if not is_known or np.isnan(joint.log_likelihoods[person]):
        arguments = (joint.likelihoods[person, 1], values.ctypes.data, slopes.ctypes.data)
        joint.log_likelihoods[person] = call(joint.likelihoods[person, 0], arguments)
    for at in range(len(joint.links)):
        own[VARIABLE_BAR, at] += slopes[at] * own[UNLINKING, at]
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
    work, order, bars, total = joint.mapped, joint.orders[person], joint.mapped[BAR], 0.0
    for k, at in enumerate(order):
        bars[k] = joint.own[VARIABLE_BAR, at]
    for k in range(len(order) - 1, -1, -1):
        bar, sd, image = bars[k], work[SD, k], work[IMAGE, k]
        image_bar = bar * sd + image
        gradient[k] = image_bar * work[BY_Z, k] - point[k]
        lower_bar = image_bar * work[BY_LOWER, k] + work[MASS_BY_LOWER, k]
        upper_bar = image_bar * work[BY_UPPER, k] + work[MASS_BY_UPPER, k]
        by_bounds = lower_bar * work[LOWER, k] + upper_bar * work[UPPER, k]
        mean_bar = bar - (lower_bar + upper_bar) / sd
        work[MEAN_BAR, k], work[SD_BAR, k] = mean_bar, bar * image + (1 - by_bounds) / sd
        for m in range(k):
            bars[m] -= mean_bar * sd * sd * joint.factor[k, m]
        total += gradient[k]
    return total


@helper
def read_person(joint: Any, person: int, variables: Any, slopes: Any) -> None:
    """The variables of the last `person_density`, and the log-likelihood's gradient by the parameters."""
    for at in range(len(variables)):
        variables[at] = joint.own[VARIABLE, at]
    for at in range(len(slopes)):
        slopes[at] = joint.slopes[person, at] * joint.own[UNLINKING, at]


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
            joint.mapped[LINKED, k] = variables[person, at]
            people[person, k] = untruncate((variables[person, at] - mean) / sd, lower, upper)
            total += people[person, k]
    return np.isfinite(total)


@helper
def fill_loadings(joint: Any) -> None:
    size, first = len(joint.loadings), len(joint.owners) - len(joint.tied_cells)
    for at in range(size):
        copy(joint.loadings[at], joint.untied_loadings[at])
        for tie in range(len(joint.tied_cells)):
            slope = joint.hypers[VALUE, first + tie]
            joint.loadings[at, joint.owners[first + tie] - size] += slope * joint.tied_cells[tie, at]


@helper
def fill_precision(joint: Any) -> None:
    """Each variable, less its shared effects, is independent of the others."""
    precision, loadings, size = joint.precision, joint.loadings, len(joint.loadings)
    precision[:] = 0.0
    for at in range(len(precision)):
        joint.own[SCALE, at] = joint.hypers[VALUE, len(joint.owners) + joint.scale_of[at]]
        precision[at, at] = 1 / joint.own[SCALE, at] ** 2
    for at in range(size):
        for j in range(loadings.shape[1]):
            weight = loadings[at, j] * precision[at, at]
            precision[at, size + j] = precision[size + j, at] = -weight
            for i in range(loadings.shape[1]):
                precision[size + j, size + i] += weight * loadings[at, i]


@kernel(allocates=False)
def eliminate(joint: Any, person: int) -> None:
    """Gaussian elimination from the last variable: row k of `factor` is then k given those before it."""
    factor, order, loadings, size = joint.factor, joint.orders[person], joint.loadings, len(joint.loadings)
    pull, locations, pulled = joint.mapped[PULL], joint.own[LOCATION], joint.own[PRIOR_PULL]
    for at in range(len(order)):
        locations[at] = pulled[at] = 0.0
    for at in range(len(joint.owners)):
        locations[joint.owners[at]] += joint.weights[person, at] * joint.hypers[VALUE, at]
    for at in range(size):
        pulled[at] = locations[at] * joint.precision[at, at]
        for j in range(loadings.shape[1]):
            pulled[size + j] -= loadings[at, j] * pulled[at]
    for k in range(len(order)):
        prior = joint.precision[order[k]]
        for m in range(k + 1):
            factor[k, m] = joint.curvatures[person, k, m] + prior[order[m]]
        pull[k] = joint.pulls[person, k] + pulled[order[k]]
    for k in range(len(order) - 1, -1, -1):
        row, variance = factor[k], 1 / factor[k, k]
        joint.mapped[SD, k] = math.sqrt(variance)
        for n in range(k):
            share, other = row[n] * variance, factor[n]
            pull[n] -= share * pull[k]
            for m in range(n + 1):
                other[m] -= share * row[m]


@helper
def conditional(joint: Any, k: int, variable: int) -> tuple[float, float, float, float]:
    """The mean, the SD and the standardised bounds of the k-th variable, given the earlier ones."""
    pull, sd = joint.mapped[PULL, k], joint.mapped[SD, k]
    for m in range(k):
        pull -= joint.factor[k, m] * joint.mapped[LINKED, m]
    mean = pull * sd * sd
    return mean, sd, (joint.bounds[variable, 0] - mean) / sd, (joint.bounds[variable, 1] - mean) / sd


@kernel(allocates=False)
def reverse_elimination(joint: Any, person: int) -> None:
    """Take the bars of the conditional means and SDs back to the population's distribution."""
    mapped, own, factor, bar = joint.mapped, joint.own, joint.factor, joint.factor_bar
    order, pull_bar, pulled_bar = joint.orders[person], mapped[PULL_BAR], own[SPARE]
    for k in range(len(order)):
        row, row_bar, sd = factor[k], bar[k], mapped[SD, k]
        variance, twice, pulled = sd * sd, 0.0, 0.0
        for m in range(k):
            row_bar[m] = 0.0
        for n in range(k):
            other, along = bar[n], 0.0
            for m in range(n + 1):
                along += other[m] * row[m]
                row_bar[m] += other[m] * row[n]
            row_bar[n] += along
            twice += along * row[n]
            pulled += pull_bar[n] * row[n]
        mean_bar, pull = mapped[MEAN_BAR, k], mapped[PULL, k]
        for m in range(k):
            row_bar[m] = -variance * (row_bar[m] + pull_bar[m] * pull + mean_bar * mapped[LINKED, m])
        by_moments = mean_bar * mapped[MEAN, k] + 0.5 * sd * mapped[SD_BAR, k]
        row_bar[k] = variance * (variance * (twice + pulled * pull) - by_moments)
        pulled_bar[order[k]] = pull_bar[k] = variance * (mean_bar - pulled)
        for m in range(k + 1):
            joint.precision_bar[order[k], order[m]] += row_bar[m]
    size = len(joint.loadings)
    for at in range(size):
        by_pull = pulled_bar[at]
        for j in range(joint.loadings.shape[1]):
            by_pull -= joint.loadings[at, j] * pulled_bar[size + j]
            by_centre = own[LOCATION_BAR, at] * own[VARIABLE, size + j]
            joint.loadings_bar[at, j] += by_centre - pulled_bar[size + j] * own[PRIOR_PULL, at]
        by_location = by_pull * joint.precision[at, at]
        own[LOCATION_BAR, at] += by_location
        own[SCALE_BAR, at] -= 2 * by_location * own[LOCATION, at] / own[SCALE, at]


@helper
def reverse_precision(joint: Any) -> None:
    """Add what everybody's `reverse_elimination` gathered to the slopes of the scales and the ties."""
    bar, loadings, size = joint.precision_bar, joint.loadings, len(joint.loadings)
    for at in range(len(bar)):
        total = bar[at, at]
        for j in range(loadings.shape[1] if at < size else 0):
            across, along = bar[at, size + j] + bar[size + j, at], 0.0
            for i in range(loadings.shape[1]):
                along += loadings[at, i] * (bar[size + j, size + i] + bar[size + i, size + j])
            total += loadings[at, j] * (0.5 * along - across)
            joint.loadings_bar[at, j] += (along - across) * joint.precision[at, at]
        slope = -2 * total / joint.own[SCALE, at] ** 3
        joint.hypers[SLOPE, len(joint.owners) + joint.scale_of[at]] += slope
    first = len(joint.owners) - len(joint.tied_cells)
    for tie in range(len(joint.tied_cells)):
        by_loadings = joint.loadings_bar[:, joint.owners[first + tie] - size]
        joint.hypers[SLOPE, first + tie] += dot(joint.tied_cells[tie], by_loadings)
