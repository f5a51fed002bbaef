"""From a public call's arguments to a model, its boxes and its labels."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwood.arrays import Ints
from boxwood.errors import InputError, ModelError
from boxwood.importers import load_model
from boxwood.model.columns import Column
from boxwood.model.model import InputHabits, Model
from boxwood.query.boxes import Boxes, boxes_around_rows, boxes_between
from boxwood.query.containers import unpack
from boxwood.query.names import Names, is_per_column
from boxwood.query.perturbation import Perturbation, column_radii
from boxwood.query.tables import Table, read_labels, read_table

Columns = Iterable[Hashable] | None


@dataclass(frozen=True, eq=False)
class Question:
    model: Model
    boxes: Boxes
    labels: Ints | None
    """Class indices. None asks about the model's own prediction at each anchor."""

    def take(self, rows: Ints) -> "Question":
        return Question(self.model, self.boxes.take(rows), None if self.labels is None else self.labels[rows])


def read_rows(model: Any, data: Any, labels: Any) -> tuple[Model, Table, Ints | None]:
    loaded = load_model(model, like=data)
    label_column = labels if isinstance(labels, str | int) else None
    if loaded.habits.takes_more_columns:
        loaded = loaded.widened(math.prod(unpack(data, loaded.habits).shape[1:]) - (label_column is not None))
    table = read_table(data, loaded.columns, loaded.habits, label=label_column)
    return loaded, table, _class_indices(loaded, table, labels)


def question_around(
    model: Any,
    X: Any,
    y: Any,
    epsilon: Any,
    *,
    scale: Any = None,
    reference: Any = None,
    clip: Any = None,
    direction: Mapping[Hashable, str] | None = None,
    fixed: Columns = None,
    free: Columns = None,
    integer: Columns = None,
) -> Question:
    loaded, table, labels = read_rows(model, X, y)
    radius = column_radii(table, epsilon, scale, reference, fixed)
    perturbation = Perturbation.resolve(table, radius, clip=clip, direction=direction, fixed=fixed)
    return Question(loaded, boxes_around_rows(table, perturbation, free, integer), labels)


def question_between(
    model: Any, lower: Any, upper: Any, labels: Any, free: Columns, integer: Columns, anchors: Any = None
) -> Question:
    loaded, low, indices = read_rows(model, lower, labels)
    label_column = labels if isinstance(labels, str | int) else None
    high = read_table(upper, loaded.columns, loaded.habits, label=label_column, unseen=low.unseen)
    inside = (
        None if anchors is None else read_table(anchors, loaded.columns, loaded.habits, unseen=high.unseen)
    )
    return Question(loaded, boxes_between(low, high, free, integer, inside), indices)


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


def boxes_around(
    X: Any,
    *,
    epsilon: Any,
    clip: Any = None,
    scale: Any = None,
    reference: Any = None,
    direction: Mapping[Hashable, str] | None = None,
    fixed: Columns = None,
) -> tuple[Any, Any]:
    """The lower and upper bounds of the box around each row, computed in float64 and shaped like `X`.

    The options are `verify`'s. Columns that are not numeric are copied. With no model to say which
    numeric columns are features, name a label, an id or a column of codes in `fixed`.
    """
    container = unpack(X, InputHabits())
    if container.frame is None:
        columns = [Column()] * container.array.shape[1]
    else:
        dtypes = container.frame.dtypes
        columns = [Column(str(name), ignored=dtype.kind not in "iuf") for name, dtype in dtypes.items()]
    if not columns:
        raise InputError("the table has no columns")
    table = read_table(X, columns, InputHabits())
    radius = column_radii(table, epsilon, scale, reference, fixed)
    table.names.refuse((radius > 0) & ~table.movable & is_per_column(epsilon), "it is not numeric")
    perturbation = Perturbation.resolve(table, radius, clip=clip, direction=direction, fixed=fixed)
    block = boxes_around_rows(table, perturbation, None, None).block(np.arange(len(table)))
    everywhere = np.ones(len(table), dtype=bool)
    if container.frame is None:
        return table.restore(block.lower, everywhere), table.restore(block.upper, everywhere)
    moving = np.flatnonzero(perturbation.down + perturbation.up > 0).tolist()
    lower, upper = ({index: bound[:, index] for index in moving} for bound in (block.lower, block.upper))
    return container.rebuild(lower, everywhere), container.rebuild(upper, everywhere)
