"""One chain's Gibbs sweeps, each of three kinds of update.

The population moves with the people's points held fixed, so that their parameters move along with it. Then
each person moves. Last, the population moves with the people's parameters held fixed: the centred update.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.estimators.hierarchical.joint_density import (
    VALUE,
    eliminate,
    find_coordinates,
    read_person,
    set_population,
)
from racesim.inference.hamiltonian import (
    ACCEPTANCE,
    GRADIENT,
    LOG_DENSITY,
    POINT,
    POSITION,
    STATE_ROWS,
    STEP_SIZE,
    STEPS,
    Hamiltonian,
    evaluate,
    split_transition,
)
from racesim.inference.truncated import log_mass
from racesim.inference.vectors import add, combine, copy
from racesim.numerics import helper, kernel

_LONGEST_STEP = 0.9


class Chain(NamedTuple):
    """A chain's point of the population, and its tuning. Where that is by block, the population is last."""

    population: Floats
    step_sizes: Floats
    most_steps: Integers
    repeats: Integers
    of_person: Hamiltonian
    of_population: Hamiltonian
    whitening: Floats  # the inverse of the latter's transposed root


class Trace(NamedTuple):
    """All have the sweeps first. `points` and `gradients` are the population's, and `records` by block."""

    hypers: Floats
    variables: Floats
    log_likelihoods: Floats
    likelihood_gradients: Floats
    points: Floats
    gradients: Floats
    records: Floats


@kernel
def sweep(joint: Any, chain: Any, trace: Any, target: float, rng: Any) -> None:
    """Fill the trace. With a target acceptance rate, the step sizes are tuned on the way."""
    people, size = joint.points.shape
    own, shared = np.empty((STATE_ROWS, size)), np.empty((STATE_ROWS, len(chain.population)))
    population, points = np.empty_like(chain.population), np.empty_like(joint.points)
    for draw in range(len(trace.hypers)):
        gain = 1.5 / (2 + draw) ** 0.6 if target else 0.0
        copy(population, chain.population)
        add(population, -1.0, chain.of_population.centre)
        combine(shared[POSITION], population, chain.whitening)
        _update(joint, chain, people, shared, trace, draw, target, gain, rng)
        trace.records[draw, people, STEPS] *= people
        set_population(joint, chain.population)
        for person in range(people):
            joint.person[0] = person
            eliminate(joint, person)
            for _ in range(chain.repeats[person]):
                copy(own[POSITION], joint.points[person])
                _update(joint, chain, person, own, trace, draw, target, gain, rng)

        hypers = trace.hypers[draw]
        copy(hypers, joint.hypers[VALUE])
        _update_centred(joint, hypers, trace.variables[draw], rng)
        if find_coordinates(joint, hypers, trace.variables[draw], population, points):
            copy(chain.population, population)
            for person in range(people):
                copy(joint.points[person], points[person])
        else:
            set_population(joint, chain.population)
            copy(hypers, joint.hypers[VALUE])


@kernel
def _update(
    joint: Any,
    chain: Any,
    block: int,
    state: Any,
    trace: Any,
    draw: int,
    target: float,
    gain: float,
    rng: Any,
) -> None:
    """One Hamiltonian transition of a person, or of the population."""
    is_person, record = block < len(joint.points), trace.records[draw, block]
    model = chain.of_person if is_person else chain.of_population
    record[LOG_DENSITY] = evaluate(model, state)
    if is_person and record[LOG_DENSITY] == -np.inf:
        # Rounding has put the person on a bound, from where no step leads back.
        state[POSITION] = 0.0
        record[LOG_DENSITY] = evaluate(model, state)
    _keep(joint, chain, block, state, trace, draw)
    record[STEP_SIZE] = chain.step_sizes[block]
    record[STEPS] += 1
    if split_transition(model, state, record, chain.most_steps[block], rng):
        _keep(joint, chain, block, state, trace, draw)
    growth = math.exp(gain * (record[ACCEPTANCE] - target))
    chain.step_sizes[block] = min(record[STEP_SIZE] * growth, _LONGEST_STEP)


@helper
def _keep(joint: Any, chain: Any, block: int, state: Any, trace: Any, draw: int) -> None:
    """Make the last point that was evaluated the chain's."""
    if block < len(joint.points):
        copy(joint.points[block], state[POSITION])
        read_person(joint, block, trace.variables[draw, block], trace.likelihood_gradients[draw, block])
        trace.log_likelihoods[draw, block] = joint.log_likelihoods[block]
    else:
        copy(chain.population, state[POINT])
        copy(trace.points[draw], state[POINT])
        copy(trace.gradients[draw], state[GRADIENT])


_ROUNDS = 6


@kernel
def _update_centred(joint: Any, hypers: Any, variables: Any, rng: Any) -> None:
    """Random-walk Metropolis on each coefficient and log scale, with steps that suit the scale."""
    count, people = len(joint.owners), len(variables)
    size, effects = joint.loadings.shape
    for parameter in range(len(joint.scale_means)):
        # A random effect with several variables is like a parameter with so many more people.
        start = np.searchsorted(joint.scale_of, parameter)
        end = np.searchsorted(joint.scale_of, parameter + 1)
        values = variables[:, start:end].flatten()
        bounds, scale = joint.bounds[start], hypers[count + parameter]
        locations = np.zeros(len(values))
        first, last = np.searchsorted(joint.owners, parameter), np.searchsorted(joint.owners, parameter + 1)
        last = last if parameter < size else first  # cross-loadings have no centred update
        for person in range(people if parameter < size else 0):
            for j in range(effects):
                locations[person] += joint.loadings[parameter, j] * variables[person, size + j]
            for at in range(first, last):
                locations[person] += joint.weights[person, at] * hypers[at]
        density = _centred_density(values, locations, locations, 0.0, scale, bounds)
        for _ in range(_ROUNDS):
            for at in range(first, last):
                weights, prior, information = joint.weights[:, at], joint.coefficient_priors[at], 0.0
                for weight in weights:
                    information += (weight / scale) ** 2
                shift = 3 * rng.standard_normal() / math.sqrt(information + prior[1] ** -2)
                if prior[2] < hypers[at] + shift < prior[3]:
                    new = _centred_density(values, locations, weights, shift, scale, bounds)
                    by_prior = shift * (prior[0] - hypers[at] - 0.5 * shift) / prior[1] ** 2
                    if math.log(rng.random()) < new - density + by_prior < np.inf:
                        hypers[at], density = hypers[at] + shift, new
                        for person in range(people):
                            locations[person] += shift * weights[person]
            growth = 2 * rng.standard_normal() / math.sqrt(len(values))
            grown = scale * math.exp(growth)
            new = _centred_density(values, locations, locations, 0.0, grown, bounds)
            by_prior = growth - (grown - scale) / joint.scale_means[parameter]
            if math.log(rng.random()) < new - density + by_prior < np.inf:
                scale, density = grown, new
        hypers[count + parameter] = scale


@helper
def _centred_density(
    values: Any, locations: Any, weights: Any, shift: float, scale: float, bounds: Any
) -> float:
    squares, masses, last, mass = 0.0, 0.0, np.nan, 0.0
    for person in range(len(values)):
        location = locations[person] + shift * weights[person]
        if location != last:
            last, mass = location, log_mass((bounds[0] - location) / scale, (bounds[1] - location) / scale)[0]
        squares += (values[person] - location) ** 2
        masses += mass
    return -0.5 * squares / scale**2 - masses - len(values) * math.log(scale)
