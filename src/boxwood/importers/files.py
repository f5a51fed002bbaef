"""Recognises a model file by its content and reads it."""

import codecs
import io
import json
import os
from pathlib import Path
from typing import Any, NamedTuple, Self

from boxwood.errors import BoxwoodError, DtypesNeededError, ModelError
from boxwood.importers import lightgbm
from boxwood.importers.catboost import document as catboost
from boxwood.importers.hints import Hints
from boxwood.importers.mlflow import model_file_in
from boxwood.importers.xgboost import ubjson
from boxwood.importers.xgboost.document import import_document
from boxwood.importers.xgboost.dump import import_dump
from boxwood.model.model import Model

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
# skops asks about the first two because a damaged one can crash scikit-learn. The importer checks them first.
_TRUSTED = (
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    # Plain data, and a check on arrays, that scikit-learn's own estimators hold.
    "numpy.dtype",
    "functools.partial",
    "sklearn.utils.validation.check_array",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.utils._bunch.Bunch",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.feature_selection._univariate_selection.f_regression",
    "sklearn.feature_selection._univariate_selection.chi2",
    "collections.OrderedDict",
    "boxwood.train.estimators.RobustTreeClassifier",
    "boxwood.train.estimators.RobustForestClassifier",
    "boxwood.train.tree.Tree",
    # Each holds a model in its library's own format, which that library parses.
    "xgboost.core.Booster",
    *(f"xgboost.sklearn.XGB{kind}" for kind in ("Classifier", "Regressor", "RFClassifier", "RFRegressor")),
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
)
_TRUSTED_SCORES = (
    "sklearn.metrics._classification.",
    "sklearn.metrics._ranking.",
    "sklearn.model_selection._split.",
)


class ModelFile(NamedTuple):
    """A file as it was when it was read. A loaded model keeps this, and never opens the path again."""

    path: Path
    content: bytes

    @classmethod
    def at(cls, source: str | os.PathLike[str]) -> Self:
        path = model_file_in(Path(source))
        try:
            return cls(path, path.read_bytes())
        except OSError as error:
            raise ModelError(f"cannot read the model file {path}: {error.strerror}") from error


def read_model_file(file: ModelFile, hints: Hints) -> Any:
    """A `Model`, or the estimator that the file holds."""
    path, content = file
    try:
        if content.startswith(b"PK"):
            return _read_skops(content, hints.trust_pickle)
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
            return lightgbm.import_text(content.decode("utf-8-sig"), hints)
        if start.startswith((b"{", b"[")):
            return _import_json(json.loads(content), hints)
    except DtypesNeededError as error:
        raise DtypesNeededError(f"{path}: {error}") from error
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
    raise ModelError("this JSON is not an XGBoost or CatBoost model; write the file with save_model()")


def _read_skops(content: bytes, trusted: bool) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(data=content)
    foreign = [name for name in needed if name not in _TRUSTED and not name.startswith(_TRUSTED_SCORES)]
    if foreign and not trusted:
        raise ModelError(
            f"loading it could run code from {', '.join(foreign)}; if you trust its author, "
            "pass --trust-pickle (trust_pickle=True in Python)"
        )
    return skops.io.loads(content, trusted=needed)


def _read_pickle(content: bytes, trusted: bool) -> Any:
    if not trusted:
        raise ModelError(
            "a pickle or joblib file runs code when it is loaded; if you trust its author, "
            "pass --trust-pickle (trust_pickle=True in Python)"
        )
    import joblib

    return joblib.load(io.BytesIO(content))
