"""Writing files whole, and never over something unasked."""

import os
from pathlib import Path

import pandas as pd

from boxwood.errors import InputError
from boxwood.files.csv_cells import escape


def check_destination(path: Path, *, overwrite: bool) -> None:
    """Fail before a long run, not after it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already; choose another name, or pass --overwrite")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: its folder does not exist or is read-only")


def write_text(path: Path, text: str) -> None:
    """A failure leaves the old file, not half of the new one."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def csv_text(frame: pd.DataFrame, *, header: bool = True) -> str:
    """Floats are written in full, and text that a spreadsheet would run as a formula gets a quote."""
    safe = frame.set_axis([escape(name) for name in frame.columns], axis=1)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            safe.isetitem(place, pd.array([escape(value) for value in frame.iloc[:, place]], dtype=object))
    return str(safe.to_csv(index=False, header=header, lineterminator="\r\n"))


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
