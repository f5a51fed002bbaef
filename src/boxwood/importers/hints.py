"""What the user can tell an importer that the model itself does not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.model.columns import loose_name


class ListedCategories(dict[int, list[Any]]):
    """In place of a table: some categories of the columns at these positions."""


@dataclass(frozen=True, eq=False)
class Hints:
    tables: tuple[Any, ...] = ()
    """Tables that the model runs on, the latest last."""
    base_score: float | Sequence[float] | None = None
    n_classes: int | None = None
    plain_trees: bool | None = None
    missing: float | None = None
    threshold: float | None = None
    trust_pickle: bool = False

    def stated(self, *options: str) -> tuple[str, ...]:
        """Those of these options that were given, for `Model.stated`. An importer names all that it reads."""
        given = {option: getattr(self, option) for option in options}
        return tuple(
            f"{option}={np.asarray(value).tolist()}" for option, value in given.items() if value is not None
        )

    @property
    def rows_are_sparse(self) -> bool:
        return bool(self.tables) and bool(sparse.issparse(self.tables[-1]))

    def categories(self, name: str | None, position: int) -> list[Any]:
        """The column's distinct values in all the tables, without gaps."""
        values = (
            value for column in self.columns(name, position) for value in column.dropna().unique().tolist()
        )
        return list(dict.fromkeys(v.item() if isinstance(v, np.generic) else v for v in values))

    def columns(self, name: str | None, position: int) -> list[pd.Series]:
        """The column from each table that has it."""
        found = []
        for table in self.tables:
            if isinstance(table, ListedCategories):
                found += [pd.Series(table.get(position, ()), dtype=object)]
            elif hasattr(table, "columns"):
                names = list(table.columns)
                matching = [n for n in names if loose_name(n) == loose_name(name)]
                for match in names[position : position + 1] if name is None else matching:
                    column = table[match]
                    found.append(column if isinstance(column, pd.Series) else pd.Series(column.to_list()))
            elif (array := np.asarray(table, dtype=object)).ndim == 2 and position < array.shape[1]:
                found.append(pd.Series(array[:, position]))
        return found
