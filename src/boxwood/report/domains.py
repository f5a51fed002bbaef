"""A domain that an audit states beside its data means the data's columns, in the data's order and dtypes."""

from typing import Any

import numpy as np
import pandas as pd

from boxwood.data.containers import Container, unpack
from boxwood.data.names import Names
from boxwood.errors import InputError
from boxwood.model.columns import numpy_dtype_of
from boxwood.model.model import InputHabits, Model
from boxwood.tasks.properties.directions import AS_A_LIST, has_its_own_order, named_columns


def like_the_data(domain: Any, data: Any, model: Model) -> Any:
    """Return a domain's table with the columns that it shares with the data in the data's order."""
    if data is None:
        return domain
    ours, theirs = (unpack(table, InputHabits()) for table in (domain, data))
    places: list[int | None] = list(range(min(ours.shape[1], theirs.shape[1])))
    if ours.frame is not None and theirs.frame is not None:
        places = list(map(Names(list(theirs.frame.columns)).find, ours.frame.columns))
    shared = {at: place for at, place in enumerate(places) if place is not None}
    if model.habits.computes_in_input_precision or model.has_float32:
        for at, place in shared.items():
            if _is_float32(ours, at) != _is_float32(theirs, place):
                raise InputError(
                    "a column is float32 in only one of the data and the domain's table, and the model "
                    "computes in its input's dtype; give both one dtype, or state ranges as `domain`"
                )
    if ours.frame is None and theirs.frame is not None:
        if ours.shape[1] != theirs.shape[1]:
            raise InputError("a table without names, as `domain`, must have the data's columns")
        return pd.DataFrame(domain, columns=theirs.frame.columns).infer_objects()
    order = np.arange(ours.shape[1])
    order[list(shared)] = sorted(shared, key=shared.__getitem__)
    return domain if ours.frame is None or (np.diff(order) > 0).all() else ours.frame.iloc[:, order]


def _is_float32(table: Container, place: int) -> bool:
    dtype = table.array.dtype if table.frame is None else numpy_dtype_of(table.frame.dtypes.iloc[place])
    return bool(dtype == np.float32)


def refuse_lost_orders(source: Any, other: Any, directions: Any, which: str) -> None:
    """Only a dtype carries an order, so "up" would mean another thing in the other table, which lacks it."""
    for name in named_columns(directions):
        dtype = _dtype_of(source, name)
        if isinstance(directions[name], str) and has_its_own_order(dtype) and dtype != _dtype_of(other, name):
            raise InputError(f"column {name!r}: only {which} orders it so; {AS_A_LIST}")


def _dtype_of(table: Any, name: Any) -> Any:
    if not isinstance(table, pd.DataFrame):
        return None
    place = Names(list(table.columns)).find(name)
    if place is None and isinstance(name, int) and 0 <= name < table.shape[1]:
        place = name
    return None if place is None else table.dtypes.iloc[place]
