"""The options of monotonicity: whose score is meant, and the order of each column's values."""

from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats
from boxwood.data.domain import is_table
from boxwood.data.free import allowed_values
from boxwood.data.names import is_mapping
from boxwood.data.question import Question
from boxwood.errors import InputError
from boxwood.importers.pairs import require_trees
from boxwood.model.model import Model
from boxwood.model.score import Score, score_of
from boxwood.tasks.properties.reading import target_classes

Order = int | Floats
"""1 or -1 for a number; otherwise the encoded values, from the lowest score up."""


def named_columns(directions: Any) -> list[Any]:
    if not (is_mapping(directions) and len(directions)):
        raise InputError("directions must map columns to 'up' or 'down', or to their categories in order")
    return list(directions.keys())


def read_directions(
    question: Question, directions: Any, domain: Any, target: Any
) -> tuple[Score, dict[int, Order]]:
    model, table, orders = require_trees(question.model), question.boxes.table, {}
    is_named = table.names.mask(named_columns(directions), "directions")
    table.names.refuse(is_named & table.marked(question.boxes.choices.dummies), "a dummy cannot change alone")
    if len(targets := target_classes(model, target)) > 1:
        raise InputError("with more than two classes, say whose score is meant with `target`")
    for index, direction in table.names.items(directions, "directions").items():
        is_listed = is_table(domain) or (is_mapping(domain) and index in table.names.items(domain, "domain"))
        orders[index] = _read_order(question, index, direction, is_listed=is_listed)
    return score_of(model, targets[0]), orders


def thresholds_on(model: Model, column: int) -> Floats:
    ensemble = require_trees(model).ensemble()
    return ensemble.cell_top[slice(*ensemble.first_cell[column : column + 2])][:-1]


def cell_ends(model: Model, column: int) -> Floats:
    """The numbers on both sides of each threshold on a column."""
    tops, around_doubt = thresholds_on(model, column), model.columns[column].around_doubt
    return np.concatenate([around_doubt(tops)[0], around_doubt(np.nextafter(tops, np.inf))[1]])


def _read_order(question: Question, index: int, direction: Any, *, is_listed: bool) -> Order:
    table, where = question.boxes.table, f"column {question.boxes.table.names[index]!r}"
    is_list = pd.api.types.is_list_like(direction) and len(direction) > 1
    if not (is_list or (isinstance(direction, str) and direction in ("up", "down"))):
        raise InputError(
            f"{where}: its direction must be 'up', 'down' or a list of categories, not {direction!r}"
        )
    if not table.categorical[index]:
        if is_list:
            raise InputError(f"{where}: the model takes it as a number, so its direction is 'up' or 'down'")
        return 1 if direction == "up" else -1
    allowed = question.boxes.choices.allowed.get(index, np.unique(table.values[:, index]))
    if is_list:
        codes = [allowed_values(table, {index: [value]})[1][index][0] for value in direction]
        if outside := [value for value, code in zip(direction, codes, strict=True) if code not in allowed]:
            raise InputError(f"{where}: {outside[0]!r} is not in the domain")
        return np.array(codes, dtype=np.float64)
    # A domain's own categories are in the order, seen or not. "Any other category" has no place in it.
    last = np.inf if is_listed else len(table.columns[index].categories or ())
    known = allowed[(allowed > 0) & (allowed <= last)]
    values, dtype = (
        table.values_of(np.full(len(known), index), known.astype(float)),
        table.container.column(table.places[index] or 0).dtype,
    )
    if getattr(dtype, "ordered", False):
        ranks = dtype.categories.get_indexer(values)
    elif all(isinstance(value, int | float) for value in values):
        ranks = np.argsort(np.argsort(values))
    else:
        raise InputError(
            f"{where}: its categories have no order; give them as a list, from the lowest score up"
        )
    return np.asarray(
        known[ranks >= 0][np.argsort(ranks[ranks >= 0])][:: 1 if direction == "up" else -1], np.float64
    )
