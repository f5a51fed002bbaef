"""VNN-LIB 1.0: SMT-LIB assertions about inputs `X_i` and outputs `Y_j`, which state a violation.

The `vnnlib` package reads only version 2 in its maintained releases, and Z3's parser runs a file's commands.
"""

import gzip
import re
import zlib
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.errors import InputError

MAX_BYTES, MAX_NESTING, MAX_CASES, MAX_BOUNDS = 1 << 26, 100, 20_000, 1 << 25

_TOKEN = re.compile(r";[^\n\r]*|([()]|[^\s();]+)")
_NUMBER = re.compile(r"[-+]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][-+]?\d{1,3})?")
_VARIABLE = re.compile(r"([XY])_(0|[1-9]\d{0,9})")
_IGNORED = ("set-logic", "set-info", "check-sat", "get-model", "exit")
_ORDERS = {">=": (1, False), ">": (1, True), "<=": (-1, False), "<": (-1, True)}
_ONE = ("", 0)

Form = dict[tuple[str, int], Fraction]
"""A linear expression: the coefficient of each variable, and the constant under `_ONE`."""


class Condition(NamedTuple):
    """`weights @ outputs + constant` is above 0, or also at 0 if it is not strict."""

    weights: dict[int, Fraction]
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
    conditions: tuple[Condition, ...]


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


def _commands(text: str) -> list[Any]:
    stack: list[list[Any]] = [[]]
    for token in filter(None, _TOKEN.findall(text)):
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
    """A formula is read as a list of alternatives, each a tuple of comparisons `(form, is_strict)` with 0."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        self._sizes, self._declared = {"X": n_inputs, "Y": n_outputs}, dict[str, tuple[str, int]]()

    def cases(self, text: str) -> list[Case]:
        assertions = []
        for command in _commands(text):
            match command:
                case ["declare-const", str(name), "Real"] | ["declare-fun", str(name), [], "Real"]:
                    self._declare(name)
                case ["assert", formula]:
                    assertions.append(formula)
                case ["vnnlib-version" | "declare-network", *_]:
                    raise InputError("it is VNN-LIB 2; only version 1, with X_0 and Y_0, is supported")
                case [str(name), *_] if name in _IGNORED:
                    pass
                case _:
                    raise InputError(f"the command {_text(command)} is not supported")
        for kind, what in (("X", "inputs"), ("Y", "outputs")):
            if (count := sum(own == kind for own, _ in self._declared.values())) != self._sizes[kind]:
                raise InputError(f"it declares {count:,} {what}, but the network has {self._sizes[kind]:,}")
        parts = [self._alternatives(formula, False) for formula in assertions]
        everywhere = Case(np.full(self._sizes["X"], -np.inf), np.full(self._sizes["X"], np.inf), ())
        common = _narrowed(everywhere, [own for part in parts if len(part) == 1 for own in part[0]])
        alternatives = _product([part for part in parts if len(part) != 1])
        if len(alternatives) * self._sizes["X"] > MAX_BOUNDS:
            raise InputError(f"its cases have over {MAX_BOUNDS:,} inputs in all, which is the limit")
        cases = [case for own in alternatives if ((case := _narrowed(common, own)).lower <= case.upper).all()]
        if not cases:
            raise InputError("its bounds leave no input at all, so a proof would say nothing")
        for case in cases:
            if (is_open := np.isinf(case.lower) | np.isinf(case.upper)).any():
                raise InputError(f"X_{is_open.argmax()} lacks a lower or an upper bound")
        if not any(case.conditions for case in cases):
            raise InputError("it has no condition on the outputs; is the file cut short?")
        return cases

    def _declare(self, name: str) -> None:
        if not (match := _VARIABLE.fullmatch(name)):
            raise InputError(
                f"the variable {name} is not supported; inputs are X_0, X_1, ... and outputs Y_0, ..."
            )
        if int(match[2]) >= self._sizes[match[1]]:
            raise InputError(
                f"it declares {name}, but the network has only {self._sizes[match[1]]:,} of those"
            )
        self._declared[name] = match[1], int(match[2])

    def _alternatives(self, formula: Any, is_negated: bool) -> list[tuple[Any, ...]]:
        match formula:
            case ["not", inner]:
                return self._alternatives(inner, not is_negated)
            case ["and" | "or" as junction, _, *_]:
                parts = [self._alternatives(inner, is_negated) for inner in formula[1:]]
                is_all = (junction == "and") != is_negated
            case [">=" | ">" | "<=" | "<" | "=" as relation, _, _, *_]:
                pairs, is_all = list(pairwise(map(self._form, formula[1:]))), not is_negated
                orders = [_ORDERS[own] for own in ((">=", "<=") if relation == "=" else (relation,))]
                signs = [
                    (-sign if is_negated else sign, is_strict != is_negated) for sign, is_strict in orders
                ]
                parts = [[((_combined([a, b], [s, -s]), strict),)] for a, b in pairs for s, strict in signs]
            case _:
                raise InputError(f"the formula {_text(formula)} is not supported")
        return _product(parts) if is_all else _limited([own for part in parts for own in part])

    def _form(self, term: Any) -> Form:
        if isinstance(term, str):
            if term not in self._declared and not _NUMBER.fullmatch(term):
                raise InputError(f"{term} is neither a number nor a declared variable")
            return {self._declared[term]: Fraction(1)} if term in self._declared else {_ONE: Fraction(term)}
        if len(term) < 2 or term[0] not in ("+", "-", "*", "/"):
            raise InputError(f"the term {_text(term)} is not supported")
        operator, (result, *others) = term[0], map(self._form, term[1:])
        if operator == "-" and not others:
            return _combined([result], [-1])
        if operator in "+-":
            return _combined([result, *others], [1, *[1 if operator == "+" else -1] * len(others)])
        for other in others:
            if operator == "*" and result.keys() <= {_ONE}:
                result, other = other, result
            if not other.keys() <= {_ONE} or (operator == "/" and not other.get(_ONE)):
                raise InputError(f"the term {_text(term)} is not linear, or divides by 0")
            factor = other.get(_ONE, Fraction(0))
            result = _combined([result], [factor if operator == "*" else 1 / factor])
        return result


def _combined(forms: Sequence[Form], factors: Sequence[Any]) -> Form:
    total: Form = {}
    for form, factor in zip(forms, factors, strict=True):
        for variable, coefficient in form.items():
            term = coefficient if factor == 1 else -coefficient if factor == -1 else factor * coefficient
            total[variable] = total[variable] + term if variable in total else term
    return {variable: coefficient for variable, coefficient in total.items() if coefficient}


def _product(parts: Sequence[list[tuple[Any, ...]]]) -> list[tuple[Any, ...]]:
    """One alternative from each part."""
    found = [tuple(own for part in parts if len(part) == 1 for own in part[0])]
    for part in (part for part in parts if len(part) != 1):
        _limited(range(len(found) * len(part)))
        found = [first + second for first in found for second in part]
    return found


def _limited(alternatives: Any) -> Any:
    if len(alternatives) > MAX_CASES:
        raise InputError(
            f"it has over {MAX_CASES:,} cases once its `and`s are multiplied out, which is the limit"
        )
    return alternatives


def _narrowed(case: Case, comparisons: Sequence[tuple[Form, bool]]) -> Case:
    lower, upper, conditions = case.lower.copy(), case.upper.copy(), list(case.conditions)
    for form, is_strict in comparisons:
        constant, weights = form.get(_ONE, Fraction(0)), {i: w for (kind, i), w in form.items() if kind}
        names = [f"{kind}_{index}" for kind, index in form if kind]
        if not any(kind == "X" for kind, _ in form):
            float(abs(constant) + sum(map(abs, weights.values())))  # raises if it is too large
            conditions.append(Condition(weights, constant, is_strict))
        elif len(names) > 1:
            raise InputError(
                f"a condition joins {names[0]} and {names[1]}; inputs may only have bounds of their own"
            )
        else:
            # The nearest float leaves out no float that the bound allows.
            ((index, weight),) = weights.items()
            end = float(exact := -constant / weight)
            end = np.nextafter(end, np.inf if weight > 0 else -np.inf) if is_strict and end == exact else end
            lower[index], upper[index] = (
                (max(lower[index], end), upper[index])
                if weight > 0
                else (lower[index], min(upper[index], end))
            )
    return Case(lower, upper, tuple(conditions))


def _text(expression: Any) -> str:
    """Enough of it to find it by."""
    if isinstance(expression, str):
        return expression[:40]
    return f"({' '.join(own[:40] if isinstance(own, str) else '(...)' for own in expression[:4])})"
