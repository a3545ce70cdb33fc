"""Sorting trials into tiles and inhibitions, once for all evaluations of a likelihood."""

from typing import Any

import numpy as np

from racesim.arrays import Floats, Integers
from racesim.models.race.likelihood.inhibition import PANEL_TILES
from racesim.models.race.likelihood.observations import RaceTrials
from racesim.models.race.likelihood.wiring import Wiring
from racesim.models.race.likelihood.workspace import (
    DENSITY,
    ESTIMABLE,
    SURVIVAL,
    Inhibitions,
    RaceArrays,
    Tiles,
)
from racesim.numerics import WIDTH, aligned_zeros
from racesim.numerics.formulas import MOST_PARAMETERS, OUTPUTS

# What stands for the winners of a trial without a response: by its deadline, or ever.
SILENT, ALWAYS_SILENT = 0, -1
# On a go trial, the stop runner is asked whether it is still running this long before its signal.
_BEFORE_ANY_SIGNAL = -1e6
# Compiled formulas are fastest on what fits the processor's first cache; callbacks on large arrays.
_COMPILED_BATCH, _CALLBACK_BATCH = 8, 256


def tile_trials(
    trials: RaceTrials, ssd: Floats, parts: Wiring, cut_offs: tuple[float, float]
) -> tuple[Tiles, Inhibitions]:
    """`ssd` is when the stop runner starts, if ever. Deadlines must be known, or infinite."""
    count, cell, winners = len(trials.rt), parts.set_of, trials.winners
    trial = np.arange(count)
    time = np.where(winners == SILENT, trials.deadline, trials.rt)
    group = np.zeros(count, dtype=np.intp)
    firsts = kept_rows = np.zeros(0, dtype=np.intp)
    if cut_offs != (0.0, np.inf):
        # A trial is kept unless it has a response before the first cut-off, or between the second and the
        # deadline. These chances are differences between those of no response by those times.
        firsts, kept_rows = _distinct(cell, ssd, trials.deadline)
        ends = [np.minimum(cut_offs[0], trials.deadline[firsts])]
        if cut_offs[1] < np.inf:
            ends += [np.minimum(cut_offs[1], trials.deadline[firsts]), trials.deadline[firsts]]
        extra = np.tile(firsts, len(ends))
        cell, ssd, time = np.r_[cell, cell[extra]], np.r_[ssd, ssd[extra]], np.r_[time, *ends]
        trial = np.r_[trial, extra]
        winners, group = np.r_[winners, np.full(len(extra), SILENT)], np.r_[group, 1 + np.arange(len(extra))]
    winners = np.where(time == np.inf, ALWAYS_SILENT, winners)
    is_inhibition, is_extra = (winners <= SILENT) & (ssd < np.inf), group > 0

    # Equal trials share a lane. Within a tile's kind, stop trials come first, so that few tiles have any.
    rows, lane_of_row = _distinct(is_extra, cell, winners, is_inhibition, ssd == np.inf, time, ssd, group)
    kind = _distinct(is_extra[rows], cell[rows], winners[rows], is_inhibition[rows])[1]
    sizes = np.bincount(kind)
    starts, first_tiles = np.cumsum(sizes) - sizes, np.r_[0, np.cumsum(-(-sizes // WIDTH))]
    lanes = (first_tiles[kind] * WIDTH + np.arange(len(rows)) - starts[kind])[lane_of_row]
    source = np.full(first_tiles[-1] * WIDTH, -1)
    source[lanes] = np.arange(len(lanes))
    source = source.reshape(-1, WIDTH)
    source = np.where(source < 0, source[:, :1], source)
    tile_cell, tile_winners = cell[source[:, 0]], winners[source[:, 0]]

    chosen = np.flatnonzero(is_inhibition)
    distinct, which = _distinct(ssd[chosen], time[chosen], cell[chosen])
    inhibition, own = np.full(len(cell), -1), chosen[distinct]
    inhibition[chosen] = which

    go_times = np.where(winners == ALWAYS_SILENT, 1.0, time)[source]
    stop_times = np.maximum(go_times - ssd[source], _BEFORE_ANY_SIGNAL)
    guesses = parts.contaminant_likelihoods(trial, time, winners)
    model = parts.model
    calls, jobs, at = _calls(model, tile_cell, tile_winners, (ssd[source] < np.inf).any(axis=1))
    kept = (
        lanes[count:].reshape(-1, max(len(firsts), 1)).T if len(firsts) else np.zeros((0, 3), dtype=np.intp)
    )
    tiles = Tiles(
        cell=tile_cell,
        silent=(tile_winners <= SILENT).astype(float),
        times=_aligned(np.concatenate([go_times, stop_times])),
        weights=_aligned(np.bincount(lanes[:count], minlength=source.size).reshape(source.shape)),
        guesses=_aligned(guesses[:, source].swapaxes(0, 1)),
        excesses=aligned_zeros(len(guesses), WIDTH),
        calls=calls,
        jobs=jobs,
        out=aligned_zeros(at.max() + 1, OUTPUTS, WIDTH),
        stop_at=at[1, -1].copy(),
        **_ways(parts, tile_cell, tile_winners, at),
        inhibition=inhibition[source],
        scaled=aligned_zeros(len(source), 2, WIDTH),
        logs=aligned_zeros(*source.shape),
        observed=np.array([np.count_nonzero(~is_extra[source[:, 0]])], dtype=np.intp),
        kept=np.array(np.broadcast_to(kept, (len(kept), 3)), order="C"),
        kept_counts=np.bincount(kept_rows).astype(float),
        kept_logs=np.zeros(len(kept)),
        lanes=lanes[:count],
        kept_rows=kept_rows,
        each=np.zeros(count),
    )
    used = rows[is_inhibition[rows]]
    adjoints = (len(tiles.ways) + len(source)) * WIDTH + lanes[used]
    inhibitions = _inhibitions(parts, cell[own], ssd[own], time[own], inhibition[used], adjoints)
    return tiles, inhibitions


def _distinct(*keys: Any) -> tuple[Integers, Integers]:
    """A row for each distinct combination of keys, in sorted order, and each row's position among them."""
    order = np.lexsort(keys[::-1])
    is_new = np.zeros(len(order), dtype=bool)
    is_new[:1] = True
    for key in keys:
        is_new[1:] |= key[order[1:]] != key[order[:-1]]
    positions = np.empty(len(order), dtype=np.intp)
    positions[order] = np.cumsum(is_new) - 1
    return order[is_new], positions


def _aligned(array: Any) -> Floats:
    copy = aligned_zeros(*array.shape)
    copy[:] = array
    return copy


def _calls(
    model: RaceArrays, cell: Integers, winners: Integers, has_stop: Any
) -> tuple[Integers, Integers, Integers]:
    """The calls and jobs of the tiles, and where each part's density and survival go in their output."""
    stop, cells, racing = len(model.parts) - 2, model.where.shape[1], model.racing[0]
    bits = 1 << np.arange(stop)[:, None]
    needed = np.zeros((2, stop + 1, len(cell)), dtype=bool)
    needed[0, :stop] = (winners > SILENT) & (winners & bits > 0)
    needed[1, :racing] = (winners == SILENT) | (
        (racing == stop) & (winners > SILENT) & (winners & ~bits[:racing] > 0)
    )
    needed[1, stop] = has_stop & (winners != ALWAYS_SILENT)
    at = np.where(needed, np.cumsum(needed).reshape(needed.shape) - 1, -1)

    kinds, parts, tiles = np.nonzero(needed)
    addresses = model.parts[parts, np.array([DENSITY, SURVIVAL])[kinds]]
    sets, times = parts * cells + cell[tiles], tiles + (parts == stop) * len(cell)
    goes_on = (
        (np.diff(addresses, prepend=0) == 0)
        & (np.diff(sets, prepend=-1) == 0)
        & (np.diff(times, prepend=-2) == 1)
    )
    firsts = np.flatnonzero(~goes_on)
    jobs = np.column_stack([sets[firsts], times[firsts], np.diff(firsts, append=len(tiles)), firsts])
    first_jobs = np.flatnonzero(np.diff(addresses[firsts], prepend=0))
    calls = np.column_stack(
        [addresses[firsts][first_jobs], first_jobs, np.diff(first_jobs, append=len(jobs))]
    )
    return calls, jobs, at


def _ways(parts: Wiring, cell: Integers, winners: Integers, at: Integers) -> dict[str, Any]:
    """The fields of `Tiles` that say which products each tile needs."""
    model, go_parts = parts.model, np.arange(len(parts.shares))
    tile, winner = np.nonzero(np.where(winners == SILENT, 1, np.maximum(winners, 0))[:, None] >> go_parts & 1)
    responded = winners[tile, None] > SILENT
    rows = np.where(responded & (go_parts == winner[:, None]), at[0, :-1, tile], at[1, :-1, tile])
    way, part = np.nonzero(rows >= 0)
    stopped = np.flatnonzero(at[1, -1] >= 0)
    sources, adjoints = np.r_[rows[way, part], at[1, -1, stopped]], np.r_[way, len(tile) + stopped]
    owners = np.r_[part, np.full(len(stopped), len(go_parts))]
    return {
        "first_ways": np.searchsorted(tile, np.arange(len(cell) + 1)),
        "ways": aligned_zeros(len(tile), 2, WIDTH),
        "shares": np.where(responded, parts.shares[winner, cell[tile]], [1.0, 0.0]),
        "first_factors": np.searchsorted(way, np.arange(len(tile) + 1)),
        "factors": rows[way, part],
        **_uses(model, sources, adjoints, owners, cell[np.r_[tile[way], stopped]]),
        "adjoints": aligned_zeros(len(tile) + 2 * len(cell), WIDTH),
    }


def _uses(
    model: RaceArrays, source: Integers, adjoint: Integers, part: Integers, cell: Integers
) -> dict[str, Any]:
    """The fields `uses` and `runs`."""
    firsts, run = _distinct(part, *model.where[part, cell].T)
    order, sizes = np.argsort(run, kind="stable"), np.bincount(run)
    where = (part * model.where.shape[1] + cell)[firsts] * MOST_PARAMETERS
    runs = [np.cumsum(sizes) - sizes, np.cumsum(sizes), where, model.parts[part[firsts], ESTIMABLE]]
    return {"uses": np.column_stack([source, adjoint])[order], "runs": np.column_stack(runs)}


def _inhibitions(
    parts: Wiring, cell: Integers, ssd: Floats, deadline: Floats, used: Integers, adjoints: Integers
) -> Inhibitions:
    """`used` has the inhibition of each lane that has one, and `adjoints` that lane's flat position."""
    model = parts.model
    stop, cells, count = len(model.parts) - 2, model.where.shape[1], len(cell)
    twins, twin_of_cell = _distinct(*model.where[stop].T)
    stop_set = twins[twin_of_cell][cell]
    sets = np.unique(stop_set)
    batch = _CALLBACK_BATCH if parts.callbacks else _COMPILED_BATCH
    jobs = np.zeros((stop + 1, batch, 4), dtype=np.intp)
    jobs[..., 2], jobs[..., 3] = PANEL_TILES, np.arange(batch) * PANEL_TILES
    jobs[..., 1] = jobs[..., 3]
    jobs[:stop, :, 1] += batch * PANEL_TILES
    involved = np.r_[: model.racing[0], stop]
    which, part = np.repeat(used, len(involved)), np.tile(involved, len(used))
    return Inhibitions(
        cell=cell,
        stop_set=stop_set,
        ssd=ssd,
        room=deadline - ssd,
        **_uses(model, which, np.repeat(adjoints, len(involved)), part, cell[which]),
        landmark_jobs=np.column_stack([stop * cells + sets, 0 * sets, 0 * sets + 1, sets]),
        landmarks=aligned_zeros(cells, OUTPUTS, WIDTH),
        state=np.zeros((count, 5)),
        slopes=aligned_zeros(count, stop + 1, MOST_PARAMETERS, WIDTH),
        panels=np.zeros((count + 64 * batch, 3)),
        batch=np.zeros((batch, 4)),
        grids=np.zeros((batch, 4)),
        jobs=jobs,
        times=aligned_zeros(2 * batch * PANEL_TILES, WIDTH),
        weights=aligned_zeros(batch * PANEL_TILES, WIDTH),
        out=aligned_zeros(stop + 1, batch * PANEL_TILES, OUTPUTS, WIDTH),
        terms=aligned_zeros(PANEL_TILES, 2, WIDTH),
    )
