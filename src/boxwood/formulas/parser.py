"""Reads a formula with Python's own parser. Nothing in it is ever executed."""

import ast
import functools
import itertools
import keyword
import re
from typing import Any, NoReturn

from boxwood.errors import InputError
from boxwood.formulas.terms import (
    COLUMN,
    TEXT,
    Formula,
    Term,
    all_of,
    any_of,
    apply,
    column,
    negation,
    number,
)
from boxwood.quiet import quietly

MAX_LENGTH, MAX_NESTING, MAX_TERMS = 2000, 50, 10_000

_ARITHMETIC = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
_OF_ONE_NUMBER = {"abs": "absolute", "log": "log", "log1p": "log1p", "sqrt": "sqrt"}
_OF_SEVERAL = {"min": "minimum", "max": "maximum"}
_FUNCTIONS = (*_OF_SEVERAL, *_OF_ONE_NUMBER, "round", "isna")
_INSTEAD = {ast.BitAnd: "`and`", ast.BitOr: "`or`", ast.Pow: "a product, or sqrt()"}
_MOST_DECIMALS = 15
_TEXT_OR_BACKTICKS = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`([^`]+)`""")


def read_number_formula(text: Any, where: str) -> Formula:
    """A condition is a number too."""
    parser = _Parser(text, where)
    return parser.finish(parser.number(parser.tree, 0))


def read_condition(text: Any, where: str) -> Formula:
    parser = _Parser(text, where)
    return parser.finish(parser.condition(parser.tree, 0))


def spelled(name: Any) -> str:
    """Return a column's name as a formula has it."""
    text = str(name)
    return text if text.isascii() and text.isidentifier() and not keyword.iskeyword(text) else f"`{text}`"


def within_limits(term: Term, where: str) -> Term:
    if next(itertools.islice(term.walk(), MAX_TERMS, None), None) is not None:
        raise InputError(f"{where}: written out, it has over {MAX_TERMS:,} terms, which is the limit")
    return term


class _Parser:
    def __init__(self, text: Any, where: str) -> None:
        if not isinstance(text, str) or not text.strip():
            raise InputError(f'{where}: a formula is text, such as "Debt / Income", not {text!r}')
        if len(text) > MAX_LENGTH:
            raise InputError(f"{where}: it has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")
        self._text, self._where = re.sub(r"[\r\n\t]", " ", text).strip(), where
        # A name in backticks is masked by one of the same length, so that every place stays where it is.
        self._source = _TEXT_OR_BACKTICKS.sub(lambda m: "_" * len(m[0]) if m[1] else m[0], self._text)
        if "#" in (bare := _TEXT_OR_BACKTICKS.sub(lambda m: " " * len(m[0]), self._source)):
            self._fail_at(bare.index("#"), "put a name that has a # in `backticks`")
        try:
            with quietly():
                self.tree = ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            advice = (
                "write == to compare"
                if re.search(r"(?<![<>=!])=(?!=)", bare)
                else "a name with spaces or signs goes in `backticks`"
            )
            self._fail_at((error.offset or len(text) + 1) - 1, f"this cannot be read; {advice}")
        except (MemoryError, RecursionError, ValueError):
            self._fail_at(0, f"it is nested over {MAX_NESTING} deep, or holds a character that is not text")

    def finish(self, term: Term) -> Formula:
        if not within_limits(term, self._where).columns():
            self._fail_at(0, "it names no column")
        return Formula(self._text, term)

    def number(self, node: ast.expr, depth: int) -> Term:
        if depth > MAX_NESTING:
            self._fail(node, f"it is nested over {MAX_NESTING} deep, which is the limit")
        match node:
            case ast.Constant(value=int() | float() as value):
                return number(float(repr(value)) if not isinstance(value, bool) else value)
            case ast.Constant(value=str()):
                self._fail(node, "text can only be compared with a column, by ==, != or in")
            case ast.Name():  # `node.id` is normalised, and may be a mask
                return column(
                    self._text[self._place(node.col_offset) : self._place(node.end_col_offset)].strip("`")
                )
            case ast.UnaryOp(op=ast.UAdd()):
                return self.number(node.operand, depth + 1)
            case ast.UnaryOp(op=ast.USub()):
                return apply("multiply", number(-1), self.number(node.operand, depth + 1))
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return apply(
                    _ARITHMETIC[type(node.op)],
                    *(self.number(side, depth + 1) for side in (node.left, node.right)),
                )
            case ast.BinOp() if type(node.op) in _INSTEAD:
                self._fail(node.right, f"write {_INSTEAD[type(node.op)]} in place of the sign before this")
            case ast.Call(func=ast.Name(id=name), keywords=[]) if name != "isna":
                return self._call(node, name, depth + 1)
            case (
                ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Name(id="isna"))
            ):
                return self.condition(node, depth)
        self._fail(
            node, f"a formula has only + - * /, comparisons, in, and, or, not, {', '.join(_FUNCTIONS)}"
        )

    def condition(self, node: ast.expr, depth: int) -> Term:
        if depth > MAX_NESTING:
            self._fail(node, f"it is nested over {MAX_NESTING} deep, which is the limit")
        match node:
            case ast.BoolOp():
                join = all_of if isinstance(node.op, ast.And) else any_of
                return join([self.condition(part, depth + 1) for part in node.values])
            case ast.UnaryOp(op=ast.Not()):
                return negation(self.condition(node.operand, depth + 1))
            case ast.Compare():
                pairs = zip(itertools.pairwise([node.left, *node.comparators]), node.ops, strict=True)
                return all_of([self._comparison(*sides, sign, depth + 1) for sides, sign in pairs])
            case ast.Call(func=ast.Name(id="isna"), args=[operand], keywords=[]):
                return apply("isna", self.number(operand, depth + 1))
            case ast.Call(func=ast.Name(id="isna")):
                self._fail(node, "isna() takes one value")
            case ast.Name():  # as in Python, any number but zero is true, and so is NaN
                return negation(apply("equal", self.number(node, depth), number(0)))
        self.number(node, depth)  # which may have a more telling fault
        self._fail(node, "this is a number, where a condition such as `a <= b` is needed")

    def _comparison(self, left: ast.expr, right: ast.expr, sign: ast.cmpop, depth: int) -> Term:
        if isinstance(sign, ast.NotEq | ast.NotIn):
            return negation(
                self._comparison(left, right, ast.Eq() if isinstance(sign, ast.NotEq) else ast.In(), depth)
            )
        if isinstance(sign, ast.In):
            if not isinstance(right, ast.List | ast.Tuple | ast.Set):
                self._fail(right, "`in` takes a list, such as ['a', 'b']")
            return any_of([self._comparison(left, item, ast.Eq(), depth) for item in right.elts])
        if isinstance(sign, ast.Is | ast.IsNot):
            self._fail(right, "compare with ==, and test for a gap with isna()")
        for name, text in ((left, right), (right, left)) if isinstance(sign, ast.Eq) else ():
            if isinstance(text, ast.Constant) and isinstance(text.value, str):
                if (compared := self.number(name, depth)).operator != COLUMN:
                    self._fail(text, "text can only be compared with a column")
                return apply("equal", compared, Term(TEXT, value=text.value))
        sides = [self.number(left, depth), self.number(right, depth)]
        operator = (
            "equal"
            if isinstance(sign, ast.Eq)
            else "less"
            if isinstance(sign, ast.Lt | ast.Gt)
            else "less_equal"
        )
        return apply(operator, *(sides[::-1] if isinstance(sign, ast.Gt | ast.GtE) else sides))

    def _call(self, node: ast.Call, name: str, depth: int) -> Term:
        if name not in _FUNCTIONS:
            self._fail(node, f"there is no function {name!r}; there are {', '.join(_FUNCTIONS)}")
        operands = [self.number(operand, depth) for operand in node.args]
        if name in _OF_SEVERAL and 1 < len(operands) <= MAX_NESTING:
            return functools.reduce(functools.partial(apply, _OF_SEVERAL[name]), operands)
        if name not in _OF_SEVERAL and len(operands) == 1:
            return apply(_OF_ONE_NUMBER.get(name, "rint"), *operands)
        if name == "round" and len(operands) == 2:
            return self._rounded(operands[0], node.args[1])
        self._fail(
            node, f"{name}() takes {f'2 to {MAX_NESTING} values' if name in _OF_SEVERAL else 'one value'}"
        )

    def _rounded(self, term: Term, decimals: ast.expr) -> Term:
        """NumPy scales by a power of ten, rounds half to even, and scales back."""
        if not re.fullmatch(r"-?\d\d?", text := ast.unparse(decimals)) or abs(int(text)) > _MOST_DECIMALS:
            self._fail(decimals, f"round() takes a whole number of decimals, up to {_MOST_DECIMALS}")
        there, back = ("multiply", "divide") if int(text) >= 0 else ("divide", "multiply")
        scale = number(10 ** abs(int(text)))
        return apply(back, apply("rint", apply(there, term, scale)), scale)

    def _place(self, n_bytes: int | None) -> int:
        return len(self._source.encode()[:n_bytes].decode())

    def _fail(self, node: ast.expr, fault: str) -> NoReturn:
        self._fail_at(self._place(node.col_offset), fault)

    def _fail_at(self, place: int, fault: str) -> NoReturn:
        start = max(0, place - 60)
        raise InputError(
            f"{self._where}: {fault}\n  {self._text[start : start + 100]}\n  {' ' * (place - start)}^"
        ) from None
