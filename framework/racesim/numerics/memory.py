"""Arrays and functions by address, so that compiled code can call code that it was not compiled with."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from racesim.arrays import Floats

_CACHE_LINE = 64
_MOST_AXES = 5


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE // 8)
    start = -spare.ctypes.data % _CACHE_LINE // 8
    return spare[start : start + size].reshape(shape)


@intrinsic
def call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address on a tuple of integers and addresses. It returns a float."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        given = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
        integers = [context.cast(builder, value, kind, types.intp) for value, kind in given]
        kind = ir.FunctionType(ir.DoubleType(), [integer.type for integer in integers])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), integers)

    return types.float64(types.intp, arguments), lower


def c_signature(arguments: int) -> Any:
    """The signature of a function that `call` can call."""
    return types.float64(*[types.intp] * arguments)


def array_at(context: Any, builder: Any, kind: types.Array, address: ir.Value, shape: list[Any]) -> ir.Value:
    """Emit a C-ordered array over the memory at a pointer, or at an address held as an integer."""
    array = context.make_array(kind)(context, builder)
    item = context.get_data_type(kind.dtype)
    strides = [context.get_constant(types.intp, context.get_abi_sizeof(item))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = address if address.type.is_pointer else builder.inttoptr(address, item.as_pointer())
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def _viewer(dtype: types.Type) -> Any:
    def view(typing_context: Any, address: Any, shape: Any) -> Any:
        kind = types.Array(dtype, len(shape), "C")

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
            return array_at(context, builder, kind, values[0], cgutils.unpack_tuple(builder, values[1]))

        return kind(types.intp, types.UniTuple(types.intp, len(shape))), lower

    return intrinsic(view)


floats_at = _viewer(types.float64)
integers_at = _viewer(types.intp)


class Packed:
    """A named tuple of C-ordered arrays behind one address, for as long as this object lives."""

    def __init__(self, arrays: NamedTuple) -> None:
        self.arrays: Any = arrays
        self._table = np.zeros((len(arrays), 1 + _MOST_AXES), dtype=np.intp)
        for row, array, (kind, *last) in zip(self._table, arrays, _kinds(type(arrays)), strict=True):
            is_right = (array.dtype.name, array.ndim) == (
                kind.dtype.name,
                kind.ndim,
            ) and array.flags.c_contiguous
            if not is_right or list(array.shape[array.ndim - len(last) :]) != last:
                raise TypeError(
                    f"{type(arrays).__name__} expected {kind} {last}, not {array.dtype} {array.shape}."
                )
            row[: 1 + array.ndim] = array.ctypes.data, *array.shape
        self.address = self._table.ctypes.data


def unpacker(layout: type) -> Any:
    """The function with which kernels turn a `Packed` address back into its named tuple.

    Each field of the named tuple is annotated as `Annotated[NDArray, numba.float64[:, ::1]]` or the like.
    Lengths of the last axes may follow the type, which saves the kernels most of their index arithmetic.
    """
    kinds = _kinds(layout)
    result = types.BaseTuple.from_types([kind for kind, *_ in kinds], layout)

    def unpack(typing_context: Any, address: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
            table = builder.inttoptr(values[0], cgutils.intp_t.as_pointer())
            arrays = []
            for row, (kind, *last) in enumerate(kinds):
                places = [row * (1 + _MOST_AXES) + column for column in range(1 + kind.ndim)]
                start, *shape = [builder.load(builder.gep(table, [cgutils.intp_t(at)])) for at in places]
                shape[len(shape) - len(last) :] = map(cgutils.intp_t, last)
                arrays.append(array_at(context, builder, kind, start, shape))
            return context.make_tuple(builder, result, arrays)

        return result(types.intp), lower

    return intrinsic(unpack)


def _kinds(layout: type) -> list[Any]:
    return [annotation.__metadata__ for annotation in layout.__annotations__.values()]
