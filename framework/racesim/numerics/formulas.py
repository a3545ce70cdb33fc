"""From a formula of a time and some parameters to a C function that works through whole arrays.

Every such function has the signature `(jobs, count, parameters, times, out)`, all addresses but `count`:

    jobs[job]          parameter set, first tile of times, number of tiles, first tile of out
    parameters[set]    MOST_PARAMETERS rows of lanes
    times[tile]        one row of lanes
    out[tile]          OUTPUTS rows of lanes

A formula that returns `Scaled` fills `out` with the scale, the factor, and the derivatives of the
logarithm with respect to each positional parameter. Keyword-only parameters are constants.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from racesim.arrays import Floats
from racesim.numerics.compiling import entry_point, kernel
from racesim.numerics.lanes import load, log, store, where
from racesim.numerics.memory import c_signature, call, integers_at
from racesim.numerics.scaled import NEVER, Scaled
from racesim.numerics.vector import DOUBLES, WIDTH, Vector, as_vector

MOST_PARAMETERS = 15
SCALE, FACTOR, DERIVATIVES = 0, 1, 2
OUTPUTS = DERIVATIVES + MOST_PARAMETERS
_ROW_BYTES = 8 * WIDTH
_TILES_AT_ONCE = 32

Formula = Callable[..., Any]


@cache
def arguments(formula: Formula) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of a formula's parameters and of its constants."""
    _, *rest = inspect.signature(formula).parameters.values()
    constants = tuple(each.name for each in rest if each.kind is each.KEYWORD_ONLY)
    return tuple(each.name for each in rest if each.name not in constants), constants


@cache
def address_of(formula: Formula) -> int:
    return _compiled(formula).address


def log_of(formula: Formula, t: ArrayLike, values: list[ArrayLike], before_all: float) -> Floats:
    """The logarithm of a formula's result, broadcast over times and its arguments' values.

    It is `before_all` at a time of minus infinity.
    """
    varying = [row for row, value in enumerate(values) if not isinstance(value, float | int)]
    both = np.broadcast(t, *(values[row] for row in varying))
    shape, size, tiles = both.shape, both.size, -(-both.size // WIDTH)

    def tiled(x: ArrayLike) -> Floats:
        padded = np.empty(tiles * WIDTH)
        padded[:size].reshape(shape)[...], padded[size:] = x, 1.0
        return padded

    parameters = np.empty((tiles if varying else 1, MOST_PARAMETERS, WIDTH))
    for row, value in enumerate(values):
        parameters[:, row] = tiled(value).reshape(tiles, WIDTH) if row in varying else value
    times, jobs = tiled(t), np.empty((_TILES_AT_ONCE, 4), dtype=np.intp)
    out = np.empty((_TILES_AT_ONCE, OUTPUTS, WIDTH))
    _replace_by_logs(address_of(formula), parameters, times.reshape(tiles, WIDTH), before_all, jobs, out)
    return times[:size].reshape(shape)[()]


@kernel(allocates=False)
def _replace_by_logs(
    address: int, parameters: Any, times: Any, before_all: float, jobs: Any, out: Any
) -> None:
    for first in range(0, len(times), len(out)):
        tiles = min(len(out), len(times) - first)
        count = tiles if len(parameters) > 1 else 1
        for job in range(count):
            jobs[job, 0] = first + job if len(parameters) > 1 else 0
            jobs[job, 1], jobs[job, 2], jobs[job, 3] = first + job, tiles // count, job
        call(address, (jobs.ctypes.data, count, parameters.ctypes.data, times.ctypes.data, out.ctypes.data))
        for tile in range(tiles):
            scale = load(out, (tile, SCALE))
            result = where(scale <= NEVER, -np.inf, scale + log(load(out, (tile, FACTOR))))
            t = load(times, first + tile)
            at_an_end = where(t > 0, -np.inf, where(t < 0, before_all, np.nan))
            store(times, first + tile, where(abs(t) < np.inf, result, at_an_end))


@cache
def _compiled(formula: Formula) -> Any:
    run = _job_runner(formula)

    def run_jobs(jobs_at: int, count: int, parameters: int, times: int, out: int) -> float:
        jobs = integers_at(jobs_at, (count, 4))
        for job in range(count):
            run(
                parameters + jobs[job, 0] * MOST_PARAMETERS * _ROW_BYTES,
                times + jobs[job, 1] * _ROW_BYTES,
                jobs[job, 2],
                out + jobs[job, 3] * OUTPUTS * _ROW_BYTES,
            )
        return 0.0

    return entry_point(run_jobs, c_signature(5), owner=formula)


def _job_runner(formula: Formula) -> Any:
    names, constants = arguments(formula)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parameters, times, tiles, out = values

        def row(address: Any, index: Any) -> Any:
            return builder.gep(builder.inttoptr(address, DOUBLES.as_pointer()), [index])

        def read(address: Any, index: Any) -> Vector:
            return Vector(builder, builder.load(row(address, index), align=8))

        # Read before the loop, so that all that depends on the parameters alone is hoisted out of it.
        given = {name: read(parameters, tiles.type(at)) for at, name in enumerate(names + constants)}
        for at, name in enumerate(names):
            given[name].derivatives = {at: as_vector(builder, 1.0)}
        with cgutils.for_range(builder, tiles) as loop:
            results = formula(read(times, loop.index), **given)
            if isinstance(results, Scaled):
                scale, factor = (as_vector(builder, part) for part in results)
                derivatives = scale.depending((scale, 1.0), (factor, 1.0 / factor.plain)).derivatives
                results = (scale, factor, *(derivatives.get(at, 0.0) for at in range(len(names))))
            first = builder.mul(loop.index, tiles.type(OUTPUTS))
            for at, result in enumerate(results):
                target = row(out, builder.add(first, tiles.type(at)))
                builder.store(as_vector(builder, result).value, target, align=8)
        return context.get_dummy_value()

    def run(typing_context: Any, parameters: Any, times: Any, tiles: Any, out: Any) -> Any:
        return types.none(*[types.intp] * 4), lower

    return intrinsic(run)
