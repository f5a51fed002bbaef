"""A domain that an audit states beside its data means the data's columns, in the data's order and dtypes."""

from typing import Any

import numpy as np
import pandas as pd

from boxwood.data.containers import unpack
from boxwood.data.names import Names
from boxwood.errors import InputError
from boxwood.model.model import InputHabits
from boxwood.tasks.properties.directions import AS_A_LIST, has_its_own_order, named_columns


def like_the_data(domain: Any, data: Any) -> Any:
    """Return a domain's table with the data's order of columns, and with float32 where the data has it."""
    if data is None or (theirs := unpack(data, InputHabits()).frame) is None:
        return domain
    if (frame := unpack(domain, InputHabits()).frame) is None:
        if np.shape(domain)[1:] != theirs.shape[1:]:
            raise InputError(
                "a table without names, as `domain`, must have the data's columns; give it names"
            )
        frame = pd.DataFrame(domain, columns=theirs.columns).infer_objects()
    places = [Names(list(theirs.columns)).find(name) for name in frame.columns]
    is_narrow = [place is not None and theirs.dtypes.iloc[place] == np.float32 for place in places]
    narrowed = frame.loc[:, is_narrow].select_dtypes("number").columns
    order = np.argsort([len(theirs.columns) if place is None else place for place in places], kind="stable")
    if hasattr(domain, "columns") and not len(narrowed) and (np.diff(order) > 0).all():
        return domain
    return frame.astype(dict.fromkeys(narrowed, np.float32)).iloc[:, order]


def refuse_lost_orders(source: Any, other: Any, directions: Any, which: str) -> None:
    """Only a dtype carries an order, so "up" would mean another thing in the other table, which lacks it."""
    for name in named_columns(directions):
        dtype = _dtype_of(source, name)
        if isinstance(directions[name], str) and has_its_own_order(dtype) and dtype != _dtype_of(other, name):
            raise InputError(f"column {name!r}: only {which} orders it so; {AS_A_LIST}")


def _dtype_of(table: Any, name: Any) -> Any:
    place = Names(list(table.columns)).find(name) if isinstance(table, pd.DataFrame) else None
    return None if place is None else table.dtypes.iloc[place]
