"""A pipeline's steps before trees: each split on a feature becomes tests on the column behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.importers.chains import Rewriting
from boxwood.importers.sklearn.derived import Read, derived_columns
from boxwood.importers.sklearn.features import Feature
from boxwood.importers.sklearn.tabulate import Lookup
from boxwood.model.columns import Column, union_of
from boxwood.model.steps import doubtful_inputs, indicating
from boxwood.model.tree_model import TreeModel


def trees_on_columns(
    inner: TreeModel,
    transform: Any,
    columns: Sequence[Column],
    features: Sequence[Feature],
    lookups: Mapping[int, Lookup],
) -> TreeModel:
    """The model on the pipeline's input columns."""
    trees = inner.trees
    if any(feature.steps_until_sparse is not None for feature in features):
        # The trees to which an absent entry is a gap get a copy of each feature to themselves.
        copied = trees.splits_in(inner.trees_that_read_absent_as_gap())
        trees = replace(trees, column=trees.column + inner.width * copied)
    rewriting = Rewriting(trees)
    reads = [Read(index % inner.width, index >= inner.width) for index in rewriting.nodes]
    sources, derived = derived_columns(transform, reads, features, inner, len(columns))
    doubtful: list[list[Floats | None]] = [[] for _ in columns]
    for index, read, feature in zip(rewriting.nodes, reads, sources, strict=True):
        if feature.column >= len(columns):
            rewriting.rename(index, feature.column)
            continue
        target, column = inner.columns[read.position], columns[feature.column]
        if lookup := lookups.get(read.position):
            values = np.where(lookup.is_absent & read.absent_is_missing, target.gap, lookup.values)
            rewriting.look_up(index, feature.column, lookup.cuts, values)
            if feature.is_binned and column.categories is None:
                breaks = np.array(feature.steps[-1].breaks)
                doubtful[feature.column].append(doubtful_inputs(feature.steps, breaks, None))
            continue
        since = feature.steps_until_sparse
        loses_zeros = read.absent_is_missing and since is not None
        to_gaps = (*feature.steps[:since], indicating(0.0)) if loses_zeros else ()
        rewriting.follow(index, feature.column, feature.steps, column.limits, to_gaps)
        thresholds = rewriting.thresholds(index)
        doubtful[feature.column].append(doubtful_inputs(feature.steps, thresholds, target.doubtful))
    columns = tuple(replace(c, doubtful=union_of(parts)) for c, parts in zip(columns, doubtful, strict=True))
    return replace(inner, columns=columns, trees=rewriting.finish(), derived=derived, gap_if_absent=None)
