"""XGBoost: its wrappers, its Booster, and the JSON and UBJSON documents that they save."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers import ubjson
from boxwood.model.columns import numeric_columns
from boxwood.model.floats import FLOAT32_MAX, cut_after_float32_cast
from boxwood.model.model import InputHabits, Library, Model
from boxwood.model.scoring import Argmax, Cut, Link, Scoring
from boxwood.model.trees import LEAF, Tree, Trees

_OBJECTIVES: dict[str, tuple[Link, Argmax | Cut | None]] = {
    "binary:logistic": (Link(squash="sigmoid"), Cut(0.5, on="probability")),
    "binary:logitraw": (Link(), Cut(0.5)),
    "binary:hinge": (Link(), Cut(0.0)),
    "multi:softprob": (Link(squash="softmax"), Argmax("probability", band=2.0**-21)),
    "multi:softmax": (Link(squash="softmax"), Argmax()),
    "reg:squarederror": (Link(), None),
    "reg:absoluteerror": (Link(), None),
    "reg:pseudohubererror": (Link(), None),
}


def import_wrapper(wrapper: Any, like: Any) -> Model:
    kind = type(wrapper).__name__
    if callable(wrapper.objective):
        raise ModelError(f"this {kind} has a custom objective, which is not supported")
    if wrapper.missing is not None and not np.isnan(wrapper.missing):
        raise ModelError(f"missing={wrapper.missing} is not supported")
    model = import_document(_document_of(wrapper.get_booster()), as_wrapper=True)
    if (model.classes is None) != kind.endswith("Regressor"):
        raise ModelError(f"an {kind} with the objective {wrapper.objective} is not supported")
    if wrapper.objective == "multi:softprob" and len(model.scoring.base) == 2:
        raise ModelError("multi:softprob with two classes predicts a matrix, not labels; use binary:logistic")
    library = Library(wrapper.predict, partial(wrapper.predict, output_margin=True))
    return replace(model, kind=kind, library=library)


def import_booster(booster: Any, like: Any) -> Model:
    document = _document_of(booster)
    model = import_document(document, as_wrapper=False)
    objective = document["learner"]["objective"]["name"]
    library = Library(partial(_booster_labels, booster, objective), partial(_predict, booster, margin=True))
    columns = tuple(replace(column, largest=FLOAT32_MAX) for column in model.columns)
    return replace(model, kind="XGBoost Booster", columns=columns, library=library)


def import_document(document: Any, *, as_wrapper: bool | None = None) -> Model:
    """A saved model. By default it predicts as the kind of object that saved it."""
    if not isinstance(document, dict) or "learner" not in document:
        raise ModelError("this JSON is not a saved XGBoost model; write one with save_model()")
    learner = document["learner"]
    booster, parameters = learner["gradient_booster"], learner["learner_model_param"]
    objective = learner["objective"]["name"]
    if objective not in _OBJECTIVES:
        raise ModelError(f"the XGBoost objective {objective} is not supported")
    if booster["name"] != "gbtree" or "weight_drop" in booster["model"]:
        raise ModelError(f"the XGBoost booster {booster['name']} is not supported")
    if int(parameters.get("num_target", 1)) != 1:
        raise ModelError("this XGBoost model has several targets; fit one model for each")
    if as_wrapper is None:
        as_wrapper = "scikit_learn" in learner["attributes"]

    stored = booster["model"]
    n_trees = len(stored["trees"])
    if as_wrapper and "best_iteration" in learner["attributes"]:
        n_trees = int(stored["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1])
    columns = numeric_columns(int(parameters["num_feature"]), learner.get("feature_names") or None)
    members = [_read_tree(stored["trees"][i], int(stored["tree_info"][i])) for i in range(n_trees)]

    n_outputs = max(1, int(parameters["num_class"]))
    link, rule = _OBJECTIVES[objective]
    base = _base_margin(parameters["base_score"], objective, n_outputs)
    return Model(
        kind="XGBoost model",
        columns=columns,
        classes=None if rule is None else np.arange(max(2, n_outputs)),
        trees=Trees.join(members, len(columns)),
        scoring=Scoring(base, link, rule),
        habits=InputHabits(absent_is_missing=True, reads_category_codes=True),
    )


def _read_tree(tree: Any, output: int) -> Tree:
    if np.any(tree.get("split_type", 0)):
        raise ModelError("XGBoost categorical splits are not supported")
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise ModelError("XGBoost vector leaves are not supported")
    left = np.asarray(tree["left_children"], dtype=np.int64)
    conditions = np.asarray(tree["split_conditions"], dtype=np.float32)
    features = np.asarray(tree["split_indices"], dtype=np.int64)
    right = np.asarray(tree["right_children"], dtype=np.int64)
    # Nothing is below -inf, which `<=` can say only with the sides swapped.
    swap = conditions == -np.inf
    return Tree(
        column=np.where(left == -1, LEAF, np.where(features < 0, -2, features)),
        threshold=np.where(swap, np.inf, cut_after_float32_cast(conditions, strict=True)),
        left=np.where(swap, right, left),
        right=np.where(swap, left, right),
        missing_left=np.asarray(tree["default_left"], dtype=bool) != swap,
        value=conditions[:, None],
        output=output,
    )


def _base_margin(base_score: str, objective: str, n_outputs: int) -> Floats:
    base = np.array(base_score.strip("[]").split(","), dtype=np.float64).astype(np.float32)
    if objective == "binary:logistic":
        probability = np.clip(base, np.float32(1e-6), 1 - np.float32(1e-6))
        base = np.array([-math.log(odds) for odds in 1 / probability - 1], dtype=np.float32)
    return np.broadcast_to(base, n_outputs).copy()


def _document_of(booster: Any) -> Any:
    return ubjson.loads(bytes(booster.save_raw("ubj")))


def _predict(booster: Any, rows: Any, *, margin: bool = False) -> Any:
    import xgboost

    return booster.predict(xgboost.DMatrix(rows, enable_categorical=True), output_margin=margin)


def _booster_labels(booster: Any, objective: str, rows: Any) -> Any:
    """A Booster returns no labels, so its output is read as the wrapper reads it."""
    output = _predict(booster, rows)
    if objective == "multi:softmax":
        return output
    return output.argmax(axis=1) if output.ndim == 2 else output > 0.5
