"""A region in words and as a table, for people."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats, Ints
from boxwood.formulas.terms import Formula
from boxwood.region.perturbation import FURTHEST
from boxwood.texts import column_name, exact, number, shortened

if TYPE_CHECKING:
    from boxwood.region.region import Block, Region

_ALL_DIGITS = 17
_MOST_LINES = 100
_MOST_NAMES = 60
_FIXED = "stays fixed"


def box_frame(region: "Region", row: Ints) -> pd.DataFrame:
    """A number has its `lower` and `upper`. `categories` lists values, and any ranges among them."""
    table, block, choices = region.table, region.block(row), region.choices
    frame = pd.DataFrame({"lower": block.lower[0], "upper": block.upper[0]}, index=list(table.names))
    is_discrete, may_be_gap = table.categorical | table.boolean, np.isnan(block.anchor[0])
    categories = np.full(len(frame), None)
    for index, (switches,) in block.switches.items():
        if switches and may_be_gap[index]:
            frame.iloc[index] = choices.fill[index][[0, -1]]
        may_be_gap[index] |= switches
    for index, intervals in choices.intervals.items():
        if index in choices.allowed or np.isnan(block.anchor[0, index]):
            frame.iloc[index] = (
                np.fmin(intervals.min(), block.anchor[0, index]),
                np.fmax(intervals.max(), block.anchor[0, index]),
            )
            categories[index] = [low if low == high else (low, high) for low, high in intervals.tolist()]
    for index in np.flatnonzero(is_discrete).tolist():
        categories[index] = _decoded(region, index, _codes_in(region, block, index))
    frame.iloc[is_discrete] = np.nan
    frame = frame.assign(categories=categories)
    return (frame.assign(may_be_gap=may_be_gap) if block.switches else frame)[~table.ignored]


def lines(region: "Region", without: Collection[Hashable] = ()) -> list[tuple[str, str]]:
    """Columns that may do the same are on one line, and those that stay fixed come last."""
    table, columns = region.table, np.flatnonzero(~region.table.ignored).tolist()
    if region.is_domain:
        covered = region.covered(np.zeros(1, np.intp)).to_dict("records")
        words = [_values(line, region.choices.whole[i]) for i, line in zip(columns, covered, strict=True)]
    else:
        has_room = np.any([(block.lower < block.upper).any(axis=0) for block in region.blocks()], axis=0)
        words = [", ".join(_changes(region, index, has_room[index])) or _FIXED for index in columns]
    groups: dict[str, list[str]] = {}
    for index, text in sorted(zip(columns, words, strict=True), key=lambda pair: pair[1] == _FIXED):
        if table.names[index] not in without:
            groups.setdefault(text, []).append(column_name(table.names[index]))
    found = [(shortened(names, _MOST_NAMES), text) for text, names in groups.items()]
    if rest := sum(map(len, list(groups.values())[_MOST_LINES:])):
        found[_MOST_LINES:] = [(f"{rest:,} more columns", "each by its own amount")]
    found += [(str(column.name), f"is {column.formula.text}") for column in table.columns if column.formula]
    return found + [("Only where", constraint.text) for constraint in region.choices.constraints]


def notes(region: "Region") -> tuple[str, ...]:
    choices, found = region.choices, []
    if region.table.absent_entries_are_gaps:
        found.append(
            "To this model, an entry that the sparse matrix leaves out is a gap, and not the number 0. "
            "A value that moves to 0 counts as stored; `may_blank` also covers leaving it out."
        )
    if region.perturbation is not None and region.perturbation.scale_note:
        found.append(region.perturbation.scale_note)
    if region.perturbation is not None and region.perturbation.left_out:
        names = [column_name(region.table.names[index]) for index in region.perturbation.left_out]
        found.append(
            "The model takes these numbers as categories, so they stay fixed unless named in `free`: "
            f"{shortened(names)}."
        )
    if dear := [
        column_name(region.table.names[i]) for i in choices.discrete if choices.cost[i] > region.radius
    ]:
        found.append(
            f"A change costs more than epsilon allows, and so is not covered, in: {shortened(dear)}."
        )
    if choices.constraints:
        found.append(note_of_constraints(choices.constraints))
    return tuple(found)


def note_of_constraints(constraints: Sequence[Formula]) -> str:
    return f"Only inputs are covered in which {'; '.join(each.text for each in constraints)}."


def _codes_in(region: "Region", block: "Block", index: int) -> Floats:
    choices, codes = region.choices, np.array([block.lower[0, index], block.upper[0, index]])
    if index in choices.allowed and codes[0] < codes[1]:
        codes = np.append(choices.allowed[index], block.anchor[0, index])
    if block.switches.get(index, [False])[0]:
        is_filled = region.table.categorical[index] or np.isnan(codes[0])
        codes = np.append(codes, choices.fill[index] if is_filled else np.nan)
    return np.unique(codes)


def _decoded(region: "Region", index: int, codes: Floats) -> list[Any]:
    return list(region.table.values_of(np.full(len(codes), index), codes.astype(np.float64)).tolist())


def _values(line: dict[Any, Any], is_whole: bool) -> str:
    """One line of `box_frame`, in words."""
    listed = [(line["lower"], line["upper"])] if line["categories"] is None else line["categories"]
    words = [
        _range(item[0], item[1], is_whole) if isinstance(item, tuple) else exact(item) for item in listed
    ]
    is_blank_too = line.get("may_be_gap") and not np.isnan(line["lower"])
    return shortened(words, _MOST_NAMES) + (", or blank" if is_blank_too else "")


def _range(low: float, high: float, is_whole: bool) -> str:
    """A library's own limits, which are those of its floats, count as none."""
    ends = [
        f"{word} {number(end, _ALL_DIGITS)}"
        for word, end in (("from", low), ("up to", high))
        if abs(end) < 1e30
    ]
    return (
        number(low, _ALL_DIGITS)
        if low == high
        else " ".join(["any whole number" if is_whole else "any number", *ends])
    )


def _changes(region: "Region", index: int, has_room: bool) -> Iterator[str]:
    table, choices, moves = region.table, region.choices, region.perturbation

    def listed(values: Floats, is_listed: bool) -> str:
        if table.categorical[index] or table.boolean[index]:
            return shortened(list(map(exact, _decoded(region, index, values))), _MOST_NAMES)
        intervals = choices.intervals[index] if is_listed else [values]
        return shortened([_range(low, high, choices.whole[index]) for low, high in intervals], _MOST_NAMES)

    is_moving = has_room if moves is None else moves.down[index] + moves.up[index] > 0
    if is_moving and table.movable[index] and index not in (*choices.allowed, *choices.dummies):
        yield from _reach(region, index)
    if choices.cost[index] > region.radius:
        return
    if index in choices.allowed:
        yield f"may become any of: {listed(choices.allowed[index], is_listed=True)}"
    elif is_moving and table.boolean[index] and index not in choices.dummies:
        yield "may become any of: False, True"
    for group in choices.groups:
        if index in group and not (choices.pinned[index] or choices.barred[index]):
            yield f"the 1 may move to any other dummy of the group of {table.names[group[0]]}"
    if index in choices.blank:
        yield "may become blank"
    if index in choices.fill:
        yield f"if blank, may become {listed(choices.fill[index], index in choices.listed_fills)}"
    if not np.isnan(choices.cost[index]):
        yield f"at a distance of {number(choices.cost[index], 6)}"


def _reach(region: "Region", index: int) -> Iterator[str]:
    moves, grid, limits = region.perturbation, region.choices.grid, region.table.limits[:, index]
    if moves is None:
        yield "may take any value between the row's lower and upper bound"
    else:
        down, up = moves.down[index], moves.up[index]
        most, way = max(down, up), "may move" if down == up else "may rise" if up else "may fall"
        amount = f"{number(100 * most, 6)}% of its value" if moves.is_share[index] else number(most, 6)
        yield f"{way} by {'any amount' if np.isinf(most) else f'up to {amount}'}"
        if moves.floor[index] > max(limits[0], -FURTHEST):
            yield f"not below {number(moves.floor[index], _ALL_DIGITS)}"
        if moves.ceiling[index] < min(limits[1], FURTHEST):
            yield f"not above {number(moves.ceiling[index], _ALL_DIGITS)}"
    if grid.has_step[index]:
        yield f"to multiples of {number(grid.numerator[index] / grid.denominator[index], 7)}"
    elif region.choices.whole[index]:
        yield "whole values only"
