"""What the text of a cell means, and how text is written so that a spreadsheet keeps it as text."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boxwood.data.names import listing
from boxwood.errors import InputError
from boxwood.files.numbers import Notation, StoredNumber
from boxwood.model.columns import Column, is_number
from boxwood.model.spellings import Lookalikes, as_written, likely_originals, plain_spelling

_GAPS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"}
_GAPS_TO_PANDAS = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
_PADDED = "is known to the model with and without leading spaces; use a Parquet file"
_BOOLEANS = {"true": True, "false": False}
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[-+](?![\d.]*$))")


class Cells(NamedTuple):
    name: str
    lines: Sequence[int]
    texts: Sequence[str]

    def error(self, text: str, fault: str) -> InputError:
        line = self.lines[self.texts.index(text)]
        return InputError(f"line {line}, column {self.name!r}: {text!r} {fault}")


def escape(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def is_value(text: str) -> bool:
    """Whether a numeric column could hold this."""
    word = text.strip().casefold()
    return word in _GAPS or word in _BOOLEANS or any(Notation(mark).number(word) is not None for mark in ".,")


def column_reader(column: Column | None, notation: Notation) -> Callable[[Cells], pd.Series]:
    """A column that the model does not read is carried through as text."""
    if column is None:
        return lambda cells: pd.Series([unescape(text) for text in cells.texts], dtype=object)
    if column.categories is None:
        return lambda cells: _numbers(_in_notation(cells, notation), notation)
    if column.is_opaque:
        return lambda cells: _numbers_or_text(cells, notation)
    return _Categories(column, notation).read


def _numbers_or_text(cells: Cells, notation: Notation) -> pd.Series:
    """For a step that does not say what it takes."""
    if all(map(is_value, set(cells.texts))):
        numbers = _numbers(_in_notation(cells, notation), notation)
        # As for pandas, 12 is an integer: a step that reads it as text would tell it from 12.0.
        are_integers = all(re.fullmatch(r"\s*[-+]?\d+\s*", text) for text in set(cells.texts))
        return pd.Series(list(map(int, cells.texts))) if are_integers else numbers
    for text in dict.fromkeys(cells.texts):
        if text and text.casefold() in _GAPS:
            raise cells.error(text, "could be a gap or a text; leave a gap empty, or use a Parquet file")
    return pd.Series([unescape(text) or np.nan for text in cells.texts], dtype=object)


def _in_notation(cells: Cells, notation: Notation) -> Cells:
    if notation.decimal == ".":
        return cells
    texts = [text.replace(".", ",") if isinstance(text, StoredNumber) else text for text in cells.texts]
    return cells._replace(texts=texts)


def _numbers(cells: Cells, notation: Notation) -> pd.Series:
    meaning: dict[str, Any] = {}
    for text in dict.fromkeys(cells.texts):
        if (value := notation.number(text)) is None:
            word = text.strip().casefold()
            value = np.nan if word in _GAPS else _BOOLEANS.get(word)
        if value is None:
            fault = f"is not a plain number with {notation.decimal!r} as its decimal mark"
            raise cells.error(text, notation.doubt(text) or fault)
        meaning[text] = value
    is_boolean = any(isinstance(value, bool) for value in meaning.values())
    return pd.Series([meaning[text] for text in cells.texts], dtype=object if is_boolean else np.float64)


class _Categories:
    """Looks cells up among a column's categories, in a time that does not grow with their number."""

    def __init__(self, column: Column, notation: Notation) -> None:
        self._column, self._notation = column, notation
        self._known: dict[Any, Any] = {category: category for category in column.categories or ()}
        self._names = [category for category in self._known if isinstance(category, str)]
        self._written = {str(c): c for c in self._known if not isinstance(c, str) and not pd.isna(c)}
        self._written = {plain_spelling(c): c for c in self._written.values()} | self._written
        self._has_objects = not all(map(is_number, self._written.values()))
        self._known = {as_written(category): category for category in self._known} | self._known
        self._lookalikes = Lookalikes([] if column.only_in_formulas else self._names)
        """A formula names only some of a column's values, so "01" may be another one than its "1"."""
        self._unpadded: dict[str, list[str]] = {}
        for name in self._names:
            self._unpadded.setdefault(name.strip(), []).append(name)
        self._may_know_gaps = column.accepts_missing and (
            column.gap_is_category is not False or column.gap_is_filled
        )
        self._caseless = {_caseless(name): name for name in reversed(self._names)}

    def read(self, cells: Cells) -> pd.Series:
        cells = cells if self._names else _in_notation(cells, self._notation)
        meaning = {text: self._category(cells, text) for text in dict.fromkeys(cells.texts)}
        return pd.Series([meaning[text] for text in cells.texts], dtype=object)

    def _category(self, cells: Cells, text: str) -> Any:
        whole = text if text in self._known else unescape(text)
        bare = whole.strip()
        if (
            any(name != whole == name.lstrip(" ") for name in self._unpadded.get(bare, ()))
            and whole in self._known
        ):
            raise cells.error(text, _PADDED)
        if not bare and "" in self._unpadded and self._may_know_gaps:
            raise cells.error(text, "could be a gap or the model's blank category; use a Parquet file")
        if whole in self._known:
            return self._known[whole]
        if re.fullmatch(r"#(VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!)", bare):
            raise cells.error(text, "is a spreadsheet's error; correct the cell, or leave it empty")
        if bare in self._written and (self._names or not self._notation.doubt(bare)):
            return self._written[bare]
        if (recognises := self._column.recognises) and bare:
            if recognises(whole) and recognises(f" {whole}"):
                raise cells.error(text, _PADDED)
            is_a_gap = self._column.accepts_missing and bare.casefold() in _GAPS
            spellings = [whole, bare, *likely_originals(bare)]
            return next(filter(recognises, spellings), self._column.gap_in_files if is_a_gap else bare)
        # Mojibake can end in a no-break space, so the cell is also tried before it is stripped.
        if alike := self._unpadded.get(bare) or self._lookalikes.of(whole) or self._lookalikes.of(bare):
            if len(alike) > 1:
                raise cells.error(text, f"could be any of the model's {listing(alike)}; spell it as one")
            if not (self._column.stores_categories or bare in self._unpadded) and bare.isdecimal():
                raise cells.error(text, f"could be the model's {alike[0]!r} or a rare category; use Parquet")
            return alike[0]
        if (similar := self._caseless.get(_caseless(bare))) is not None:
            fault = f"differs from the model's {similar!r} in case or spaces only; spell it that way"
            raise cells.error(text, fault)
        # To a model that refuses gaps, such as CatBoost, a word like NA can only be a category.
        if bare.casefold() in _GAPS and (self._column.accepts_missing or not bare):
            if self._names and not (self._column.stores_categories or bare in _GAPS_TO_PANDAS):
                raise cells.error(text, "could be a gap or a rare category; leave gaps empty, or use Parquet")
            return self._column.gap_in_files
        if self._has_objects:  # such as dates, which have too many notations for a cell to pass as unseen
            if (category := self._written.get(plain_spelling(bare))) is None and not _DAY.fullmatch(
                plain_spelling(bare)
            ):
                raise cells.error(text, f"is not written like the model's {listing(self._written.values())}")
            return bare if category is None else category
        if self._written and (doubt := self._notation.doubt(bare)):
            raise cells.error(text, doubt)
        value = _BOOLEANS.get(bare.casefold(), self._notation.number(bare))
        if value is None and self._known and not self._names and re.fullmatch(r"[-+]?[\d.]*\d,\d+", bare):
            raise cells.error(text, "has a comma, and the model's categories are numbers; give --decimal")
        if value is None or (value not in self._known and (self._names or not self._known)):
            return bare
        return self._known.get(value, value)


def _caseless(name: str) -> str:
    return " ".join(plain_spelling(name.strip()).split()).casefold()
