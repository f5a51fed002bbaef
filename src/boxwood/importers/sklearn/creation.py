"""The formulas of a Pipeline's first step, if it adds columns: stated in `derived`, or feature-engine's."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.formulas.terms import Formula, Term, all_of, apply, column, negation, number
from boxwood.model.columns import Column, loose_name
from boxwood.model.floats import FLOAT64_MAX

_RELATIVE = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "truediv": "divide"}
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_AGGREGATES = {
    "sum": ("add", 0.0),
    "mean": ("add", 0.0),
    "prod": ("multiply", 1.0),
    "min": ("minimum", np.inf),
    "max": ("maximum", -np.inf),
}
"""Each with what pandas puts in place of a gap."""
_ADD_NO_COLUMNS = {"optbinning": ("BinningProcess",), "skrub": ("TableVectorizer", "Cleaner")}
_ADDED_IN_PAIRS = 8
"""From this many terms, NumPy's order of adding them depends on the table's layout in memory."""


def formulas_of(step: Any, stated: Mapping[str, Formula]) -> dict[str, Formula]:
    """Return nothing if the step is not known to add columns."""
    package, kind = type(step).__module__.partition(".")[0], type(step).__name__
    if package == "feature_engine":
        return (
            _relative(step)
            if kind == "RelativeFeatures"
            else _aggregated(step)
            if kind == "MathFeatures"
            else {}
        )
    if kind in _ADD_NO_COLUMNS.get(package, ()):
        return {}
    if package in ("sklearn", "category_encoders") and (
        kind != "FunctionTransformer" or isinstance(step.func, np.ufunc | None)
    ):
        return {}
    given = set(map(loose_name, getattr(step, "feature_names_in_", ())))
    return {name: formula for name, formula in stated.items() if loose_name(name) not in given}


def with_refusals_of(step: Any, columns: Sequence[Column]) -> list[Column]:
    """Return the columns without the values on which one of feature-engine's steps raises an error."""
    if not type(step).__module__.startswith("feature_engine."):
        return list(columns)
    references, refusing = getattr(step, "reference", ()), []
    divides = references and step.fill_value is None and "divide" in map(_RELATIVE.get, step.func)
    for each in columns:
        if step.missing_values == "raise" and each.name in (*step.variables_, *references):
            low, high = np.clip(each.limits, -FLOAT64_MAX, FLOAT64_MAX).tolist()
            each = replace(each, accepts_missing=False, limits=(low, high))
        if divides and each.name in references:
            each = replace(each, undefined=(*each.undefined, (0.0, 0.0)))
        refusing.append(each)
    return refusing


def _relative(step: Any) -> dict[str, Formula]:
    formulas = {}
    for function, reference, name in itertools.product(step.func, step.reference, step.variables):
        if (operator := _RELATIVE.get(function)) is None:
            return {}
        term = apply(operator, column(name), column(reference))
        if operator == "divide" and step.fill_value is not None:
            term = apply("where", apply("equal", column(reference), number(0)), number(step.fill_value), term)
        formulas[f"{name}_{function}_{reference}"] = Formula(f"{name} {_SIGNS[operator]} {reference}", term)
    return formulas


def _aggregated(step: Any) -> dict[str, Formula]:
    functions, formulas = step.func if isinstance(step.func, list) else [step.func], {}
    if not all(isinstance(function, str) and function in _AGGREGATES for function in functions):
        return {}
    if len(step.variables) >= _ADDED_IN_PAIRS and {"sum", "mean"} & set(functions):
        return {}
    inputs, gaps = list(map(column, step.variables)), [apply("isna", column(name)) for name in step.variables]
    for function, name in zip(functions, step.get_feature_names_out()[-len(functions) :], strict=True):
        operator, fill = _AGGREGATES[function]
        filled = [apply("where", gap, number(fill), value) for gap, value in zip(gaps, inputs, strict=True)]
        term = _chained(operator, inputs if step.missing_values == "raise" else filled)
        if function == "mean":
            term = apply("divide", term, _chained("add", list(map(negation, gaps))))
        elif function in ("min", "max"):
            term = apply("where", all_of(gaps), number(np.nan), term)
        formulas[str(name)] = Formula(f"the {function} of {', '.join(step.variables)}", term)
    return formulas


def _chained(operator: str, terms: list[Term]) -> Term:
    return functools.reduce(functools.partial(apply, operator), terms)
