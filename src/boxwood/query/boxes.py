"""The boxes to examine, one a row, handed out a block of rows at a time."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.errors import InputError
from boxwood.model.columns import FIRST_CATEGORY_CODE
from boxwood.query.perturbation import Perturbation
from boxwood.query.tables import Table

Bounds = Callable[[Ints], tuple[Floats, Floats, Floats]]


class Block(NamedTuple):
    """Some rows' boxes, encoded. `anchor` is the row itself, or a box's centre."""

    rows: Ints
    lower: Floats
    upper: Floats
    anchor: Floats


@dataclass(frozen=True, eq=False)
class Boxes:
    table: Table
    bounds: Bounds
    free: Bools
    whole: Bools
    """Numeric columns that take whole values only."""
    perturbation: Perturbation | None = None
    """None if the bounds were given."""

    @property
    def integer(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(self.whole).tolist())

    def take(self, rows: Ints) -> "Boxes":
        return replace(self, table=self.table.take(rows), bounds=partial(_of_some, self.bounds, rows))

    def block(self, rows: Ints) -> Block:
        lower, upper, anchor = self.bounds(rows)
        for index in np.flatnonzero(self.free).tolist():
            # The row's own value stays in the box even if it is a gap or was never seen in training.
            categories, own = self.table.columns[index].categories, anchor[:, index]
            first, last = (0, 1) if categories is None else (FIRST_CATEGORY_CODE, len(categories))
            lower[:, index], upper[:, index] = np.minimum(own, first), np.maximum(own, last)
        if self.whole.any():
            lower[:, self.whole], upper[:, self.whole] = (
                np.ceil(lower[:, self.whole]),
                np.floor(upper[:, self.whole]),
            )
        if np.isfinite(limits := self.table.limits).any():
            np.maximum(lower, limits[0], out=lower)
            np.minimum(upper, limits[1], out=upper)
        return Block(rows, lower, upper, anchor)


def boxes_around_rows(
    table: Table,
    perturbation: Perturbation,
    free: Iterable[Hashable] | None,
    integer: Iterable[Hashable] | None,
) -> Boxes:
    is_free, whole = _discrete_columns(table, free, integer)
    _check_range(table, table.values, table.values)
    if whole.any():
        table.refuse(
            whole & (table.values % 1 > 0), "the column is named in `integer`, but this is not whole"
        )
    return Boxes(table, partial(_around, table, perturbation), is_free, whole, perturbation)


def boxes_between(
    lower: Table,
    upper: Table,
    free: Iterable[Hashable] | None,
    integer: Iterable[Hashable] | None,
    anchors: Table | None = None,
) -> Boxes:
    if len(lower) != len(upper):
        raise InputError(f"the lower bounds have {len(lower)} rows, but the upper bounds have {len(upper)}")
    if list(lower.names) != list(upper.names) and lower.columns[0].name is None:
        raise InputError("the lower and upper bounds must have the same columns, in the same order")
    is_free, whole = _discrete_columns(lower, free, integer)
    low, high = lower.values, upper.values
    lower.refuse(np.isnan(low) != np.isnan(high), "one bound is missing; a gap must be in both or in neither")
    if (discrete := (lower.categorical | lower.boolean) & ~is_free).any():
        differ = discrete & ((low < high) | (low > high))
        lower.refuse(differ, "the bounds differ on a categorical column; name it in `free` to let it change")
    lower.refuse((low > high) & ~is_free, "the lower bound is above the upper bound")
    _check_range(lower, low, high)
    if whole.any():
        lower.refuse(whole & (np.ceil(low, dtype=float) > high), "the bounds hold no whole number")
    if anchors is not None:
        if len(anchors) != len(lower):
            raise InputError(f"there are {len(lower)} boxes, but {len(anchors)} unperturbed rows")
        outside = (
            (anchors.values < low) | (anchors.values > high) | (np.isnan(anchors.values) != np.isnan(low))
        )
        lower.refuse(outside & ~is_free, "the unperturbed row lies outside its box")
    bounds = partial(_between, lower, upper, anchors, is_free, whole)
    return Boxes(replace(lower, unseen=upper.unseen), bounds, is_free, whole)


# These are not closures, so that a result can be pickled.
def _of_some(bounds: Bounds, some: Ints, rows: Ints) -> tuple[Floats, Floats, Floats]:
    return bounds(some[rows])


def _around(table: Table, perturbation: Perturbation, rows: Ints) -> tuple[Floats, Floats, Floats]:
    anchor = table.rows(rows)
    return *perturbation.bounds(anchor), anchor


def _between(
    lower: Table, upper: Table, anchors: Table | None, is_free: Bools, whole: Bools, rows: Ints
) -> tuple[Floats, Floats, Floats]:
    low, high = lower.rows(rows).copy(), upper.rows(rows).copy()
    with np.errstate(invalid="ignore"):
        centre = np.where(np.isinf(low) | np.isinf(high), 0.0, low / 2 + high / 2)
    centre = centre if anchors is None else anchors.rows(rows)
    centre = np.clip(centre, np.maximum(low, lower.limits[0]), np.minimum(high, lower.limits[1]))
    if whole.any():
        centre = np.where(whole, np.clip(np.round(centre), np.ceil(low), np.floor(high)), centre)
    return low, high, np.where(is_free, low, centre) if is_free.any() else centre


def _discrete_columns(
    table: Table, free: Iterable[Hashable] | None, integer: Iterable[Hashable] | None
) -> tuple[Bools, Bools]:
    is_free = table.names.mask(free, "free")
    table.names.refuse(
        is_free & table.movable,
        "`free` is for categorical and boolean columns, and the model takes this one as a number; "
        "give it an epsilon, and name it in `integer` if it holds codes",
    )
    incomplete = np.array([not column.names_all_categories for column in table.columns])
    table.names.refuse(
        is_free & incomplete,
        "the model does not store its categories' names; give a table with them all as like=, or --like",
    )
    is_free &= table.categorical | table.boolean
    return is_free, (table.names.mask(integer, "integer") & table.movable) | (is_free & table.boolean)


def _check_range(table: Table, lower: Floats, upper: Floats) -> None:
    if np.isfinite(limits := table.limits).any():
        table.refuse(
            (lower > limits[1]) | (upper < limits[0]), "the value is infinite or too large for the model"
        )
