"""The table's columns that the user named in `id`, `group_by` and `show`.

The page and the JSON are handed over, so they get no other column that the model does not read.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.columns import FIRST_CATEGORY_CODE
from boxwood.report.plan import Check

_MOST_GROUPS = 1000


def named_column(table: Table, name: Any, key: str) -> pd.Series:
    """Return the table's column with this name or, if it has none, that level of its index."""
    try:
        return table.values_by_name(name, key)
    except InputError:
        index = table.extras().iloc[:, :0].reset_index(allow_duplicates=True)
        for level, values in index.items():
            if str(level) == str(name):
                return values
        raise


def named_columns(table: Table, names: Iterable[Any], key: str) -> dict[Any, pd.Series]:
    columns = (named_column(table, name, key) for name in names)
    return {values.name: values for values in columns}


def shown_columns(table: Table, check: Check) -> dict[Any, pd.Series]:
    """Return all the named columns, each once, with the id first. A name that the table lacks is an error."""
    ids = named_columns(table, [] if check.id is None else [check.id], "id")
    groups = named_columns(table, check.group_by, "group_by")
    for name, values in groups.items():
        if (count := values.nunique()) > _MOST_GROUPS:
            raise InputError(
                f"group_by: {name!r} has {count:,} values, and the limit is {_MOST_GROUPS:,}; "
                "group by a column of bands"
            )
    return ids | named_columns(table, check.show, "show") | groups


def unshown_columns(table: Table, check: Check) -> set[Any]:
    """Return the names of the columns that only a condition reads, and that the user did not ask to show."""
    extras = {table.names[index] for index, column in enumerate(table.columns) if column.only_in_constraints}
    return extras - {check.id, *check.show, *check.group_by}


def shown_features(table: Table, inputs: Floats, check: Check, near_row: int | None = None) -> pd.DataFrame:
    """A column that only a condition reads is left out, unless it changes or the user named it.

    A change from the near row counts too, unless it is to a text that only some other row would supply.
    """
    features, extras = table.features(inputs), unshown_columns(table, check)
    extras -= {name for name, values in features.items() if values.nunique(dropna=False) > 1}
    if near_row is not None:
        row = table.rows(near_row).ravel()
        for index in np.flatnonzero((inputs[0] != row) & ~(np.isnan(inputs[0]) & np.isnan(row))).tolist():
            named = table.columns[index].categories
            if named is None or inputs[0, index] < FIRST_CATEGORY_CODE + len(named):
                extras.discard(table.names[index])
    return features.loc[:, [name not in extras for name in features]]
