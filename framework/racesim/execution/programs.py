"""Ends the programs that a fit has started, such as R, together with the fit's process."""

import ctypes
import os
import signal
import struct
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

# Windows' JOBOBJECT_EXTENDED_LIMIT_INFORMATION: its class, its layout with LimitFlags alone, and the flag.
_EXTENDED_LIMITS, _LAYOUT, _KILL_ON_JOB_CLOSE = 9, "16xI124x", 0x2000


def own_programs(record: Path) -> None:
    """Puts this process, and all that it will start, in a group that `end_programs(record)` can end."""
    if sys.platform == "win32":
        _join_new_job()
        return
    if os.getpgrp() != os.getpid():
        os.setsid()
    record.write_text(str(os.getpid()))


def end_programs(record: Path) -> None:
    if sys.platform != "win32":
        with suppress(OSError, ValueError):  # There is no group, or nothing is left of it.
            group = int(record.read_text())
            record.unlink()
            os.killpg(group, signal.SIGKILL)


@cache
def _join_new_job() -> None:
    """Windows ends a job's processes when its last handle closes, and only this process has one."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job, limits = (
            ctypes.c_void_p(kernel.CreateJobObjectW(None, None)),
            struct.pack(_LAYOUT, _KILL_ON_JOB_CLOSE),
        )
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))  # -1 stands for this process
