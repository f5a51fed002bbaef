"""Where a run may write: never over one of its inputs, another of its outputs, a pipe or a device."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from boxwood.errors import InputError

_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())
_outputs: ContextVar[set[Path] | None] = ContextVar("outputs", default=None)
_PRINTED_TO = {1: "standard output", 2: "standard error"}


@contextlib.contextmanager
def guarding(*given: Any) -> Iterator[None]:
    """Within this, no file that `given` names at any depth is written, and no output is named twice."""
    outputs = _outputs.get()
    inputs_token = _inputs.set((*_inputs.get(), *_files_in(given)))
    outputs_token = _outputs.set(set() if outputs is None else outputs)
    try:
        yield
    finally:
        _inputs.reset(inputs_token)
        _outputs.reset(outputs_token)


def also_read(paths: Iterable[Path]) -> None:
    """For inputs that only another input names."""
    if _outputs.get() is not None:
        _inputs.set((*_inputs.get(), *paths))


def _files_in(values: Iterable[Any]) -> Iterator[Path]:
    for value in values:
        if isinstance(value, Path):
            folder = value.parent if value.name == "MLmodel" else value
            is_one_input = os.path.exists(folder / "MLmodel") or folder.suffix.lower() in (".parquet", ".pq")
            yield from (value, *(folder.rglob("*") if is_one_input else ()))
        elif isinstance(value, str) and value.lower().endswith(".npy"):  # a label may name a file
            yield Path(value)
        elif isinstance(value, Mapping | list | tuple):
            yield from _files_in(value.values() if isinstance(value, Mapping) else value)


def reserve(path: Path, *, overwrite: bool) -> None:
    """Once for each output, so as to fail before a long run and not after it."""
    target, outputs = writable_target(path), _outputs.get()
    if outputs is not None:
        if target in outputs:
            raise InputError(f"two files to write have the same name, {path}; give them different names")
        outputs.add(target)
    if target.exists() and not overwrite:
        raise InputError(f"{path} exists already; choose another name, or pass --overwrite")


def writable_target(path: Path) -> Path:
    """The file behind any links. Every writer asks for it, whatever `overwrite` says."""
    target = Path(os.path.realpath(path))
    try:
        _refuse_to_replace(path, path.stat())
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: its folder does not exist or is read-only")
    return target


def _refuse_to_replace(path: Path, status: os.stat_result) -> None:
    def is_same(other: Path | int) -> bool:
        try:
            return os.path.samestat(status, os.stat(other))
        except OSError:
            return False

    if stat.S_ISDIR(status.st_mode):
        raise InputError(f"{path} is a folder; give a file name")
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is a pipe or a device; give the name of a plain file")
    if any(map(is_same, _inputs.get())):
        raise InputError(f"{path} is one of the inputs; choose another name")
    for descriptor in filter(is_same, _PRINTED_TO):
        raise InputError(f"{path} is where {_PRINTED_TO[descriptor]} goes; choose another name")
    if not (status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only; choose another name")
