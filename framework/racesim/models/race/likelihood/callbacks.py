"""A runner or a go side written in NumPy or SciPy, behind the same C signature as a compiled formula."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from racesim.errors import InputError
from racesim.numerics import WIDTH
from racesim.numerics.formulas import DERIVATIVES, FACTOR, MOST_PARAMETERS, OUTPUTS, SCALE
from racesim.numerics.scaled import NEVER
from racesim.parameters.fields import with_values
from racesim.parameters.table import Placed

_Callback = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_ssize_t] * 5)
_RELATIVE_STEP = 1e-6


class PythonScorer:
    """Derivatives are central differences, all taken in one call of the part's method.

    A go side's methods take the arguments `given` after the time. An exception cannot cross compiled code, so
    it is kept in `error` for the caller to raise.
    """

    def __init__(self, placed: Placed, given: tuple[str, ...]) -> None:
        fields = {name: binding.declaration for name, binding in placed.bindings.items()}
        if len(fields) > (most := MOST_PARAMETERS - len(given)):
            raise InputError(
                f"{type(placed.part).__name__} has {len(fields)} parameters. A fit allows {most}."
            )
        self.names = tuple(name for name in fields if not fields[name].constant)
        self.constants = (*(name for name in fields if fields[name].constant), *given)
        self.error: BaseException | None = None
        self._part = placed.part
        self._fields = (self.names + self.constants)[: len(fields)]
        self._is_go_side = bool(given)
        self._domains = [fields[name].domain for name in self.names]
        work = partial(self._score, is_density=True), partial(self._score, is_density=False), self._landmarks
        self._callbacks = [_Callback(self._guarded(each)) for each in work]
        self.addresses: list[Any] = [ctypes.cast(each, ctypes.c_void_p).value for each in self._callbacks]

    def _guarded(self, work: Callable[..., Any]) -> Callable[..., float]:
        def run(jobs_at: int, count: int, parameters_at: int, times_at: int, out_at: int) -> float:
            sets, firsts, lengths, targets = _array(jobs_at, ctypes.c_ssize_t, count, 4).T
            steps = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
            sets, sources, targets = (
                np.repeat(sets, lengths),
                np.repeat(firsts, lengths) + steps,
                np.repeat(targets, lengths) + steps,
            )
            parameters = _array(parameters_at, ctypes.c_double, sets.max() + 1, MOST_PARAMETERS, WIDTH)[
                sets, : len(self.names + self.constants), 0
            ]
            out = _array(out_at, ctypes.c_double, targets.max() + 1, OUTPUTS, WIDTH)
            out[targets, : max(DERIVATIVES + len(self.names), 5)] = np.nan
            if self.error is None:
                try:
                    with np.errstate(all="ignore"):
                        results = work(
                            parameters, _array(times_at, ctypes.c_double, sources.max() + 1, WIDTH)[sources]
                        )
                    out[targets, : results.shape[1]] = results
                except BaseException as error:
                    self.error = error
            return 0.0

        return run

    def _with(self, parameters: Any) -> Any:
        """The part with the last axis of `parameters` spread over its fields."""
        return with_values(
            self._part, {name: parameters[..., at, None] for at, name in enumerate(self._fields)}
        )

    def _logs(self, parameters: Any, times: Any, is_density: bool) -> Any:
        part = self._with(parameters)
        if not self._is_go_side:
            return part.logpdf(times) if is_density else part.logsf(times)
        response, right, count = (
            parameters[..., len(self._fields) + at, None].astype(np.intp) for at in range(3)
        )
        if is_density:
            return part.log_density(times, response, right, int(count.flat[0]))
        return part.log_survival(times, right, int(count.flat[0]))

    def _score(self, parameters: Any, times: Any, is_density: bool) -> Any:
        count = len(self.names)
        points = np.repeat(parameters[None], 1 + 2 * count, axis=0)
        spans = np.empty((count, len(times), 1))
        for at, domain in enumerate(self._domains):
            value = parameters[:, at]
            step = _RELATIVE_STEP * np.maximum(np.abs(value), 0.01)
            points[1 + at, :, at] = np.where(value + step < domain.upper, value + step, value)
            points[1 + count + at, :, at] = np.where(value - step > domain.lower, value - step, value)
            spans[at, :, 0] = points[1 + at, :, at] - points[1 + count + at, :, at]
        logs = self._logs(points, np.broadcast_to(times, (len(points), *times.shape)), is_density)
        results = np.empty((len(times), DERIVATIVES + count, WIDTH))
        results[:, SCALE], results[:, FACTOR] = np.maximum(logs[0], NEVER), 1.0
        slopes = (logs[1 : 1 + count] - logs[1 + count :]) / spans
        results[:, DERIVATIVES:] = np.where(np.isfinite(slopes), slopes, 0.0).swapaxes(0, 1)
        return results

    def _landmarks(self, parameters: Any, times: Any) -> Any:
        runner = self._with(parameters)
        lower, upper = (np.broadcast_to(end, (len(times), 1)) for end in runner.support())
        inner = np.clip(runner.quantile(np.array([1e-7, 0.25, 1 - 1e-6])), -1e6, 1e6)
        return np.hstack([lower, np.broadcast_to(inner, (len(times), 3)), upper])[..., None]


def _array(address: int, item: Any, *shape: int) -> Any:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(item)), shape)
