"""What each field of a row may hold in its domain, in steps.

A field goes by its column or, for a group of dummies, by the first. A group's value is the position of its 1.
"""

from typing import NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.model.columns import union_of
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel
from boxwood.region.extents import Extent
from boxwood.region.region import Block

TOLERANCE = 1e-4
"""Where a model changes continuously, an end is found to this share of `Field.size_at` it."""
_NO_NUMBERS = np.zeros((0, 2))
_FARTHEST_TRIED = 1e30


class Field(NamedTuple):
    column: int
    own: float
    """The row's value."""
    steps: Floats
    """Closed intervals in order, none of which a split divides. Each category is one."""
    has_gap: bool
    """For a number. A categorical column's gap is one of its codes."""
    is_a_set: bool
    is_whole: bool
    is_flat: bool
    """Whether only splits read it, so that all the values of a step act alike."""
    is_linked: bool
    """Whether a formula reads it."""

    @property
    def as_in_the_row(self) -> Extent:
        is_gap = bool(np.isnan(self.own))
        return Extent(_NO_NUMBERS if is_gap else np.array([[self.own, self.own]]), is_gap)

    def size_at(self, value: float) -> float:
        """Return the value's size, but at least 1, and at most the width of the domain."""
        return min(max(abs(value), 1.0), float(self.steps[-1, 1]) - float(self.steps[0, 0]))

    def after(self, value: float, way: int) -> float:
        """Return the domain's next value, up for a `way` of 1 and down for -1; NaN if there is none."""
        lows, highs = (self.steps if way > 0 else -self.steps[::-1, ::-1]).T
        if way * value >= highs[-1]:
            return np.nan
        beyond = np.nextafter(way * value, np.inf)
        beyond = np.ceil(beyond) if self.is_whole else beyond
        return float(way * max(beyond, lows[highs.searchsorted(beyond)])) + 0.0

    def step_of(self, value: float) -> int:
        return int(self.steps[:, 1].searchsorted(value))

    def samples(self, count: int) -> Floats:
        """Return a value of each step or, unless it is flat, all their ends and `count` values between."""
        ends = self.steps.clip(-_FARTHEST_TRIED, _FARTHEST_TRIED).clip(self.steps[:, :1], self.steps[:, 1:])
        centre = 0.0 if np.isnan(self.own) else self.own
        if self.is_flat or self.is_a_set or not len(ends):
            return np.asarray(np.clip(centre, ends[:, 0], ends[:, 1]))
        low, high = ends[0, 0], ends[-1, 1]
        if high - low < _FARTHEST_TRIED:
            between = np.linspace(low, high, count)
        else:
            moves = max(abs(centre), 1.0) * np.geomspace(1e-3, 1e3, count // 2)
            between = np.concatenate([centre - moves, centre + moves])
        between = np.round(between) if self.is_whole else between
        return np.union1d(ends, between[are_in(Extent(self.steps, False), between)])


def are_in(extent: Extent, values: Floats) -> Bools:
    lows, highs = extent.intervals.T
    is_inside = np.append(lows, np.nan)[highs.searchsorted(values)] <= values
    return np.asarray(is_inside | (np.isnan(values) & extent.has_gap))


class Fields:
    """Those of a block's rows."""

    def __init__(self, model: Model, block: Block) -> None:
        self.model, self.block = model, block
        self.groups = {group[0]: list(group) for group in block.choices.groups}
        formulas = (*(column.formula for column in block.columns), *block.choices.constraints)
        self._linked = {index for formula in formulas if formula for index in formula.term.columns()}
        self._steps: dict[tuple[int, bytes], Floats] = {}

    def of(self, row: int, column: int, *, is_a_group: bool) -> Field:
        block, choices, model = self.block, self.block.choices, self.model
        members = self.groups[column] if is_a_group else [column]
        is_linked = not self._linked.isdisjoint(members)
        is_flat = (
            isinstance(model, TreeModel)
            and not is_linked
            and block.columns[column].doubtful is None
            and not any(term.column in members for term in model.terms)
        )
        own = float(block.anchor[row, members].argmax() if is_a_group else block.anchor[row, column])
        if is_a_group or block.columns[column].categories is not None:
            others = np.flatnonzero(block.upper[row, members]) if is_a_group else choices.allowed.get(column)
            steps = Extent.of_codes(np.union1d([] if others is None else others, [own])).intervals
            return Field(column, own, steps, False, True, True, is_flat, is_linked)
        may_switch = column in block.switches and bool(block.switches[column][row])
        if np.isnan(own) and not may_switch:
            intervals = _NO_NUMBERS
        elif column in choices.intervals:
            intervals = choices.intervals[column]
            intervals = intervals if np.isnan(own) else np.vstack([intervals, [own, own]])
        elif np.isnan(own):
            intervals = choices.fill[column][None, [0, -1]]
        else:
            intervals = np.array([[block.lower[row, column], block.upper[row, column]]])
        if (key := (column, intervals.tobytes())) not in self._steps:
            self._steps[key] = self._cut_at_splits(column, intervals)
        has_gap, is_whole = may_switch or bool(np.isnan(own)), bool(choices.whole[column])
        return Field(column, own, self._steps[key], has_gap, False, is_whole, is_flat, is_linked)

    def _cut_at_splits(self, column: int, intervals: Floats) -> Floats:
        if (joined := union_of([intervals.astype(np.float64)])) is None:
            return _NO_NUMBERS
        lows, highs = joined.T
        if isinstance(self.model, TreeModel):
            ensemble = self.model.ensemble()
            cells = np.arange(*ensemble.first_cell[column : column + 2])
            cells = cells[~ensemble.is_refused[cells]]
            lows = np.maximum.outer(lows, ensemble.cell_bottom[cells]).ravel()
            highs = np.minimum.outer(highs, ensemble.cell_top[cells]).ravel()
        if self.block.choices.whole[column]:
            lows, highs = np.ceil(lows), np.floor(highs)
        return np.asarray(np.column_stack([lows, highs])[lows <= highs] + 0.0)
