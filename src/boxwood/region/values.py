"""The one parser for a set of a column's values, as Python, a command or an audit file spells it."""

import contextlib
import numbers
import operator
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats
from boxwood.errors import InputError

Range = tuple[float, float]
_KEYS = ("range", "values", "gap")


@dataclass(frozen=True)
class ValueSet:
    ranges: tuple[Range, ...] = ()
    """Closed intervals of numbers."""
    values: tuple[Any, ...] = ()
    gap: bool = False
    nan: bool = False
    none: bool = False
    """Some encoders tell these apart. A gap is the one that the model knows, and each that was named."""
    could_be_a_range: bool = False
    """Its values were a list of two that could be ends, perhaps as text, which YAML makes of 9e4."""
    is_two_ends: bool = False
    """Its values were a tuple of two that are no numbers, such as an ordered column's least and greatest."""

    def for_float32(self) -> "ValueSet":
        """Return the set for a column of float32, in which 0.7 is a little less."""
        ranges = tuple(float32_span(*ends) for ends in self.ranges)
        values = self.values if self.could_be_a_range else tuple(map(_in_float32, self.values))
        return replace(self, ranges=ranges, values=values)

    def intervals(self, where: str) -> Floats:
        """For a column of numbers: the ranges, and each value as an interval of its own."""
        if self.could_be_a_range and any(isinstance(value, str) for value in self.values):
            raise InputError(f"{where}: {list(self.values)} holds text; give it numbers")
        try:
            points = [(float(value), float(value)) for value in self.values]
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{where}: the model takes it as a number, so give it numbers") from None
        if np.isnan(points).any():
            raise InputError(f"{where}: a gap is not text; leave the value blank, or give NaN itself")
        return np.array([*self.ranges, *points], dtype=np.float64).reshape(-1, 2)


def float32_span(low: float, high: float) -> Range:
    """Return the range, widened to hold what float32 makes of its ends."""
    with np.errstate(over="ignore"):
        rounded = np.array([low, high]).astype(np.float32).astype(np.float64)
    first, last = np.where(np.isfinite(rounded), rounded, [low, high]).tolist()
    return min(low, first), max(high, last)


def read_value_set(given: Any, where: str, *, lists_categories: bool = False) -> ValueSet:
    """Two numbers are a range, any other list gives values, and a mapping can say both and add a gap.

    With `lists_categories`, a list of two numbers is two values, which is refused later if that is fewer.
    """
    if isinstance(given, Mapping):
        return _read_mapping(given, where)
    if not _is_a_list(given) or not len(given):
        raise InputError(f"{where}: give (low, high), a list of values, or a mapping with {', '.join(_KEYS)}")
    if isinstance(given, pd.Series) and given.index.tolist() == ["min", "max"]:
        given, lists_categories = tuple(given), False
    may_be_ends = isinstance(given, tuple) or not lists_categories
    has_a_nan = not isinstance(given, Set) and any(_is_nan(end) or end is pd.NA for end in given)
    if (
        may_be_ends
        and has_a_nan
        and _is_a_pair([0 if _is_nan(end) or end is pd.NA else end for end in given])
    ):
        raise InputError(
            f"{where}: two numbers are a range, and an end is NaN; compute the ends without the gaps, "
            'or for a value and a gap write {"values": [...], "gap": True}'
        )
    if _is_a_pair(given) and may_be_ends:
        if not isinstance(given, tuple) and any(end is None for end in given):
            raise InputError(
                f"{where}: {given} could be a range or a value and a gap; "
                f'write {tuple(given)}, or {{"values": {given}}}'
            )
        return ValueSet(ranges=(read_range(given, where),))
    found = _read_mapping({"values": given}, where)
    if isinstance(given, tuple) and len(given) == len({*found.values}) == 2 and not lists_categories:
        found = replace(found, is_two_ends=not any(isinstance(end, bool) for end in found.values))
    try:
        ends = [float(end) if isinstance(end, str) else end for end in given]
    except ValueError:
        return found
    return replace(found, could_be_a_range=_is_a_pair(ends) and (found.gap or bool(operator.lt(*ends))))


def read_range(given: Any, where: str) -> Range:
    """An end that is None is open."""
    if not _is_a_pair(given):
        raise InputError(f"{where}: a range is two numbers, (low, high), not {given!r}")
    low, high = (
        open_end if end is None else float(end)
        for end, open_end in zip(given, (-np.inf, np.inf), strict=True)
    )
    if low > high:
        raise InputError(
            f"{where}: two numbers are a range, and {low:g} is above {high:g}; "
            f'for two values, write {{"values": [{low:g}, {high:g}]}}'
        )
    return low, high


def _read_mapping(given: Mapping[Any, Any], where: str) -> ValueSet:
    if unknown := [key for key in given if key not in _KEYS]:
        raise InputError(f"{where}: {unknown[0]!r} is not one of the keys {', '.join(_KEYS)}")
    ranges, listed, gap = given.get("range", ()), given.get("values", ()), given.get("gap", False)
    if not (_is_a_list(listed) and all(map(pd.api.types.is_scalar, listed)) and isinstance(gap, bool)):
        raise InputError(f"{where}: its values must be a list of single values, and its gap true or false")
    is_several = _is_a_list(ranges) and all(map(_is_a_list, ranges))
    values = tuple(v.item() if isinstance(v, np.generic) else v for v in listed if not pd.isna(v))
    found = ValueSet(
        tuple(read_range(pair, where) for pair in (ranges if is_several else [ranges])),
        values,
        gap=gap or len(values) < len(listed),
        nan=gap or any(map(_is_nan, listed)),
        none=gap or any(value is None for value in listed),
    )
    if found == ValueSet():
        raise InputError(f"{where}: it is given no value")
    return found


def _in_float32(value: Any) -> Any:
    """A command gives numbers as text. Anything that is no fraction stays, to be read or refused later."""
    with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
        if float(value) % 1 > 0:
            return float(np.float32(float(value)))
    return value


def _is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def _is_a_list(given: Any) -> bool:
    is_a_collection = pd.api.types.is_list_like(given) and hasattr(given, "__len__")
    return is_a_collection and not isinstance(given, Mapping | pd.DataFrame)


def _is_a_pair(given: Any) -> bool:
    def is_an_end(end: Any) -> bool:
        is_a_number = isinstance(end, numbers.Real | Decimal) and not isinstance(end, bool)
        return end is None or (is_a_number and end == end)

    is_in_order = _is_a_list(given) and not isinstance(given, Set | range)
    return is_in_order and len(given) == 2 and all(map(is_an_end, given))
