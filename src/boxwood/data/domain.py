"""The option `domain`: all that the columns may hold, as boxes around some rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats, Ints
from boxwood.data.boxes import boxes_around_rows
from boxwood.data.choices import read_choices, read_groups
from boxwood.data.free import code_of_any_other
from boxwood.data.moves import Columns, Moves
from boxwood.data.names import Names, is_mapping
from boxwood.data.perturbation import Perturbation
from boxwood.data.question import Question, read_free_rows, read_rows
from boxwood.data.tables import Table, read_table
from boxwood.errors import InputError
from boxwood.importers import model_for_table
from boxwood.model.columns import FIRST_CATEGORY_CODE
from boxwood.model.model import Model

ROWS_CHECKED = 200
"""Of a table that is only a domain: enough to show that the model takes its columns as Boxwood does."""


def is_table(domain: Any) -> bool:
    if isinstance(domain, list) and all(map(pd.api.types.is_scalar, domain)):
        raise InputError("a range for all the numbers in `domain` is a tuple, such as (0, 1)")
    return not (domain is None or is_mapping(domain) or isinstance(domain, tuple))


def question_in(
    model: Any,
    X: Any,
    domain: Any,
    fixed: Columns = None,
    integer: Columns = None,
    one_hot: Any = None,
    most: int | None = None,
) -> Question:
    """Each row's box is the domain, widened if need be to hold the row itself."""
    loaded, table, _ = read_rows(
        model_for_table(model, domain) if is_table(domain) else model, X, None, most=0
    )
    is_fixed = table.names.mask(fixed, "fixed") | [column.ignored for column in table.columns]
    table.refuse_held(table.given & ~is_fixed)
    is_dummy = table.marked(index for group in read_groups(table, one_hot) for index in group)
    given = _extent_of(domain, loaded, table) if is_table(domain) else _listed(domain, table)
    names, moving = list(table.names), np.flatnonzero(~is_fixed & ~is_dummy).tolist()
    is_coded = table.categorical | table.boolean

    def takes_gap(index: int) -> bool:
        own = given.get(index)
        column = table.columns[index]
        return (column.accepts_missing or None in column.category_set) and (
            own is None or bool(pd.isna(list(own)).any())
        )

    moves = Moves(
        free={names[i]: given.get(i) for i in moving if table.categorical[i]},
        may_blank=[names[i] for i in moving if takes_gap(i) and not (table.categorical[i] and i in given)],
        fixed=[names[i] for i in np.flatnonzero(is_fixed)],
        integer=integer,
        one_hot=one_hot,
    )
    loaded, table, _, free = read_free_rows(loaded, X, None, moves, most)
    table, choices = read_choices(table, free, moves)
    allowed, fill = dict(choices.allowed), {}
    whole = choices.whole | (table.boolean & ~is_dummy)
    floor, ceiling = table.limits.copy()
    for index in moving:
        column, own = table.columns[index], given.get(index)
        if column.categories is not None:
            if own is None and column.takes_other_categories:
                unseen = list(table.unseen.get(index, ()))
                allowed[index] = np.union1d(allowed[index], code_of_any_other(table, index, unseen))
                table = replace(table, unseen={**table.unseen, index: unseen})
            continue
        values = _numbers((0, 1) if own is None and is_coded[index] else own, f"column {names[index]!r}")
        floor[index], ceiling[index] = np.clip(values[[0, -1]], *column.limits)
        if whole[index]:
            floor[index], ceiling[index] = np.ceil(floor[index]), np.floor(ceiling[index])
        if isinstance(own, list) and not is_coded[index]:
            allowed[index] = values
        if np.isnan(table.values[:, index]).any():
            fill[index] = values if index in allowed else np.array([floor[index], ceiling[index]])
    reach = np.where(table.marked(moving) & ~table.categorical, np.inf, 0.0)
    limits = np.where(reach > 0, floor, -np.inf), np.where(reach > 0, ceiling, np.inf)
    everything = _Domain(reach, reach, limits[0], limits[1], np.zeros(len(reach), dtype=bool))
    anything = tuple(index for index in moving if index not in given and not table.boolean[index])
    choices = replace(choices, allowed=allowed, fill=fill, whole=whole, anything=anything)
    return Question(loaded, boxes_around_rows(table, everything, choices), None)


def whole_domain(model: Model, domain: Any, integer: Columns = None, one_hot: Any = None) -> Question:
    """Every row's box is the domain. The rows are the domain's own, or else one that is made up."""
    names, held = (
        names_of(model),
        [i for i, column in enumerate(model.columns) if column.passed_as == "given"],
    )
    given = names.items(domain, "domain") if is_mapping(domain) else {}
    for index in held:
        if not (isinstance(given.get(index), list) and len(given[index]) == 1):
            raise InputError(
                f"column {names[index]!r} goes through the step {model.columns[index].held_by}, which is not "
                "mirrored; give it a list of one value in `domain`, or ask about rows"
            )
    rows = domain if is_table(domain) else _row_in(model, domain, integer, one_hot)
    return question_in(model, rows, domain, [names[index] for index in held], integer, one_hot, ROWS_CHECKED)


def names_of(model: Model) -> Names:
    return Names(
        [index if column.name is None else column.name for index, column in enumerate(model.columns)]
    )


def _row_in(model: Model, domain: Any, integer: Columns, one_hot: Any) -> Any:
    names = names_of(model)
    given = names.items(domain, "domain") if is_mapping(domain) else {}
    is_whole, row = names.mask(integer, "integer"), dict[Any, Any]()
    for index, column in enumerate(model.columns):
        own: Any = given.get(
            index, domain if isinstance(domain, tuple) and column.categories is None else None
        )
        listed = [value for value in own if not pd.isna(value)] if pd.api.types.is_list_like(own) else []
        if column.ignored:
            row[names[index]] = pd.Series([0.0], dtype=column.dtype)
            continue
        if column.passed_as == "given":
            row[names[index]] = pd.Series(own)
            continue
        if column.categories is not None:
            if not (values := listed or [value for value in column.categories if value is not None]):
                raise InputError(
                    f"column {names[index]!r}: the model does not store its categories; give a `domain`"
                )
            known = {str(value): value for value in column.categories}
            row[names[index]] = pd.Series([known.get(str(values[0]), values[0])], dtype=object)
            continue
        ends = _numbers(listed or None, f"column {names[index]!r}")
        low, high = (
            (-np.inf if own[0] is None else ends[0], np.inf if own[-1] is None else ends[-1])
            if isinstance(own, tuple) and own
            else (ends[0], ends[0] if listed else np.inf)
        )
        value = column.accepted(
            np.clip([1.0], *((np.ceil(low), np.floor(high)) if is_whole[index] else (low, high)))
        )
        row[names[index]] = pd.Series(value, dtype=column.dtype)
    for group in one_hot.values() if isinstance(one_hot, Mapping) else one_hot or ():
        row |= {
            names[names.index(name, "one_hot")]: pd.Series([float(not place)])
            for place, name in enumerate(group)
        }
    frame = pd.DataFrame(row)
    is_plain = model.columns[0].name is None and all(column.categories is None for column in model.columns)
    return frame.to_numpy() if is_plain else frame


class _Domain(Perturbation):
    def bounds(self, rows: Floats) -> tuple[Floats, Floats]:
        lower, upper = super().bounds(rows)
        return np.minimum(lower, rows), np.maximum(upper, rows)


def _listed(domain: Any, table: Table) -> dict[int, Any]:
    """By column, a tuple for a range and a list for single values."""
    given: dict[int, Any]
    if domain is None or isinstance(domain, tuple):
        given = {} if domain is None else dict.fromkeys(np.flatnonzero(table.movable).tolist(), domain)
    else:
        given = table.names.items(domain, "domain")
    for index, own in given.items():
        if not pd.api.types.is_list_like(own) or isinstance(own, Mapping) or not len(own):
            raise InputError(
                f"column {table.names[index]!r}: `domain` takes (low, high), or a list of values"
            )
        if isinstance(own, tuple) and table.movable[index]:
            if len(own) != 2:
                raise InputError(f"column {table.names[index]!r}: a range in `domain` is (low, high)")
            given[index] = (-np.inf if own[0] is None else own[0], np.inf if own[1] is None else own[1])
        else:
            given[index] = list(own)
    return given


def _extent_of(domain: Any, model: Any, rows: Table) -> dict[int, Any]:
    """A table's ranges, each followed by a NaN if it has gaps, and its categories."""
    table, given = read_table(domain, model.columns, model.habits, unseen=rows.unseen), dict[int, Any]()
    if not len(table):
        raise InputError("the table given as `domain` has no rows")
    for index, column in enumerate(table.columns):
        values: Floats | Ints = np.unique(table.values[:, index])
        if column.categories is not None:
            is_known = values < FIRST_CATEGORY_CODE + len(column.categories) + len(rows.unseen.get(index, ()))
            if is_known.all():  # otherwise anything, which covers an unseen category
                given[index] = column.decode(values, table.unseen.get(index, ())).tolist()
        elif len(numbers := values[~np.isnan(values)]):
            given[index] = (numbers[0], numbers[-1], *values[len(numbers) :])
    return given


def _numbers(given: Any, where: str) -> Floats:
    if given is None:
        return np.array([-np.inf, np.inf])
    try:
        values = np.array([value for value in given if not pd.isna(value)], dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"{where}: the model takes it as a number, so its `domain` must hold numbers"
        ) from None
    if not len(values) or (isinstance(given, tuple) and values[0] > values[-1]):
        raise InputError(f"{where}: its `domain` holds no number")
    return np.unique(values)
