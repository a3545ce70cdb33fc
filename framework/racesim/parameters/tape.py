"""Formulas as a tape of arithmetic steps, which compiled code runs forward for values and back for gradients.

A formula is called once, with a `Traced` stand-in for each coefficient. What depends on the columns alone is
worked out by NumPy there and then, so only the steps that involve a coefficient are recorded. One
interpreter runs every tape, so a new formula compiles nothing.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from racesim.arrays import Floats, Integers
from racesim.errors import InputError
from racesim.numerics import helper
from racesim.numerics.compiling import entry_point
from racesim.numerics.memory import c_signature, unpacker
from racesim.parameters.domains import Domain
from racesim.parameters.table import Binding, TrialRows

_STEPS = ("add", "subtract", "multiply", "divide", "power", "maximum", "exp", "log", "expit", "ndtr", "sin")
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _POWER, _MAXIMUM, _EXP, _LOG, _EXPIT, _NDTR, _SIN = range(len(_STEPS))
FORWARD, BACKWARD = range(2)


class Steps(NamedTuple):
    """A finished tape. Its `numbers` start with the table's entries."""

    numbers: Annotated[Floats, numba.float64[::1]]
    adjoints: Annotated[Floats, numba.float64[::1]]
    steps: Annotated[Integers, numba.intp[:, ::1], 4]  # the operation, its result and its two arguments
    partials: Annotated[Floats, numba.float64[:, ::1], 2]  # step: the derivative by each argument
    results: Annotated[Integers, numba.intp[::1]]  # the formulas' results
    limits: Annotated[Floats, numba.float64[:, ::1], 2]  # result: the least and the greatest of its domain


steps_at = unpacker(Steps)


class Tape:
    """Hands out a position among its numbers for every value that a likelihood needs."""

    def __init__(self, entries: Floats) -> None:
        self._numbers = [entries]
        self._size = len(entries)
        self._steps = [np.zeros((0, 4), dtype=np.intp)]
        self._results = [np.zeros(0, dtype=np.intp)]
        self._limits = [np.zeros((0, 2))]

    def constants(self, values: Any) -> Integers:
        """Equal numbers share a position."""
        distinct, alike = np.unique(np.asarray(values, dtype=float), return_inverse=True)
        return self._extend(distinct)[alike]

    def positions(self, binding: Binding, rows: TrialRows) -> Integers:
        """Where a parameter's value is, for each of some trials. Equal ones share a place."""
        if binding.rule is None:
            return binding.positions[""][rows.cell]
        coefficients = {key: Traced(self, own[rows.session_cell]) for key, own in binding.positions.items()}
        result = self.where_is(binding.evaluate(coefficients, binding.columns(rows)))
        found = np.broadcast_to(result, rows.session_cell.shape)[rows.index]
        return self.bounded(found, binding.declaration.domain)

    def bounded(self, found: Integers, domain: Domain) -> Integers:
        """Make the tape fail whenever one of the numbers at these positions leaves the domain."""
        least = np.nextafter(domain.lower, np.inf) if domain.open_lower else domain.lower
        greatest = np.nextafter(domain.upper, -np.inf) if domain.open_upper else domain.upper
        self._results.append(np.unique(found))
        self._limits.append(np.tile(np.nan_to_num([least, greatest]), (len(self._results[-1]), 1)))
        return found

    def where_is(self, value: Any) -> Integers:
        return value.positions if isinstance(value, Traced) else self.constants(value)

    def record(self, operation: str, *arguments: Any) -> "Traced":
        positions = [self.where_is(argument) for argument in arguments]
        pairs, alike = np.unique(positions[0] * self._size + positions[-1], return_inverse=True)
        first, second = np.divmod(pairs, self._size)
        results = self._extend(np.zeros(len(pairs)))
        self._steps.append(
            np.column_stack([np.full(len(pairs), _STEPS.index(operation)), results, first, second])
        )
        return Traced(self, results[alike])

    def _extend(self, numbers: Floats) -> Integers:
        self._numbers.append(numbers)
        self._size += len(numbers)
        return np.arange(self._size - len(numbers), self._size)

    def finished(self) -> Steps:
        steps = np.concatenate(self._steps)
        return Steps(
            numbers=np.concatenate(self._numbers),
            adjoints=np.zeros(self._size),
            steps=steps,
            partials=np.zeros((len(steps), 2)),
            results=np.concatenate(self._results),
            limits=np.concatenate(self._limits),
        )


class Traced(NDArrayOperatorsMixin):
    """Stands for an array that depends on coefficients, and records what NumPy does to it."""

    def __init__(self, tape: Tape, positions: Integers) -> None:
        self.tape = tape
        self.positions = positions

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and ufunc.__name__ in _STEPS:
            return self.tape.record(ufunc.__name__, *inputs)
        if method == "__call__" and ufunc.__name__ in _COMPOSED:
            return _COMPOSED[ufunc.__name__](*inputs)
        raise _untraceable(ufunc.__name__)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where and not isinstance(arguments[0], Traced):
            return Traced(self.tape, np.where(arguments[0], *map(self.tape.where_is, arguments[1:])))
        if function is np.clip and len(arguments) == 3:
            value, low, high = arguments
            value = value if low is None else np.maximum(value, low)
            return value if high is None else np.minimum(value, high)
        raise _untraceable(function.__name__)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise _untraceable("a conversion to an array")


def _untraceable(name: str) -> InputError:
    return InputError(
        f"a fit needs its gradient, and cannot follow a coefficient through {name}. Use arithmetic, np.where "
        f"with a condition on columns, np.clip, or {', '.join(sorted([*_STEPS[_MAXIMUM:], *_COMPOSED]))}."
    )


_COMPOSED: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
    "negative": lambda x: 0.0 - x,
    "absolute": lambda x: np.maximum(x, -x),
    "minimum": lambda x, y: -np.maximum(-x, -y),
    "square": lambda x: x * x,
    "sqrt": lambda x: x**0.5,
    "expm1": lambda x: np.exp(x) - 1,
    "log1p": lambda x: np.log(1 + x),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "logit": lambda x: np.log(x / (1 - x)),
    "logaddexp": lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))),
    "tanh": lambda x: 2 * x.tape.record("expit", 2 * x) - 1,
    "cos": lambda x: np.sin(x + math.pi / 2),
}


@cache
def compiled_interpreter() -> Any:
    """The C function `(steps, direction)`. Forward, it returns 0 if a result is outside its domain."""
    return entry_point(_interpret, c_signature(2))


def _interpret(address: int, direction: int) -> float:
    tape = steps_at(address)
    numbers, adjoints, steps, partials = tape.numbers, tape.adjoints, tape.steps, tape.partials
    if direction == BACKWARD:
        for step in range(len(steps) - 1, -1, -1):
            # A step that had no effect may have an infinite derivative, as at an infinite SSD.
            adjoint = adjoints[steps[step, 1]]
            if adjoint != 0:
                adjoints[steps[step, 2]] += adjoint * partials[step, 0]
                adjoints[steps[step, 3]] += adjoint * partials[step, 1]
        return 1.0
    for step in range(len(steps)):
        value, by_first, by_second = _step(steps[step, 0], numbers[steps[step, 2]], numbers[steps[step, 3]])
        numbers[steps[step, 1]] = value
        partials[step, 0] = by_first
        partials[step, 1] = by_second
    for at in range(len(tape.results)):
        if not tape.limits[at, 0] <= numbers[tape.results[at]] <= tape.limits[at, 1]:
            return 0.0
    return 1.0


@helper
def _step(operation: int, x: float, y: float) -> tuple[float, float, float]:
    """A step's result, and its derivatives by x and by y."""
    if operation == _ADD:
        return x + y, 1.0, 1.0
    if operation == _SUBTRACT:
        return x - y, 1.0, -1.0
    if operation == _MULTIPLY:
        return x * y, y, x
    if operation == _DIVIDE:
        return x / y, 1 / y, -x / (y * y)
    if operation == _POWER:
        power = x**y
        return power, y * x ** (y - 1), power * math.log(x) if power else 0.0
    if operation == _MAXIMUM:
        return (y, 0.0, 1.0) if x < y or math.isnan(y) else (x, 1.0, 0.0)
    if operation == _EXP:
        return math.exp(x), math.exp(x), 0.0
    if operation == _LOG:
        return math.log(x), 1 / x, 0.0
    if operation == _EXPIT:
        share = 1 / (1 + math.exp(-x))
        return share, share * (1 - share), 0.0
    if operation == _NDTR:
        return 0.5 * math.erfc(-x / math.sqrt(2)), math.exp(-0.5 * x * x) / math.sqrt(2 * math.pi), 0.0
    return math.sin(x), math.cos(x), 0.0
