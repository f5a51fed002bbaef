"""scikit-learn's boosted models."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from boxwood.errors import ModelError
from boxwood.importers.sklearn_trees import read_columns, read_tree
from boxwood.model.model import Library, Model
from boxwood.model.scoring import Argmax, Cut, Link, Scoring
from boxwood.model.trees import Trees


def import_gradient_boosting(estimator: Any, like: Any) -> Model:
    kind, init = type(estimator).__name__, estimator.init_
    is_dummy = type(init) in (DummyClassifier, DummyRegressor)
    if init != "zero" and not (is_dummy and init.strategy != "stratified"):
        raise ModelError(f"this {kind} starts from init={init!r}, which is not a constant")
    columns = read_columns(estimator)
    members = [
        read_tree(member, estimator.learning_rate * member.tree_.value[:, 0], output)
        for stage in estimator.estimators_
        for output, member in enumerate(stage)
    ]
    trees = Trees.join(members, len(columns))
    base = estimator._raw_predict_init(np.zeros((1, len(columns)), dtype=np.float32))[0]
    if not is_classifier(estimator):
        library = Library(estimator.predict, estimator.predict)
        return Model(kind, columns, None, trees, Scoring(base, Link(), None), library)
    if len(base) == 1:
        link = Link(squash="sigmoid", steepness=2.0 if estimator.loss == "exponential" else 1.0)
        scoring = Scoring(base, link, Cut(inclusive=True))
    else:
        scoring = Scoring(base, Link(squash="softmax"), Argmax())
    library = Library(estimator.predict, estimator.decision_function)
    return Model(kind, columns, estimator.classes_, trees, scoring, library)
