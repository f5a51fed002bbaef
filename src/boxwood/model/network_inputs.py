"""What a network's inputs are, where a pipeline makes them of a table's columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.model.steps import Step, apply


class Curve(NamedTuple):
    """A function of a column that is not affine, and is monotone up to each of its edges."""

    steps: tuple[Step, ...]
    edges: Floats


class ColumnInputs(NamedTuple):
    """The inputs that one column gives, in this order."""

    is_plain: bool
    """Its own value, or 0 for a gap."""
    curves: tuple[Curve, ...] = ()
    cuts: Floats | None = None
    """One indicator for the values up to each of these, one for those above, and one for a gap."""

    @property
    def first_indicator(self) -> int:
        return self.is_plain + len(self.curves)

    @property
    def size(self) -> int:
        return self.first_indicator + (0 if self.cuts is None else len(self.cuts) + 2)

    def levels(self, values: Floats) -> Ints:
        """Which indicator is 1."""
        assert self.cuts is not None
        return np.searchsorted(self.cuts, values) + np.isnan(values)

    def of(self, values: Floats) -> Floats:
        inputs = np.zeros((len(values), self.size))
        if self.is_plain:
            inputs[:, 0] = np.where(np.isnan(values), 0.0, values)
        for place, curve in enumerate(self.curves, self.is_plain):
            inputs[:, place] = apply(curve.steps, values)
        if self.cuts is not None:
            inputs[np.arange(len(values)), self.first_indicator + self.levels(values)] = 1.0
        return inputs


class NetworkInputs:
    def __init__(self, columns: Sequence[ColumnInputs]) -> None:
        self.columns = tuple(columns)
        self.starts: Ints = np.cumsum([0, *(column.size for column in columns)])
        self.owners: Ints = np.repeat(np.arange(len(columns)), np.diff(self.starts))
        """Each input's column."""
        is_simple = np.array([column.is_plain and column.size == 1 for column in columns])
        self.simple: Ints = np.flatnonzero(is_simple)
        """The columns whose value is their only input."""
        self.others: list[int] = np.flatnonzero(~is_simple & (np.diff(self.starts) > 0)).tolist()

    def place(self, column: int) -> slice:
        return slice(*self.starts[column : column + 2])

    def of(self, rows: Floats) -> Floats:
        inputs, values = np.zeros((len(rows), len(self.owners))), rows[:, self.simple]
        inputs[:, self.starts[self.simple]] = np.where(np.isnan(values), 0.0, values)
        for column in self.others:
            inputs[:, self.place(column)] = self.columns[column].of(rows[:, column])
        return inputs
