"""The columns that tell a reader which row is which."""

import re
from typing import Any

import pandas as pd

from boxwood.data.tables import Table

_NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(id|uuid)($|[\W_\d]))|[a-z](Id|ID)$")


def other_columns(table: Table) -> list[pd.Series]:
    """Those that the model does not read, after the table's index if that is more than a count from 0."""
    frame, index = table.extras(), table.extras().index
    is_a_count = index.names == [None] and index.equals(pd.RangeIndex(len(frame)))
    frame = frame.reset_index(drop=is_a_count, allow_duplicates=True)
    return [frame.iloc[:, place] for place in range(frame.shape[1])]


def identifiers(table: Table, name: Any) -> pd.Series | None:
    """The column with this name, or else one that is called an id, or else the first that could be one."""
    others = other_columns(table)
    if name is not None:
        named = [values for values in others if values.name == name]
        return named[0] if named else table.values_by_name(name, "id")
    called_so = [values for values in others if _NAMED_AS_ID.search(str(values.name))]
    distinct = [values for values in others if values.dtype.kind != "f" and values.astype(str).is_unique]
    distinct.sort(key=lambda values: values.name == "index")
    called_so.sort(key=lambda values: not values.astype(str).is_unique)
    return next(iter([*called_so, *distinct * (len(table) > 2)]), None)
