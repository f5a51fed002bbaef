"""Numbers as they are written in cells: with either decimal mark, and with thousands grouped or not."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from boxwood.errors import InputError

_OTHER_MARK = {".": ",", ",": "."}
_SIGN = "[-+\N{MINUS SIGN}]?"
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_WITH_MARK = re.compile(rf"{_SIGN}\d*([.,])\d+([eE][-+]?\d+)?")
_EITHER_WAY = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}")
_GROUPED = re.compile(
    rf"{_SIGN}[1-9]\d{{0,2}}(?P<group>[.,{_SPACERS}])\d{{3}}(?:(?P=group)\d{{3}})*"
    r"(?:(?!(?P=group))(?P<mark>[.,])\d+)?"
)


class StoredNumber(str):
    """A number that a sheet holds as such, written with a point whatever the sheet's text cells use."""


@dataclass(frozen=True)
class Notation:
    decimal: str
    is_stated: bool = False
    """Only the user's word makes 80,805 a whole number: another column may use another mark."""

    def __post_init__(self) -> None:
        if self.decimal not in _OTHER_MARK:
            raise InputError("--decimal must be '.' or ','")

    def number(self, text: str) -> float | None:
        if "_" in text:
            return None
        if self.decimal == "." or "." not in text:
            try:
                return float(text.replace(self.decimal, ".").replace("\N{MINUS SIGN}", "-"))
            except ValueError:
                pass
        grouped = _GROUPED.fullmatch(text.strip())
        if not grouped or grouped["group"] == self.decimal or self.doubt(text):
            return None
        if grouped["mark"] not in (None, self.decimal):
            return None
        return self.number(grouped[0].replace(grouped["group"], ""))

    def doubt(self, text: str) -> str | None:
        """Why this number cannot be read until the user states the mark."""
        if self.is_stated or self.decimal in text or not _EITHER_WAY.fullmatch(text.strip()):
            return None
        return _choices(text)


def find_notation(cells: Iterable[tuple[int, str]], separator: str) -> Notation:
    """From the first number that shows which mark is the decimal one."""
    doubtful = None
    for line, cell in cells:
        if ("." not in cell and "," not in cell) or isinstance(cell, StoredNumber):
            continue
        text = cell.strip()
        if _EITHER_WAY.fullmatch(text) and (separator != "," or "," in text):
            doubtful = doubtful or f"line {line}: {cell!r} {_choices(text)}"
        elif number := _WITH_MARK.fullmatch(text):
            return Notation(number[1])
        elif grouped := _GROUPED.fullmatch(text):
            return Notation(grouped["mark"] or _OTHER_MARK[grouped["group"]])
    if doubtful:
        raise InputError(doubtful)
    return Notation(".")


def _choices(text: str) -> str:
    point, comma = (Notation(mark, is_stated=True).number(text) for mark in ".,")
    return (
        "could have decimals or thousands; "
        f"--decimal '.' reads it as {point:g}, and --decimal ',' reads it as {comma:g}"
    )
