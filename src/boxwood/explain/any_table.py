"""Reads a table when no model says what its columns are."""

from typing import Any

import pandas as pd

from boxwood.data.containers import Container, unpack
from boxwood.data.tables import Table, read_table
from boxwood.errors import InputError
from boxwood.model.columns import Column, numeric_columns
from boxwood.model.model import InputHabits


def read_without_a_model(X: Any) -> Table:
    container = unpack(X, InputHabits())
    columns = _columns_of(container)
    if not container.shape[0] or not columns:
        raise InputError("the table has no rows or no columns")
    return read_table(X, columns, InputHabits())


def _columns_of(container: Container) -> tuple[Column, ...]:
    """Whatever does not hold numbers or booleans is categorical."""
    if container.is_numeric_array:
        return numeric_columns(container.array.shape[1])
    frame = pd.DataFrame(container.array) if container.frame is None else container.frame
    columns = []
    for name, values in frame.items():
        is_numeric = values.dropna().infer_objects().dtype.kind in "biuf"
        categories = None if is_numeric else tuple(values.dropna().unique().tolist())
        columns.append(Column(None if container.frame is None else str(name), categories))
    return tuple(columns)
