"""Writing files whole, and those that belong together all at once."""

import contextlib
import json
import math
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boxwood.destinations import reserve, writable_target
from boxwood.errors import InputError

Drafts = dict[Path, Path | None]
"""For each file, the draft that will take its place, or None if it is to be removed."""

_drafts: ContextVar[Drafts | None] = ContextVar("drafts", default=None)


@contextlib.contextmanager
def together() -> Iterator[Drafts]:
    """All that is written within this appears at its end or, after an error or Ctrl-C, none of it does."""
    if (outer := _drafts.get()) is not None:
        yield outer
        return
    drafts: Drafts = {}
    token = _drafts.set(drafts)
    try:
        yield drafts
        _put_in_place(drafts)
    finally:
        _drafts.reset(token)
        for draft in filter(None, drafts.values()):
            draft.unlink(missing_ok=True)


def _put_in_place(drafts: Drafts) -> None:
    """The old files all step aside first, so that not even a kill leaves one beside a new one."""
    backups = {target: _name_beside(target) for target in drafts if len(drafts) > 1 and target.exists()}
    try:
        for target, backup in backups.items():
            with _reporting(target):
                target.replace(backup)
        for target, draft in drafts.items():
            with _reporting(target):
                if draft is None:
                    target.unlink(missing_ok=True)
                else:
                    draft.replace(target)
    except BaseException:
        for target, draft in drafts.items():
            if len(drafts) > 1 and draft is not None and not draft.exists():
                target.unlink(missing_ok=True)
        for target, backup in backups.items():
            if backup.exists():
                backup.replace(target)
        raise
    for backup in backups.values():
        backup.unlink()


def _name_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")


@contextlib.contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def as_written(path: Path) -> Path:
    """Where to read a file that may still be a draft."""
    return (_drafts.get() or {}).get(Path(os.path.realpath(path))) or path


def remove_outdated(path: Path) -> None:
    """For an earlier run's file that belongs with those being replaced, and that this run does not write."""
    with together() as drafts:
        drafts.setdefault(writable_target(path), None)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    write_pieces(path, [content])


def write_pieces(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    """A failure leaves the old file, not half of the new one. The new one gets the old one's permissions."""
    target = writable_target(path)
    with together() as drafts, _reporting(path):
        if earlier := drafts.get(target):
            earlier.unlink()
        drafts[target] = draft = _name_beside(target)
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            file.writelines(pieces)
        if target.exists():
            _copy_permissions(target, draft)


def _copy_permissions(source: Path, draft: Path) -> None:
    """As far as the user and the file system allow."""
    status = source.stat()
    for owner in (-1, status.st_uid) if hasattr(os, "chown") else ():
        with contextlib.suppress(OSError):
            os.chown(draft, owner, status.st_gid)
    with contextlib.suppress(OSError):
        shutil.copymode(source, draft)


def append_bytes(path: Path, content: bytes) -> int:
    """To a file that this run wrote. Returns where in it they start."""
    with _reporting(path), path.open("ab") as file:
        start = file.tell()
        file.write(content)
    return start


def json_text(document: Any) -> str:
    """Standard JSON, which has no NaN and no infinity: a gap becomes null, and infinity a string."""
    return json.dumps(_plain(document), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return None if pd.isna(value) else str(value)


def write_files(folder: Path, texts: dict[str, str], *, overwrite: bool) -> list[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    for name in texts:
        reserve(folder / name, overwrite=overwrite)
    with together():
        for name, text in texts.items():
            write_text(folder / name, text)
    return [folder / name for name in texts]
