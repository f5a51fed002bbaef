"""Recognises a model file by its content and reads it."""

import codecs
import io
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple, Self

from boxwood.errors import BoxwoodError, DtypesNeededError, ModelError
from boxwood.importers.catboost import document as catboost
from boxwood.importers.hints import Hints
from boxwood.importers.lightgbm import dump as lightgbm_dump
from boxwood.importers.lightgbm.model import import_stored
from boxwood.importers.lightgbm.text import read_text
from boxwood.importers.mlflow import model_file_in
from boxwood.importers.outputs import SeveralOutputsError
from boxwood.importers.placeholders import placeholder_fault
from boxwood.importers.skops import read_skops
from boxwood.importers.xgboost import ubjson
from boxwood.importers.xgboost.document import import_document
from boxwood.importers.xgboost.dump import import_dump
from boxwood.model.model import Model

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
_OLD_XGBOOST = re.compile(rb"binf|bs64|CONFIG-offset:|.{144}[a-z:_]+.\0{7}(gbtree|dart|gblinear)", re.DOTALL)
"""Without a signature, it starts with 136 bytes of settings, then the objective's name and the booster's."""


class ModelFile(NamedTuple):
    """A file as it was when it was read. A loaded model keeps this, and never opens the path again."""

    path: Path
    content: bytes

    @classmethod
    def at(cls, source: str | os.PathLike[str]) -> Self:
        path = model_file_in(Path(source))
        if fault := placeholder_fault(path):
            raise ModelError(f"{path}: {fault}")
        try:
            return cls(path, path.read_bytes())
        except OSError as error:
            raise ModelError(f"cannot read the model file {path}: {error.strerror}") from error


def read_model_file(file: ModelFile, hints: Hints) -> Any:
    """A `Model`, or the estimator that the file holds."""
    path, content = file
    try:
        if _OLD_XGBOOST.match(content[:256]):
            raise ModelError(
                "this is XGBoost's old binary format, which is not read; load it in XGBoost 1.6 to 3.0, "
                "and save it as JSON with save_model('model.json')"
            )
        if content.startswith(b"PK"):
            return read_skops(content, hints.trust_pickle)
        if content.startswith(b"\x80") or path.suffix.lower() in _PICKLE_SUFFIXES:
            return _read_pickle(content, hints.trust_pickle)
        if ubjson.looks_like_object(content):
            return import_document(ubjson.loads(content), hints)
        if content.startswith(b"CBM1"):
            return catboost.read_cbm(content)
        if content.startswith(b"\x08") or path.suffix.lower() == ".onnx":
            from boxwood.importers.onnx.graph import read_onnx

            return read_onnx(path, hints)
        start = content[:256].removeprefix(codecs.BOM_UTF8).lstrip()
        if start.startswith(b"tree"):
            return import_stored(read_text(content.decode("utf-8-sig")), hints)
        if start.startswith((b"{", b"[")):
            return _import_json(json.loads(content), hints)
    except (DtypesNeededError, SeveralOutputsError) as error:
        raise type(error)(f"{path}: {error}") from error
    except BoxwoodError as error:
        raise ModelError(f"{path}: {error}") from error
    except Exception as error:  # parsers and unpicklers fail in every way on damaged bytes
        raise ModelError(
            f"{path} is truncated or damaged; save the model again ({type(error).__name__}: {error})"
        ) from error
    raise ModelError(f"{path} is not a model file that Boxwood reads; docs/models.md lists the formats")


def _import_json(document: Any, hints: Hints) -> Model:
    if isinstance(document, list):
        return import_dump(document, hints)
    if "learner" in document:
        return import_document(document, hints)
    if "features_info" in document:
        return catboost.import_document(document, hints)
    if "tree_info" in document:
        return lightgbm_dump.import_dump(document, hints)
    raise ModelError(
        "this JSON is not an XGBoost, LightGBM or CatBoost model; write the file with save_model()"
    )


def _read_pickle(content: bytes, trusted: bool) -> Any:
    if not trusted:
        raise ModelError(
            "a pickle or joblib file runs code when it is loaded; if you trust its author, "
            "pass --trust-pickle (trust_pickle=True in Python)"
        )
    import joblib

    return joblib.load(io.BytesIO(content))
