"""Fits in a process of their own, which a time limit or a crash can end without harm."""

import faulthandler
import re
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import BrokenExecutor, wait
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from numbers import Real
from pathlib import Path
from typing import IO, Any

import pandas as pd

from racesim.contracts import Fit
from racesim.errors import InputError, unknown_name
from racesim.execution.attempts import Attempt, attempt, recorded_warnings
from racesim.execution.compile_lock import compiling_in_turn
from racesim.execution.pickles import Portable
from racesim.execution.programs import end_programs, own_programs
from racesim.execution.streams import StreamName, seeding_stream
from racesim.execution.workers import new_process

CRASHED = "crashed: the process ended during this fit, twice (out of memory, or a fault in compiled code)"
TIMED_OUT = "timed out"
_GROUP = "group"

_process: dict[str, Any] = {}


def time_limits(given: Any, estimators: Collection[str]) -> dict[str, float]:
    """The seconds of each estimator that has a limit, from a number for all or a dict by name."""
    limits: dict[str, Any] = dict(given) if isinstance(given, Mapping) else dict.fromkeys(estimators, given)
    for name, seconds in limits.items():
        if name not in estimators:
            raise unknown_name("estimator", name, estimators, "time_limit=")
        if seconds is not None and not (isinstance(seconds, Real) and 0 < float(seconds) < 1e7):
            raise InputError(f"time_limit must be in seconds, above 0 and under 1e7; got {seconds!r}.")
    return {name: float(seconds) for name, seconds in limits.items() if seconds is not None}


def timed_out(limit: float) -> str:
    return f"{TIMED_OUT} after {limit:g} s"


def isolated_attempt(
    run: str,
    fitter: Portable,
    data: pd.DataFrame,
    stream: StreamName,
    limit: float | None,
    announce: str | None,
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
                future = _process[run].submit(_attempt, fitter, data, stream, limit, log, announce)
                # The process's end goes unnoticed for as long as a program holds the pipes that it inherited.
                dumped = False
                while not wait([future], timeout=0.1).done:
                    if dumped:
                        end_programs(log.with_name(_GROUP))
                    dumped = log.stat().st_size > 0
                return future.result()
            except BaseException as error:
                end_isolation()
                end_programs(log.with_name(_GROUP))
                if not isinstance(error, BrokenExecutor):
                    raise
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
    """Ends this process when the time is up, even in compiled code. It stands while modules load."""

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

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        """As the first finder on `sys.meta_path`, it has the others' modules load while the clock stands."""
        with self._standing():
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
            spec = next(filter(None, specs), None)
        if spec and isinstance(spec.loader, SourceFileLoader | ExtensionFileLoader):
            for step in ("create_module", "exec_module"):
                setattr(spec.loader, step, self._standing()(getattr(spec.loader, step)))
        return spec

    @contextmanager
    def _standing(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self.pause()
        try:
            yield
        finally:
            self.resume()

    @contextmanager
    def running(self) -> Iterator[None]:
        sys.meta_path.insert(0, self)
        self.resume()
        try:
            yield
        finally:
            self.pause()
            sys.meta_path.remove(self)


def _attempt(
    fitter: Portable, data: pd.DataFrame, stream: StreamName, limit: float | None, log: Path, run: str | None
) -> Attempt:
    own_programs(log.with_name(_GROUP))
    with log.open("w") as file:
        faulthandler.enable(file)
        clock = _Clock(limit, file)
        try:
            with compiling_in_turn(run, pause=clock.pause, resume=clock.resume):
                opened = fitter.open()
                with recorded_warnings() as caught, clock.running():
                    return attempt(opened, data, seeding_stream(stream), caught)
        finally:
            faulthandler.disable()
