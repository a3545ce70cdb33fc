"""The probability that the stop runner finishes first, by adaptive quadrature, with its gradient.

The integrand is the stop runner's density times the go side's survival (Tanis et al.'s Equation 8). Time is
mapped through centre + width * sinh(x), which makes the peak and a long tail about equally wide. One
Gauss-Lobatto panel usually does. A panel is halved while its highest Legendre coefficients are large, and
the range grows while the integrand has not died away at its ends.
"""

import math
from typing import Any

import numpy as np

from racesim.models.race.likelihood.workspace import (
    DENSITY,
    ESTIMABLE,
    GO_FAILURE,
    LANDMARKS,
    SURVIVAL,
)
from racesim.numerics import (
    WIDTH,
    any_lane,
    exp,
    helper,
    lane_max,
    lane_sum,
    load,
    maximum,
    splat,
    store,
    where,
)
from racesim.numerics.formulas import DERIVATIVES, FACTOR, SCALE
from racesim.numerics.memory import call
from racesim.numerics.scaled import NEVER

PANEL_TILES = 3
# The columns of an inhibition's state. Its value is TOTAL * exp(LEVEL). SIZE, in the same units, is what
# errors are measured against; the range so far is from FIRST to LAST.
LEVEL, TOTAL, SIZE, FIRST, LAST = range(5)
_LOWER, _EARLY, _CENTRE, _LATE, _UPPER = range(5)
# Relative to an integral's size: how large a panel's highest coefficients may be, how large if they fall by
# _FAST_FALL over six degrees, and the value at which the integrand has died away.
_TOLERANCE, _SMOOTH_TOLERANCE, _FAST_FALL = 2e-6, 2e-3, 0.08
_TAIL = 1e-6
_NARROWEST, _FARTHEST = 1e-9, 1e9
# Scales within this of 0 are multiplied out.
_ORDINARY = 100.0
# Bounds the work at parameters so extreme that rounding errors never let the integrand look smooth.
_MOST_PANELS_EACH = 100

# Lobatto's nodes include the ends, so no sharp drop can hide between an end and the first node.
# They are pulled in a little, to stay on the right side of a jump at the end of a support.
_last = np.polynomial.Legendre.basis(PANEL_TILES * WIDTH - 1)
_nodes = np.r_[-1, _last.deriv().roots().real, 1]
_weights = 2 / (len(_nodes) * (len(_nodes) - 1) * _last(_nodes) ** 2)
_nodes[[0, -1]] *= 1 - 1e-8
_NODES, _WEIGHTS = _nodes.reshape(-1, WIDTH).copy(), _weights.reshape(-1, WIDTH).copy()
_highest = np.polynomial.legendre.legvander(_nodes, len(_nodes) - 1).T[[-2, -3, -8, -9]] * math.sqrt(
    2 * len(_nodes)
)
_NULL_RULES = _highest.reshape(4, -1, WIDTH).copy()
_END_WEIGHT = float(_weights[0])


@helper
def integrate(model: Any, work: Any) -> None:
    """Fill each inhibition's state and slopes."""
    stop, parameters = len(model.parts) - 2, model.parameters.ctypes.data
    jobs, times = work.landmark_jobs, work.times.ctypes.data
    call(
        model.parts[stop, LANDMARKS],
        (jobs.ctypes.data, len(jobs), parameters, times, work.landmarks.ctypes.data),
    )
    waiting, budget = _first_panels(work), _MOST_PANELS_EACH * len(work.cell)
    while waiting:
        count = min(waiting, len(work.batch))
        waiting, budget = waiting - count, budget - count
        grids = _lay_nodes(model, work, waiting, count)
        stop_jobs, stop_out = work.jobs[stop].ctypes.data, work.out[stop].ctypes.data
        call(model.parts[stop, DENSITY], (stop_jobs, grids, parameters, times, stop_out))
        _weigh_nodes(work.out[stop], work.weights, grids * PANEL_TILES)
        for part in range(model.racing[0]):
            go_jobs, go_out = work.jobs[part].ctypes.data, work.out[part].ctypes.data
            call(model.parts[part, SURVIVAL], (go_jobs, count, parameters, times, go_out))
        for position in range(count):
            may_refine = budget > 0 and waiting + 2 <= len(work.panels)
            waiting = _take_panel(model, work, position, waiting, may_refine)
    for which in range(len(work.cell)):
        if work.state[which, TOTAL] == 0:
            work.slopes[which].fill(0.0)


@helper
def _push(panels: Any, waiting: int, which: int, low: float, high: float) -> int:
    panels[waiting, 0], panels[waiting, 1], panels[waiting, 2] = which, low, high
    return waiting + 1


@helper
def _width(marks: Any) -> float:
    return (marks[_CENTRE, 0] - marks[_EARLY, 0]) * 0.4 + _NARROWEST


@helper
def _first_panels(work: Any) -> int:
    waiting = 0
    for which in range(len(work.cell)):
        marks = work.landmarks[work.stop_set[which]]
        high = min(marks[_LATE, 0], marks[_UPPER, 0], work.room[which])
        low = max(marks[_LOWER, 0], min(marks[_EARLY, 0], high - _width(marks)))
        state = work.state[which]
        state[LEVEL], state[TOTAL], state[SIZE], state[FIRST], state[LAST] = NEVER, 0.0, 0.0, low, high
        if low < high:
            waiting = _push(work.panels, waiting, which, low, high)
    return waiting


@helper
def _lay_nodes(model: Any, work: Any, first: int, count: int) -> int:
    """Take panels off the stack and write their jobs. Returns the number of distinct sets of nodes."""
    stop, cells, go_times = len(model.parts) - 2, model.where.shape[1], len(work.batch) * PANEL_TILES
    grids, known = 0, work.grids
    for position in range(count):
        which, low, high = (
            int(work.panels[first + position, 0]),
            work.panels[first + position, 1],
            work.panels[first + position, 2],
        )
        stop_set, grid = work.stop_set[which], grids - 1
        while grid >= 0 and (known[grid, 2] != high or known[grid, 1] != low or known[grid, 0] != stop_set):
            grid -= 1
        if grid < 0:
            grid, grids = grids, grids + 1
            centre, width = work.landmarks[stop_set, _CENTRE, 0], _width(work.landmarks[stop_set])
            start, end = math.asinh((low - centre) / width), math.asinh((high - centre) / width)
            middle, half = 0.5 * (start + end), 0.5 * (end - start)
            for tile in range(PANEL_TILES):
                rising = exp(middle + half * load(_NODES, tile)) * (0.5 * width)
                falling = 0.25 * width * width / rising
                store(work.times, grid * PANEL_TILES + tile, centre + rising - falling)
                store(
                    work.weights, grid * PANEL_TILES + tile, (rising + falling) * half * load(_WEIGHTS, tile)
                )
            known[grid, 0], known[grid, 1], known[grid, 2] = stop_set, low, high
            known[grid, 3] = centre + width * math.sinh(middle)
            work.jobs[stop, grid, 0] = stop * cells + stop_set
        panel = work.batch[position]
        panel[0], panel[1], panel[2], panel[3] = which, low, high, grid
        for tile in range(PANEL_TILES):
            times = load(work.times, grid * PANEL_TILES + tile) + work.ssd[which]
            store(work.times, go_times + position * PANEL_TILES + tile, times)
        for part in range(model.racing[0]):
            work.jobs[part, position, 0] = part * cells + work.cell[which]
    return grids


@helper
def _take_panel(model: Any, work: Any, position: int, waiting: int, may_refine: bool) -> int:
    """Add a panel to its integral, or put its halves on the stack. Returns the stack's new height."""
    stop, panel, terms = len(model.parts) - 2, work.batch[position], work.terms
    which, low, high, grid = int(panel[0]), panel[1], panel[2], int(panel[3])
    stop_tile, go_tile, state = grid * PANEL_TILES, position * PANEL_TILES, work.state[which]

    largest = splat(0.0)
    for tile in range(PANEL_TILES):
        scale = load(work.out, (stop, stop_tile + tile, SCALE))
        factor = load(work.out, (stop, stop_tile + tile, FACTOR))
        for part in range(model.racing[0]):
            scale += load(work.out, (part, go_tile + tile, SCALE))
            factor *= load(work.out, (part, go_tile + tile, FACTOR))
        store(terms, (tile, SCALE), scale)
        store(terms, (tile, FACTOR), factor)
        largest = maximum(largest, abs(scale))
    if any_lane(largest > 0) or NEVER < state[LEVEL] != 0:
        if not _bring_to_level(terms, state, work.slopes[which]):
            return waiting
    else:
        state[LEVEL] = 0.0

    sums, level = splat(0.0), state[LEVEL]
    for tile in range(PANEL_TILES):
        sums += load(terms, (tile, FACTOR))
    area, seems_smooth = lane_sum(sums), state[SIZE] == 0
    for part in range(model.racing[0]):
        seems_smooth = seems_smooth and not _starts_abruptly(work.out[part], go_tile)
    state[SIZE] = max(state[SIZE], state[TOTAL] + area)
    go_failure = model.parameters[stop + 1, work.cell[which], GO_FAILURE, 0]
    size = state[SIZE] + (go_failure * math.exp(min(-level, 700.0)) if level else go_failure)

    if _is_rough(terms, size, seems_smooth):
        if may_refine and high - low > _NARROWEST:
            waiting = _push(work.panels, waiting, which, work.grids[grid, 3], high)
            return _push(work.panels, waiting, which, low, work.grids[grid, 3])
        # A density without bound at its start would count for far more than its mass, and make a false mode.
        area, terms[0, FACTOR, 0] = area - terms[0, FACTOR, 0], 0.0

    is_first = state[TOTAL] == 0
    state[TOTAL] += area
    for part in range(model.racing[0]):
        _add_slopes(model, work, which, part, go_tile, is_first)
    _add_slopes(model, work, which, stop, stop_tile, is_first)

    marks, negligible = work.landmarks[work.stop_set[which]], _TAIL * _END_WEIGHT * size
    if may_refine and low == state[FIRST] and low > marks[_LOWER, 0] and terms[0, FACTOR, 0] > negligible:
        state[FIRST] = max(marks[_LOWER, 0], low - 2 * abs(marks[_CENTRE, 0] - low) - _width(marks))
        waiting = _push(work.panels, waiting, which, state[FIRST], low)
    end = min(marks[_UPPER, 0], work.room[which], _FARTHEST)
    if (
        may_refine
        and high == state[LAST]
        and high < end
        and terms[PANEL_TILES - 1, FACTOR, WIDTH - 1] > negligible
    ):
        state[LAST] = min(end, high + 4 * abs(high - marks[_CENTRE, 0]) + _width(marks))
        waiting = _push(work.panels, waiting, which, high, state[LAST])
    return waiting


@helper
def _is_rough(terms: Any, size: float, seems_smooth: bool) -> bool:
    """Whether the highest Legendre coefficients warn of an error.

    The rule is exact to twice their degree, so they may be much larger than the tolerance if they fall fast.
    That is trusted only for an integral's first panel, and only if no go runner starts abruptly in it.
    """
    highest = _coefficients(terms, 0)
    if highest < _TOLERANCE * size:
        return False
    return not (
        seems_smooth and highest < _SMOOTH_TOLERANCE * size and highest < _FAST_FALL * _coefficients(terms, 2)
    )


@helper
def _starts_abruptly(out: Any, first: int) -> bool:
    """Whether a survival goes from next to 1 to clearly less between two nodes, which makes a kink."""
    for node in range(PANEL_TILES * WIDTH):
        tile, lane = first + node // WIDTH, node % WIDTH
        drop = abs(out[tile, FACTOR, lane] - 1 + out[tile, SCALE, lane])
        if drop > 1e-7:
            return node > 0 and drop > 1e-5
    return False


@helper
def _coefficients(terms: Any, first: int) -> float:
    """The size of an odd and an even coefficient together, since either may vanish by symmetry."""
    odd, even = splat(0.0), splat(0.0)
    for tile in range(PANEL_TILES):
        odd += load(terms, (tile, FACTOR)) * load(_NULL_RULES, (first, tile))
        even += load(terms, (tile, FACTOR)) * load(_NULL_RULES, (first + 1, tile))
    return abs(lane_sum(odd)) + abs(lane_sum(even))


@helper
def _add_slopes(model: Any, work: Any, which: int, part: int, first: int, is_first: bool) -> None:
    for argument in range(model.parts[part, ESTIMABLE]):
        total = splat(0.0) if is_first else load(work.slopes, (which, part, argument))
        for tile in range(PANEL_TILES):
            total += load(work.terms, (tile, FACTOR)) * load(
                work.out, (part, first + tile, DERIVATIVES + argument)
            )
        store(work.slopes, (which, part, argument), total)


@helper
def _weigh_nodes(out: Any, weights: Any, tiles: int) -> None:
    """Multiply the stop runner's density by the nodes' weights, and by exp(scale) where that is ordinary."""
    for tile in range(tiles):
        scale = load(out, (tile, SCALE))
        ordinary = where(abs(scale) < _ORDINARY, scale, 0.0)
        store(out, (tile, FACTOR), load(out, (tile, FACTOR)) * load(weights, tile) * exp(ordinary))
        store(out, (tile, SCALE), scale - ordinary)


@helper
def _bring_to_level(terms: Any, state: Any, slopes: Any) -> bool:
    """Give a panel's terms and the integral so far one scale. Returns False if they are all zero."""
    top = splat(state[LEVEL])
    for tile in range(PANEL_TILES):
        top = maximum(top, load(terms, (tile, SCALE)))
    level = lane_max(top)
    if level <= NEVER:
        return False
    if level != state[LEVEL] and state[SIZE] > 0:
        ratio = math.exp(state[LEVEL] - level)
        state[TOTAL] *= ratio
        state[SIZE] *= ratio
        for part in range(slopes.shape[0]):
            for argument in range(slopes.shape[1]):
                store(slopes, (part, argument), load(slopes, (part, argument)) * ratio)
    state[LEVEL] = level
    for tile in range(PANEL_TILES):
        store(terms, (tile, FACTOR), load(terms, (tile, FACTOR)) * exp(load(terms, (tile, SCALE)) - level))
    return True
