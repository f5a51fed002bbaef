"""Where a condition on one number holds, if it only compares that number with constants."""

import numpy as np

from boxwood.arrays import Floats
from boxwood.formulas.terms import COLUMN, TEXT, Term

COMPARISONS = ("less", "less_equal", "equal")


def conjuncts_of(condition: Term) -> list[Term]:
    """Return the conditions that `and` joins."""
    if condition.operator != "minimum":
        return [condition]
    return [part for operand in condition.operands for part in conjuncts_of(operand)]


def constants_in(condition: Term) -> list[float] | None:
    """Return what its columns are compared with, or None if it does anything else with them."""
    with_columns = [operand for operand in condition.operands if operand.columns()]
    if condition.operator == COLUMN or any(operand.operator == TEXT for operand in condition.operands):
        return None
    if [operand.operator for operand in with_columns] == [COLUMN]:
        others = [operand for operand in condition.operands if not operand.columns()]
        is_plain = condition.operator in (*COMPARISONS, "isna")
        return [float(other.evaluate(np.asarray)) for other in others] if is_plain else None
    found = [constants_in(operand) for operand in with_columns]
    return None if None in found else [constant for constants in found for constant in constants or ()]


def intervals_where(condition: Term) -> Floats | None:
    """Return the closed intervals on which it holds; None if it is no plain condition on one number."""
    if len(condition.columns()) != 1 or (constants := constants_in(condition)) is None:
        return None
    cuts = np.array([constant for constant in constants if constant == constant])
    tops = np.unique([*np.nextafter(cuts, -np.inf), *cuts, np.inf])
    bottoms = np.append(-np.inf, np.nextafter(tops[:-1], np.inf))
    holds = np.concatenate([[False], condition.evaluate(lambda _: tops) > 0, [False]])
    firsts, ends = np.flatnonzero(np.diff(holds)).reshape(-1, 2).T
    return np.asarray(np.column_stack([bottoms[firsts], tops[ends - 1]]) + 0.0)
