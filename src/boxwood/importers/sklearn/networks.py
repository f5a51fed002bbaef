"""scikit-learn's multi-layer perceptrons."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.outputs import pick_output
from boxwood.model.columns import numeric_columns
from boxwood.model.floats import FLOAT32_RANGE
from boxwood.model.model import Library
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
    if mlp.out_activation_ == "logistic" and mlp.n_outputs_ != 1:
        raise ModelError(f"this {kind} has several outputs, each a label; fit one model for each")
    output = pick_output(1 if classifies else mlp.n_outputs_, kind, hints)
    if classifies and len(mlp.classes_) < 2:
        raise ModelError(f"this {kind} was fitted on one class")
    steps: list[Affine | Activations] = []
    for weights, bias in zip(mlp.coefs_, mlp.intercepts_, strict=True):
        steps += [Affine.of(weights.T, bias), Activations.relu(np.arange(len(bias)))]
    dtypes = (array.dtype for array in (*mlp.coefs_, *mlp.intercepts_))
    precision = min(dtypes, key=lambda dtype: dtype.itemsize)
    network = Network.chain(mlp.n_features_in_, steps[:-1], precision)
    scores = mlp.predict_proba if classifies else mlp.predict
    return output.finish(
        network_model_of(mlp, output.network(network), _SQUASHES[mlp.out_activation_], scores)
    )


def network_model_of(estimator: Any, network: Network, link: Link, scores: Any) -> NetworkModel:
    names = getattr(estimator, "feature_names_in_", None)
    columns = numeric_columns(estimator.n_features_in_, names, accepts_missing=False, limits=FLOAT32_RANGE)
    classes = estimator.classes_ if is_classifier(estimator) else None
    library = Library(estimator.predict, scores)
    return NetworkModel(type(estimator).__name__, columns, classes, network, link, library=library)
