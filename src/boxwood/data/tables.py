"""A user's table, matched to a model's columns and encoded as numbers."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.data.containers import Container
from boxwood.data.names import Names
from boxwood.data.sparse_rows import SparseRows, ValueTest, take_rows
from boxwood.data.traits import Traits
from boxwood.errors import InputError
from boxwood.model.columns import (
    FIRST_CATEGORY_CODE,
    MISSING_CODE,
    Column,
    Unseen,
    are_booleans,
    are_plain_numbers,
    numpy_dtype_of,
)
from boxwood.model.derivation import with_derived_values
from boxwood.model.spellings import as_written

_VALUES_AT_A_TIME = 1 << 21


@dataclass(frozen=True, eq=False)
class Table:
    columns: Sequence[Column]
    values: Array | SparseRows
    """Rows x the model's columns, encoded as `model.columns` describes, in any real dtype."""
    unseen: Unseen
    container: Container
    places: list[int | None]
    """Where the user's table has each of the model's columns."""
    names: Names
    traits: Traits
    meets_thresholds: bool = False
    """Whether the model has thresholds, at which the last bit of a value matters."""

    def __post_init__(self) -> None:
        if self.traits.columns is not self.columns:  # `replace` gave it other columns
            object.__setattr__(self, "traits", Traits(self.columns, self.used))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def used(self) -> Bools:
        """The columns that matter to the model; all that it reads, unless a model says otherwise."""
        return self.traits.used

    @property
    def categorical(self) -> Bools:
        return self.traits.categorical

    @cached_property
    def boolean(self) -> Bools:
        """Columns that the model takes as numbers but that hold True and False."""
        return self.container.boolean(self.places) & ~self.categorical

    @cached_property
    def movable(self) -> Bools:
        """The columns to which a distance applies."""
        return np.asarray(~(self.categorical | self.boolean | self.ignored))

    @property
    def ignored(self) -> Bools:
        """The columns that are not read from the table: those that the model drops, and derived ones."""
        return self.traits.ignored

    @property
    def derived(self) -> Bools:
        return self.traits.derived

    @property
    def _kinds(self) -> list[str]:
        return ["O" if place is None else self.container.kinds[place] for place in self.places]

    @property
    def holds_numbers(self) -> Bools:
        """The columns in which the user's table has numbers, whatever the model takes them for."""
        return np.array([kind in "iuf" for kind in self._kinds])

    @cached_property
    def categorical_numbers(self) -> Bools:
        """The categorical columns that a part of the model reads as numbers."""
        if not self.categorical.any():
            return self.categorical
        is_a_number = [
            column.is_also_a_number and (kind in "iuf" or not are_booleans(column.categories or ()))
            for column, kind in zip(self.columns, self._kinds, strict=True)
        ]
        return np.asarray(self.categorical & is_a_number)

    @cached_property
    def rounded(self) -> Bools:
        """The columns of integers that float64 cannot all hold, such as dates in nanoseconds."""
        if self.container.frame is None or not len(self):
            return np.zeros(len(self.columns), dtype=bool)
        is_integer = np.array([kind in "iu" for kind in self._kinds])
        is_integer[is_integer] = (np.abs(self.values[:, np.flatnonzero(is_integer)]) >= 2**53).any(axis=0)
        return np.asarray(is_integer & self.movable)

    def refuse_held(self, asked: Bools) -> None:
        """Raise if any of these columns has to stay as it is."""
        for index in np.flatnonzero(asked).tolist():
            if step := self.columns[index].held_by:
                raise InputError(
                    f"column {self.names[index]!r} goes through the step {step}, which is not mirrored, "
                    "so it cannot change; name it in `fixed`, or give only the other columns an epsilon"
                )

    @property
    def given(self) -> Bools:
        """The columns that are passed on as the table has them."""
        return self.traits.given

    @property
    def limits(self) -> Floats:
        """The least and the greatest value that the model accepts in each column."""
        return self.traits.limits

    def is_gap(self, values: Array, columns: Any = slice(None)) -> Bools:
        return np.where(self.categorical[columns], values == MISSING_CODE, np.isnan(values))

    def blank_columns(self) -> Bools:
        """Those with a gap in every row."""
        by_part = [self.is_gap(self.values[part]).all(axis=0) for part in self.parts()]
        return np.asarray(np.all(by_part, axis=0))

    def rows_with(self, test: ValueTest) -> Bools:
        """The rows in which some value passes."""
        if isinstance(self.values, SparseRows):
            return self.values.rows_with(test)
        return np.asarray(test(self.values, slice(None)).any(axis=1))

    def parts(self, count: int | None = None) -> Iterator[slice]:
        """Cuts this many rows, or all, into one or more runs that are small enough to be dense."""
        count, step = len(self) if count is None else count, 1 + _VALUES_AT_A_TIME // len(self.columns)
        return (slice(start, min(start + step, count)) for start in range(0, max(count, 1), step))

    def gap_codes(self, index: int) -> list[int]:
        """Of a categorical column: that of NaN and, if an encoder tells them apart, that of None."""
        known = (*(self.columns[index].categories or ()), *self.unseen.get(index, ()))
        nones = [code for code, value in enumerate(known, FIRST_CATEGORY_CODE) if value is None]
        return [MISSING_CODE, *nones]

    def holds_none(self, index: int) -> bool:
        """Whether the user's column of categories could hold None, as a value that is not NaN."""
        place, column = self.places[index], self.columns[index]
        holds_numbers = column.passed_as != "objects" and are_plain_numbers(column.categories or ())
        is_numeric = column.passed_as == "booleans" or holds_numbers
        return place is not None and not is_numeric and bool(self.container.column(place).dtype == object)

    def count_unseen(self) -> int:
        """The distinct values in the rows that are none of the model's categories."""
        pairs = ((self.values[:, index], len(self.columns[index].categories or ())) for index in self.unseen)
        return sum(len(np.unique(codes[codes > n_known])) for codes, n_known in pairs)

    def marked(self, indices: Iterable[int]) -> Bools:
        return np.bincount(np.fromiter(indices, np.intp), minlength=len(self.columns)) > 0

    def take(self, rows: Ints) -> "Table":
        return replace(self, values=take_rows(self.values, rows), container=self.container.take(rows))

    def rows(self, which: Any) -> Floats:
        return np.ascontiguousarray(self.values[which], dtype=np.float64)

    def measured_columns(self) -> list[Column]:
        """Columns with which to read a reference table, of which only the movable ones matter."""
        frame = self.container.frame
        return [
            Column(column.name if frame is None else str(name), ignored=not movable)
            for column, name, movable in zip(self.columns, self.names, self.movable, strict=True)
        ]

    def extras(self) -> pd.DataFrame:
        """The user's other columns, such as an id."""
        pairs = zip(self.columns, self.places, strict=True)
        return self.container.without({at for column, at in pairs if at is not None and not column.is_unread})

    def values_by_name(self, name: Hashable, option: str) -> pd.Series:
        """Any column of the user's table, as it was given."""
        frame = self.container.frame
        names = self.names if frame is None else Names(list(frame.columns))
        place = names.index(name, option)
        return self.container.column(place).reset_index(drop=True).rename(names[place])

    def holds_float32(self, index: int) -> bool:
        """Whether the user's values in this column are float32, by the table or by the model.

        It is asked only where their last bits matter, so float16 is refused.
        """
        column = self.columns[index]
        if self.derived[index]:
            return False
        if self.dtype_of(index) == np.float16:
            raise InputError(
                f"column {self.names[index]!r} is float16, which cannot hold an end or a number such as 0.1; "
                "convert it to float64, both here and where the model runs"
            )
        if column.is_float32 or any(as_written(value) != value for value in column.categories or ()):
            return True
        return bool(self.float32[index])

    @cached_property
    def float32(self) -> Bools:
        """The columns that the user's table holds as float32."""
        if self.container.frame is None:
            return np.full(len(self.columns), self.container.array.dtype == np.float32)
        dtypes = [numpy_dtype_of(dtype) for dtype in self.container.dtypes]
        return np.array([place is not None and dtypes[place] == np.float32 for place in self.places])

    def dtype_of(self, index: int) -> Any:
        """The NumPy type of the user's column; that of objects if the table lacks it."""
        if (place := self.places[index]) is None:
            return np.dtype(object)
        frame = self.container.frame
        return numpy_dtype_of(self.container.array.dtype if frame is None else self.container.dtypes[place])

    def rounds_for_the_model(self, index: int) -> bool:
        """Whether the user's values are float32, although the model's own column does not round them."""
        return self.holds_float32(index) and not self.columns[index].is_float32

    def restore(self, rows: Floats, present: Bools) -> Any:
        """Encoded rows in the user's own container, columns and categories; gaps where not `present`."""
        if self.container.frame is None and not self.categorical.any():
            dtype = next((column.dtype for column in self.columns if column.dtype), float)
            return rows.reshape(self.container.shape).astype(dtype, copy=False)
        replaced, rows = {}, with_derived_values(self.columns, rows) if self.derived.any() else rows
        for index, (column, place) in enumerate(zip(self.columns, self.places, strict=True)):
            is_as_given = column.ignored or column.passed_as == "given"
            if self.rounded[index] and len(rows) == len(self):
                original = self.values[:, index][present]
                is_as_given = np.array_equal(rows[present, index], original, equal_nan=True)
            if place is not None and not is_as_given:
                replaced[place] = self._decoded(index, rows[:, index])
        rebuilt = self.container.rebuild(replaced, present)
        # LightGBM's Booster would round an array of objects to float32.
        are_numbers = (
            c.passed_as == "codes" or (c.categories is None and not c.ignored) for c in self.columns
        )
        return rebuilt.astype(np.float64) if self.container.frame is None and all(are_numbers) else rebuilt

    @property
    def absent_entries_are_gaps(self) -> bool:
        return isinstance(self.values, SparseRows) and bool(np.isnan(self.values.absent).any())

    def features(self, rows: Floats) -> pd.DataFrame:
        """Encoded rows under the names of the columns that the model reads."""
        read, names, decoded = self._features
        frame = pd.DataFrame(rows if len(read) == len(self.columns) else rows[:, read], copy=False)
        if decoded:
            columns = (self._decoded(i, rows[:, i]) if i in decoded else rows[:, i] for i in read)
            frame = pd.DataFrame(dict(enumerate(columns)))
        frame.columns = names
        return frame

    @cached_property
    def _features(self) -> tuple[list[int], pd.Index, set[int]]:
        """The columns that the model reads, their names, and those of them that are not plain floats."""
        read = [index for index, column in enumerate(self.columns) if not column.is_unread]
        decoded = {i for i in read if not self.movable[i] or self.columns[i].dtype is not None}
        return read, pd.Index([self.names[index] for index in read]), decoded

    def values_of(self, columns: Ints, encoded: Floats) -> Array:
        """Single encoded values, each from its own column, as the user would write them."""
        discrete = np.flatnonzero(self.categorical | self.boolean)
        values = encoded.astype(object) if len(discrete) else encoded
        for index in discrete.tolist():
            chosen = columns == index
            values[chosen] = np.asarray(self._decoded(index, encoded[chosen]), dtype=object)
        return values

    def refuse(self, faulty: Bools, fault: str, first_row: int = 0) -> None:
        """Raise for the first marked entry, if there is one."""
        if faulty.any():
            row, column = np.unravel_index(faulty.argmax(), faulty.shape)
            raise InputError(f"row {first_row + row}, column {self.names[int(column)]!r}: {fault}")

    def refuse_values(self, is_faulty: ValueTest, fault: str) -> None:
        if (rows := self.rows_with(is_faulty)).any():
            row = int(rows.argmax())
            self.refuse(is_faulty(self.values[[row]], slice(None)), fault, row)

    def refuse_in_column(self, index: int, faulty: Bools, fault: str) -> None:
        """Raise for the first marked row, if there is one."""
        if faulty.any():
            self.refuse(self.marked([index])[None], fault, int(faulty.argmax()))

    def refuse_gap_markers(self, index: int, way_out: str) -> None:
        """Raise if a row holds a value such as -999, which is a gap only to the model."""
        for marker in self.columns[index].gap_markers:
            held = self.values_of(np.full(len(self), index), self.values[:, index].astype(np.float64))
            self.refuse_in_column(
                index,
                np.array([value == marker for value in held.tolist()], dtype=bool),
                f"{marker!r} is a gap to the model, and a value to Boxwood; {way_out}",
            )

    def _decoded(self, index: int, encoded: Floats) -> Any:
        column, unseen = self.columns[index], self.unseen.get(index, ())
        if column.categories is None:
            if self.boolean[index]:
                return pd.array(encoded, dtype="Float64").astype("boolean")
            if column.dtype is None or isinstance(column.dtype, np.dtype):
                return encoded.astype(np.float64 if column.dtype is None else column.dtype, copy=False)
            return pd.Series(encoded).astype(column.dtype).array
        values = column.decode(encoded, unseen)
        if column.passed_as == "booleans":
            return pd.array(values, dtype="boolean")
        if column.passed_as == "pandas category":
            return pd.Categorical(values, categories=pd.Index([*column.categories, *unseen]).dropna())
        return values
