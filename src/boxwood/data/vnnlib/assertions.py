"""A VNN-LIB file's assertions, which state a violation, as boxes with conditions on the outputs."""

import gzip
import math
import re
import sys
import zlib
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import chain, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.data.vnnlib.declarations import Declarations, Signature
from boxwood.data.vnnlib.syntax import commands_in, shown
from boxwood.errors import InputError

MAX_BYTES, MAX_CASES, MAX_BOUNDS = 1 << 26, 20_000, 1 << 25
MAX_COMPARISONS, MAX_DIGITS = 1_000_000, 2_000
MAX_TOKENS, TOKENS_AN_INPUT = 2_000_000, 50

_TOO_LONG = 10**MAX_DIGITS
_NUMBER = re.compile(r"[-+]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][-+]?\d{1,3})?", re.ASCII)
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


def read_vnnlib(path: Path, network: Signature) -> list[Case]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"it has over {MAX_BYTES >> 20} MB, which is the limit")
        return _Reader(network).cases(content.decode("utf-8-sig"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8; a gzipped file's name must end in .gz") from None
    except OverflowError:
        raise InputError(f"{path} has a number that is too large for a float") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


class _Reader:
    """Formulas are read and measured first, and only then multiplied out."""

    def __init__(self, network: Signature) -> None:
        self._declared = Declarations(network)
        self._sizes = self._declared.sizes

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
                raise InputError(
                    f"{self._declared.input_name(int(is_open.argmax()))} lacks a lower or an upper bound"
                )
        if not any(max(c.weights, default=0) >= 0 for case in cases for c in case.conditions):
            raise InputError("it has no condition on the outputs; is the file cut short?")
        return cases

    def _assertions(self, text: str) -> list[Any]:
        assertions, ending = [], ""
        commands = commands_in(text, MAX_TOKENS + TOKENS_AN_INPUT * self._sizes["X"])
        is_version_2 = _states_version_2(commands)
        for command in commands[1:] if is_version_2 else commands:
            match command:
                case ["declare-const", str(name), "Real"] | ["declare-fun", str(name), [], "Real"] if (
                    not is_version_2
                ):
                    self._declared.add_scalar(name)
                case ["declare-network", str(), *parts] if is_version_2:
                    self._declared.add_network(parts)
                case ["assert", _] if ending:
                    raise InputError(
                        f"an assertion follows ({ending}), and so is no part of the question; "
                        "move or remove it"
                    )
                case ["assert", formula]:
                    assertions.append(formula)
                case ["check-sat" | "exit" as name]:
                    ending = ending or name
                case ["vnnlib-version" | "declare-network", *_] if not is_version_2:
                    raise InputError("a VNN-LIB 2 file must start with (vnnlib-version <2.0>)")
                case ["get-model"] | ["set-logic", str()] | ["set-info", str()] | ["set-info", str(), _]:
                    pass
                case _:
                    raise InputError(f"the command {shown(command)} is not supported")
        self._declared.require_all()
        return assertions

    def _formula(self, formula: Any, is_negated: bool) -> _Formula:
        match formula:
            case ["not", inner]:
                return self._formula(inner, not is_negated)
            case ["and" | "or" as junction, _, *_]:
                parts = (self._formula(inner, is_negated) for inner in formula[1:])
                return _junction((junction == "and") != is_negated, parts)
            case ["==" | "!=" as relation, left, right]:
                return self._formula(["=", left, right], is_negated != (relation == "!="))
            case [">=" | ">" | "<=" | "<" | "=" as relation, _, _, *_]:
                orders = [_ORDERS[order] for order in ((">=", "<=") if relation == "=" else (relation,))]
                signs = [(-sign, not strict) for sign, strict in orders] if is_negated else orders
                comparisons = (
                    _comparison(_combined(pair, [sign, -sign]), is_strict)
                    for pair in pairwise(map(self._form, formula[1:]))
                    for sign, is_strict in signs
                )
                return _junction(not is_negated, comparisons)
        raise InputError(f"the formula {shown(formula)} is not supported")

    def _form(self, term: Any) -> Form:
        if isinstance(term, str):
            if variable := self._declared.variable(term):
                return {variable: Fraction(1)}
            if not _NUMBER.fullmatch(term):
                raise InputError(f"{shown(term)} is neither a number nor a declared variable")
            return {_ONE: self._declared.number(term)}
        if len(term) < 2 or term[0] not in ("+", "-", "*", "/"):
            raise InputError(f"the term {shown(term)} is not supported")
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
                raise InputError(f"the term {shown(term)} is not linear, or divides by 0")
            number = other.get(_ONE, Fraction(0))
            factor = _short(factor * number if operator == "*" else factor / number)
        return _combined([result], [factor])


def _states_version_2(commands: list[Any]) -> bool:
    match commands:
        case [["vnnlib-version", str(version)], *_]:
            if not re.fullmatch(r"<2\.\d+>|2\.\d+", version):
                raise InputError(f"the version {shown(version)} is not supported; versions 1 and 2 are")
            return True
    return False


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
