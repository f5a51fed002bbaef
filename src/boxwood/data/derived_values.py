"""Holds a table to the model's derived columns."""

import itertools
import re
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.formulas.terms import COLUMN, INEXACT, NUMBER, Formula
from boxwood.importers.derived_columns import (
    OTHER_LAST_BITS,
    are_told_apart,
    in_float32,
    refuse_rounded_column,
)
from boxwood.model.columns import FIRST_CATEGORY_CODE, loose_name, numpy_dtype_of
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel

_WRITTEN_DIGITS, _FLOAT32_DIGITS = 1e-9, 1e-6
_MOST_INPUTS = 6


def check_derived_values(table: Table, upper: Table | None = None) -> None:
    """The model must accept each row's derived values, and any that the table has must be the same.

    With `upper`, the table is the lower bounds, and only boxes that hold a formula's inputs are checked.
    """
    for index in table.traits.derived_indices:
        column, place, ours = table.columns[index], table.places[index], table.values[:, index]
        assert column.formula is not None
        inputs, is_checked = column.formula.term.columns(), np.ones(len(table), dtype=bool)
        if upper is None:
            refuse_narrow_inputs(table, column.formula)
        else:
            is_checked = (table.values[:, inputs] == upper.values[:, inputs]).all(axis=1)
        if (is_refused := is_checked & ~column.takes(ours)).any():
            table.refuse_in_column(
                index, is_refused, f"{column.formula.text} is {ours[is_refused][0]}, which the model refuses"
            )
        if place is None:
            continue
        series = table.container.column(place)
        try:
            theirs = series.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            raise InputError(
                f"column {table.names[index]!r} is derived, so it must hold numbers; or drop it"
            ) from None
        if upper is not None and upper.places[index] is not None:
            _check_range(table, upper, index, theirs)
        share = _WRITTEN_DIGITS
        if numpy_dtype_of(series.dtype) == np.float32:
            share = _FLOAT32_DIGITS * any(term.operator in INEXACT for term in column.formula.term.walk())
            ours = in_float32(ours)
        if (differs := is_checked & ~np.isclose(theirs, ours, rtol=share, atol=0, equal_nan=True)).any():
            fault = f"the table has {theirs[differs][0]}, but {column.formula.text} is {ours[differs][0]}"
            table.refuse_in_column(
                index, differs, f"{fault}; correct the formula, with any round(), or drop the column"
            )


def _check_range(lower: Table, upper: Table, index: int, lowest: Floats) -> None:
    """Plain arithmetic is highest and lowest at a box's corners, so stored bounds must reach those values."""
    formula = lower.columns[index].formula
    assert formula is not None
    terms, inputs = list(formula.term.walk()), formula.term.columns()
    is_plain = all(
        term.operator in (COLUMN, NUMBER, "add", "subtract", "multiply", "divide") for term in terms
    )
    if not (is_plain and sum(term.operator == COLUMN for term in terms) == len(inputs) <= _MOST_INPUTS):
        return
    at_corners = [
        formula.term.evaluate(lambda i, ends=ends: ends[inputs.index(i)].values[:, i])  # type: ignore[misc]
        for ends in itertools.product((lower, upper), repeat=len(inputs))
    ]
    least, most = np.min(at_corners, axis=0), np.max(at_corners, axis=0)
    stored = upper.container.column(upper.places[index] or 0)
    highest = pd.to_numeric(stored, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    with np.errstate(invalid="ignore"):
        room = _FLOAT32_DIGITS * np.maximum(np.abs(least), np.abs(most))
        is_apart = (least * most > 0) & ((lowest > most + room) | (highest < least - room))
    fault = f"its bounds hold no value of {formula.text}; correct the formula, or drop the column"
    lower.refuse_in_column(index, is_apart, fault)


def refuse_rounded_columns(model: Model, table: Table) -> None:
    for index in table.traits.derived_indices:
        if (place := table.places[index]) is not None:
            stored = table.container.column(place)
            refuse_rounded_column(model, index, stored.dtype)
            if isinstance(model, TreeModel) and stored.dtype == np.float64:
                _refuse_other_last_bits(model, table, index, stored.to_numpy())


def refuse_misspelt_texts(table: Table) -> None:
    """A formula that compares with a text which the table spells otherwise would be false in every row."""
    for index, others in table.unseen.items():
        if (column := table.columns[index]).only_in_formulas:
            spelled = {_letters(value): value for value in others}
            for code, text in enumerate(column.categories or (), FIRST_CATEGORY_CODE):
                if _letters(text) in spelled and code not in table.values[:, index]:
                    raise InputError(
                        f"column {table.names[index]!r}: a formula has {text!r}, but the table "
                        f"{spelled[_letters(text)]!r}; spell them alike"
                    )


def _letters(text: Any) -> str:
    return re.sub(r"[\s_]|(?<=[a-z])-(?=[a-z])", "", loose_name(text))


def _refuse_other_last_bits(model: TreeModel, table: Table, index: int, theirs: Floats) -> None:
    table.refuse_in_column(
        index, are_told_apart(model, index, theirs, table.values[:, index]), OTHER_LAST_BITS
    )


def refuse_narrow_inputs(table: Table, formula: Formula) -> None:
    """pandas would compute in float32, let short integers wrap around, or add booleans as `or` does."""
    terms = list(formula.term.walk())
    may_wrap = any(term.operator in ("add", "subtract", "multiply", *INEXACT, "sqrt") for term in terms)
    sums = (term for term in terms if term.operator == "add")
    adds_booleans = any(
        all(o.operator == COLUMN and table.boolean[o.value] for o in term.operands) for term in sums
    )
    for index in formula.term.columns():
        dtype, text = numpy_dtype_of(table.container.column(table.places[index] or 0).dtype), formula.text
        is_short = (dtype.kind in "fi" and dtype.itemsize < 8) or dtype.kind == "u"
        if (is_short and (may_wrap or dtype.kind == "f")) or (adds_booleans and table.boolean[index]):
            raise InputError(
                f"column {table.names[index]!r} is {dtype}, in which {text} gives other values; "
                "convert it to float64, both here and where the model runs"
            )
