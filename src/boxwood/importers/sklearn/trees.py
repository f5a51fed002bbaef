"""Reads scikit-learn's `Tree` structure, for every estimator that is made of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from sklearn.utils import get_tags

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.errors import ModelError
from boxwood.model.columns import Column, numeric_columns
from boxwood.model.floats import FLOAT32_RANGE, cut_after_float32_cast
from boxwood.model.trees import Route, SourceTree, split_columns

_TREES = (DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor)
_BITSET_SPLIT, _HASHED_SPLIT = 1, 2


def read_tree(member: Any, columns: Sequence[Column], value: Floats, output: int = 0) -> SourceTree:
    """A fitted decision tree, with `value` in place of its own leaves."""
    tree = member.tree_
    return SourceTree(
        column=split_columns(tree.children_left == -1, tree.feature),
        threshold=cut_after_float32_cast(tree.threshold),
        left=tree.children_left,
        right=tree.children_right,
        missing_left=tree.missing_go_to_left,
        value=value,
        output=output,
        routes=list(_category_routes(tree, columns)) if hasattr(tree, "split_kind") else (),
    )


def plain_members(ensemble: Any) -> list[Any]:
    """The members of an ensemble that could be made of anything."""
    # imbalanced-learn puts a sampler before each.
    members = [
        m[-1] if type(m).__module__ == "imblearn.pipeline" and _only_samples(m) else m
        for m in ensemble.estimators_
    ]
    for member in members:
        if type(member) not in _TREES:
            raise ModelError(
                f"{type(ensemble).__name__} is supported over scikit-learn trees, "
                f"not over {type(member).__name__}"
            )
        if np.any(getattr(member, "is_categorical_", None)):
            raise ModelError(f"native categories inside {type(ensemble).__name__} are not supported")
    return members


def _only_samples(pipeline: Any) -> bool:
    return all(hasattr(step, "fit_resample") for _, step in pipeline.steps[:-1])


def read_columns(estimator: Any, *, limits: tuple[float, float] = FLOAT32_RANGE) -> tuple[Column, ...]:
    names = getattr(estimator, "feature_names_in_", None)
    accepts_missing = get_tags(estimator).input_tags.allow_nan
    count = estimator.n_features_in_
    columns = list(numeric_columns(count, names, accepts_missing=accepts_missing, limits=limits))
    if np.any(getattr(estimator, "is_categorical_", None)):
        steps = (step for _, step, _ in estimator._preprocessor.transformers_)
        encoder = next(step for step in steps if hasattr(step, "categories_"))
        for index, known in zip(np.flatnonzero(estimator.is_categorical_), encoder.categories_, strict=True):
            columns[index] = replace(
                columns[index],
                categories=without_nan(known),
                accepts_unseen=accepts_missing,
                none_is_a_value=True,
                gap_is_category=len(without_nan(known)) < len(known),
            )
    return tuple(columns)


def without_nan(categories: Array) -> tuple[Any, ...]:
    return tuple(value for value in categories.tolist() if value == value)


def bits_set(bitset: Ints, count: int) -> Bools:
    """The first `count` bits of 32-bit words, which may hold fewer."""
    return np.unpackbits(np.asarray(bitset, dtype="<u4").view(np.uint8), count=count, bitorder="little") > 0


def category_route(column: int, known_left: Bools, missing_left: bool) -> Route:
    """scikit-learn sends an unseen category the way of a gap."""
    return Route.of_codes(column, np.concatenate([[missing_left], known_left, [missing_left]]).astype(bool))


def _category_routes(tree: Any, columns: Sequence[Column]) -> Iterator[tuple[int, Route]]:
    kinds, features, missing_left = tree.split_kind, tree.feature, tree.missing_go_to_left
    for node in np.flatnonzero((kinds != 0) & (tree.children_left != -1)):
        count, bitset = len(columns[features[node]].categories or ()), tree._left_cat_bitset[node]
        if kinds[node] not in (_BITSET_SPLIT, _HASHED_SPLIT):
            raise ModelError(f"scikit-learn's split kind {kinds[node]} is not supported")
        left = bits_set(bitset, count) if kinds[node] == _BITSET_SPLIT else _hashed_bits(bitset[0], count)
        yield int(node), category_route(features[node], left, missing_left[node])


def _hashed_bits(seed: int, count: int) -> Bools:
    """Extra trees split categories by the low bit of the lowbias32 hash."""
    mixed = np.uint32(seed) ^ np.arange(count, dtype=np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        mixed = (mixed ^ (mixed >> shift)) * np.uint32(factor)
    return np.asarray(mixed & 1 > 0)
