"""Hamiltonian transitions: trajectories of a set duration, and the No-U-Turn sampler's.

The latter is Hoffman and Gelman's (2014), with multinomial draws from each trajectory. All move in whitened
coordinates, in which the mass matrix is the identity.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.inference.density import LogDensity
from racesim.inference.vectors import add, combine, copy, dot
from racesim.numerics import helper, kernel
from racesim.numerics.memory import call

_DEEPEST_TREE = 8
_DIVERGENT_ENERGY = 1000.0
# The rows of a state: a point and its gradient, the same in whitened coordinates, and the momentum.
STATE_ROWS = 5
POINT, GRADIENT, POSITION, FORCE, MOMENTUM = range(STATE_ROWS)
# The states in use: a trajectory's two ends, its chosen state, and that of the subtree being built.
_CHOSEN, _CANDIDATE = 2, 3
# The columns of a transition's record.
RECORD_COLUMNS = 5
LOG_DENSITY, ACCEPTANCE, STEPS, DIVERGED, STEP_SIZE = range(RECORD_COLUMNS)


class Hamiltonian(NamedTuple):
    """A `LogDensity`'s addresses, at the point `centre + root @ position`. An empty root is the identity."""

    function: int
    context: int
    centre: Floats
    root: Floats
    transposed_root: Floats

    @classmethod
    def of(cls, density: LogDensity, centre: Floats, root: Floats) -> "Hamiltonian":
        return cls(
            density.function, density.context, *(np.array(own, order="C") for own in (centre, root, root.T))
        )


class Transitions(NamedTuple):
    """All have chains and draws first."""

    points: Floats
    gradients: Floats
    records: Floats


def run_chains(
    density: LogDensity,
    starts: Floats,
    root: Floats,
    step_size: float,
    draws: int,
    rng: np.random.Generator,
    target_acceptance: float = 0.0,
    duration: float = 0.0,
) -> Transitions:
    """Take the chains a draw at a time, in turn. With a target, they tune one step size together.

    Trajectories last `duration`, give or take 40%, or by default until they turn back.
    """
    chains, size = starts.shape
    run = Transitions(*(np.zeros((chains, draws, length)) for length in (size, size, RECORD_COLUMNS)))
    run.points[:, 0] = starts
    momenta = rng.standard_normal((chains, draws, size))
    stream = rng.integers(2**63, size=1, dtype=np.uint64)
    scratch = np.empty((4, STATE_ROWS, size)), np.empty((2, _DEEPEST_TREE + 1, size)), np.empty((3, size))
    tuning = float(step_size), float(target_acceptance), float(duration)
    _run(Hamiltonian.of(density, starts[0], root), momenta, stream, tuning, scratch, run)
    density.raise_errors()
    return run


@kernel(allocates=False)
def _run(model: Any, momenta: Any, stream: Any, tuning: Any, scratch: Any, run: Any) -> None:
    step_size, target, duration = tuning
    points, gradients, records = run
    chosen = scratch[0][_CHOSEN]
    for draw in range(points.shape[1]):
        for chain in range(len(points)):
            record = records[chain, draw]
            copy(model.centre, points[chain, max(draw - 1, 0)])
            chosen[POSITION] = 0.0
            if draw:
                copy(chosen[POINT], model.centre)
                copy(chosen[GRADIENT], gradients[chain, draw - 1])
                combine(chosen[FORCE], chosen[GRADIENT], model.root)
                record[LOG_DENSITY] = records[chain, draw - 1, LOG_DENSITY]
            else:
                record[LOG_DENSITY] = evaluate(model, chosen)
            copy(chosen[MOMENTUM], momenta[chain, draw])
            record[STEP_SIZE] = step_size
            if duration > 0:
                _fixed_transition(model, scratch[0], stream, record, duration)
            else:
                _nuts_transition(model, scratch, stream, record)
            copy(points[chain, draw], chosen[POINT])
            copy(gradients[chain, draw], chosen[GRADIENT])
            if target > 0:
                gain = 2 / (4 + draw * len(points) + chain) ** 0.6
                step_size *= math.exp(gain * (record[ACCEPTANCE] - target))


@helper
def _nuts_transition(model: Any, scratch: Any, stream: Any, record: Any) -> None:
    """Replace the chosen state by one from its trajectory."""
    states, first_momenta, earlier_sums = scratch[0], scratch[1][0], scratch[1][1]
    momentum_sum, subtree_sum, part_sum = scratch[2][0], scratch[2][1], scratch[2][2]
    for side in range(2):
        _copy_rows(states[side], states[_CHOSEN], STATE_ROWS)
    copy(momentum_sum, states[_CHOSEN, MOMENTUM])
    start_energy = _energy(states[_CHOSEN], record[LOG_DENSITY])
    weight, acceptance, steps, going = 1.0, 0.0, 0, True
    for depth in range(_DEEPEST_TREE):
        side = int(_uniform(stream) < 0.5)
        end, step = states[side], record[STEP_SIZE] * (2 * side - 1)
        momentum, subtree_weight, candidate_density = end[MOMENTUM], 0.0, 0.0
        subtree_sum[:] = 0.0
        for leaf in range(1 << depth):
            log_density = _leapfrog(model, end, step)
            steps += 1
            energy_error = _energy(end, log_density) - start_energy
            if not energy_error < _DIVERGENT_ENERGY:
                record[DIVERGED], going = 1.0, False
                break
            leaf_weight = math.exp(min(-energy_error, 600.0))
            acceptance += min(leaf_weight, 1.0)
            subtree_weight += leaf_weight
            if _uniform(stream) * subtree_weight < leaf_weight:
                candidate_density = log_density
                _copy_rows(states[_CANDIDATE], end, GRADIENT + 1)
            # A leaf starts, or ends, a part of 2**level leaves for each trailing 0, or 1, of its number.
            level = 1
            while level <= depth and leaf % (1 << level) == 0:
                copy(first_momenta[level], momentum)
                copy(earlier_sums[level], subtree_sum)
                level += 1
            add(subtree_sum, 1.0, momentum)
            level = 1
            while going and level <= depth and (leaf + 1) % (1 << level) == 0:
                copy(part_sum, subtree_sum)
                add(part_sum, -1.0, earlier_sums[level])
                going = _has_not_turned(part_sum, first_momenta[level], momentum)
                level += 1
            if not going:
                break
        if not going:
            break
        if _uniform(stream) * weight < subtree_weight:
            record[LOG_DENSITY] = candidate_density
            _copy_rows(states[_CHOSEN], states[_CANDIDATE], GRADIENT + 1)
        weight += subtree_weight
        add(momentum_sum, 1.0, subtree_sum)
        if not _has_not_turned(momentum_sum, states[0, MOMENTUM], states[1, MOMENTUM]):
            break
    record[ACCEPTANCE], record[STEPS] = acceptance / steps, steps


@helper
def _fixed_transition(model: Any, states: Any, stream: Any, record: Any, duration: float) -> None:
    """Replace the chosen state by the end of a trajectory of about this duration, if that is accepted."""
    chosen, end = states[_CHOSEN], states[_CANDIDATE]
    _copy_rows(end, chosen, STATE_ROWS)
    steps = int(duration * (0.6 + 0.8 * _uniform(stream)) / record[STEP_SIZE] + 0.5)
    steps = min(max(1, steps), 1 << _DEEPEST_TREE)
    log_density = _trajectory(model, end, record, record[STEP_SIZE], steps, False)
    if not record[DIVERGED] and _uniform(stream) < record[ACCEPTANCE]:
        record[LOG_DENSITY] = log_density
        _copy_rows(chosen, end, GRADIENT + 1)


@kernel
def split_transition(model: Any, state: Any, record: Any, most_steps: int, rng: Any) -> bool:
    """Move an evaluated state by about a quarter turn. Returns whether its new place is accepted.

    For a nearly standard normal position. That part of the motion is a rotation, which is exact, so that
    only the remainder limits the step size (Shahbaba et al., 2014).
    """
    for at in range(state.shape[1]):
        state[MOMENTUM, at] = rng.standard_normal()
    # The odd short step frees a chain from a corner that is too tight for the usual one.
    step = record[STEP_SIZE] * (0.35 if rng.random() < 0.1 else 0.85 + 0.3 * rng.random())
    steps = max(1, min(int(0.6 * math.pi / step + rng.random()), most_steps))
    _trajectory(model, state, record, step, steps, True)
    return rng.random() < record[ACCEPTANCE]


@helper
def _trajectory(model: Any, state: Any, record: Any, step: float, steps: int, is_split: bool) -> float:
    """Move a state from the log density in the record, fill in the rest of that, and return the new one."""
    log_density, energy_error = record[LOG_DENSITY], 0.0
    start_energy = _energy(state, log_density)
    for _ in range(steps):
        log_density = _split_leapfrog(model, state, step) if is_split else _leapfrog(model, state, step)
        record[STEPS] += 1
        energy_error = _energy(state, log_density) - start_energy
        if not energy_error < _DIVERGENT_ENERGY:
            break
    record[DIVERGED] = not energy_error < _DIVERGENT_ENERGY
    record[ACCEPTANCE] = 0.0 if record[DIVERGED] else math.exp(min(-energy_error, 0.0))
    return log_density


@helper
def _leapfrog(model: Any, state: Any, step: float) -> float:
    """One step. Returns the log density where it lands."""
    add(state[MOMENTUM], 0.5 * step, state[FORCE])
    add(state[POSITION], step, state[MOMENTUM])
    log_density = evaluate(model, state)
    add(state[MOMENTUM], 0.5 * step, state[FORCE])
    return log_density


@helper
def _split_leapfrog(model: Any, state: Any, step: float) -> float:
    """The same, with the standard normal's share of the force taken as a rotation."""
    position, force, momentum = state[POSITION], state[FORCE], state[MOMENTUM]
    cosine, sine = math.cos(step), math.sin(step)
    for at in range(len(position)):
        kicked = momentum[at] + 0.5 * step * (force[at] + position[at])
        momentum[at] = cosine * kicked - sine * position[at]
        position[at] = cosine * position[at] + sine * kicked
    log_density = evaluate(model, state)
    for at in range(len(position)):
        momentum[at] += 0.5 * step * (force[at] + position[at])
    return log_density


@helper
def evaluate(model: Any, state: Any) -> float:
    """Fill in a state from its position, and return the log density there."""
    if not len(model.root):
        return call(model.function, (model.context, state[POSITION].ctypes.data, state[FORCE].ctypes.data))
    combine(state[POINT], state[POSITION], model.transposed_root)
    add(state[POINT], 1.0, model.centre)
    log_density = call(model.function, (model.context, state[POINT].ctypes.data, state[GRADIENT].ctypes.data))
    combine(state[FORCE], state[GRADIENT], model.root)
    return log_density


@helper
def _energy(state: Any, log_density: float) -> float:
    return 0.5 * dot(state[MOMENTUM], state[MOMENTUM]) - log_density


@helper
def _has_not_turned(momentum_sum: Any, first: Any, last: Any) -> bool:
    """Whether both ends of a stretch still move apart."""
    return dot(momentum_sum, first) > 0 and dot(momentum_sum, last) > 0


@helper
def _copy_rows(target: Any, source: Any, rows: int) -> None:
    for row in range(rows):
        copy(target[row], source[row])


@helper
def _uniform(stream: Any) -> float:
    """SplitMix64, seeded from the caller's generator: the number of choices is not known beforehand."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (stream[0] ^ (stream[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
