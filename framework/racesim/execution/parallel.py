"""An ordered parallel map with a progress bar, on the scheduler's loop."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from racesim.execution.compile_lock import compiling_in_turn
from racesim.execution.pickles import Packer, Portable
from racesim.execution.scheduler import Job, Outcome, Scheduler
from racesim.execution.workers import Workers, one_thread, open_workers

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    progress: bool = True,
    description: str = "",
    unit: str = "item",
) -> list[Result]:
    """`[function(item) for item in items]`, on `workers` processes (default: all cores).

    One worker means this process. The function may come from a script or a notebook. The first exception
    is raised here. Fits go through `engine`, where an error or a crash is a result.
    """
    items = list(items)
    jobs = [Job("items", ("function",), np.arange(len(items)), whole_sample=True)] if items else []
    results: dict[int, Result] = {}
    with open_workers(workers, tasks=len(items)) as pool:
        for outcome in filter(None, _Map(function, items, pool, progress).outcomes(jobs, description, unit)):
            results |= outcome.results
    return [results[number] for number in range(len(items))]


class _Map(Scheduler):
    def __init__(self, function: Any, items: list[Any], workers: Workers, progress: bool) -> None:
        super().__init__(workers, progress)
        self._function = Packer().pack(function, "The function") if workers.remote else Portable(function)
        self._items = items

    def task(self, job: Job, seconds: float) -> Callable[[], Outcome]:
        items = {number: self._items[number] for number in job.replications.tolist()}
        return partial(_apply, self._function, items, job, seconds, self.run if self.progress else None)


def _apply(function: Portable, items: dict[int, Any], job: Job, seconds: float, run: str | None) -> Outcome:
    outcome = Outcome(results={})
    with compiling_in_turn(run) as compiler, one_thread():
        apply, began = function.open(), time.perf_counter()
        for number, item in items.items():
            outcome.results[number] = apply(item)
            outcome.seconds = time.perf_counter() - began - compiler.seconds
            if outcome.seconds > seconds:
                outcome.left = job.after(number)
                break
    outcome.share = outcome.fits = len(outcome.results)
    outcome.fitting["function"] = max(0, outcome.seconds)
    return outcome
