"""An ordered parallel map with a progress bar."""

import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import lru_cache
from typing import Any, TypeVar

from racesim.execution.packing import Packer
from racesim.execution.progress import progress_bar
from racesim.execution.workers import LocalWorkers, one_thread, worker_count

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK_SECONDS = 0.3


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    progress: bool = True,
    description: str | None = None,
    unit: str = "item",
    crashed: Callable[[Item], Result] | None = None,
) -> list[Result]:
    """`[function(item) for item in items]`, on `workers` processes (default: all cores).

    One worker means this process. The function may come from a script or a notebook. Items go out in
    chunks that follow their cost, and the first exception is raised here. An item that ends its process
    twice gets the result `crashed(item)`, or raises if that is not given.
    """
    from racesim.execution.compiling import compiling_in_turn

    items = list(items)
    count = min(worker_count(workers), len(items))
    run = uuid.uuid4().hex if progress else None
    with progress_bar(progress, total=len(items), desc=description, unit=unit) as bar:
        if count > 1:
            return _map_on_processes(function, items, count, run, bar.update, crashed)
        results = []
        with one_thread(), compiling_in_turn(run):
            for item in items:
                results.append(function(item))
                bar.update()
        return results


def _map_on_processes(
    function: Callable[[Any], Any],
    items: list[Any],
    count: int,
    run: str | None,
    advance: Callable[[int], Any],
    crashed: Callable[[Any], Any] | None,
) -> list[Any]:
    packed = Packer().pack(function, "The function")
    results: list[Any] = [None] * len(items)
    waiting = deque(range(len(items)))
    suspects: set[int] = set()
    running: dict[Future, list[int]] = {}
    size = 1
    # Fresh processes, because a module that the function imports may have been edited since the last call.
    with LocalWorkers(count, code=object()) as pool:
        while waiting or running:
            while waiting and len(running) < count:
                alone = waiting[0] in suspects
                length = 1 if alone else max(1, min(size, len(waiting) // (2 * count)))
                chunk = [waiting.popleft() for _ in range(length)]
                running[pool.submit(_map_chunk, packed, [items[i] for i in chunk], run)] = chunk
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                chunk, error = running.pop(future), future.exception()
                if error is None:
                    values, seconds = future.result()
                    size = min(4 * size, 1 + int(CHUNK_SECONDS * len(chunk) / (seconds + 1e-9)))
                elif pool.died(error) and chunk[0] not in suspects:
                    suspects.update(chunk)
                    waiting.extendleft(reversed(chunk))
                    continue
                elif pool.died(error) and crashed:
                    values = [crashed(items[chunk[0]])]
                else:
                    raise error
                for index, value in zip(chunk, values, strict=True):
                    results[index] = value
                advance(len(chunk))
    return results


def _map_chunk(packed: bytes, items: list[Any], run: str | None) -> tuple[list[Any], float]:
    from racesim.execution.compiling import compiling_in_turn

    with compiling_in_turn(run):
        function = _unpack(packed)
        began = time.perf_counter()
        with one_thread():
            return [function(item) for item in items], time.perf_counter() - began


_unpack = lru_cache(maxsize=1)(pickle.loads)
