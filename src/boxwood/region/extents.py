"""A domain as the values of each column, so that it can be narrowed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.errors import InputError
from boxwood.formulas.conditions import conjuncts_of, intervals_where
from boxwood.formulas.terms import Formula, Term, all_of
from boxwood.importers.derived_columns import columns_read_as_numbers
from boxwood.model.derivation import values_in, with_derived_values
from boxwood.region.region import Region

_FIRST_ROW = np.zeros(1, np.intp)


class Extent(NamedTuple):
    """What one column may hold."""

    intervals: Floats
    """Closed ones, in order. A category's code is an interval too."""
    has_gap: bool
    """For a number. A categorical column's gap is one of its codes."""

    def within(self, low: float, high: float) -> "Extent":
        clipped = np.column_stack(
            [np.maximum(self.intervals[:, 0], low), np.minimum(self.intervals[:, 1], high)]
        )
        return self._replace(intervals=clipped[clipped[:, 0] <= clipped[:, 1]])

    @classmethod
    def of_codes(cls, codes: Floats) -> "Extent":
        return cls(np.column_stack([codes, codes]).astype(np.float64), has_gap=False)


def extents_of(region: Region) -> dict[int, Extent]:
    """Return those of the columns that move by themselves, which dummies and derived columns do not."""
    block, choices, table = region.block(_FIRST_ROW), region.choices, region.table
    extents = {}
    for index in np.flatnonzero(
        ~(table.ignored | table.derived | table.given | table.marked(choices.dummies))
    ).tolist():
        low, high, anchor = block.lower[0, index], block.upper[0, index], block.anchor[0, index]
        if table.categorical[index]:
            extents[index] = Extent.of_codes(np.union1d(choices.allowed.get(index, [anchor]), [anchor]))
            continue
        ends = (
            choices.fill[index][[0, -1]]
            if index in choices.fill and np.isnan(anchor)
            else np.array([low, high])
        )
        intervals = choices.intervals.get(index, ends[None])
        extents[index] = Extent(
            intervals[~np.isnan(intervals[:, 0])], index in choices.blank or bool(np.isnan(anchor))
        )
    return extents


def with_extents(region: Region, extents: Mapping[int, Extent]) -> Region:
    """Return the domain with these values. Its searches start from a number wherever a column has one."""
    block, choices, table = region.block(_FIRST_ROW), region.choices, region.table
    lower, upper, anchor = block.lower[0], block.upper[0], block.anchor[0]
    allowed, intervals = dict(choices.allowed), dict(choices.intervals)
    for index, (ranges, _) in extents.items():
        if not len(ranges):
            lower[index] = upper[index] = anchor[index] = np.nan
            allowed.pop(index, None)
            intervals.pop(index, None)
            continue
        lower[index], upper[index] = ranges.min(), ranges.max()
        nearest = np.clip(np.nan_to_num(anchor[index]), ranges[:, 0], ranges[:, 1])
        anchor[index] = nearest[np.abs(nearest - np.nan_to_num(anchor[index])).argmin()]
        if table.categorical[index]:
            allowed[index] = ranges[:, 0].astype(np.intp)
            continue
        anchor[index] = table.columns[index].accepted(anchor[[index]])[0]
        if index in intervals:  # each end stands for its cell, as the values that were listed do for theirs
            listed = np.union1d(allowed.get(index, choices.fill.get(index, ())), ranges.clip(-1e300, 1e300))
            is_inside = ((ranges[:, 0] <= listed[:, None]) & (listed[:, None] <= ranges[:, 1])).any(axis=1)
            allowed[index], intervals[index] = listed[is_inside], ranges
    blank = tuple(index for index, extent in extents.items() if extent.has_gap and len(extent.intervals))
    before = extents_of(region)
    unchanged = {
        i
        for i, extent in extents.items()
        if extent.has_gap == before[i].has_gap and np.array_equal(extent.intervals, before[i].intervals)
    }
    choices = replace(
        choices,
        allowed=allowed,
        intervals=intervals,
        blank=blank,
        fill={},
        listed_fills=(),
        any_gap=tuple(index for index in choices.any_gap if index in unchanged or index in blank),
        anything=tuple(index for index in choices.anything if index in unchanged),
    )
    anchor = with_derived_values(table.columns, anchor[None])[0]
    lower[table.derived] = upper[table.derived] = anchor[table.derived]
    return replace(
        region, bounds=partial(_the_same, lower, upper, anchor), choices=choices, perturbation=None
    )


def without_its_row(region: Region) -> Region:
    """Return the same domain with its lowest corner as the anchor, which a table's first row gave before."""
    lower, upper, anchor = (end[0] for end in region.block(_FIRST_ROW)[1:4])
    corner = np.where(lower < upper, lower, anchor)
    for index, column in enumerate(region.table.columns):
        corner[index] = column.accepted(corner[[index]])[0] if column.undefined else corner[index]
    for group in map(np.array, region.choices.groups):
        corner[group] = group == group[upper[group].argmax()]
    bounds = partial(_the_same, lower, upper, corner)
    return replace(region.take(_FIRST_ROW), bounds=bounds, has_rows=False)


def _the_same(lower: Floats, upper: Floats, anchor: Floats, rows: Ints) -> tuple[Floats, Floats, Floats]:
    return np.tile(lower, (len(rows), 1)), np.tile(upper, (len(rows), 1)), np.tile(anchor, (len(rows), 1))


def narrowed_by_constraints(region: Region) -> Region:
    """Return the same domain, in which each condition on one column is that column's values instead."""
    extents, others = extents_of(region), []
    for constraint in region.choices.constraints:
        kept = []
        for condition in conjuncts_of(constraint.term):
            (index, *more) = condition.columns() or [-1]
            found = (
                None if more or index not in extents else _meeting(region, index, extents[index], condition)
            )
            if found is not None and not (len(found.intervals) or found.has_gap):
                raise InputError(
                    f"no input meets {constraint.text!r}, so there is nothing to prove; "
                    f"give {region.table.names[index]!r} more values in `domain`"
                )
            if found is None:
                kept.append(condition)
            else:
                extents[index] = found
        others += [Formula(constraint.text, all_of(kept))] if kept else []
    narrowed = with_extents(region, extents)
    return replace(narrowed, choices=replace(narrowed.choices, constraints=tuple(others)))


def _meeting(region: Region, index: int, extent: Extent, condition: Term) -> Extent | None:
    """Return None unless the values that meet the condition are some of the categories, or one range."""
    table = region.table
    if table.categorical[index]:
        if index in region.choices.stand_ins and columns_read_as_numbers(condition):
            return None
        rows = np.zeros((len(extent.intervals), len(table.columns)))
        rows[:, index] = extent.intervals[:, 0]
        return Extent.of_codes(
            rows[condition.evaluate(values_in(table.columns, rows, table.unseen)) > 0, index]
        )
    if (ranges := intervals_where(condition)) is None:
        return None
    ranges = (
        np.column_stack([np.ceil(ranges[:, 0]), np.floor(ranges[:, 1])])
        if region.choices.whole[index]
        else ranges
    )
    parts = [part for low, high in ranges if len(part := extent.within(low, high).intervals)]
    has_gap = extent.has_gap and bool(condition.evaluate(lambda _: np.full(1, np.nan))[0])
    if len(parts) > 1:
        return None
    return Extent(parts[0] if parts else np.zeros((0, 2)), has_gap)
