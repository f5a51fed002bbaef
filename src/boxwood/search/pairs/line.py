"""A column's values in order, for a model on two inputs that differ only there."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.data.tables import Table
from boxwood.model.score import Score
from boxwood.query.box import Box
from boxwood.query.trees.query import TreeQuery
from boxwood.search.pairs.searcher import PairSearcher


class Line:
    """The cells of one column, and of its copy, in the order along which the score must not fall."""

    def __init__(self, searcher: PairSearcher, column: int, order: int | Floats) -> None:
        """`order` is 1 or -1 for a number, and otherwise the encoded values."""
        self._order = order
        self._ensemble, recoding = searcher.trees.pruner.ensemble, searcher.space.recoding
        self._whole = whole = Box(*(ends.copy() for ends in searcher.boxes.row(0)))
        self.columns = self._read = (column, len(searcher.pair.columns) - 1)
        if self.columns[0] in recoding.switched:  # a gap has no place in the order
            places = [recoding.switched.index(column) for column in self.columns]
            is_gap = whole.anchor[self.columns[0]] < 0
            cells = (whole.upper if is_gap else whole.lower)[recoding.switches[places]]
            for ends in whole:
                ends[recoding.switches[places]] = cells
            self._read = tuple(recoding.alternatives[places].tolist()) if is_gap else self.columns
        first_cell = self._ensemble.first_cell
        self._offset = int(first_cell[self._read[1]] - first_cell[self._read[0]])
        if isinstance(order, int):
            self.cells = searcher.cells_in(whole, self._read[0])[::order]
        else:
            tops = self._ensemble.cell_top[slice(*first_cell[self._read[0] : self._read[0] + 2])]
            self.cells = first_cell[self._read[0]] + np.searchsorted(tops, order)

    def box(self, first: int, second: int) -> Box:
        box = Box(*(ends.copy() for ends in self._whole))
        for ends in box:
            ends[list(self._read)] = self.cells[first], self.cells[second] + self._offset
        return box

    def ordered(self, first: int, last: int) -> list[Box]:
        """Return boxes that hold every two places between these, with the later one as the first input."""
        if not isinstance(self._order, int):
            return [self.box(b, a) for a, b in itertools.combinations(range(first, last + 1), 2)]
        return [hull_of(self.box(place + 1, place), self.box(last, place)) for place in range(first, last)]

    def spans(self, first: int, last: int, score: Score) -> tuple[list[Box], Score, Any]:
        """Boxes, and a limit on their queries, for every two places between these."""
        if not isinstance(self._order, int) or score.slope is None or last - first < 4:
            return self.ordered(first, last), score, None
        low, high = (self.box(end, end) for end in (first, last)[:: self._order])
        earlier, later = self._read[:: -self._order]
        return [hull_of(low, high)], score, partial(TreeQuery.in_order, first=earlier, second=later)

    def neighbours(self, reach: Callable[[Floats], Floats]) -> list[Box]:
        """For a rising line: boxes that hold every two values, of which one is in the other's reach."""
        ends = self._ensemble.cell_bottom[self.cells], self._ensemble.cell_top[self.cells]
        bottoms, tops = np.clip(ends, -1e300, 1e300)  # a share above 100% reaches furthest from an open end
        with np.errstate(all="ignore"):
            lowest = np.fmin(bottoms - reach(bottoms), tops - reach(tops))
            highest = np.fmax(bottoms + reach(bottoms), tops + reach(tops))
        is_near = ~((tops < lowest[:, None]) | (bottoms > highest[:, None]))
        is_near |= is_near.T
        return [
            hull_of(*(self.box(place, other) for other in (place, *np.flatnonzero(others)[[0, -1]])))
            for place, others in enumerate(is_near)
        ]

    def values_at(self, point: Ints) -> Floats:
        """Categories that share a cell differ in their places, so these are two that are in order."""
        later, earlier = point[self._read[0]], point[self._read[1]] - self._offset
        places = np.flatnonzero(self.cells == later)[-1], np.flatnonzero(self.cells == earlier)[0]
        return np.asarray(self._order)[list(places)]

    def name(self, table: Table, step: int) -> Any:
        if isinstance(self._order, int):
            return float(self._ensemble.cell_top[self.cells[step : step + 2].min()])
        return tuple(table.values_of(np.full(2, self.columns[0]), self._order[step : step + 2]).tolist())


def hull_of(*boxes: Box) -> Box:
    lowers, uppers, anchors = zip(*boxes, strict=True)
    return Box(np.min(lowers, axis=0), np.max(uppers, axis=0), anchors[0])
