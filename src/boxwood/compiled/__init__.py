"""How Boxwood's kernels are compiled and cached.

Kernels work in arrays that their caller owns. They allocate nothing, so Numba's reference counting
is switched off, which makes them faster both to compile and to call. They release the GIL. An index into an
array is never negative.
"""

import contextlib
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event, registry
from numba.core.compiler_lock import global_compiler_lock

from boxwood.compiled import clock
from boxwood.compiled.cache import KernelCache, digest_of_kernel_sources
from boxwood.compiled.pipeline import CalleeCompiler, EntryCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

whole = cast(Callable[[Any], int], np.int64)
"""In kernels: a signed 64-bit integer, whatever the width or sign of the field that it came from."""

_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, pipeline_class=CalleeCompiler, **_OPTIONS)(function)
    )


def inlined(function: Function) -> Function:
    """A small kernel that is pasted into its callers, so that it may return a record."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


class _EntryPoint(registry.CPUDispatcher):  # type: ignore[misc]
    """To another kernel, it is an ordinary callee."""

    callee: Any

    @property
    def _numba_type_(self) -> Any:
        return self.callee._numba_type_

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, clock.stopped(), _garbage_collected_at_the_end():
            return super().compile(signature)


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


def entry_point(function: Function) -> Function:
    """Compile a kernel that Python calls, and keep its machine code on disk."""
    # Numba names its cache files after the function and watches that function's file alone.
    function.__qualname__ += f"_{digest_of_kernel_sources()}"
    dispatcher = _EntryPoint(
        function, targetoptions={"nopython": True, **_OPTIONS}, pipeline_class=EntryCompiler
    )
    dispatcher.callee = kernel(function)
    with contextlib.suppress(OSError, RuntimeError):  # no writable folder: compile in every process
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def vectorised(function: Function) -> Function:
    """An entry point whose loops over floats are worth the longer compilation that SIMD takes."""
    function.vectorises = True  # type: ignore[attr-defined]
    return entry_point(function)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once a process, when a kernel is not in the cache."""

    def __init__(self) -> None:
        self._said = threading.Event()

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("boxwood.") and not self._said.is_set():
            self._said.set()
            print("Boxwood is compiling its kernels; later runs reuse them.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
