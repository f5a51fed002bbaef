"""Inputs, each kept as the values in which it differs from its row."""

import math
from typing import Any

import numpy as np

from boxwood.arrays import Floats, Ints

_ENTRY = np.dtype([("column", np.int32), ("value", np.float64)])


class Changes:
    """An array of inputs, which is indexed and assigned to as one of NumPy's is."""

    def __init__(self, spans: Ints, entries: bytearray) -> None:
        self._spans = spans
        """For each input, its first entry and the one after its last."""
        self._entries = entries
        """A bytearray grows in place, where an array would be copied."""

    @classmethod
    def none(cls, *shape: int) -> "Changes":
        return cls(np.zeros((*shape, 2), dtype=np.int64), bytearray())

    @classmethod
    def between(cls, rows: Floats, inputs: Floats) -> "Changes":
        """`rows` broadcasts to `inputs`. Bits are compared, so an input comes back as it was replayed."""
        inputs = np.asarray(inputs, dtype=np.float64)
        places, width = np.flatnonzero(rows.view(np.int64) != inputs.view(np.int64)), inputs.shape[-1]
        entries, spans = np.empty(len(places), _ENTRY), np.empty((inputs.size // width, 2), dtype=np.int64)
        entries["column"], entries["value"] = places % width, inputs.take(places)
        ends = places.searchsorted(np.arange(0, inputs.size + 1, width))
        spans[:, 0], spans[:, 1] = ends[:-1], ends[1:]
        return cls(spans.reshape(*inputs.shape[:-1], 2), bytearray(entries.data))

    @classmethod
    def of_entries(cls, shape: tuple[int, ...], positions: Any, columns: Any, values: Any) -> "Changes":
        """The reverse of `entries`."""
        entries = np.empty(len(positions), _ENTRY)
        entries["column"], entries["value"] = columns, np.array(values, dtype=np.float64)
        ends = np.searchsorted(np.array(positions, dtype=np.intp), np.arange(math.prod(shape) + 1))
        return cls(np.column_stack([ends[:-1], ends[1:]]).reshape(*shape, 2), bytearray(entries.data))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._spans.shape[:-1]

    def __getitem__(self, index: Any) -> "Changes":
        return Changes(self._spans[index], self._entries)

    def __setitem__(self, index: Any, changes: "Changes") -> None:
        first = len(self._entries) // _ENTRY.itemsize
        self._entries += changes._entries
        self._spans[index] = changes._spans + first

    def entries(self) -> tuple[Ints, Ints, Floats]:
        """Each change's input, by position, its column and its value."""
        first, end = self._spans.reshape(-1, 2).T
        position = np.repeat(np.arange(len(first)), end - first)
        places = np.arange(len(position)) + (end - np.cumsum(end - first))[position]
        entries = np.frombuffer(self._entries, _ENTRY).take(places)
        return position, entries["column"].astype(np.intp), entries["value"]

    def write_into(self, rows: Floats) -> Floats:
        """Turns these rows, one for each input, into the inputs."""
        position, column, value = self.entries()
        rows[position, column] = value
        return rows
