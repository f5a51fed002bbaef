"""Trees with their thresholds ranked, and the evaluator that mirrors the library.

A column's sorted thresholds cut it into *cells*, inside which no tree changes. Cells are numbered
through all columns, a *point* is one cell a column, and every split is `point[column] <= cut`.
Nothing after this compares input floats.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.compiled import entry_point, unsigned
from boxwood.compiled.workspace import Workspace
from boxwood.model.scoring import Scoring
from boxwood.model.trees import LEAF, FlatEnsemble

MISSING = -1
"""The cell of a missing number."""

_ROWS_IN_STEP = 8

NODE = np.dtype([("column", np.int32), ("cut", np.int32), ("left", np.uint32), ("right", np.uint32)])


@dataclass(frozen=True, eq=False)
class PackedNodes(Workspace):
    """What kernels read of a model."""

    nodes: Array
    """`NODE` records. At a leaf, `left` is its row in `values`."""
    missing_left: Bools
    values: Floats
    roots: Ints
    outputs: Ints
    shares_nodes: Bools
    """One entry: whether any node has two parents."""


@dataclass(frozen=True, eq=False)
class RankedEnsemble:
    packed: PackedNodes
    scoring: Scoring
    first_cell: Ints
    """Column `c` has the cells `first_cell[c] .. first_cell[c + 1] - 1`."""
    cell_top: Floats
    """The largest value in each cell."""
    cell_bottom: Floats
    first_leaf: Ints
    integer: Bools
    is_refused: Bools
    """The cells on which the library fails."""

    @classmethod
    def rank(
        cls,
        trees: FlatEnsemble,
        scoring: Scoring,
        integer: Bools,
        undefined: Sequence[tuple[int, float, float]] = (),
        further_cuts: Sequence[tuple[int, float]] = (),
    ) -> Self:
        """Rank the thresholds. `integer` marks the columns that take whole values only.

        Each closed interval of a column that is `undefined` gets cells of its own. Cells also end at
        the `further_cuts`, each a column and a threshold.
        """
        splits = np.flatnonzero(trees.column != LEAF)
        # A last threshold at infinity gives every column its top cell.
        columns, lows, highs = np.reshape(undefined, (-1, 3)).T
        cut_columns, cuts = np.reshape(further_cuts, (-1, 2)).T
        columns = np.concatenate([np.arange(len(integer)), columns, columns, cut_columns]).astype(int)
        tops = [np.full(len(integer), np.inf), np.nextafter(lows, -np.inf), highs, cuts]
        column = np.concatenate([trees.column[splits], columns])
        threshold = np.concatenate([trees.threshold[splits], *tops])
        # Flooring merges the cells that hold no whole number into their neighbours.
        threshold = np.where(integer[column], np.floor(threshold), threshold)
        order = np.lexsort((threshold, column))
        column, threshold = column[order], threshold[order]
        is_new = np.concatenate([[True], (column[1:] != column[:-1]) | (threshold[1:] != threshold[:-1])])
        cell = np.empty(len(order), dtype=np.int32)
        cell[order] = np.cumsum(is_new) - 1

        cell_column, cell_top = column[is_new], threshold[is_new]
        first_cell = np.searchsorted(cell_column, np.arange(len(integer) + 1)).astype(np.int32)
        with np.errstate(over="ignore"):
            cell_bottom = np.nextafter(np.roll(cell_top, 1), np.inf)
        cell_bottom = np.where(integer[cell_column], np.ceil(cell_bottom), cell_bottom)
        cell_bottom[first_cell[:-1]] = -np.inf

        nodes = np.zeros(len(trees.column), dtype=NODE)
        nodes["column"], nodes["left"], nodes["right"] = trees.column, trees.left, trees.right
        nodes["cut"][splits] = cell[: len(splits)]
        parents = np.bincount(np.concatenate([trees.left[splits], trees.right[splits]]), minlength=1)
        packed = PackedNodes(
            nodes,
            np.array(trees.missing_left, dtype=bool),
            np.array(trees.values, dtype=np.float64, order="C"),
            trees.roots.astype(np.uint32),
            trees.outputs.astype(np.int32),
            np.array([parents.max() > 1]),
        )
        is_refused = np.zeros(len(cell_top), dtype=bool)
        for index, low, high in undefined:
            is_refused |= (cell_column == index) & (low <= cell_bottom) & (cell_top <= high)
        return cls(packed, scoring, first_cell, cell_top, cell_bottom, trees.first_leaf, integer, is_refused)

    def cells(self, rows: Floats) -> Ints:
        """The point of each encoded row."""
        points = np.empty(rows.shape, dtype=np.int32)
        _find_cells(self.first_cell, self.cell_top, np.require(rows, np.float64, ["C", "W", "E"]), points)
        return points

    def leaves(self, points: Ints) -> Ints:
        """Points x trees: the row in `packed.values` that each point reaches."""
        leaves = np.empty((len(points), len(self.packed.roots)), dtype=np.uint32)
        _find_leaves(
            self.packed,
            np.require(points, np.int32, ["C", "W"]),
            leaves,
            np.empty(leaves.shape[1], np.uint32),
        )
        return leaves

    def sums(self, points: Ints) -> Floats:
        """Points x outputs, added in the library's order and precision."""
        return self._added(self.scoring.base, self.packed, self.leaves(points))

    def possible_sums(self, points: Ints) -> list[Floats]:
        """The sums and then, if the scoring has a variant, that variant's."""
        leaves, variant = self.leaves(points), self.scoring.variant
        found = [self._added(self.scoring.base, self.packed, leaves)]
        return found if variant is None else [*found, self._added(variant.base, self._variant_nodes, leaves)]

    @cached_property
    def _variant_nodes(self) -> PackedNodes:
        variant = self.scoring.variant
        assert variant is not None
        return self.packed if variant.values is None else replace(self.packed, values=variant.values.copy())

    def _added(self, base: Floats, packed: PackedNodes, leaves: Ints) -> Floats:
        sums = np.tile(base.astype(np.float64), (len(leaves), 1))
        _add_leaves(packed, leaves, self.scoring.in_float32, sums)
        return sums.astype(base.dtype)

    def trees_of(self, outputs: Any) -> Ints:
        """The trees that add to any of these sums."""
        slots = np.asarray(outputs) - self.packed.outputs[:, None]
        return np.flatnonzero(((slots >= 0) & (slots < self.packed.values.shape[1])).any(axis=1))

    def labels(self, points: Ints) -> Ints:
        return self.scoring.labels(self.sums(points))


@entry_point
def _find_cells(first_cell: Ints, cell_top: Floats, rows: Floats, points: Ints) -> None:
    """Binary searches without branches, for several rows in step, so that their loads overlap."""
    for start in range(0, len(rows), _ROWS_IN_STEP):
        batch = range(np.uint64(start), np.uint64(min(start + _ROWS_IN_STEP, len(rows))))
        for column in range(rows.shape[1]):
            for row in batch:
                points[row, column] = first_cell[column]
            candidates = first_cell[column + 1] - first_cell[column]
            while candidates > 1:
                half = candidates >> 1
                for row in batch:
                    points[row, column] += half * (
                        cell_top[unsigned(points[row, column] + half - 1)] < rows[row, column]
                    )
                candidates -= half
            for row in batch:
                if np.isnan(rows[row, column]):
                    points[row, column] = MISSING


@entry_point
def _find_leaves(packed: PackedNodes, points: Ints, leaves: Ints, walking: Ints) -> None:
    """A row goes down all the trees in step, so that their loads overlap and no branch is mispredicted."""
    nodes = packed.nodes
    for row in range(len(points)):
        point, at, count = points[row], leaves[row], 0
        for tree in range(len(at)):
            at[tree], walking[unsigned(count)] = packed.roots[tree], tree
            count += nodes[at[tree]].column != LEAF
        while count:
            trees, count = walking[:count], 0
            for tree in trees:
                node = nodes[at[tree]]
                cell = point[unsigned(node.column)]
                goes_left = packed.missing_left[at[tree]] if cell == MISSING else cell <= node.cut
                at[tree] = node.right + (np.int64(node.left) - node.right) * goes_left
                walking[unsigned(count)] = tree
                count += nodes[at[tree]].column != LEAF
        for tree in range(len(at)):
            at[tree] = nodes[at[tree]].left


@entry_point
def _add_leaves(packed: PackedNodes, leaves: Ints, in_float32: Bools, sums: Floats) -> None:
    for tree in range(leaves.shape[1]):
        for row in range(len(leaves)):
            for slot in range(packed.values.shape[1]):
                output = unsigned(packed.outputs[tree] + slot)
                total = sums[row, output] + packed.values[leaves[row, tree], slot]
                # float64 is wide enough that rounding its sum of two float32s is float32 addition.
                sums[row, output] = np.float32(total) if in_float32[output] else total
