"""scikit-learn's single trees, forests and bagging: the mean of the members' leaves."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from boxwood.importers.hints import Hints
from boxwood.importers.outputs import pick_output
from boxwood.importers.sklearn.trees import plain_members, read_columns, read_tree
from boxwood.model.columns import Column
from boxwood.model.model import InputHabits, Library
from boxwood.model.scoring import Argmax, Link, Scoring
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, SourceTree


def import_forest(estimator: Any, hints: Hints) -> TreeModel:
    classifies = is_classifier(estimator)
    output = pick_output(estimator.n_outputs_, type(estimator).__name__, hints, classifies=classifies)
    index, classes = output.index or 0, estimator.classes_ if classifies else None
    if classes is not None and output.index is not None:
        classes = classes[index]
    # The leaves have room for the output with the most classes.
    width = 1 if classes is None else len(classes)
    columns = read_columns(estimator)
    members = getattr(estimator, "estimators_", [estimator])
    trees = [read_tree(member, columns, member.tree_.value[:, index, :width]) for member in members]
    return output.finish(replace(_mean_of(estimator, columns, trees), classes=classes))


def import_bagging(estimator: Any, hints: Hints) -> TreeModel:
    columns, trees = read_columns(estimator), []
    for member, features in zip(plain_members(estimator), estimator.estimators_features_, strict=True):
        value = member.tree_.value[:, 0]
        if is_classifier(estimator):  # a member's sample may lack some classes
            value = np.zeros((len(value), estimator.n_classes_))
            value[:, member.classes_.astype(int)] = member.tree_.value[:, 0]
        tree = read_tree(member, columns, value)
        trees.append(replace(tree, column=np.where(tree.column == LEAF, LEAF, features[tree.column])))
    return _mean_of(estimator, columns, trees)


def _mean_of(estimator: Any, columns: tuple[Column, ...], members: list[SourceTree]) -> TreeModel:
    trees, classifies = FlatEnsemble.join(members, len(columns)), is_classifier(estimator)
    scoring = Scoring(
        base=np.zeros(trees.values.shape[1]),
        link=Link(divisor=len(members)),
        rule=Argmax() if classifies else None,
        # Threads add their trees as they finish. Two numbers have only one sum.
        fixed_order=len(members) <= 2 or estimator.n_jobs in (None, 1),
    )
    library = Library(estimator.predict, estimator.predict_proba if classifies else estimator.predict)
    classes = estimator.classes_ if classifies else None
    kind, habits = type(estimator).__name__, InputHabits(sparse_rows_need_no_gaps=True)
    return TreeModel(kind, columns, classes, trees, scoring, library=library, habits=habits)
