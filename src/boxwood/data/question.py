"""From a public call's arguments to a model, its boxes and its labels."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Ints
from boxwood.data.as_given import check_reading
from boxwood.data.boxes import Boxes, boxes_around_rows, boxes_between, whole_columns
from boxwood.data.containers import unpack
from boxwood.data.free import Allowed, allowed_values, blank_booleans, read_free
from boxwood.data.moves import Columns, checked
from boxwood.data.names import Names
from boxwood.data.perturbation import Perturbation
from boxwood.data.tables import Table, read_labels, read_table
from boxwood.errors import InputError, ModelError
from boxwood.importers import load_model, model_for_table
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
    loaded = model_for_table(model, _without_labels(data, labels))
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
    listed = {index: values or [] for index, values in asked.items() if table.categorical[index]}
    if listed and loaded.habits.depends_on_table and loaded.with_table:
        coded = loaded.with_table(ListedCategories(listed))
    if booleans := blank_booleans(table, asked):
        if not isinstance(coded, TreeModel):
            raise InputError(
                f"column {table.names[booleans[0]]!r}: a {coded.kind} cannot free a boolean that has gaps"
            )
        coded = coded.with_boolean_categories(booleans)
    table, allowed = allowed_values(table if coded is loaded else _read_table(coded, data, labels), asked)
    return coded, table, indices, allowed


def question_around(model: Any, X: Any, y: Any, epsilon: Any, moves: Mapping[str, Any]) -> Question:
    given = checked(moves)
    loaded, table, labels, allowed = read_free_rows(model, X, y, given.get("free"))
    perturbation = Perturbation.resolve(table, loaded.habits, allowed, epsilon, given)
    whole = whole_columns(table, allowed, given.get("integer"))
    return Question(loaded, boxes_around_rows(table, perturbation, allowed, whole), labels)


def question_between(
    model: Any, lower: Any, upper: Any, labels: Any, free: Any, integer: Columns, unperturbed: Any = None
) -> Question:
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
        if any(column.dtype == np.float32 for column in model.columns):  # bounds are float64 all the same
            model = replace(model, habits=replace(model.habits, computes_in_input_precision=False))
    loaded, low, indices, allowed = read_free_rows(model, lower, labels, free)
    high = _read_table(loaded, upper, labels, low.unseen)
    rows = None if unperturbed is None else _read_table(loaded, unperturbed, labels, high.unseen)
    whole = whole_columns(low, allowed, integer)
    return Question(loaded, boxes_between(low, high, allowed, whole, rows), indices)


def _read_table(model: Model, data: Any, labels: Any, unseen: Unseen | None = None) -> Table:
    label = _label_column(labels)
    table = read_table(
        data, model.columns, model.habits, label=label, unseen=unseen, used=model.used_columns()
    )
    if model.habits.computes_in_input_precision or not any(c.dtype == np.float32 for c in model.columns):
        check_reading(model, table, label)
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
