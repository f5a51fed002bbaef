"""Short LLVM code for what kernels mostly do: reading and writing one entry of an array.

Numba's own copies the whole array's description through memory for each access, which LLVM then has to undo.
It also tests for a negative index, which no kernel uses.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, lowering
from numba.np import numpy_support

WORD = ir.IntType(64)


def array_at(context: Any, builder: Any, kind: Any, address: Any, shape: Sequence[Any]) -> Any:
    """A C array of this type, over memory that something else owns."""
    entry, model = context.get_data_type(kind.dtype), context.data_model_manager[kind]
    itemsize, array = WORD(numpy_support.as_dtype(kind.dtype).itemsize), model.get_value_type()(None)
    strides = list(itertools.accumulate(shape[:0:-1], builder.mul, initial=itemsize))[::-1]
    for field, value in {
        "nitems": functools.reduce(builder.mul, shape),
        "itemsize": itemsize,
        "data": builder.bitcast(address, entry.as_pointer()),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }.items():
        array = builder.insert_value(array, value, model.get_field_position(field))
    return array


class Lower(lowering.Lower):  # type: ignore[misc]
    def delvar(self, name: str) -> None:
        """There are no references to count."""

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op == "getattr" and isinstance(result, types.NestedArray):
            record = self.typeof(expression.value.name)
            address = self.builder.gep(
                self.loadvar(expression.value.name), [WORD(0), WORD(record.offset(expression.attr))]
            )
            return array_at(self.context, self.builder, result, address, [WORD(n) for n in result.shape])
        if expression.op in ("getitem", "static_getitem"):
            index = expression.index if expression.op == "getitem" else expression.index_var
            if address := self._address(expression.value, index):
                return self.context.unpack_value(self.builder, result, address)
        return super().lower_expr(result, expression)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if not (address := self._address(array, index)):
            return super().lower_setitem(array, index, value, signature)
        entry = self.typeof(array.name).dtype
        cast = self.context.cast(self.builder, self.loadvar(value.name), self.typeof(value.name), entry)
        return self.context.pack_value(self.builder, entry, cast, address)

    def _address(self, array: Any, index: Any) -> Any:
        """Of one entry of a C array, or None for any other access."""
        kind, index_kind = self.typeof(array.name), index and self.typeof(index.name)
        axes = list(index_kind) if isinstance(index_kind, types.BaseTuple) else [index_kind]
        is_plain = isinstance(kind, types.Array) and kind.layout == "C" and kind.aligned
        if not (
            is_plain and kind.ndim == len(axes) and all(isinstance(axis, types.Integer) for axis in axes)
        ):
            return None
        builder, model, value = self.builder, self.context.data_model_manager[kind], self.loadvar(array.name)
        given, shape, place = self.loadvar(index.name), model.get(builder, value, "shape"), None
        parts = cgutils.unpack_tuple(builder, given) if isinstance(index_kind, types.BaseTuple) else [given]
        for axis, part in enumerate(parts):
            own, length = (
                self.context.cast(builder, part, axes[axis], types.int64),
                builder.extract_value(shape, axis),
            )
            if self.context.enable_boundscheck:
                cgutils.do_boundscheck(self.context, builder, own, length, axis)
            place = own if place is None else builder.add(builder.mul(place, length), own)
        return builder.gep(model.get(builder, value, "data"), [place], inbounds=True)


def _picking(comparison: str) -> Any:
    """`min` or `max` of two numbers, which Numba would compile as a function for each pair of types."""

    def pick(typing: Any, first: Any, second: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            is_float, is_signed = isinstance(kind, types.Float), getattr(kind, "signed", False)
            compare = (
                builder.fcmp_ordered
                if is_float
                else builder.icmp_signed
                if is_signed
                else builder.icmp_unsigned
            )
            return builder.select(compare(comparison, values[1], values[0]), values[1], values[0])

        kind = types.unliteral(typing.unify_types(first, second))
        return kind(kind, kind), write

    return extending.intrinsic(pick)


BUILT_INS = {"min": _picking("<"), "max": _picking(">")}
