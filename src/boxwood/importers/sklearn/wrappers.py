"""Estimators that pass their rows to another one: searches, and classifiers with their own threshold."""

from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.objects import import_object
from boxwood.model.model import Model
from boxwood.model.scoring import Cut
from boxwood.model.tree_model import TreeModel


def import_cv(search: Any, hints: Hints) -> Model:
    if not hasattr(search, "best_estimator_"):
        raise ModelError(f"this {type(search).__name__} kept no model; fit it with refit=True")
    return import_object(search.best_estimator_, hints)


def import_frozen(frozen: Any, hints: Hints) -> Model:
    return import_object(frozen.estimator, hints)


def import_threshold_classifier(wrapper: Any, hints: Hints) -> TreeModel:
    estimator = getattr(wrapper, "estimator_", wrapper.estimator)
    model = import_object(estimator, hints)
    kind = f"{type(wrapper).__name__} of {model.kind}"
    if not isinstance(model, TreeModel):
        raise ModelError(f"a {kind} is not supported: only tree models take a threshold")
    scoring = model.scoring
    if model.classes is None or len(model.classes) != 2 or model.library is None:
        raise ModelError(f"a {kind} needs exactly two classes")
    on_probability = wrapper.response_method == "predict_proba" or (
        wrapper.response_method == "auto" and hasattr(estimator, "predict_proba")
    )
    is_vote = len(scoring.base) == 2 and scoring.link.squash == "none"
    if not (scoring.link.squash == "sigmoid" and len(scoring.base) == 1) and not (is_vote and on_probability):
        raise ModelError(f"a {kind} is supported only for forests and for logistic objectives")
    if not on_probability and "LGBM" in model.kind and scoring.link.divisor != 1:
        raise ModelError(f"a {kind} on the decision_function of boosting_type='rf' is not supported")

    if hasattr(wrapper, "best_threshold_"):
        threshold, positive_label = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        default, positive_label = 0.5 if on_probability else 0.0, wrapper.pos_label
        threshold = default if wrapper.threshold == "auto" else wrapper.threshold
    if not isinstance(threshold, np.generic):  # NumPy rounds a Python float to the scores' precision
        threshold = scoring.base.dtype.type(threshold)
    if positive_label is not None and positive_label not in model.classes.tolist():
        raise ModelError(f"pos_label={positive_label!r} is not one of the model's classes")
    positive = 1 if positive_label is None else model.classes.tolist().index(positive_label)
    rule = Cut(
        float(threshold),
        inclusive=True,
        on="probability" if on_probability else "score",
        output=positive if is_vote else 0,
        positive=positive,
        complement=positive == 0 and not is_vote,
    )
    library = replace(model.library, predict=wrapper.predict)
    return replace(model, kind=kind, scoring=replace(scoring, rule=rule), library=library)
