"""One chain's sweeps: the population with the people in tow, each person, and the population alone."""

import math
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.estimators.hierarchical.joint_density import (
    VALUE,
    eliminate,
    find_coordinates,
    joint_density,
    person_density,
    read_person,
    set_population,
)
from racesim.inference.truncated import log_mass
from racesim.inference.vectors import add, combine, copy, dot
from racesim.numerics import helper, kernel

_LONGEST_STEP = 0.9
_DIVERGENT_ENERGY = 1000.0
# The columns of a record. There is one for each person's update, and last one for the population's.
RECORD = 4
LOG_LIKELIHOOD, STEP_SIZE, EVALUATIONS, DIVERGED = range(RECORD)


class Chain(NamedTuple):
    """The population's point is `centre + root w`, where w is nearly standard normal."""

    population: Floats
    people: Floats
    step_sizes: Floats
    most_steps: Integers
    repeats: Integers
    centre: Floats
    root: Floats
    transposed_root: Floats
    inverse_root: Floats


class Trace(NamedTuple):
    """All have the sweeps first. `points` and `gradients` are the population's, for tuning."""

    hypers: Floats
    variables: Floats
    slopes: Floats
    points: Floats
    gradients: Floats
    records: Floats


@kernel
def sweep(joint: Any, chain: Any, trace: Any, target: float, rng: Any) -> None:
    """Fill the trace. With a target acceptance rate, the step sizes are tuned on the way."""
    people, size = chain.people.shape
    own, shared = np.empty((3, size)), np.empty((5, len(chain.population)))
    population, points = np.empty_like(chain.population), np.empty_like(chain.people)
    for draw in range(len(trace.hypers)):
        records, gain = trace.records[draw], 1.5 / (2 + draw) ** 0.6 if target else 0.0
        copy(population, chain.population)
        add(population, -1.0, chain.centre)
        for at in range(len(population)):
            shared[0, at] = dot(chain.inverse_root[at], population)
        _orbit(joint, chain, people, shared, trace, draw, target, gain, rng)
        set_population(joint, chain.population)
        for person in range(people):
            eliminate(joint, person)
            for _ in range(chain.repeats[person]):
                copy(own[0], chain.people[person])
                _orbit(joint, chain, person, own, trace, draw, target, gain, rng)
        records[people, EVALUATIONS] *= people

        hypers = trace.hypers[draw]
        copy(hypers, joint.hypers[VALUE])
        move_centred(joint, hypers, trace.variables[draw], rng)
        if find_coordinates(joint, hypers, trace.variables[draw], population, points):
            copy(chain.population, population)
            for person in range(people):
                copy(chain.people[person], points[person])
        else:
            set_population(joint, chain.population)
            copy(hypers, joint.hypers[VALUE])


@kernel
def _orbit(
    joint: Any, chain: Any, block: int, rows: Any, trace: Any, draw: int, target: float, gain: float, rng: Any
) -> None:
    """Hamiltonian Monte Carlo on a person, or on the population, for about a quarter of an orbit.

    The point is nearly standard normal. That part of the motion is a rotation, which is exact, so that
    only the remainder limits the step size (Shahbaba et al., 2014).
    """
    point, gradient, momentum, record = rows[0], rows[1], rows[2], trace.records[draw, block]
    for k in range(len(point)):
        momentum[k] = rng.standard_normal()
    energy = 0.5 * dot(momentum, momentum) - _evaluate(joint, chain, block, rows)
    if energy == np.inf and block < len(chain.people):
        # Rounding has put the person on a bound, from where no step leads back.
        for k in range(len(point)):
            point[k] = 0.0
        energy = 0.5 * dot(momentum, momentum) - _evaluate(joint, chain, block, rows)
    _keep(joint, chain, block, rows, trace, draw)
    # The odd short step frees a chain from a corner that is too tight for the usual one.
    step = chain.step_sizes[block] * (0.35 if rng.random() < 0.1 else 0.85 + 0.3 * rng.random())
    steps = max(1, min(int(0.6 * math.pi / step + rng.random()), chain.most_steps[block]))
    cosine, sine, error = math.cos(step), math.sin(step), 0.0
    record[STEP_SIZE], record[EVALUATIONS] = chain.step_sizes[block], record[EVALUATIONS] + 1
    for _ in range(steps):
        for k in range(len(point)):
            kicked = momentum[k] + 0.5 * step * (gradient[k] + point[k])
            point[k], momentum[k] = cosine * point[k] + sine * kicked, cosine * kicked - sine * point[k]
        density = _evaluate(joint, chain, block, rows)
        for k in range(len(point)):
            momentum[k] += 0.5 * step * (gradient[k] + point[k])
        record[EVALUATIONS] += 1
        error = 0.5 * dot(momentum, momentum) - density - energy
        if not np.isfinite(error):
            break
    record[DIVERGED] = not error < _DIVERGENT_ENERGY
    acceptance = 0.0 if record[DIVERGED] else math.exp(min(-error, 0.0))
    if rng.random() < acceptance:
        _keep(joint, chain, block, rows, trace, draw)
    chain.step_sizes[block] = min(record[STEP_SIZE] * math.exp(gain * (acceptance - target)), _LONGEST_STEP)


@helper
def _evaluate(joint: Any, chain: Any, block: int, rows: Any) -> float:
    if block < len(chain.people):
        return person_density(joint, block, rows[0], rows[1])
    combine(rows[3], rows[0], chain.transposed_root)
    add(rows[3], 1.0, chain.centre)
    density = joint_density(joint, rows[3], chain.people, rows[4])
    combine(rows[1], rows[4], chain.root)
    return density


@helper
def _keep(joint: Any, chain: Any, block: int, rows: Any, trace: Any, draw: int) -> None:
    """Make the last point that was evaluated the chain's."""
    if block < len(chain.people):
        copy(chain.people[block], rows[0])
        read_person(joint, block, trace.variables[draw, block], trace.slopes[draw, block])
        trace.records[draw, block, LOG_LIKELIHOOD] = joint.log_likelihoods[block]
    else:
        copy(chain.population, rows[3])
        copy(trace.points[draw], rows[3])
        copy(trace.gradients[draw], rows[4])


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
