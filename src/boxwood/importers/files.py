"""Recognises a model file by its content and reads it."""

import json
import os
from pathlib import Path
from typing import Any

from boxwood.errors import BoxwoodError, ModelError
from boxwood.importers import ubjson, xgboost

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
# skops asks about these because a damaged one can crash scikit-learn. `Trees.join` checks them first.
_TRUSTED_BY_CHECKING = ("sklearn.tree._tree.Tree",)


def read_model_file(source: str | os.PathLike[str], *, trust_pickle: bool) -> Any:
    """A `Model`, or the estimator that the file holds."""
    path = Path(source)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read the model file {path}: {error.strerror}") from error
    try:
        if content.startswith(b"PK"):
            return _read_skops(path)
        if content.startswith(b"\x80") or path.suffix.lower() in _PICKLE_SUFFIXES:
            return _read_pickle(path, trust_pickle)
        if ubjson.looks_like_object(content):
            return xgboost.import_document(ubjson.loads(content))
        if b"{" in content[:64]:
            return xgboost.import_document(json.loads(content))
    except BoxwoodError as error:
        raise ModelError(f"{path}: {error}") from error
    except Exception as error:  # parsers and unpicklers fail in every way on damaged bytes
        raise ModelError(f"{path} is truncated or damaged; save the model again ({error!r})") from error
    raise ModelError(f"{path} is not a model file that Boxwood reads; docs/models.md lists the formats")


def _read_skops(path: Path) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(file=path)
    if foreign := [name for name in needed if name not in _TRUSTED_BY_CHECKING]:
        raise ModelError(
            f"loading it could run code from {', '.join(foreign)}, which Boxwood does not mirror"
        )
    return skops.io.load(path, trusted=needed)


def _read_pickle(path: Path, trusted: bool) -> Any:
    if not trusted:
        raise ModelError(
            "a pickle or joblib file runs code when it is loaded; if you trust its author, "
            "pass --trust-pickle (trust_pickle=True in Python)"
        )
    import joblib

    return joblib.load(path)
