"""A condition as linear inequalities, if it is one."""

from typing import Any, NamedTuple

from boxwood.formulas.terms import COLUMN, NUMBER, Term


class Inequality(NamedTuple):
    """The weighted columns and the constant add up to zero or more or, if it is strict, to more."""

    weights: dict[Any, float]
    constant: float
    is_strict: bool


_ONE = None


def inequalities(condition: Term) -> list[Inequality] | None:
    if condition.operator == "minimum":
        parts = list(map(inequalities, condition.operands))
        return None if None in parts else [inequality for part in parts for inequality in part or ()]
    if condition.operator not in ("less", "less_equal", "equal"):
        return None
    forms = [_form(Term("subtract", sides)) for sides in (condition.operands[::-1], condition.operands)]
    found = []
    for form in forms[: 2 if condition.operator == "equal" else 1]:
        if form is None:
            return None
        constant = form.pop(_ONE, 0.0)
        found.append(Inequality(form, constant, condition.operator == "less"))
    return found


def _form(term: Term) -> dict[Any, float] | None:
    """Return each column's weight, with the constant under `_ONE`."""
    if term.operator in (COLUMN, NUMBER):
        return {term.value: 1.0} if term.operator == COLUMN else {_ONE: term.value}
    if term.operator not in ("add", "subtract", "multiply", "divide"):
        return None
    left, right = map(_form, term.operands)
    if left is None or right is None:
        return None
    if term.operator in ("add", "subtract"):
        sign = 1 if term.operator == "add" else -1
        return {key: left.get(key, 0.0) + sign * right.get(key, 0.0) for key in left | right}
    if term.operator == "multiply" and left.keys() == {_ONE}:
        left, right = right, left
    if right.keys() != {_ONE} or (term.operator == "divide" and not right[_ONE]):
        return None
    factor = right[_ONE] if term.operator == "multiply" else 1 / right[_ONE]
    return {key: weight * factor for key, weight in left.items()}
