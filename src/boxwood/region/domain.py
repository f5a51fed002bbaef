"""The region of a `domain`: all that the columns may hold, alone or as the box of each of some rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Bools
from boxwood.data.derived_values import (
    check_derived_values,
    refuse_misspelt_texts,
    refuse_narrow_inputs,
    refuse_rounded_columns,
)
from boxwood.data.names import HAS_NO_ORDER, Names, is_mapping, is_per_column, listing
from boxwood.data.reading import read_table
from boxwood.data.tables import Table
from boxwood.data.traits import traits_of
from boxwood.errors import InputError
from boxwood.importers import model_for_table
from boxwood.model.columns import Column, are_plain_numbers, loose_name, numpy_dtype_of
from boxwood.model.model import Model
from boxwood.model.polars_frames import to_polars
from boxwood.model.tree_model import TreeModel
from boxwood.region.boxes import around_rows, check_whole
from boxwood.region.categories import Coder, named_categories, refuse_strangers
from boxwood.region.choices import Choices, basic_choices, read_groups
from boxwood.region.constraints import check_rows, refuse_other_orders, with_constrained_columns
from boxwood.region.numbers import listed, numbers_in
from boxwood.region.options import Columns, Moves, checked
from boxwood.region.perturbation import Perturbation, read_limits
from boxwood.region.reading import check_on_the_model, read_rows, with_categories_of
from boxwood.region.region import Region
from boxwood.region.relations import refuse_unstated_relations
from boxwood.region.values import ValueSet, read_value_set

ROWS_CHECKED = 200
"""Of a table that is only a domain: enough to show that the model takes its columns as Boxwood does."""
_SUMMARY_LINES = 20


@dataclass(frozen=True)
class Beside:
    """A domain that is no table, for the columns of this data: in its order, names and dtypes."""

    data: Any
    domain: Any


def is_table(domain: Any) -> bool:
    """Whether the domain is a table, and not a mapping or a pair of ends."""
    if isinstance(domain, list) and any(hasattr(end, "columns") for end in domain):
        return False  # ends that are frames of one row
    is_one_pair = isinstance(domain, np.ndarray) and domain.shape == (1, 2)
    if is_one_pair or (isinstance(domain, list) and len(domain) == 1 and _is_a_sequence(domain[0])):
        raise InputError(f"domain: {domain} could be one row, or a range; give (low, high), or name columns")
    is_two_pairs = isinstance(domain, np.ndarray) and domain.shape == (2, 2) and domain.dtype.kind in "iuf"
    if is_two_pairs and (domain[:, 0] <= domain[:, 1]).all() and (domain[:, 0] < domain[:, 1]).any():
        raise InputError("domain: this array could be two rows, or a range a column; name the columns")
    if isinstance(domain, list) and len(domain) == 2 and all(map(_is_a_sequence, domain)):
        # TOML has no tuples, so the ends for each column come as two lists.
        return False
    if isinstance(domain, list) and all(
        end is None or pd.api.types.is_scalar(end) or is_mapping(end) for end in domain
    ):
        return False
    return not (domain is None or is_mapping(domain) or isinstance(domain, tuple | Beside))


def _is_a_sequence(end: Any) -> bool:
    return bool(pd.api.types.is_list_like(end)) and not is_mapping(end)


def table_of(domain: Any) -> Any:
    """The table, if any, that says how the model is run in this domain."""
    return domain.data if isinstance(domain, Beside) else domain if is_table(domain) else None


def columns_of(domain: Any) -> Any:
    """The table or the mapping whose names a constraint may use."""
    return domain.data if isinstance(domain, Beside) else domain


def names_of(model: Model) -> Names:
    names = Names(
        [index if column.name is None else column.name for index, column in enumerate(model.columns)]
    )
    names.derived = {
        index: column.formula.text for index, column in enumerate(model.columns) if column.formula
    }
    names.has_order = not model.habits.has_no_order
    return names


def whole_domain(source: Any, domain: Any, moves: Any) -> tuple[Model, Region]:
    """The domain itself. Searches start from its table's first row, or else from one of its points."""
    model, given = model_for_table(source, table_of(domain)), checked(moves, "domain")
    model = with_constrained_columns(model, columns_of(domain), given.get("constraints"))
    names, data = names_of(model), None
    if isinstance(domain, Beside):
        model, data, _ = read_rows(model, domain.data, None, ROWS_CHECKED)
        names, domain = data.names, domain.domain
    holds_numbers = [c.categories is None for c in model.columns] if data is None else data.movable
    sets = {} if is_table(domain) else _read_sets(domain, names, holds_numbers, given)
    if data is None and sets and not (is_mapping(domain) or any(map(is_per_column, domain))):
        _refuse_held_booleans(model, names, sets)
    held = [index for index, column in enumerate(model.columns) if column.passed_as == "given"]
    for index in held:
        if index not in sets or sets[index].ranges or len(sets[index].values) + sets[index].gap != 1:
            raise InputError(
                f"column {names[index]!r} goes through the step {model.columns[index].held_by}, which is not "
                "mirrored; give it a list of one value in `domain`, or ask about rows"
            )
    rows = domain if is_table(domain) else _laid_out(_a_point_of(model, names, sets, given), model, data)
    model, region = rows_in_domain(model, rows, domain, [names[index] for index in held], given, ROWS_CHECKED)
    if data is not None:
        _check_beside(data, given)
        refuse_unstated_relations(model, data, region)
    region = replace(region, is_domain=True, has_rows=is_table(domain))
    if is_table(domain) and len(region) > 1 and not region.block(np.zeros(1, np.intp)).has_room().any():
        raise InputError("all rows of the table given as `domain` are the same; give ranges by column")
    return model, region


def rows_in_domain(
    source: Any,
    X: Any,
    domain: Any,
    fixed: Columns,
    moves: Any,
    most: int | None = None,
    *,
    widens: bool = True,
) -> tuple[Model, Region]:
    """Each row's box is the domain and the row's own values and, if it `widens`, the numbers between them."""
    given = checked(moves, "domain") | Moves(fixed=fixed)
    source = with_constrained_columns(source, X, given.get("constraints"))
    model, table, _ = read_rows(
        model_for_table(source, domain) if is_table(domain) else source, X, None, most=0
    )
    is_moving = ~(table.names.mask(fixed, "fixed") | table.ignored)
    table.refuse_held(table.given & is_moving)
    sets = {} if is_table(domain) else _read_sets(domain, table.names, table.movable, given)
    coded = np.flatnonzero(is_moving & table.categorical).tolist()
    if not (domain is None or is_table(domain) or is_mapping(domain) or any(map(is_per_column, domain))):
        table.names.refuse(
            table.marked(i for i in coded if i not in sets and _are_numbers(table.columns[i])),
            "the model takes its numbers as categories, which one range for all columns may not be meant "
            "for; give `domain` by column",
        )
    if (ready := with_categories_of(model, table, {index: sets.get(index) for index in coded})) is model:
        check_on_the_model(model, table, None, most)
    else:
        model, table, _ = read_rows(ready, X, None, most, import_again=False)
    table.refuse_held(table.marked(coded))
    choices = basic_choices(table, given)
    refuse_other_orders(model, table, choices.constraints)
    if is_table(domain):
        headers = [list(getattr(rows, "columns", ())) for rows in (X, domain)]
        if model.columns[0].name is None and headers[0] != headers[1] and {*headers[0]} == {*headers[1]}:
            raise InputError(
                "the model has no column names, so give the rows and the domain one order of columns"
            )
        shown = table
        if domain is not X:
            table.names.refuse_unnamed(domain, "domain")
            shown = read_table(
                domain, model.columns, model.habits, unseen=table.unseen, traits=traits_of(model)
            )
        if _is_a_summary(shown, coded):
            raise InputError(
                "the domain is a summary of a table, or looks like one; give the table, or values by column"
            )
        refuse_rounded_columns(model, shown)
        _check_beside(shown, given)
        refuse_misspelt_texts(shown)
        refuse_other_orders(model, shown, choices.constraints)
        table, allowed, sets = _extent_of(shown, table, coded)
    else:
        for formula in filter(None, (column.formula for column in table.columns)):
            refuse_narrow_inputs(table, formula)
        coder, is_named_whole = Coder(table), table.names.mask(given.get("integer"), "integer")
        allowed = {
            i: coder.listed(i, sets[i], "domain", is_whole=is_named_whole[i])
            if i in sets
            else coder.anything(i, is_whole=is_named_whole[i])
            for i in coded
        }
        table, choices = coder.table, replace(choices, stand_ins=tuple(coder.stand_ins))
    is_moving &= ~table.marked(choices.dummies)
    anything = tuple(i for i in np.flatnonzero(is_moving & ~table.boolean).tolist() if i not in sets)
    choices = replace(
        choices,
        whole=choices.whole | (table.boolean & ~table.marked(choices.dummies)),
        # A table that lacks one dummy's 1 does not say that there is no such category.
        barred=_barred_dummies(table.names, choices.groups, {} if is_table(domain) else sets),
        allowed=allowed,
        any_gap=(*anything, *(i for i, given in sets.items() if given.none and is_moving[i])),
        anything=anything,
    )
    choices, perturbation = _with_numbers(model, table, choices, sets, is_moving & ~table.categorical, widens)
    if most is None:  # the rows are the user's subject, and not just where searches start
        check_rows(table, choices.constraints)
    region = around_rows(table, perturbation, choices)
    if is_table(domain) and domain is not X:
        refuse_unstated_relations(model, shown, region)
    return model, region


def _refuse_held_booleans(model: Model, names: Names, sets: dict[int, ValueSet]) -> None:
    """With no table to show that a column is boolean, one range for all columns would hold it still."""
    ((low, high),) = next(iter(sets.values())).ranges
    if not isinstance(model, TreeModel) or (low < 1 and high > 0):
        return
    for index in sets:
        splits = model.trees.threshold[model.trees.column == index]
        if len(splits) and ((splits >= 0) & (splits <= 1)).all():
            raise InputError(
                f"column {names[index]!r}: the model splits it only between 0 and 1, which the one range "
                "leaves out; give `domain` by column"
            )


def _is_a_summary(table: Table, coded: list[int]) -> bool:
    """Lines of least and greatest values would stand for just two categories, and a count for a value."""
    if len(table) > _SUMMARY_LINES:
        return False
    if (frame := table.container.frame) is not None:
        labels = frame["statistic"] if table.container.is_polars and "statistic" in frame else frame.index
        if {"min", "max"} <= {*labels} and (coded or {"count", "std"} & {*labels}):
            return True
    if len(table) != 2 or not isinstance(table.values, np.ndarray):
        return False
    steps = table.values[1].astype(np.float64) - table.values[0]
    return bool(not (steps < 0).any() and (steps[coded] > 1).any())


def _check_beside(table: Table, moves: Moves) -> None:
    """What is stated about the inputs must hold in each of the tables, and not only in the rows."""
    check_derived_values(table)
    check_whole(table, basic_choices(table, moves).whole)


def _are_numbers(column: Column) -> bool:
    known = [value for value in column.categories or () if not pd.isna(value)]
    return bool(known) and are_plain_numbers(known)


def _read_sets(domain: Any, names: Names, holds_numbers: Any, moves: Moves) -> dict[int, ValueSet]:
    """By column, the values that the domain gives it. Any other column may hold anything."""
    if domain is None:
        return {}
    if not is_mapping(domain):
        dummies = {index for group in read_groups(names, moves.get("one_hot")) for index in group}
        lows, highs = read_limits(names, domain, "domain")
        numeric = set(np.flatnonzero(holds_numbers).tolist())
        if all(map(is_mapping, domain)):  # a column that neither names may hold anything
            numeric = set()
        if any(map(is_per_column, domain)):
            numeric |= set(np.flatnonzero(np.isfinite(lows) | np.isfinite(highs)).tolist())
        else:  # one pair of ends for all the columns is not meant for dummies or categories
            numeric -= dummies
        return {index: ValueSet(ranges=((lows[index], highs[index]),)) for index in numeric}
    sets = {}
    for index, given in names.items(domain, "domain").items():
        if given is not None:
            sets[index] = read_value_set(given, f"domain, column {names[index]!r}")
    return sets


def _extent_of(table: Table, rows: Table, coded: list[int]) -> tuple[Table, Any, dict[int, ValueSet]]:
    """The rows with codes for a table's unseen categories, the table's codes, and its ranges and gaps."""
    if not len(table):
        raise InputError("the table given as `domain` has no rows")
    sets = dict.fromkeys(coded, ValueSet())
    for index in np.flatnonzero(~table.categorical).tolist():
        values = table.values[:, index].astype(np.float64)
        if not (is_gap := np.isnan(values)).all():
            sets[index] = ValueSet(((np.nanmin(values), np.nanmax(values)),), gap=bool(is_gap.any()))
    allowed = {index: np.unique(table.values[:, index]).astype(np.intp) for index in coded}
    for index, codes in allowed.items():  # pandas turns None into NaN unasked, so a gap is the model's too
        if np.isin(codes, table.gap_codes(index)).any():
            allowed[index] = np.union1d(codes, Coder(table).gaps(index, every_spelling=False)).astype(np.intp)
    return replace(rows, unseen=table.unseen), allowed, sets


def _with_numbers(
    model: Model, table: Table, choices: Choices, sets: dict[int, ValueSet], is_moving: Bools, widens: bool
) -> tuple[Choices, Perturbation]:
    floor, ceiling = np.full(len(is_moving), -np.inf), np.full(len(is_moving), np.inf)
    reach = np.where(is_moving, np.inf, 0.0)
    allowed, fill, intervals, blank = dict(choices.allowed), {}, {}, []
    for index in np.flatnonzero(is_moving).tolist():
        given, where = sets.get(index), f"domain, column {table.names[index]!r}"
        if given and given.gap and not table.columns[index].accepts_missing:
            raise InputError(
                f"{where}: the model refuses NaN there; list its own marker for a gap as a value"
            )
        if table.columns[index].accepts_missing and (given is None or given.gap):
            blank.append(index)
            if given and not (given.ranges or given.values):
                reach[index] = 0.0
                continue
        if given and table.rounds_for_the_model(index):
            given = given.for_float32()
        kind = {"is_whole": choices.whole[index], "is_boolean": table.boolean[index]}
        numbers, held = numbers_in(model, index, given, where, **kind), table.values[:, index]
        floor[index], ceiling[index] = numbers.values[[0, -1]]
        is_outside = (held < floor[index]) | (held > ceiling[index])
        if not (widens or numbers.is_listed) and is_outside.any():
            if isinstance(model, TreeModel):
                numbers = listed(model, index, numbers.intervals, choices.whole[index])
            else:
                table.refuse_in_column(
                    index, is_outside, "with a network, `domain` must hold each row's value"
                )
        if numbers.is_listed:
            allowed[index], intervals[index] = numbers.values, numbers.intervals
        if np.isnan(held).any():
            fill[index] = numbers.values
    listed_fills = tuple(index for index in fill if index in intervals)
    choices = replace(
        choices,
        allowed=allowed,
        blank=tuple(blank),
        fill=fill,
        listed_fills=listed_fills,
        intervals=intervals,
    )
    return choices, Perturbation(reach, reach, floor, ceiling, table.marked([]), may_start_outside=True)


def _barred_dummies(names: Names, groups: Any, sets: dict[int, ValueSet]) -> Bools:
    """Those that the domain does not let be 1, itself or by leaving another no 0."""

    def may_be(index: int, value: int) -> bool:
        if index not in sets:
            return True
        low, high = sets[index].intervals(f"domain, column {names[index]!r}").T
        return bool(((low <= value) & (value <= high)).any())

    is_barred = np.zeros(len(names), dtype=bool)
    for group in groups:
        for index in group:
            is_barred[index] = not (may_be(index, 1) and all(may_be(i, 0) for i in group if i != index))
        if is_barred[list(group)].all():
            raise InputError(
                f"the domain lets none of the dummies {listing(names[i] for i in group)} be the 1"
            )
    return is_barred


def _a_point_of(model: Model, names: Names, sets: dict[int, ValueSet], moves: Moves) -> Any:
    """One input in the domain, as a table that the model takes."""
    is_whole, groups = names.mask(moves.get("integer"), "integer"), read_groups(names, moves.get("one_hot"))
    is_barred = _barred_dummies(names, groups, sets)
    ones = {next(index for index in group if not is_barred[index]) for group in groups}
    dummies = {index: float(index in ones) for group in groups for index in group}
    point = {}
    for index, column in enumerate(model.columns):
        given, where = sets.get(index), f"domain, column {names[index]!r}"
        if column.formula:
            continue
        if column.ignored and given and (given.values or given.ranges):
            point[names[index]] = pd.Series(given.values[:1] or [np.clip(0.0, *given.ranges[0])])
        elif column.ignored or index in dummies:
            point[names[index]] = pd.Series([dummies.get(index, 0.0)], dtype=column.dtype)
        elif column.passed_as == "given":
            point[names[index]] = pd.Series(sets[index].values or [np.nan])
        elif column.categories is not None:
            dtype = None if column.passed_as == "codes" else object
            point[names[index]] = pd.Series([_a_category_of(column, given, where)], dtype=dtype)
        elif given and not (given.ranges or given.values):
            point[names[index]] = pd.Series([np.nan], dtype=column.dtype)
        else:
            values = numbers_in(model, index, given, where, is_whole=is_whole[index] or column.is_whole)
            near_one = values.values[:1] if values.is_listed else np.clip([1.0], *values.values)
            is_taken = column.accepted(near_one) == near_one
            value = near_one if is_taken else column.accepted(np.maximum(values.values[:1], -1e30))
            point[names[index]] = pd.Series(value, dtype=column.dtype)
        if _is_shown_as_float32(model, index) and point[names[index]].dtype == np.float64:
            point[names[index]] = point[names[index]].astype(np.float32)
    return pd.DataFrame(point)


def _laid_out(point: pd.DataFrame, model: Model, data: Table | None) -> Any:
    """The point in the data's place of each column, so that a position or a list means what it does there."""
    if data is None or data.container.frame is None:
        if data is None and model.habits.has_no_order:
            point.attrs[HAS_NO_ORDER] = True
        is_plain = model.columns[0].name is None and all(
            column.categories is None for column in model.columns
        )
        is_float32 = data is not None and data.container.array.dtype == np.float32
        # A frame of several dtypes would come out as an array of one.
        is_plain = is_plain and (data is not None or not _mixes_precisions(model))
        return point.to_numpy(np.float32 if is_float32 else None) if is_plain else point
    row = data.container.frame.iloc[:1].reset_index(drop=True)
    for name, place, is_boolean in zip(
        data.names, data.places, data.boolean & ~data.categorical, strict=True
    ):
        if place is not None and name in point:
            value = point[name] >= 1 if is_boolean and point[name].notna().all() else point[name]
            is_float32 = numpy_dtype_of(row.dtypes.iloc[place]) == np.float32 and value.dtype == np.float64
            row.isetitem(place, value.astype(np.float32) if is_float32 else value)
    return to_polars(row) if data.container.is_polars else row


def _mixes_precisions(model: Model) -> bool:
    return len({_is_shown_as_float32(model, index) for index in range(len(model.columns))}) > 1


def _is_shown_as_float32(model: Model, index: int) -> bool:
    """A model that computes in its input's dtype has that in its columns already."""
    column = model.columns[index]
    return column.dtype is None and bool({index, loose_name(column.name)} & model.shown_as_float32)


def _a_category_of(column: Column, given: ValueSet | None, where: str) -> Any:
    known: list[Any] = [value for value in column.categories or () if value is not None]
    refuse_strangers(given, column, where)
    if given is None:
        if not known:
            raise InputError(f"{where}: the model does not store its categories; give a `domain`")
        return known[0]
    by_text = {str(value): value for value in known}
    inside = (v for v in known for low, high in given.ranges if not isinstance(v, str) and low <= v <= high)
    given_ones = [*(by_text.get(str(value), value) for value in given.values), *inside]
    if not given_ones and given.ranges and not column.recognises:
        low, high = given.ranges[0]
        return np.clip(0, np.ceil(low), high).item()
    return next(iter(given_ones or named_categories(given, where)), np.nan)
