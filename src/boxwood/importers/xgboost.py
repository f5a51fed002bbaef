"""XGBoost: its wrappers, its Booster, and the JSON and UBJSON documents that they save."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers import ubjson
from boxwood.importers.hints import Hints
from boxwood.importers.xgboost_categories import category_routes, read_columns
from boxwood.model.floats import FLOAT32_RANGE, cut_after_float32_cast
from boxwood.model.model import InputHabits, Library
from boxwood.model.scoring import Argmax, Cut, Link, Scoring
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, Tree, Trees, split_columns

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


def import_wrapper(wrapper: Any, hints: Hints) -> TreeModel:
    kind = type(wrapper).__name__
    if callable(wrapper.objective):
        raise ModelError(f"this {kind} has a custom objective, which is not supported")
    model = import_document(_document_of(wrapper.get_booster()), as_wrapper=True)
    if (model.classes is None) != kind.endswith("Regressor"):
        raise ModelError(f"an {kind} with the objective {wrapper.objective} is not supported")
    if wrapper.objective == "multi:softprob" and len(model.scoring.base) == 2:
        raise ModelError("multi:softprob with two classes predicts a matrix, not labels; use binary:logistic")
    if wrapper.missing is not None and not np.isnan(wrapper.missing):
        if any(column.categories is not None for column in model.columns):
            raise ModelError(f"missing={wrapper.missing} together with categorical columns is not supported")
        below, top = (
            float(cut_after_float32_cast(np.float32(wrapper.missing), strict=s)) for s in (True, False)
        )
        model = replace(
            model, trees=model.trees.with_gap_at(below, top, np.flatnonzero(model.trees.column != LEAF))
        )
    library = Library(wrapper.predict, partial(wrapper.predict, output_margin=True))
    return replace(model, kind=kind, library=library)


def import_booster(booster: Any, hints: Hints) -> TreeModel:
    document = _document_of(booster)
    model = import_document(document, as_wrapper=False)
    objective = document["learner"]["objective"]["name"]
    library = Library(partial(_booster_labels, booster, objective), partial(_predict, booster, margin=True))
    columns = tuple(replace(column, limits=FLOAT32_RANGE) for column in model.columns)
    return replace(model, kind="XGBoost Booster", columns=columns, library=library)


def import_document(document: Any, *, as_wrapper: bool | None = None) -> TreeModel:
    """A saved model. By default it predicts as the kind of object that saved it."""
    learner = document["learner"]
    booster, parameters = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] not in ("gbtree", "dart"):
        raise ModelError(f"the XGBoost booster {booster['name']} is not supported")
    if int(parameters.get("num_target", 1)) != 1:
        raise ModelError("this XGBoost model has several targets; fit one model for each")
    if as_wrapper is None:
        as_wrapper = "scikit_learn" in learner["attributes"]
    n_outputs = max(1, int(parameters["num_class"]))
    base_score = np.array(parameters["base_score"].strip("[]").split(","), dtype=np.float64)
    scoring = read_scoring(learner["objective"]["name"], base_score, n_outputs)

    stored = booster.get("gbtree", booster)["model"]
    n_trees = int(stored["gbtree_model_param"]["num_trees"])
    if as_wrapper and "best_iteration" in learner["attributes"]:
        a_round = n_outputs * int(stored["gbtree_model_param"].get("num_parallel_tree", 1))
        n_trees = int(
            stored.get("iteration_indptr", range(0, n_trees + 1, a_round))[
                int(learner["attributes"]["best_iteration"]) + 1
            ]
        )
    columns = read_columns(document, stored)
    dart_weights = booster.get("weight_drop", stored.get("weight_drop", ()))
    members = []
    for index in range(n_trees):
        tree = read_tree(stored["trees"][index], int(stored["tree_info"][index]))
        value = tree.value
        if (
            booster["name"] == "dart" and as_wrapper
        ):  # predicts each tree with the base, and takes it off again
            value = (scoring.base[tree.output] + value) - scoring.base[tree.output]
        if len(dart_weights):
            value = value * np.float32(dart_weights[index])
        members.append(replace(tree, value=value, routes=category_routes(stored["trees"][index], columns)))
    return TreeModel(
        kind="XGBoost model",
        columns=columns,
        classes=None if scoring.rule is None else np.arange(max(2, n_outputs)),
        trees=Trees.join(members, len(columns)),
        scoring=scoring,
        habits=InputHabits(absent_is_missing=True, reads_category_codes=True),
    )


def read_tree(tree: Any, output: int) -> Tree:
    left, right, features = (
        np.asarray(tree[key], dtype=np.int64) for key in ("left_children", "right_children", "split_indices")
    )
    conditions = np.asarray(tree["split_conditions"], dtype=np.float32)
    if any(len(part) != len(left) for part in (right, features, conditions, tree["default_left"])):
        raise ModelError("a tree is damaged: its arrays differ in length")
    value, is_leaf = conditions[:, None], left == -1
    if (width := int(tree.get("tree_param", {}).get("size_leaf_vector", 1))) > 1:
        if "leaf_weights" not in tree:
            raise ModelError(
                "vector leaves from this XGBoost release are not supported; load and save it with 3.2"
            )
        value = np.asarray(tree["leaf_weights"], dtype=np.float32).reshape(-1, width)[
            np.where(is_leaf, right, 0)
        ]
    is_numeric = np.asarray(tree.get("split_type", 0)) == 0
    # Nothing is below -inf, which `<=` can say only with the sides swapped.
    swap = (conditions == -np.inf) & is_numeric
    return Tree(
        column=split_columns(is_leaf, features),
        threshold=np.where(swap | ~is_numeric, np.inf, cut_after_float32_cast(conditions, strict=True)),
        left=np.where(swap, right, left),
        right=np.where(swap, left, right),
        missing_left=np.asarray(tree["default_left"], dtype=bool) != swap,
        value=value,
        output=output,
    )


def read_scoring(objective: str, base_score: Floats, n_outputs: int) -> Scoring:
    if objective not in _OBJECTIVES:
        raise ModelError(f"the XGBoost objective {objective} is not supported")
    base = base_score.astype(np.float32)
    if objective == "binary:logistic":
        probability = np.clip(base, np.float32(1e-6), 1 - np.float32(1e-6))
        base = np.array([-math.log(odds) for odds in 1 / probability - 1], dtype=np.float32)
    return Scoring(np.broadcast_to(base, n_outputs).copy(), *_OBJECTIVES[objective])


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
