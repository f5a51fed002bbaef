"""The inputs of a graph with trees as the columns of a table, and a table as those inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.onnx.runtime import MAX_INPUTS, Session, onnx
from boxwood.model.columns import Column, loose_name
from boxwood.model.floats import FLOAT32_RANGE
from boxwood.model.spellings import as_exported

_COLUMNS = {
    "FLOAT": Column(limits=FLOAT32_RANGE),
    "DOUBLE": Column(),
    "INT64": Column(limits=(-(2.0**53), 2.0**53), accepts_missing=False, is_whole=True),
    "INT32": Column(limits=(-(2.0**31), 2.0**31 - 1), accepts_missing=False, is_whole=True),
    "BOOL": Column(limits=(0.0, 1.0), accepts_missing=False, is_whole=True),
    "STRING": Column(categories=(), passed_as="objects", none_is_a_value=True),
}


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    places: range
    """Its columns among those of all the inputs."""
    takes_batches: bool
    column: Column
    """What its type allows each of its columns to hold."""

    def array_of(self, cells: Array) -> Array:
        """ONNX Runtime itself makes text of any object, so that NaN is "nan" to it, and None is "None"."""
        if self.dtype.hasobject:
            return cells.astype(object)
        numbers = np.where(pd.isna(cells), np.nan, cells) if cells.dtype.hasobject else cells
        numbers = numbers.astype(np.float64)
        if self.column.is_whole:
            if not self.column.takes(numbers).all():
                raise ValueError(f"the input {self.name!r} takes only {self.dtype} values")
            numbers = np.trunc(numbers)
        with np.errstate(over="ignore"):
            return numbers.astype(self.dtype)


def read_inputs(values: Sequence[Any]) -> list[Input]:
    inputs, start = [], 0
    for value in values:
        tensor = value.type.tensor_type
        if (kind := onnx.TensorProto.DataType.Name(tensor.elem_type)) not in _COLUMNS:
            raise ModelError(
                f"the ONNX input {value.name!r} has the type {kind}; trees take {', '.join(_COLUMNS)}"
            )
        shape = [dimension.dim_value for dimension in tensor.shape.dim]
        if len(shape) != 2 or shape[0] > 1 or shape[1] <= 0:
            raise ModelError(
                f"the ONNX input {value.name!r} must be a table of a fixed width, such as [None, 1]"
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        inputs.append(Input(value.name, dtype, range(start, start + shape[1]), shape[0] <= 0, _COLUMNS[kind]))
        start += shape[1]
    if start > MAX_INPUTS:
        raise ModelError(f"the model has {start:,} inputs; the limit is {MAX_INPUTS:,}")
    return inputs


def column_names(inputs: Sequence[Input], hints: Hints) -> list[str | None]:
    """Columns have names only if there are several inputs, and each is one column."""
    if len(inputs) == 1 or any(len(source.places) > 1 for source in inputs):
        return [None] * inputs[-1].places.stop
    header = dict.fromkeys(str(name) for table in hints.tables for name in getattr(table, "columns", ()))
    names: list[str | None] = []
    for source in inputs:
        originals = [name for name in header if as_exported(name) == source.name]
        names.append(originals[0] if len(originals) == 1 else source.name)
    return names


@dataclass(frozen=True, eq=False)
class TableRuntime:
    """Runs a graph on a frame or an array, as a user's own code would."""

    session: Session
    inputs: Sequence[Input]
    columns: Sequence[Column]

    def __call__(self, table: Any) -> Array:
        """The graph's first output, with a line for each row."""
        feed = {source.name: self._array_for(source, table) for source in self.inputs}
        batches = [feed]
        if not all(source.takes_batches for source in self.inputs):
            batches = [{name: rows[[row]] for name, rows in feed.items()} for row in range(len(table))]
        return np.array([self.session.output(batch) for batch in batches]).reshape(len(table), -1)

    def _array_for(self, source: Input, table: Any) -> Array:
        column, places = self.columns[source.places.start], slice(source.places.start, source.places.stop)
        if column.ignored and len(source.places) == 1:  # the graph needs a value all the same
            return np.zeros((len(table), 1), source.dtype)
        if column.name is not None and hasattr(table, "columns"):
            similar = [name for name in table.columns if loose_name(name) == loose_name(column.name)]
            (name,) = [name for name in similar if name == column.name] or similar
            return source.array_of(np.asarray(table[name])[:, None])
        if table.shape[1] != len(self.columns):
            raise ValueError(f"the graph takes {len(self.columns)} columns")
        return source.array_of(
            np.asarray(table.iloc[:, places] if hasattr(table, "iloc") else table[:, places])
        )
