"""The values of formulas on encoded rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from boxwood.arrays import Array, Bools, Floats
from boxwood.formulas.terms import Formula
from boxwood.model.columns import Column, Unseen


def derived_indices(columns: Sequence[Column]) -> list[int]:
    return [index for index, column in enumerate(columns) if column.formula]


def following(columns: Sequence[Column], changing: Iterable[int]) -> list[int]:
    """Return the derived columns that may change when these do."""
    sources = set(changing)
    return [
        i for i, column in enumerate(columns) if column.formula and sources & {*column.formula.term.columns()}
    ]


def values_in(
    columns: Sequence[Column], rows: Floats, unseen: Unseen | None = None
) -> Callable[[int], Array]:
    """Return what gives a formula each column's values. Without `unseen`, such categories are all alike."""

    @cache
    def values_of(index: int) -> Array:
        if (column := columns[index]).formula:
            return column.formula.term.evaluate(values_of)
        if column.categories is None:
            return rows[:, index]
        others = (unseen or {}).get(index) or [column.unseen_value()]
        return column.decode(np.minimum(rows[:, index], len(column.categories) + len(others)), others)

    return values_of


def with_derived_values(columns: Sequence[Column], rows: Floats) -> Floats:
    rows = rows.astype(np.float64)
    values_of = values_in(columns, rows)
    for index in derived_indices(columns):
        rows[:, index] = values_of(index)
    return rows


def are_admitted(
    columns: Sequence[Column], constraints: Sequence[Formula], rows: Floats, unseen: Unseen | None = None
) -> Bools:
    """Say which rows meet the constraints, and have derived values that the model accepts."""
    values_of, is_admitted = values_in(columns, rows, unseen), np.ones(len(rows), dtype=bool)
    for index in derived_indices(columns):
        is_admitted &= columns[index].takes(values_of(index))
    for constraint in constraints:
        is_admitted &= constraint.term.evaluate(values_of) > 0
    return is_admitted


def moved(column: Column, place_of: Callable[[int], int]) -> Column:
    """Return the column, with any formula reading its inputs at their new places."""
    return replace(column, formula=column.formula.moved(place_of)) if column.formula else column
