"""The joint posterior, in coordinates that take the funnel out of it.

Each person's log-likelihood has a quadratic approximation. With the population distributions, that makes
a normal distribution for the person. Its conditionals, one parameter after another and each cut off at
its bounds, map standard normal coordinates to the person's parameters. Where the data say little these
are the non-centred coordinates, where they say much the centred ones, and correlations are allowed for.
The density is exact whatever the approximation: a poor one only slows a sampler down.

A point of the population has a coordinate for each coefficient, standard normal under its prior, and then
one for each scale, which is logarithmic below the scale's knee and linear above.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from racesim.inference.density import Floats
from racesim.inference.priors import SCALES
from racesim.inference.truncated import log_mass, normal_cdf, normal_density, truncate, untruncate
from racesim.numerics import helper, kernel
from racesim.numerics.memory import call

Integers = NDArray[np.intp]
_LOG, _PROBIT = SCALES.index("log"), SCALES.index("probit")
_ROUNDING = 1e-13
# The rows of `Joint.hypers`: a value, its derivative by its coordinate, and the density's by the value.
VALUE, _STRETCH, _SLOPE = range(3)
# The rows of `Joint.work`, whose columns are a person's parameters in that person's order.
_ROWS = 18
_LOCATION, _SCALE, _PULL, _MEAN, _SD, _LOWER, _UPPER, _IMAGE, _LINKED = range(9)
_BY_Z, _BY_LOWER, _BY_UPPER, _MASS_BY_LOWER, _MASS_BY_UPPER, _UNLINKING, _BAR, _MEAN_BAR, _SD_BAR = range(
    9, _ROWS
)


class Joint(NamedTuple):
    likelihoods: Integers  # person: a C function and its context
    parameters: Integers  # parameter: its place in `values`, and its link
    bounds: Floats
    owners: Integers
    weights: Floats
    coefficient_priors: Floats
    scale_means: Floats
    knees: Floats
    orders: Integers  # person: the parameters, in the order of the map
    curvatures: Floats  # the approximation, in that order, is
    pulls: Floats  # pulls x - x curvatures x / 2
    hypers: Floats
    values: Floats  # person: the likelihood's last argument,
    slopes: Floats  # its gradient there
    log_likelihoods: Floats  # and its value
    factor: Floats
    factor_bar: Floats
    work: Floats
    spare: Floats


def workspace(people: int, size: int, coefficients: int) -> dict[str, Any]:
    """The fields of `Joint` that start empty."""
    shapes = {
        "knees": (size,),
        "curvatures": (people, size, size),
        "pulls": (people, size),
        "hypers": (3, coefficients + size),
        "log_likelihoods": (people,),
        "factor": (size, size),
        "factor_bar": (size, size),
        "work": (_ROWS, size),
        "spare": (4, size),
    }
    return {name: np.zeros(shape) for name, shape in shapes.items()} | {
        "orders": np.zeros((people, size), dtype=np.intp)
    }


@kernel(allocates=False)
def joint_density(joint: Any, population: Any, people: Any, gradient: Any) -> float:
    """The log density, and its gradient by the population's point."""
    hypers, count, total = joint.hypers, len(joint.owners), set_population(joint, population)
    for person in range(len(people)):
        eliminate(joint, person)
        total += person_density(joint, person, people[person], joint.spare[0])
        if not total > -np.inf:
            return -np.inf
        _add_population_slopes(joint, person)
    for at in range(len(population)):
        by_prior = -population[at] if at < count else 1 - hypers[_STRETCH, at] / joint.knees[at - count]
        gradient[at] = hypers[_SLOPE, at] * hypers[_STRETCH, at] + by_prior
    return total


@kernel(allocates=False)
def set_population(joint: Any, point: Any) -> float:
    """Fill `hypers` for a point. Returns the point's log prior density."""
    hypers, count, total = joint.hypers, len(joint.owners), 0.0
    for at in range(count):
        prior = joint.coefficient_priors[at]
        mean, sd = prior[0], prior[1]
        image, stretch, _, _ = truncate(point[at], (prior[2] - mean) / sd, (prior[3] - mean) / sd)
        hypers[VALUE, at], hypers[_STRETCH, at], hypers[_SLOPE, at] = mean + sd * image, sd * stretch, 0.0
        total -= 0.5 * point[at] ** 2
    for at in range(count, len(point)):
        knee, rate = joint.knees[at - count], 1 / joint.scale_means[at - count]
        softened = max(point[at], 0.0) + math.log1p(math.exp(-abs(point[at])))
        hypers[VALUE, at], hypers[_STRETCH, at] = knee * softened, knee * math.exp(point[at] - softened)
        hypers[_SLOPE, at] = -rate
        total += point[at] - softened - rate * knee * softened
    return total


@kernel(allocates=False)
def eliminate(joint: Any, person: int) -> None:
    """Gaussian elimination from the last parameter: row k of `factor` is then k given those before it."""
    factor, work, order, locations = joint.factor, joint.work, joint.orders[person], joint.spare[3]
    pull, size = work[_PULL], len(order)
    for k in range(size):
        locations[k] = 0.0
    for at in range(len(joint.owners)):
        locations[joint.owners[at]] += joint.weights[person, at] * joint.hypers[VALUE, at]
    for k in range(size):
        location, scale = locations[order[k]], joint.hypers[VALUE, len(joint.owners) + order[k]]
        work[_LOCATION, k], work[_SCALE, k] = location, scale
        for m in range(k + 1):
            factor[k, m] = joint.curvatures[person, k, m]
        factor[k, k] += 1 / scale**2
        pull[k] = joint.pulls[person, k] + location / scale**2
    for k in range(size - 1, -1, -1):
        row, variance = factor[k], 1 / factor[k, k]
        work[_SD, k] = math.sqrt(variance)
        for n in range(k):
            share, other = row[n] * variance, factor[n]
            pull[n] -= share * pull[k]
            for m in range(n + 1):
                other[m] -= share * row[m]


@helper
def _conditional(joint: Any, k: int, parameter: int) -> tuple[float, float, float, float]:
    """The mean, the SD and the standardised bounds of the k-th parameter, given the earlier ones."""
    work = joint.work
    pull, sd = work[_PULL, k], work[_SD, k]
    for m in range(k):
        pull -= joint.factor[k, m] * work[_LINKED, m]
    mean = pull * sd * sd
    return mean, sd, (joint.bounds[parameter, 0] - mean) / sd, (joint.bounds[parameter, 1] - mean) / sd


@kernel(allocates=False)
def person_density(joint: Any, person: int, point: Any, gradient: Any) -> float:
    """The terms of the joint density that hold one person's point. `eliminate` comes first."""
    work, order, total = joint.work, joint.orders[person], 0.0
    values, slopes, is_known = joint.values[person], joint.slopes[person], True
    for k in range(len(order)):
        at, z = order[k], point[k]
        mean, sd, lower, upper = _conditional(joint, k, at)
        work[_MEAN, k], work[_LOWER, k], work[_UPPER, k] = mean, lower, upper
        image, work[_BY_Z, k], work[_BY_LOWER, k], work[_BY_UPPER, k] = truncate(z, lower, upper)
        mass, work[_MASS_BY_LOWER, k], work[_MASS_BY_UPPER, k] = log_mass(lower, upper)
        linked, scale = mean + sd * image, work[_SCALE, k]
        if not joint.bounds[at, 0] < linked < joint.bounds[at, 1]:
            joint.log_likelihoods[person] = np.nan
            return -np.inf
        deviation = (linked - work[_LOCATION, k]) / scale
        work[_IMAGE, k], work[_LINKED, k], work[_BAR, k] = image, linked, -deviation / scale
        total += math.log(sd / scale) + mass + 0.5 * (image * image - z * z - deviation * deviation)
        value, work[_UNLINKING, k] = _unlink(joint.parameters[at, 1], linked)
        is_known &= abs(values[joint.parameters[at, 0]] - value) <= _ROUNDING * abs(value)
        values[joint.parameters[at, 0]] = value
    # Each kind of update starts where the other ended, which the likelihood has often just seen.
    if not is_known or np.isnan(joint.log_likelihoods[person]):
        arguments = (joint.likelihoods[person, 1], values.ctypes.data, slopes.ctypes.data)
        joint.log_likelihoods[person] = call(joint.likelihoods[person, 0], arguments)
    total += joint.log_likelihoods[person]

    for k in range(len(order) - 1, -1, -1):
        at, sd, image, scale = order[k], work[_SD, k], work[_IMAGE, k], work[_SCALE, k]
        location = work[_LOCATION, k]
        total -= log_mass((joint.bounds[at, 0] - location) / scale, (joint.bounds[at, 1] - location) / scale)[
            0
        ]
        bar = work[_BAR, k] + slopes[joint.parameters[at, 0]] * work[_UNLINKING, k]
        image_bar = bar * sd + image
        gradient[k] = image_bar * work[_BY_Z, k] - point[k]
        lower_bar = image_bar * work[_BY_LOWER, k] + work[_MASS_BY_LOWER, k]
        upper_bar = image_bar * work[_BY_UPPER, k] + work[_MASS_BY_UPPER, k]
        mean_bar = bar - (lower_bar + upper_bar) / sd
        work[_MEAN_BAR, k] = mean_bar
        work[_SD_BAR, k] = bar * image + (1 - lower_bar * work[_LOWER, k] - upper_bar * work[_UPPER, k]) / sd
        for m in range(k):
            work[_BAR, m] -= mean_bar * sd * sd * joint.factor[k, m]
        total += 0.0 * gradient[k]  # a gradient that is not finite rules the point out
    return total if np.isfinite(total) else -np.inf


@helper
def _unlink(link: int, linked: float) -> tuple[float, float]:
    """A parameter in its own units, and the derivative."""
    if link == _PROBIT:
        return normal_cdf(linked), normal_density(linked)
    if link == _LOG:
        return math.exp(linked), math.exp(linked)
    return linked, 1.0


@helper
def _add_population_slopes(joint: Any, person: int) -> None:
    """Take the derivatives by the conditional means and SDs back through `eliminate`, in reverse mode."""
    work, factor, bar, order = joint.work, joint.factor, joint.factor_bar, joint.orders[person]
    pull_bar, by_location, count = joint.spare[1], joint.spare[2], len(joint.owners)
    for k in range(len(order)):
        row, row_bar, sd = factor[k], bar[k], work[_SD, k]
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
        mean_bar, pull = work[_MEAN_BAR, k], work[_PULL, k]
        for m in range(k):
            row_bar[m] = -variance * (row_bar[m] + pull_bar[m] * pull + mean_bar * work[_LINKED, m])
        row_bar[k] = variance * (
            variance * (twice + pulled * pull) - mean_bar * work[_MEAN, k] - 0.5 * sd * work[_SD_BAR, k]
        )
        pull_bar[k] = variance * (mean_bar - pulled)

        at, location, scale = order[k], work[_LOCATION, k], work[_SCALE, k]
        lower, upper = (joint.bounds[at, 0] - location) / scale, (joint.bounds[at, 1] - location) / scale
        _, by_lower, by_upper = log_mass(lower, upper)
        deviation = (work[_LINKED, k] - location) / scale
        by_location[at] = (deviation + by_lower + by_upper + pull_bar[k] / scale) / scale
        through_map = -2 * (row_bar[k] + pull_bar[k] * location) / scale**2
        joint.hypers[_SLOPE, count + at] += (
            deviation**2 - 1 + by_lower * lower + by_upper * upper + through_map
        ) / scale
    for at in range(count):
        joint.hypers[_SLOPE, at] += joint.weights[person, at] * by_location[joint.owners[at]]


@helper
def read_person(joint: Any, person: int, linked: Any, slopes: Any) -> None:
    """The parameters of the last `person_density`, and the log-likelihood's gradient by them."""
    for k, at in enumerate(joint.orders[person]):
        linked[at] = joint.work[_LINKED, k]
        slopes[at] = joint.slopes[person, joint.parameters[at, 0]] * joint.work[_UNLINKING, k]


@kernel(allocates=False)
def find_coordinates(joint: Any, hypers: Any, linked: Any, population: Any, people: Any) -> bool:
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
            mean, sd, lower, upper = _conditional(joint, k, at)
            joint.work[_LINKED, k] = linked[person, at]
            people[person, k] = untruncate((linked[person, at] - mean) / sd, lower, upper)
            total += people[person, k]
    return np.isfinite(total)
