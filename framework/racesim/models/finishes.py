"""Running a race's runners on some trials, before it is known which of them wins against the stop signal."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from racesim.arrays import Booleans, Floats, Integers
from racesim.models.departures import correlated_times
from racesim.models.race.layout import Layout
from racesim.runners import DDM


class Finishes(NamedTuple):
    """For each trial: when the go side ends and with which response, and how long stopping would take.

    A time is infinite where the process was not triggered.
    """

    go_time: Floats
    response: Integers
    stop_time: Floats


def draw_finishes(
    layout: Layout,
    values: Floats,
    cells: Integers,
    is_stop: Booleans,
    rng: np.random.Generator,
    columns: Mapping[str, Floats] | None = None,
    correlation: float = 0.0,
) -> Finishes:
    """Draw a trial for each element of `cells`. `columns` has the covariates that the cells lack."""
    racing = layout.go[:1] if layout.single_process else layout.go
    runners = [placed.at(values, cells, columns) for placed in racing]
    finish, response = _go_side(layout, runners, values, cells, rng)
    go_time = _with_failures(finish, layout.rates.get("go_failure"), values, cells, rng)
    stop_time = np.full(len(cells), np.inf)
    if layout.stop is not None and is_stop.any():
        own_cells, own_columns = cells[is_stop], {name: x[is_stop] for name, x in (columns or {}).items()}
        stop = layout.stop.at(values, own_cells, own_columns)
        if correlation:
            toward = {"direction": 1.0 - 2 * layout.right[cells]} if isinstance(runners[0], DDM) else {}
            log_survival: Any = sum(runner.logsf(finish, **toward) for runner in runners)
            times = correlated_times(stop, log_survival[is_stop], correlation, rng)
        else:
            times = stop.sample(len(own_cells), rng)
        stop_time[is_stop] = _with_failures(
            times, layout.rates.get("trigger_failure"), values, own_cells, rng
        )
    return Finishes(go_time, response, stop_time)


def _go_side(
    layout: Layout, runners: list[Any], values: Floats, cells: Integers, rng: np.random.Generator
) -> tuple[Any, Any]:
    size, first = len(cells), runners[0]
    if isinstance(first, DDM):
        times, upper = first.sample_choices(size, rng, direction=1.0 - 2 * layout.right[cells])
        return times, (~upper).astype(np.intp)
    times, response = np.array(first.sample(size, rng), dtype=float), np.zeros(size, dtype=np.intp)
    if layout.single_process:
        wrong = rng.random(size) >= values[layout.rates["accuracy"][cells]]
        return times, (layout.right[cells] + wrong * rng.integers(1, len(layout.go), size)) % len(layout.go)
    for position, rival in enumerate(runners[1:], start=1):
        rival_times = rival.sample(size, rng)
        response[rival_times < times] = position
        np.minimum(times, rival_times, out=times)
    return times, response


def _with_failures(
    times: Floats, rate: Any, values: Floats, cells: Integers, rng: np.random.Generator
) -> Floats:
    return times if rate is None else np.where(rng.random(len(times)) < values[rate[cells]], np.inf, times)
