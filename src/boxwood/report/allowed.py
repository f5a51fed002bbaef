"""What each column may do in a check, in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Bools
from boxwood.data.boxes import Boxes
from boxwood.report.texts import column_name, exact, number, shortened

_MOST_LINES = 100
_MOST_NAMES = 60


def allowed_changes(boxes: Boxes) -> list[tuple[str, str]]:
    has_room = _columns_with_room(boxes)
    words = {
        index: ", ".join(_allowed_in(boxes, index, has_room)) or "stays fixed"
        for index, column in enumerate(boxes.table.columns)
        if not column.ignored
    }
    in_order = sorted(words, key=lambda index: words[index] == "stays fixed")
    return _grouped({boxes.table.names[index]: words[index] for index in in_order})


def domain_lines(covered: pd.DataFrame) -> list[tuple[str, str]]:
    words = {}
    for name, line in covered.iterrows():
        if line["categories"] is not None:
            words[name] = shortened(list(map(exact, line["categories"])), _MOST_NAMES)
        else:
            words[name] = _range(line["lower"], line["upper"]) + ", or blank" * bool(line.get("may_be_gap"))
    return _grouped(words)


def _grouped(words: dict[Any, str]) -> list[tuple[str, str]]:
    """Columns that may do the same are on one line."""
    groups: dict[str, list[str]] = {}
    for name, text in words.items():
        groups.setdefault(text, []).append(column_name(name))
    lines = [(shortened(names, _MOST_NAMES), text) for text, names in groups.items()]
    if rest := sum(map(len, list(groups.values())[_MOST_LINES:])):
        lines[_MOST_LINES:] = [(f"{rest:,} more columns", "each by its own amount")]
    return lines


def _range(low: float, high: float) -> str:
    """A library's own limits, which are those of its floats, count as none."""
    ends = [f"{word} {number(end, 7)}" for word, end in (("from", low), ("up to", high)) if abs(end) < 1e30]
    return number(low, 7) if low == high else " ".join(["any number", *ends])


def _columns_with_room(boxes: Boxes) -> Bools:
    """Of boxes that were given by their bounds."""
    if boxes.perturbation is not None:
        return boxes.table.marked([])
    bounds = (boxes.bounds(np.arange(part.start, part.stop)) for part in boxes.table.parts())
    has_room = np.any([(low < high).any(axis=0) for low, high, _ in bounds], axis=0)
    return np.asarray(has_room & boxes.table.movable)


def _allowed_in(boxes: Boxes, index: int, has_room: Bools) -> Iterator[str]:
    table, choices, moves = boxes.table, boxes.choices, boxes.perturbation

    def listed(codes: Any) -> str:
        values = table.values_of(np.full(len(codes), index), codes.astype(np.float64))
        return shortened(list(map(exact, values)), _MOST_NAMES)

    is_moving = has_room[index] if moves is None else moves.down[index] + moves.up[index] > 0
    if is_moving and moves is None:
        yield "may take any value between the row's lower and upper bound"
    elif is_moving and moves is not None:
        down, up, floor, ceiling = (
            side[index] for side in (moves.down, moves.up, moves.floor, moves.ceiling)
        )
        most = max(down, up)
        amount = f"{number(100 * most, 6)}% of its value" if moves.is_share[index] else number(most, 6)
        way = "may move" if down == up else "may rise" if up else "may fall"
        yield f"{way} by {'any amount' if np.isinf(most) else f'up to {amount}'}"
        yield from [f"not below {number(floor, 7)}"] * bool(floor > table.limits[0, index])
        yield from [f"not above {number(ceiling, 7)}"] * bool(ceiling < table.limits[1, index])
    if is_moving and choices.grid.has_step[index]:
        yield f"to multiples of {number(choices.grid.numerator[index] / choices.grid.denominator[index], 7)}"
    elif is_moving and choices.whole[index]:
        yield "whole values only"
    if choices.cost[index] > boxes.radius:
        return
    if index in choices.allowed:
        yield f"may become any of: {listed(choices.allowed[index])}"
    for group in choices.groups:
        if index in group and not choices.pinned[index]:
            yield f"the 1 may move to any other dummy of the group of {table.names[group[0]]}"
    yield from ["may become blank"] * (index in choices.blank)
    if (fill := choices.fill.get(index)) is not None:
        values = listed(fill) if table.categorical[index] else _range(fill[0], fill[-1])
        yield f"if blank, may become {values}"
    if not np.isnan(choices.cost[index]):
        yield f"at a distance of {number(choices.cost[index], 6)}"
