"""The changes that are not distances: categories, gaps and dummies, and the values that a number may take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats
from boxwood.data.free import (
    ANY_GAP,
    Allowed,
    Asked,
    allowed_values,
    blank_booleans,
    knows_gaps,
    read_boolean,
)
from boxwood.data.grid import Grid
from boxwood.data.moves import Moves
from boxwood.data.names import is_keyed_by_name, listing
from boxwood.data.tables import Table
from boxwood.errors import InputError


@dataclass(frozen=True, eq=False)
class Choices:
    allowed: Allowed
    """A free column takes only these values between its bounds, and its own."""
    whole: Bools
    """Numeric columns that take whole values only."""
    grid: Grid
    blank: tuple[int, ...]
    """Numeric columns that may become a gap. A categorical one has that among its allowed values."""
    fill: Mapping[int, Array]
    """What a gap may become: the lowest and highest number, or each of these codes."""
    groups: tuple[tuple[int, ...], ...]
    """Dummies, of which exactly one is 1."""
    pinned: Bools
    """Those dummies that keep their value."""
    cost: Floats
    """Of changing a column in one of these ways; NaN where none was given."""
    any_gap: tuple[int, ...] = ()
    """The columns that may become a gap in any spelling."""
    anything: tuple[int, ...] = ()
    """The columns that may hold whatever the model accepts."""
    unsure_gaps: tuple[int, ...] = ()
    """The free columns whose gap a proof covers, but no example uses: training may not have had it."""

    @property
    def discrete(self) -> list[int]:
        """The columns that can change in one of these ways."""
        return sorted({*self.allowed, *self.blank, *self.fill, *self.dummies})

    def with_copies(self, columns: list[int]) -> "Choices":
        """For further columns that may do what these do."""
        copy_of = {column: len(self.whole) + place for place, column in enumerate(columns)}
        every = [*range(len(self.whole)), *columns]
        allowed, fill = (
            {**own, **{copy_of[i]: own[i] for i in columns if i in own}} for own in (self.allowed, self.fill)
        )
        blank = (*self.blank, *(copy_of[index] for index in self.blank if index in copy_of))
        groups = (*self.groups, *(tuple(map(copy_of.__getitem__, g)) for g in self.groups if g[0] in copy_of))
        return Choices(
            allowed,
            self.whole[every],
            self.grid.take(every),
            blank,
            fill,
            groups,
            self.pinned[every],
            self.cost[every],
        )

    @property
    def dummies(self) -> list[int]:
        return [index for group in self.groups for index in group]


def read_fill(table: Table, may_fill: Any) -> dict[int, Any]:
    """By column, what the user gave, or None for anything."""
    if is_keyed_by_name(may_fill):
        asked = table.names.items(may_fill, "may_fill")
    else:
        asked = dict.fromkeys(np.flatnonzero(table.names.mask(may_fill, "may_fill")).tolist())
    for index, given in asked.items():
        if given is not None and not (
            pd.api.types.is_list_like(given) and len(given) and not isinstance(given, Mapping)
        ):
            raise InputError(
                f"column {table.names[index]!r}: `may_fill` takes (low, high), or a list of categories"
            )
    return {
        i: given if given is None else list(given)
        for i, given in asked.items()
        if not table.columns[i].ignored
    }


def read_groups(table: Table, one_hot: Any) -> tuple[tuple[int, ...], ...]:
    given = [] if one_hot is None else list(one_hot.values() if isinstance(one_hot, Mapping) else one_hot)
    if not all(map(pd.api.types.is_list_like, given)):
        raise InputError("one_hot takes a list of groups, each a list of columns, such as [['a', 'b', 'c']]")
    groups = tuple(tuple(table.names.index(name, "one_hot") for name in group) for group in given)
    members = np.bincount([index for group in groups for index in group], minlength=len(table.columns))
    table.names.refuse(members > 1, "`one_hot` names it twice")
    table.refuse_held(members > 0)
    table.names.refuse(
        (members > 0) & table.categorical, "`one_hot` takes columns that the model reads as numbers"
    )
    table.names.refuse(
        (members > 0) & ~(table.movable | table.boolean), "the model drops it, so `one_hot` cannot read it"
    )
    return groups


def read_choices(table: Table, free: Asked, moves: Moves) -> tuple[Table, Choices]:
    """The table comes back with a code for each value that is not one of the model's categories."""
    names, groups = table.names, read_groups(table, moves.get("one_hot"))
    for group in groups:
        values = table.values[:, list(group)]
        if not (is_right := np.isin(values, (0, 1)).all(axis=1) & (values.sum(axis=1) == 1)).all():
            raise InputError(
                f"row {is_right.argmin()}: exactly one of {listing(names[i] for i in group)} must be 1, "
                "and the others 0; with bounds, pass the rows as unperturbed="
            )
    is_dummy, is_fixed = (
        table.marked(i for group in groups for i in group),
        names.mask(moves.get("fixed"), "fixed"),
    )
    is_ignored = np.array([column.ignored for column in table.columns])
    blank, fill = (
        names.mask(moves.get("may_blank"), "may_blank") & ~is_ignored,
        read_fill(table, moves.get("may_fill")),
    )
    table.refuse_held(blank | table.marked(fill))
    names.refuse(is_dummy & (blank | table.marked(fill)), "a dummy in `one_hot` is never a gap")
    for index in np.flatnonzero(blank).tolist():
        if not (table.columns[index].accepts_missing or None in (table.columns[index].categories or ())):
            raise InputError(
                f"column {names[index]!r}: the model refuses a gap there, so `may_blank` cannot apply"
            )

    # For trees these have codes by now. Otherwise their gaps are filled and made as a number's are.
    for index in blank_booleans(table, free):
        listed = free[index] or [False, True, *([np.nan] if table.columns[index].gap_is_category else [])]
        booleans = [value for value in listed if not pd.isna(value)]
        blank[index] |= len(booleans) < len(listed)
        free, fill = {**free, index: booleans}, {index: booleans, **fill} if booleans else fill
    table, allowed = allowed_values(table, {i: listed for i, listed in free.items() if listed != []})
    table, gaps = allowed_values(
        table, {i: [ANY_GAP] for i in np.flatnonzero(blank & table.categorical).tolist()}
    )
    table, codes = allowed_values(table, {i: given for i, given in fill.items() if table.categorical[i]})
    allowed = {
        i: np.union1d(allowed.get(i, gaps.get(i, ())), gaps.get(i, allowed.get(i, ())))
        for i in {**allowed, **gaps}
    }
    whole = (names.mask(moves.get("integer"), "integer") & table.movable) | (
        table.marked({*allowed, *fill}) & table.boolean
    )
    grid = Grid.read(table, moves.get("step"), whole)
    grid.numerator[is_dummy] = 0
    ranges = {i: _fill_range(table, i, given, grid, whole[i]) for i, given in fill.items() if i not in codes}
    cost = names.spread({} if moves.get("cost") is None else moves["cost"], "cost", default=np.nan)
    names.refuse((cost < 0) | np.isinf(cost), "its cost must be finite, and zero or more")
    for group in groups:
        if len(own := np.unique(cost[list(group)][~np.isnan(cost[list(group)])])) > 1:
            raise InputError(
                f"the dummies {listing(names[i] for i in group)} are one column, so give them one cost"
            )
        cost[list(group)] = own[0] if len(own) else np.nan
    numbers = tuple(np.flatnonzero(blank & ~table.categorical).tolist())
    choices = Choices(allowed, whole, grid, numbers, {**codes, **ranges}, groups, is_dummy & is_fixed, cost)
    unlisted = [i for i, listed in free.items() if listed is None and table.categorical[i] and not blank[i]]
    choices = replace(
        choices,
        any_gap=(*np.flatnonzero(blank).tolist(), *(i for i in unlisted if knows_gaps(table, i))),
        unsure_gaps=tuple(i for i in unlisted if table.columns[i].may_know_gaps and not knows_gaps(table, i)),
    )
    if is_keyed_by_name(moves.get("cost")):
        names.refuse(
            ~np.isnan(cost) & ~table.marked(choices.discrete) & ~is_ignored,
            "`cost` is for a column in `free`, `one_hot`, `may_blank` or `may_fill`; `scale` weighs a number",
        )
    return table, choices


def _fill_range(table: Table, index: int, given: list[Any] | None, grid: Grid, is_whole: bool) -> Floats:
    where, column = f"column {table.names[index]!r}", table.columns[index]
    if table.boolean[index]:
        values = [0, 1] if given is None else [read_boolean(table, index, value) for value in given]
        given = [min(values), max(values)]
    try:
        low, high = (None, None) if given is None else given
        ends = np.array([-np.inf if low is None else low, np.inf if high is None else high], dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{where}: it is a number, so `may_fill` takes (low, high)") from None
    first, last = grid.take([index]).inside(
        np.maximum(ends[:1], column.limits[0]), np.minimum(ends[1:], column.limits[1])
    )
    ends = np.concatenate([np.ceil(first), np.floor(last)] if is_whole else [first, last])
    if not ends[0] <= ends[1]:
        raise InputError(f"{where}: the range in `may_fill` holds no value that the column can take")
    return ends
