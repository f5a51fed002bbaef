"""What the text of a CSV cell means, and how text is written so that a spreadsheet keeps it as text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boxwood.errors import InputError
from boxwood.model.columns import Column

_GAPS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"}
_BOOLEANS = {"true": True, "false": False}
_WITH_MARK = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_LIKE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[-+](?![\d.]*$))")


class Cells(NamedTuple):
    name: str
    lines: Sequence[int]
    texts: Sequence[str]

    def error(self, text: str, fault: str) -> InputError:
        return InputError(
            f"line {self.lines[self.texts.index(text)]}, column {self.name!r}: {text!r} {fault}"
        )


def escape(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def is_value(text: str) -> bool:
    """Whether a numeric column could hold this."""
    word = text.strip().casefold()
    return word in _GAPS or word in _BOOLEANS or _number(word.replace(",", "."), ".") is not None


def decimal_mark(cells: Iterable[tuple[int, str]], separator: str) -> str:
    """The mark in the first number in which it cannot be grouping thousands."""
    doubtful = None
    for line, text in cells:
        if number := _WITH_MARK.fullmatch(text.strip()):
            if not _LIKE_THOUSANDS.fullmatch(number[0]) or (separator, number[1]) == (",", "."):
                return number[1]
            doubtful = doubtful or f"line {line}: {text!r}"
    if doubtful:
        raise InputError(f"{doubtful} could have decimals or thousands; pass --decimal with the decimal mark")
    return "."


def parse_column(cells: Cells, column: Column | None, decimal: str) -> pd.Series:
    if column is None:
        return pd.Series([unescape(text) for text in cells.texts], dtype=object)
    if column.categories is None:
        return _numbers(cells, decimal)
    meaning = {text: _category(cells, text, column, decimal) for text in dict.fromkeys(cells.texts)}
    return pd.Series([meaning[text] for text in cells.texts], dtype=object)


def _numbers(cells: Cells, decimal: str) -> pd.Series:
    meaning: dict[str, Any] = {}
    for text in dict.fromkeys(cells.texts):
        if (value := _number(text, decimal)) is None:
            word = text.strip().casefold()
            value = np.nan if word in _GAPS else _BOOLEANS.get(word)
        if value is None:
            raise cells.error(text, f"is not a plain number with {decimal!r} as its decimal mark")
        meaning[text] = value
    is_boolean = any(isinstance(value, bool) for value in meaning.values())
    return pd.Series([meaning[text] for text in cells.texts], dtype=object if is_boolean else np.float64)


def _number(text: str, decimal: str) -> float | None:
    if "_" in text or (decimal == "," and "." in text):
        return None
    try:
        return float(text.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _category(cells: Cells, text: str, column: Column, decimal: str) -> Any:
    known = column.categories or ()
    bare = unescape(text).strip()
    if unescape(text) in known:
        return unescape(text)
    names = [category for category in known if isinstance(category, str)]
    if len(padded := [name for name in names if name.strip() == bare]) == 1:
        return padded[0]
    if similar := [name for name in names if name.strip().casefold() == bare.casefold()]:
        raise cells.error(
            text, f"differs from the model's {similar[0]!r} in case or spaces only; spell it that way"
        )
    # To a model that refuses gaps, such as CatBoost, a word like NA can only be a category.
    if bare.casefold() in _GAPS and (column.accepts_missing or not bare):
        return None if None in known else np.nan
    value = _BOOLEANS.get(bare.casefold(), _number(bare, decimal))
    if value is None or (value not in known and (names or not known)):
        return bare
    return next((category for category in known if category == value), value)
