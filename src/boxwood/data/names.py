"""Finding columns by name, and options that give a value for each column."""

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from boxwood.arrays import Bools, Floats
from boxwood.errors import InputError
from boxwood.importers.hints import refuse_other_tables
from boxwood.model.columns import loose_name

_MOST_LISTED = 8

HAS_NO_ORDER = "boxwood: no order of columns"
"""This key of `attrs` marks a frame that Boxwood laid out itself, so that a position in it means nothing."""


def listing(items: Iterable[Any]) -> str:
    shown = list(items)
    more = f" and {len(shown) - _MOST_LISTED} more" if len(shown) > _MOST_LISTED else ""
    return ", ".join(repr(item) for item in shown[:_MOST_LISTED]) + more


class Names:
    """Column names. `places` says where the user's table has each, if not in this order."""

    def __init__(
        self, names: Sequence[Hashable], places: Sequence[int] | None = None, row_shape: Sequence[int] = ()
    ) -> None:
        self._names = names
        self._places = places
        self._row_shape = tuple(size for size in row_shape if size > 1)
        self.derived: Mapping[int, str] = {}
        """The formulas of the columns that no option may name."""
        self.has_order = True
        """Whether the user knows in which order the columns stand."""

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._names)

    def __getitem__(self, index: int) -> Hashable:
        return self._names[index]

    @cached_property
    def _by_loose_name(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self._names):
            indices.setdefault(loose_name(name), []).append(index)
        return indices

    def find(self, name: Hashable) -> int | None:
        similar = self._by_loose_name.get(loose_name(name), [])
        matches = [index for index in similar if str(self._names[index]) == str(name)] or similar
        if len(matches) > 1:
            raise InputError(f"{name!r} could be any of the columns {listing(self[i] for i in matches)}")
        return matches[0] if matches else None

    def index(self, name: Hashable, option: str) -> int:
        """The column with this name or, failing that, at this position."""
        index = self.find(name)
        is_position = isinstance(name, int | np.integer) and not isinstance(name, bool)
        if index is None and is_position and name in range(len(self._in_table_order)):
            self._require_order(option)
            index = self._in_table_order[cast(int, name)]
            if self._places and self._places[index] != name:
                raise InputError(
                    f"{option}: the table has other columns before position {name}; use its name"
                )
        if index is None:
            raise InputError(f"{option} names the column {name!r}, which is not one of {listing(self)}")
        if index in self.derived:
            raise InputError(
                f"{option} names the column {name!r}, which follows from {self.derived[index]}; "
                "name those columns"
            )
        return index

    def mask(self, names: Any, option: str) -> Bools:
        if is_keyed_by_name(names) or hasattr(names, "schema") or isinstance(names, pd.DataFrame):
            raise InputError(
                f"{option} takes a list of columns, and would not read the values given with them"
            )
        chosen = np.zeros(len(self), dtype=bool)
        for name in () if names is None else names if pd.api.types.is_list_like(names) else [names]:
            index = self.index(name, option)
            if chosen[index] and not isinstance(name, str) and name in (0, 1):
                raise InputError(f"{option} has {name} twice; list the columns themselves, and not a mask")
            chosen[index] = True
        return chosen

    def items(self, given: Any, option: str) -> dict[int, Any]:
        """A mapping's values, by column."""
        values = {}
        for name, value in given.items():
            if (index := self.index(name, option)) in values:
                raise InputError(f"{option} names the column {self[index]!r} twice")
            values[index] = value
        return values

    def spread(self, given: Any, option: str, default: float) -> Floats:
        """One number a column, from a number, a sequence in the table's order, or a mapping by name."""
        given = with_its_names(given, option)
        by_column = self.items(given, option) if is_mapping(given) else None
        try:
            numbers = np.asarray(given if by_column is None else list(by_column.values()))
            if numbers.dtype.kind in "bcmM" or (by_column is not None and numbers.ndim != 1):
                raise TypeError
            numbers = numbers.astype(np.float64)
        except (TypeError, ValueError):
            raise InputError(
                f"{option} must be a number, one number a column, or a mapping by name"
            ) from None
        columns = self._in_table_order if by_column is None else list(by_column)
        if numbers.ndim and by_column is None:
            self._require_order(option)
        if numbers.ndim and numbers.size != len(columns):
            raise InputError(f"{option} has {numbers.size} values for {len(columns)} columns")
        if len(shape := numbers.squeeze().shape) > 1 and self._row_shape not in (shape, (numbers.size,)):
            raise InputError(f"{option} has the shape {shape}, but each row has the shape {self._row_shape}")
        values = np.full(len(self), default)
        values[columns] = numbers.ravel()
        for index in self.derived if numbers.ndim else ():
            if index in columns and values[index] != default:
                self.index(self[index], option)  # which refuses it, as it does a mapping that names it
        return values

    def refuse(self, faulty: Bools, fault: str) -> None:
        if faulty.any():
            raise InputError(f"column {self[int(faulty.argmax())]!r}: {fault}")

    def refuse_unnamed(self, table: Any, option: str) -> None:
        """An array could stand in the model's order or, if that is another, in the order of these rows."""
        if not hasattr(table, "columns") and self._in_table_order != sorted(self._in_table_order):
            raise InputError(
                f"{option} has no column names, and the rows are not in the model's order; give it names"
            )

    def _require_order(self, option: str) -> None:
        if not self.has_order:
            raise InputError(f"{option} goes by position, but no table orders the columns; use their names")

    @cached_property
    def _in_table_order(self) -> list[int]:
        if not (places := self._places):
            return list(range(len(self)))
        return sorted((index for index, place in enumerate(places) if place >= 0), key=places.__getitem__)


def with_its_names(given: Any, option: str) -> Any:
    """A frame of one row, such as polars' `std()`, is a mapping, and so is a named tuple."""
    if isinstance(given, list) and len(given) == 1 and is_keyed_by_name(given[0]):
        return given[0]
    if isinstance(given, tuple) and hasattr(given, "_fields"):
        return pd.Series(list(given), given._fields, dtype=object)
    if is_mapping(given) or not hasattr(given, "columns"):
        return given
    refuse_other_tables(given)
    if len(given) != 1:
        raise InputError(f"{option} is a frame of {len(given)} rows; give one row, or a mapping by name")
    row = given.astype(object).iloc[0] if isinstance(given, pd.DataFrame) else given.row(0)
    return pd.Series(list(row), list(given.columns), dtype=object)


def is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping | pd.Series)


def is_keyed_by_name(value: Any) -> bool:
    """A mapping, as against a Series that is just a list."""
    return is_mapping(value) and not (isinstance(value, pd.Series) and value.index.dtype.kind in "iu")


def is_per_column(value: Any) -> bool:
    return is_mapping(value) or np.ndim(value) > 0


def split_shares(given: Any) -> tuple[Any, Any]:
    """An option in which "5%" may stand for a number: its numbers, and 1 for each that is a share."""
    if is_mapping(given := with_its_names(given, "an amount")):
        pairs = {name: split_shares(value) for name, value in given.items()}
        if len(pairs) < len(given):  # a Series with a name twice, which is refused later
            return given, 0
        numbers = {name: number for name, (number, _) in pairs.items()}
        return numbers, {name: is_share for name, (_, is_share) in pairs.items()}
    if isinstance(given, list | tuple) and any(isinstance(value, str) for value in given):
        return tuple(map(list, zip(*map(split_shares, given), strict=True)))  # type: ignore[return-value]
    if isinstance(given, str) and given.rstrip().endswith("%"):
        with contextlib.suppress(ArithmeticError):
            return float(Decimal(given.rstrip()[:-1]) / 100), 1
    return given, 0
