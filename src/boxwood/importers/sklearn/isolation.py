"""IsolationForest: the lengths of a row's paths add up, and a short total marks an outlier."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble._iforest import _average_path_length
from sklearn.utils import check_array

from boxwood.arrays import Floats, Ints
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.sklearn.trees import plain_members, read_columns, read_tree
from boxwood.model.floats import last_true
from boxwood.model.model import InputHabits, Library
from boxwood.model.scoring import Cut, Link, Scoring
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble

_POWER_ULPS = 16
_NOTE = "The raw score is the relative path length, which rises with score_samples = -2 ** -score."


def import_isolation_forest(forest: Any, hints: Hints) -> TreeModel:
    usual_total = len(forest.estimators_) * float(_average_path_length([forest._max_samples])[0])
    if not usual_total:
        raise ModelError("this IsolationForest gives all rows one score; fit it with max_samples above 1")
    if not -1 <= (offset := float(forest.offset_)) < 0:
        raise ModelError(
            f"this IsolationForest's offset_ of {offset} is no score; it must be from -1 to below 0"
        )
    columns, members = read_columns(forest, limits=(-np.inf, np.inf)), []
    for member, features, lengths in _members(forest):
        tree = read_tree(member, columns, lengths[:, None])
        members.append(replace(tree, column=np.where(tree.column == LEAF, LEAF, features[tree.column])))

    # With `contamination`, training rows may lie on the cut itself, so it is found to the last bit.
    cut = float(last_true(lambda scores: _decision(scores, offset) < 0, 1)[0])
    # A power need not be monotone in its last bits, so the forest itself decides what comes this near.
    doubt = _POWER_ULPS * float(np.finfo(np.float64).eps) * (1 + abs(cut)) * usual_total
    return TreeModel(
        "IsolationForest",
        columns,
        np.array([-1, 1]),
        FlatEnsemble.join(members, len(columns)),
        Scoring(np.zeros(1), Link(divisor=usual_total), Cut(cut), doubt=doubt),
        library=Library(forest.predict, partial(_scores, forest, usual_total, offset)),
        habits=InputHabits(sparse_rows_need_no_gaps=True),
        notes=(_NOTE,),
    )


def _members(forest: Any) -> list[tuple[Any, Ints, Floats]]:
    """Return each tree, the columns that it reads, and the length of the path that ends at each node."""
    # A tree that reads all the columns gets them in their own order, whatever was drawn for it.
    reads_all, in_order = forest._max_features == forest.n_features_in_, np.arange(forest.n_features_in_)
    parts = forest.estimators_features_, forest._decision_path_lengths, forest._average_path_length_per_tree
    return [
        (member, in_order if reads_all else features, depths + remainders - 1.0)
        for member, features, depths, remainders in zip(plain_members(forest), *parts, strict=True)
    ]


def _decision(scores: Floats, offset: float) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(-(2**-scores) - offset)


def _scores(forest: Any, usual_total: float, offset: float, rows: Any) -> Floats:
    """The forest shows only a power of the score, so its trees are asked, and must bear that power out."""
    with np.errstate(over="ignore"):
        decision = forest.decision_function(rows)
        rows = check_array(rows, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
    total = np.zeros(rows.shape[0])
    for member, features, lengths in _members(forest):
        total += lengths[member.apply(rows[:, features], check_input=False)]
    scores = total / usual_total
    return np.where(np.abs(_decision(scores, offset) - decision) <= 1e-15, scores, np.nan)
