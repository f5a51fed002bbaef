"""The codes of the categories that a column may take."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.arrays import Ints
from boxwood.data.names import listing
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.columns import (
    FIRST_CATEGORY_CODE,
    MISSING_CODE,
    Column,
    are_plain_numbers,
    is_number,
    loose_name,
)
from boxwood.model.spellings import as_written
from boxwood.region.values import Range, ValueSet

_BOOLEANS = {"false": False, "true": True, "0": False, "1": True}
_MOST_NUMBERS_AS_TEXT = 10_000


class Coder:
    """Gives codes to a table's categories, and new ones to the values that the model does not know."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._unseen = {index: list(values) for index, values in table.unseen.items()}
        self.stand_ins: set[int] = set()
        """The columns in which one unseen value was made to stand for many."""

    @property
    def table(self) -> Table:
        """The table, with the new codes."""
        return replace(self._table, unseen=self._unseen) if self._unseen else self._table

    def knows_gaps(self, index: int) -> bool:
        """Whether a gap is one of the column's categories, by the model or else by the table."""
        table, column = self._table, self._table.columns[index]
        if None in column.category_set and not column.none_is_added:
            return True
        if column.gap_is_category is None:
            return bool(np.isin(table.values[:, index], table.gap_codes(index)).any())
        return column.gap_is_category

    def of_training(self, index: int) -> Ints:
        """All that training had, or may have had."""
        column, where = self._table.columns[index], f"column {self._table.names[index]!r}"
        if not column.names_all_categories:
            raise InputError(
                f"{where}: part of the model reads it as a number, so any value may act in its own way; "
                "list those to cover in `free` or `domain`"
                if column.is_also_a_number
                else f"{where}: the model does not store its categories' names; "
                "list them in `free`, or give a table with them all as like=, or --like"
            )
        known = enumerate(column.categories or (), FIRST_CATEGORY_CODE)
        codes = [code for code, value in known if value is not None]
        if not column.stores_categories:
            codes.append(self._any_other(index))
        values = [value for value in column.categories or () if value is not None]
        if len(values) == 1 and isinstance(values[0], bool | np.bool_) and column.accepts_unseen:
            # A tick box may have been True or blank in training, and a boolean is free to be False too.
            codes.append(self._add(index, not values[0]))
        if self.knows_gaps(index):
            codes += self.gaps(index, every_spelling=True)
        elif column.may_know_gaps and column.accepts_missing:
            codes.append(MISSING_CODE)
        return np.unique(codes)

    def anything(self, index: int, *, is_whole: bool) -> Ints:
        """All that the model accepts."""
        self._refuse_fractions(index, is_whole)
        codes = [*self.of_training(index), *self.gaps(index, every_spelling=True)]
        return np.unique(
            [*codes, self._any_other(index)] if self._table.columns[index].takes_other_categories else codes
        )

    def listed(self, index: int, given: ValueSet, option: str, *, is_whole: bool = False) -> Ints:
        where = f"{option}, column {self._table.names[index]!r}"
        code_of: dict[Any, int] = {
            value: code for code, value in enumerate(self._known(index), FIRST_CATEGORY_CODE)
        }
        code_of = {as_written(value): code for value, code in code_of.items()} | code_of
        code_of = {str(value): code for value, code in code_of.items()} | code_of  # a command gives text
        code_of = {str(v).removesuffix(".0"): c for v, c in code_of.items() if isinstance(v, float)} | code_of
        codes = [self._code_of(index, value, code_of, where) for value in given.values]
        if given.could_be_a_range and not given.gap and self._has_a_category_between(index, *given.values):
            both = list(given.values)
            raise InputError(
                f"{where}: {both} could be a range or two categories; "
                f'write {{"range": {both}}} or {{"values": {both}}}'
            )
        others = set(self._known(index)) - {*given.values, None}
        if given.is_two_ends and (others or self._table.columns[index].recognises):
            raise InputError(f"{where}: {given.values} could be a range; give a list of all its categories")
        for ends in given.ranges:
            codes += self._in_range(index, ends, where, is_whole)
        if given.gap:
            usual, every = self.gaps(index, every_spelling=False), self.gaps(index, every_spelling=True)
            if not every:
                raise InputError(f"{where}: the model refuses a gap there")
            codes += [
                *usual,
                *(c for c in every if (given.nan if c == MISSING_CODE else given.none)),
            ] or every
        return np.unique(codes)

    def gaps(self, index: int, *, every_spelling: bool) -> list[int]:
        """Without `every_spelling`, those that the model knows or the rows hold, or else NaN."""
        table, column, codes = self._table, self._table.columns[index], []
        holds_none = column.none_is_a_value and table.holds_none(index)
        if every_spelling and holds_none and column.accepts_unseen:
            self._add(index, None)
        if None in (known := self._known(index)):
            code = FIRST_CATEGORY_CODE + known.index(None)
            is_trained = None in column.category_set and not column.none_is_added
            if is_trained or (every_spelling and holds_none) or code in table.values[:, index]:
                codes.append(code)
        # To an encoder, the only gap that polars can hold among texts is None.
        holds_nan = column.accepts_missing and not (table.container.is_polars and holds_none)
        is_wanted = (
            every_spelling or column.gap_is_category or not codes or MISSING_CODE in table.values[:, index]
        )
        return [*codes, MISSING_CODE] if holds_nan and is_wanted else codes

    def _code_of(self, index: int, value: Any, code_of: dict[Any, int], where: str) -> int:
        column = self._table.columns[index]
        if column.passed_as == "booleans":
            value = read_boolean(value, where)
        elif column.passed_as == "codes" and column.accepts_unseen and str(value).isdecimal():
            return self._add(index, int(value))
        elif column.only_in_formulas and not _holds_a_text_of(column, value):
            return self._add(index, value)
        if value not in code_of:
            raise InputError(f"{where}: {value!r} is not one of {listing(self._known(index))}")
        return code_of[value]

    def _in_range(self, index: int, ends: Range, where: str, is_whole: bool) -> list[int]:
        """The categories that are numbers in the range, and an unseen one for each stretch between them."""
        column, (low, high) = self._table.columns[index], ends
        known = [value for value in self._known(index) if value is not None]
        if column.passed_as != "booleans" and not are_plain_numbers(known):
            raise InputError(f"{where}: its categories are not numbers, so list them in place of a range")
        if column.recognises and not column.names_all_categories:
            raise InputError(
                f"{where}: the model has categories whose names it does not store, and they may lie in the "
                "range; list the values, or give a table with them all as like=, or --like"
            )
        self._refuse_fractions(index, is_whole)
        if column.passed_as == "codes" and not is_whole and low > 0 and low % 1:
            raise InputError(f"{where}: the model reads {low:g} as the code {int(low)}; give whole ends")
        inside = sorted(value for value in known if low <= value <= high or low <= as_written(value) <= high)
        is_whole |= column.passed_as != "values" or all(isinstance(value, int) for value in known)
        strangers = list(_one_in_each_stretch(inside, low, high, is_whole))
        if self._table.float32[index]:
            with np.errstate(over="ignore"):
                taken = set(np.array(known, dtype=np.float32).tolist())
                strangers = [value for value in strangers if float(np.float32(value)) not in taken]
        if strangers and column.is_also_a_number and not column.names_all_categories:
            raise InputError(f"{where}: part of the model reads it as a number; list the values to cover")
        if column.accepts_unseen and strangers:
            self.stand_ins.add(index)
            inside += map(float, strangers) if any(isinstance(value, float) for value in known) else strangers
        if not inside:
            raise InputError(f"{where}: the model accepts no value from {low:g} to {high:g}")
        return [self._add(index, value) for value in inside]

    def _has_a_category_between(self, index: int, first: Any, second: Any) -> bool:
        low, high = float(first), float(second)
        is_known = any(is_number(value) and low < value < high for value in self._known(index))
        may_be_unseen = is_number(first) and not self._table.columns[index].stores_categories
        return is_known or (high - low > 1 and may_be_unseen)

    def _refuse_fractions(self, index: int, is_whole: bool) -> None:
        if self._table.columns[index].is_truncated_in_part and not is_whole:
            raise InputError(
                f"column {self._table.names[index]!r}: one model reads 2.5 as the code 2, and another as an "
                "unseen category; name the column in `integer`, or list its values"
            )

    def _any_other(self, index: int) -> int:
        """It is never a value from the table, which would then be shown for other rows."""
        self.stand_ins.add(index)
        return self._add(index, self._table.columns[index].unseen_value())

    def _add(self, index: int, value: Any) -> int:
        if value not in (known := self._known(index)):
            self._unseen.setdefault(index, []).append(value)
            known.append(value)
        return FIRST_CATEGORY_CODE + known.index(value)

    def _known(self, index: int) -> list[Any]:
        return [*(self._table.columns[index].categories or ()), *self._unseen.get(index, ())]


def _one_in_each_stretch(known: list[Any], low: float, high: float, is_whole: bool) -> Iterator[Any]:
    """Yield a number of the range from below, between and above these, and a whole one where there is one."""
    for below, above in itertools.pairwise([-np.inf, *known, np.inf]):
        first, last = max(below, low), min(above, high)
        start = next((end for end in (first, last - 1) if np.isfinite(end)), 0)
        tried = [math.floor(start), math.floor(start) + 1, *([] if is_whole else [(first + last) / 2])]
        tried += [math.floor(first / 2 + last / 2)] if np.isfinite(first + last) else [2 * start, 0]
        found = [value for value in tried if below < value < above and low <= value <= high]
        with np.errstate(over="ignore"):  # in a column of float32, a near number would be that category
            apart = [v for v in found if np.float32(below) < np.float32(v) < np.float32(above)]
        yield from apart[:1] or found[:1]


def named_categories(given: ValueSet | None, where: str) -> list[Any]:
    """For a model that knows categories only by name: those listed, and the whole numbers in a range."""
    if given is None:
        return []
    if sum(high - low for low, high in given.ranges) > _MOST_NUMBERS_AS_TEXT:
        raise InputError(f"{where}: a range of categories holds at most {_MOST_NUMBERS_AS_TEXT:,}; list them")
    wholes = (range(math.ceil(low), math.floor(high) + 1) for low, high in given.ranges)
    return [*given.values, *itertools.chain.from_iterable(wholes)]


def refuse_strangers(given: ValueSet | None, column: Column, where: str) -> None:
    """Any text has a hash, so a misspelt category would be searched as a new one, in the real one's place."""
    if given is None:
        return
    for value in given.values if column.only_in_formulas else ():
        if value not in column.category_set and _holds_a_text_of(column, value):
            raise InputError(f"{where}: {value!r} is not one of {listing(column.categories or ())}")
    if column.recognises is None:
        return
    known = {*map(str, column.categories or ()), str(column.unseen_value())}
    for value in given.values:
        if not (
            str(value) in known
            or value in column.category_set
            or (isinstance(value, str | int) and column.recognises(value))
        ):
            raise InputError(
                f"{where}: neither the model nor a table has the category {value!r}; "
                "check its spelling, or give a table that holds it as like=, or --like"
            )


def _holds_a_text_of(column: Column, value: Any) -> bool:
    """Such a value is more likely a misspelling, or a list with commas, than another category."""
    parts = {loose_name(part) for part in (value, *str(value).split(","))}
    return any(loose_name(text) in parts for text in column.categories or ())


def read_boolean(value: Any, where: str) -> bool:
    if (meaning := _BOOLEANS.get(str(value).casefold().removesuffix(".0"))) is None:
        raise InputError(f"{where}: {value!r} is not False or True")
    return meaning
