"""A formula as a tree of terms, and its value on columns, as pandas computes it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats

COLUMN, NUMBER, TEXT = "column", "number", "text"
INEXACT = ("log", "log1p")
"""Their last bits differ between platforms."""


class Term(NamedTuple):
    """An operator is the name of a NumPy function, or `isna`. A condition is 1 where it holds, and else 0."""

    operator: str
    operands: tuple["Term", ...] = ()
    value: Any = None
    """Of a number or a text. Of a column: its name, or its index once it is bound to a model."""

    def walk(self) -> Iterator["Term"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def columns(self) -> list[Any]:
        return list(dict.fromkeys(term.value for term in self.walk() if term.operator == COLUMN))

    def substituted(self, term_for: Callable[[Any], "Term"]) -> "Term":
        """Return the term with another in place of each column."""
        if self.operator == COLUMN:
            return term_for(self.value)
        return self._replace(operands=tuple(operand.substituted(term_for) for operand in self.operands))

    def moved(self, place_of: Callable[[Any], Any]) -> "Term":
        return self.substituted(lambda name: column(place_of(name)))

    def evaluate(self, values_of: Callable[[Any], Array]) -> Floats:
        """`values_of` gives a column's values: floats, or objects if it holds categories."""
        with np.errstate(all="ignore"):
            return np.asarray(self._evaluate(values_of), dtype=np.float64)

    def _evaluate(self, values_of: Callable[[Any], Array]) -> Any:
        if not self.operands:
            return values_of(self.value) if self.operator == COLUMN else self.value
        operands = [operand._evaluate(values_of) for operand in self.operands]
        if self.operator == "isna":
            return pd.isna(operands[0])
        if self.operands[-1].operator == TEXT:
            return np.where(pd.isna(operands[0]), None, operands[0]) == operands[1]
        return getattr(np, self.operator)(*(np.asarray(operand, dtype=np.float64) for operand in operands))


def column(name: Any) -> Term:
    return Term(COLUMN, value=name)


def number(value: float) -> Term:
    return Term(NUMBER, value=float(value))


def apply(operator: str, *operands: Term) -> Term:
    return Term(operator, operands)


def negation(condition: Term) -> Term:
    return apply("subtract", number(1), condition)


def all_of(conditions: list[Term]) -> Term:
    return _balanced("minimum", conditions) if conditions else number(1)


def any_of(conditions: list[Term]) -> Term:
    return _balanced("maximum", conditions) if conditions else number(0)


def _balanced(operator: str, terms: list[Term]) -> Term:
    """A long list stays shallow."""
    half = len(terms) // 2
    return (
        apply(operator, _balanced(operator, terms[:half]), _balanced(operator, terms[half:]))
        if half
        else terms[0]
    )


class Formula(NamedTuple):
    text: str
    """As the user typed it."""
    term: Term

    def moved(self, place_of: Callable[[Any], Any]) -> "Formula":
        return self._replace(term=self.term.moved(place_of))
