"""From a public call's arguments to a model, its boxes and its labels."""

import math
import numbers
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Bools, Floats, Ints
from boxwood.data.as_given import check_derived_alone, check_reading
from boxwood.data.boxes import Boxes, boxes_around_rows, boxes_between
from boxwood.data.choices import read_choices, read_groups
from boxwood.data.containers import unpack
from boxwood.data.free import Asked, blank_booleans, read_free
from boxwood.data.moves import SHAPING_A_BOX, Moves, checked
from boxwood.data.names import Names, split_shares
from boxwood.data.perturbation import ONE_UNIT, Perturbation
from boxwood.data.tables import Table, read_labels, read_table
from boxwood.errors import InputError, ModelError
from boxwood.importers import load_model, model_for_table
from boxwood.importers.hints import ListedCategories
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel

_NORMS = {"inf": np.inf, "0": 0.0, "1": 1.0, "2": 2.0}


class Metric(NamedTuple):
    norm: float
    units: Floats
    """What a distance of 1 is in each column; 0 where a change costs nothing."""
    is_share: Bools
    """Where that is a share of the row's own value."""
    tolerance: float = 0.0
    """For a network: the share of a distance to which it is pinned down."""


class Within(NamedTuple):
    """How far a regressor's prediction may move."""

    amount: float
    is_share: bool

    def around(self, predictions: Floats) -> Floats:
        return self.amount * (np.abs(predictions) if self.is_share else np.ones(np.shape(predictions)))

    def is_passed(self, before: Floats, after: Floats) -> Bools:
        return np.asarray(np.abs(after - before) > self.around(before))

    def __str__(self) -> str:
        return f"{100 * self.amount:g}%" if self.is_share else f"{self.amount:g}"


@dataclass(frozen=True, eq=False)
class Question:
    model: Model
    boxes: Boxes
    labels: Ints | None
    """Class indices. None asks about the model's own prediction at each anchor."""
    within: Within | None = None
    ball: Metric | None = None
    """If given, only the part of each box that lies within `boxes.radius` by this metric is asked about."""

    def take(self, rows: Ints) -> "Question":
        return replace(
            self, boxes=self.boxes.take(rows), labels=None if self.labels is None else self.labels[rows]
        )

    def metric(self, norm: float, tolerance: float = 0.0) -> Metric:
        """The one in which these boxes have radius 1."""
        moves = self.boxes.perturbation
        assert moves is not None
        return Metric(norm, moves.units, moves.is_share, tolerance)

    def at_radius(self, radius: float, norm: float = np.inf) -> "Question":
        """The same rows, and all that lies within this many times their boxes' radius."""
        boxes = self.boxes
        assert boxes.perturbation is not None
        moves = boxes.perturbation.times(np.inf if norm == 0 and radius else radius)
        ball = None if norm == np.inf else self.metric(norm)
        return replace(self, boxes=boxes_around_rows(boxes.table, moves, boxes.choices, radius), ball=ball)

    def with_within(self, within: Any) -> "Question":
        return replace(self, within=read_within(self.model, within))


def read_norm(model: Model, norm: Any) -> float:
    order = _NORMS.get(str(norm).lower().removeprefix("l").removesuffix(".0"))
    if order is None:
        raise InputError(f"norm must be 'inf', 0, 1 or 2, not {norm!r}")
    if order != np.inf and not isinstance(model, TreeModel):
        raise InputError("for a network, distances are found in the L-infinity norm only; use norm='inf'")
    return order


def read_within(model: Model, within: Any) -> Within | None:
    if within is None:
        require_classifier(model)
        return None
    if model.classes is not None:
        raise InputError(f"`within` is for a regressor, and this {model.kind} is a classifier")
    amount, is_share = split_shares(within)
    if isinstance(amount, bool) or not (isinstance(amount, numbers.Real) and 0 <= float(amount) < np.inf):
        raise InputError(f"within must be a number of zero or more, or a share such as '3%', not {within!r}")
    return Within(float(amount), bool(is_share))


def read_rows(
    model: Any, data: Any, labels: Any, most: int | None = None
) -> tuple[Model, Table, Ints | None]:
    """`most` limits the rows on which the model's own reading of the table is checked."""
    loaded = model_for_table(model, _without_labels(data, labels))
    if loaded.habits.takes_more_columns:
        width = math.prod(unpack(data, loaded.habits).shape[1:])
        loaded = loaded.widened(width - (_label_column(labels) is not None))
    table = _read_table(loaded, data, labels, most=most)
    return loaded, table, _class_indices(loaded, table, labels)


def read_free_rows(
    model: Any, data: Any, labels: Any, moves: Moves, most: int | None = None
) -> tuple[Model, Table, Ints | None, Asked]:
    """The model comes back with a code for each value that `free` or `may_fill` allows."""
    loaded, table, indices = read_rows(model, data, labels, most)
    dummies = [index for group in read_groups(table, moves.get("one_hot")) for index in group]
    asked, coded = read_free(table, moves.get("free"), dummies), loaded
    listed = {index: values or [] for index, values in asked.items() if table.categorical[index]}
    if listed and loaded.habits.depends_on_table and loaded.with_table:
        coded = loaded.with_table(ListedCategories(listed))
    if isinstance(coded, TreeModel) and (booleans := blank_booleans(table, asked)):
        coded = coded.with_boolean_categories(booleans)
    return coded, table if coded is loaded else _read_table(coded, data, labels, most=most), indices, asked


def question_around(
    model: Any, X: Any, y: Any, epsilon: Any, moves: Mapping[str, Any], norm: Any = "inf"
) -> Question:
    """`epsilon` is the radius. If it is one a column or a share, it is the unit, and the radius is 1."""
    given = checked(moves)
    loaded, table, labels, free = read_free_rows(model, X, y, given)
    (table, choices), order = read_choices(table, free, given), read_norm(loaded, norm)
    if epsilon is None and (order != np.inf or not choices.discrete):
        raise InputError("say what may change: give an `epsilon`, or name columns in `free` or the like")
    is_radius = isinstance(epsilon, numbers.Real)
    if order == 0 and not is_radius:
        raise InputError(
            "with norm=0, epsilon is the number of columns that may change; limit them with `clip`"
        )
    if order != np.inf and is_radius:
        if not epsilon >= 0:
            raise InputError(f"epsilon must be zero or more, not {epsilon}")
        unit = Perturbation.resolve(table, loaded.habits, choices, ONE_UNIT, given)
        rows = replace(boxes_around_rows(table, unit.times(0), choices), perturbation=unit)
        return Question(loaded, rows, labels).at_radius(float(epsilon), order)
    perturbation = Perturbation.resolve(
        table, loaded.habits, choices, 0.0 if epsilon is None else epsilon, given
    )
    radius = float(epsilon) if is_radius else np.inf if epsilon is None else 1.0
    question = Question(loaded, boxes_around_rows(table, perturbation, choices, radius), labels)
    return question if order == np.inf else question.at_radius(1.0, order)


def question_between(
    model: Any, lower: Any, upper: Any, labels: Any, moves: Mapping[str, Any], unperturbed: Any = None
) -> Question:
    given = checked(moves)
    if shaping := [name for name in (*SHAPING_A_BOX, "fixed", "cost") if moves.get(name) is not None]:
        raise InputError(
            f"the bounds are the whole box, so `{shaping[0]}` does not apply; give it to boxes_around"
        )
    if not isinstance(model, Model) or model.habits.depends_on_table:  # the bounds may differ in their values
        model = model_for_table(
            model_for_table(model, _without_labels(lower, labels)), _without_labels(upper, labels)
        )
    if unperturbed is not None:  # they say how the model is run, and may hold values that the bounds lack
        model = load_model(
            model_for_table(model, _without_labels(lower, labels)), like=_without_labels(unperturbed, labels)
        )
        if sparse.issparse(unperturbed) and model.habits.sparse_rows == "required":
            lower, upper = (sparse.csr_array(bounds) for bounds in (lower, upper))
        if any(column.is_float32 for column in model.columns):  # bounds are float64 all the same
            model = replace(model, habits=replace(model.habits, computes_in_input_precision=False))
    loaded, low, indices, free = read_free_rows(model, lower, labels, given)
    high = _read_table(loaded, upper, labels, low.unseen)
    rows = None if unperturbed is None else _read_table(loaded, unperturbed, labels, high.unseen)
    own, choices = read_choices(replace(low, unseen=high.unseen) if rows is None else rows, free, given)
    high = replace(high, unseen=own.unseen)
    return Question(loaded, boxes_between(low, high, choices, None if rows is None else own), indices)


def question_about(
    model: Any,
    lower: Any,
    upper: Any,
    labels: Any,
    epsilon: Any,
    moves: Mapping[str, Any],
    unperturbed: Any = None,
) -> Question:
    """For a call that takes either bounds, or rows in place of `lower`."""
    if upper is None and unperturbed is None:
        return question_around(model, lower, labels, epsilon, moves)
    if upper is None or epsilon is not None:
        raise InputError("give either rows and an `epsilon`, or `lower` and `upper` bounds")
    return question_between(model, lower, upper, labels, moves, unperturbed)


def _read_table(
    model: Model, data: Any, labels: Any, unseen: Unseen | None = None, most: int | None = None
) -> Table:
    label = _label_column(labels)
    table = read_table(
        data, model.columns, model.habits, label=label, unseen=unseen, used=model.used_columns()
    )
    if model.habits.computes_in_input_precision or not any(c.is_float32 for c in model.columns):
        check_reading(model, table, label, most)
    check_derived_alone(model, table, most)
    return table


def _without_labels(data: Any, labels: Any) -> Any:
    """For an importer, which may find its columns by position."""
    if isinstance(data, pd.DataFrame) and (label := _label_column(labels)) is not None:
        place = Names(list(data.columns)).find(label)
        return data.iloc[:, [other for other in range(data.shape[1]) if other != place]]
    return data


def _label_column(labels: Any) -> Hashable | None:
    return labels if isinstance(labels, str | int) else None


def require_classifier(model: Model) -> np.ndarray:
    if model.classes is None:
        raise ModelError(
            f"this {model.kind} is a regressor, with no label to keep; give `within`, or use score_ranges"
            + _if_a_logit(model)
        )
    return model.classes


def _if_a_logit(model: Model) -> str:
    return ". If its output is a logit, state threshold=0.5 (--threshold)" * (model.kind == "ONNX network")


def _class_indices(model: Model, table: Table, labels: Any) -> Ints | None:
    if labels is None:
        return None
    if model.classes is None:
        raise InputError(
            f"this {model.kind} is a regressor, whose own prediction must hold; leave out the labels"
            + _if_a_logit(model)
        )
    if isinstance(labels, str | int):
        frame = table.container.frame
        if frame is None:
            raise InputError(f"the labels name the column {labels!r}, but the rows are not a DataFrame")
        labels = frame.iloc[:, Names(list(frame.columns)).index(labels, "the label option")]
    return read_labels(labels, require_classifier(model), len(table))
