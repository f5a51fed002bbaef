"""Sparse rows that read like an array, and are dense only in the part that is read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.errors import InputError

MAX_DENSE_VALUES = 500_000_000

ValueTest = Callable[[Array, Any], Bools]
"""Takes values, and the index that picks the entry of each from an array with one entry a column."""


@dataclass(frozen=True, eq=False)
class SparseRows:
    matrix: Any
    """CSR, with no duplicates. A zero that it stores is a value."""
    absent: Array
    """What an entry that is left out stands for in each column."""

    @classmethod
    def of(cls, matrix: Any, *, absent_is_missing: bool) -> "SparseRows":
        """A copy of any SciPy matrix."""
        entries = matrix.tocoo(copy=True)
        entries.sum_duplicates()
        if matrix.format in ("csr", "csc") and entries.nnz < matrix.nnz:
            raise InputError(
                "a sparse row has two entries for one column; call sum_duplicates() on the matrix"
            )
        rows = sparse.csr_array(entries if entries.ndim == 2 else entries.reshape((entries.shape[0], -1)))
        width = rows.shape[1]
        return cls(rows, np.full(width, np.nan) if absent_is_missing else np.zeros(width, rows.dtype))

    @classmethod
    def of_columns(cls, columns: Iterable[Floats], n_rows: int) -> "SparseRows":
        """Each column's most common value is left out."""
        absent, rows, values = [], [], []
        for column in columns:
            distinct, counts = np.unique(column, return_counts=True)
            absent.append(common := distinct[counts.argmax()] if n_rows else 0.0)
            rows.append(np.flatnonzero(~np.isnan(column) if np.isnan(common) else column != common))
            values.append(column[rows[-1]])
        parts = np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        return cls(sparse.csc_array(parts, shape=(n_rows, len(absent))).tocsr(), np.array(absent))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.absent)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.absent.dtype

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, index: Any) -> Array:
        """`[rows]` or `[:, columns]`."""
        if isinstance(index, tuple):
            assert index[0] == slice(None)
            columns = index[1]
            return np.transpose([*map(self._column, columns)]) if np.ndim(columns) else self._column(columns)
        if isinstance(index, int | np.integer):
            return np.asarray(self[[index]][0])
        picked = self.matrix[index]
        if picked.shape[0] * len(self.absent) > MAX_DENSE_VALUES:
            raise InputError(
                f"this needs the sparse rows dense, and they have over {MAX_DENSE_VALUES:,} values; "
                "pass fewer rows at a time or, for examples, use changes() or example(row)"
            )
        rows = np.full(picked.shape, self.absent)
        rows[_row_of_each(picked), picked.indices] = picked.data
        return rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype=dtype)

    def rows_with(self, test: ValueTest) -> Bools:
        """The rows in which some value passes, from the stored entries alone."""
        matrix, passes_if_absent = self.matrix, test(self.absent, slice(None))
        more = test(matrix.data.astype(self.dtype), matrix.indices) * 1.0 - passes_if_absent[matrix.indices]
        return np.asarray(np.bincount(_row_of_each(matrix), more, len(self)) + passes_if_absent.sum() > 0)

    def stored(self) -> Array:
        """Each value that can occur, at least once."""
        return np.concatenate([self.matrix.data, self.absent], dtype=self.dtype)

    def _column(self, index: int) -> Array:
        matrix, column = self._by_column, np.full(len(self), self.absent[index])
        entries = slice(matrix.indptr[index], matrix.indptr[index + 1])
        column[matrix.indices[entries]] = matrix.data[entries]
        return column

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()


def take_rows(values: Array | SparseRows, rows: Ints) -> Array | SparseRows:
    return SparseRows(values.matrix[rows], values.absent) if isinstance(values, SparseRows) else values[rows]


def _row_of_each(matrix: Any) -> Ints:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
