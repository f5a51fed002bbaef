"""Reads scikit-learn's `Tree` structure, for every estimator that is made of them."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.model.columns import Column, numeric_columns
from boxwood.model.floats import FLOAT32_MAX, cut_after_float32_cast
from boxwood.model.trees import LEAF, Tree


def read_tree(member: Any, value: Floats, output: int = 0) -> Tree:
    """A fitted decision tree, with `value` in place of its own leaves."""
    tree = member.tree_
    return Tree(
        column=np.where(tree.children_left == -1, LEAF, np.where(tree.feature < 0, -2, tree.feature)),
        threshold=cut_after_float32_cast(tree.threshold),
        left=tree.children_left,
        right=tree.children_right,
        missing_left=tree.missing_go_to_left,
        value=value,
        output=output,
    )


def read_columns(estimator: Any) -> tuple[Column, ...]:
    if np.any(getattr(estimator, "is_categorical_", None)):
        raise ModelError("native categories (categorical_features) are not supported")
    return numeric_columns(
        estimator.n_features_in_,
        getattr(estimator, "feature_names_in_", None),
        accepts_missing=get_tags(estimator).input_tags.allow_nan,
        largest=FLOAT32_MAX,
    )
