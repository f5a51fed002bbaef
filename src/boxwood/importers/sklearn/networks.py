"""scikit-learn's multi-layer perceptrons, alone or after scalers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.model.columns import numeric_columns
from boxwood.model.floats import FLOAT32_RANGE
from boxwood.model.model import InputHabits, Library
from boxwood.model.network import Activations, Affine, Network
from boxwood.model.network_model import NetworkModel
from boxwood.model.scoring import Link

_SQUASHES = {"softmax": Link(squash="softmax"), "logistic": Link(squash="sigmoid"), "identity": Link()}


def import_perceptron(mlp: Any, hints: Hints) -> NetworkModel:
    kind, classifies = type(mlp).__name__, is_classifier(mlp)
    if mlp.activation != "relu":
        raise ModelError(f"this {kind} has activation={mlp.activation!r}; only 'relu' is supported")
    if mlp.out_activation_ not in _SQUASHES:
        raise ModelError(f"this {kind} has loss={mlp.loss!r}, which is not supported")
    if mlp.out_activation_ != "softmax" and mlp.n_outputs_ != 1:
        raise ModelError(f"this {kind} has several outputs; fit one model for each")
    if classifies and len(mlp.classes_) < 2:
        raise ModelError(f"this {kind} was fitted on one class")
    steps: list[Affine | Activations] = []
    for weights, bias in zip(mlp.coefs_, mlp.intercepts_, strict=True):
        steps += [Affine.of(weights.T, bias), Activations.relu(np.arange(len(bias)))]
    precision = min(
        (array.dtype for array in (*mlp.coefs_, *mlp.intercepts_)), key=lambda dtype: dtype.itemsize
    )
    return NetworkModel(
        kind,
        _columns(mlp),
        mlp.classes_ if classifies else None,
        Network.chain(mlp.n_features_in_, steps[:-1], precision),
        _SQUASHES[mlp.out_activation_],
        library=Library(mlp.predict, mlp.predict_proba if classifies else mlp.predict),
    )


def after_scalers(inner: NetworkModel, scalers: Sequence[Any], library: Library) -> NetworkModel:
    network = inner.network
    steps: list[Affine | Activations] = [step for scaler in scalers for step in _steps_of(scaler)]
    steps.append(network.layers[0])
    for activations, layer in zip(network.activations, network.layers[1:], strict=True):
        steps += [activations, layer]
    return NetworkModel(
        f"Pipeline of {inner.kind}",
        _columns(scalers[0]),
        inner.classes,
        Network.chain(scalers[0].n_features_in_, steps, network.precision),
        inner.link,
        library=library,
        # A network that may compute in float32 has its rounding bounded in float32 throughout.
        habits=InputHabits(computes_in_input_precision=network.precision == np.float64),
    )


def _columns(estimator: Any) -> Any:
    names = getattr(estimator, "feature_names_in_", None)
    return numeric_columns(estimator.n_features_in_, names, accepts_missing=False, limits=FLOAT32_RANGE)


def _steps_of(scaler: Any) -> Iterator[Affine]:
    kind = type(scaler).__name__
    is_known = kind in ("StandardScaler", "RobustScaler", "MaxAbsScaler", "MinMaxScaler")
    if not is_known or not type(scaler).__module__.startswith("sklearn."):
        raise ModelError(f"the pipeline step {kind} is not supported before a network; only the scalers are")
    if getattr(scaler, "clip", False):
        raise ModelError(f"a {kind} with clip=True is not supported before a network")
    ones = np.ones(scaler.n_features_in_)
    scale = ones if scaler.scale_ is None else scaler.scale_.astype(np.float64)
    if kind == "MinMaxScaler":
        yield Affine.of(sparse.diags_array(scale), scaler.min_)
        return
    centre = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    yield Affine.of(sparse.diags_array(ones), 0.0 if centre is None else -centre)
    yield Affine.of(sparse.diags_array(1 / scale))
