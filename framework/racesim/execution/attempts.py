"""One fit, with whatever went wrong in it turned into a result."""

import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from racesim.contracts import Estimator, Fit, SampleFit
from racesim.execution.streams import lent_stream

LONGEST_MESSAGE = 500
# These depend on what a process has imported or compiled so far, not on the data.
_NOT_ABOUT_THE_FIT = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


@attrs.define
class Attempt:
    """`traceback` is set if the estimator returned nothing: `fit` then holds just the status."""

    fit: Fit | SampleFit
    seconds: float
    warnings: tuple[str, ...] = ()
    traceback: str | None = None


@contextmanager
def recorded_warnings() -> Iterator[list[warnings.WarningMessage]]:
    from numba.core.errors import NumbaWarning

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for category in (*_NOT_ABOUT_THE_FIT, NumbaWarning):
            warnings.simplefilter("ignore", category)
        yield caught


def attempt(
    estimator: Estimator,
    data: pd.DataFrame,
    stream: str,
    caught: list[Any],
    start: Callable[[str], Any] = lent_stream,
) -> Attempt:
    caught.clear()
    began = time.perf_counter()
    try:
        fit = estimator.fit(data, start(stream))
        if not isinstance(fit, (Fit, SampleFit)):
            raise TypeError(f"fit must return an rs.Fit or rs.SampleFit, not a {type(fit).__name__}.")
    except (Exception, SystemExit) as error:
        return attrs.evolve(failure(error, time.perf_counter() - began), warnings=_messages(caught))
    return Attempt(fit, time.perf_counter() - began, _messages(caught) if caught else ())


def failure(error: BaseException, seconds: float) -> Attempt:
    report = traceback.TracebackException.from_exception(error)
    text = "".join(report.format())
    # A stored folder gets passed on, so it names files without the way to them.
    for frame in _frames(report):
        text = text.replace(f'"{frame.filename}"', f'"{Path(frame.filename).name}"')
    return Attempt(Fit(status=f"error: {_one_line(type(error), error)}"), seconds, (), _storable(text))


def _frames(report: traceback.TracebackException | None) -> Iterator[traceback.FrameSummary]:
    while report is not None:
        yield from report.stack
        report = report.__cause__ or report.__context__


def _messages(caught: list[warnings.WarningMessage]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_one_line(warning.category, warning.message) for warning in caught))


def _one_line(kind: type, message: object) -> str:
    return _storable(" ".join(f"{kind.__name__}: {message}".split()).removesuffix(":")[:LONGEST_MESSAGE])


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
