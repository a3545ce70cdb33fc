"""Where tasks run: in this process, in processes on this machine, or on a user's executor."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import loky
from threadpoolctl import ThreadpoolController

from racesim.contracts import offers
from racesim.errors import InputError, whole_number

IDLE_SECONDS = 120
MOST_WORKERS = 1024
_ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMEXPR_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "LOKY_MAX_CPU_COUNT",
    ),
    "1",
)


class Workers:
    """Runs each task at once, in this process. Subclasses send tasks elsewhere."""

    remote = False

    @property
    def count(self) -> int:
        """How many tasks run at a time."""
        return 1

    @property
    def slots(self) -> int:
        """How many tasks to keep submitted."""
        return self.count

    def submit(self, task: Callable[[], Any]) -> Future:
        future: Future = Future()
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)
        return future

    def died(self, error: BaseException) -> bool:
        """Whether a task's error says that its process ended, and that another can take its place."""
        return False

    def close(self) -> None:
        """Give up the tasks that are still running."""

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LocalWorkers(Workers):
    """A pool for each process, so that a crash takes only that process's task with it.

    Idle processes serve the next run too, if its surroundings and its `code` are the same.
    """

    remote = True
    _spare: tuple[object, list[loky.ProcessPoolExecutor]] = (None, [])

    def __init__(self, count: int, code: object) -> None:
        self._count = count
        environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        self._setting = (Path.cwd(), list(sys.path), environment, code)
        (setting, spare), LocalWorkers._spare = LocalWorkers._spare, (None, [])
        self._idle = spare if setting == self._setting else []
        self._busy: dict[Future, loky.ProcessPoolExecutor] = {}
        if setting != self._setting:
            for pool in spare:
                pool.shutdown(wait=False)

    @property
    def count(self) -> int:
        return self._count

    def submit(self, task: Callable[[], Any]) -> Future:
        self._collect()
        while True:
            pool = self._idle.pop() if self._idle else new_process()
            try:
                future = pool.submit(task)
            except BrokenExecutor:
                continue
            self._busy[future] = pool
            return future

    def died(self, error: BaseException) -> bool:
        return isinstance(error, BrokenExecutor)

    def close(self) -> None:
        self._collect()
        for pool in self._busy.values():
            pool.shutdown(kill_workers=True)
        LocalWorkers._spare = (self._setting, self._idle)

    def _collect(self) -> None:
        self._idle += [self._busy.pop(future) for future in list(self._busy) if future.done()]


class ExecutorWorkers(Workers):
    """A `concurrent.futures` executor, which stays the user's to shut down."""

    remote = True

    def __init__(self, executor: Executor, count: int) -> None:
        self._executor, self._count = executor, count
        self._futures: list[Future] = []

    @property
    def count(self) -> int:
        return self._count

    @property
    def slots(self) -> int:
        return 2 * self.count  # a task in waiting hides the way there and back

    def submit(self, task: Callable[[], Any]) -> Future:
        if len(self._futures) > 2 * self.slots:
            self._futures = [future for future in self._futures if not future.done()]
        self._futures.append(self._executor.submit(task))
        return self._futures[-1]

    def close(self) -> None:
        for future in self._futures:
            future.cancel()


class _DaskClient(Protocol):
    def get_executor(self, pure: bool) -> Executor: ...

    def nthreads(self) -> dict[str, int]: ...


class DaskWorkers(ExecutorWorkers):
    """A Dask cluster, whose workers may come and go."""

    def __init__(self, client: _DaskClient) -> None:
        super().__init__(client.get_executor(pure=False), 1)
        self._client, self._counted = client, -float("inf")

    @property
    def count(self) -> int:
        if time.monotonic() > self._counted + 2:
            self._count, self._counted = max(1, len(self._client.nthreads())), time.monotonic()
        return self._count

    def died(self, error: BaseException) -> bool:
        from distributed import KilledWorker

        return isinstance(error, KilledWorker)


def worker_count(workers: int | None) -> int:
    """The number of processes to use: one for each core that this process may use, unless given."""
    return loky.cpu_count() if workers is None else whole_number("workers", workers, 1, MOST_WORKERS)


def open_workers(
    workers: int | None, executor: Any = None, *, code: object = None, tasks: int = MOST_WORKERS
) -> Workers:
    """The workers for so many `tasks` at most.

    `code` stands for the modules that tasks import. Without it processes are new, since those may have been
    edited.
    """
    count = max(1, min(worker_count(workers), tasks))
    if executor is None:
        return Workers() if count == 1 else LocalWorkers(count, object() if code is None else code)
    if offers(executor, _DaskClient):
        return DaskWorkers(executor)
    if isinstance(executor, Executor):
        return ExecutorWorkers(executor, count)
    raise InputError(f"executor must be a Dask Client or a concurrent.futures.Executor; got {executor!r}.")


def new_process() -> loky.ProcessPoolExecutor:
    """One spawned process that does not run the user's script again, and ends when this one does."""
    multiprocessing.current_process().daemon = False  # Dask's workers could otherwise have no children
    return loky.ProcessPoolExecutor(
        max_workers=1, timeout=IDLE_SECONDS, env=_ONE_THREAD, initializer=_follow, initargs=(os.getpid(),)
    )


def _follow(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        if os.getpgrp() == os.getpid():  # with the programs that a fit has started
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    if os.name == "posix":  # elsewhere an orphan keeps its parent's number, and ends when idle
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread: workers fill the cores, and sums keep one order."""
    with _thread_pools(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    return ThreadpoolController()
