"""What the user can tell an importer that the model itself does not."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.errors import InputError
from boxwood.formulas.terms import Formula
from boxwood.model.columns import Column, loose_name, numpy_dtype_of


class FurtherValues(dict[int, list[Any]]):
    """In place of a table: some values that columns can take, by their positions."""


class ListedCategories(FurtherValues):
    """In place of a table: the positions of the columns that are `free`, with any categories listed."""


class PeerCategories(FurtherValues):
    """In place of a table: the texts that only other models of the same columns know.

    They are not the user's values, so only a step that gives some texts a meaning of its own reads them.
    """

    @classmethod
    def beside(cls, columns: Sequence[Column], peers: Iterable[tuple[int, Column]]) -> Self:
        """Each of the other models' columns comes with its position among these."""
        found = cls()
        for index, peer in peers:
            if index < len(columns) and columns[index].categories is not None:
                texts = (value for value in peer.categories or () if isinstance(value, str))
                if further := [text for text in texts if text not in columns[index].category_set]:
                    found.setdefault(index, []).extend(further)
        return found


def refuse_other_tables(table: Any) -> None:
    """NumPy would take a table of another library by position, and lose its columns' names."""
    kind = type(table)
    package = kind.__module__.partition(".")[0]
    is_known = isinstance(table, pd.DataFrame) or (package == "polars" and hasattr(kind, "get_columns"))
    if hasattr(kind, "columns") and not is_known:
        raise InputError(
            f"a {package} {kind.__name__} is not read; convert it to a pandas or polars DataFrame"
        )


@dataclass(frozen=True, eq=False)
class Hints:
    tables: tuple[Any, ...] = ()
    """Tables that the model runs on, the latest last."""
    base_score: float | Sequence[float] | None = None
    n_classes: int | None = None
    plain_trees: bool | None = None
    missing: float | None = None
    threshold: float | tuple[float, ...] | None = None
    rounds: int | None = None
    target: int | None = None
    trust_pickle: bool = False
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    """Those that `derived` states, for a step that adds their columns."""
    outermost: Any = None
    """The estimator that gets the user's table, as opposed to one inside it."""
    as_trees: bool = False
    """Read a linear model as trees and curves, and not as a network with no hidden layer."""

    def __post_init__(self) -> None:
        for table in self.tables:
            refuse_other_tables(table)

    def stated(self, *options: str) -> tuple[str, ...]:
        """Those of these options that were given, for `Model.stated`. An importer names all that it reads."""
        given = {option: getattr(self, option) for option in options}
        return tuple(
            f"{option}={np.asarray(value).tolist()}" for option, value in given.items() if value is not None
        )

    @property
    def free(self) -> set[int]:
        return {index for table in self.tables if isinstance(table, ListedCategories) for index in table}

    @property
    def rows_are_sparse(self) -> bool:
        tables = [table for table in self.tables if not isinstance(table, PeerCategories)]
        return bool(tables) and bool(sparse.issparse(tables[-1]))

    @property
    def rows_are_polars(self) -> bool:
        tables = [table for table in self.tables if not isinstance(table, FurtherValues)]
        return bool(tables) and hasattr(tables[-1], "get_columns")

    def peer_categories(self, position: int) -> list[str]:
        return [text for t in self.tables if isinstance(t, PeerCategories) for text in t.get(position, ())]

    def categories(self, name: str | None, position: int) -> list[Any]:
        """The column's distinct values in all the tables, without gaps."""
        columns = self.columns(name, position)
        values = (value for column in columns for value in column.dropna().unique().tolist())
        return list(dict.fromkeys(v.item() if isinstance(v, np.generic) else v for v in values))

    def dtypes(self, names: Sequence[str | None]) -> list[Any]:
        """Each column's numeric type in the latest table; float64 where there is none, or for text."""
        table: Any = next((t for t in reversed(self.tables) if not isinstance(t, FurtherValues)), None)
        if not hasattr(table, "columns"):
            found = [getattr(table, "dtype", None)] * len(names)
        else:
            is_polars = hasattr(table, "get_columns")
            types = list(map(_like_polars, table.get_columns()) if is_polars else table.dtypes)
            by_name = dict(zip(map(loose_name, table.columns), types, strict=True))
            types += [None] * len(names)
            found = [types[i] if n is None else by_name.get(loose_name(n)) for i, n in enumerate(names)]
        return [dtype if _is_numeric(dtype) else np.dtype(np.float64) for dtype in found]

    def narrow_dtypes(self, names: Sequence[str | None]) -> tuple[tuple[int, str], ...]:
        """The columns on which NumPy does not compute as it does on float64, each with its type."""
        return tuple(
            (index, f"{dtype} in polars" if self.rows_are_polars else str(dtype))
            for index, dtype in enumerate(self.dtypes(names))
            if numpy_dtype_of(dtype).char in "?bhef" or dtype.kind == "u"
        )

    def columns(self, name: str | None, position: int) -> list[pd.Series]:
        """The column from each table that has it."""
        found = []
        for table in self.tables:
            if isinstance(table, PeerCategories):
                continue
            if isinstance(table, FurtherValues):
                found += [pd.Series(table[position], dtype=object)] if position in table else []
            elif hasattr(table, "columns"):
                names = list(table.columns)
                matching = [n for n in names if loose_name(n) == loose_name(name)]
                for match in names[position : position + 1] if name is None else matching:
                    column = table[match]
                    found.append(column if isinstance(column, pd.Series) else pd.Series(column.to_list()))
            elif not sparse.issparse(table):
                array = table if isinstance(table, np.ndarray) else np.asarray(table, dtype=object)
                if array.ndim == 2 and position < array.shape[1]:
                    dtype = None if array.dtype.kind in "biuf" else object
                    found.append(pd.Series(array[:, position], dtype=dtype))
        return found


def _like_polars(column: Any) -> Any:
    """scikit-learn converts polars' Float32 to float64, as it does pandas' nullable Float32."""
    dtype = column[:0].to_numpy().dtype
    return pd.Float32Dtype() if dtype == np.float32 else dtype


def _is_numeric(dtype: Any) -> bool:
    return isinstance(numpy_dtype_of(dtype), np.dtype) and numpy_dtype_of(dtype).kind in "biuf"
