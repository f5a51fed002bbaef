"""Where a property fails: the narrowest box that holds every violation, as a table and a sentence."""

from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats
from boxwood.formulas.parser import spelled
from boxwood.model.columns import ANY_OTHER
from boxwood.region.extents import Extent, extents_of, with_extents
from boxwood.region.region import Region
from boxwood.tasks.properties.breaches import FIRST_ROW
from boxwood.tasks.properties.hull import Hull
from boxwood.texts import exact


class Where(pd.DataFrame):  # type: ignore[misc]
    """One line a column, with `lower`, `upper` and `categories`. Outside this box the property is proved.

    It prints as a sentence. Its `condition` is that box as a formula, with the ends rounded outwards, so
    the rule can be narrowed to where it holds. Where a model reads 3.5 as the code 3, the box names the
    code. At a time limit the box still holds every violation, and `reason` says that it may be too wide.
    """

    _metadata = ["condition", "reason", "sentence"]  # noqa: RUF012
    condition: str
    """A formula that every violation meets, for `when` or `constraints`. Empty if nothing is narrowed."""
    reason: str
    """Why the box may be wider than it need be. Empty if each of its ends has a violation."""
    sentence: str

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return pd.DataFrame  # type: ignore[no-any-return]

    def record(self) -> dict[str, str]:
        """Return what JSON holds of it."""
        return {name: getattr(self, name) for name in self._metadata}

    def __repr__(self) -> str:
        return self.sentence

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.sentence)}</p>{pd.DataFrame(self).to_html()}"


def nowhere(region: Region) -> Where:
    found = Where(region.covered(FIRST_ROW).iloc[:0])
    found.condition, found.reason, found.sentence = "", "", "There is no violation."
    return found


def around(hulls: Sequence[Hull], region: Region, changing: Sequence[int]) -> Where:
    """The region is the one that was searched. The `changing` columns have copies in the hulls' spaces."""
    whole, width = extents_of(region), len(region.table.columns)
    extents = {}
    for index, extent in whole.items():
        places = [index, *([width + changing.index(index)] if index in changing else [])]
        extents[index] = _joined(
            extent, [_extent_in(hull, place, extent) for hull in hulls for place in places]
        )
    box = with_extents(region, extents)
    found = Where(box.covered(FIRST_ROW))
    for index in set(region.choices.stand_ins) & extents.keys():  # one unseen number stands for many
        known, name = region.table.columns[index].category_set, region.table.names[index]
        listed = found.at[name, "categories"]
        kept = [value for value in listed if value in known or pd.isna(value)]
        found.at[name, "categories"] = kept + [ANY_OTHER] * (len(kept) < len(listed))
    words = [text for i, extent in extents.items() if (text := _in_words(region, i, extent, whole[i]))]
    words += _dummies_in_words(hulls, region, changing, found)
    found.condition, found.reason = (
        " and ".join(words),
        next((hull.reason for hull in hulls if hull.reason), ""),
    )
    found.sentence = (
        f"Every violation has {found.condition}. Everywhere else the property is proved."
        if words
        else "No column can be narrowed: violations may reach every end of the domain."
    )
    if found.reason:
        found.sentence += f" The box may be wider than it need be ({found.reason})."
    return found


def _extent_in(hull: Hull, place: int, whole: Extent) -> Extent:
    recoding = hull.space.recoding
    if place in hull.possible:
        return whole._replace(intervals=Extent.of_codes(hull.possible[place]).intervals)
    switch = recoding.switches[recoding.switched.index(place)] if place in recoding.switched else None
    ways = hull.possible.get(switch, np.array([0.0, 1.0])) if switch is not None else np.array([0.0, 1.0])
    low, high = hull.proved[:, place] if 0 in ways else (np.inf, -np.inf)
    return whole.within(low, high)._replace(has_gap=whole.has_gap and 1 in ways)


def _joined(whole: Extent, parts: Sequence[Extent]) -> Extent:
    intervals, has_gap = np.vstack([part.intervals for part in parts]), any(part.has_gap for part in parts)
    if (whole.intervals[:, 0] == whole.intervals[:, 1]).all():
        return Extent(np.unique(intervals, axis=0), has_gap)
    return Extent(
        whole.within(intervals.min(initial=np.inf), intervals.max(initial=-np.inf)).intervals, has_gap
    )


def _in_words(region: Region, index: int, extent: Extent, whole: Extent) -> str:
    name, table = spelled(region.table.names[index]), region.table
    if extent.has_gap == whole.has_gap and np.array_equal(extent.intervals, whole.intervals):
        return ""
    if table.categorical[index]:
        return _categories_in_words(region, index, extent.intervals[:, 0], whole.intervals[:, 0])
    if not len(extent.intervals):
        return f"isna({name})"
    low, high = extent.intervals.min(), extent.intervals.max()
    ends = [f"{name} >= {_outwards(low, -1)}"] if low > whole.intervals.min() else []
    ends += [f"{name} <= {_outwards(high, 1)}"] if high < whole.intervals.max() else []
    text = f"{name} == {exact(float(low))}" if low == high else " and ".join(ends) or f"not isna({name})"
    return f"({text} or isna({name}))" if extent.has_gap else text


def _outwards(end: float, way: int) -> str:
    """Return a short decimal that leaves no violation out, and is less than a millionth further."""
    short = float(Context(7, ROUND_CEILING if way > 0 else ROUND_FLOOR).create_decimal(repr(float(end))))
    return exact(short if np.isfinite(short) else float(end))


def _categories_in_words(region: Region, index: int, kept: Floats, every: Floats) -> str:
    """A value that stands for all unseen ones cannot be written, so then the others are."""
    table, name = region.table, spelled(region.table.names[index])
    has_stranger = (kept > len(table.columns[index].categories or ())).any()

    def values_of(codes: Floats) -> list[Any]:
        return list(table.values_of(np.full(len(codes), index), codes).tolist())

    values = values_of(np.setdiff1d(every, kept) if has_stranger else kept)
    listed = [value for value in values if not pd.isna(value)]
    if has_stranger and any(map(pd.isna, values_of(kept))):  # `isna` cannot tell None from NaN
        values = listed
    parts = [f"{name} == {listed[0]!r}" if len(listed) == 1 else f"{name} in {listed!r}"] if listed else []
    parts += [f"isna({name})"] if len(listed) < len(values) else []
    text = " or ".join(parts)
    return f"not ({text})" if has_stranger and text else f"({text})" if parts[1:] else text


def _dummies_in_words(
    hulls: Sequence[Hull], region: Region, changing: Sequence[int], frame: pd.DataFrame
) -> Iterator[str]:
    """Yield a condition for each dummy that no violation sets, and mark it in the frame."""
    groups, names, width = region.choices.groups, region.table.names, len(region.table.columns)
    for group in groups:
        ones = set()
        copy = tuple(width + changing.index(i) for i in group) if group[0] in changing else None
        for hull in hulls:
            recoding = hull.space.recoding
            for place, members in zip(recoding.group_columns, recoding.groups, strict=True):
                if members in (group, copy):
                    ones |= set(hull.possible.get(place, hull.proved[:, place]).tolist())
        for position, index in enumerate(group):
            if position not in ones:
                frame.loc[names[index], "upper"] = 0.0 if not region.table.boolean[index] else np.nan
                frame.at[names[index], "categories"] = [False] if region.table.boolean[index] else None
                yield f"{spelled(names[index])} == 0"
