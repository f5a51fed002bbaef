"""scikit-learn's boosted models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from boxwood.arrays import Floats, Ints
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.sklearn.trees import bits_set, category_route, plain_members, read_columns, read_tree
from boxwood.model.columns import Column
from boxwood.model.model import Library
from boxwood.model.scoring import Argmax, Cut, Link, Scoring, exp
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import FlatEnsemble, SourceTree, split_columns

_LOG_LINKS = ("poisson", "gamma")


def import_gradient_boosting(estimator: Any, hints: Hints) -> TreeModel:
    init = estimator.init_
    is_dummy = type(init) in (DummyClassifier, DummyRegressor)
    if init != "zero" and not (is_dummy and init.strategy != "stratified"):
        raise ModelError(
            f"this {type(estimator).__name__} starts from init={init!r}, which is not a constant"
        )
    columns = read_columns(estimator)
    if any(column.categories is not None for column in columns):
        raise ModelError("native categories in GradientBoosting are not supported")
    members = [
        read_tree(member, columns, estimator.learning_rate * member.tree_.value[:, 0], output)
        for stage in estimator.estimators_
        for output, member in enumerate(stage)
    ]
    base = estimator._raw_predict_init(np.zeros((1, len(columns)), dtype=np.float32))[0]
    link = Link(squash="sigmoid", steepness=2.0 if estimator.loss == "exponential" else 1.0)
    return _boosted(estimator, columns, members, base, link, Cut(inclusive=True))


def import_hist(estimator: Any, hints: Hints) -> TreeModel:
    if estimator.loss not in ("log_loss", "squared_error", "absolute_error", "quantile", *_LOG_LINKS):
        raise ModelError(f"HistGradientBoosting with loss={estimator.loss!r} is not supported")
    columns = read_columns(estimator, limits=(-np.inf, np.inf))
    categorical_first = np.argsort([column.categories is None for column in columns], kind="stable")
    members = [
        _read_predictor(predictor, columns, categorical_first, output)
        for stage in estimator._predictors
        for output, predictor in enumerate(stage)
    ]
    base = np.ravel(estimator._baseline_prediction)
    model = _boosted(estimator, columns, members, base, Link(squash="sigmoid"), Cut())
    if estimator.loss not in _LOG_LINKS:
        return model
    library = Library(estimator.predict, estimator._raw_predict)
    return replace(model, scoring=Scoring(base, Link(inverse=exp), None), library=library)


def import_ada_boost(estimator: Any, hints: Hints) -> TreeModel:
    n_classes, weights = estimator.n_classes_, estimator.estimator_weights_
    if n_classes < 2:
        raise ModelError("this AdaBoostClassifier has only one class")
    columns, members = read_columns(estimator), []
    for member, weight in zip(plain_members(estimator), weights, strict=False):
        vote = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        value = np.where(vote[:, None] == estimator.classes_, weight, -1 / (n_classes - 1) * weight)
        # With two classes the sums are opposite, and the score is their difference.
        members.append(read_tree(member, columns, value[:, 1:] if n_classes == 2 else value))
    if n_classes == 2:
        scoring = Scoring(np.zeros(1), Link(weights.sum(), scale=2.0, squash="sigmoid"), Cut())
    else:
        link = Link(weights.sum(), squash="softmax", steepness=1 / (n_classes - 1))
        scoring = Scoring(np.zeros(n_classes), link, Argmax())
    library = Library(estimator.predict, estimator.decision_function)
    trees = FlatEnsemble.join(members, len(columns))
    return TreeModel(type(estimator).__name__, columns, estimator.classes_, trees, scoring, library=library)


def _boosted(
    estimator: Any, columns: tuple[Column, ...], members: list[SourceTree], base: Floats, link: Link, cut: Cut
) -> TreeModel:
    """`link` and `cut` are for two classes."""
    kind, trees = type(estimator).__name__, FlatEnsemble.join(members, len(columns))
    if not is_classifier(estimator):
        library = Library(estimator.predict, estimator.predict)
        return TreeModel(kind, columns, None, trees, Scoring(base, Link(), None), library=library)
    if len(estimator.classes_) < 2:
        raise ModelError(f"this {kind} has only one class")
    scoring = Scoring(base, link, cut) if len(base) == 1 else Scoring(base, Link(squash="softmax"), Argmax())
    library = Library(estimator.predict, estimator.decision_function)
    return TreeModel(kind, columns, estimator.classes_, trees, scoring, library=library)


def _read_predictor(
    predictor: Any, columns: Sequence[Column], column_of_feature: Ints, output: int
) -> SourceTree:
    nodes = predictor.nodes
    is_leaf, column = nodes["is_leaf"] > 0, column_of_feature[nodes["feature_idx"]]
    routes = []
    for node in np.flatnonzero((nodes["is_categorical"] > 0) & ~is_leaf):
        bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        left = bits_set(bitset, len(columns[column[node]].categories or ()))
        routes.append((node, category_route(column[node], left, nodes["missing_go_to_left"][node])))
    return SourceTree(
        column=split_columns(is_leaf, column),
        threshold=nodes["num_threshold"],
        left=nodes["left"].astype(np.int64),
        right=nodes["right"].astype(np.int64),
        missing_left=nodes["missing_go_to_left"],
        value=nodes["value"][:, None],
        output=output,
        routes=routes,
    )
