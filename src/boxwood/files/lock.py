"""Keeps two runs from writing to one file. The system holds the lock, so it ends with its process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from boxwood.destinations import reserve, writable_target
from boxwood.errors import InputError


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    import filelock

    # The lock is on a file of its own, since `path` is replaced whenever it is written whole.
    target = writable_target(path)
    marker = target.with_name(f".{target.name}.lock")
    reserve(marker, overwrite=True)
    lock = filelock.FileLock(marker)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another run is writing {path}; let it end, or choose another name") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    try:
        yield
    finally:
        # Only while it is held: filelock turns away a run that has opened the removed file.
        with contextlib.suppress(OSError):
            marker.unlink()
        lock.release()
