"""scikit-learn's single trees and forests: the mean of the members' leaves."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from boxwood.errors import ModelError
from boxwood.importers.sklearn_trees import read_columns, read_tree
from boxwood.model.model import Library, Model
from boxwood.model.scoring import Argmax, Link, Scoring
from boxwood.model.trees import Trees


def import_forest(estimator: Any, like: Any) -> Model:
    kind = type(estimator).__name__
    if estimator.n_outputs_ != 1:
        raise ModelError(f"this {kind} has several outputs; fit one model for each")
    members = getattr(estimator, "estimators_", [estimator])
    columns = read_columns(estimator)
    trees = Trees.join([read_tree(member, member.tree_.value[:, 0]) for member in members], len(columns))
    classifies = is_classifier(estimator)
    scoring = Scoring(
        base=np.zeros(trees.values.shape[1]),
        link=Link(divisor=len(members)),
        rule=Argmax() if classifies else None,
        # Threads add their trees as they finish. Two numbers have only one sum.
        fixed_order=len(members) <= 2 or estimator.n_jobs in (None, 1),
    )
    library = Library(estimator.predict, estimator.predict_proba if classifies else estimator.predict)
    return Model(kind, columns, estimator.classes_ if classifies else None, trees, scoring, library)
