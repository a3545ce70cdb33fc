"""All that a sampler or an optimiser sees of a model."""

import ctypes
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats

_Function = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_ssize_t] * 3)


@attrs.frozen(kw_only=True, eq=False)
class LogDensity:
    """An unnormalised log density over all of R**size, with its gradient.

    `function` is the address of a C function `(context, point, gradient)`, all three addresses, that fills
    the gradient and returns the log density, or minus infinity. `owner` keeps that memory alive.
    `raise_errors` raises whatever went wrong in Python code that the function called.
    """

    size: int
    function: int
    context: int
    owner: Any = None
    raise_errors: Callable[[], None] = lambda: None

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        both = np.empty((2, self.size))
        both[0] = point
        address = both.ctypes.data
        value = _Function(self.function)(self.context, address, address + both.strides[0])
        self.raise_errors()
        return value, both[1]

    @classmethod
    def from_python(cls, function: Callable[[Floats], tuple[float, Floats]], size: int) -> "LogDensity":
        """Wrap a Python function that returns the log density and its gradient."""
        errors: list[BaseException] = []
        vector = ctypes.c_double * size

        def call(_: int, point: int, gradient: int) -> float:
            try:
                value, slopes = function(np.array(vector.from_address(point)))
                np.ctypeslib.as_array(vector.from_address(gradient))[:] = slopes
            except BaseException as error:
                errors.append(error)
                return -np.inf
            return value

        def raise_errors() -> None:
            if errors:
                raise errors[0]

        callback = _Function(call)
        address = ctypes.cast(callback, ctypes.c_void_p).value or 0
        return cls(size=size, function=address, context=0, owner=callback, raise_errors=raise_errors)
