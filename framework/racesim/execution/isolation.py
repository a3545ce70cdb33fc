"""Fits in a process of their own, which a time limit or a crash can end without harm."""

import builtins
import faulthandler
import pickle
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import pandas as pd

from racesim.contracts import Estimator, Fit
from racesim.execution.adapters import as_estimator
from racesim.execution.attempts import Attempt, attempt, recorded_warnings
from racesim.execution.compiling import compiling_in_turn
from racesim.execution.workers import new_process

CRASHED = "crashed: the process ended during this fit, twice (out of memory, or a fault in compiled code)"
TIMED_OUT = "timed out"

_process: dict[str, Any] = {}


def timed_out(limit: float) -> str:
    return f"{TIMED_OUT} after {limit:g} s"


def isolated_attempt(
    run: str, packed: bytes, data: pd.DataFrame, stream: str, limit: float | None, announce: bool
) -> Attempt:
    began = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="racesim-") as folder:
        log = Path(folder) / "stack"
        for _ in range(2):  # the first end may have come from outside
            log.write_text("")
            if run not in _process:
                end_isolation()
                _process[run] = new_process()
            try:
                arguments = packed, data, stream, limit, log, run if announce else None
                return _process[run].submit(_attempt, *arguments).result()
            except BrokenExecutor:
                end_isolation()
            stack = re.sub(r'File "[^"]*[/\\]', 'File "', log.read_text(errors="replace"))
            if limit is not None and stack.startswith("Timeout"):
                return Attempt(Fit(status=timed_out(limit)), limit, (), _own_frames(stack))
    return Attempt(Fit(status=CRASHED), time.perf_counter() - began, (), _own_frames(stack))


def end_isolation() -> None:
    while _process:
        _process.popitem()[1].shutdown(kill_workers=True)


def _own_frames(stack: str) -> str:
    """Of faulthandler's dump of all threads, the frames inside the fit."""
    for thread in stack.split("\n\n"):
        inside, found, _ = thread.partition('  File "attempts.py"')
        if found:
            return "\n".join(["Stack (most recent call first):", *re.findall(r"  File .*", inside)])
    return "No stack was left."


class _Clock:
    """Ends this process when the time is up, even in compiled code. Imports and compiling are free."""

    def __init__(self, seconds: float | None, log: IO[str]) -> None:
        self._left, self._log = seconds, log
        self._pauses, self._resumed = 1, 0.0

    def pause(self) -> None:
        self._pauses += 1
        if self._pauses == 1 and self._left is not None:
            faulthandler.cancel_dump_traceback_later()
            self._left -= time.perf_counter() - self._resumed

    def resume(self) -> None:
        self._pauses -= 1
        if self._pauses == 0 and self._left is not None:
            self._resumed = time.perf_counter()
            faulthandler.dump_traceback_later(max(self._left, 1e-6), file=self._log, exit=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        plain_import = builtins.__import__

        def untimed_import(name: str, *arguments: Any, **keywords: Any) -> Any:
            if name in sys.modules or threading.current_thread() is not threading.main_thread():
                return plain_import(name, *arguments, **keywords)
            self.pause()
            try:
                return plain_import(name, *arguments, **keywords)
            finally:
                self.resume()

        builtins.__import__ = untimed_import
        self.resume()
        try:
            yield
        finally:
            self.pause()
            builtins.__import__ = plain_import


def _attempt(
    packed: bytes, data: pd.DataFrame, stream: str, limit: float | None, log: Path, run: str | None
) -> Attempt:
    with log.open("w") as file:
        faulthandler.enable(file)
        clock = _Clock(limit, file)
        try:
            with compiling_in_turn(run, pause=clock.pause, resume=clock.resume):
                estimator = _estimator(packed)
                with recorded_warnings() as caught, clock.running():
                    return attempt(estimator, data, stream, caught)
        finally:
            faulthandler.disable()


@lru_cache(maxsize=64)
def _estimator(packed: bytes) -> Estimator:
    return as_estimator(pickle.loads(packed))
