"""How Boxwood's kernels are compiled and cached.

Kernels work in arrays that their caller owns, allocate nothing, and release the GIL.
"""

import contextlib
import functools
import gc
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import extending, types
from numba.core import event

from boxwood.compiled import clock
from boxwood.compiled.workspace import WorkspaceType

Function = TypeVar("Function", bound=Callable[..., Any])

whole = cast(Callable[[Any], int], np.int64)
"""In kernels: a signed 64-bit integer, whatever the width or sign of the field that it came from."""

unsigned = cast(Callable[[Any], int], np.uint32)
"""In kernels: an index that is not negative, so that Numba need not test whether it counts from the end."""

KERNEL_SOURCES = (
    "compiled/*.py",
    "model/ensemble.py",
    "model/trees.py",
    "query/trees/*.py",
    "backends/box/*.py",
    "backends/relu/dual.py",
    "train/*.py",
)
"""Numba builds imported kernels and constants into a kernel's code, but watches only its own file."""


def _if_supported(**options: bool) -> dict[str, bool]:
    """Return those of these undocumented options that this Numba has. They only save time."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


# `_nrt` is reference counting, rewrites are for array expressions, and the wrappers let C and Python call a function.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    **_if_supported(_nrt=False, no_rewrites=True, no_cfunc_wrapper=True),
}
_CALLEE_OPTIONS = _OPTIONS | _if_supported(no_cpython_wrapper=True)


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, numba.njit(**_CALLEE_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Paste a kernel into its callers, so that it may return a record, and is not compiled by itself."""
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
        extending.overload(function, jit_options=_CALLEE_OPTIONS, strict=False)(
            lambda *arguments: function if arguments[0].flags[flag] else None
        )
        return function

    return decorate


@functools.cache
def _digest_of_kernel_sources() -> str:
    paths = sorted(path for pattern in KERNEL_SOURCES for path in Path(__file__).parents[1].glob(pattern))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def entry_point(function: Function) -> Function:
    """Compile a kernel that Python calls, and keep its machine code on disk."""
    function.__qualname__ += f"_{_digest_of_kernel_sources()}"  # Numba names its cache files after this
    try:
        dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    except (OSError, RuntimeError):  # no folder is writable, so every process compiles
        return cast(Function, numba.njit(**_OPTIONS)(function))
    with contextlib.suppress(Exception):  # on a Numba whose cache is built otherwise, that cache serves
        from boxwood.compiled.cache import KernelCache

        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


class _ClockStopper(event.Listener):  # type: ignore[misc]
    """Numba holds its compiler's lock while it compiles a kernel or loads one."""

    def on_start(self, _: Any) -> None:
        clock.stop()

    def on_end(self, _: Any) -> None:
        clock.resume()


class _Compilations(event.Listener):  # type: ignore[misc]
    """Explains the pause, once a process, and puts off collecting the compiler's millions of objects."""

    _has_spoken = _was_collecting = False
    _outermost = None

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("boxwood.") and self._outermost is None:
            if not self._has_spoken:
                print("Boxwood is compiling its kernels; later runs reuse them.", file=sys.stderr)
            self._has_spoken, self._was_collecting, self._outermost = True, gc.isenabled(), compilation.data
            gc.disable()

    def on_end(self, compilation: Any) -> None:
        if compilation.data is self._outermost:
            self._outermost = None
            if self._was_collecting:
                gc.enable()


event.register("numba:compiler_lock", _ClockStopper())
event.register("numba:compile", _Compilations())
