"""One fit, with whatever went wrong in it turned into a result."""

import time
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from racesim.contracts import Fit, SampleFit
from racesim.execution.adapters import Fitter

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

    def notes(self, fit: Fit) -> tuple[str, ...]:
        """The notes of this fit, or of one of its people's, and the warnings."""
        return (*map(str, [fit.notes] if isinstance(fit.notes, str) else fit.notes), *self.warnings)


@contextmanager
def recorded_warnings() -> Iterator[list[warnings.WarningMessage]]:
    from numba.core.errors import NumbaWarning

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for category in (*_NOT_ABOUT_THE_FIT, NumbaWarning):
            warnings.simplefilter("ignore", category)
        yield caught


def attempt(fitter: Fitter, data: pd.DataFrame, rng: Any, caught: list[Any]) -> Attempt:
    """`caught` is the list of `recorded_warnings`."""
    caught.clear()
    began = time.perf_counter()
    try:
        fit = fitter.fit(data, rng)
    except (Exception, SystemExit) as error:
        return attrs.evolve(failure(error, time.perf_counter() - began), warnings=_messages(caught))
    return Attempt(fit, time.perf_counter() - began, _messages(caught) if caught else ())


def fit_in_bulk(fitter: Fitter, data: pd.DataFrame, edges: Sequence[int]) -> list[Fit] | None:
    """The fit of each run of rows between two edges, in one call, or None if they must be fitted apart.

    That is also so after an error or a warning, since only a fit of their own says whose it is.
    """
    if fitter.fit_each is None or fitter.time_limit is not None:
        return None
    with suppress(Exception), warnings.catch_warnings(action="error"):
        return fitter.fit_each(data, edges)
    return None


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
