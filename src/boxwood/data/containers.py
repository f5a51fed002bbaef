"""The containers that rows come in: arrays, pandas and polars frames, and sparse matrices."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Array, Bools, Ints
from boxwood.data.sparse_rows import SparseRows, take_rows
from boxwood.errors import InputError
from boxwood.importers.hints import refuse_other_tables
from boxwood.model.model import InputHabits
from boxwood.model.polars_frames import to_polars

_KINDS = {"boolean": "b", "integer": "i", "floating": "f", "mixed-integer-float": "f", "decimal": "f"}


@dataclass(frozen=True, eq=False)
class Container:
    """Holds a `frame`, or else an `array` of flattened rows."""

    shape: tuple[int, ...]
    array: Array | SparseRows
    frame: pd.DataFrame | None = None
    is_polars: bool = False
    source: Any = None
    """What the user passed."""

    @property
    def is_numeric_array(self) -> bool:
        return self.frame is None and self.array.dtype.kind in "biuf"

    @cached_property
    def header(self) -> list[Hashable]:
        return [] if self.frame is None else self.frame.columns.tolist()

    @cached_property
    def dtypes(self) -> list[Any]:
        """One for each column."""
        return [self.array.dtype] * self.array.shape[1] if self.frame is None else self.frame.dtypes.tolist()

    @cached_property
    def is_float64_frame(self) -> bool:
        return self.frame is not None and set(self.dtypes) == {np.dtype(np.float64)}

    @cached_property
    def form(self) -> tuple[Any, ...]:
        """All that two tables share if they differ only in their rows."""
        if self.is_numeric_array:
            return type(self.source), self.shape[1:], self.array.dtype
        names = tuple(map(repr, self.header))  # 1 and 1.0 are equal, and are different names
        return type(self.source), self.shape[1:], names, tuple(self.dtypes), tuple(self.kinds)

    def take(self, rows: Ints) -> "Container":
        if self.frame is None:
            return Container((len(rows), *self.shape[1:]), take_rows(self.array, rows))
        return Container((len(rows), *self.shape[1:]), self.array, self.frame.iloc[rows], self.is_polars)

    def column(self, place: int) -> pd.Series:
        if self.frame is not None:
            return self.frame.iloc[:, place]
        return pd.Series(self.array[:, place], dtype=None if self.is_numeric_array else object)

    def boolean(self, places: Sequence[int | None]) -> Bools:
        if self.is_numeric_array:
            return np.full(len(places), self.array.dtype == bool)
        return np.array([place is not None and self.kinds[place] == "b" for place in places], dtype=bool)

    @cached_property
    def kinds(self) -> list[str]:
        """NumPy's letter for what each column holds, even if it holds them as objects or categories."""
        if self.is_numeric_array:
            return [self.array.dtype.kind] * self.array.shape[1]
        return [
            _KINDS.get(pd.api.types.infer_dtype(self.column(place).dropna().astype(object)), "O")
            if dtype.kind == "O" and not _is_for_texts(dtype)
            else dtype.kind
            for place, dtype in enumerate(self.dtypes)
        ]

    def without(self, places: set[int]) -> pd.DataFrame:
        if self.frame is None:
            return pd.DataFrame(index=pd.RangeIndex(self.shape[0]))
        return self.frame.iloc[:, [place for place in range(self.shape[1]) if place not in places]]

    def rebuild(self, replaced: Mapping[int, Any], present: Bools) -> Any:
        """A container like this one with some columns replaced, and only gaps where not `present`."""
        if self.frame is None:
            array = np.array(self.array[:], dtype=np.float64 if self.is_numeric_array else object)
            for place, values in replaced.items():
                array[:, place] = _with_nan(values)
            array[~present] = np.nan
            return array.reshape(self.shape)
        columns = {}
        has_float32 = not self.is_polars and any(dtype == np.float32 for dtype in self.dtypes)
        for place in range(self.shape[1]):
            original = self.column(place).reset_index(drop=True)
            column = _in_dtype_of(original, replaced[place]) if place in replaced else original
            if original.dtype == bool and column.dtype == "boolean" and column[present].hasnans:
                column = column if self.is_polars else column.astype(np.float64)  # not all models take pd.NA
            if has_float32 and _is_narrow(original.dtype) and column[present].notna().all():
                # A nullable dtype would make the model compute in float64, so these never hold a gap.
                column = _narrowed(column.where(present, original), original.dtype)
            elif not present.all():
                is_whole = column.dtype.kind in "biu"
                column = (column.convert_dtypes() if is_whole else column).where(present)
            is_blank = self.is_polars and self.kinds[place] in "iuf" and column.isna().all()
            columns[place] = (
                pd.Series(np.full(len(column), np.nan)) if is_blank and column.dtype == object else column
            )
        frame = pd.DataFrame(columns, copy=False)
        frame = frame.set_axis(self.frame.columns, axis=1).set_axis(self.frame.index)
        return to_polars(frame) if self.is_polars else frame


def _is_for_texts(dtype: Any) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        return bool(dtype.categories.inferred_type == "string")
    return isinstance(dtype, pd.StringDtype)


def unpack(data: Any, habits: InputHabits) -> Container:
    refuse_other_tables(data)
    is_polars = type(data).__module__.partition(".")[0] == "polars" and hasattr(data, "get_columns")
    if is_polars or isinstance(data, pd.DataFrame):
        frame = _from_polars(data) if is_polars else data
        if habits.sparse_rows != "allowed" and any(isinstance(each, pd.SparseDtype) for each in frame.dtypes):
            raise InputError(
                "this model's steps may make a sparse matrix of sparse columns; use .sparse.to_dense()"
            )
        return Container(data.shape, np.empty((0, 0)), frame, is_polars, data)
    if isinstance(data, SparseRows) or sparse.issparse(data):
        return Container(data.shape, _sparse(data, habits), source=data)
    array = _array(data)
    return Container(array.shape, array.reshape(len(array), math.prod(array.shape[1:])), source=data)


def _array(data: Any) -> Array:
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError("the rows differ in length") from None
    if array.ndim == 0:
        raise InputError(f"expected a table or an array of rows, not a {type(data).__name__}")
    if isinstance(data, np.ma.MaskedArray):
        raise InputError("masked arrays are not supported; pass X.filled(np.nan)")
    is_mixed = array.dtype.kind in "US" or (isinstance(data, list | tuple) and _holds_booleans(data, array))
    return np.asarray(data, dtype=object) if is_mixed else array


def _holds_booleans(rows: Sequence[Any], array: Array) -> bool:
    """NumPy would make numbers of the booleans in lists of mixed values."""
    lists = (row for row in rows if isinstance(row, list | tuple))
    return array.dtype != bool and any(isinstance(value, bool | np.bool_) for row in lists for value in row)


def _sparse(matrix: Any, habits: InputHabits) -> SparseRows:
    if isinstance(matrix, SparseRows):  # from a file, whose reader has settled what is absent
        return matrix
    if habits.sparse_rows == "refused" or habits.absent_is_missing is None:
        raise InputError(
            "this model computes differently on sparse rows, which is not mirrored; use .toarray()"
        )
    return SparseRows.of(matrix, absent_is_missing=habits.absent_is_missing)


def _is_narrow(dtype: Any) -> bool:
    """Beside float32, NumPy computes with these in float32."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biu" and np.can_cast(dtype, np.float32)


def _narrowed(column: pd.Series, dtype: np.dtype[Any]) -> pd.Series:
    """Return the column in this dtype, if that holds its values."""
    narrow = pd.Series(column.to_numpy(np.float64).astype(dtype))
    return narrow if np.array_equal(narrow, column.to_numpy(np.float64)) else column


def _with_nan(values: Any) -> Any:
    """Libraries that take booleans as objects take NaN in their gaps, but not `pd.NA`."""
    return values.to_numpy(object, na_value=np.nan) if isinstance(values, pd.arrays.BooleanArray) else values


def _in_dtype_of(original: pd.Series, values: Any) -> pd.Series:
    if isinstance(values, pd.Categorical):
        return pd.Series(values.as_ordered() if getattr(original.dtype, "ordered", False) else values)
    if original.dtype == object:
        values = _with_nan(values)
    if values.dtype != object:
        return pd.Series(values, copy=False)
    column = pd.Series(values, dtype=object)
    if any(value is None for value in values):  # an encoder tells it from NaN, and only objects keep it
        return column
    if isinstance(original.dtype, pd.CategoricalDtype):
        known = set(original.cat.categories)
        new = [value for value in column.dropna().unique() if value not in known]
        return column.astype(original.cat.add_categories(new).dtype)
    if original.dtype.kind == "b" and column.isna().all():
        return column.astype("boolean")
    if original.dtype.kind in "biu":
        return column.convert_dtypes()
    if isinstance(original.dtype, pd.StringDtype) and column.isna().all():
        return column.astype(original.dtype)
    is_no_number = original.dtype.kind in "OmM" and column.isna().all()  # pandas would infer floats
    return column if original.dtype == object or is_no_number else column.infer_objects()


def _from_polars(frame: Any) -> pd.DataFrame:
    """Column by column, because `to_pandas` needs pyarrow."""
    import polars

    def convert(column: Any) -> pd.Series:
        has_gaps_in_integers = column.dtype.is_integer() and column.null_count()
        values = (column.cast(polars.Float64) if has_gaps_in_integers else column).to_numpy()
        is_nullable = column.dtype == polars.Boolean and column.null_count()
        dtype = None if values.dtype.kind == "M" else values.dtype  # pandas has no unit of days
        series = pd.Series(values, dtype="boolean" if is_nullable else dtype)
        return series.astype("category") if column.dtype in (polars.Categorical, polars.Enum) else series

    return pd.DataFrame({column.name: convert(column) for column in frame.get_columns()})
