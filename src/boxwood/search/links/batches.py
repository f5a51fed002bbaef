"""Decides many rows with linked columns at once, by cutting out of each box the points that have no input."""

from collections.abc import Callable, Generator, Iterator

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.backends.base import BatchAnswer
from boxwood.formulas.intervals import LOW
from boxwood.formulas.narrowing import FOUND, NO_INPUT, find_all
from boxwood.query.box import Box
from boxwood.search.links.cells import LinkedCells

_MOST_PIECES = 1024
"""Of one row, which is then left to be asked about alone."""
_MOST_NODES = 16

Solve = Callable[[Box, Ints], Iterator[BatchAnswer]]
"""Decides boxes, given the row that each is a piece of. An answer's `rows` are positions among the boxes."""


class LinkedBatch:
    """A row is proved once none of its pieces is left, unless one of them stayed undecided."""

    def __init__(self, cells: LinkedCells, boxes: Box, solve: Solve) -> None:
        self._cells, self._links, self._boxes, self._solve = cells, cells.links, boxes, solve
        self._random = np.random.default_rng(0)
        self._points, self._stage = boxes.anchor.copy(), ""
        size = len(boxes.anchor)
        self._is_found, self._is_undecided = np.zeros((2, size), dtype=bool)
        self._variables, self._n_pieces = np.zeros((2, size), dtype=int)
        self._seconds = np.zeros(size)

    def answers(self, rows: Ints) -> Iterator[BatchAnswer]:
        pieces, owners = self._boxes.row(rows), rows
        while len(rows):
            unreal, points = yield from self._ask(pieces, owners)
            self._try_real_inputs(owners[unreal], points)
            is_open = self._is_open(owners[unreal])
            pieces, owners = self._cut(pieces.row(unreal[is_open]), owners[unreal[is_open]], points[is_open])
            goes_on = np.isin(rows, owners)
            yield self._answer(rows[~goes_on])
            rows = rows[goes_on]

    def _ask(self, pieces: Box, owners: Ints) -> Generator[BatchAnswer, None, tuple[Ints, Ints]]:
        """Return the pieces in which the backend found a point that has no input, and those points."""
        unreal, points, is_settled = [owners[:0]], [self._points[:0]], np.zeros(len(owners), dtype=bool)
        for answer in self._solve(pieces, owners):
            np.add.at(self._seconds, owners[answer.rows], answer.seconds)
            np.maximum.at(self._variables, owners[answer.rows], answer.variables)
            found, self._stage = answer.rows[answer.found], answer.stage
            has_none = self._look_for_inputs(owners[found], answer.points) == NO_INPUT
            is_settled[answer.rows[answer.proved]] = is_settled[found[has_none]] = True
            unreal.append(found[has_none])
            points.append(answer.points[has_none])
            yield self._answer(owners[:0])  # so that Ctrl-C is noticed
        self._is_undecided[owners[~is_settled]] = True
        return np.concatenate(unreal), np.concatenate(points)

    def _try_real_inputs(self, rows: Ints, points: Ints) -> None:
        """Inputs in the raw cells of a point that has none often flip too, and that saves all the cutting."""
        rows, points = rows[self._is_open(rows)], points[self._is_open(rows)]
        ranges = self._values_at(rows, points)[:, :, : len(self._links.variables)]
        low, high = np.where(np.abs(ranges) < 1e30, ranges, self._links.anchors[rows, None]).swapaxes(0, 1)
        drawn = low + self._random.uniform(-1, 2, low.shape) * (high - low)  # mostly the ends, once clipped
        which, _, points = self._cells.points_of(np.clip(drawn, low, high), points, rows, self._links.program)
        rows = rows[which]
        is_inside = ((self._boxes.lower[rows] <= points) & (points <= self._boxes.upper[rows])).all(axis=1)
        rows, points = rows[is_inside], points[is_inside]
        for answer in self._solve(Box(points, points, points), rows) if len(rows) else ():
            self._look_for_inputs(rows[answer.rows[answer.found]], answer.points)

    def _look_for_inputs(self, rows: Ints, points: Ints) -> Ints:
        inputs, statuses = self._values_at(rows, points), np.zeros(len(rows), np.int32)
        find_all(self._links.program, inputs, self._links.anchors[rows], _MOST_NODES, 0, statuses)
        for index in np.flatnonzero(statuses == FOUND).tolist():
            row = int(rows[index])
            self._cells.remember(row, points[index], inputs[index, LOW], np.inf)
            self._is_found[row], self._points[row] = True, points[index]
        return statuses

    def _cut(self, pieces: Box, owners: Ints, points: Ints) -> tuple[Box, Ints]:
        """Return what is left of the pieces without the empty boxes around their points."""
        cells, program = self._cells, self._links.program
        limits, anchors = self._links.limits[owners], self._links.anchors[owners]
        empty = cells.widened(self._values_at(owners, points), limits, anchors, program)
        lower, upper = cells.cells_within(empty, limits, points.shape[1])
        pieces, parents = _without(
            pieces, np.minimum(lower, points), np.maximum(upper, points), self._links.columns
        )
        pieces, is_possible = cells.narrowed(pieces, limits[parents], anchors[parents], program)
        owners = owners[parents]
        np.add.at(self._n_pieces, owners[is_possible], 1)
        self._is_undecided |= self._n_pieces > _MOST_PIECES
        goes_on = is_possible & self._is_open(owners)
        return pieces.row(goes_on), owners[goes_on]

    def _values_at(self, rows: Ints, points: Ints) -> Floats:
        return self._cells.values_in(points, points, self._links.limits[rows], self._links.anchors[rows])

    def _is_open(self, rows: Ints) -> Bools:
        return np.asarray(~(self._is_found[rows] | self._is_undecided[rows]))

    def _answer(self, rows: Ints) -> BatchAnswer:
        found, effort = self._is_found[rows], (self._seconds[rows], self._variables[rows])
        return BatchAnswer(rows, self._is_open(rows), found, self._points[rows[found]], *effort, self._stage)


def _without(boxes: Box, lower: Ints, upper: Ints, columns: Ints) -> tuple[Box, Ints]:
    """Return what is left of each box around a smaller one, as disjoint pieces, and the box of each piece."""
    rest_lower, rest_upper, pieces = boxes.lower.copy(), boxes.upper.copy(), []
    for column in columns[::-1].tolist():
        below = np.flatnonzero(rest_lower[:, column] < lower[:, column])
        pieces.append((rest_lower[below], rest_upper[below], below))
        pieces[-1][1][:, column], rest_lower[below, column] = lower[below, column] - 1, lower[below, column]
        above = np.flatnonzero(rest_upper[:, column] > upper[:, column])
        pieces.append((rest_lower[above], rest_upper[above], above))
        pieces[-1][0][:, column], rest_upper[above, column] = upper[above, column] + 1, upper[above, column]
    first, last, parents = map(np.concatenate, zip(*pieces, strict=True))
    return Box(first, last, np.clip(boxes.anchor[parents], first, last)), parents
