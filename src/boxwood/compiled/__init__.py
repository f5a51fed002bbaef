"""How Boxwood's kernels are compiled.

Kernels work in arrays that their caller owns, allocate nothing, and release the GIL.
"""

import contextlib
import functools
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import extending, types
from numba.core import event

from boxwood.compiled import clock
from boxwood.compiled.cache import load_or_compile
from boxwood.compiled.workspace import Workspace, WorkspaceType
from boxwood.errors import BoxwoodError

Function = TypeVar("Function", bound=Callable[..., Any])

whole = cast(Callable[[Any], int], np.int64)
"""In kernels: a signed 64-bit integer, whatever the width or sign of the field that it came from."""

unsigned = cast(Callable[[Any], int], np.uint32)
"""In kernels: an index that is not negative, so that Numba need not test whether it counts from the end."""

# `_nrt=False` is how `register_jitable` says to forbid allocation, which saves counting references.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_COMPILING = threading.Lock()


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, extending.register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Paste a kernel into its callers, so that it may return a record.

    It also saves time near the top of a search, since Numba optimises a kernel again in each caller above it.
    """
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def kernel_if(flag: str) -> Callable[[Function], Function]:
    """Compile a kernel only where its first argument, a workspace, has this flag.

    Elsewhere a call does nothing, and gives the zero or False of the annotated return type.
    """

    def decorate(function: Function) -> Function:
        returns = function.__annotations__["return"]

        @functools.wraps(function)
        def type_without_flag(workspace: Any, *_: Any) -> Any:
            return None if workspace.flags[flag] else numba.typeof(returns and returns())

        extending.type_callable(function)(lambda _: type_without_flag)
        extending.lower_builtin(function, WorkspaceType, types.VarArg(types.Any))(
            lambda context, _, signature, __: context.get_constant_null(signature.return_type)
        )
        extending.overload(function, jit_options=_OPTIONS, strict=False)(
            lambda *arguments: function if arguments[0].flags[flag] else None
        )
        return function

    return decorate


def entry_point(function: Function) -> Function:
    """Compile a kernel that Python calls, and keep its machine code on disk. Kernels call the same code."""
    variant = functools.cache(lambda signature: load_or_compile(function, signature, nogil=True, **_OPTIONS))
    by_kinds: dict[Any, Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        kinds = tuple(map(_kind, arguments))
        if (code := by_kinds.get(kinds)) is None:
            if any(map(_is_read_only, arguments)):  # A copy costs less than compiling for another type.
                return call(*(value.copy() if _is_read_only(value) else value for value in arguments))
            if numba.config.DISABLE_JIT:
                raise BoxwoodError("unset NUMBA_DISABLE_JIT: uncompiled, the kernels round differently")
            with _COMPILING, clock.stopped(), _garbage_collected_at_the_end():
                signature = tuple(map(numba.typeof, arguments))
                # This returns the code itself, which does not check the arguments' types a second time.
                code = by_kinds[kinds] = _on_a_roomy_stack(variant, signature).compile(signature)
        return code(*arguments)

    @functools.wraps(function)
    def return_type(*signature: Any) -> Any:
        return variant(signature).nopython_signatures[0].return_type

    def call_from_kernel(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_function(numba.typeof(variant(signature.args)), signature)(builder, arguments)

    extending.type_callable(call)(lambda _: return_type)
    extending.lower_builtin(call, types.VarArg(types.Any))(call_from_kernel)
    return cast(Function, call)


def _on_a_roomy_stack(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call the function from a frame so large that the block which holds it has room for all later frames.

    CPython maps and unmaps a small block of frames whenever a call crosses into it, and the compiler's
    deep recursion does that so often that it costs about two seconds.
    """
    return function(argument)


_on_a_roomy_stack.__code__ = _on_a_roomy_stack.__code__.replace(co_stacksize=1 << 16)


def _is_read_only(value: Any) -> bool:
    """A model's arrays can reach a worker so. A kernel's outputs are made by its caller, and never are."""
    return isinstance(value, np.ndarray) and not value.flags.writeable


def _kind(value: Any) -> Any:
    """Tell apart what `numba.typeof` does, which is too slow to ask on every call."""
    if isinstance(value, np.ndarray):
        return (value.dtype, value.ndim) if value.flags.carray else numba.typeof(value)
    if isinstance(value, Workspace):
        return value.numba_type.name
    return (type(value), *map(_kind, value)) if isinstance(value, tuple) else type(value)


@contextlib.contextmanager
def _garbage_collected_at_the_end() -> Iterator[None]:
    """The compiler makes millions of objects that live until it ends."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
            if gc.get_count()[0] > gc.get_threshold()[0]:
                gc.collect(1)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once a process, when a kernel is not in the cache."""

    _has_spoken = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("boxwood.") and not self._has_spoken:
            self._has_spoken = True
            print("Boxwood is compiling its kernels; later runs reuse them.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
