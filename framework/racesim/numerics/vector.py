"""Arithmetic on eight numbers at once, with derivatives, written down as it is traced.

A formula is a plain Python function of `Vector`s. It runs once, while a kernel compiles, and each
operation emits the vector instruction for its value and those for its derivatives. So a formula is
vectorised by construction, and its gradient is exact without being written out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

WIDTH = 8
DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
BITS = ir.VectorType(ir.IntType(1), WIDTH)
_FUSABLE = ("contract",)


class Mask:
    """The outcome of a comparison in each lane."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def __and__(self, other: Mask) -> Mask:
        return Mask(self.builder, self.builder.and_(self.value, other.value))

    def __or__(self, other: Mask) -> Mask:
        return Mask(self.builder, self.builder.or_(self.value, other.value))

    def __invert__(self) -> Mask:
        return Mask(self.builder, self.builder.not_(self.value))

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch with `if`. Use where() or choose().")

    def any(self) -> ir.Value:
        packed = self.builder.bitcast(self.value, ir.IntType(WIDTH))
        return self.builder.icmp_unsigned("!=", packed, packed.type(0))


class Vector:
    """A number in each lane, and its `derivatives` with respect to the inputs that it depends on."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, derivatives: dict[int, Vector] | None = None):
        self.builder, self.value, self.derivatives = builder, value, derivatives or {}

    @property
    def plain(self) -> Vector:
        """The value without its derivatives."""
        return Vector(self.builder, self.value)

    def depending(self, *inputs: tuple[Vector, Any]) -> Vector:
        """This value as a function of inputs, each given with the derivative with respect to it."""
        derivatives: dict[int, Vector] = {}
        for source, derivative in inputs:
            for key, own in source.derivatives.items():
                term = own * derivative
                derivatives[key] = derivatives[key] + term if key in derivatives else term
        return Vector(self.builder, self.value, derivatives)

    def call(self, intrinsic: str) -> Vector:
        """The value of an LLVM intrinsic such as `sqrt`."""
        kind = ir.FunctionType(DOUBLES, [DOUBLES])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{intrinsic}.v{WIDTH}f64")
        return Vector(self.builder, self.builder.call(function, [self.value]))

    def __add__(self, other: Vector | float) -> Vector:
        other = as_vector(self.builder, other)
        return self._emit("fadd", other).depending((self, 1.0), (other, 1.0))

    def __sub__(self, other: Vector | float) -> Vector:
        other = as_vector(self.builder, other)
        return self._emit("fsub", other).depending((self, 1.0), (other, -1.0))

    def __mul__(self, other: Vector | float) -> Vector:
        other = as_vector(self.builder, other)
        return self._emit("fmul", other).depending((self, other.plain), (other, self.plain))

    def __truediv__(self, other: Vector | float) -> Vector:
        other = as_vector(self.builder, other)
        if not self.derivatives and not other.derivatives:
            return self._emit("fdiv", other)
        inverse = 1.0 / other.plain
        return self * inverse.depending((other, -inverse * inverse))

    def __neg__(self) -> Vector:
        return Vector(self.builder, self.builder.fneg(self.value)).depending((self, -1.0))

    def __abs__(self) -> Vector:
        return where(self < 0, -self, self) if self.derivatives else self.call("fabs")

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Vector:
        return as_vector(self.builder, other) - self

    def __rtruediv__(self, other: float) -> Vector:
        return as_vector(self.builder, other) / self

    def __lt__(self, other: Vector | float) -> Mask:
        return self._compare("<", other)

    def __le__(self, other: Vector | float) -> Mask:
        return self._compare("<=", other)

    def __gt__(self, other: Vector | float) -> Mask:
        return self._compare(">", other)

    def __ge__(self, other: Vector | float) -> Mask:
        return self._compare(">=", other)

    def _emit(self, instruction: str, other: Vector) -> Vector:
        emit = getattr(self.builder, instruction)
        return Vector(self.builder, emit(self.value, other.value, flags=_FUSABLE))

    def _compare(self, relation: str, other: Vector | float) -> Mask:
        right = as_vector(self.builder, other).value
        return Mask(self.builder, self.builder.fcmp_ordered(relation, self.value, right))


def as_vector(builder: ir.IRBuilder, x: Vector | float) -> Vector:
    return x if isinstance(x, Vector) else Vector(builder, ir.Constant(DOUBLES, [float(x)] * WIDTH))


def where(mask: Mask, if_true: Any, if_false: Any) -> Any:
    """One value or the other in each lane. Tuples are chosen element by element."""
    if isinstance(if_true, tuple):
        return _like(if_true, [where(mask, *pair) for pair in zip(if_true, if_false, strict=True)])
    builder = mask.builder
    first, second = as_vector(builder, if_true), as_vector(builder, if_false)
    keys = sorted(first.derivatives.keys() | second.derivatives.keys())
    derivatives = {
        key: where(mask, first.derivatives.get(key, 0.0), second.derivatives.get(key, 0.0)) for key in keys
    }
    return Vector(builder, builder.select(mask.value, first.value, second.value), derivatives)


def choose(mask: Mask, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """Like `where` for two costly tuples: each is worked out only if some lane needs it."""
    return where(mask, _if_any(mask, if_true), _if_any(~mask, if_false))


def _if_any(mask: Mask, work: Callable[[], tuple[Vector, ...]]) -> Any:
    builder, skipped = mask.builder, mask.builder.block
    with builder.if_then(mask.any()):
        results = work()
        worked = builder.block

    def merged(x: Vector) -> Vector:
        phi = builder.phi(DOUBLES)
        phi.add_incoming(x.value, worked)
        phi.add_incoming(as_vector(builder, 0.0).value, skipped)
        return Vector(builder, phi, {key: merged(own) for key, own in x.derivatives.items()})

    return _like(results, [merged(as_vector(builder, result)) for result in results])


def _like(example: Any, items: Sequence[Any]) -> Any:
    return example._make(items) if hasattr(example, "_make") else tuple(items)
