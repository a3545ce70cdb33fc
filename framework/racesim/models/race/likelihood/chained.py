"""The likelihood of races that take turns, as a hidden chain has it.

Each state's race gives every trial's log-likelihood. The chain's smoother turns these into that of the
session, and into each trial's probability of each state. With those as weights, the races give the gradient.

A smoother is a C function `(chain, own)` of the addresses of a `ChainArrays` and of its own workspace. It
returns the log-likelihood, and leaves the states' probabilities and the gradient by the chain's numbers.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.models.race.likelihood.algebra import POINTWISE, STAGE, WEIGHTED
from racesim.models.race.likelihood.base import BoundLikelihood
from racesim.models.race.likelihood.bound import RaceLikelihood
from racesim.models.race.likelihood.workspace import Floats1, Floats2, Integers1, Integers2
from racesim.numerics import WIDTH, aligned_zeros, exp, helper, lane_sum, load, maximum, splat, store
from racesim.numerics.compiling import entry_point
from racesim.numerics.forward_backward import LEAST_LOG_DENSITY, LEAST_LOG_RATIO, whole_vectors
from racesim.numerics.memory import Packed, c_signature, call, floats_at, integers_at, unpacker
from racesim.numerics.scaled import NEVER
from racesim.parameters.table import ParameterTable
from racesim.parameters.tape import BACKWARD, FORWARD, Tape, compiled_interpreter, steps_at

# The columns of `StateArrays.states`, and the entries of its `addresses`.
_FUNCTION, _CONTEXT, _EACH, _COUNT = range(4)
_CHAIN, _SMOOTH, _OWN, _TAPE, _INTERPRET, _SIZE = range(6)
# A trial this improbable in a state adds nothing to the gradient, however steep its density is there.
_NO_WEIGHT = 1e-14


class ChainArrays(NamedTuple):
    numbers: Floats1
    slopes: Floats1
    densities: Floats2  # trial, state: the likelihood, relative to that of the trial's likeliest state
    weights: Floats2  # trial, state: its probability, given all trials
    surprises: Floats1  # trial: 1 over its likelihood given the earlier ones, on the same scale


def chain_arrays(numbers: int, trials: int, states: int) -> ChainArrays:
    by_state = aligned_zeros(2, trials, states)
    return ChainArrays(np.zeros(numbers), np.zeros(numbers), by_state[0], by_state[1], np.zeros(trials))


class Smoothing(NamedTuple):
    function: int
    own: Any


class StateArrays(NamedTuple):
    addresses: Integers1
    states: Integers2  # state: its likelihood's function, context, trials' array and number of parameters
    positions: Integers2  # state, parameter: its place among the model's
    given: Floats2  # the same: its value
    slopes: Floats2
    rows: Integers1  # used trial: its place in the session
    offsets: Floats2  # state, trial, in whole vectors: 0, or NEVER where a schedule rules the state out
    logs: Floats2  # the same: the log-likelihood
    relative: Floats2  # the same: the likelihood over that of the trial's likeliest state
    chain_positions: Integers2  # free parameter of the chain: its place on the tape, and among the model's
    sources: Integers1  # the chain's number: its place on the tape


chain_at, _states_at = unpacker(ChainArrays), unpacker(StateArrays)


class ChainedLikelihood(BoundLikelihood):
    """A response beyond the cut-offs keeps its place in the chain, and tells nothing of the state."""

    # What each trial's log-likelihood gains where the states see its time stretched.
    _log_jacobians: Any = 0.0

    def __init__(self, states: Sequence[RaceLikelihood]) -> None:
        self._states = states
        first = states[0]
        self.used, self.trials, self.right, self.stops = first.used, first.trials, first.right, first.stops
        self.kinds, self.cut_offs = first.kinds, first.cut_offs
        self.follows_ssd = any(state.follows_ssd for state in states)

    def _chain_up(
        self,
        positions: Sequence[list[int]],
        table: ParameterTable,
        tape: Tape,
        sources: Integers,
        smoothing: Smoothing,
        places: Integers,
    ) -> None:
        """`positions` has those of each state's parameters among the model's, and then of the chain's.

        The chain's are the free ones of its `table`, from which the `tape` makes its numbers at `sources`.
        `places` has the place of each row of the data in the session.
        """
        trials, count = len(self.used), len(self._states)
        self._positions, self._places = positions, places[self.used]
        self._arrays = chain_arrays(sources.size, trials, count)
        packed = [Packed(self._arrays), Packed(smoothing.own), Packed(tape.finished())]
        *of_states, of_chain = positions
        padded = np.zeros((count, max(map(len, of_states))), dtype=np.intp)
        for row, own in zip(padded, of_states, strict=True):
            row[: len(own)] = own
        offsets, logs, relative = aligned_zeros(3, count, whole_vectors(trials))
        self._offsets, self._logs = offsets.T[:trials], logs.T[:trials]
        on_tape = np.flatnonzero([entry.free for entry in table.entries])
        addresses = [packed[0].address, smoothing.function, packed[1].address, packed[2].address]
        states = [
            (own.function, own.context, own.each.ctypes.data, len(own.parameters)) for own in self._states
        ]
        arrays = StateArrays(
            addresses=np.array([*addresses, compiled_interpreter().address, len(self.parameters)], np.intp),
            states=np.array(states, dtype=np.intp),
            positions=padded,
            given=np.zeros(padded.shape),
            slopes=np.zeros(padded.shape),
            rows=self._places,
            offsets=offsets,
            logs=logs,
            relative=relative,
            chain_positions=np.column_stack([on_tape, of_chain]).astype(np.intp),
            sources=sources.ravel().copy(),
        )
        self._packed = [*packed, Packed(arrays)]
        self.context = self._packed[-1].address
        self.function = _compiled().address

    def __call__(self, values: Floats, weights: Floats | None = None) -> tuple[float, Floats]:
        if weights is not None:
            raise InputError("The trials of this model are not independent, so they take no weights.")
        values = self._as_values(values)
        gradient = np.zeros_like(values)
        total = _compiled().ctypes(self.context, values.ctypes.data, gradient.ctypes.data)
        self.raise_errors()
        return total + np.sum(self._log_jacobians), gradient

    def pointwise(self, values: Floats) -> Floats:
        """Where the session is impossible, so are the trials that no state allows, and the others are NaN."""
        if self(values)[0] > -np.inf:
            terms = self._logs.max(axis=1) - np.log(self._arrays.surprises)
            return terms[self._places] + self._log_jacobians
        logs = np.column_stack([state.pointwise(own) for state, own in self._of_states(values)])
        best = (logs + self._offsets[self._places]).max(axis=1)
        return np.where(best < LEAST_LOG_DENSITY / 2, -np.inf, np.nan)

    def held_out(self, values: Floats) -> Floats:
        """A trial's likelihood given all the others is the harmonic mean over its states' probabilities."""
        if self(values)[0] == -np.inf:
            return np.full(len(self.trials.rt), -np.inf)
        logs, weights = self._logs[self._places], self._arrays.weights[self._places]
        top = logs.max(axis=1)
        shares = weights * np.exp(np.minimum(top[:, None] - logs, -LEAST_LOG_RATIO))
        return top - np.log(shares.sum(axis=1, where=self._offsets[self._places] == 0)) + self._log_jacobians

    def likelihood_ratios(self, other: Floats, values: Floats) -> Floats:
        pairs = zip(self._of_states(other), self._of_states(values), strict=True)
        with np.errstate(invalid="ignore"):
            ratios = [state.likelihood_ratios(own, usual) for (state, own), (_, usual) in pairs]
        self(values)
        return np.nansum(np.transpose(ratios) * self._arrays.weights[self._places], axis=1)

    def raise_errors(self) -> None:
        for state in self._states:
            state.raise_errors()

    def _of_states(self, values: Floats) -> list[tuple[RaceLikelihood, Floats]]:
        return [(state, values[..., own]) for state, own in zip(self._states, self._positions, strict=False)]


@cache
def _compiled() -> Any:
    return entry_point(_log_likelihood, c_signature(3))


def _log_likelihood(address: int, values_address: int, gradient_address: int) -> float:
    own = _states_at(address)
    addresses, size = own.addresses, (own.addresses[_SIZE],)
    chain, tape = chain_at(addresses[_CHAIN]), steps_at(addresses[_TAPE])
    values, gradient = floats_at(values_address, size), floats_at(gradient_address, size)
    for on_tape, position in own.chain_positions:
        tape.numbers[on_tape] = values[position]
    if not call(addresses[_INTERPRET], (addresses[_TAPE], FORWARD)):
        return -np.inf
    for at in range(len(own.sources)):
        chain.numbers[at] = tape.numbers[own.sources[at]]

    states, trials = own.logs.shape
    for state in range(states):
        for at in range(own.states[state, _COUNT]):
            own.given[state, at] = values[own.positions[state, at]]
        if _run(own, state, POINTWISE) < 0:
            return -np.inf
        each = floats_at(own.states[state, _EACH], own.rows.shape)
        for trial in range(0, trials, WIDTH):
            store(own.logs, (state, trial), load(own.offsets, (state, trial)))
        logs = own.logs[state]
        for at in range(len(each)):
            logs[np.uintp(own.rows[at])] += each[at]
    total = _store_densities(own.logs, own.relative, chain.densities)
    total += call(addresses[_SMOOTH], (addresses[_CHAIN], addresses[_OWN]))
    if not LEAST_LOG_DENSITY / 2 < total < np.inf:
        return -np.inf

    gradient.fill(0.0)
    for state in range(states):
        each = floats_at(own.states[state, _EACH], own.rows.shape)
        for at in range(len(each)):
            weight = chain.weights[np.uintp(own.rows[at]), state]
            each[at] = weight * ((weight > _NO_WEIGHT) & (each[at] > 0.5 * NEVER))
        _run(own, state, WEIGHTED)
        for at in range(own.states[state, _COUNT]):
            gradient[own.positions[state, at]] += own.slopes[state, at]
    tape.adjoints.fill(0.0)
    for at in range(len(own.sources)):
        tape.adjoints[own.sources[at]] += chain.slopes[at]
    call(addresses[_INTERPRET], (addresses[_TAPE], BACKWARD))
    for on_tape, position in own.chain_positions:
        gradient[position] += tape.adjoints[on_tape]
    return total


@helper
def _store_densities(logs: Any, relative: Any, densities: Any) -> float:
    """Relative to each trial's largest. Returns the sum of those largest logarithms."""
    total = splat(0.0)
    for trial in range(0, logs.shape[1], WIDTH):
        top = load(logs, (0, trial))
        for state in range(1, len(logs)):
            top = maximum(top, load(logs, (state, trial)))
        for state in range(len(logs)):
            store(relative, (state, trial), exp(maximum(load(logs, (state, trial)) - top, LEAST_LOG_RATIO)))
        total += top
    for state in range(len(logs)):
        for trial in range(len(densities)):
            densities[trial, state] = relative[state, trial]
    return lane_sum(total)


@helper
def _run(own: Any, state: int, stage: int) -> float:
    context = own.states[state, _CONTEXT]
    integers_at(context, (STAGE + 1,))[STAGE] = stage
    return call(
        own.states[state, _FUNCTION], (context, own.given[state].ctypes.data, own.slopes[state].ctypes.data)
    )
