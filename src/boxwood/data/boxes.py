"""The boxes to examine, one a row, handed out a block of rows at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.data.choices import Choices
from boxwood.data.grid import Grid
from boxwood.data.perturbation import Perturbation
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.columns import Unseen

Bounds = Callable[[Ints], tuple[Floats, Floats, Floats]]

_OUT_OF_RANGE = "the model refuses this value: it is infinite, too large, or outside a step's domain"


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

    def with_copies(self, columns: list[int]) -> "Block":
        """With further columns that may do what these do."""
        width = self.anchor.shape[1]
        lower, upper, anchor = (
            np.hstack([own, own[:, columns]]) for own in (self.lower, self.upper, self.anchor)
        )
        switches, unseen = (
            {**own, **{place: own[i] for place, i in enumerate(columns, width) if i in own}}
            for own in (self.switches, self.unseen)
        )
        return Block(self.rows, lower, upper, anchor, self.choices.with_copies(columns), switches, unseen)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Boxes:
    table: Table
    """The rows or, if there are none, the lower bounds."""
    bounds: Bounds
    choices: Choices
    perturbation: Perturbation | None = None
    """None if the bounds were given."""
    has_rows: bool = True
    """False if the anchors are only the boxes' centres."""
    radius: float = np.inf
    """A choice that costs more than this lies outside."""

    def held_by_gaps(self) -> Bools:
        """The rows in which a column that the model uses would move, but is blank."""
        table, moves = self.table, self.perturbation
        would_move = table.movable if moves is None else moves.down + moves.up > 0
        would_move = would_move & table.used & ~table.marked(self.choices.fill)
        return table.rows_with(lambda values, columns: np.isnan(values) & would_move[columns])

    def anchors(self, rows: Ints) -> Floats:
        """A block's `anchor`, as a new array."""
        return self.bounds(rows)[2] if self.perturbation is None else self.table.rows(rows)

    def take(self, rows: Ints) -> "Boxes":
        return replace(self, table=self.table.take(rows), bounds=partial(_of_some, self.bounds, rows))

    def just_inside(self, radii: Floats) -> list[tuple["Boxes", Ints]]:
        """From boxes of radius 1, each row's box just inside its own radius. One of radius 0 has none.

        The rows come in groups that can afford the same choices.
        """
        assert self.perturbation is not None
        # A box takes in a multiple that it misses only by rounding, and rounds a share unlike a distance.
        is_rounded = self.choices.grid.has_step.any() or self.perturbation.is_share.any()
        inside = radii * (1 - 1e-6) if is_rounded else np.where(radii < np.inf, np.nextafter(radii, 0), radii)
        bounds = partial(_around_each, self.table, self.perturbation, inside)
        costs = np.unique([0, *self.choices.cost[self.choices.cost > 0]])
        dearest = np.where(radii > 0, costs.searchsorted(inside, side="right") - 1, -1)
        return [
            (replace(self, bounds=bounds, radius=cost), np.flatnonzero(dearest == i))
            for i, cost in enumerate(costs)
        ]

    def block(self, rows: Ints) -> Block:
        (lower, upper, anchor), choices, table = self.bounds(rows), self.choices, self.table
        is_open, grid = ~(choices.cost > self.radius), choices.grid
        if self.perturbation is not None and (self.perturbation.is_share & choices.whole).any():
            grid = Grid(
                np.maximum(grid.numerator, self.perturbation.is_share & choices.whole), grid.denominator
            )
        if grid.has_step.any():
            first, last = grid.inside(lower, upper)
            lower, upper = np.minimum(first, anchor), np.maximum(last, anchor)
        for index, values in choices.allowed.items():
            own = anchor[:, index]
            ends = (values[0], values[-1]) if is_open[index] else (own, own)
            lower[:, index], upper[:, index] = np.minimum(own, ends[0]), np.maximum(own, ends[1])
        if choices.whole.any():
            lower[:, choices.whole] = np.ceil(lower[:, choices.whole])
            upper[:, choices.whole] = np.floor(upper[:, choices.whole])
        for group in map(list, choices.groups):
            own, is_loose = anchor[:, group], ~choices.pinned[group] & is_open[group]
            moves = is_loose & (own[:, is_loose].sum(axis=1, keepdims=True) > 0) & (is_loose.sum() > 1)
            lower[:, group], upper[:, group] = np.where(moves, 0, own), np.where(moves, 1, own)
        switches = {}
        for index in sorted({*choices.blank, *choices.fill}):
            own = anchor[:, index]
            is_gap = np.isin(own, table.gap_codes(index)) if table.categorical[index] else np.isnan(own)
            switches[index] = np.where(is_gap, index in choices.fill, index in choices.blank) & is_open[index]
        return Block(rows, lower, upper, anchor, choices, switches, table.unseen)


def boxes_around_rows(
    table: Table, perturbation: Perturbation, choices: Choices, radius: float = np.inf
) -> Boxes:
    _check_rows(table, choices.whole)
    return Boxes(table, partial(_around, table, perturbation), choices, perturbation, radius=radius)


def boxes_between(lower: Table, upper: Table, choices: Choices, unperturbed: Table | None) -> Boxes:
    allowed, whole = choices.allowed, choices.whole
    if len(lower) != len(upper):
        raise InputError(f"the lower bounds have {len(lower)} rows, but the upper bounds have {len(upper)}")
    if unperturbed is not None and len(unperturbed) != len(lower):
        raise InputError(f"there are {len(lower)} boxes, but {len(unperturbed)} unperturbed rows")
    frames = [t for t in (lower, upper, unperturbed) if t is not None and t.container.frame is not None]
    if lower.columns[0].name is None and any(list(table.names) != list(frames[0].names) for table in frames):
        raise InputError("the model has no column names, so the tables must have the same columns, in order")
    is_free = lower.marked([*allowed, *choices.dummies])
    for bounds in (lower, upper):
        _check_numbers(bounds)
    for part in lower.parts():
        _check_bounds(lower, upper, unperturbed, choices, is_free, part)
    if unperturbed is not None:
        _check_rows(unperturbed, whole)
    elif choices.grid.has_step.any():
        raise InputError("`step` applies to values that change, so pass the rows as unperturbed=")
    table = replace(lower, unseen=(upper if unperturbed is None else unperturbed).unseen)
    bounds_of = partial(_between, lower, upper, unperturbed, is_free, whole)
    return Boxes(table, bounds_of, choices, has_rows=unperturbed is not None)


def _check_bounds(
    lower: Table, upper: Table, unperturbed: Table | None, choices: Choices, is_free: Bools, part: slice
) -> None:
    low, high = lower.values[part], upper.values[part]
    own = low if unperturbed is None else unperturbed.values[part]
    refuse, whole = partial(lower.refuse, first_row=part.start), choices.whole
    refuse(np.isnan(low) != np.isnan(high), "one bound is missing; a gap must be in both or in neither")
    if (discrete := (lower.categorical | lower.boolean) & ~is_free).any():
        differ = discrete & ((low < high) | (low > high))
        lower.refuse_held(differ.any(axis=0) & lower.given)
        refuse(differ, "the bounds differ on a categorical column; name it in `free` to let it change")
    refuse((low > high) & ~is_free, "the lower bound is above the upper bound")
    for index, values in choices.allowed.items():
        ends = np.array([low[:, index], high[:, index]])
        uncovered = ((ends != own[:, index]) & ~np.isin(ends, values) & ~np.isnan(ends)).any(axis=0)
        refuse(
            np.outer(uncovered, lower.marked([index])), "a bound is not one of the values that `free` allows"
        )
    if np.isfinite(limits := lower.limits).any():
        refuse((low > limits[1]) | (high < limits[0]), _OUT_OF_RANGE)
    if whole.any():
        refuse(whole & ~is_free & (np.ceil(low, dtype=float) > high), "the bounds hold no whole number")
    if unperturbed is not None:
        outside = (own < low) | (own > high) | (np.isnan(own) != np.isnan(low))
        refuse(outside & ~is_free, "the unperturbed row lies outside its box")


# These are not closures, so that a result can be pickled.
def _of_some(bounds: Bounds, some: Ints, rows: Ints) -> tuple[Floats, Floats, Floats]:
    return bounds(some[rows])


def _around(table: Table, perturbation: Perturbation, rows: Ints) -> tuple[Floats, Floats, Floats]:
    anchor = table.rows(rows)
    return *perturbation.bounds(anchor), anchor


def _around_each(
    table: Table, unit: Perturbation, radii: Floats, rows: Ints
) -> tuple[Floats, Floats, Floats]:
    return _around(table, unit.times(radii[rows, None]), rows)


def _between(
    lower: Table, upper: Table, unperturbed: Table | None, is_free: Bools, whole: Bools, rows: Ints
) -> tuple[Floats, Floats, Floats]:
    low, high = np.maximum(lower.rows(rows), lower.limits[0]), np.minimum(upper.rows(rows), lower.limits[1])
    if unperturbed is not None:
        return low, high, unperturbed.rows(rows)
    with np.errstate(invalid="ignore"):
        centre = np.where((low == lower.limits[0]) | (high == lower.limits[1]), 0.0, low / 2 + high / 2)
    for index, column in enumerate(lower.columns):
        if column.undefined:
            is_refused = column.accepted(centre[:, index]) > centre[:, index]
            other = np.where(column.accepted(high[:, index]) > high[:, index], low[:, index], high[:, index])
            centre[is_refused, index] = other[is_refused]
    centre = np.clip(centre, low, high)
    if whole.any():
        centre = np.where(whole, np.clip(np.round(centre), np.ceil(low), np.floor(high)), centre)
    return low, high, np.where(is_free, low, centre) if is_free.any() else centre


def _check_rows(table: Table, whole: Bools) -> None:
    if np.isfinite(limits := table.limits).any():
        table.refuse_values(
            lambda values, columns: (values > limits[1, columns]) | (values < limits[0, columns]),
            _OUT_OF_RANGE,
        )
    for index, column in enumerate(table.columns):
        if column.undefined:
            is_refused = column.accepted(table.values[:, index]) > table.values[:, index]
            table.refuse_in_column(index, is_refused, "a step is undefined here, and the model fails")
    if whole.any():
        table.refuse_values(
            lambda values, columns: whole[columns] & (values % 1 > 0),
            "the column is named in `integer`, but this is not whole",
        )


def _check_numbers(bounds: Table) -> None:
    """`boxes_around` copies text, so its bounds would hold such a column still."""
    if not bounds.container.is_numeric_array:
        is_text = np.array(
            [place is not None and bounds.container.kinds[place] == "O" for place in bounds.places]
        )
        bounds.names.refuse(
            is_text & bounds.movable & ~bounds.blank_columns(),
            "the bounds hold text, but the model takes numbers; convert it before drawing the boxes",
        )
