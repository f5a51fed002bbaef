"""Boxwood's own estimators: robust trees and forests, and a TrepanClassifier as a tree whose paths merge."""

from typing import Any

import numpy as np

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.model.columns import Column, numeric_columns
from boxwood.model.model import Library
from boxwood.model.rules import Condition, Node
from boxwood.model.scoring import Argmax, Link, Scoring
from boxwood.model.steps import FINITE
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, Route, SourceTree


def import_robust(estimator: Any, hints: Hints) -> TreeModel:
    names, classes = getattr(estimator, "feature_names_in_", None), estimator.classes_
    columns = numeric_columns(estimator.n_features_in_, names, limits=FINITE)
    members = [_robust_tree(nodes, values, len(classes)) for nodes, values in estimator.trees_]
    trees = FlatEnsemble.join(members, len(columns))
    scoring = Scoring(np.zeros(len(classes)), Link(divisor=len(members)), Argmax())
    library = Library(estimator.predict, estimator.predict_proba)
    return TreeModel(type(estimator).__name__, columns, classes, trees, scoring, library=library)


def _robust_tree(nodes: Any, values: Any, n_classes: int) -> SourceTree:
    column, left = nodes["column"], nodes["left"]
    is_out_of_order = (column != LEAF) & (left <= np.arange(len(nodes)))
    if is_out_of_order.any() or values.shape != (len(nodes), n_classes):
        raise ModelError("a tree is damaged: its nodes are out of order, or its leaves lack a class")
    return SourceTree(column, nodes["threshold"], left, left + 1, nodes["missing_left"] != 0, values)


def import_trepan(surrogate: Any, hints: Hints) -> TreeModel:
    columns, classes = surrogate.columns_, surrogate.classes_
    trees = FlatEnsemble.join([_lowered(surrogate.tree_, columns)], len(columns))
    scoring = Scoring(np.zeros(len(classes)), Link(), Argmax())
    library = Library(surrogate.predict, surrogate.predict_proba)
    return TreeModel(type(surrogate).__name__, columns, classes, trees, scoring, library=library)


def _lowered(root: Node, columns: tuple[Column, ...]) -> SourceTree:
    """An m-of-n test becomes one split for each state: so many conditions tried, and so many met."""
    states = [(root, 0, 0)]
    place_of = {states[0]: 0}

    def place(node: Node, tried: int, met: int) -> int:
        assert node.test is not None
        state = (node, tried, met)
        if met == node.test.needed:
            state = (node.children[0], 0, 0)
        elif met + len(node.test.conditions) - tried < node.test.needed:
            state = (node.children[1], 0, 0)
        if state not in place_of:
            place_of[state] = len(states)
            states.append(state)
        return place_of[state]

    splits, routes = [], []
    for index, (node, tried, met) in enumerate(states):
        if node.test is None:
            splits.append((LEAF, 0, 0))
        else:
            condition = node.test.conditions[tried]
            splits.append((condition.column, place(node, tried + 1, met + 1), place(node, tried + 1, met)))
            routes.append((index, _left_if_met(condition, columns[condition.column])))
    column, left, right = np.array(splits).T
    blank, shares = np.zeros(len(states)), np.array([node.shares for node, _, _ in states])
    return SourceTree(column, blank, left, right, blank, shares, routes=routes)


def _left_if_met(condition: Condition, column: Column) -> Route:
    if column.categories is None:
        is_below = condition.relation == "<="
        return Route(condition.column, np.array([condition.value]), np.array([is_below, not is_below]))
    is_it = np.arange(column.n_codes) == condition.value
    return Route.of_codes(condition.column, is_it if condition.relation == "is" else ~is_it)
