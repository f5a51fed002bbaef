"""scikit-learn's linear and generalised linear models, as networks with no hidden layer or as terms."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.outputs import Output, pick_output
from boxwood.importers.sklearn.networks import network_model_of
from boxwood.model.floats import TINY
from boxwood.model.linear_terms import Chain, LinearTerm
from boxwood.model.model import Library, Model
from boxwood.model.network import Affine, Network
from boxwood.model.scoring import Argmax, Cut, Link, Scoring, exp
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import FlatEnsemble, SourceTree

_SPARE_ROUNDINGS = 8
_LARGEST = 1e140
"""Of a feature. Its square, times a weight, must not overflow."""


class Coefficients(NamedTuple):
    weights: Floats
    """Scores x features."""
    bias: Floats
    link: Link
    roundoff: float
    """A product of matrices, in any order, is off by at most this share of the sizes that it adds."""


def coefficients_of(estimator: Any, output: Output) -> Coefficients:
    stored = estimator.coef_
    weights = stored.toarray() if sparse.issparse(stored) else np.atleast_2d(stored)
    target_type = getattr(getattr(estimator, "_label_binarizer", None), "y_type_", "")
    if target_type.startswith("multilabel"):
        raise ModelError(f"this {type(estimator).__name__} has several labels a row; fit one model for each")
    bias = output.of(np.broadcast_to(np.ravel(estimator.intercept_), len(weights)).astype(np.float64))
    weights = output.of(weights)
    precision = np.float32 if weights.dtype == np.float32 else np.float64
    roundoff = (np.count_nonzero(weights, axis=1).max() + _SPARE_ROUNDINGS) * np.finfo(precision).eps
    link = replace(_link_of(estimator, len(weights)), may_be_float32=precision is np.float32)
    return Coefficients(weights, bias, link, float(roundoff))


def _link_of(estimator: Any, n_scores: int) -> Link:
    if not is_classifier(estimator):
        link = getattr(getattr(estimator, "_base_loss", None), "link", None)
        return Link(inverse=exp) if type(link).__name__ == "LogLink" else Link()
    is_logistic, scheme = (
        type(estimator).__name__.startswith("Logistic"),
        getattr(estimator, "multi_class", ""),
    )
    if n_scores == 1 and (is_logistic or getattr(estimator, "loss", None) == "log_loss"):
        # A multinomial model of two classes takes a softmax of the score and its negative.
        return Link(squash="sigmoid", steepness=2.0 if scheme == "multinomial" else 1.0)
    if is_logistic and scheme != "ovr" and estimator.solver != "liblinear":
        return Link(squash="softmax")
    return Link(has_probabilities=False)


def import_linear(estimator: Any, hints: Hints) -> Model:
    is_single = is_classifier(estimator) or np.ndim(estimator.coef_) < 2
    output = pick_output(1 if is_single else estimator.coef_.shape[0], type(estimator).__name__, hints)
    weights, bias, link, _ = coefficients = coefficients_of(estimator, output)
    if is_classifier(estimator):
        scores = estimator.decision_function
    else:
        scores = estimator.predict if link.inverse is None else estimator._linear_predictor
    network = Network.chain(weights.shape[1], [Affine.of(weights, bias)], weights.dtype)
    model = network_model_of(estimator, network, link, partial(_squashed, link, scores))
    if weights.dtype != np.float32:
        model = replace(model, columns=tuple(replace(c, limits=(-_LARGEST, _LARGEST)) for c in model.columns))
    as_trees = partial(_as_terms, model, coefficients, Library(estimator.predict, scores))
    return output.finish(as_trees() if hints.as_trees else replace(model, as_trees=as_trees))


def _squashed(link: Link, scores_of: Any, rows: Any) -> Any:
    scores = scores_of(rows)
    return link.probabilities(scores.reshape(len(scores), -1))


def _as_terms(model: Model, coefficients: Coefficients, library: Library) -> TreeModel:
    """Its one tree adds nothing. A Pipeline turns the terms of bins and categories into further ones."""
    bias, link, roundoff = coefficients[1:]
    chain, weights = Chain(), coefficients.weights.T.astype(np.float64)
    terms = [LinearTerm(i, chain, row, roundoff * np.abs(row)) for i, row in enumerate(weights) if row.any()]
    rule = None if model.classes is None else Cut() if len(bias) == 1 else Argmax()
    # An `exp` in float32 rounds as a change of about 1 in the sum's last place would.
    doubt = roundoff * (np.abs(bias) + (link.inverse is not None)) + TINY  # its order of adding is unknown
    scoring = Scoring(bias, link, rule, fixed_order=False, doubt=doubt)
    trees = FlatEnsemble.join([SourceTree.constant(np.zeros(len(bias)))], len(model.columns))
    return TreeModel(
        model.kind, model.columns, model.classes, trees, scoring, library=library, terms=tuple(terms)
    )
