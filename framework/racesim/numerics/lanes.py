"""Vectors as values inside Numba kernels, where the loop vectoriser cannot be relied on.

`load` and `splat` give `Lanes`, which mix with numbers in + - * / and in < <= > >=, and go back with
`store`. `traced` makes any formula callable on them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from racesim.numerics import elementary, vector
from racesim.numerics.vector import BITS, DOUBLES, WIDTH, Mask, Vector


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


class MaskType(types.Type):
    def __init__(self) -> None:
        super().__init__("LaneMask")


Lanes, LaneMask = LanesType(), MaskType()


@register_model(LanesType)
@register_model(MaskType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: types.Type) -> None:
        super().__init__(manager, kind, DOUBLES if kind == Lanes else BITS)


def _traced_value(context: Any, builder: Any, kind: types.Type, value: ir.Value) -> Any:
    if kind == LaneMask:
        return Mask(builder, value)
    if kind != Lanes:
        number = context.cast(builder, value, kind, types.float64)
        first = builder.insert_element(DOUBLES(ir.Undefined), number, ir.IntType(32)(0))
        value = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
    return Vector(builder, value)


def _lowering(formula: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
        pairs = zip(signature.args, arguments, strict=True)
        return formula(*(_traced_value(context, builder, *pair) for pair in pairs)).value

    return lower


def _register(key: Any, formula: Callable[..., Any], result: types.Type, *patterns: tuple[Any, ...]) -> None:
    """Let kernels call `key` on arguments whose types fit one of the patterns."""

    class Template(AbstractTemplate):
        def generic(self, arguments: tuple[types.Type, ...], keywords: Any) -> Any:
            for pattern in patterns:
                if len(pattern) == len(arguments) and all(map(isinstance, arguments, pattern)):
                    return result(*arguments)
            return None

    Template.key = key
    infer_global(key, types.Function(Template))
    for pattern in patterns:
        lower_builtin(key, *pattern)(_lowering(formula))


_MIXED = [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]
for _name in ("add", "sub", "mul", "truediv"):
    _register(getattr(operator, _name), getattr(operator, _name), Lanes, *_MIXED)
    _register(getattr(operator, f"i{_name}"), getattr(operator, _name), Lanes, *_MIXED)
for _comparison in (operator.lt, operator.le, operator.gt, operator.ge):
    _register(_comparison, _comparison, LaneMask, *_MIXED)
for _unary in (operator.neg, abs):
    _register(_unary, _unary, Lanes, (LanesType,))
for _logical in (operator.and_, operator.or_):
    _register(_logical, _logical, LaneMask, (MaskType, MaskType))
_register(operator.invert, operator.invert, LaneMask, (MaskType,))


def traced(formula: Callable[..., Vector]) -> Any:
    """A formula with one result as a function that kernels call on lanes, masks and numbers."""

    def definition(typing_context: Any, *arguments: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> ir.Value:
            values = cgutils.unpack_tuple(builder, packed[0])
            return _lowering(formula)(context, builder, Lanes(*arguments), values)

        return Lanes(types.StarArgTuple.from_types(arguments)), lower

    definition.__name__ = formula.__name__
    return intrinsic(definition)


splat = traced(lambda x: x)
where = traced(vector.where)
maximum = traced(elementary.maximum)
minimum = traced(elementary.minimum)
sqrt = traced(elementary.sqrt)
exp = traced(elementary.exp)
log = traced(elementary.log)


def _pointer(context: Any, builder: Any, kinds: Any, values: Any) -> ir.Value:
    array_type, index_type = kinds[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if isinstance(index_type, types.BaseTuple):
        given = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        given = [(values[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    index += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(index))
    item = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(item, DOUBLES.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """The `WIDTH` numbers that start at `array[index]`. Axes that the index leaves out start at 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        return builder.load(_pointer(context, builder, signature.args, values), align=8)

    return (Lanes(array, index), lower) if _holds_lanes(array) else None


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or one number `WIDTH` times, where `load` reads them."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _traced_value(context, builder, signature.args[2], values[2]).value
        builder.store(lanes, _pointer(context, builder, signature.args, values), align=8)
        return context.get_dummy_value()

    return (types.none(array, index, value), lower) if _holds_lanes(array) else None


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring into the cache what `load` would read."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_pointer(context, builder, signature.args, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, to keep, as data
        return context.get_dummy_value()

    return (types.none(array, index), lower) if _holds_lanes(array) else None


def _reduction(combine: Callable[[Vector, Vector], Vector]) -> Any:
    def definition(typing_context: Any, lanes: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
            total, step = Vector(builder, values[0]), WIDTH
            while step := step // 2:
                order = ir.VectorType(ir.IntType(32), WIDTH)([lane ^ step for lane in range(WIDTH)])
                swapped = builder.shuffle_vector(total.value, total.value, order)
                total = combine(total, Vector(builder, swapped))
            return builder.extract_element(total.value, ir.IntType(32)(0))

        return types.float64(Lanes), lower

    return intrinsic(definition)


lane_sum = _reduction(operator.add)
lane_max = _reduction(elementary.maximum)


@intrinsic
def any_lane(typing_context: Any, mask: Any) -> Any:
    """Whether the comparison holds in at least one lane."""
    return types.boolean(LaneMask), lambda context, builder, _, values: Mask(builder, values[0]).any()
