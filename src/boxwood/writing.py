"""Writing files whole, and never over something unasked."""

import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boxwood.errors import InputError


def check_destination(path: Path, *, overwrite: bool) -> None:
    """Fail before a long run, not after it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already; choose another name, or pass --overwrite")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: its folder does not exist or is read-only")


def refuse_to_replace(path: Path, inputs: Iterable[Any]) -> None:
    """Not even with `overwrite`, which is meant for earlier results."""
    if path.exists() and any(isinstance(own, Path) and own.exists() and path.samefile(own) for own in inputs):
        raise InputError(f"{path} is one of the inputs; choose another name")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    write_pieces(path, [content])


def write_pieces(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    """A failure leaves the old file, not half of the new one."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def append_bytes(path: Path, content: bytes) -> int:
    """Returns where in the file they start."""
    try:
        with path.open("ab") as file:
            start = file.tell()
            file.write(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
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
        check_destination(folder / name, overwrite=overwrite)
    for name, text in texts.items():
        write_text(folder / name, text)
    return [folder / name for name in texts]
