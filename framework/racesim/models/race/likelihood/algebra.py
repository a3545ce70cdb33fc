"""The likelihood of a race and its gradient, for any runners: Equations 6 to 8 of Tanis et al.

With f and S a runner's density and survival, G the product of the go runners' S, and
`escape(t)` = trigger_failure + (1 - trigger_failure) S_stop(t - SSD), a trial's likelihood is

    a response i at t:      (1 - go_failure) f_i(t) G(t) / S_i(t) escape(t)
    none by the deadline D: go_failure + (1 - go_failure) (G(D) escape(D) + (1 - trigger_failure) inhibition)

mixed with each contaminant in turn, and divided by the chance of passing the RT cut-offs.
"""

from functools import cache
from typing import Any

import numpy as np

from racesim.models.race.likelihood.inhibition import LEVEL, TOTAL, integrate
from racesim.models.race.likelihood.workspace import (
    ACCURACY,
    ADJOINT,
    ARGUMENTS,
    COUNT,
    END,
    FIRST,
    FIRST_SHARE,
    GO_FAILURE,
    SOURCE,
    TRIGGER_FAILURE,
    WHERE,
    inhibitions_at,
    model_at,
    tiles_at,
)
from racesim.numerics import WIDTH, any_lane, exp, helper, lane_sum, load, log, maximum, splat, store, where
from racesim.numerics.compiling import entry_point
from racesim.numerics.formulas import DERIVATIVES, FACTOR, MOST_PARAMETERS, SCALE
from racesim.numerics.memory import c_signature, call, floats_at, integers_at
from racesim.numerics.scaled import NEVER
from racesim.parameters.tape import BACKWARD, FORWARD, steps_at

# What a likelihood's context holds: the addresses of its four workspaces and of two functions or 0, and a
# stage.
MODEL, TILES, INHIBITIONS, TAPE, INTEGRATE, INTERPRET, STAGE = range(7)
# A call does it all, or stops at each trial's log-likelihood, or goes on from there with a weight for each
# trial.
WHOLE, POINTWISE, WEIGHTED = range(3)


@cache
def compiled_log_likelihood() -> Any:
    """The C function `(context, values, gradient)`, all addresses, which returns the log-likelihood."""
    return entry_point(_log_likelihood, c_signature(3))


@cache
def compiled_integrator() -> Any:
    """Apart from the rest, so that races without inhibitions never compile it."""
    return entry_point(_integrate, c_signature(2))


def _integrate(model_address: int, address: int) -> float:
    integrate(model_at(model_address), inhibitions_at(address))
    return 0.0


def _log_likelihood(context_address: int, values_address: int, gradient_address: int) -> float:
    context = integers_at(context_address, (STAGE + 1,))
    model, tiles = model_at(context[MODEL]), tiles_at(context[TILES])
    inhibitions = inhibitions_at(context[INHIBITIONS])
    tape, free, sources = steps_at(context[TAPE]), model.free, model.sources
    given, gradient = floats_at(values_address, free.shape), floats_at(gradient_address, free.shape)
    if context[STAGE] == WEIGHTED:
        _weigh_trials(tiles)
    else:
        for at in range(len(free)):
            tape.numbers[free[at]] = given[at]
        if context[INTERPRET] and not call(context[INTERPRET], (context[TAPE], FORWARD)):
            tiles.each.fill(NEVER)
            return -np.inf
        _run_runners(model, tiles, tape.numbers)
        if context[INTEGRATE]:
            call(context[INTEGRATE], (context[MODEL], context[INHIBITIONS]))
        _multiply_ways(tiles)

    # The tiles that serve the cut-offs go first, for their values alone: their weights follow from these.
    observed, total = tiles.observed[0], 0.0
    for first in (observed, 0):
        for position in range(len(sources)):
            store(model.slopes, position, 0.0)
        for tile in range(first, len(tiles.cell)):
            _combine(model, tiles, inhibitions.state, tile)
        if context[STAGE] != WEIGHTED:
            for tile in range(first, len(tiles.cell)):
                scale, factor = load(tiles.scaled, (tile, SCALE)), load(tiles.scaled, (tile, FACTOR))
                store(tiles.logs, tile, where(factor > 0, scale + log(factor), NEVER))
        total = _weigh_cut_offs(tiles)
    if context[STAGE] == POINTWISE:
        _store_each(tiles)
        return 0.0
    _chain_to_runners(model, tiles, inhibitions)

    sums = splat(0.0)
    for tile in range(observed):
        sums += load(tiles.logs, tile) * load(tiles.weights, tile)
    tape.adjoints.fill(0.0)
    for position in range(len(sources)):
        tape.adjoints[sources[position]] = lane_sum(load(model.slopes, position))
    if context[INTERPRET]:
        call(context[INTERPRET], (context[TAPE], BACKWARD))
    for at in range(len(free)):
        gradient[at] = tape.adjoints[free[at]]
    total += lane_sum(sums)
    return total if 0.5 * NEVER < total < np.inf else -np.inf


@helper
def _run_runners(model: Any, tiles: Any, numbers: Any) -> None:
    for part in range(len(model.parts)):
        for cell in range(model.where.shape[1]):
            for argument in range(model.parts[part, ARGUMENTS]):
                value = numbers[model.sources[model.where[part, cell, argument]]]
                store(model.parameters, (part, cell, argument), value)
    parameters, times, out = model.parameters.ctypes.data, tiles.times.ctypes.data, tiles.out.ctypes.data
    for row in range(len(tiles.calls)):
        jobs = tiles.jobs[tiles.calls[row, 1]].ctypes.data
        call(tiles.calls[row, 0], (jobs, tiles.calls[row, 2], parameters, times, out))


@helper
def _multiply_ways(tiles: Any) -> None:
    for way in range(len(tiles.ways)):
        scale, factor = splat(0.0), splat(1.0)
        for use in range(tiles.first_factors[way], tiles.first_factors[way + 1]):
            scale += load(tiles.out, (tiles.factors[use], SCALE))
            factor *= load(tiles.out, (tiles.factors[use], FACTOR))
        store(tiles.ways, (way, SCALE), scale)
        store(tiles.ways, (way, FACTOR), factor)


@helper
def _combine(model: Any, tiles: Any, integrals: Any, tile: int) -> None:
    """Store a tile's likelihoods, and the weighted derivatives of their logarithms.

    Those for the rates are added to the slopes. Those for the logarithm of each way, of the stop runner's
    survival and for each inhibition are left in `adjoints`.
    """
    cell, rates = tiles.cell[tile], model.parameters[len(model.parts) - 1]
    trigger_failure, go_failure = rates[cell, TRIGGER_FAILURE, 0], rates[cell, GO_FAILURE, 0]
    accuracy, contaminants = rates[cell, ACCURACY, 0], len(tiles.excesses)
    first_way, end_way, stop_row = tiles.first_ways[tile], tiles.first_ways[tile + 1], len(tiles.ways) + tile
    silent, is_inhibited = tiles.silent[tile], tiles.inhibition[tile, 0] >= 0

    stop_level, unstopped = splat(0.0), splat(1.0)
    if tiles.stop_at[tile] >= 0:
        stop_level, unstopped = (
            load(tiles.out, (tiles.stop_at[tile], SCALE)),
            load(tiles.out, (tiles.stop_at[tile], FACTOR)),
        )
        if trigger_failure > 0:
            stop_level, unstopped = splat(0.0), unstopped * exp(stop_level)
    escape = trigger_failure + (1 - trigger_failure) * unstopped

    # Terms are added relative to exp(level), the largest of their scales.
    level, inhibited, inhibited_unit = splat(NEVER), splat(0.0), splat(0.0)
    for way in range(first_way, end_way):
        level = maximum(level, load(tiles.ways, (way, SCALE)) + stop_level)
    if is_inhibited:
        for lane in range(WIDTH):
            tiles.scaled[tile, SCALE, lane] = integrals[tiles.inhibition[tile, lane], LEVEL]
            tiles.scaled[tile, FACTOR, lane] = integrals[tiles.inhibition[tile, lane], TOTAL]
        level = maximum(level, load(tiles.scaled, (tile, SCALE)))
    lapse = go_failure * silent
    unscaled = splat(lapse)
    for own in range(contaminants):
        unscaled += rates[cell, FIRST_SHARE + own, 0] * load(tiles.guesses, (tile, own))
    level = where(unscaled > 0, 0.0, level)
    if is_inhibited:
        inhibited_unit = exp(load(tiles.scaled, (tile, SCALE)) - level)
        inhibited = load(tiles.scaled, (tile, FACTOR)) * inhibited_unit

    go, by_accuracy = splat(0.0), splat(0.0)
    for way in range(first_way, end_way):
        term, scale = load(tiles.ways, (way, FACTOR)), load(tiles.ways, (way, SCALE)) + stop_level - level
        if any_lane(abs(scale) > 0):
            term *= exp(scale)
        by_accuracy += term * tiles.shares[way, 1]
        term *= tiles.shares[way, 0] + tiles.shares[way, 1] * accuracy
        store(tiles.adjoints, way, term)
        go += term
    started = go * escape + (1 - trigger_failure) * inhibited
    likelihood = lapse + (1 - go_failure) * started
    for own in range(contaminants):
        share, guess = rates[cell, FIRST_SHARE + own, 0], load(tiles.guesses, (tile, own))
        store(tiles.excesses, own, guess - likelihood)
        likelihood = (1 - share) * likelihood + share * guess
    store(tiles.scaled, (tile, SCALE), level)
    store(tiles.scaled, (tile, FACTOR), likelihood)

    positions, weights = model.where[len(model.parts) - 1, cell], load(tiles.weights, tile)
    by_attended = where(abs(weights) > 0, weights / likelihood, 0.0)
    for own in range(contaminants - 1, -1, -1):
        _add(model.slopes, positions[FIRST_SHARE + own], by_attended * load(tiles.excesses, own))
        by_attended *= 1 - rates[cell, FIRST_SHARE + own, 0]
    by_started = by_attended * (1 - go_failure)
    _add(model.slopes, positions[GO_FAILURE], by_attended * (silent - started))
    _add(model.slopes, positions[TRIGGER_FAILURE], by_started * (go * (1 - unstopped) - inhibited))
    _add(model.slopes, positions[ACCURACY], by_started * escape * by_accuracy)
    for way in range(first_way, end_way):
        store(tiles.adjoints, way, by_started * escape * load(tiles.adjoints, way))
    store(tiles.adjoints, stop_row, by_started * go * (1 - trigger_failure) * unstopped)
    if is_inhibited:
        store(tiles.adjoints, stop_row + len(tiles.cell), by_started * (1 - trigger_failure) * inhibited_unit)


@helper
def _chain_to_runners(model: Any, tiles: Any, inhibitions: Any) -> None:
    positions, uses = integers_at(model.where.ctypes.data, (model.where.size,)), tiles.uses
    for run in range(len(tiles.runs)):
        for argument in range(tiles.runs[run, COUNT]):
            total = splat(0.0)
            for use in range(np.uintp(tiles.runs[run, FIRST]), np.uintp(tiles.runs[run, END])):
                total += load(tiles.adjoints, uses[use, ADJOINT]) * load(
                    tiles.out, (uses[use, SOURCE], DERIVATIVES + argument)
                )
            _add(model.slopes, positions[tiles.runs[run, WHERE] + argument], total)
    adjoints, uses = floats_at(tiles.adjoints.ctypes.data, (tiles.adjoints.size,)), inhibitions.uses
    for run in range(len(inhibitions.runs)):
        part = inhibitions.runs[run, WHERE] // (model.where.shape[1] * MOST_PARAMETERS)
        for argument in range(inhibitions.runs[run, COUNT]):
            total = splat(0.0)
            for use in range(np.uintp(inhibitions.runs[run, FIRST]), np.uintp(inhibitions.runs[run, END])):
                total += adjoints[np.uintp(uses[use, ADJOINT])] * load(
                    inhibitions.slopes, (uses[use, SOURCE], part, argument)
                )
            _add(model.slopes, positions[inhibitions.runs[run, WHERE] + argument], total)


@helper
def _add(slopes: Any, position: int, slope: Any) -> None:
    store(slopes, position, load(slopes, position) + slope)


@helper
def _weigh_cut_offs(tiles: Any) -> float:
    size = tiles.logs.size
    logs, weights = floats_at(tiles.logs.ctypes.data, (size,)), floats_at(tiles.weights.ctypes.data, (size,))
    total = 0.0
    for row in range(len(tiles.kept)):
        early, late, last = tiles.kept[row, 0], tiles.kept[row, 1], tiles.kept[row, 2]
        removed, omitted = np.exp(logs[late] - logs[early]), np.exp(logs[last] - logs[early])
        share, count = 1 - removed + omitted, tiles.kept_counts[row]
        tiles.kept_logs[row] = logs[early] + np.log(share)
        total -= count * tiles.kept_logs[row]
        weights[late], weights[last] = count * removed / share, -count * omitted / share
        weights[early] = -count / share if late != early else -count
    return total


@helper
def _store_each(tiles: Any) -> None:
    logs = floats_at(tiles.logs.ctypes.data, (tiles.logs.size,))
    for trial in range(len(tiles.each)):
        tiles.each[trial] = logs[np.uintp(tiles.lanes[trial])]
    for trial in range(len(tiles.kept_rows)):
        if tiles.each[trial] > 0.5 * NEVER:
            tiles.each[trial] -= tiles.kept_logs[tiles.kept_rows[trial]]


@helper
def _weigh_trials(tiles: Any) -> None:
    weights = floats_at(tiles.weights.ctypes.data, (tiles.weights.size,))
    weights.fill(0.0)
    tiles.kept_counts.fill(0.0)
    for trial in range(len(tiles.each)):
        weights[np.uintp(tiles.lanes[trial])] += tiles.each[trial]
    for trial in range(len(tiles.kept_rows)):
        tiles.kept_counts[tiles.kept_rows[trial]] += tiles.each[trial]
