"""Numba's cache on disk, used so that a full disk or a damaged file costs only a compilation."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

KERNEL_SOURCES = (
    "compiled/*.py",
    "formulas/intervals.py",
    "formulas/narrowing.py",
    "model/ensemble.py",
    "model/floats.py",
    "model/scoring.py",
    "model/trees.py",
    "query/**/*.py",
    "backends/box/**/*.py",
    "backends/relu/*.py",
    "train/*.py",
)
"""Numba builds imported kernels and constants into a kernel's code, but watches only its own file."""


def load_or_compile(function: Callable[..., Any], signature: tuple[Any, ...], **options: Any) -> Any:
    """Return a dispatcher that holds the function's machine code for these types of arguments.

    Each signature has files of its own. Where several share an index, a failed or simultaneous write
    can leave it naming another signature's code, which Numba would then run.
    """
    key = _digest_of_kernel_sources(), signature, bool(numba.config.BOUNDSCHECK)
    name = f"{function.__name__}_{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = name  # Numba names its files after this.
    try:
        dispatcher = numba.njit(cache=True, **options)(renamed)
        folder = Path(dispatcher.stats.cache_path)
        _remove_if_damaged(folder, name)
    except (OSError, RuntimeError):  # No folder can be used, so every process compiles.
        dispatcher = numba.njit(**options)(renamed)
        dispatcher.compile(signature)
        return dispatcher
    with contextlib.suppress(OSError):  # Code that could not be saved still runs.
        dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            (folder / f"{name}.sha256").write_bytes(_checksum(folder, name))
    return dispatcher


@functools.cache
def _digest_of_kernel_sources() -> str:
    paths = sorted(path for pattern in KERNEL_SOURCES for path in Path(__file__).parents[1].glob(pattern))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()


def _remove_if_damaged(folder: Path, name: str) -> None:
    """Damaged machine code can still be loaded, and would then crash or miscompute."""
    with contextlib.suppress(OSError):
        if (folder / f"{name}.sha256").read_bytes() == _checksum(folder, name):
            return
    for path in _files(folder, name):
        path.unlink(missing_ok=True)


def _checksum(folder: Path, name: str) -> bytes:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in _files(folder, name))).digest()


def _files(folder: Path, name: str) -> list[Path]:
    return sorted(folder.glob(f"*.{name}-*.nb[ic]"))
