"""Many arrays that kernels take as one pointer.

Numba passes a tuple of arrays to every callee as seven machine words an array, and checks each one's type on
every call from Python. With the search's thirty arrays, that is most of the time to compile and to call.
"""

import functools
import hashlib
import itertools
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

WORD = ir.IntType(64)


@dataclass(frozen=True, eq=False)
class Workspace:
    """A subclass is a frozen dataclass of writable C arrays and flags, which kernels read as Python does.

    A kernel is compiled for each setting of the flags, which are constants in it.
    """

    if TYPE_CHECKING:
        numba_type: ClassVar["WorkspaceType"]

    def __post_init__(self) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        flags = tuple((name, arrays.pop(name)) for name in list(arrays) if isinstance(arrays[name], bool))
        assert all(array.flags.carray for array in arrays.values())
        words = [word for array in arrays.values() for word in (array.ctypes.data, *array.shape)]
        layout = tuple((name, array.dtype, array.ndim) for name, array in arrays.items())
        table = np.array(words, dtype=np.uint64)
        numba_type = _type(type(self).__name__, layout, flags)
        vars(self).update(_table=table, _address=table.ctypes.data, numba_type=numba_type)

    def __reduce__(self) -> tuple[Any, ...]:
        """Addresses mean nothing in a copy, whose arrays may also arrive read-only."""
        return _rebuild, (type(self), *(getattr(self, field.name) for field in fields(self)))


def _rebuild(kind: type[Workspace], *values: Any) -> Workspace:
    return kind(*(v if isinstance(v, bool) else np.require(v, requirements=["C", "W", "A"]) for v in values))


class WorkspaceType(types.Type):  # type: ignore[misc]
    """A pointer to a table that holds each array's address and then its shape."""

    def __init__(self, name: str, arrays: dict[str, Any], flags: dict[str, bool]) -> None:
        self.arrays, self.flags = arrays, flags
        super().__init__(f"{name}_{hashlib.sha256(repr((arrays, flags)).encode()).hexdigest()[:16]}")


@functools.cache
def _type(name: str, layout: tuple[Any, ...], flags: tuple[tuple[str, bool], ...]) -> WorkspaceType:
    arrays = {field: types.Array(numba.from_dtype(dtype), ndim, "C") for field, dtype, ndim in layout}
    return WorkspaceType(name, arrays, dict(flags))


extending.typeof_impl.register(Workspace, lambda workspace, _: workspace.numba_type)


@extending.register_model(WorkspaceType)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: WorkspaceType) -> None:
        super().__init__(manager, kind, WORD.as_pointer())


@extending.unbox(WorkspaceType)  # type: ignore[untyped-decorator]
def _unbox(kind: WorkspaceType, workspace: Any, call: Any) -> Any:
    address = call.pyapi.object_getattr_string(workspace, "_address")
    pointer = call.builder.inttoptr(call.pyapi.long_as_ulonglong(address), WORD.as_pointer())
    call.pyapi.decref(address)
    return extending.NativeValue(pointer)


@extending.infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = WorkspaceType

    def generic_resolve(self, kind: WorkspaceType, name: str) -> Any:
        return types.boolean if name in kind.flags else kind.arrays.get(name)


@extending.lower_getattr_generic(WorkspaceType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: WorkspaceType, table: Any, name: str) -> Any:
    if name in kind.flags:
        return context.get_constant(types.boolean, kind.flags[name])

    def word(index: int) -> Any:
        loaded = builder.load(builder.gep(table, [WORD(index)]))
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))  # so loops read it once
        return loaded

    array_type, earlier = kind.arrays[name], list(kind.arrays.values())[: list(kind.arrays).index(name)]
    first = sum(1 + array.ndim for array in earlier)
    address, *shape = (word(first + index) for index in range(1 + array_type.ndim))
    entry, model = context.get_data_type(array_type.dtype), context.data_model_manager[array_type]
    itemsize, array = WORD(context.get_abi_sizeof(entry)), model.get_value_type()(None)
    strides = list(itertools.accumulate(shape[:0:-1], builder.mul, initial=itemsize))[::-1]
    for field, value in {
        "nitems": functools.reduce(builder.mul, shape),
        "itemsize": itemsize,
        "data": builder.inttoptr(address, entry.as_pointer()),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }.items():
        array = builder.insert_value(array, value, model.get_field_position(field))
    return array
