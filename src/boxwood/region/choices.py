"""The changes that are not distances: categories, gaps and dummies, and the values that a number may take."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats
from boxwood.data.names import is_keyed_by_name, listing
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.formulas.conditions import COMPARISONS
from boxwood.formulas.linear import inequalities
from boxwood.formulas.terms import COLUMN, Formula
from boxwood.model.model import Model
from boxwood.region.categories import Coder
from boxwood.region.constraints import read_constraints, refuse_other_orders
from boxwood.region.grid import Grid
from boxwood.region.numbers import numbers_in
from boxwood.region.options import Moves
from boxwood.region.values import ValueSet, read_value_set

Allowed = Mapping[int, Array]
"""By column, in order, the encoded values that a row may take besides its own."""
Asked = Mapping[int, ValueSet | None]
"""By column, the values that the user gave, or None for all."""
Groups = tuple[tuple[int, ...], ...]

LIMITED_DUMMY = "a dummy in `one_hot` takes no limits or values of its own; name it in `fixed` to hold it"


@dataclass(frozen=True, eq=False)
class Choices:
    whole: Bools
    """Numeric columns that take whole values only."""
    grid: Grid
    cost: Floats
    """Of changing a column in one of the ways below; NaN where none was given."""
    groups: Groups
    """Dummies, of which exactly one is 1."""
    pinned: Bools
    """Those dummies that keep their value."""
    barred: Bools
    """Those dummies to which the 1 may not move."""
    allowed: Allowed = field(default_factory=dict)
    """A free column takes only these values between its bounds, and its own."""
    blank: tuple[int, ...] = ()
    """Numeric columns that may become a gap. A categorical one has that among its allowed values."""
    fill: Allowed = field(default_factory=dict)
    """What a gap may become: the lowest and highest number or, in `listed_fills`, each of these values."""
    listed_fills: tuple[int, ...] = ()
    intervals: Mapping[int, Floats] = field(default_factory=dict)
    """For a number whose values are listed, in `allowed` or `fill`: the intervals that those stand for."""
    any_gap: tuple[int, ...] = ()
    """The columns that may become a gap in any spelling."""
    anything: tuple[int, ...] = ()
    """The columns that may hold whatever the model accepts."""
    constraints: tuple[Formula, ...] = ()
    stand_ins: tuple[int, ...] = ()
    """The categorical columns in which one unseen value stands for many."""
    unsure_gaps: tuple[int, ...] = ()
    """The free columns whose gap a proof covers, but no example uses: training may not have had it."""

    @property
    def discrete(self) -> list[int]:
        """The columns that can change in one of these ways."""
        return sorted({*self.allowed, *self.blank, *self.fill, *self.dummies})

    @property
    def dummies(self) -> list[int]:
        return [index for group in self.groups for index in group]

    def ends_of(self, index: int, values: Floats) -> tuple[float, float]:
        """A listed value may stand for a whole cell, in which formulas and terms still vary."""
        reached = self.intervals.get(index, values)
        return float(reached.min()), float(reached.max())

    def padded(self, count: int) -> Self:
        """For further columns that have no choice."""
        grid = Grid(
            np.append(self.grid.numerator, [0.0] * count), np.append(self.grid.denominator, [1.0] * count)
        )
        marks: dict[str, Any] = {
            name: np.pad(getattr(self, name), (0, count)) for name in ("whole", "pinned", "barred")
        }
        return replace(self, grid=grid, cost=np.append(self.cost, [np.nan] * count), **marks)

    def with_copies(self, columns: list[int]) -> Self:
        """For further columns that may do what these do."""
        copy_of = {column: len(self.whole) + place for place, column in enumerate(columns)}
        every = [*range(len(self.whole)), *columns]
        copied: dict[str, Any] = {"grid": self.grid.take(every)}
        for name in ("whole", "cost", "pinned", "barred"):
            copied[name] = getattr(self, name)[every]
        for name in ("allowed", "fill", "intervals"):
            by_column = getattr(self, name)
            copied[name] = {**by_column, **{copy_of[i]: by_column[i] for i in columns if i in by_column}}
        for name in ("blank", "listed_fills", "stand_ins"):
            copied[name] = (*getattr(self, name), *(copy_of[i] for i in getattr(self, name) if i in copy_of))
        of_copies = (f for f in self.constraints if copy_of.keys() & f.term.columns())
        copied["constraints"] = (
            *self.constraints,
            *(f.moved(lambda i: copy_of.get(i, i)) for f in of_copies),
        )
        groups = (tuple(map(copy_of.__getitem__, group)) for group in self.groups if group[0] in copy_of)
        return replace(self, groups=(*self.groups, *groups), **copied)


def read_asked(table: Table, given: Any, option: str) -> dict[int, ValueSet | None]:
    """An option that lists columns, or maps them to their values."""
    if not is_keyed_by_name(given):
        return dict.fromkeys(np.flatnonzero(table.names.mask(given, option)).tolist())
    return {
        index: None
        if values is None
        else read_value_set(
            values, f"{option}, column {table.names[index]!r}", lists_categories=option == "free"
        )
        for index, values in table.names.items(given, option).items()
    }


def read_free(table: Table, free: Any, dummies: Collection[int]) -> Asked:
    named = read_asked(table, free, "free")
    table.names.refuse(table.marked(i for i in dummies if named.get(i) is not None), LIMITED_DUMMY)
    asked = {index: values for index, values in named.items() if index not in dummies}
    for index, values in asked.items():
        # With nothing but gaps in it, only a list can say that a column is boolean.
        if table.movable[index] and not (values is not None and np.isnan(table.values[:, index]).all()):
            raise InputError(
                f"column {table.names[index]!r}: `free` is for categorical and boolean columns, and the "
                "model takes this one as a number; give it an epsilon, "
                "and name it in `integer` if it holds codes"
            )
    return {index: values for index, values in asked.items() if not table.columns[index].ignored}


def booleans_with_gaps(table: Table, free: Asked) -> list[int]:
    """The free boolean columns in which a gap is one of the values."""
    return [
        index
        for index, values in free.items()
        if not table.categorical[index]
        and (
            np.isnan(table.values[:, index]).any()
            or (values.gap if values else table.columns[index].gap_is_category)
        )
    ]


def read_groups(names: Any, one_hot: Any) -> Groups:
    given = one_hot.values() if isinstance(one_hot, Mapping) else () if one_hot is None else one_hot
    if not (pd.api.types.is_list_like(given) and all(map(pd.api.types.is_list_like, given := list(given)))):
        raise InputError("one_hot takes a list of groups, each a list of columns, such as [['a', 'b', 'c']]")
    groups = tuple(tuple(names.index(name, "one_hot") for name in group) for group in given)
    names.refuse(
        np.bincount([i for group in groups for i in group], minlength=len(names)) > 1,
        "`one_hot` names it twice",
    )
    return groups


def basic_choices(table: Table, moves: Moves) -> Choices:
    """Read what holds in any kind of region: whole values, steps and dummies."""
    names, groups = table.names, read_groups(table.names, moves.get("one_hot"))
    is_dummy = table.marked(index for group in groups for index in group)
    table.refuse_held(is_dummy)
    names.refuse(is_dummy & table.categorical, "`one_hot` takes columns that the model reads as numbers")
    names.refuse(
        is_dummy & ~(table.movable | table.boolean), "the model drops it, so `one_hot` cannot read it"
    )
    for group in groups:
        values = table.values[:, list(group)]
        if not (is_right := np.isin(values, (0, 1)).all(axis=1) & (values.sum(axis=1) == 1)).all():
            raise InputError(
                f"row {is_right.argmin()}: exactly one of {listing(names[i] for i in group)} must be 1, "
                "and the others 0; with bounds, pass the rows as unperturbed="
            )
    takes_only_whole = np.array([column.is_whole for column in table.columns])
    whole = (names.mask(moves.get("integer"), "integer") | takes_only_whole) & table.movable
    grid = Grid.read(table, moves.get("step"), whole)
    grid.numerator[is_dummy] = 0
    pinned = is_dummy & names.mask(moves.get("fixed"), "fixed")
    cost, constraints = (
        _read_cost(table, moves.get("cost"), groups),
        read_constraints(table, moves.get("constraints")),
    )
    return Choices(whole, grid, cost, groups, pinned, table.marked([]), constraints=constraints)


def read_choices(model: Model, table: Table, free: Asked, moves: Moves) -> tuple[Table, Choices]:
    """The table comes back with a code for each allowed value that is not one of the model's categories."""
    choices, coder, names = basic_choices(table, moves), Coder(table), table.names
    refuse_other_orders(model, table, choices.constraints)
    is_blanked = names.mask(moves.get("may_blank"), "may_blank") & ~table.ignored
    fill = {
        i: v for i, v in read_asked(table, moves.get("may_fill"), "may_fill").items() if not table.ignored[i]
    }
    table.refuse_held(is_blanked | table.marked([*fill, *free]))
    names.refuse(
        table.marked(choices.dummies) & (is_blanked | table.marked(fill)),
        "a dummy in `one_hot` is never a gap",
    )
    # For trees such booleans have codes by now. Otherwise their gaps are filled and made as a number's are.
    for index in booleans_with_gaps(table, free):
        values = free[index]
        is_blanked[index] |= values.gap if values else bool(table.columns[index].gap_is_category)
        fill.setdefault(index, values and replace(values, gap=False))

    allowed, fills, intervals = {}, {}, {}
    is_named_whole = names.mask(moves.get("integer"), "integer")
    for index, values in free.items():
        if not table.categorical[index]:
            allowed[index] = numbers_in(
                model, index, values, f"free, column {names[index]!r}", is_boolean=True
            ).values
        else:
            allowed[index] = (
                coder.of_training(index)
                if values is None
                else coder.listed(index, values, "free", is_whole=is_named_whole[index])
            )
    for index in np.flatnonzero(is_blanked).tolist():
        gaps = coder.gaps(index, every_spelling=True) if table.categorical[index] else []
        if not (gaps or (table.columns[index].accepts_missing and not table.categorical[index])):
            raise InputError(
                f"column {names[index]!r}: the model refuses a gap there, so `may_blank` cannot apply"
            )
        if gaps:
            allowed[index] = np.unique([*allowed.get(index, ()), *gaps])
    for index, values in fill.items():
        table.refuse_gap_markers(index, "ask about such rows with `free`, and not `may_fill`")
        if table.categorical[index]:
            is_whole = is_named_whole[index]
            fills[index] = (
                coder.anything(index, is_whole=is_whole)
                if values is None
                else coder.listed(index, values, "may_fill", is_whole=is_whole)
            )
            continue
        if values and values.gap:
            raise InputError(f"may_fill, column {names[index]!r}: a gap may always stay; give (low, high)")
        if values and table.rounds_for_the_model(index):
            values = values.for_float32()
        kind = {"is_whole": choices.whole[index], "is_boolean": table.boolean[index]}
        numbers = numbers_in(
            model,
            index,
            values,
            f"may_fill, column {names[index]!r}",
            grid=choices.grid.take([index]),
            **kind,
        )
        fills[index] = numbers.values
        if numbers.is_listed:
            intervals[index] = numbers.intervals

    unlisted = [
        i for i, values in free.items() if values is None and table.categorical[i] and not is_blanked[i]
    ]
    choices = replace(
        choices,
        whole=choices.whole | (table.marked([*allowed, *fill]) & table.boolean),
        allowed=allowed,
        stand_ins=tuple(coder.stand_ins),
        blank=tuple(np.flatnonzero(is_blanked & ~table.categorical).tolist()),
        fill=fills,
        listed_fills=tuple(index for index in fills if table.categorical[index] or index in intervals),
        intervals=intervals,
        any_gap=(
            *np.flatnonzero(is_blanked).tolist(),
            *filter(coder.knows_gaps, unlisted),
            *(i for i, values in free.items() if values and values.none),
        ),
        unsure_gaps=tuple(i for i in unlisted if table.columns[i].may_know_gaps and not coder.knows_gaps(i)),
    )
    if is_keyed_by_name(moves.get("cost")):
        names.refuse(
            ~np.isnan(choices.cost) & ~table.marked(choices.discrete) & ~table.ignored,
            "`cost` is for a column in `free`, `one_hot`, `may_blank` or `may_fill`; `scale` weighs a number",
        )
    return coder.table, choices


def _read_cost(table: Table, given: Any, groups: Groups) -> Floats:
    cost = table.names.spread({} if given is None else given, "cost", default=np.nan)
    table.names.refuse((cost < 0) | np.isinf(cost), "its cost must be finite, and zero or more")
    for group in map(list, groups):
        if len(stated := np.unique(cost[group][~np.isnan(cost[group])])) > 1:
            raise InputError(
                f"the dummies {listing(table.names[i] for i in group)} are one column, so give them one cost"
            )
        cost[group] = stated[0] if len(stated) else np.nan
    return cost


def refuse_float32_arithmetic(table: Table, choices: Choices) -> None:
    """In float32, 0.8 + 0.2 is 1, and in the float64 of a search those same two numbers add up to more.

    That last bit matters at a threshold, and wherever it would lose a whole value of a grid or a list.
    """
    if not choices.constraints:
        return
    is_discrete = choices.whole | choices.grid.has_step | table.marked(choices.discrete) | table.categorical
    are_linear = all(inequalities(constraint.term) is not None for constraint in choices.constraints)
    has_jumps = table.meets_thresholds or table.derived.any() or not are_linear
    for constraint in choices.constraints:
        for comparison in (term for term in constraint.term.walk() if term.operator in COMPARISONS):
            columns = comparison.columns()
            narrow = [index for index in columns if table.holds_float32(index)]
            computes = any(side.operator != COLUMN and side.columns() for side in comparison.operands)
            meets_float64 = len(columns) > 1 and any(
                choices.grid.denominator[index] > 1 or table.dtype_of(index) == np.float64
                for index in columns
            )
            if narrow and (computes or meets_float64) and (has_jumps or is_discrete[columns].any()):
                raise InputError(
                    f"column {table.names[narrow[0]]!r} is float32, in which the constraint "
                    f"{constraint.text!r} holds of other values; convert it to float64, "
                    "both here and where the model runs"
                )
