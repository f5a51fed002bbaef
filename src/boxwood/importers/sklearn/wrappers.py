"""Estimators that pass their rows to another one: searches, and classifiers with their own threshold."""

from dataclasses import replace
from typing import Any

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.objects import import_object
from boxwood.importers.thresholds import with_threshold
from boxwood.model.decision import Decision
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel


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
