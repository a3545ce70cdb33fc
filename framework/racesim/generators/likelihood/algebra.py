"""The likelihood of a race and its gradient, for any runners: Equations 6 to 8 of Tanis et al.

With f and S a runner's density and survival, G the product of the go runners' S, and
`escape(t)` = trigger_failure + (1 - trigger_failure) S_stop(t - SSD), a trial's likelihood is

    a response i at t:      (1 - go_failure) f_i(t) G(t) / S_i(t) escape(t)
    none by the deadline D: go_failure + (1 - go_failure) (G(D) escape(D) + (1 - trigger_failure) inhibition)

mixed with the share of anticipations, and divided by the chance of passing the RT cut-offs.
"""

from functools import cache
from typing import Any

import numpy as np

from racesim.generators.likelihood.inhibition import LEVEL, TOTAL, integrate
from racesim.generators.likelihood.workspace import (
    ACCURACY,
    ANTICIPATION,
    ARGUMENTS,
    ESTIMABLE,
    GO_FAILURE,
    SILENT,
    TRIGGER_FAILURE,
    inhibitions_at,
    model_at,
    tiles_at,
)
from racesim.numerics import WIDTH, exp, helper, lane_sum, load, log, maximum, splat, store, where
from racesim.numerics.compiling import entry_point
from racesim.numerics.formulas import FACTOR, SCALE, SLOPES
from racesim.numerics.memory import c_signature, call, floats_at, integers_at
from racesim.numerics.scaled import NEVER

# What a likelihood's context holds: the addresses of its three workspaces, and that of `_integrate`.
MODEL, TILES, INHIBITIONS, INTEGRATE = range(4)


@cache
def compiled_log_likelihood() -> Any:
    """The C function `(context, values, gradient)`, all addresses, which returns the log-likelihood."""
    return entry_point(_log_likelihood, c_signature(3))


@cache
def compiled_integrator() -> Any:
    """Apart from the rest, so that races without inhibitions never compile it."""
    return entry_point(_integrate, c_signature(2))


def _integrate(model_address: int, address: int) -> float:
    integrate(model_address, address)
    return 0.0


def _log_likelihood(context_address: int, values_address: int, gradient_address: int) -> float:
    context = integers_at(context_address, (4,))
    model, tiles = model_at(context[MODEL]), tiles_at(context[TILES])
    values, gradient = (
        floats_at(values_address, (len(model.slopes),)),
        floats_at(gradient_address, (len(model.slopes),)),
    )
    for part in range(len(model.parts)):
        for cell in range(model.where.shape[1]):
            for argument in range(model.parts[part, ARGUMENTS]):
                store(model.parameters, (part, cell, argument), values[model.where[part, cell, argument]])
    parameters, times, out = model.parameters.ctypes.data, tiles.times.ctypes.data, tiles.out.ctypes.data
    for row in range(len(tiles.calls)):
        jobs = tiles.jobs[tiles.calls[row, 1]].ctypes.data
        call(tiles.calls[row, 0], (jobs, tiles.calls[row, 2], parameters, times, out))
    if context[INTEGRATE]:
        call(context[INTEGRATE], (context[MODEL], context[INHIBITIONS]))

    # The tiles that serve the cut-offs go first, for their values alone: their weights follow from these.
    observed, count, total = tiles.observed[0], len(tiles.cell), 0.0
    sums = splat(0.0)
    for step in range(observed - count, count):
        if step == 0:
            total = _weigh_cut_offs(context[TILES])
            for position in range(len(values)):
                store(model.slopes, position, 0.0)
        tile = step if step >= 0 else step + count
        logs = _tile(context[MODEL], context[TILES], context[INHIBITIONS], tile)
        store(tiles.logs, tile, logs)
        if tile < observed:
            sums += logs * load(tiles.weights, tile)
    for position in range(len(values)):
        gradient[position] = lane_sum(load(model.slopes, position))
    total += lane_sum(sums)
    return total if total > 0.5 * NEVER and total < np.inf else -np.inf


@helper
def _weigh_cut_offs(address: int) -> float:
    tiles = tiles_at(address)
    size = tiles.logs.size
    logs, weights = floats_at(tiles.logs.ctypes.data, (size,)), floats_at(tiles.weights.ctypes.data, (size,))
    total = 0.0
    for row in range(len(tiles.kept)):
        early, late, last = tiles.kept[row, 0], tiles.kept[row, 1], tiles.kept[row, 2]
        removed, omitted = np.exp(logs[late] - logs[early]), np.exp(logs[last] - logs[early])
        share, count = 1 - removed + omitted, tiles.kept_counts[row]
        total -= count * (logs[early] + np.log(share))
        weights[late], weights[last] = count * removed / share, -count * omitted / share
        weights[early] = -count / share if late != early else -count
    return total


@helper
def _tile(model_address: int, address: int, inhibitions_address: int, tile: int) -> Any:
    """A tile's log-likelihoods. Their weighted derivatives are added to the slopes."""
    model, tiles, inhibitions = (
        model_at(model_address),
        tiles_at(address),
        inhibitions_at(inhibitions_address),
    )
    stop, rates = len(model.parts) - 2, len(model.parts) - 1
    cell, winners, out, terms = tiles.cell[tile], tiles.winners[tile], tiles.out, tiles.terms
    trigger_failure = model.parameters[rates, cell, TRIGGER_FAILURE, 0]
    go_failure = model.parameters[rates, cell, GO_FAILURE, 0]
    anticipation = model.parameters[rates, cell, ANTICIPATION, 0]
    accuracy = model.parameters[rates, cell, ACCURACY, 0]
    is_silent = winners <= SILENT
    ways = 1 if winners == SILENT else max(winners, 0)

    # Each way for the go side to give this outcome, as a scaled number.
    go_level = splat(NEVER)
    for way in range(stop):
        if ways >> way & 1:
            scale, factor = splat(0.0), splat(1.0)
            for part in range(stop):
                at = _row(tiles, tile, part, way, is_silent)
                if at >= 0:
                    scale += load(out, (at, SCALE))
                    factor *= load(out, (at, FACTOR))
            store(terms, (way, SCALE), scale)
            store(terms, (way, FACTOR), factor)
            go_level = maximum(go_level, scale)

    stop_at, stop_level, unstopped = tiles.survival_at[tile, stop], splat(0.0), splat(1.0)
    if stop_at >= 0:
        unstopped = load(out, (stop_at, FACTOR))
        if trigger_failure > 0:
            unstopped *= exp(load(out, (stop_at, SCALE)))
        else:
            stop_level = load(out, (stop_at, SCALE))
    escape = trigger_failure + (1 - trigger_failure) * unstopped

    level, inhibited, inhibited_unit = go_level + stop_level, splat(0.0), splat(0.0)
    is_inhibited = is_silent and tiles.inhibition[tile, 0] >= 0
    if is_inhibited:
        for lane in range(WIDTH):
            terms[stop, SCALE, lane] = inhibitions.state[tiles.inhibition[tile, lane], LEVEL]
            terms[stop, FACTOR, lane] = inhibitions.state[tiles.inhibition[tile, lane], TOTAL]
        level = maximum(level, load(terms, (stop, SCALE)))
    guess, lapse = load(tiles.guesses, tile), go_failure if is_silent else 0.0
    level = where(anticipation * guess + lapse > 0, 0.0, level)
    if is_inhibited:
        inhibited_unit = exp(load(terms, (stop, SCALE)) - level)
        inhibited = load(terms, (stop, FACTOR)) * inhibited_unit

    go, by_accuracy = splat(0.0), splat(0.0)
    for way in range(stop):
        if ways >> way & 1:
            term = load(terms, (way, FACTOR)) * exp(load(terms, (way, SCALE)) + stop_level - level)
            if not is_silent:
                by_accuracy += term * model.shares[way, cell, 1]
                term *= model.shares[way, cell, 0] + model.shares[way, cell, 1] * accuracy
            store(terms, (way, FACTOR), term)
            go += term
    started = go * escape + (1 - trigger_failure) * inhibited
    attended = lapse + (1 - go_failure) * started
    likelihood = (1 - anticipation) * attended + anticipation * guess

    weight = load(tiles.weights, tile) / likelihood
    by_attended = weight * (1 - anticipation)
    by_started = by_attended * (1 - go_failure)
    _add(model, rates, cell, ANTICIPATION, weight * (guess - attended))
    _add(model, rates, cell, GO_FAILURE, by_attended * ((1.0 if is_silent else 0.0) - started))
    _add(model, rates, cell, TRIGGER_FAILURE, by_started * (go * (1 - unstopped) - inhibited))
    _add(model, rates, cell, ACCURACY, by_started * escape * by_accuracy)
    for way in range(stop):
        if ways >> way & 1:
            by_way = by_started * escape * load(terms, (way, FACTOR))
            for part in range(stop):
                _add_part(model, part, cell, out, _row(tiles, tile, part, way, is_silent), by_way)
    _add_part(model, stop, cell, out, stop_at, by_started * go * (1 - trigger_failure) * unstopped)
    if is_inhibited:
        store(terms, (stop, FACTOR), by_started * (1 - trigger_failure) * inhibited_unit)
        _add_inhibitions(model_address, address, inhibitions_address, tile)
    return where(likelihood > 0, level + log(likelihood), NEVER)


@helper
def _row(tiles: Any, tile: int, part: int, way: int, is_silent: bool) -> int:
    """Where a go part's factor is in `out`, when response `way` wins or none does; -1 if it has none."""
    if part == way and not is_silent:
        return tiles.density_at[tile, part]
    return tiles.survival_at[tile, part]


@helper
def _add(model: Any, part: int, cell: int, argument: int, slope: Any) -> None:
    position = model.where[part, cell, argument]
    store(model.slopes, position, load(model.slopes, position) + slope)


@helper
def _add_part(model: Any, part: int, cell: int, out: Any, at: int, weight: Any) -> None:
    for argument in range(model.parts[part, ESTIMABLE] if at >= 0 else 0):
        _add(model, part, cell, argument, weight * load(out, (at, SLOPES + argument)))


@helper
def _add_inhibitions(model_address: int, address: int, inhibitions_address: int, tile: int) -> None:
    model, tiles, inhibitions = (
        model_at(model_address),
        tiles_at(address),
        inhibitions_at(inhibitions_address),
    )
    stop, cell = len(model.parts) - 2, tiles.cell[tile]
    for part in range(stop + 1):
        for argument in range(model.parts[part, ESTIMABLE] if part < model.racing[0] or part == stop else 0):
            total = splat(0.0)
            for lane in range(WIDTH):
                weight, which = tiles.terms[stop, FACTOR, lane], tiles.inhibition[tile, lane]
                if weight != 0 and inhibitions.state[which, TOTAL] != 0:
                    total += weight * load(inhibitions.slopes, (which, part, argument))
            _add(model, part, cell, argument, total)
