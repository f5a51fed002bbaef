"""The option `step`: the multiples that a changed value may take."""

from decimal import Context, Decimal
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.data.names import is_per_column
from boxwood.data.tables import Table

_EDGE_ULPS = 4
_FAR_DIGITS = 10
_MOST_PARTS = 10_000


class Grid(NamedTuple):
    """Each column's step as a fraction, so that a multiple of 0.01 is the float that one would write."""

    numerator: Floats
    """0 where there is no step."""
    denominator: Floats

    @classmethod
    def read(cls, table: Table, step: Any, whole: Bools) -> Self:
        steps = table.names.spread(0.0 if step is None else step, "step", default=0.0)
        table.names.refuse(~((steps >= 0) & (steps < np.inf)), "step must be a finite number above 0")
        if is_per_column(step):
            table.names.refuse(
                (steps > 0) & (table.categorical | table.boolean), "it is not a number, so it has no step"
            )
        table.names.refuse((steps > 0) & (steps < 1e-300), "step is too small; leave it out")
        grid = cls(np.zeros(len(steps)), np.ones(len(steps)))
        for index in np.flatnonzero((steps > 0) & table.movable).tolist():
            fraction = _as_meant(float(steps[index]))
            if whole[index] and fraction.denominator > _MOST_PARTS:
                table.names.refuse(table.marked([index]), "hardly a multiple of its step is a whole number")
            grid.numerator[index], grid.denominator[index] = (
                fraction.numerator,
                1 if whole[index] else fraction.denominator,
            )
        return grid

    @property
    def has_step(self) -> Bools:
        return self.numerator > 0

    def take(self, columns: Any) -> "Grid":
        return Grid(self.numerator[columns], self.denominator[columns])

    def floor(self, values: Floats) -> Floats:
        """The highest multiple that is not above each value; the value itself where there is no step."""
        with np.errstate(all="ignore"):
            count = np.round(values * self.denominator / self.numerator)
            count -= count * self.numerator / self.denominator > values
            return np.where(np.abs(count) < 2**52, count * self.numerator / self.denominator, values)

    def ceil(self, values: Floats) -> Floats:
        return -self.floor(-values) + 0.0

    def written(self, values: Floats, rounding: str) -> Floats:
        """Floats skip most multiples of a far number, so it moves to one that is a multiple as written."""
        values, context = values.copy(), Context(_FAR_DIGITS, rounding)
        with np.errstate(all="ignore"):
            is_far = (
                np.isfinite(values)
                & self.has_step
                & (np.abs(values) * self.denominator >= 2**52 * self.numerator)
            )
        for index in np.flatnonzero(is_far).tolist():
            step = Decimal(self.numerator[index]) / Decimal(self.denominator[index])
            values[index] = float(context.divide(Decimal(values[index]), step) * step)
        return values

    def spare(self, rows: Floats) -> Floats:
        """How much nearer to each value the multiples count as being, since that much is only rounding.

        A value that is a multiple as float32 holds it stands for that multiple.
        """
        with np.errstate(all="ignore"):
            nearest = np.round(rows * self.denominator / self.numerator) * self.numerator / self.denominator
            cast = np.where(nearest.astype(np.float32) == rows, np.abs(nearest - rows), 0.0)
            spare = self.has_step * (cast + _EDGE_ULPS * np.spacing(np.abs(rows)))
        return np.where(spare > 0, spare, 0.0)

    def inside(self, lower: Floats, upper: Floats, spare: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The first and last multiples of a box. One that an edge misses only by its rounding counts."""
        with np.errstate(all="ignore"):
            size = np.maximum(np.abs(lower), np.abs(upper))
            doubt = np.where(
                self.has_step & (size < 2**40 * self.numerator / self.denominator),
                np.maximum(_EDGE_ULPS * np.spacing(size), spare),
                0.0,
            )
            # An end that is a fraction may itself be float32's form of a multiple.
            below, above = (
                np.maximum(doubt, np.where(end % 1 > 0, self.spare(end), 0.0)) for end in (lower, upper)
            )
        return self.ceil(lower - below), self.floor(upper + above)


def _as_meant(step: float) -> Fraction:
    """A third is a third, and a tenth in float32 is a tenth."""
    written = Fraction(repr(step))
    simple = written.limit_denominator(_MOST_PARTS)
    with np.errstate(over="ignore"):
        return simple if step in (float(simple), float(np.float32(simple))) else written
