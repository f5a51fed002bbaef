"""Holds a table to the model's derived columns."""

import numpy as np

from boxwood.arrays import Floats
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.formulas.terms import COLUMN, INEXACT, Formula
from boxwood.model.columns import numpy_dtype_of
from boxwood.model.floats import FLOAT64_MAX
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel

_WRITTEN_DIGITS, _FLOAT32_DIGITS = 1e-9, 1e-6


def check_derived_values(table: Table) -> None:
    """The model must accept each row's derived values, and any that the table has must be the same."""
    for index in np.flatnonzero(table.derived).tolist():
        column, place, ours = table.columns[index], table.places[index], table.values[:, index]
        assert column.formula is not None
        _refuse_narrow_inputs(table, column.formula)
        if (is_refused := ~column.takes(ours)).any():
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
        share = _WRITTEN_DIGITS
        if numpy_dtype_of(series.dtype) == np.float32:
            share = _FLOAT32_DIGITS * any(term.operator in INEXACT for term in column.formula.term.walk())
            ours = _in_float32(ours)
        if (differs := ~np.isclose(theirs, ours, rtol=share, atol=0, equal_nan=True)).any():
            fault = f"the table has {theirs[differs][0]}, but {column.formula.text} is {ours[differs][0]}"
            table.refuse_in_column(
                index, differs, f"{fault}; correct the formula, with any round(), or drop the column"
            )


def refuse_rounded_columns(model: Model, table: Table) -> None:
    """A derived column is searched in float64, so a table may round it only if the model cannot tell."""
    for index in np.flatnonzero(table.derived).tolist():
        if (place := table.places[index]) is None or not isinstance(model, TreeModel):
            continue
        dtype = numpy_dtype_of(table.container.column(place).dtype)
        if dtype == np.float16 or (dtype == np.float32 and _tells_float32_apart(model, index)):
            raise InputError(
                f"column {table.names[index]!r} is derived and stored as {dtype}, which the model tells from "
                "its formula's value; compute and store it as float64, both here and where the model runs"
            )


def _tells_float32_apart(model: TreeModel, index: int) -> bool:
    """Whether rounding can carry a value across a threshold, or change a linear term."""
    cuts = model.trees.threshold[model.trees.column == index]
    cuts = cuts[np.abs(cuts) < FLOAT64_MAX]
    crosses = (_in_float32(cuts) > cuts) | (_in_float32(np.nextafter(cuts, np.inf)) <= cuts)
    return bool(crosses.any()) or any(term.column == index for term in model.terms)


def _in_float32(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def _refuse_narrow_inputs(table: Table, formula: Formula) -> None:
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
