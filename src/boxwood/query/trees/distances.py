"""Distances from one row to the cells around it."""

from dataclasses import dataclass

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.compiled import entry_point, kernel
from boxwood.compiled.workspace import Workspace
from boxwood.model.ensemble import RankedEnsemble
from boxwood.query.box import Box


@dataclass(frozen=True, eq=False)
class RowRadii(Workspace):
    """What measures L-infinity distances from a block's rows."""

    cell_bottom: Floats
    cell_top: Floats
    rows: Floats
    units: Floats
    """One line a row, or one for all."""


class CellRadii:
    """L-infinity boxes around a row, inside `limits`. A column whose unit is 0 changes at its cost.

    The radius of a cell is the least epsilon at which `verify`'s box reaches it, to the last bit.
    """

    def __init__(
        self, ensemble: RankedEnsemble, limits: Box, row: Floats, units: Floats, costs: Floats
    ) -> None:
        self._limits = limits
        self._costs = np.where(limits.lower < limits.upper, costs, 0.0) if costs.any() else None
        self._scene = (ensemble.cell_bottom, ensemble.cell_top, row, units, limits.anchor)

    def box(self, radius: float) -> tuple[Box, float]:
        """The box of this radius, and the next radius at which it grows."""
        lower, upper = self._limits.lower.copy(), self._limits.upper.copy()
        grows_at = shrink_to_radius(*self._scene, radius, lower, upper)
        if self._costs is not None and (is_dear := self._costs > radius).any():
            lower[is_dear] = upper[is_dear] = self._limits.anchor[is_dear]
            grows_at = min(grows_at, float(self._costs[is_dear].min()))
        return Box(lower, upper, self._limits.anchor), grows_at

    def of(self, point: Ints) -> float:
        radius = radius_of_point(*self._scene, point)
        if self._costs is None:
            return radius
        return float(self._costs[point != self._limits.anchor].max(initial=radius))


def cell_costs(
    ensemble: RankedEnsemble,
    row: Floats,
    anchor: Ints,
    units: Floats,
    costs: Floats,
    norm: int,
    spare: Floats,
) -> Floats:
    """What each cell adds to the L0 or L1 distance from the row, or to the square of the L2 distance."""
    column = np.repeat(np.arange(len(row)), np.diff(ensemble.first_cell))
    offset = np.arange(len(column)) - anchor[column]
    flat: Floats = (offset != 0) * costs[column] ** max(norm, 1)
    if norm == 0:
        return flat
    with np.errstate(all="ignore"):
        gap = np.where(offset > 0, ensemble.cell_bottom - row[column], row[column] - ensemble.cell_top)
        # A floor, so that squaring cannot make a change free.
        spared = gap - spare[column]
        cost = np.maximum((np.maximum(spared, 0) / units[column]) ** norm, 1e-300)
    return np.where((units[column] > 0) & (gap > 0) & (offset != 0), cost, flat)


def affordable(ensemble: RankedEnsemble, limits: Box, cost: Floats, budget: float) -> Box:
    """The part of the box in which no single cell costs more than the budget."""
    cells, starts = np.arange(len(cost), dtype=np.int32), ensemble.first_cell[:-1]
    first = np.minimum.reduceat(np.where(cost <= budget, cells, len(cost)), starts)
    last = np.maximum.reduceat(np.where(cost <= budget, cells, 0), starts)
    lower, upper = np.maximum(limits.lower, first), np.minimum(limits.upper, last)
    return Box(np.minimum(lower, limits.anchor), np.maximum(upper, limits.anchor), limits.anchor)


@kernel
def _radius_to_reach(start: float, unit: float, target: float) -> float:
    """The least `radius` with `start + radius * unit >= target` in floating point, for `target > start`."""
    radius = ((target - start) - (target - np.nextafter(target, -np.inf)) / 2) / unit
    if not radius < np.inf:
        return np.inf
    low, high = radius * (1 - 1e-14), radius * (1 + 1e-14) + 5e-324
    if start + low * unit >= target:
        low = 0.0
    while start + high * unit < target:
        high *= 2
    middle = low + (high - low) / 2
    while low < middle < high:
        low, high = (low, middle) if start + middle * unit >= target else (middle, high)
        middle = low + (high - low) / 2
    return high  # type: ignore[no-any-return]


@entry_point
def radius_of_point(
    bottom: Floats, top: Floats, row: Floats, units: Floats, anchor: Ints, point: Ints
) -> float:
    radius = 0.0
    for column in range(len(row)):
        value, unit, cell = row[column], units[column], point[column]
        if unit > 0 and cell > anchor[column] and value + radius * unit < bottom[cell]:
            radius = _radius_to_reach(value, unit, bottom[cell])
        elif unit > 0 and cell < anchor[column] and value - radius * unit > top[cell]:
            radius = _radius_to_reach(-value, unit, -top[cell])
    return radius


@entry_point
def shrink_to_radius(
    bottom: Floats,
    top: Floats,
    row: Floats,
    units: Floats,
    anchor: Ints,
    radius: float,
    lower: Ints,
    upper: Ints,
) -> float:
    grows_at = just_below = np.inf
    for column in range(len(row)):
        value, unit = row[column], units[column]
        if unit == 0:
            continue
        low = high = np.int64(anchor[column])
        while high < upper[column] and bottom[high + 1] <= value + radius * unit:
            high += 1
        while low > lower[column] and top[low - 1] >= value - radius * unit:
            low -= 1
        if high < upper[column] and bottom[high + 1] <= value + just_below * unit:
            grows_at = _radius_to_reach(value, unit, bottom[high + 1])
            just_below = np.nextafter(grows_at, 0.0)
        if low > lower[column] and top[low - 1] >= value - just_below * unit:
            grows_at = _radius_to_reach(-value, unit, -top[low - 1])
            just_below = np.nextafter(grows_at, 0.0)
        lower[column], upper[column] = low, high
    return grows_at
