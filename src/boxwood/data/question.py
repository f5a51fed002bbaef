"""From a public call's arguments to a model, its boxes and its labels."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boxwood.arrays import Ints
from boxwood.data.as_given import check_reading
from boxwood.data.boxes import Boxes, boxes_around_rows, boxes_between, whole_columns
from boxwood.data.containers import unpack
from boxwood.data.free import Allowed, allowed_values, read_free
from boxwood.data.moves import Columns, checked
from boxwood.data.names import Names
from boxwood.data.perturbation import Perturbation
from boxwood.data.tables import Table, read_labels, read_table
from boxwood.errors import InputError, ModelError
from boxwood.importers import model_for_table
from boxwood.importers.hints import ListedCategories
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel


@dataclass(frozen=True, eq=False)
class Question:
    model: Model
    boxes: Boxes
    labels: Ints | None
    """Class indices. None asks about the model's own prediction at each anchor."""

    def take(self, rows: Ints) -> "Question":
        return Question(self.model, self.boxes.take(rows), None if self.labels is None else self.labels[rows])

    def within(self, radius: float) -> "Question":
        """The same rows, in boxes that are this many times as wide."""
        boxes = self.boxes
        assert boxes.perturbation is not None
        scaled = boxes_around_rows(boxes.table, boxes.perturbation.times(radius), boxes.allowed, boxes.whole)
        return replace(self, boxes=scaled)


def read_rows(model: Any, data: Any, labels: Any) -> tuple[Model, Table, Ints | None]:
    loaded = model_for_table(model, data)
    if loaded.habits.takes_more_columns:
        width = math.prod(unpack(data, loaded.habits).shape[1:])
        loaded = loaded.widened(width - (_label_column(labels) is not None))
    table = _read_table(loaded, data, labels)
    return loaded, table, _class_indices(loaded, table, labels)


def read_free_rows(
    model: Any, data: Any, labels: Any, free: Any
) -> tuple[Model, Table, Ints | None, Allowed]:
    """The model comes back with a code for each value that `free` allows."""
    loaded, table, indices = read_rows(model, data, labels)
    asked, coded = read_free(table, free), loaded
    listed = {index: values for index, values in asked.items() if values}
    if listed and loaded.habits.depends_on_table and loaded.with_table:
        coded = loaded.with_table(ListedCategories(listed))
    blank_booleans = [
        index for index in asked if not table.categorical[index] and np.isnan(table.values[:, index]).any()
    ]
    if blank_booleans and isinstance(coded, TreeModel):
        coded = coded.with_boolean_categories(blank_booleans)
    table, allowed = allowed_values(table if coded is loaded else _read_table(coded, data, labels), asked)
    return coded, table, indices, allowed


def question_around(model: Any, X: Any, y: Any, epsilon: Any, moves: Mapping[str, Any]) -> Question:
    """An `epsilon` of None gives the boxes of radius 1 in the units of `scale`."""
    given = checked(moves)
    loaded, table, labels, allowed = read_free_rows(model, X, y, given.get("free"))
    perturbation = Perturbation.resolve(table, loaded.habits, allowed, epsilon, given)
    whole = whole_columns(table, allowed, given.get("integer"))
    return Question(loaded, boxes_around_rows(table, perturbation, allowed, whole), labels)


def question_between(
    model: Any, lower: Any, upper: Any, labels: Any, free: Any, integer: Columns, unperturbed: Any = None
) -> Question:
    loaded, low, indices, allowed = read_free_rows(model, lower, labels, free)
    high = _read_table(loaded, upper, labels, low.unseen)
    rows = None if unperturbed is None else _read_table(loaded, unperturbed, labels, high.unseen)
    return Question(
        loaded, boxes_between(low, high, allowed, whole_columns(low, allowed, integer), rows), indices
    )


def _read_table(model: Model, data: Any, labels: Any, unseen: Unseen | None = None) -> Table:
    label = _label_column(labels)
    table = read_table(
        data, model.columns, model.habits, label=label, unseen=unseen, used=model.used_columns()
    )
    check_reading(model, table, label)
    return table


def _label_column(labels: Any) -> Hashable | None:
    return labels if isinstance(labels, str | int) else None


def require_classifier(model: Model) -> np.ndarray:
    if model.classes is None:
        raise ModelError(f"this {model.kind} is a regressor, so it has no label to keep; use score_ranges")
    return model.classes


def _class_indices(model: Model, table: Table, labels: Any) -> Ints | None:
    if labels is None:
        return None
    if isinstance(labels, str | int):
        frame = table.container.frame
        if frame is None:
            raise InputError(f"the labels name the column {labels!r}, but the rows are not a DataFrame")
        labels = frame.iloc[:, Names(list(frame.columns)).index(labels, "the label option")]
    return read_labels(labels, require_classifier(model), len(table))


def required(epsilon: Any) -> Any:
    if epsilon is None:
        raise InputError("epsilon must be a number, one number a column, or a mapping by name")
    return epsilon
