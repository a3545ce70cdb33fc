"""Running a race's runners on some trials, before any stop-signal delay is known."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from racesim.generators.layout import Layout
from racesim.runners import DDM

Floats = NDArray[np.float64]


class Finishes(NamedTuple):
    """For each trial: when the go side ends and with which response, and how long stopping would take.

    A time is infinite where the process was not triggered.
    """

    go_time: Floats
    response: NDArray[np.intp]
    stop_time: Floats


def draw_finishes(
    layout: Layout,
    values: Floats,
    cells: NDArray[np.intp],
    is_stop: NDArray[np.bool_],
    rng: np.random.Generator,
) -> Finishes:
    """Draw a trial for each element of `cells`."""
    go_time, response = _go_side(layout, values, cells, rng)
    _fail(go_time, layout.rates.get("go_failure"), values, cells, rng)
    stop_time = np.full(len(cells), np.inf)
    if layout.stop is not None and is_stop.any():
        stop_cells = cells[is_stop]
        times = np.array(layout.stop.at(values, stop_cells).sample(len(stop_cells), rng), dtype=float)
        _fail(times, layout.rates.get("trigger_failure"), values, stop_cells, rng)
        stop_time[is_stop] = times
    return Finishes(go_time, response, stop_time)


def _go_side(
    layout: Layout, values: Floats, cells: NDArray[np.intp], rng: np.random.Generator
) -> tuple[Any, Any]:
    size, first = len(cells), layout.go[0].at(values, cells)
    if isinstance(first, DDM):
        times, upper = first.sample_choices(size, rng, direction=1.0 - 2 * layout.right[cells])
        return times, (~upper).astype(np.intp)
    times, response = np.array(first.sample(size, rng), dtype=float), np.zeros(size, dtype=np.intp)
    if layout.single_process:
        wrong = rng.random(size) >= values[layout.rates["accuracy"][cells]]
        return times, (layout.right[cells] + wrong * rng.integers(1, len(layout.go), size)) % len(layout.go)
    for position, rival in enumerate(layout.go[1:], start=1):
        rival_times = rival.at(values, cells).sample(size, rng)
        response[rival_times < times] = position
        np.minimum(times, rival_times, out=times)
    return times, response


def _fail(
    times: Floats, rate: Any, values: Floats, cells: NDArray[np.intp], rng: np.random.Generator
) -> None:
    if rate is not None:
        times[rng.random(len(times)) < values[rate[cells]]] = np.inf
