"""Hamiltonian Monte Carlo: trajectories of a set duration, or the No-U-Turn sampler's.

The latter is Hoffman and Gelman's (2014), with multinomial draws from each trajectory.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Floats
from racesim.inference.density import LogDensity
from racesim.inference.vectors import add, combine, copy, dot
from racesim.numerics import helper, kernel
from racesim.numerics.memory import call

DEEPEST_TREE = 8
_DIVERGENT_ENERGY = 1000.0
# The rows of a state: a point, its gradient, that gradient under the metric, and the momentum.
_POINT, _GRADIENT, _FORCE, _MOMENTUM = range(4)
# The states in use: the trajectory's two ends, its chosen state, and that of the subtree being built.
_CHOSEN, _CANDIDATE = 2, 3
_LOG_DENSITY, _ACCEPTANCE, _STEPS, _DIVERGED, _STEP_SIZE = range(5)


class _Hamiltonian(NamedTuple):
    function: int
    context: int
    root: Floats
    transposed_root: Floats


class Transitions(NamedTuple):
    """Draws, chains first, and what it took to get them."""

    points: Floats
    gradients: Floats
    statistics: Floats

    @property
    def log_density(self) -> Floats:
        return self.statistics[..., _LOG_DENSITY]

    @property
    def acceptance(self) -> Floats:
        return self.statistics[..., _ACCEPTANCE]

    @property
    def diverged(self) -> Any:
        return self.statistics[..., _DIVERGED] > 0

    @property
    def evaluations(self) -> int:
        return int(self.statistics[..., _STEPS].sum())

    @property
    def step_sizes(self) -> Floats:
        return self.statistics[..., _STEP_SIZE]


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

    `root` times its transpose is near the covariance. Trajectories last `duration`, give or take 40%, or by
    default until they turn back.
    """
    chains, size = starts.shape
    run = Transitions(
        np.empty((chains, draws, size)), np.empty((chains, draws, size)), np.zeros((chains, draws, 5))
    )
    model = _Hamiltonian(
        density.function, density.context, np.array(root, order="C"), np.array(root.T, order="C")
    )
    scratch = (np.empty((4, 4, size)), np.empty((2, DEEPEST_TREE + 1, size)), np.empty((3, size)))
    momenta, stream = rng.standard_normal((chains, draws, size)), rng.integers(2**63, size=1, dtype=np.uint64)
    _run(
        model,
        np.array(starts, order="C"),
        momenta,
        stream,
        float(step_size),
        float(target_acceptance),
        float(duration),
        scratch,
        *run,
    )
    density.raise_errors()
    return run


@kernel(allocates=False)
def _run(
    model: Any,
    starts: Any,
    momenta: Any,
    stream: Any,
    step_size: float,
    target: float,
    duration: float,
    scratch: Any,
    points: Any,
    gradients: Any,
    statistics: Any,
) -> None:
    chosen = scratch[0][_CHOSEN]
    for draw in range(points.shape[1]):
        for chain in range(len(starts)):
            record = statistics[chain, draw]
            copy(chosen[_POINT], points[chain, draw - 1] if draw else starts[chain])
            if draw:
                copy(chosen[_GRADIENT], gradients[chain, draw - 1])
                record[_LOG_DENSITY] = statistics[chain, draw - 1, _LOG_DENSITY]
            else:
                record[_LOG_DENSITY] = _evaluate(model, chosen)
            copy(chosen[_MOMENTUM], momenta[chain, draw])
            record[_STEP_SIZE] = step_size
            if duration > 0:
                _fixed_transition(model, scratch, stream, record, duration)
            else:
                _transition(model, scratch, stream, record)
            copy(points[chain, draw], chosen[_POINT])
            copy(gradients[chain, draw], chosen[_GRADIENT])
            if target > 0:
                step_size *= math.exp(
                    (record[_ACCEPTANCE] - target) * 2 / (4 + draw * len(starts) + chain) ** 0.6
                )


@helper
def _transition(model: Any, scratch: Any, stream: Any, record: Any) -> None:
    """Replace the chosen state by one from its trajectory."""
    states, (first_momenta, earlier_sums), (momentum_sum, subtree_sum, move) = (
        scratch[0],
        (scratch[1][0], scratch[1][1]),
        (scratch[2][0], scratch[2][1], scratch[2][2]),
    )
    combine(states[_CHOSEN, _FORCE], states[_CHOSEN, _GRADIENT], model.root)
    for side in range(2):
        for row in range(4):
            copy(states[side, row], states[_CHOSEN, row])
    copy(momentum_sum, states[_CHOSEN, _MOMENTUM])
    start_energy = 0.5 * dot(momentum_sum, momentum_sum) - record[_LOG_DENSITY]
    weight, acceptance, steps, going = 1.0, 0.0, 0, True
    for depth in range(DEEPEST_TREE):
        side = int(_uniform(stream) < 0.5)
        end, step = states[side], record[_STEP_SIZE] * (2 * side - 1)
        momentum, subtree_weight, candidate_density = end[_MOMENTUM], 0.0, 0.0
        for at in range(len(move)):
            subtree_sum[at] = 0.0
        for leaf in range(1 << depth):
            log_density = _leap(model, end, step, move)
            steps += 1
            energy_error = 0.5 * dot(momentum, momentum) - log_density - start_energy
            if not energy_error < _DIVERGENT_ENERGY:
                record[_DIVERGED], going = 1.0, False
                break
            leaf_weight = math.exp(min(-energy_error, 600.0))
            acceptance += min(leaf_weight, 1.0)
            subtree_weight += leaf_weight
            if _uniform(stream) * subtree_weight < leaf_weight:
                candidate_density = log_density
                copy(states[_CANDIDATE, _POINT], end[_POINT])
                copy(states[_CANDIDATE, _GRADIENT], end[_GRADIENT])
            # A leaf starts, or ends, a part of 2**level leaves for each trailing 0, or 1, of its number.
            level = 1
            while level <= depth and leaf % (1 << level) == 0:
                copy(first_momenta[level], momentum)
                copy(earlier_sums[level], subtree_sum)
                level += 1
            add(subtree_sum, 1.0, momentum)
            level = 1
            while going and level <= depth and (leaf + 1) % (1 << level) == 0:
                copy(move, subtree_sum)
                add(move, -1.0, earlier_sums[level])
                going = _goes_on(move, first_momenta[level], momentum)
                level += 1
            if not going:
                break
        if not going:
            break
        if _uniform(stream) * weight < subtree_weight:
            record[_LOG_DENSITY] = candidate_density
            copy(states[_CHOSEN, _POINT], states[_CANDIDATE, _POINT])
            copy(states[_CHOSEN, _GRADIENT], states[_CANDIDATE, _GRADIENT])
        weight += subtree_weight
        add(momentum_sum, 1.0, subtree_sum)
        if not _goes_on(momentum_sum, states[0, _MOMENTUM], states[1, _MOMENTUM]):
            break
    record[_ACCEPTANCE], record[_STEPS] = acceptance / steps, steps


@helper
def _fixed_transition(model: Any, scratch: Any, stream: Any, record: Any, duration: float) -> None:
    """Replace the chosen state by the end of a trajectory of about this duration, if that is accepted."""
    chosen, end, move = scratch[0][_CHOSEN], scratch[0][_CANDIDATE], scratch[2][0]
    combine(chosen[_FORCE], chosen[_GRADIENT], model.root)
    for row in range(4):
        copy(end[row], chosen[row])
    start_energy = 0.5 * dot(end[_MOMENTUM], end[_MOMENTUM]) - record[_LOG_DENSITY]
    steps = min(
        max(1, int(duration * (0.6 + 0.8 * _uniform(stream)) / record[_STEP_SIZE] + 0.5)), 1 << DEEPEST_TREE
    )
    log_density = energy_error = 0.0
    for _ in range(steps):
        log_density = _leap(model, end, record[_STEP_SIZE], move)
        record[_STEPS] += 1
        energy_error = 0.5 * dot(end[_MOMENTUM], end[_MOMENTUM]) - log_density - start_energy
        if not energy_error < _DIVERGENT_ENERGY:
            record[_DIVERGED] = 1.0
            return
    record[_ACCEPTANCE] = math.exp(min(-energy_error, 0.0))
    if _uniform(stream) < record[_ACCEPTANCE]:
        record[_LOG_DENSITY] = log_density
        copy(chosen[_POINT], end[_POINT])
        copy(chosen[_GRADIENT], end[_GRADIENT])


@helper
def _leap(model: Any, state: Any, step: float, move: Any) -> float:
    """One leapfrog step. Returns the log density where it lands."""
    add(state[_MOMENTUM], 0.5 * step, state[_FORCE])
    combine(move, state[_MOMENTUM], model.transposed_root)
    add(state[_POINT], step, move)
    log_density = _evaluate(model, state)
    combine(state[_FORCE], state[_GRADIENT], model.root)
    add(state[_MOMENTUM], 0.5 * step, state[_FORCE])
    return log_density


@helper
def _goes_on(momentum_sum: Any, first: Any, last: Any) -> bool:
    """Whether both ends of a stretch still move apart."""
    return dot(momentum_sum, first) > 0 and dot(momentum_sum, last) > 0


@helper
def _evaluate(model: Any, state: Any) -> float:
    return call(model.function, (model.context, state[_POINT].ctypes.data, state[_GRADIENT].ctypes.data))


@helper
def _uniform(stream: Any) -> float:
    """SplitMix64, seeded from the caller's generator: the number of choices is not known beforehand."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (stream[0] ^ (stream[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
