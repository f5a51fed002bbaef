"""interpret's Explainable Boosting Machines: one tree for each term's table of scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats, Ints
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.model.columns import Column, are_booleans
from boxwood.model.model import InputHabits, Library
from boxwood.model.scoring import Argmax, Cut, Link, Rule, Scoring, exp
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, SourceTree

_GAP_BIN, _UNSEEN_BIN = 0, -1
_Links = dict[str, tuple[Link, Rule | None]]
_CLASSIFIER_LINKS: _Links = {
    "logit": (Link(squash="sigmoid"), Cut()),
    "mlogit": (Link(squash="softmax"), Argmax()),
}
_REGRESSOR_LINKS: _Links = {"identity": (Link(), None), "log": (Link(inverse=exp), None)}


class _Axis(NamedTuple):
    """The intervals of a column, in order, and the bin of each along one axis of a term's scores."""

    column: int
    tops: Floats
    bins: Ints
    missing_left: bool


def import_ebm(ebm: Any, hints: Hints) -> TreeModel:
    kind = type(ebm).__name__
    classes = np.asarray(ebm.classes_) if kind.endswith("Classifier") else None
    if classes is not None and len(classes) < 2:
        raise ModelError(f"this {kind} has only one class")
    links = _REGRESSOR_LINKS if classes is None else _CLASSIFIER_LINKS
    if ebm.link_ not in links:
        raise ModelError(f"this {kind} has the link {ebm.link_!r}; only {' and '.join(links)} are supported")
    base = np.array(ebm.intercept_, dtype=np.float64, ndmin=1)
    columns = tuple(_read_column(ebm, index, name, hints) for index, name in enumerate(_names(ebm)))
    terms = [
        _read_term(ebm, features, np.asarray(scores), columns, len(base))
        for features, scores in zip(ebm.term_features_, ebm.term_scores_, strict=True)
    ]
    trees = FlatEnsemble.join(terms or [SourceTree.constant(np.zeros(len(base)))], len(columns))
    library = Library(ebm.predict, ebm._predict_score if classes is None else ebm.decision_function)
    habits = InputHabits(depends_on_table=any(_numbers(_labels(ebm, i)) for i in range(len(columns))))
    scoring = Scoring(base, *links[ebm.link_])
    return TreeModel(kind, columns, classes, trees, scoring, library=library, habits=habits)


def _names(ebm: Any) -> Sequence[str | None]:
    """For the columns of an array, interpret makes names up."""
    names = list(map(str, ebm.feature_names_in_))
    return [None] * len(names) if names == [f"feature_{index:04}" for index in range(len(names))] else names


def _labels(ebm: Any, index: int) -> list[str]:
    """The texts that a nominal or ordinal column knows, at any level of its bins."""
    if ebm.feature_types_in_[index] in ("continuous", "ignore"):
        return []
    return list(dict.fromkeys(str(label) for level in ebm.bins_[index] for label in level))


def _label_of(value: Any) -> str:
    """interpret looks a value up by its text, which is "1" for 1, 1.0 and True alike."""
    return value if isinstance(value, str) else str(np.float64(value) + 0.0).removesuffix(".0")


def _numbers(labels: list[str]) -> list[float]:
    """The numbers that have these labels, or none at all if some label is that of no number."""
    try:
        numbers = list(map(float, labels))
    except ValueError:
        return []
    # Further out, an integer and the float that equals it may have different labels.
    are_exact = all(abs(number) < 2**53 for number in numbers) and list(map(_label_of, numbers)) == labels
    return numbers if are_exact else []


def _read_column(ebm: Any, index: int, name: str | None, hints: Hints) -> Column:
    if not (labels := _labels(ebm, index)):
        is_excluded_text = ebm.feature_types_in_[index] != "continuous" and not ebm.bins_[index]
        return Column(name, ignored=is_excluded_text or ebm.feature_types_in_[index] == "ignore")
    categories = _categories(labels, _is_declared_nominal(ebm, index), hints.columns(name, index))
    if categories is None:
        return Column(name)
    return Column(
        name,
        tuple(categories),
        accepts_unseen=not are_booleans(categories),
        gap_is_category=_was_trained_on(ebm, index, _GAP_BIN),
        # A private model drops the names of its rare categories, and trains them as unseen ones.
        stores_categories=not _was_trained_on(ebm, index, _UNSEEN_BIN),
    )


def _categories(labels: list[str], is_declared: bool, given: list[pd.Series]) -> Sequence[Any] | None:
    """The labels as the user's tables spell them, or None if the column is a number to the user.

    interpret may make a column nominal unasked if it had only one or two numbers in training. Such a
    column stays a number, so that an epsilon or a range reaches the unseen values between.
    """
    kinds = {pd.api.types.infer_dtype(column.dropna().astype(object)) for column in given} - {"empty"}
    if not (numbers := _numbers(labels)) or "string" in kinds:
        return labels
    has_category_dtype = any(isinstance(column.dtype, pd.CategoricalDtype) for column in given)
    if not (is_declared or has_category_dtype or len(numbers) > 2):
        return None
    return [False, True] if kinds == {"boolean"} and set(numbers) <= {0, 1} else numbers


def _is_declared_nominal(ebm: Any, index: int) -> bool:
    """For a column that is not continuous. A merged model keeps no `feature_types`."""
    declared = getattr(ebm, "feature_types", None)
    if declared is None or len(declared) != len(ebm.bins_):
        return False
    # An integer is a count of distinct values, below which interpret chooses "nominal" itself.
    return not (isinstance(declared[index], int | np.integer | None) or str(declared[index]) == "auto")


def _was_trained_on(ebm: Any, index: int, bin_: int) -> bool:
    return any(
        np.take(weights, bin_, axis=list(features).index(index)).any()
        for features, weights in zip(ebm.term_features_, ebm.bin_weights_, strict=True)
        if index in features
    )


def _read_term(
    ebm: Any, features: Sequence[int], scores: Array, columns: Sequence[Column], n_outputs: int
) -> SourceTree:
    # A column has one level of bins for its own term, and may have coarser ones for pairs and beyond.
    axes = [_read_axis(i, columns[i], ebm.bins_[i][: len(features)][-1]) for i in features]
    table = scores[np.ix_(*(axis.bins for axis in axes))]
    return _tree_of(axes, table.reshape(*table.shape[: len(axes)], n_outputs))


def _read_axis(index: int, column: Column, level: Any) -> _Axis:
    if column.categories is not None:
        known = [level.get(_label_of(value), _UNSEEN_BIN) for value in column.categories]
        return _Axis(index, np.arange(column.n_codes) + 0.5, np.array([_GAP_BIN, *known, _UNSEEN_BIN]), True)
    if isinstance(level, dict):
        tops, _ = column.singling_out(np.array(list(map(float, level))))
        bins = [level.get(_label_of(top), _UNSEEN_BIN) for top in tops.tolist()]
    else:
        if not (np.isfinite(level).all() and (np.diff(level) > 0).all()):
            raise ModelError(f"the cuts of the column {column.name or index!r} must be finite and in order")
        tops = np.append(np.nextafter(level, -np.inf), np.inf)  # a cut belongs to the bin above it
        bins = list(range(1, len(tops) + 1))
    # Only a gap goes right at infinity, so it comes last.
    return _Axis(index, np.append(tops, np.inf), np.array([*bins, _GAP_BIN]), False)


def _tree_of(axes: Sequence[_Axis], table: Floats) -> SourceTree:
    """Balanced searches along one axis after another. Equal parts of the table share their nodes."""
    values, targets = np.unique(table.reshape(-1, table.shape[-1]), axis=0, return_inverse=True)
    blank = np.zeros(len(values), dtype=np.intp)
    parts, count = [(blank + LEAF, blank, blank, blank, blank)], len(values)
    for axis in reversed(axes):
        rows, row_of = np.unique(targets.reshape(-1, len(axis.bins)), axis=0, return_inverse=True)
        roots, threshold, left, right = _searches(rows, axis.tops, count)
        blank = np.zeros(len(left), dtype=np.intp)
        parts.append((blank + axis.column, threshold, left, right, blank + axis.missing_left))
        targets, count = roots[row_of], count + len(left)
    # The root has to be the first node, so a copy of it goes before all the others.
    order = np.append(targets, np.arange(count))
    column, threshold, left, right, missing_left = (
        np.concatenate(p)[order] for p in zip(*parts, strict=True)
    )
    value = np.pad(values, ((0, count - len(values)), (0, 0)))[order]
    return SourceTree(column, threshold, left + 1, right + 1, missing_left > 0, value)


def _searches(rows: Ints, tops: Floats, first_node: int) -> tuple[Ints, Floats, Ints, Ints]:
    """For each row of targets, the root of a search for its interval; then the splits of them all.

    Neighbours with the same target form one run, and there is one split between each two runs of a row.
    """
    ends_a_run = np.pad(rows[:, 1:] != rows[:, :-1], ((0, 0), (0, 1)), constant_values=True)
    row, interval = np.nonzero(ends_a_run)
    ends_a_row = interval == len(tops) - 1
    target, split_after = rows[row, interval], np.arange(len(row)) - row

    def node_for(first: Ints, last: Ints) -> Ints:
        return np.where(first == last, target[first], first_node + split_after[(first + last) // 2])

    last = np.flatnonzero(ends_a_row)
    first = np.append(0, last[:-1] + 1)
    roots, (left, right) = node_for(first, last), np.empty((2, len(row) - len(rows)), dtype=np.intp)
    while (is_open := first < last).any():
        first, last = first[is_open], last[is_open]
        middle = (first + last) // 2
        left[split_after[middle]] = node_for(first, middle)
        right[split_after[middle]] = node_for(middle + 1, last)
        first, last = np.append(first, middle + 1), np.append(middle, last)
    return roots, tops[interval[~ends_a_row]], left, right
