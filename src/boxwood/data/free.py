"""The option `free`: which categories each categorical or boolean column may take."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Ints
from boxwood.data.names import is_keyed_by_name, listing
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.columns import FIRST_CATEGORY_CODE, MISSING_CODE

Asked = Mapping[int, list[Any] | None]
"""By column, the categories that the user listed, or None for all."""
Allowed = Mapping[int, Ints]
"""By column, in order, the encoded values that a row may take besides its own."""

ANY_GAP: Any = object()
"""In a list of categories: a gap, in every spelling that the column can hold and the model accepts."""

_BOOLEANS = {"false": False, "true": True, "0": False, "1": True}


def read_free(table: Table, free: Any, dummies: Collection[int] = ()) -> Asked:
    if not is_keyed_by_name(free):
        asked: dict[int, Any] = dict.fromkeys(np.flatnonzero(table.names.mask(free, "free")).tolist())
    else:
        asked = table.names.items(free, "free")
    asked = {index: values for index, values in asked.items() if index not in dummies}
    for index, values in asked.items():
        where = f"column {table.names[index]!r}"
        if values is not None:
            is_list = pd.api.types.is_list_like(values) and not isinstance(values, Mapping | pd.DataFrame)
            asked[index] = [v.item() if isinstance(v, np.generic) else v for v in values] if is_list else []
            if not asked[index] or not all(map(pd.api.types.is_scalar, asked[index])):
                raise InputError(f"{where}: `free` maps a column to a list of categories, or to None for all")
        # With nothing but gaps in it, only a list can say that a column is boolean.
        if table.movable[index] and not (values is not None and np.isnan(table.values[:, index]).all()):
            raise InputError(
                f"{where}: `free` is for categorical and boolean columns, and the model takes this one as a "
                "number; give it an epsilon, and name it in `integer` if it holds codes"
            )
    return {index: values for index, values in asked.items() if not table.columns[index].ignored}


def blank_booleans(table: Table, asked: Asked) -> list[int]:
    """The free boolean columns in which a gap is one of the values, and so needs a code."""
    return [
        index
        for index, listed in asked.items()
        if not table.categorical[index]
        and (
            np.isnan(table.values[:, index]).any()
            or (table.columns[index].gap_is_category if listed is None else any(map(pd.isna, listed)))
        )
    ]


def allowed_values(table: Table, asked: Asked) -> tuple[Table, Allowed]:
    """The table comes back with a code for each allowed value that is not one of the model's categories."""
    table.refuse_held(table.marked(asked))
    unseen, allowed = {index: list(values) for index, values in table.unseen.items()}, {}
    for index, listed in asked.items():
        if table.columns[index].categories is None:
            codes = [0, 1] if listed is None else [int(read_boolean(table, index, value)) for value in listed]
        elif listed is None:
            codes = _all_codes(table, index, unseen.setdefault(index, []))
        else:
            codes = _listed_codes(table, index, listed, unseen.setdefault(index, []))
        allowed[index] = np.unique(codes)
    return (replace(table, unseen=unseen) if asked else table), allowed


def knows_gaps(table: Table, index: int) -> bool:
    """Whether a gap is one of the column's categories, by the model or else by the table."""
    column = table.columns[index]
    if None in column.category_set and not column.none_is_added:
        return True
    if column.gap_is_category is None:
        return bool(np.isin(table.values[:, index], table.gap_codes(index)).any())
    return column.gap_is_category


def code_of_any_other(table: Table, index: int, unseen: list[Any]) -> int:
    """One unseen value stands for them all. If there is none yet, one is made up and added."""
    column = table.columns[index]
    if all(value is None for value in unseen):
        unseen.append(column.unseen_value())
    return column.n_codes - 1 + next(place for place, value in enumerate(unseen) if value is not None)


def _all_codes(table: Table, index: int, unseen: list[Any]) -> list[int]:
    column, where = table.columns[index], f"column {table.names[index]!r}"
    if not column.names_all_categories:
        raise InputError(
            f"{where}: part of the model reads it as a number, so any value may act in its own way; "
            "list those to cover in `free` or `domain`"
            if column.is_also_a_number
            else f"{where}: the model does not store its categories' names; "
            "list them in `free`, or give a table with them all as like=, or --like"
        )
    codes = [
        code for code, value in enumerate(column.categories or (), FIRST_CATEGORY_CODE) if value is not None
    ]
    if not column.stores_categories:
        codes.append(code_of_any_other(table, index, unseen))
    if knows_gaps(table, index):
        codes += _gap_codes(table, index, unseen, every_spelling=True)
    elif column.may_know_gaps and column.accepts_missing:
        codes.append(MISSING_CODE)
    return codes


def _gap_codes(table: Table, index: int, unseen: list[Any], *, every_spelling: bool) -> list[int]:
    """Without `every_spelling`, those that the model knows or the rows hold, or else NaN."""
    column, codes = table.columns[index], []
    holds_none = column.none_is_a_value and table.holds_none(index)
    if (
        every_spelling
        and holds_none
        and column.accepts_unseen
        and None not in (*column.category_set, *unseen)
    ):
        unseen.append(None)
    known = [*(column.categories or ()), *unseen]
    if None in known:
        code = FIRST_CATEGORY_CODE + known.index(None)
        is_trained = None in column.category_set and not column.none_is_added
        codes += (
            [code] if is_trained or (every_spelling and holds_none) or code in table.values[:, index] else []
        )
    # To an encoder, the only gap that polars can hold among texts is None.
    holds_nan = column.accepts_missing and not (table.container.is_polars and holds_none)
    is_wanted = (
        every_spelling or column.gap_is_category or not codes or MISSING_CODE in table.values[:, index]
    )
    if holds_nan and is_wanted:
        return [*codes, MISSING_CODE]
    return codes if codes or every_spelling else _gap_codes(table, index, unseen, every_spelling=True)


def _listed_codes(table: Table, index: int, listed: list[Any], unseen: list[Any]) -> list[int]:
    column, where = table.columns[index], f"column {table.names[index]!r}"
    known = [*(column.categories or ()), *unseen]
    # By text too, as the command line gives them.
    code_of: dict[Any, int] = {str(value): code for code, value in enumerate(known, FIRST_CATEGORY_CODE)}
    code_of |= {value: code for code, value in enumerate(known, FIRST_CATEGORY_CODE)}
    codes = []
    for value in listed:
        if value is ANY_GAP or pd.isna(value):
            if not (gaps := _gap_codes(table, index, unseen, every_spelling=value is ANY_GAP)):
                raise InputError(f"{where}: the model refuses a gap there, so it cannot become one")
            codes += gaps
            continue
        if column.passed_as == "booleans":
            value = read_boolean(table, index, value)
        elif column.passed_as == "codes" and str(value).isdecimal():
            value = int(value)
            if value not in code_of and column.accepts_unseen:
                code_of[value] = FIRST_CATEGORY_CODE + len(column.categories or ()) + len(unseen)
                unseen.append(value)
        if value not in code_of:
            raise InputError(f"{where}: `free` lists {value!r}, which is not one of {listing(known)}")
        codes.append(code_of[value])
    return codes


def read_boolean(table: Table, index: int, value: Any) -> bool:
    if (meaning := _BOOLEANS.get(str(value).casefold().removesuffix(".0"))) is None:
        raise InputError(f"column {table.names[index]!r}: `free` lists {value!r}, which is not False or True")
    return meaning
