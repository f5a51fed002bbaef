"""Estimators that pass their rows to another one: searches, thresholds and transformed targets."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy import special

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.objects import import_object
from boxwood.importers.sklearn.transformers import NUMERIC
from boxwood.importers.thresholds import with_threshold
from boxwood.model.decision import Decision
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.tree_model import TreeModel
from boxwood.quiet import quietly

_EXPONENTIALS = (np.exp, np.exp2, np.expm1, special.exp10, special.expm1)
_RISING = (*_EXPONENTIALS, np.sinh, np.arcsinh, np.cbrt, np.tanh, special.expit)


def import_cv(search: Any, hints: Hints) -> Model:
    if not hasattr(search, "best_estimator_"):
        raise ModelError(f"this {type(search).__name__} kept no model; fit it with refit=True")
    return import_object(search.best_estimator_, hints)


def import_frozen(frozen: Any, hints: Hints) -> Model:
    return import_object(frozen.estimator, hints)


def import_threshold_classifier(wrapper: Any, hints: Hints) -> Model:
    estimator = getattr(wrapper, "estimator_", wrapper.estimator)
    model = import_object(estimator, hints)
    method = wrapper.response_method
    if method == "auto":
        method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    if hasattr(wrapper, "best_threshold_"):
        threshold, positive_label = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        default, positive_label = 0.5 if method == "predict_proba" else 0.0, wrapper.pos_label
        threshold = default if wrapper.threshold == "auto" else wrapper.threshold
    classes = [] if model.classes is None else model.classes.tolist()
    if positive_label is not None and positive_label not in classes:
        raise ModelError(f"pos_label={positive_label!r} is not one of the model's classes")
    positive = 1 if positive_label is None else classes.index(positive_label)
    cut = with_threshold(model, threshold, positive, on_probability=method == "predict_proba")
    assert model.library is not None
    library = replace(model.library, predict=wrapper.predict)
    if isinstance(model, TreeModel) and isinstance(model.scoring.rule, Decision):
        library = replace(library, scores=getattr(estimator, method))
    return replace(cut, kind=f"{type(wrapper).__name__} of {model.kind}", library=library)


def import_transformed_target(wrapper: Any, hints: Hints) -> Model:
    model, transformer = import_object(wrapper.regressor_, hints), wrapper.transformer_
    if model.classes is not None or transformer.n_features_in_ != 1:
        raise ModelError("a TransformedTargetRegressor is supported over a regressor of one target")
    kind, function = type(transformer).__name__, getattr(transformer, "inverse_func", None)
    if kind == "FunctionTransformer":
        rises = function is None or any(function is rising for rising in _RISING)
        rises |= function is np.square and _is_never_negative(model)
        rises &= not transformer.inv_kw_args
        kind = f"inverse_func={getattr(function, '__name__', function)}"
    else:
        rises = kind in NUMERIC and type(transformer).__module__.startswith("sklearn.")
    if not rises:
        raise ModelError(
            f"a TransformedTargetRegressor needs an inverse that is known to rise, which {kind} is not"
        )
    link = replace(model.link, inverse=partial(_untransformed, transformer, model.link.inverse))
    assert model.library is not None
    library = replace(model.library, predict=wrapper.predict)
    model = replace(model, kind=f"TransformedTargetRegressor of {model.kind}", library=library)
    if isinstance(model, TreeModel):
        return replace(model, scoring=replace(model.scoring, link=link))
    assert isinstance(model, NetworkModel)
    return replace(model, squash=link)


def _is_never_negative(model: Model) -> bool:
    if not isinstance(model, TreeModel) or model.terms:
        return False
    lowest = model.scoring.base + np.minimum.reduceat(model.trees.values, model.trees.first_leaf).sum()
    return bool(model.link.predictions(lowest[None]).item() >= 0)


def _untransformed(transformer: Any, inner: Any, scores: Floats) -> Floats:
    """Where a power has no inverse, it is on its way to an infinity."""
    values = (scores if inner is None else inner(scores)).reshape(-1, 1)
    if getattr(transformer, "inverse_func", None) is np.square:
        values = np.maximum(values, 0)  # the model never goes lower, and searches need a function that rises
    largest = np.finfo(values.dtype).max
    with quietly(), sklearn.config_context(assume_finite=True):
        finite = values.clip(-largest, largest)
        found = np.asarray(transformer.inverse_transform(finite)) if len(values) else values
        if np.isnan(found).any():
            middle = np.asarray(transformer.transform(np.ones((1, 1)))).item()
            found = np.where(np.isnan(found), np.where(values > middle, np.inf, -np.inf), found)
    return found.reshape(scores.shape)
