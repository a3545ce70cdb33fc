"""All that a sampler or an optimiser sees of a model."""

import ctypes
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from racesim.arrays import Floats
from racesim.errors import InputError, whole_number

_Function = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_ssize_t] * 3)


@attrs.frozen(kw_only=True, eq=False)
class LogDensity:
    """An unnormalised log density of `size` unbounded coordinates, with its gradient. Calling it gives both.

    Make one with `from_python`. For a compiled one, `function` is the address of a C function of three
    addresses, `(context, point, gradient)`, that fills the gradient and returns the log density, or minus
    infinity. `owner` keeps that memory alive, and `raise_errors` raises what went wrong in any Python code
    that the function called. `hop`, if there is one, is a Markov move from a point that keeps the density,
    and reaches modes that a trajectory seldom does. A density that `is_rugged` is known to need it.
    """

    size: int
    function: int
    context: int
    owner: Any = None
    raise_errors: Callable[[], None] = lambda: None
    hop: Callable[[Floats, np.random.Generator], Floats] | None = None
    is_rugged: bool = False

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        both = np.empty((2, self.size))
        both[0] = point
        address = both.ctypes.data
        value = _Function(self.function)(self.context, address, address + both.strides[0])
        self.raise_errors()
        return value, both[1]

    @classmethod
    def from_python(cls, function: Callable[[Floats], tuple[float, Floats]], size: int) -> "LogDensity":
        """From a function that takes a point, and returns the log density and its gradient."""
        errors: list[BaseException] = []
        vector = ctypes.c_double * whole_number("A LogDensity's size", size, 1, 100_000)

        def call(_: int, point: int, gradient: int) -> float:
            if errors:
                return -np.inf
            try:
                result = function(np.array(vector.from_address(point)))
                if not isinstance(result, tuple) or len(result) != 2 or np.size(result[1]) != size:
                    raise InputError(
                        f"A LogDensity's function must return (value, gradient of {size}); got {result!r}."
                    )
                np.ctypeslib.as_array(vector.from_address(gradient))[:] = result[1]
                return float(result[0])
            except BaseException as error:
                errors.append(error)
                return -np.inf

        def raise_errors() -> None:
            if errors:
                raise errors.pop()

        callback = _Function(call)
        address = ctypes.cast(callback, ctypes.c_void_p).value or 0
        return cls(size=size, function=address, context=0, owner=callback, raise_errors=raise_errors)
