"""Updates of every person, given the population."""

import math
from typing import Any

import numpy as np

from racesim.estimators.hierarchical.density import eliminate, person_density, read_person, set_population
from racesim.numerics import helper, kernel

_MOST_STEPS = 100
_DIVERGENT_ENERGY = 1000.0
# The columns of a person's record.
RECORD = 4
LOG_LIKELIHOOD, ACCEPTANCE, EVALUATIONS, DIVERGED = range(RECORD)


@kernel(allocates=False)
def move_people(
    joint: Any,
    population: Any,
    step_sizes: Any,
    momenta: Any,
    uniforms: Any,
    linked: Any,
    slopes: Any,
    records: Any,
) -> None:
    """Hamiltonian Monte Carlo on each person's point in `joint.people`, for about a quarter of an orbit.

    The points are nearly standard normal. That part of the motion is a rotation, which is exact, so that
    only the remainder limits the step size (Shahbaba et al., 2014).
    """
    set_population(joint, population)
    point, gradient = joint.spare[0], joint.spare[1]
    for person in range(len(joint.people)):
        eliminate(joint, person)
        start, momentum, record = joint.people[person], momenta[person], records[person]
        for k in range(len(point)):
            point[k] = start[k]
        energy = _kinetic(momentum) - person_density(joint, person, point, gradient)
        read_person(joint, person, linked[person], slopes[person])
        record[LOG_LIKELIHOOD] = joint.log_likelihoods[person]
        # The odd short step frees a chain from a corner that is too tight for the usual one.
        longest = step_sizes[person] * (0.3 if uniforms[person, 0] < 0.1 else 1.0)
        angle = math.pi * (0.45 + 0.25 * uniforms[person, 1])
        steps = min(int(angle / longest + 10 * uniforms[person, 0] % 1), _MOST_STEPS)
        step, error = min(angle / max(steps, 1), 2 * longest), 0.0
        cosine, sine, record[EVALUATIONS] = math.cos(step), math.sin(step), 1
        for _ in range(max(steps, 1)):
            for k in range(len(point)):
                kicked = momentum[k] + 0.5 * step * (gradient[k] + point[k])
                point[k], momentum[k] = cosine * point[k] + sine * kicked, cosine * kicked - sine * point[k]
            density = person_density(joint, person, point, gradient)
            for k in range(len(point)):
                momentum[k] += 0.5 * step * (gradient[k] + point[k])
            record[EVALUATIONS] += 1
            error = _kinetic(momentum) - density - energy
            if not np.isfinite(error):
                break
        record[DIVERGED] = not error < _DIVERGENT_ENERGY
        record[ACCEPTANCE] = 0.0 if record[DIVERGED] else math.exp(min(-error, 0.0))
        if uniforms[person, 2] < record[ACCEPTANCE]:
            for k in range(len(point)):
                start[k] = point[k]
            read_person(joint, person, linked[person], slopes[person])
            record[LOG_LIKELIHOOD] = joint.log_likelihoods[person]


@helper
def _kinetic(momentum: Any) -> float:
    total = 0.0
    for value in momentum:
        total += 0.5 * value * value
    return total
