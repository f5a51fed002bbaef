"""What a question consists of, for either kind of model."""

from typing import Any, NamedTuple

from boxwood.arrays import Array


class Box(NamedTuple):
    """Its first and last point, and the point to stay at in columns that do not matter.

    A *point* is one cell a column for trees, and an input for a network. There may be one line a row.
    """

    lower: Array
    upper: Array
    anchor: Array

    def row(self, index: Any) -> "Box":
        return Box(self.lower[index], self.upper[index], self.anchor[index])


class Margin(NamedTuple):
    """`sum[plus] - sum[minus] - lead`, where the sum of `NO_OUTPUT` is zero. They may be arrays."""

    plus: Any
    minus: Any
    lead: Any
