"""A reason's items in words. Whatever meets the words, within the domain, is proved."""

import re
from typing import Any

import numpy as np
import pandas as pd

from boxwood.data.sparse_rows import SparseRows
from boxwood.model.columns import ANY_OTHER
from boxwood.model.floats import floor_to_float32
from boxwood.region.region import Region
from boxwood.tasks.reasons.decimals import shortest_between
from boxwood.tasks.reasons.fields import TOLERANCE, Field
from boxwood.tasks.reasons.items import Item
from boxwood.texts import column_name, exact

_AGAINST = " (which by itself counts against this prediction)"
_COULD_BE_OUR_WORDS = re.compile(r"^$|^\s|\s$|[,'\"()]|\b(missing|and|or|not|one of|unseen)\b", re.IGNORECASE)


def shown_column(item: Item) -> int:
    """The 1 of a group says all."""
    return item.dummies[int(item.field.own)] if item.dummies else item.field.column


def own_value(region: Region, item: Item) -> Any:
    table, index, encoded = region.table, shown_column(item), 1.0 if item.dummies else item.field.own
    if table.categorical[index]:
        return table.columns[index].decode(np.array([encoded]), table.unseen.get(index, ()))[0]
    return bool(encoded) if table.boolean[index] and not np.isnan(encoded) else encoded


def as_equality(region: Region, item: Item) -> str:
    name, value = column_name(region.table.names[shown_column(item)]), own_value(region, item)
    shown = np.format_float_positional(value, trim="-") if isinstance(value, float) else value
    if not pd.isna(value):
        return f"{name} = {shown}"
    is_partial = (
        region.table.categorical[item.field.column] and len(region.table.gap_codes(item.field.column)) > 1
    )
    return f"{name} is {_gap(value, is_partial=is_partial)}"


def _gap(value: Any, *, is_partial: bool) -> str:
    """An encoder may tell None from NaN, and then only one of them may be proved."""
    return f"missing as {'None' if value is None else 'NaN'}" if is_partial else "missing"


def as_condition(region: Region, item: Item) -> str:
    """Return nothing for a range that leaves out no value of the domain."""
    names, categories = region.table.names, categories_of(region, item)
    if item.dummies:
        assert categories is not None
        dummies = ", ".join(map(column_name, categories))
        text = f"one of {dummies} is 1" if categories[1:] else f"{dummies} is 1"
    else:
        in_float32 = bool(region.table.float32[item.field.column])
        words = _range(item, in_float32) if categories is None else _set(region, item, categories)
        if categories is None and _leaves_out_absent_zeros(region, item):
            words += " and not 0"
        text = words and f"{column_name(names[item.field.column])} is {words}"
    return text + _AGAINST if text and item.counts_against else text


def categories_of(region: Region, item: Item) -> list[Any] | None:
    """Return a set's values, or the names of a group's dummies that may be the 1; None for a number."""
    table, column, (intervals, has_gap) = region.table, item.field.column, item.extent
    if item.dummies:
        return [table.names[item.dummies[int(position)]] for position in intervals[:, 0]]
    if table.boolean[column]:
        return [*map(bool, np.unique(intervals)), *[np.nan] * has_gap]
    if not item.field.is_a_set:
        return None
    codes, every = intervals[:, 0], item.field.steps[:, 0]
    unseen = np.setdiff1d(every[every > len(table.columns[column].categories or ())], table.gap_codes(column))
    has_all_unseen = bool(column in region.choices.stand_ins and len(unseen) and np.isin(unseen, codes).all())
    codes = np.setdiff1d(codes, unseen) if has_all_unseen else codes
    return [*table.columns[column].decode(codes, table.unseen.get(column, ())), *[ANY_OTHER] * has_all_unseen]


def _category(value: Any) -> str:
    """A category such as "missing" or "Sales, Retail" is quoted."""
    return repr(str(value)) if isinstance(value, str) and _COULD_BE_OUR_WORDS.search(value) else exact(value)


def _set(region: Region, item: Item, values: list[Any]) -> str:
    gaps = [value for value in values if pd.isna(value)]
    named = [_category(value) for value in values if not pd.isna(value) and value is not ANY_OTHER]
    parts = [f"one of {', '.join(named)}"] if named[1:] else named
    parts += ["an unseen category"] * any(value is ANY_OTHER for value in values)
    if gaps:
        codes = region.table.gap_codes(item.field.column)
        is_partial = item.field.is_a_set and len(gaps) < len(codes)
        parts.append(_gap(gaps[0], is_partial=is_partial))
    return " or ".join(parts)


def _leaves_out_absent_zeros(region: Region, item: Item) -> bool:
    """To some models, a 0 that a sparse matrix does not store is a gap, which a range need not hold."""
    values, (intervals, has_gap) = region.table.values, item.extent
    if has_gap or not isinstance(values, SparseRows) or not np.isnan(values.absent[item.field.column]):
        return False
    low, high = intervals[0]
    least, most = item.field.steps[0, 0], item.field.steps[-1, 1]  # the words name neither of these
    is_bounded = low > least or high < most
    return bool(is_bounded and low < high and low <= max(least, 0) and high >= min(most, 0))


def _range(item: Item, in_float32: bool) -> str:
    domain, (intervals, has_gap) = item.field, item.extent
    if not len(intervals):
        return "missing"
    low, high = intervals[0].tolist()
    inside = domain.own if not np.isnan(domain.own) else shortest_between(low, high)
    lower = _end(domain, low, inside, -1, in_float32) if low > domain.steps[0, 0] else None
    upper = _end(domain, high, inside, 1, in_float32) if high < domain.steps[-1, 1] else None
    if low == high:
        words = exact(low)
    elif lower and upper and (lower[0], upper[0]) == ("at least", "at most"):
        words = lower[1] if lower[1] == upper[1] else f"from {lower[1]} to {upper[1]}"
    elif lower or upper:
        words = " but ".join(" ".join(end) for end in (lower, upper) if end)
    else:
        return "not missing" if domain.has_gap and not has_gap else ""
    return f"{words} or missing" if has_gap else words


def _end(domain: Field, end: float, inside: float, way: int, in_float32: bool) -> tuple[str, str]:
    """Round it towards a value that lies inside, or name the first value outside if that is shorter."""
    room = 0.0 if domain.is_whole else min(TOLERANCE * domain.size_at(end), 1.0)
    # Beside a column of float32, pandas takes 0.3 for float32's, which is a little more.
    last = max(float(floor_to_float32(np.array(way * end))), way * inside) if in_float32 else way * end
    closed = exact(shortest_between(way * last, way * min(last, max(way * end - room, way * inside))))
    beyond = exact(float(np.nextafter(end, way * np.inf)))
    if len(beyond) <= len(closed) < len(exact(end)) or len(beyond) < len(closed):
        return "below" if way > 0 else "above", beyond
    return "at most" if way > 0 else "at least", closed
