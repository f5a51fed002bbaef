"""Reads a table when no model says what its columns are."""

from typing import Any

from boxwood.data.containers import Container, unpack
from boxwood.data.reading import read_table
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.columns import Column
from boxwood.model.model import InputHabits


def read_without_a_model(X: Any) -> Table:
    container = unpack(X, InputHabits())
    columns = _columns_of(container)
    if not container.shape[0] or not columns:
        raise InputError("the table has no rows or no columns")
    return read_table(X, columns, InputHabits())


def _columns_of(container: Container) -> tuple[Column, ...]:
    """Whatever does not hold numbers or booleans is categorical."""
    names = [None] * len(container.kinds) if container.frame is None else map(str, container.frame.columns)
    return tuple(
        Column(name, None if kind in "biuf" else tuple(container.column(i).dropna().unique().tolist()))
        for i, (name, kind) in enumerate(zip(names, container.kinds, strict=True))
    )
