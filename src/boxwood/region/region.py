"""A region: the inputs that a question is about, as one box for each row or one for a whole domain."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from boxwood.arrays import Bools, Floats, Ints
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.columns import Column, Unseen
from boxwood.model.derivation import are_admitted, derived_indices, moved, with_derived_values
from boxwood.region import description
from boxwood.region.choices import Choices
from boxwood.region.grid import Grid
from boxwood.region.perturbation import Perturbation

Bounds = Callable[[Ints], tuple[Floats, Floats, Floats]]

_SPARE_ULPS, _SPARE_SHARE = 4, 1e-9
"""By this much, which is rounding, an input may miss a ball and count as inside."""
NOTHING_TO_CHECK = "it has one value in the domain, so the check could not fail; give it more in `domain`"


class Metric(NamedTuple):
    norm: float
    units: Floats
    """What a distance of 1 is in each column; 0 where a change costs nothing."""
    is_share: Bools
    """Where that is a share of the row's own value."""
    tolerance: float = 0.0
    """For a network: the share of a distance to which it is pinned down."""


class Block(NamedTuple):
    """Some rows' boxes, encoded. `anchor` is the row itself, or a box's centre."""

    rows: Ints
    lower: Floats
    upper: Floats
    anchor: Floats
    choices: Choices
    switches: Mapping[int, Bools]
    """For each column in `choices.blank` or `choices.fill`: the rows that can lose or gain a value there."""
    unseen: Unseen
    columns: Sequence[Column]
    ball: Metric | None = None
    radius: float = np.inf

    def with_copies(self, columns: list[int]) -> "Block":
        """With further columns that may do what these do."""
        copies = dict(enumerate(columns, self.anchor.shape[1]))
        lower, upper, anchor = (np.hstack([v, v[:, columns]]) for v in (self.lower, self.upper, self.anchor))
        switches = {**self.switches, **{c: self.switches[i] for c, i in copies.items() if i in self.switches}}
        unseen = {**self.unseen, **{c: self.unseen[i] for c, i in copies.items() if i in self.unseen}}
        place_of = {index: copy for copy, index in copies.items()}
        described = (*self.columns, *(moved(self.columns[i], lambda j: place_of.get(j, j)) for i in columns))
        return Block(
            self.rows, lower, upper, anchor, self.choices.with_copies(columns), switches, unseen, described
        )

    def with_formulas(self, columns: Sequence[Column]) -> "Block":
        """With further derived columns."""
        described, added = (*self.columns, *columns), ((0, 0), (0, len(columns)))
        anchor = with_derived_values(described, np.pad(self.anchor, added))
        lower, upper = (np.hstack([ends, anchor[:, ends.shape[1] :]]) for ends in (self.lower, self.upper))
        return self._replace(
            lower=lower,
            upper=upper,
            anchor=anchor,
            choices=self.choices.padded(len(columns)),
            columns=described,
        )

    def take(self, positions: Ints) -> "Block":
        rows, lower, upper, anchor = (values[positions] for values in self[:4])
        switches = {index: may_switch[positions] for index, may_switch in self.switches.items()}
        return self._replace(rows=rows, lower=lower, upper=upper, anchor=anchor, switches=switches)

    def holding(self, is_held: Bools) -> "Block":
        """With the marked columns at the rows' own values."""
        lower, upper = (np.where(is_held, self.anchor, ends) for ends in (self.lower, self.upper))
        switches = {index: may_switch & ~is_held[index] for index, may_switch in self.switches.items()}
        return self._replace(lower=lower, upper=upper, switches=switches)

    @property
    def fields(self) -> Ints:
        """For each column, the one that stands for it: itself or, for a dummy, the first of its group."""
        fields = np.arange(len(self.columns))
        for group in self.choices.groups:
            fields[list(group)] = group[0]
        return fields

    def changed(self, positions: Ints, inputs: Floats) -> Bools:
        """Inputs x columns: where each differs from its row, derived columns aside."""
        anchors = self.anchor[positions]
        is_changed: Bools = (inputs != anchors) & ~(np.isnan(inputs) & np.isnan(anchors))
        is_changed[:, derived_indices(self.columns)] = False
        return is_changed

    def distances(self, metric: Metric, positions: Ints, inputs: Floats) -> Floats:
        return _distances(self.choices, derived_indices(self.columns), metric, self.anchor[positions], inputs)

    def admits(self, inputs: Floats) -> Bools:
        """Say which encoded inputs meet the constraints, and have derived values that the model accepts."""
        return are_admitted(self.columns, self.choices.constraints, inputs, self.unseen)

    @property
    def are_read(self) -> Bools:
        """The columns that are the model's, and not only a constraint's."""
        return np.array([not column.only_in_constraints for column in self.columns])

    def has_room(self) -> Bools:
        """Rows x columns: where a value can change."""
        has_room: Bools = self.lower < self.upper
        for index, switches in self.switches.items():
            has_room[:, index] |= switches
        return has_room

    def contains(self, positions: Ints, inputs: Floats) -> Bools:
        """Whether each encoded input lies in the box of the row at its position in the block."""
        choices, anchor = self.choices, self.anchor[positions]
        is_inside = (self.lower[positions] <= inputs) & (inputs <= self.upper[positions])
        for index, values in choices.allowed.items():
            is_inside[:, index] &= _is_listed(choices, index, values, inputs[:, index])
        for index, switches in self.switches.items():
            values, fill = inputs[:, index], choices.fill.get(index, np.full(1, np.nan))
            is_a_fill = (
                _is_listed(choices, index, fill, values)
                if index in choices.listed_fills
                else (fill[0] <= values) & (values <= fill[-1])
            )
            is_inside[:, index] |= switches[positions] & (is_a_fill | np.isnan(values))
        is_inside[:, derived := derived_indices(self.columns)] = True
        if choices.whole.any():
            is_inside &= ~(choices.whole & (np.floor(inputs) < inputs))
        is_in_the_box: Bools = (is_inside | (inputs == anchor) | (np.isnan(inputs) & np.isnan(anchor))).all(
            axis=1
        )
        if derived or choices.constraints:
            is_in_the_box &= self.admits(inputs)
        if self.ball is None:
            return is_in_the_box
        distances = _distances(choices, derived, self.ball, anchor, inputs, _SPARE_ULPS)
        return is_in_the_box & (distances <= self.radius * (1 + _SPARE_SHARE))


@dataclass(frozen=True, eq=False)
class Region:
    """It alone says which boxes are searched, whether they contain an input, and how they are described."""

    table: Table
    """The rows or, if there are none, the lower bounds or a point of the domain."""
    bounds: Bounds
    choices: Choices
    perturbation: Perturbation | None = None
    """None if the bounds were given."""
    has_rows: bool = True
    """False if the anchors are not the user's own rows."""
    radius: float = np.inf
    """A choice that costs more than this lies outside."""
    ball: Metric | None = None
    """If given, only the part of each box that lies within the radius by this metric belongs."""
    is_domain: bool = False
    """Every row has the same box, and that is the whole question."""
    moves_unread: frozenset[int] = frozenset()
    """The columns that were asked to move and have no room in any box, because the model drops them."""

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Ints) -> "Region":
        return replace(self, table=self.table.take(rows), bounds=partial(_of_some, self.bounds, rows))

    def anchors(self, rows: Ints) -> Floats:
        """A block's `anchor`, as a new array."""
        return self.bounds(rows)[2] if self.perturbation is None else self.table.rows(rows)

    def blocks(self) -> Iterator[Block]:
        return (self.block(np.arange(part.start, part.stop)) for part in self.table.parts())

    def block(self, rows: Ints) -> Block:
        (lower, upper, anchor), choices, table = self.bounds(rows), self.choices, self.table
        is_open, grid = ~(choices.cost > self.radius), choices.grid
        if self.perturbation is not None and (self.perturbation.is_share & choices.whole).any():
            grid = Grid(
                np.maximum(grid.numerator, self.perturbation.is_share & choices.whole), grid.denominator
            )
        if grid.has_step.any():
            first, last = grid.inside(lower, upper, grid.spare(anchor))
            lower, upper = np.minimum(first, anchor), np.maximum(last, anchor)
        for index, values in choices.allowed.items():
            held = anchor[:, index]
            ends = choices.ends_of(index, values) if is_open[index] else (held, held)
            lower[:, index], upper[:, index] = np.minimum(held, ends[0]), np.maximum(held, ends[1])
        if choices.whole.any():
            lower[:, choices.whole] = np.ceil(lower[:, choices.whole])
            upper[:, choices.whole] = np.floor(upper[:, choices.whole])
        for group in map(list, choices.groups):
            held, is_loose = anchor[:, group], ~choices.pinned[group] & is_open[group]
            may_be_one = is_loose & (~choices.barred[group] | (held > 0))
            moves = may_be_one & ((held * is_loose).any(axis=1) & (may_be_one.sum(axis=1) > 1))[:, None]
            lower[:, group], upper[:, group] = np.where(moves, 0, held), np.where(moves, 1, held)
        switches = {}
        for index in sorted({*choices.blank, *choices.fill}):
            held = anchor[:, index]
            is_gap = np.isin(held, table.gap_codes(index)) if table.categorical[index] else np.isnan(held)
            switches[index] = np.where(is_gap, index in choices.fill, index in choices.blank) & is_open[index]
        return Block(
            rows, lower, upper, anchor, choices, switches, table.unseen, table.columns, self.ball, self.radius
        )

    def around(self, inputs: Floats) -> Block:
        """The boxes that these encoded inputs would have as rows."""
        assert self.perturbation is not None
        bounds = (*self.perturbation.bounds(inputs), inputs)
        return replace(self, bounds=lambda _: bounds).block(np.arange(len(inputs)))

    def metric(self, norm: float, tolerance: float = 0.0) -> Metric:
        """The one in which these boxes have radius 1."""
        assert self.perturbation is not None
        return Metric(norm, self.perturbation.units, self.perturbation.is_share, tolerance)

    def distances(self, metric: Metric, rows: Ints, inputs: Floats) -> Floats:
        """From each row to its encoded input."""
        return _distances(
            self.choices, derived_indices(self.table.columns), metric, self.anchors(rows), inputs
        )

    def at_radius(self, radius: float, norm: float = np.inf) -> "Region":
        """The same rows, and all that lies within this many times their boxes' radius."""
        assert self.perturbation is not None
        moves = self.perturbation.times(np.inf if norm == 0 and radius else radius)
        ball = None if norm == np.inf else self.metric(norm)
        return replace(
            self,
            bounds=partial(bounds_around, self.table, moves),
            perturbation=moves,
            radius=radius,
            ball=ball,
        )

    def with_radius_one(self) -> "Region":
        """The same boxes, with the costs measured in their radius, as the distances are."""
        if not 0 < self.radius < np.inf:
            return self
        return replace(self, radius=1.0, choices=replace(self.choices, cost=self.choices.cost / self.radius))

    @property
    def rounds_outwards(self) -> bool:
        """Whether a box may take in a value that its radius misses only by rounding."""
        has_shares = self.perturbation is not None and self.perturbation.is_share.any()
        return bool(has_shares or self.choices.grid.has_step.any() or self.choices.whole.any())

    def just_inside(self, radii: Floats) -> list[tuple["Region", Ints]]:
        """From boxes of radius 1, each row's box just inside its own radius. One of radius 0 has none.

        The rows come in groups that can afford the same choices.
        """
        assert self.perturbation is not None
        below = np.where(radii < np.inf, np.nextafter(radii, 0), radii)
        inside = radii * (1 - 1e-6) if self.rounds_outwards else below
        bounds = partial(_around_each, self.table, self.perturbation, inside)
        costs = np.unique([0, *self.choices.cost[self.choices.cost > 0]])
        dearest = np.where(radii > 0, costs.searchsorted(inside, side="right") - 1, -1)
        return [
            (replace(self, bounds=bounds, radius=cost), np.flatnonzero(dearest == i))
            for i, cost in enumerate(costs)
        ]

    def held_by_gaps(self) -> Bools:
        """The rows in which a column that the model uses would move, but is blank."""
        table, moves = self.table, self.perturbation
        would_move = table.movable if moves is None else moves.down + moves.up > 0
        would_move = would_move & table.used & ~table.marked(self.choices.fill)
        return table.rows_with(lambda values, columns: np.isnan(values) & would_move[columns])

    def unmoved(self) -> Bools:
        """The rows in which nothing can move, although something was asked to."""
        is_unmoved = np.concatenate([~self._has_room(block).any(axis=1) for block in self.blocks()])
        # If no row can move and that was no error, the question is about the rows or an unread column.
        return is_unmoved & ~is_unmoved.all()

    def require_movement(self, columns: Bools | None = None) -> None:
        """Raise unless something can move in some row, and each of these columns can."""
        if not len(self) or (columns is None and self._has_room(self.block(np.zeros(1, np.intp))).any()):
            return
        blocks = [self.block(np.zeros(1, np.intp))] if self.is_domain else self.blocks()
        has_room = np.any([self._has_room(block).any(axis=0) for block in blocks], axis=0)
        if columns is not None:
            self.table.names.refuse(
                columns & ~has_room & ~self.table.ignored,
                NOTHING_TO_CHECK,
            )
        elif not has_room.any():
            raise InputError(
                "nothing can move in any row, so there is nothing to prove: each column is fixed, blank, "
                "a share of 0, or beyond the reach of epsilon; "
                "to ask about the rows themselves, give epsilon=0"
            )

    def describe(self, without: Collection[Hashable] = ()) -> list[tuple[str, str]]:
        """Some columns' names, and in words what they may hold or how they may change."""
        return description.lines(self, without)

    def covered(self, row: Ints) -> pd.DataFrame:
        """A row's box, one line a column."""
        return description.box_frame(self, row)

    def notes(self) -> tuple[str, ...]:
        """What a reader of the verdicts alone would miss."""
        return description.notes(self)

    def are_one_float32(self, block: Block) -> Bools:
        """Rows x columns: where all of a box, as from float32's 0.7 to 0.7, is one value of that type."""
        narrow = self.table.float32 & ~self.table.marked(block.switches)
        if not narrow.any():
            return np.zeros(block.lower.shape, dtype=bool)
        with np.errstate(over="ignore"):
            return np.asarray(narrow & (block.lower.astype(np.float32) == block.upper.astype(np.float32)))

    def _has_room(self, block: Block) -> Bools:
        has_room = block.has_room() if self.is_domain else block.has_room() & self.table.traits.are_read
        has_room &= ~self.are_one_float32(block)
        for index, values in self.choices.allowed.items():  # from NaN to None is searched, but is no move
            if self.table.categorical[index] and np.isin(values, gaps := self.table.gap_codes(index)).all():
                has_room[:, index] &= ~np.isin(block.anchor[:, index], gaps)
        if self.ball is not None and self.ball.norm == 0:  # a change counts 1, unless it has a cost
            is_a_choice = self.table.marked(self.choices.discrete) & ~np.isnan(self.choices.cost)
            costs = np.tile(np.where(is_a_choice, self.choices.cost, 1.0), (len(has_room), 1))
            for index in block.switches.keys() - self.choices.allowed.keys():
                costs[~block.switches[index], index] = 1.0
            has_room &= costs <= self.radius
        return has_room


def _is_listed(choices: Choices, index: int, listed: Floats, values: Floats) -> Bools:
    if index not in choices.intervals:
        return np.isin(values, listed)
    low, high = choices.intervals[index].T
    return np.asarray(((low <= values[:, None]) & (values[:, None] <= high)).any(axis=1))


def _distances(
    choices: Choices, derived: list[int], metric: Metric, anchors: Floats, inputs: Floats, spare_ulps: int = 0
) -> Floats:
    norm, columns = metric.norm, np.arange(anchors.shape[1])
    units = np.where(metric.is_share, metric.units * np.abs(anchors), metric.units)
    with np.errstate(all="ignore"):
        spare = spare_ulps and np.maximum(
            spare_ulps * np.spacing(np.abs(anchors)), choices.grid.spare(anchors)
        )
        apart = np.maximum(np.abs(inputs - anchors) - spare, 0)
        moves = np.where(units > 0, apart / units, 0.0) if norm else 1.0
        is_listed = np.isin(columns, [*choices.allowed, *choices.listed_fills, *choices.dummies])
        is_choice = (is_listed & (units == 0)) | (np.isnan(anchors) != np.isnan(inputs))
        costs = np.where(is_choice, np.where(np.isnan(choices.cost), float(norm == 0), choices.cost), moves)
        is_changed = (inputs != anchors) & ~(np.isnan(inputs) & np.isnan(anchors))
        is_changed[:, derived] = False
        is_changed &= ~np.isin(columns, choices.dummies) | (inputs == 1)  # a group counts once
        return np.asarray(np.linalg.norm(np.where(is_changed, costs, 0.0), max(norm, 1), axis=1))


# These are not closures, so that a result can be pickled.
def _of_some(bounds: Bounds, some: Ints, rows: Ints) -> tuple[Floats, Floats, Floats]:
    return bounds(some[rows])


def bounds_around(table: Table, perturbation: Perturbation, rows: Ints) -> tuple[Floats, Floats, Floats]:
    anchor = table.rows(rows)
    return *perturbation.bounds(anchor), anchor


def _around_each(
    table: Table, unit: Perturbation, radii: Floats, rows: Ints
) -> tuple[Floats, Floats, Floats]:
    return bounds_around(table, unit.times(radii[rows, None]), rows)
