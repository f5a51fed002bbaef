"""A pipeline's steps before trees: each split on a feature becomes tests on the column behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.importers.chains import Rewriting
from boxwood.importers.lookups import lookup_tree
from boxwood.importers.sklearn.derived import Read, derived_columns
from boxwood.importers.sklearn.features import Feature
from boxwood.importers.sklearn.tabulate import Lookup
from boxwood.model.columns import Column, union_of
from boxwood.model.linear_terms import LinearTerm
from boxwood.model.merge import end_to_end
from boxwood.model.steps import doubtful_inputs, indicating
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import FlatEnsemble, SourceTree

_NEGLIGIBLE = 2.0**-100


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
    of_terms = [Read(term.column) for term in inner.terms]
    distinct = list(dict.fromkeys([*reads, *of_terms]))
    sources, derived = derived_columns(transform, distinct, features, inner, len(columns))
    source_of = dict(zip(distinct, sources, strict=True))
    doubtful: list[list[Floats | None]] = [[] for _ in columns]
    for index, read in zip(rewriting.nodes, reads, strict=True):
        if (feature := source_of[read]).column >= len(columns):
            rewriting.rename(index, feature.column)
            continue
        target, column = inner.columns[read.position], columns[feature.column]
        if lookup := lookups.get(read.position):
            values = np.where(lookup.is_absent & read.absent_is_missing, target.gap, lookup.values)
            rewriting.look_up(index, feature.column, lookup.cuts, values)
            doubtful[feature.column].append(_doubtful_bins(feature, column))
            continue
        since = feature.steps_until_sparse
        loses_zeros = read.absent_is_missing and since is not None
        to_gaps = (*feature.steps[:since], indicating(0.0)) if loses_zeros else ()
        rewriting.follow(index, feature.column, feature.steps, column.limits, to_gaps)
        thresholds = rewriting.thresholds(index)
        doubtful[feature.column].append(doubtful_inputs(feature.steps, thresholds, target.doubtful))
    terms, tabulated = [], list[tuple[LinearTerm, Lookup]]()
    for term, read in zip(inner.terms, of_terms, strict=True):
        feature, lookup = source_of[read], lookups.get(read.position)
        term = replace(term, column=feature.column)
        if feature.column < len(columns) and lookup:
            tabulated.append((term, lookup))
            doubtful[feature.column].append(_doubtful_bins(feature, columns[feature.column]))
        else:
            terms.append(term.after(*feature.steps))
    columns = tuple(replace(c, doubtful=union_of(parts)) for c, parts in zip(columns, doubtful, strict=True))
    model = replace(
        inner,
        columns=columns,
        trees=rewriting.finish(),
        terms=tuple(terms),
        derived=derived,
        gap_if_absent=None,
    )
    return _with_a_tree_a_column(model, tabulated) if tabulated else model


def _doubtful_bins(feature: Feature, column: Column) -> Floats | None:
    if not feature.is_binned or column.categories is not None:
        return None
    return doubtful_inputs(feature.steps, np.array(feature.steps[-1].breaks), None)


def _with_a_tree_a_column(model: TreeModel, tabulated: Sequence[tuple[LinearTerm, Lookup]]) -> TreeModel:
    """All the terms of one column's bins or categories are one tree, with a leaf for each of those."""
    leaves: dict[int, Floats] = {}
    errors: dict[int, Floats] = {}
    marks: dict[int, Floats] = {}
    """For each level, a number that differs wherever its features do."""
    for place, (term, lookup) in enumerate(tabulated):
        features = term.chain(lookup.values)[:, None]
        features = np.where(np.isfinite(features), features, 0.0)  # the column does not accept such a level
        leaves[term.column] = leaves.get(term.column, 0.0) + features * term.weights
        errors[term.column] = errors.get(term.column, 0.0) + np.abs(features) * term.errors
        marks[term.column] = marks.get(term.column, 0.0) + features[:, 0] * np.log(place + 2 + np.pi)
    cuts = {term.column: lookup.cuts for term, lookup in tabulated}
    added = [tree for column in leaves for tree in _lookup_trees(column, cuts[column], leaves[column], model)]
    for column, weights in leaves.items():
        # Equal weights at other places of the dot product round differently. A tree of negligible leaves
        # keeps the searches from taking two such levels for the same.
        if len(np.unique(np.column_stack([weights, marks[column]]), axis=0)) > len(
            np.unique(weights, axis=0)
        ):
            ranks = np.unique(marks[column], return_inverse=True)[1]
            added += _lookup_trees(
                column, cuts[column], np.outer(ranks, np.full(model.n_outputs, _NEGLIGIBLE)), model
            )
    trees = end_to_end([model.trees, FlatEnsemble.join(added, len(model.columns))], [0, 0])
    doubt = model.scoring.doubt + sum(error.max(axis=0) for error in errors.values())
    return replace(model, trees=trees, scoring=replace(model.scoring, doubt=doubt))


def _lookup_trees(column: int, cuts: Floats, leaves: Floats, model: TreeModel) -> list[SourceTree]:
    """The last line of `leaves` is for a gap. A committee may need several trees as narrow as its own."""
    width, trees, leaves = model.trees.values.shape[1], list[SourceTree](), leaves.copy()
    has_gap = model.columns[column].categories is None and model.columns[column].accepts_missing
    while leaves.any() or not trees:
        start = min(int(leaves.any(axis=0).argmax()), model.n_outputs - width)
        trees.append(lookup_tree(column, cuts, leaves[:, start : start + width].copy(), has_gap, start))
        leaves[:, start : start + width] = 0
    return trees
