"""What a group of benchmarks hands to `run.py`, and the clocks that it uses.

A group is a module with `timings(thorough)`, which yields a `Timing` for each job and size, and asserts that
the answers are right. Its docstring becomes its heading and text in docs/speed.md. It runs in a process of
its own, on one core unless it sets `ALL_CORES`, and with the variables in its `ENVIRONMENT`, if it has one.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from math import inf
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent


class Peer(NamedTuple):
    """Another program's seconds for the same work, which should be at least `target` times racesim's."""

    name: str
    seconds: float
    target: float = 2


class Floor(NamedTuple):
    """The seconds for a part of the work that nobody can avoid. racesim may take `most` times as long."""

    name: str
    seconds: float
    most: float = inf


class Limit(NamedTuple):
    seconds: float


class Timing(NamedTuple):
    """Timings with the same `job` and the same name `beside` them share a row, in the order of their sizes.

    `job` has the public names that it times in backticks. `note` is shown with the row.
    `why` says what the profile shows, and is shown only if the target is missed.
    """

    job: str
    size: int | str
    seconds: float
    beside: Peer | Floor | Limit
    note: str = ""
    why: str = ""


class Usage(NamedTuple):
    """What a process took, its children included, and what it printed."""

    cpu: float
    clock: float
    gigabytes: float
    output: str
    errors: str


def once(work, clock=time.process_time):
    """The seconds that a call takes, and its result."""
    began = clock()
    result = work()
    return clock() - began, result


def seconds(work, budget=0.05):
    """The CPU time of a call, once caches are warm: the least of some batches that fill the budget."""
    work()
    first = once(work)[0]
    calls = max(1, int(budget / 7 / (first + 1e-6)))

    def batch():
        for _ in range(calls):
            work()

    return min([first, *(once(batch)[0] / calls for _ in range(min(7, int(budget / (first + 1e-6)))))])


def python(*arguments, before=(), **options):
    """Run Python in a process of its own, through the command `before`. The options are `Popen`'s."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        job = subprocess.Popen(
            [*before, sys.executable, *map(str, arguments)], stdout=output, stderr=errors, **options
        )
        _, job.returncode, used = os.wait4(job.pid, 0)
        clock = time.perf_counter() - began
        output.seek(0), errors.seek(0)
        usage = Usage(
            used.ru_utime + used.ru_stime, clock, used.ru_maxrss / 1e6, output.read(), errors.read()
        )
    assert not job.returncode, f"{arguments} failed:\n{usage.output}{usage.errors}"
    return usage


def has_r():
    if not shutil.which("Rscript"):
        print("Rscript is not on the path, so the rows with a peer in R are left out.", file=sys.stderr)
    return bool(shutil.which("Rscript"))


def rscript(script, *arguments, **options):
    command = ["Rscript", HERE / script, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout
