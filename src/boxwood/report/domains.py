"""A domain that an audit states beside its data means the data's columns, in the data's order and dtypes."""

from typing import Any

import pandas as pd

from boxwood.data.containers import unpack
from boxwood.data.names import Names, is_mapping, is_per_column
from boxwood.errors import InputError
from boxwood.importers import model_for_table
from boxwood.model.model import InputHabits, Model
from boxwood.region.domain import is_table
from boxwood.tasks.properties.directions import AS_A_LIST, has_its_own_order, named_columns


def in_terms_of(data: Any, models: list[Model], domain: Any) -> tuple[list[Model], Any]:
    """Return the models and the domain for a call that does not see the data."""
    if data is None or is_table(domain):
        return models, domain
    models = [model_for_table(model, data) for model in models]
    if (frame := unpack(data, InputHabits()).frame) is None:
        return models, domain
    if all(model.columns[0].name is None for model in models):
        if any(isinstance(name, int) and name != place for place, name in enumerate(frame.columns.tolist())):
            raise InputError("the data's columns are numbered otherwise than by position; number them from 0")
    elif domain is not None and not is_mapping(domain):
        domain = tuple(_by_name(end, frame.columns) for end in domain)
    return models, domain


def _by_name(end: Any, names: pd.Index) -> Any:
    if is_mapping(end) or not is_per_column(end):
        return end
    if len(end) != len(names):
        raise InputError(f"domain has {len(end)} ends for the data's {len(names)} columns; give them by name")
    return pd.Series(end, index=names)


def refuse_lost_orders(data: Any, domain: Any, directions: Any) -> None:
    """Only a dtype carries an order, so "up" would mean another thing in a domain without it."""
    for name in named_columns(directions):
        dtype = _dtype_of(data, name)
        if (
            isinstance(directions[name], str)
            and has_its_own_order(dtype)
            and dtype != _dtype_of(domain, name)
        ):
            raise InputError(f"column {name!r}: the data orders it, but `domain` does not; {AS_A_LIST}")


def _dtype_of(table: Any, name: Any) -> Any:
    place = Names(list(table.columns)).find(name) if isinstance(table, pd.DataFrame) else None
    return None if place is None else table.dtypes.iloc[place]
