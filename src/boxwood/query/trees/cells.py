"""The cells that a point may take, and a cell back to an input."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.compiled import entry_point, kernel
from boxwood.model.columns import MISSING_CODE, Column
from boxwood.model.ensemble import MISSING, PackedNodes, RankedEnsemble
from boxwood.model.floats import off_the_edge_of_zero
from boxwood.model.trees import LEAF
from boxwood.query.box import Box
from boxwood.region.choices import Allowed
from boxwood.region.grid import Grid

_EXACT_POWERS_OF_TEN = 22


class Holes:
    """The cells that hold no allowed value. A row's own cell is never a hole to it."""

    def __init__(
        self, ensemble: RankedEnsemble, allowed: Allowed, on_grid: RankedEnsemble | None = None
    ) -> None:
        self.is_hole = ensemble.is_refused.copy()
        if on_grid is not None:
            self.is_hole |= on_grid.cell_bottom > on_grid.cell_top
        self._allowed, self._value = allowed, np.zeros(len(ensemble.cell_top))
        for column, values in allowed.items():
            first, end = ensemble.first_cell[column : column + 2]
            # A cell's example is its first category, and a gap only if it has none.
            values = values[np.argsort(values == MISSING_CODE, kind="stable")]
            all_cells = first + np.searchsorted(ensemble.cell_top[first:end], values)
            cells, which = np.unique(all_cells, return_index=True)
            self.is_hole[first:end] = True
            self.is_hole[cells], self._value[cells] = False, values[which]
        n_holes = np.add.reduceat(self.is_hole, ensemble.first_cell[:-1])
        self.columns: list[int] = np.flatnonzero(n_holes).tolist()

    def hold(self, points: Ints, anchors: Ints) -> Bools:
        """Which of the points lie in a hole."""
        cells = points[:, self.columns]
        return np.asarray((self.is_hole[cells] & (cells != anchors[:, self.columns])).any(axis=1))

    def with_allowed_values(self, inputs: Floats, points: Ints, anchors: Ints) -> Floats:
        for column in self._allowed:
            moved = points[:, column] != anchors[:, column]
            inputs[moved, column] = self._value[points[moved, column]]
        return inputs


def snapped(ensemble: RankedEnsemble, grid: Grid) -> RankedEnsemble:
    """For making inputs of cells: each runs from its first multiple to its last."""
    steps = grid.take(np.repeat(np.arange(len(ensemble.integer)), np.diff(ensemble.first_cell)))
    bottom, top = steps.ceil(ensemble.cell_bottom), steps.floor(ensemble.cell_top)
    inner = steps.written(bottom, ROUND_CEILING), steps.written(top, ROUND_FLOOR)
    bottom, top = np.where(inner[0] <= inner[1], inner, (bottom, top))
    return replace(ensemble, cell_bottom=bottom, cell_top=top, integer=ensemble.integer | grid.has_step)


def beside_doubt(
    ensemble: RankedEnsemble, columns: Mapping[int, Column]
) -> tuple[RankedEnsemble, RankedEnsemble]:
    """The cells cut down to the values that surely lie in them, and widened to all that may."""
    sure, possible = (np.array([ensemble.cell_bottom, ensemble.cell_top]) for _ in range(2))
    for index, column in columns.items():
        if column.doubtful is not None:
            cells = slice(*ensemble.first_cell[index : index + 2])
            (lowest, bottom), (top, highest) = map(column.around_doubt, sure[:, cells])
            if ensemble.integer[index]:
                bottom, top = np.ceil(bottom), np.floor(top)
            else:
                possible[:, cells] = lowest, highest
            sure[:, cells] = np.where(bottom <= top, [bottom, top], sure[:, cells])
    narrowed = replace(ensemble, cell_bottom=sure[0], cell_top=sure[1])
    return narrowed, replace(ensemble, cell_bottom=possible[0], cell_top=possible[1])


def nearest_inputs(ensemble: RankedEnsemble, points: Ints, anchors: Ints, rows: Floats) -> Floats:
    """The input in each point's cells that is closest to its row."""
    nearest = np.clip(rows, ensemble.cell_bottom[points], ensemble.cell_top[points])
    return np.where(points == anchors, rows, off_the_edge_of_zero(nearest))


def plain_inputs(ensemble: RankedEnsemble, points: Ints, anchors: Ints, box: Box, which: Ints) -> Floats:
    """An input in each point's cells and in the line `which` of a box of inputs, fit to be written down.

    A value that must change becomes a short decimal well inside its cell, so that it survives a
    CSV reader that is off by an ulp, and a cast to float32.
    """
    inputs, changed = box.anchor[which], np.flatnonzero(points != anchors)
    line, cell = which[changed // points.shape[1]], points.ravel()[changed]
    # Several points of one line often share a cell, which is then worked out once.
    place, keys = pd.factorize(line.astype(np.int64) << 32 | cell)
    line, cell = keys >> 32, keys & 0xFFFFFFFF
    column = np.searchsorted(ensemble.first_cell, cell, side="right") - 1
    low = np.maximum(ensemble.cell_bottom[cell], box.lower[line, column])
    high = np.minimum(ensemble.cell_top[cell], box.upper[line, column])
    nearest = np.clip(box.anchor[line, column], low, high)
    with np.errstate(all="ignore"):
        width = np.minimum(high - low, np.maximum(1.0, np.abs(nearest)))
        middle = np.where(nearest == low, low + width / 2, high - width / 2)
        decimals = np.clip(np.ceil(-np.log10(width / 2)), 0, _EXACT_POWERS_OF_TEN)
        short = np.round(middle * 10**decimals) / 10**decimals
    usable = (low <= short) & (short <= high) & ~ensemble.integer[column]
    inputs.flat[changed] = np.where(usable, short + 0.0, nearest)[place]
    return inputs


def path_splits(ensemble: RankedEnsemble, point: Ints, trees: Ints | slice = slice(None)) -> Array:
    """The splits that the point meets in these trees."""
    packed, met = ensemble.packed, np.empty(len(ensemble.packed.nodes), dtype=np.uint32)
    count = _follow_paths(packed, np.array(point, np.int32), packed.roots[trees].copy(), met)
    return packed.nodes[met[:count]]


@entry_point
def _follow_paths(packed: PackedNodes, point: Ints, roots: Ints, met: Ints) -> int:
    count = 0
    for index in roots:
        while packed.nodes[index].column != LEAF:
            met[count], count = index, count + 1
            index = child_at(packed, index, point[packed.nodes[index].column])
    return count


@kernel
def child_at(packed: PackedNodes, index: int, cell: int) -> int:
    node = packed.nodes[index]
    goes_left = packed.missing_left[index] if cell == MISSING else cell <= node.cut
    return node.left if goes_left else node.right  # type: ignore[no-any-return]


def constant_region(ensemble: RankedEnsemble, point: Ints, trees: Ints | slice) -> tuple[Ints, Ints]:
    """The first and last cells of the box around `point` in which `trees` keep their leaves."""
    lower, upper = ensemble.first_cell[:-1].copy(), ensemble.first_cell[1:] - 1
    splits = path_splits(ensemble, point, trees)
    left = point[splits["column"]] <= splits["cut"]
    np.minimum.at(upper, splits["column"][left], splits["cut"][left])
    np.maximum.at(lower, splits["column"][~left], splits["cut"][~left] + 1)
    gap = point == MISSING
    return np.where(gap, MISSING, lower), np.where(gap, MISSING, upper)
