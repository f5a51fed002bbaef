"""A stored LightGBM model, read as its `predict()` reads it."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array
from boxwood.errors import DtypesNeededError, ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.lightgbm.stored import (
    CATEGORICAL,
    DEFAULT_LEFT,
    NAN_IS_MISSING,
    NAN_IS_ZERO,
    ZERO_IS_MISSING,
    StoredModel,
    StoredTree,
)
from boxwood.importers.limits import within_limit
from boxwood.importers.outputs import Output, pick_output
from boxwood.importers.rounds import Rounds
from boxwood.model.columns import Column
from boxwood.model.model import InputHabits
from boxwood.model.scoring import Argmax, Cut, Link, Scoring, exp
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, Route, SourceTree, split_columns

_ZERO = float(np.float32(1e-35))
"""LightGBM reads anything of this magnitude or less as 0."""
_UNLINKED = (
    *("regression", "regression_l1", "huber", "fair", "quantile", "mape"),
    *("lambdarank", "rank_xendcg", "custom"),
)
_LARGEST_OVA_SCORE = 24.0


def import_stored(stored: StoredModel, hints: Hints) -> TreeModel:
    per_round = within_limit(stored.trees_per_round, "classes")
    if len(stored.trees) % per_round or per_round != stored.n_classes:
        raise ModelError(
            f"the LightGBM model is damaged: its {len(stored.trees)} trees do not fit its classes"
        )
    columns, codes = _read_columns(stored, _splits_by_column(stored.trees), hints)
    rounds, output = Rounds(len(stored.trees) // per_round).used(hints.rounds), output_of(stored, hints)
    used, n_outputs = stored.trees[: rounds * per_round], per_round
    if output.index is not None:
        used, n_outputs = used[output.index :: per_round], 1
    read = [_read_tree(tree, index % n_outputs, codes) for index, tree in enumerate(used)]
    trees = FlatEnsemble.join([tree for tree, _ in read], len(columns))
    zero_is_missing = [root + nodes for root, (_, nodes) in zip(trees.roots, read, strict=True)]
    trees = trees.with_gap_at(np.nextafter(-_ZERO, -1), _ZERO, np.concatenate(zero_is_missing))
    scoring = _read_scoring(stored, trees, n_outputs)
    classes = None if scoring.rule is None else np.arange(max(2, n_outputs))
    habits = InputHabits(reads_category_codes=True, casts_integer_arrays_to_float32=True)
    stated = (*hints.stated("rounds"), *output.stated)
    return TreeModel(stored.kind, columns, classes, trees, scoring, habits=habits, stated=stated)


def output_of(stored: StoredModel, hints: Hints) -> Output:
    """Under any objective but a multiclass one, `num_class` counts outputs that stand apart."""
    count = 1 if stored.objective.startswith("multiclass") else stored.trees_per_round
    return pick_output(count, stored.kind, hints)


def _read_scoring(stored: StoredModel, trees: FlatEnsemble, n_outputs: int) -> Scoring:
    objective, *words = stored.objective.split()
    settings = dict(word.partition(":")[::2] for word in words)
    rounds = len(trees.roots) // n_outputs if stored.averages else 1
    steepness, base = float(settings.get("sigmoid", 1)), np.zeros(n_outputs)
    sigmoid = Link(rounds, squash="sigmoid", steepness=steepness)
    if objective in ("binary", "cross_entropy", "xentropy"):
        return Scoring(base, sigmoid, Cut(0.5, on="probability"))
    if objective == "multiclass":
        return Scoring(base, Link(rounds, squash="softmax"), Argmax("probability", band=2.0**-49))
    if objective == "multiclassova":
        # Sigmoids saturate, so scores that are far apart may have one probability.
        extremes = (end.reduceat(trees.values[:, 0], trees.first_leaf) for end in (np.maximum, np.minimum))
        highest, lowest = (steepness / rounds * np.bincount(trees.outputs, leaves) for leaves in extremes)
        top = np.sort(highest)[-2:][0]
        if top > _LARGEST_OVA_SCORE or lowest.max() < -700:
            raise ModelError(
                "this multiclassova model's probabilities may saturate; use objective='multiclass'"
            )
        return Scoring(base, sigmoid, Argmax("probability", band=2.0**-48 * (1 + np.exp(top)) / steepness))
    if objective in _UNLINKED:
        return Scoring(base, Link(rounds, inverse=_signed_square if "sqrt" in settings else None), None)
    if objective in ("poisson", "gamma", "tweedie"):
        return Scoring(base, Link(rounds, inverse=exp), None)
    raise ModelError(f"the LightGBM objective {stored.objective} is not supported")


def _signed_square(scores: Array) -> Array:
    return np.asarray(scores * np.abs(scores))


@dataclass
class _Splits:
    """What the trees test in one column."""

    by_category: bool = False
    by_number: bool = False
    knows_gaps: bool = False
    codes: set[int] = field(default_factory=set)


def _splits_by_column(trees: list[StoredTree]) -> defaultdict[int, _Splits]:
    found: defaultdict[int, _Splits] = defaultdict(_Splits)
    for tree in trees:
        feature, kind = tree.feature, tree.decision_type
        for index, decision in set(zip(feature.tolist(), kind.tolist(), strict=True)):
            found[index].by_category |= bool(decision & CATEGORICAL)
            found[index].by_number |= not decision & CATEGORICAL
            found[index].knows_gaps |= decision >> 2 & 3 == NAN_IS_MISSING
        for node, codes in tree.codes_sent_left.items():
            found[int(feature[node])].codes.update(codes.tolist())
    return found


def _read_columns(
    stored: StoredModel, splits: defaultdict[int, _Splits], hints: Hints
) -> tuple[tuple[Column, ...], dict[int, Array]]:
    """The columns, and LightGBM's code for each category of the categorical ones."""
    count = within_limit(stored.n_columns, "columns")
    names: list[Any] = stored.names
    infos = stored.infos
    if len(names) != count or len(infos) != count:
        raise ModelError(f"the LightGBM model is damaged: its header does not describe its {count} columns")
    if names == [f"Column_{index}" for index in range(count)]:
        names = [None] * count
    # The header describes only the latest training data. Trees from `init_model` or `refit` saw other data.
    seen = {index: split.codes for index, split in splits.items() if split.by_category and 0 <= index < count}
    for index, info in enumerate(infos):
        if info != "none" and not info.startswith("["):
            seen[index] = seen.get(index, set()) | {code for code in map(int, info.split(":")) if code >= 0}
    if any(seen.values()):
        within_limit(sum(map(len, seen.values())), "category codes")

    columns, codes = [Column(name) for name in names], {}
    levels = _pandas_categories(stored, names, seen, hints)
    marks_gaps = _marks_gaps(stored)
    for index in sorted({*seen, *levels}):
        # Rare categories also set the missing type. No split lists them, and a gap then acts as they do.
        lists_all = splits[index].by_number or len(splits[index].codes) == len(levels.get(index, ()))
        column = Column(names[index], gap_is_category=(splits[index].knows_gaps and lists_all) or None)
        column = replace(column, may_know_gaps=not (marks_gaps or column.gap_is_category))
        if index in levels:
            codes[index] = np.arange(len(levels[index]))
            columns[index] = replace(column, categories=tuple(levels[index]), passed_as="pandas category")
        elif splits[index].by_number:  # each unseen code would act in its own way
            raise ModelError(
                f"LightGBM trees that split the codes in column {names[index] or index!r} as numbers are not "
                "supported; use one categorical_feature in all stages of training"
            )
        else:
            known = tuple(sorted(seen[index]))
            codes[index] = np.array(known, dtype=np.int64)
            columns[index] = replace(column, categories=known, passed_as="codes", stores_categories=False)
    return tuple(columns), codes


def _marks_gaps(stored: StoredModel) -> bool:
    """With `zero_as_missing` or `use_missing=False`, gaps among categories leave no trace in the trees."""
    if stored.marks_gaps is not None:
        return stored.marks_gaps
    # Without the settings, only a split on a number that has learned where NaN goes shows the default.
    kinds = (tree.decision_type[tree.decision_type & CATEGORICAL == 0] for tree in stored.trees)
    return any((kind >> 2 & 3 == NAN_IS_MISSING).any() for kind in kinds)


def _pandas_categories(
    stored: StoredModel, names: list[Any], seen: dict[int, set[int]], hints: Hints
) -> dict[int, list[Any]]:
    """By column. The file lists them in order, without saying whose they are."""
    levels, infos = stored.pandas_categories, stored.infos
    if not levels:
        return {}
    named = _category_columns(names, hints)
    if not named and stored.declared_categorical is not None:
        named = sorted({*seen, *stored.declared_categorical})
        others = [info for index, info in enumerate(infos) if index not in named]
        pairs = zip(named, levels, strict=False)
        if any(_may_be_anothers(known, max(seen.get(i, ()), default=-1), others) for i, known in pairs):
            named = []
    if len(named) != len(levels):
        raise DtypesNeededError(
            "this LightGBM model does not store which columns had pandas categories (ordered ones, perhaps); "
            "pass like= a DataFrame with the dtypes of its training table, or --like a Parquet file of it"
        )
    return dict(zip(named, levels, strict=True))


def _may_be_anothers(known: list[Any], highest_code: int, others: list[str]) -> bool:
    """Whether a declared column may have held plain codes, while one of the others had this list."""
    if highest_code >= len(known):
        return True
    if known == list(range(len(known))):  # its names are its codes, whoever has it
        return False
    tops = [int(found[1]) for info in others if (found := re.fullmatch(r"\[\d+:(\d+)\]", info))]
    if pd.to_numeric(pd.Series(known, dtype=object), errors="coerce").notna().any():
        return "none" in others or any(top < len(known) for top in tops)
    # Words in the wrong column stop the reading of any table or domain, so the better fit is enough.
    return 0 <= highest_code < len(known) - 1 and len(known) - 1 in tops


def _category_columns(names: list[Any], hints: Hints) -> list[int]:
    found = (hints.columns(name, index) for index, name in enumerate(names))
    return [i for i, seen in enumerate(found) if any(isinstance(c.dtype, pd.CategoricalDtype) for c in seen)]


def _read_tree(stored: StoredTree, output: int, codes: dict[int, Array]) -> tuple[SourceTree, Array]:
    """The tree, with its leaves after its splits, and the splits that read zero as missing."""
    feature, kind, threshold, leaves = stored.feature, stored.decision_type, stored.threshold, stored.leaves
    n_splits, missing_type = len(feature), kind >> 2 & 3
    left, right = (np.where(child < 0, n_splits + ~child, child) for child in (stored.left, stored.right))
    missing_left = np.where(missing_type == NAN_IS_ZERO, threshold >= 0, kind & DEFAULT_LEFT > 0)
    sent_left, routes = stored.codes_sent_left, []
    is_coded = np.isin(feature, list(codes))
    for node in np.flatnonzero(is_coded):
        known = codes[feature[node]]
        if kind[node] & CATEGORICAL:
            sides = [False, *np.isin(known, sent_left[int(node)]), False]
        else:  # ordered categories are split by their codes, and unseen ones are gaps
            is_gap = (known == 0) & (missing_type[node] == ZERO_IS_MISSING)
            gap = missing_left[node]
            sides = [gap, *np.where(is_gap, gap, known <= threshold[node]), gap]
        routes.append((node, Route.of_codes(feature[node], np.array(sides, dtype=bool))))

    beside_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    cut = np.where(np.abs(threshold) > _ZERO, threshold, beside_zero)
    column, at_leaves = split_columns(np.zeros(n_splits, dtype=bool), feature), (0, len(leaves))
    tree = SourceTree(
        column=np.pad(column, at_leaves, constant_values=LEAF),
        threshold=np.pad(cut, at_leaves),
        left=np.pad(left, at_leaves),
        right=np.pad(right, at_leaves),
        missing_left=np.pad(missing_left, at_leaves),
        value=np.pad(leaves, (n_splits, 0))[:, None],
        output=output,
        routes=routes,
    )
    return tree, np.flatnonzero((missing_type == ZERO_IS_MISSING) & ~is_coded)
