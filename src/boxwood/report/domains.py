"""A domain that an audit states beside its data means the data's columns, in the data's order and dtypes."""

from typing import Any

import numpy as np
import pandas as pd

from boxwood.data.containers import Container, unpack
from boxwood.data.names import Names
from boxwood.errors import InputError
from boxwood.model.columns import has_its_own_order, numpy_dtype_of
from boxwood.model.model import InputHabits, Model
from boxwood.tasks.properties.directions import AS_A_LIST, named_columns


def like_the_data(domain: Any, data: Any, model: Model) -> Any:
    """Return a domain's table with its columns in the data's order, and in float32 where the data is."""
    if data is None:
        return domain
    ours, theirs = (unpack(table, InputHabits()) for table in (domain, data))
    names = [column.name for column in model.columns]
    if (
        theirs.frame is None
        and isinstance(data, np.ndarray)
        and names[0] is not None
        and data.shape[1:] == (len(names),)
    ):
        theirs = unpack(
            pd.DataFrame(data, columns=names, dtype=data.dtype), InputHabits()
        )  # as the model reads it
    shared = _shared_columns(ours, theirs, model)
    widths = np.array([(_width_of(ours, at), _width_of(theirs, place)) for at, place in shared.items()])
    is_narrow = (model.habits.computes_in_input_precision or model.has_float32) and "float32" in widths
    if is_narrow and (widths[:, 0] != widths[:, 1]).any():
        raise InputError(
            "a column is short or float32 in only one of the data and the domain's table, and the model "
            "computes in its input's dtype; give both the same dtypes, or state ranges as `domain`"
        )
    if theirs.frame is None and not (len(widths) and (widths[:, 1] == "float32").all()):
        return domain
    if theirs.frame is None:
        return domain.astype(np.float32) if ours.frame is None else _in_float32(ours.frame, list(shared))
    if ours.frame is None:
        if ours.shape[1] != theirs.shape[1]:
            raise InputError("a table without names, as `domain`, must have the data's columns")
        frame = pd.DataFrame(ours.array, columns=theirs.frame.columns, dtype=ours.array.dtype)
        frame = frame.apply(
            lambda column: column if column.map(type).eq(str).any() else column.infer_objects()
        )
    else:
        frame = ours.frame
    for at, place in shared.items():
        if theirs.kinds[place] == "O" and any(v is None for v in theirs.frame.iloc[:, place]):
            frame = _with_none(frame, at)
    frame = _in_float32(frame, [at for at, place in shared.items() if _width_of(theirs, place) == "float32"])
    order = np.arange(ours.shape[1])
    order[list(shared)] = sorted(shared, key=shared.__getitem__)
    is_alike = frame is ours.frame and (np.diff(order) > 0).all() and ours.is_polars <= theirs.is_polars
    return domain if is_alike else frame.iloc[:, order]


def _in_float32(frame: pd.DataFrame, places: list[int]) -> pd.DataFrame:
    """A file's 0.7 is the data's 0.7, which in float32 is a little less."""
    wide = [frame.columns[place] for place in places if frame.dtypes.iloc[place] == np.float64]
    return frame.astype(dict.fromkeys(wide, np.float32)) if wide else frame


def _with_none(frame: pd.DataFrame, place: int) -> pd.DataFrame:
    """A file has one spelling of a gap. If it has a gap here, a copy of that row gets the data's None."""
    column = frame.iloc[:, place]
    if not column.hasnans or any(value is None for value in column):
        return frame
    longer = frame.iloc[[*range(len(frame)), int(column.isna().to_numpy().argmax())]].reset_index(drop=True)
    longer.isetitem(place, pd.Series([*column, None], dtype=object))
    return longer


def _shared_columns(ours: Container, theirs: Container, model: Model) -> dict[int, int]:
    """For each column of the domain's table that the data has too, its place in the data."""
    by_position = dict(enumerate(range(min(ours.shape[1], theirs.shape[1]))))
    if ours.frame is None or theirs.frame is None:
        return by_position
    found = enumerate(map(Names(list(theirs.frame.columns)).find, ours.frame.columns))
    by_name = {at: place for at, place in found if place is not None}
    if model.columns[0].name is not None or len(by_name) == len(by_position):
        return by_name
    if not by_name.items() <= by_position.items():
        raise InputError("the model has no column names, so give the domain's table the data's header")
    return by_position


def _width_of(table: Container, place: int) -> str:
    """Beside float32, a short integer or a boolean is computed in float32 too."""
    dtype = table.array.dtype if table.frame is None else numpy_dtype_of(table.frame.dtypes.iloc[place])
    is_short = isinstance(dtype, np.dtype) and dtype.kind in "biu" and dtype.itemsize <= 2
    return "float32" if dtype == np.float32 else "short" if is_short else "wide"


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
