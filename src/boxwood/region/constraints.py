"""The option `constraints`: conditions across columns, which every input must meet."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boxwood.data.derived_values import check_derived_values
from boxwood.data.names import is_mapping
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.formulas.conditions import COMPARISONS
from boxwood.formulas.parser import read_condition
from boxwood.formulas.terms import COLUMN, TEXT, Formula, Term, all_of, apply, number
from boxwood.importers import model_for_table
from boxwood.importers.derived_columns import MAX_FORMULAS, bound, with_further_columns
from boxwood.model.columns import has_its_own_order, loose_name
from boxwood.model.derivation import values_in
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.region.values import float32_span


def parsed(given: Any) -> list[Formula]:
    texts = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or len(texts) > MAX_FORMULAS:
        raise InputError(
            f'constraints must be a list of up to {MAX_FORMULAS} conditions, such as ["Amount <= Price"]'
        )
    return [read_condition(text, "constraints") for text in texts]


def with_constrained_columns(source: Any, table: Any, given: Any, others: Any = ()) -> Any:
    """Return the model, also taking each column of the table that only a constraint names.

    `others` are the columns of a second model, which need not be added.
    """
    if not (constraints := parsed(given)) or isinstance(source, Pair):
        return source
    model = model_for_table(source, table if hasattr(table, "shape") and not is_mapping(table) else None)
    if model.columns[0].name is None:
        return model
    available = {
        loose_name(name) for name in (table.keys() if is_mapping(table) else getattr(table, "columns", ()))
    }
    available |= {loose_name(column.name) for column in model.columns}
    available -= {loose_name(column.name) for column in others if not column.ignored}
    return with_further_columns(model, [formula.term for formula in constraints], available)


def read_constraints(table: Table, given: Any) -> tuple[Formula, ...]:
    found = []
    for formula in parsed(given):
        where, places = f"the constraint {formula.text!r}", {}
        for name in formula.term.columns():
            index = table.names.find(name)
            places[loose_name(name)] = table.names.index(name, where) if index is None else index
        formula = bound(formula, table.columns, places, where, table.unseen)
        found.append(formula._replace(term=as_pandas_compares(formula.term, table.holds_float32)))
    _refuse_twins(table, [*found, *(column.formula for column in table.columns if column.formula)])
    return tuple(found)


def refuse_other_orders(model: Model, table: Table, constraints: Sequence[Formula]) -> None:
    """To pandas, `<` on ordered categories is about their order, and to a formula about their values."""
    for formula in (*constraints, *(column.formula for column in model.columns if column.formula)):
        for term in formula.term.walk():
            for index in term.columns() if term.operator in ("less", "less_equal") else ():
                name = table.names[index]
                if has_its_own_order(table.dtype_of(index)) or loose_name(name) in model.shown_in_own_order:
                    raise InputError(
                        f"column {name!r} has an order of its own, which {formula.text!r} would not follow; "
                        "list the categories with `in`"
                    )


def as_pandas_compares(term: Term, holds_float32: Callable[[Any], bool]) -> Term:
    """In a column of float32, 0.7 and float32's 0.7 are the same number, and so are those between."""
    columns = [operand for operand in term.operands if operand.operator == COLUMN]
    constants = [operand for operand in term.operands if not (operand.columns() or operand.operator == TEXT)]
    if not (term.operator in COMPARISONS and columns and constants and holds_float32(columns[0].value)):
        return term._replace(
            operands=tuple(as_pandas_compares(each, holds_float32) for each in term.operands)
        )
    written, column = float(constants[0].evaluate(np.asarray)), columns[0]
    low, high = map(number, float32_span(written, written))
    if term.operator == "equal":
        return all_of([apply("less_equal", low, column), apply("less_equal", column, high)])
    if term.operands[0] is column:
        return apply(term.operator, column, low if term.operator == "less" else high)
    return apply(term.operator, high if term.operator == "less" else low, column)


def _refuse_twins(table: Table, formulas: list[Formula]) -> None:
    """Formulas match names in any letter case, so they could read the wrong one of two such columns."""
    if not formulas:
        return
    frame = table.container.frame
    counts = Counter(map(loose_name, table.names)) | Counter(
        map(loose_name, () if frame is None else frame.columns)
    )
    is_twin = np.array([counts[loose_name(name)] > 1 for name in table.names])
    is_named = table.marked(index for formula in formulas for index in formula.term.columns()) | table.derived
    table.names.refuse(
        is_twin & is_named, "a formula names it, and another column is spelled much alike; rename one"
    )


def check_rows(table: Table, constraints: tuple[Formula, ...]) -> None:
    """Each row must be one of the inputs that the question is about."""
    check_derived_values(table)
    for part in table.parts() if constraints else ():
        values_of = values_in(table.columns, table.rows(part), table.unseen)
        for constraint in constraints:
            if not (holds := constraint.term.evaluate(values_of) > 0).all():
                row = int(holds.argmin())
                shown = (
                    f"{table.names[i]} = {np.asarray(values_of(i))[[row]].tolist()[0]!r}"
                    for i in constraint.term.columns()
                )
                raise InputError(
                    f"row {part.start + row} breaks the constraint {constraint.text!r}, "
                    f"with {', '.join(shown)}; "
                    "leave the row out, or change the constraint, in which any comparison with a gap is false"
                )
