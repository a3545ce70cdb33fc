"""Loops over short vectors, for kernels: NumPy's own would allocate, or check for overlap."""

from typing import Any

from racesim.numerics import helper


@helper
def copy(target: Any, source: Any) -> None:
    for at in range(len(target)):
        target[at] = source[at]


@helper
def add(target: Any, factor: float, source: Any) -> None:
    for at in range(len(target)):
        target[at] += factor * source[at]


@helper
def dot(left: Any, right: Any) -> float:
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@helper
def combine(target: Any, factors: Any, rows: Any) -> None:
    """The sum of the rows, each times its factor."""
    for at in range(len(target)):
        target[at] = 0.0
    for row in range(len(rows)):
        add(target, factors[row], rows[row])
