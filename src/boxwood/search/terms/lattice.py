"""The values that the columns of a space may take, and what it costs to move to them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.columns import union_of
from boxwood.query.box import Box
from boxwood.region.choices import Choices
from boxwood.region.region import Metric
from boxwood.search.space import Space


class Lattice:
    """Whole numbers, multiples of a step, or listed values and ranges. The anchor's own are always allowed.

    The last axis of an array of values runs along `columns`.
    """

    def __init__(self, space: Space, choices: Choices) -> None:
        self._space, owners = space, space.recoding.owners.tolist()
        self._intervals = {
            index: _in_order(choices.intervals.get(owners[index], np.column_stack([values, values])))
            for index, values in space.allowed.items()
        }
        self.is_discrete: Bools = space.whole | space.grid.has_step
        self.is_discrete[list(self._intervals)] = True

    def ceil(self, values: Floats, columns: Ints, anchor: Floats) -> Floats:
        """Return the lowest allowed value that is not below each; infinity if there is none."""
        return self._next(values, columns, anchor, 1)

    def floor(self, values: Floats, columns: Ints, anchor: Floats) -> Floats:
        return -self._next(-values, columns, -anchor, -1) + 0.0

    def _next(self, values: Floats, columns: Ints, anchor: Floats, way: int) -> Floats:
        if not self.is_discrete[columns].any():
            return values
        found = self._space.grid.take(columns).ceil(values)
        found = np.where(self._space.whole[columns], np.ceil(found), found)
        for index, intervals in self._intervals.items():
            if (is_listed := columns == index).any():
                lows, highs = (intervals if way > 0 else -intervals[::-1, ::-1]).T
                given = found[..., is_listed]
                found[..., is_listed] = np.maximum(given, np.append(lows, np.inf)[highs.searchsorted(given)])
        return np.where(values <= anchor[columns], np.minimum(found, anchor[columns]), found)


def _in_order(intervals: Floats) -> Floats:
    joined = union_of([intervals.astype(np.float64)])
    return np.zeros((0, 2)) if joined is None else joined


@dataclass(frozen=True, eq=False)
class Ruler:
    """Measures the cost of an input: its distance from the anchor, or in L2 the square of that."""

    norm: float
    anchor: Floats
    units: Floats
    """0 where any change costs the `flat` amount."""
    flat: Floats
    spare: Floats
    """A move this much longer costs no more, since that is only rounding."""
    multipliers: list[tuple[Floats, float]] = field(default_factory=list)
    """Those of the conditions and of the cost that have ruled out cells around this anchor."""

    @classmethod
    def of(cls, space: Space, row: int, metric: Metric, *, is_a_ball: bool = False) -> "Ruler":
        units = space.units(row, metric) * (metric.norm > 0)
        flat = space.costs(metric.norm) ** (2 if metric.norm == 2 else 1)
        return cls(metric.norm, space.bounds.anchor[row], units, flat, space.spare(row, is_a_ball))

    @cached_property
    def power(self) -> int:
        return 2 if self.norm == 2 else 1

    def costs(self, values: Floats, columns: Ints | slice) -> Floats:
        anchor, units = self.anchor[columns], self.units[columns]
        with np.errstate(all="ignore"):
            move = np.maximum(np.abs(values - anchor) - self.spare[columns], 0)
            costs = np.where(units > 0, (move / units) ** self.power, self.flat[columns])
        return np.where((values < anchor) | (values > anchor), costs, 0.0)

    def total(self, points: Floats) -> Floats:
        costs = self.costs(points, slice(None))
        return np.asarray(costs.max(axis=-1) if self.norm == np.inf else costs.sum(axis=-1))

    def box(self, limits: Box, amount: float) -> Box:
        """Return the part of the limits that an input of this cost can reach."""
        with np.errstate(all="ignore"):
            reach = amount ** (1 / self.power) * self.units + self.spare
        reach = np.where(self.units > 0, reach, np.where(self.flat <= amount, np.inf, 0.0))
        with np.errstate(invalid="ignore"):
            lower, upper = (
                np.fmax(limits.lower, self.anchor - reach),
                np.fmin(limits.upper, self.anchor + reach),
            )
        return Box(lower, upper, limits.anchor)
