"""The links of a block, between a tree model's cells and the values that formulas read."""

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.formulas.intervals import HIGH, LOW, Program
from boxwood.formulas.narrowing import FOUND, find_all, widen_all
from boxwood.model.ensemble import MISSING, RankedEnsemble
from boxwood.query.box import Box
from boxwood.search.links.links import Links

FIRST, LAST = np.iinfo(np.int32).min, np.iinfo(np.int32).max
"""The ends of a box of cells where it has none."""


class LinkedCells:
    """Boxes and points have one line each. It remembers the input that was found for each point."""

    def __init__(self, links: Links, ensemble: RankedEnsemble, bottom: Floats, top: Floats) -> None:
        """`bottom` and `top` enclose all the values that may lie in each cell."""
        self.links, self._bottom, self._top = links, bottom, top
        first, end = ensemble.first_cell[links.columns], ensemble.first_cell[links.columns + 1]
        self._spans = list(
            zip(links.slots.tolist(), links.columns.tolist(), first.tolist(), end.tolist(), strict=True)
        )
        self._reach = np.zeros((2, len(links.program.node_of)))
        self._reach[:, links.slots] = np.clip([top[first], bottom[end - 1]], -1e300, 1e300)
        self._inputs: dict[tuple[int, bytes], tuple[float, Floats]] = {}

    def values_in(self, lower: Ints, upper: Ints, limits: Floats, anchors: Floats) -> Floats:
        """Return the part of the limits that lies in each box of cells."""
        links, boxes = self.links, limits.copy()
        lower, upper, slots = lower[:, links.columns], upper[:, links.columns], links.slots
        boxes[:, LOW, slots] = np.maximum(
            limits[:, LOW, slots], np.where(lower == MISSING, -np.inf, self._bottom[lower])
        )
        boxes[:, HIGH, slots] = np.minimum(
            limits[:, HIGH, slots], np.where(upper == MISSING, np.inf, self._top[upper])
        )
        count = len(links.variables)
        boxes[:, :, :count] = links.with_signed_zeros(boxes[:, :, :count], anchors)
        return boxes

    def narrowed(self, boxes: Box, limits: Floats, anchors: Floats, program: Program) -> tuple[Box, Bools]:
        """Return each box without the cells that hold no input, and whether anything is left of it."""
        values = self.values_in(boxes.lower, boxes.upper, limits, anchors)
        is_possible, lower, upper = (
            self.links.narrow(values, anchors, program),
            boxes.lower.copy(),
            boxes.upper.copy(),
        )
        for slot, column, first, end in self._spans:
            low, high = lower[:, column], upper[:, column]
            is_open = (low < high) & is_possible
            np.copyto(
                low,
                np.clip(first + self._top[first:end].searchsorted(values[:, LOW, slot]), low, high),
                where=is_open,
                casting="unsafe",
            )
            last = first + self._bottom[first:end].searchsorted(values[:, HIGH, slot], side="right") - 1
            np.copyto(high, np.clip(last, low, high), where=is_open, casting="unsafe")
        return Box(lower, upper, np.clip(boxes.anchor, lower, upper)), is_possible

    def widened(self, values: Floats, limits: Floats, anchors: Floats, program: Program) -> Floats:
        """Return boxes around these, which hold no input either."""
        values = values.copy()
        widen_all(program, values, limits, anchors, self._reach)
        return values

    def cells_within(self, values: Floats, limits: Floats, width: int) -> tuple[Ints, Ints]:
        """Return the boxes of the cells whose parts in the limits lie wholly in these boxes of values."""
        lower, upper = (np.full((len(values), width), end, dtype=np.int32) for end in (FIRST, LAST))
        for slot, column, first, end in self._spans:
            low, high = values[:, LOW, slot], values[:, HIGH, slot]
            lower[:, column] = np.where(
                low > limits[:, LOW, slot], first + self._bottom[first:end].searchsorted(low), FIRST
            )
            last = first + self._top[first:end].searchsorted(high, side="right") - 1
            upper[:, column] = np.where(high < limits[:, HIGH, slot], last, LAST)
        return lower, upper

    def cells_at(self, values: Floats, points: Ints) -> Ints:
        """Return the points with the cells of these inputs' slots."""
        points = points.copy()
        for slot, column, first, end in self._spans:
            cells = first + self._top[first:end].searchsorted(values[:, slot])
            points[:, column] = np.where(np.isnan(values[:, slot]), points[:, column], cells)
        return points

    def points_of(
        self, inputs: Floats, points: Ints, rows: Ints, program: Program
    ) -> tuple[Ints, Floats, Ints]:
        """Return which of these values are inputs, their slots, and the points with their cells."""
        boxes, statuses = self.links.limits[rows], np.zeros(len(rows), np.int32)
        boxes[:, :, -1] = -np.inf, np.inf  # the cost
        low, high = boxes[:, :, : inputs.shape[1]].swapaxes(0, 1)
        low[:] = high[:] = np.clip(np.where(program.whole, np.round(inputs), inputs), low, high)
        find_all(program, boxes, self.links.anchors[rows], 1, 0, statuses)
        which = np.flatnonzero(statuses == FOUND)
        return which, boxes[which, LOW], self.cells_at(boxes[which, LOW], points[which])

    def remember(self, row: int, point: Ints, values: Floats, cost: float = 0.0) -> None:
        if cost <= self._inputs.get(key := (row, point.tobytes()), (np.inf,))[0]:
            self._inputs[key] = cost, values

    def input_at(self, row: int, point: Ints) -> Floats | None:
        return self._inputs.get((row, point.tobytes()), (0, None))[1]
