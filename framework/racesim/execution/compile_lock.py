"""Lets one process at a time compile, so that the others find the kernels in Numba's disk cache."""

import hashlib
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

NOTICE = "Compiling for this processor. Later runs reuse the result."
LONGEST_WAIT_SECONDS = 120


class CompileLock:
    """Follows Numba's compiler, which holds its own lock from the look in the cache to the write there.

    `seconds` is the time spent in it. `pause` and `resume` are called around that time.
    """

    def __init__(
        self,
        run: str | None,
        pause: Callable[[], None] = lambda: None,
        resume: Callable[[], None] = lambda: None,
    ) -> None:
        owner = hashlib.sha256(f"{Path.home()} {__file__}".encode()).hexdigest()[:16]
        self._stem = Path(tempfile.gettempdir()) / f"racesim-{owner}"
        self._lock = FileLock(
            self._stem.with_suffix(".lock"),
            timeout=LONGEST_WAIT_SECONDS,
            thread_local=False,
            is_singleton=True,
            fallback_to_soft=False,  # a marker file would outlive a killed process
        )
        self._run, self._pause, self._resume = run, pause, resume
        self._depth = 0
        self._outermost = False
        self._began = self.seconds = 0.0

    def _enter(self, _: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._pause()
            self._began, self._outermost = time.perf_counter(), True
            with suppress(OSError):  # without the lock, the worst is to compile twice
                self._lock.acquire()

    def _leave(self) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._lock.release(force=True)
            self.seconds += time.perf_counter() - self._began
            self._resume()

    def _cache_missed(self, data: Any) -> None:
        if self._outermost and data["dispatcher"].stats.cache_path is None:
            self._lock.release(force=True)  # nothing will be cached, so nobody gains by waiting
        elif self._outermost and self._run:
            self._announce(self._run)
        self._outermost = False

    def _announce(self, run: str) -> None:
        marker = self._stem.with_suffix(".run")
        with suppress(OSError):
            if not (marker.exists() and marker.read_text() == run):
                logging.getLogger(__name__).warning("\r%-79s", NOTICE)  # over the progress bar
                marker.unlink(missing_ok=True)
                with marker.open("x") as file:
                    file.write(run)


@contextmanager
def compiling_in_turn(run: str | None, **callbacks: Callable[[], None]) -> Iterator[CompileLock]:
    """Take turns at compiling, and say so once for each `run`, if one is given."""
    from numba.core import event

    class Listener(event.Listener):
        def __init__(self, start: Callable[[Any], None], end: Callable[[], None] = lambda: None) -> None:
            self._start, self._end = start, end

        def on_start(self, event: Any) -> None:
            self._start(event.data)

        def on_end(self, event: Any) -> None:
            self._end()

    lock = CompileLock(run, **callbacks)
    with (
        event.install_listener("numba:compiler_lock", Listener(lock._enter, lock._leave)),
        event.install_listener("numba:compile", Listener(lock._cache_missed)),
    ):
        yield lock
