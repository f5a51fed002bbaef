"""From the cells that a backend has found to inputs that are worth trying."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.ensemble import RankedEnsemble
from boxwood.model.floats import off_the_edge_of_zero
from boxwood.query.box import Box
from boxwood.query.trees.cells import plain_inputs
from boxwood.search.terms.conditions import Condition
from boxwood.search.terms.lattice import Ruler
from boxwood.search.terms.pieces import Layout
from boxwood.search.terms.program import Moves, Suggestion, cheapest_move

_HALVINGS = 2.0 ** -np.array([40, 34, 28, 24, 20, 16, 12, 9, 7, 5, 4, 3, 2, 1])
_AROUND_ONE = np.concatenate([[1], 1 + _HALVINGS, [2, 4], 1 - _HALVINGS[6:]])
_UP_TO_ONE = np.concatenate([2.0 ** -np.arange(128, 16, -8), 2.0 ** -np.arange(16, -1, -1)])
_PLAIN_ROOM, _NEAREST_ROOM = 1e-3, 1e-10


class FoundCells:
    """The part of a box that lies in one point's cells, on which each condition is close to a plane."""

    def __init__(
        self,
        layout: Layout,
        sure: RankedEnsemble,
        box: Box,
        point: Ints,
        conditions: Sequence[Condition],
        *,
        is_plain: bool,
    ) -> None:
        """The `sure` cells hold only values that lie in them on every platform."""
        self._layout, self._anchor, self._every = layout, box.anchor, np.arange(len(point))
        low, high = (np.clip(ends[point], box.lower, box.upper) for ends in (sure.cell_bottom, sure.cell_top))
        first, last = self._ceil(low), self._floor(high)
        self.low, self.high = np.where(first <= last, [first, last], [low, high])
        self.start = nearest = np.clip(box.anchor, self.low, self.high)
        self.start = np.where(nearest == box.anchor, nearest, off_the_edge_of_zero(nearest))
        if is_plain:
            lines = Box(self.low[None], self.high[None], box.anchor[None])
            stays = np.where((nearest < box.anchor) | (nearest > box.anchor), -2, point)
            plain = plain_inputs(sure, point[None], stays[None], lines, np.zeros(1, np.intp))[0]
            self.start = np.where(layout.lattice.is_discrete, self.start, plain)

        readings = np.flatnonzero(layout.are_read(self.start, self.start)[layout.source])
        sources, terms = layout.source[readings], layout.term[readings]
        at_low, at_high, at_start = layout.features(
            readings, np.array([self.low, self.high, self.start])[:, sources]
        )
        with np.errstate(all="ignore"):
            chords = np.where(
                layout.is_affine[terms],
                layout.slope[terms],
                (at_high - at_low) / (self.high - self.low)[sources],
            )
        chords = np.where((self.low < self.high)[sources], chords, 0.0)
        weights = np.array([each.direction for each in conditions]) @ layout.weights[terms].T
        self.slopes = np.array([np.bincount(sources, row * chords, len(point)) for row in weights])
        """Conditions x columns."""
        of_steps = np.abs(layout.weights[terms]).T * layout.roundoff[terms]
        rounding = (of_steps + layout.errors[terms].T) @ np.abs(at_start) + 2 * of_steps @ layout.size[terms]
        left = [
            each.margin(point) / each.scale - each.lead - 2 * each.rounding @ rounding for each in conditions
        ]
        self._shortfalls = -(left + weights @ at_start)
        self._weights = np.bincount(
            sources, np.abs(layout.weights[terms]).sum(axis=1) * np.abs(chords), len(point)
        )

    @cached_property
    def spreads(self) -> Floats:
        """How far each column can move the sums in these cells."""
        return np.where(self._weights > 0, self._weights * np.nan_to_num(self.high - self.low), 0.0)

    @cached_property
    def corner(self) -> Floats:
        """The input that is best for the first condition, and in the columns that it leaves, for the next."""
        corner = self.start
        for slopes in self.slopes[::-1]:
            corner = np.where(slopes > 0, self.high, np.where(slopes < 0, self.low, corner))
        return corner

    def suggestion(self, ruler: Ruler | None, budget: float) -> Suggestion | None:
        """Return the cheapest input that meets the planes, as a move from `start` in every column."""
        moving = np.flatnonzero(self.slopes.any(axis=0))
        start, curvature = self.start[moving], np.zeros(len(moving))
        down, up = start - self.low[moving], self.high[moving] - start
        if ruler is None:
            costs = np.array([down, up]) / (down + up)
        else:
            at_start = ruler.costs(start, moving)
            costs = (ruler.costs(np.array([self.low, self.high])[:, moving], moving) - at_start) / budget
            if ruler.norm == 2:
                units = ruler.units[moving]
                curvature = np.divide(1 / budget, units**2, out=curvature, where=units > 0)
                costs = np.maximum(costs - curvature * np.array([down, up]) ** 2, 0)
        room = _PLAIN_ROOM if ruler is None else _NEAREST_ROOM
        found = cheapest_move(
            self.slopes[:, moving], self._shortfalls, Moves(down, up, costs[0], costs[1], curvature), room
        )
        return found and Suggestion(np.bincount(moving, found.move, len(self.start)), found.multipliers)

    def towards_the_corner(self) -> Floats:
        with np.errstate(invalid="ignore"):
            move = np.nan_to_num(self.corner - self.start)
        return np.vstack([self._along(move, np.append(0, _UP_TO_ONE)), self.corner])

    def near(self, move: Floats) -> Floats:
        return self._along(move, _AROUND_ONE)

    def drawn(self, around: Floats, columns: Bools, count: int) -> Floats:
        """Return inputs whose values in these columns are random, and half of the time at an end."""
        shares = np.clip(np.random.default_rng(0).uniform(-0.5, 1.5, (count, len(around))), 0, 1)
        with np.errstate(invalid="ignore"):
            values = np.clip(self.low * (1 - shares) + self.high * shares, self.low, self.high)
        return np.where(columns & np.isfinite(values), self._ceil(values), around)

    def is_between_values(self, inputs: Floats) -> Bools:
        return np.asarray(self._floor(inputs) < self._ceil(inputs))

    def _along(self, move: Floats, shares: Floats) -> Floats:
        """Where a column takes only some values, the inputs go on to the next, and then stop short of it."""
        inputs = np.where(
            move == 0, self.start, np.clip(self.start + shares[:, None] * move, self.low, self.high)
        )
        if not self._layout.lattice.is_discrete[move != 0].any():
            return inputs
        down, up = self._floor(inputs), self._ceil(inputs)
        ways = move > 0, up - inputs < inputs - down, move < 0
        return np.vstack([np.clip(np.where(goes_up, up, down), self.low, self.high) for goes_up in ways])

    def _ceil(self, values: Floats) -> Floats:
        return self._layout.lattice.ceil(values, self._every, self._anchor)

    def _floor(self, values: Floats) -> Floats:
        return self._layout.lattice.floor(values, self._every, self._anchor)
