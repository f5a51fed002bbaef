"""VNN-LIB 1.0: SMT-LIB assertions about inputs `X_i` and outputs `Y_j`, which state a violation.

The `vnnlib` package reads only version 2 in its maintained releases, and Z3's parser runs a file's commands.
"""

import gzip
import math
import re
import sys
import zlib
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import chain, islice, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.errors import InputError

MAX_BYTES, MAX_NESTING, MAX_CASES, MAX_BOUNDS = 1 << 26, 100, 20_000, 1 << 25
MAX_COMPARISONS, MAX_DIGITS = 1_000_000, 2_000
MAX_TOKENS, TOKENS_AN_INPUT = 2_000_000, 50

_TOO_LONG = 10**MAX_DIGITS
# A comment, or else a bracket, a word, a string, a quoted symbol, or a quote that is never closed.
_TOKEN = re.compile(r""";[^\n\r]*|([()]|[^\s();"|]+|"[^"]*"|\|[^|]*\||["|])""")
_NUMBER = re.compile(r"[-+]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][-+]?\d{1,3})?", re.ASCII)
_VARIABLE = re.compile(r"([XY])_(0|[1-9]\d{0,9})", re.ASCII)
_ORDERS = {">=": (1, False), ">": (1, True), "<=": (-1, False), "<": (-1, True)}
_ONE = ("", 0)

Form = dict[tuple[str, int], Fraction]
"""A linear expression: the coefficient of each variable, and the constant under `_ONE`."""


class OutputCondition(NamedTuple):
    """`weights @ outputs + constant` is above 0, or also at 0 if it is not strict."""

    weights: dict[int, Fraction]
    """By output. Input `i` has the key `~i`, and so follows the outputs in reverse."""
    constant: Fraction
    is_strict: bool

    def holds_for(self, outputs: Sequence[float]) -> bool:
        if not all(np.isfinite(outputs[index]) for index in self.weights):
            return False
        total = self.constant + sum(weight * Fraction(outputs[i]) for i, weight in self.weights.items())
        return total > 0 or (total == 0 and not self.is_strict)


class Case(NamedTuple):
    """A box, and conditions that all hold in a violation."""

    lower: Floats
    upper: Floats
    """The nearest floats to the bounds, which leave out no float that the file allows."""
    inner_lower: Floats
    inner_upper: Floats
    """The first and last floats that meet the bounds exactly as they are typed."""
    conditions: tuple[OutputCondition, ...]


class _Bound(NamedTuple):
    place: int
    is_lower: bool
    end: float
    inner_end: float


class _Junction(NamedTuple):
    """An `and` or an `or`, with the size that it has once it is multiplied out."""

    is_all: bool
    parts: list["_Formula"]
    n_cases: int
    n_comparisons: int


_Formula = _Bound | OutputCondition | _Junction


def read_vnnlib(path: Path, n_inputs: int, n_outputs: int) -> list[Case]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"it has over {MAX_BYTES >> 20} MB, which is the limit")
        return _Reader(n_inputs, n_outputs).cases(content.decode("utf-8-sig"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8; a gzipped file's name must end in .gz") from None
    except OverflowError:
        raise InputError(f"{path} has a number that is too large for a float") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _commands(text: str, max_tokens: int) -> list[Any]:
    tokens = [match[1] for match in islice(_TOKEN.finditer(text), max_tokens + 1)]
    if len(tokens) > max_tokens:
        raise InputError(
            f"it has over {max_tokens:,} words and brackets, which is the limit for this network"
        )
    if '"' in tokens or "|" in tokens:
        raise InputError("a quote is never closed; is the file cut short?")
    stack: list[list[Any]] = [[]]
    for token in filter(None, tokens):
        if token == "(":
            stack[-1].append(inner := [])  # type: ignore[var-annotated]
            stack.append(inner)
        elif token != ")":
            stack[-1].append(token)
        elif stack.pop() is not None and not stack:
            raise InputError("it has a ')' too many")
        if len(stack) > MAX_NESTING:
            raise InputError(f"it is nested over {MAX_NESTING} deep, which is the limit")
    if len(stack) > 1:
        raise InputError("a '(' is never closed; is the file cut short?")
    return stack[0]


class _Reader:
    """Formulas are read and measured first, and only then multiplied out."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        self._sizes, self._declared = {"X": n_inputs, "Y": n_outputs}, dict[str, tuple[str, int]]()

    def cases(self, text: str) -> list[Case]:
        formulas = [self._formula(assertion, False) for assertion in self._assertions(text)]
        n_inputs, n_outputs = self._sizes["X"], self._sizes["Y"]
        choices = _junction(True, [formula for formula in formulas if _size(formula)[0] > 1])
        if choices.n_cases * n_inputs > MAX_BOUNDS:
            raise InputError(f"its cases have over {MAX_BOUNDS:,} inputs in all, which is the limit")
        lowest, highest = np.full(n_inputs, -np.inf), np.full(n_inputs, np.inf)
        single = (formula for formula in formulas if _size(formula)[0] == 1)
        certain = [part for formula in single for part in _alternatives(formula)[0]]
        common = _narrowed(Case(lowest, highest, lowest, highest, ()), certain)
        alternatives = _alternatives(choices)
        longest = max(sum(isinstance(part, OutputCondition) for part in parts) for parts in alternatives)
        n_conditions = len(alternatives) * (len(common.conditions) + longest)
        if n_conditions > MAX_COMPARISONS or n_conditions * n_outputs > MAX_BOUNDS:
            raise InputError(
                f"its cases have {n_conditions:,} conditions on the outputs, which is over the limit"
            )
        narrowed = (_narrowed(common, parts) for parts in alternatives)
        cases = [case for case in narrowed if (case.lower <= case.upper).all()]
        if not cases:
            raise InputError("its bounds leave no input at all, so a proof would say nothing")
        for case in cases:
            if (is_open := np.isinf(case.lower) | np.isinf(case.upper)).any():
                raise InputError(f"X_{is_open.argmax()} lacks a lower or an upper bound")
        if not any(max(c.weights, default=0) >= 0 for case in cases for c in case.conditions):
            raise InputError("it has no condition on the outputs; is the file cut short?")
        return cases

    def _assertions(self, text: str) -> list[Any]:
        assertions, ending = [], ""
        for command in _commands(text, MAX_TOKENS + TOKENS_AN_INPUT * self._sizes["X"]):
            match command:
                case ["declare-const", str(name), "Real"] | ["declare-fun", str(name), [], "Real"]:
                    self._declare(name)
                case ["assert", _] if ending:
                    raise InputError(
                        f"an assertion follows ({ending}), and so is no part of the question; "
                        "move or remove it"
                    )
                case ["assert", formula]:
                    assertions.append(formula)
                case ["check-sat" | "exit" as name]:
                    ending = ending or name
                case ["vnnlib-version" | "declare-network", *_]:
                    raise InputError("it is VNN-LIB 2; only version 1, with X_0 and Y_0, is supported")
                case ["get-model"] | ["set-logic", str()] | ["set-info", str()] | ["set-info", str(), _]:
                    pass
                case _:
                    raise InputError(f"the command {_text(command)} is not supported")
        for kind, what in (("X", "inputs"), ("Y", "outputs")):
            if (count := sum(letter == kind for letter, _ in self._declared.values())) != self._sizes[kind]:
                raise InputError(f"it declares {count:,} {what}, but the network has {self._sizes[kind]:,}")
        return assertions

    def _declare(self, name: str) -> None:
        if not (match := _VARIABLE.fullmatch(name)):
            raise InputError(
                f"the variable {_text(name)} is not supported; inputs are X_0, X_1, ... and outputs Y_0, ..."
            )
        if int(match[2]) >= self._sizes[match[1]]:
            raise InputError(
                f"it declares {name}, but the network has only {self._sizes[match[1]]:,} of those"
            )
        self._declared[name] = match[1], int(match[2])

    def _formula(self, formula: Any, is_negated: bool) -> _Formula:
        match formula:
            case ["not", inner]:
                return self._formula(inner, not is_negated)
            case ["and" | "or" as junction, _, *_]:
                parts = (self._formula(inner, is_negated) for inner in formula[1:])
                return _junction((junction == "and") != is_negated, parts)
            case [">=" | ">" | "<=" | "<" | "=" as relation, _, _, *_]:
                orders = [_ORDERS[order] for order in ((">=", "<=") if relation == "=" else (relation,))]
                signs = [(-sign, not strict) for sign, strict in orders] if is_negated else orders
                comparisons = (
                    _comparison(_combined(pair, [sign, -sign]), is_strict)
                    for pair in pairwise(map(self._form, formula[1:]))
                    for sign, is_strict in signs
                )
                return _junction(not is_negated, comparisons)
        raise InputError(f"the formula {_text(formula)} is not supported")

    def _form(self, term: Any) -> Form:
        if isinstance(term, str):
            if term not in self._declared and not _NUMBER.fullmatch(term):
                raise InputError(f"{_text(term)} is neither a number nor a declared variable")
            return {self._declared[term]: Fraction(1)} if term in self._declared else {_ONE: Fraction(term)}
        if len(term) < 2 or term[0] not in ("+", "-", "*", "/"):
            raise InputError(f"the term {_text(term)} is not supported")
        operator, forms = term[0], map(self._form, term[1:])
        if operator == "-":
            return _combined(forms, [-1] if len(term) == 2 else [1, *[-1] * (len(term) - 2)])
        if operator == "+":
            return _combined(forms, [1] * (len(term) - 1))
        result, factor = next(forms), Fraction(1)
        for other in forms:
            if operator == "*" and result.keys() <= {_ONE}:
                result, other = other, result
            if not other.keys() <= {_ONE} or (operator == "/" and not other.get(_ONE)):
                raise InputError(f"the term {_text(term)} is not linear, or divides by 0")
            number = other.get(_ONE, Fraction(0))
            factor = _short(factor * number if operator == "*" else factor / number)
        return _combined([result], [factor])


def _combined(forms: Iterable[Form], factors: Sequence[Any]) -> Form:
    total: Form = {}
    for form, factor in zip(forms, factors, strict=True):
        for variable, coefficient in form.items():
            term = coefficient if factor == 1 else -coefficient if factor == -1 else factor * coefficient
            total[variable] = _short(total[variable] + term if variable in total else term)
    return {variable: coefficient for variable, coefficient in total.items() if coefficient}


def _short(number: Fraction) -> Fraction:
    if abs(number.numerator) >= _TOO_LONG or number.denominator >= _TOO_LONG:
        raise InputError(f"it works out a number of over {MAX_DIGITS:,} digits, which is the limit")
    return number


def _comparison(form: Form, is_strict: bool) -> _Bound | OutputCondition:
    """That the form is above 0, or also at 0 if it is not strict."""
    constant, weights = (
        form.get(_ONE, Fraction(0)),
        {~i if kind == "X" else i: w for (kind, i), w in form.items() if kind},
    )
    if len(weights) != 1 or not any(kind == "X" for kind, _ in form):
        sizes = [abs(float(weight)) for weight in weights.values()]
        math.fsum([abs(float(constant)), *sizes])  # raises if it is too large
        if min(sizes, default=1) < sys.float_info.min:
            raise InputError("it has a coefficient that is too small for a float")
        return OutputCondition(weights, constant, is_strict)
    ((key, weight),) = weights.items()
    index = ~key
    is_lower, end = weight > 0, float(exact := -constant / weight)
    inwards = math.nextafter(end, math.inf if is_lower else -math.inf)
    if exact == end:
        return _Bound(index, is_lower, *[inwards if is_strict else end] * 2)
    return _Bound(index, is_lower, end, inwards if (exact > end) == is_lower else end)


def _size(formula: _Formula) -> tuple[int, int]:
    return (formula.n_cases, formula.n_comparisons) if isinstance(formula, _Junction) else (1, 1)


def _junction(is_all: bool, formulas: Iterable[_Formula]) -> _Junction:
    parts, n_cases, n_comparisons = [], int(is_all), 0
    for formula in formulas:
        parts.append(formula)
        cases, comparisons = _size(formula)
        if is_all:
            n_cases, n_comparisons = n_cases * cases, n_comparisons * cases + comparisons * n_cases
        else:
            n_cases, n_comparisons = n_cases + cases, n_comparisons + comparisons
        if n_cases > MAX_CASES or n_comparisons > MAX_COMPARISONS:
            limit = f"{MAX_CASES:,} cases" if n_cases > MAX_CASES else f"{MAX_COMPARISONS:,} comparisons"
            raise InputError(f"it has over {limit} once its `and`s are multiplied out, which is the limit")
    return _Junction(is_all, parts, n_cases, n_comparisons)


def _alternatives(formula: _Formula) -> list[tuple[_Bound | OutputCondition, ...]]:
    if not isinstance(formula, _Junction):
        return [(formula,)]
    parts = list(map(_alternatives, formula.parts))
    if not formula.is_all:
        return list(chain.from_iterable(parts))
    return [tuple(chain.from_iterable(choice)) for choice in product(*parts)]


def _narrowed(case: Case, comparisons: Sequence[_Bound | OutputCondition]) -> Case:
    conditions = (*case.conditions, *(part for part in comparisons if isinstance(part, OutputCondition)))
    if not (bounds := [part for part in comparisons if isinstance(part, _Bound)]):
        return case._replace(conditions=conditions)
    lower, upper, inner_lower, inner_upper = (ends.copy() for ends in case[:4])
    for place, is_lower, end, inner_end in bounds:
        tighter, ends, inner_ends = (max, lower, inner_lower) if is_lower else (min, upper, inner_upper)
        ends[place], inner_ends[place] = tighter(ends[place], end), tighter(inner_ends[place], inner_end)
    return Case(lower, upper, inner_lower, inner_upper, conditions)


def _text(expression: Any) -> str:
    """Enough of it to find it by."""
    if isinstance(expression, str):
        return expression[:40]
    return f"({' '.join(part[:40] if isinstance(part, str) else '(...)' for part in expression[:4])})"
