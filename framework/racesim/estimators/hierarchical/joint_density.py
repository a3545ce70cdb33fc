"""The joint posterior, in coordinates that take the funnel out of it.

Each person's log-likelihood has a quadratic approximation. With the population distributions, that makes
a normal distribution for the person. Its conditionals, one variable after another and each cut off at
its bounds, map standard normal coordinates to the person's variables. Where the data say little these
are the non-centred coordinates, where they say much the centred ones, and correlations are allowed for.
The density is exact whatever the approximation: a poor one only slows a sampler down.

A point of the population has a coordinate for each coefficient, standard normal under its prior, and then
one for each scale, through a softplus: logarithmic below the scale's unit and linear above.

A person's *variables* are their parameters, on the linked scale, and then their random effects. The
population's hyperparameters, `hypers`, are its coefficients, and then the scales of the parameters and of
the random effects. Gradients are taken in reverse mode: an *adjoint* is the log density's derivative by an
intermediate result.
"""

import math
from functools import cache
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from racesim.arrays import Floats, Integers
from racesim.estimators.bayes.coordinates import softplus
from racesim.inference.priors import SCALES
from racesim.inference.truncated import log_mass, normal_cdf, normal_density, truncate, untruncate
from racesim.inference.vectors import copy, dot
from racesim.numerics import helper, kernel
from racesim.numerics.compiling import entry_point
from racesim.numerics.memory import c_signature, call, floats_at, unpacker

# The rows of `hypers`: a value, its derivative by its coordinate, and its adjoint.
VALUE, DERIVATIVE, HYPER_ADJOINT = range(3)
# The rows of `ordered`, whose columns are a person's variables in the order of that person's map: the
# conditional distribution, the value in its SDs and on the linked scale, adjoints, and derivatives of the
# truncation.
ORDERED_ROWS = 16
LINEAR, MEAN, SD, LOWER, UPPER, STANDARD, LINKED = range(7)
ADJOINT, MEAN_ADJOINT, SD_ADJOINT, LINEAR_ADJOINT = range(7, 11)
BY_Z, BY_LOWER, BY_UPPER, MASS_BY_LOWER, MASS_BY_UPPER = range(11, ORDERED_ROWS)
# The rows of `own`, whose columns are the same variables in the population's order.
OWN_ROWS = 9
VARIABLE, LOCATION, SCALE, PRIOR_LINEAR, LINK_DERIVATIVE = range(5)
VARIABLE_ADJOINT, LOCATION_ADJOINT, SCALE_ADJOINT, SPARE = range(5, OWN_ROWS)

_Vector = Annotated[Floats, numba.float64[::1]]
_Matrix = Annotated[Floats, numba.float64[:, ::1]]
_Indices = Annotated[Integers, numba.intp[::1]]
_IndexRows = Annotated[Integers, numba.intp[:, ::1]]


class Joint(NamedTuple):
    """The fields from `bounds` to `scale_means` are those of `PopulationModel`."""

    likelihoods: _IndexRows  # person: a C function and its context
    links: _Indices
    bounds: _Matrix
    fixed_loadings: _Matrix
    cross_loaded: _Matrix
    scale_of: _Indices
    owners: _Indices
    weights: _Matrix
    coefficient_priors: _Matrix
    scale_means: _Vector
    scale_units: _Vector
    orders: _IndexRows  # person: the variables, in the order of the map
    curvatures: Annotated[Floats, numba.float64[:, :, ::1]]  # and the `Approximation`, in that order
    linear: _Matrix
    points: _Matrix  # person: their point, which the population's density holds fixed
    person: _Indices  # whose density the people's C function gives
    hypers: _Matrix
    loadings: _Matrix
    loadings_adjoint: _Matrix
    precision: _Matrix  # of the variables in the population, but for truncation
    precision_adjoint: _Matrix
    values: _Matrix  # person: the likelihood's last argument,
    gradients: _Matrix  # its gradient there
    log_likelihoods: _Vector  # and its value
    factor: _Matrix
    factor_adjoint: _Matrix
    ordered: _Matrix
    own: _Matrix


_joint_at = unpacker(Joint)
_LOG, _PROBIT = SCALES.index("log"), SCALES.index("probit")
_ROUNDING = 1e-13


@cache
def compiled_densities() -> tuple[Any, Any]:
    """The C functions, for a `LogDensity`, of one person's point and of the population's."""
    return entry_point(_of_person, c_signature(3)), entry_point(_of_population, c_signature(3))


def _of_person(address: int, point: int, gradient: int) -> float:
    joint = _joint_at(address)
    shape = (len(joint.scale_of),)
    return person_density(joint, joint.person[0], floats_at(point, shape), floats_at(gradient, shape))


def _of_population(address: int, point_address: int, gradient_address: int) -> float:
    joint = _joint_at(address)
    hypers, own, count = joint.hypers, joint.own, len(joint.owners)
    point, gradient = (
        floats_at(point_address, hypers.shape[1:]),
        floats_at(gradient_address, hypers.shape[1:]),
    )
    total = set_population(joint, point)
    joint.precision_adjoint[:] = 0.0
    joint.loadings_adjoint[:] = 0.0
    for person in range(len(joint.points)):
        eliminate(joint, person)
        total += person_density(joint, person, joint.points[person], own[SPARE])
        if not total > -np.inf:
            return -np.inf
        reverse_elimination(joint, person)
        for at in range(count):
            hypers[HYPER_ADJOINT, at] += joint.weights[person, at] * own[LOCATION_ADJOINT, joint.owners[at]]
        for at, scale in enumerate(joint.scale_of):
            hypers[HYPER_ADJOINT, count + scale] += own[SCALE_ADJOINT, at]
    reverse_precision(joint)
    for at in range(len(point)):
        derivative = hypers[DERIVATIVE, at]
        by_prior = -point[at] if at < count else 1 - derivative / joint.scale_units[at - count]
        gradient[at] = hypers[HYPER_ADJOINT, at] * derivative + by_prior
    return total


@kernel(allocates=False)
def set_population(joint: Any, point: Any) -> float:
    """Fill `hypers`, `loadings` and `precision` for a point. Returns the point's log prior density."""
    values, derivatives, adjoints = joint.hypers[VALUE], joint.hypers[DERIVATIVE], joint.hypers[HYPER_ADJOINT]
    count, total = len(joint.owners), 0.0
    for at in range(count):
        prior = joint.coefficient_priors[at]
        mean, sd = prior[0], prior[1]
        standard, derivative, _, _ = truncate(point[at], (prior[2] - mean) / sd, (prior[3] - mean) / sd)
        values[at], derivatives[at], adjoints[at] = mean + sd * standard, sd * derivative, 0.0
        total -= 0.5 * point[at] ** 2
    for at in range(count, len(point)):
        unit, rate = joint.scale_units[at - count], 1 / joint.scale_means[at - count]
        softened, share = softplus(point[at])
        values[at], derivatives[at], adjoints[at] = unit * softened, unit * share, -rate
        total += point[at] - softened - rate * unit * softened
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
    work, total = joint.ordered, 0.0
    for k, at in enumerate(joint.orders[person]):
        mean, sd, lower, upper = conditional(joint, k, at)
        work[MEAN, k], work[LOWER, k], work[UPPER, k] = mean, lower, upper
        z = point[k]
        standard, work[BY_Z, k], work[BY_LOWER, k], work[BY_UPPER, k] = truncate(z, lower, upper)
        mass, work[MASS_BY_LOWER, k], work[MASS_BY_UPPER, k] = log_mass(lower, upper)
        linked = mean + sd * standard
        if not joint.bounds[at, 0] < linked < joint.bounds[at, 1]:
            return -np.inf
        work[STANDARD, k], work[LINKED, k], joint.own[VARIABLE, at] = standard, linked, linked
        total += math.log(sd / joint.own[SCALE, at]) + mass + 0.5 * (standard * standard - z * z)
    return total


@helper
def _in_population(joint: Any) -> float:
    """The variables' log density, but for the scales' logarithms, which `_map` has; and its adjoints."""
    own, loadings, size, total = joint.own, joint.loadings, len(joint.loadings), 0.0
    variables, adjoints = own[VARIABLE], own[VARIABLE_ADJOINT]
    for at in range(len(variables) - 1, -1, -1):
        centre, scale, effects = own[LOCATION, at], own[SCALE, at], loadings.shape[1] * (at < size)
        for j in range(effects):
            centre += loadings[at, j] * variables[size + j]
        lower, upper = (joint.bounds[at, 0] - centre) / scale, (joint.bounds[at, 1] - centre) / scale
        mass, by_lower, by_upper = log_mass(lower, upper)
        deviation = (variables[at] - centre) / scale
        total -= 0.5 * deviation * deviation + mass
        adjoints[at], own[LOCATION_ADJOINT, at] = (
            -deviation / scale,
            (deviation + by_lower + by_upper) / scale,
        )
        own[SCALE_ADJOINT, at] = (deviation * deviation - 1 + by_lower * lower + by_upper * upper) / scale
        for j in range(effects):
            adjoints[size + j] += loadings[at, j] * own[LOCATION_ADJOINT, at]
    return total


@helper
def _add_likelihood(joint: Any, person: int) -> float:
    """Add the log-likelihood's gradient to the variables' adjoints, and return its value."""
    own, values, gradients, is_known = joint.own, joint.values[person], joint.gradients[person], True
    for at in range(len(joint.links)):
        value, own[LINK_DERIVATIVE, at] = _unlink(joint.links[at], own[VARIABLE, at])
        is_known &= abs(values[at] - value) <= _ROUNDING * abs(value)
        values[at] = value
    # Each kind of update starts where the other ended, which the likelihood has often just seen.
    if not is_known or np.isnan(joint.log_likelihoods[person]):
        arguments = (joint.likelihoods[person, 1], values.ctypes.data, gradients.ctypes.data)
        joint.log_likelihoods[person] = call(joint.likelihoods[person, 0], arguments)
    for at in range(len(joint.links)):
        own[VARIABLE_ADJOINT, at] += gradients[at] * own[LINK_DERIVATIVE, at]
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
    """Take the variables' adjoints back to the point and the conditionals. Returns the gradient's sum."""
    work, order, adjoints, total = joint.ordered, joint.orders[person], joint.ordered[ADJOINT], 0.0
    for k, at in enumerate(order):
        adjoints[k] = joint.own[VARIABLE_ADJOINT, at]
    for k in range(len(order) - 1, -1, -1):
        adjoint, sd, standard = adjoints[k], work[SD, k], work[STANDARD, k]
        by_standard = adjoint * sd + standard
        gradient[k] = by_standard * work[BY_Z, k] - point[k]
        by_lower = by_standard * work[BY_LOWER, k] + work[MASS_BY_LOWER, k]
        by_upper = by_standard * work[BY_UPPER, k] + work[MASS_BY_UPPER, k]
        by_bounds = by_lower * work[LOWER, k] + by_upper * work[UPPER, k]
        by_mean = adjoint - (by_lower + by_upper) / sd
        work[MEAN_ADJOINT, k], work[SD_ADJOINT, k] = by_mean, adjoint * standard + (1 - by_bounds) / sd
        for m in range(k):
            adjoints[m] -= by_mean * sd * sd * joint.factor[k, m]
        total += gradient[k]
    return total


@helper
def read_person(joint: Any, person: int, variables: Any, gradients: Any) -> None:
    """The variables of the last `person_density`, and the log-likelihood's gradient by the parameters."""
    for at in range(len(variables)):
        variables[at] = joint.own[VARIABLE, at]
    for at in range(len(gradients)):
        gradients[at] = joint.gradients[person, at] * joint.own[LINK_DERIVATIVE, at]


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
        softened = hypers[at] / joint.scale_units[at - count]
        population[at] = softened + math.log(-math.expm1(-softened))
    total += set_population(joint, population)
    for person in range(len(people)):
        eliminate(joint, person)
        for k, at in enumerate(joint.orders[person]):
            mean, sd, lower, upper = conditional(joint, k, at)
            joint.ordered[LINKED, k] = variables[person, at]
            people[person, k] = untruncate((variables[person, at] - mean) / sd, lower, upper)
            total += people[person, k]
    return np.isfinite(total)


@helper
def fill_loadings(joint: Any) -> None:
    size, first = len(joint.loadings), len(joint.owners) - len(joint.cross_loaded)
    for at in range(size):
        copy(joint.loadings[at], joint.fixed_loadings[at])
        for cross in range(len(joint.cross_loaded)):
            loading = joint.hypers[VALUE, first + cross]
            joint.loadings[at, joint.owners[first + cross] - size] += loading * joint.cross_loaded[cross, at]


@helper
def fill_precision(joint: Any) -> None:
    """Each variable, less its random effects, is independent of the others."""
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
    linear, locations, prior_linear = joint.ordered[LINEAR], joint.own[LOCATION], joint.own[PRIOR_LINEAR]
    for at in range(len(order)):
        locations[at] = prior_linear[at] = 0.0
    for at in range(len(joint.owners)):
        locations[joint.owners[at]] += joint.weights[person, at] * joint.hypers[VALUE, at]
    for at in range(size):
        prior_linear[at] = locations[at] * joint.precision[at, at]
        for j in range(loadings.shape[1]):
            prior_linear[size + j] -= loadings[at, j] * prior_linear[at]
    for k in range(len(order)):
        prior = joint.precision[order[k]]
        for m in range(k + 1):
            factor[k, m] = joint.curvatures[person, k, m] + prior[order[m]]
        linear[k] = joint.linear[person, k] + prior_linear[order[k]]
    for k in range(len(order) - 1, -1, -1):
        row, variance = factor[k], 1 / factor[k, k]
        joint.ordered[SD, k] = math.sqrt(variance)
        for n in range(k):
            share, other = row[n] * variance, factor[n]
            linear[n] -= share * linear[k]
            for m in range(n + 1):
                other[m] -= share * row[m]


@helper
def conditional(joint: Any, k: int, variable: int) -> tuple[float, float, float, float]:
    """The mean, the SD and the standardised bounds of the k-th variable, given the earlier ones."""
    linear, sd = joint.ordered[LINEAR, k], joint.ordered[SD, k]
    for m in range(k):
        linear -= joint.factor[k, m] * joint.ordered[LINKED, m]
    mean = linear * sd * sd
    return mean, sd, (joint.bounds[variable, 0] - mean) / sd, (joint.bounds[variable, 1] - mean) / sd


@kernel(allocates=False)
def reverse_elimination(joint: Any, person: int) -> None:
    """Take the adjoints of the conditional means and SDs back to the population's distribution."""
    ordered, own, factor, adjoint = joint.ordered, joint.own, joint.factor, joint.factor_adjoint
    order, linear_adjoint, prior_adjoint = joint.orders[person], ordered[LINEAR_ADJOINT], own[SPARE]
    for k in range(len(order)):
        row, by_row, sd = factor[k], adjoint[k], ordered[SD, k]
        variance, twice, shift = sd * sd, 0.0, 0.0
        for m in range(k):
            by_row[m] = 0.0
        for n in range(k):
            other, along = adjoint[n], 0.0
            for m in range(n + 1):
                along += other[m] * row[m]
                by_row[m] += other[m] * row[n]
            by_row[n] += along
            twice += along * row[n]
            shift += linear_adjoint[n] * row[n]
        by_mean, linear = ordered[MEAN_ADJOINT, k], ordered[LINEAR, k]
        for m in range(k):
            by_row[m] = -variance * (by_row[m] + linear_adjoint[m] * linear + by_mean * ordered[LINKED, m])
        by_moments = by_mean * ordered[MEAN, k] + 0.5 * sd * ordered[SD_ADJOINT, k]
        by_row[k] = variance * (variance * (twice + shift * linear) - by_moments)
        prior_adjoint[order[k]] = linear_adjoint[k] = variance * (by_mean - shift)
        for m in range(k + 1):
            joint.precision_adjoint[order[k], order[m]] += by_row[m]
    size = len(joint.loadings)
    for at in range(size):
        by_linear = prior_adjoint[at]
        for j in range(joint.loadings.shape[1]):
            by_linear -= joint.loadings[at, j] * prior_adjoint[size + j]
            by_centre = own[LOCATION_ADJOINT, at] * own[VARIABLE, size + j]
            joint.loadings_adjoint[at, j] += by_centre - prior_adjoint[size + j] * own[PRIOR_LINEAR, at]
        by_location = by_linear * joint.precision[at, at]
        own[LOCATION_ADJOINT, at] += by_location
        own[SCALE_ADJOINT, at] -= 2 * by_location * own[LOCATION, at] / own[SCALE, at]


@helper
def reverse_precision(joint: Any) -> None:
    """Add what everybody's `reverse_elimination` gathered to the adjoints of scales and cross-loadings."""
    adjoint, loadings, size = joint.precision_adjoint, joint.loadings, len(joint.loadings)
    for at in range(len(adjoint)):
        total = adjoint[at, at]
        for j in range(loadings.shape[1] if at < size else 0):
            across, along = adjoint[at, size + j] + adjoint[size + j, at], 0.0
            for i in range(loadings.shape[1]):
                along += loadings[at, i] * (adjoint[size + j, size + i] + adjoint[size + i, size + j])
            total += loadings[at, j] * (0.5 * along - across)
            joint.loadings_adjoint[at, j] += (along - across) * joint.precision[at, at]
        by_scale = -2 * total / joint.own[SCALE, at] ** 3
        joint.hypers[HYPER_ADJOINT, len(joint.owners) + joint.scale_of[at]] += by_scale
    first = len(joint.owners) - len(joint.cross_loaded)
    for cross in range(len(joint.cross_loaded)):
        by_loadings = joint.loadings_adjoint[:, joint.owners[first + cross] - size]
        joint.hypers[HYPER_ADJOINT, first + cross] += dot(joint.cross_loaded[cross], by_loadings)
