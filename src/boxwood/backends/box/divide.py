"""Dividing a box in two, and copying the trees into one half."""

import numpy as np

from boxwood.arrays import Array, Record
from boxwood.backends.box.budget import fit_to_budget
from boxwood.backends.box.prices import worth
from boxwood.backends.box.state import OPEN, OUT_OF_SPACE, PROVED, Box, Search
from boxwood.compiled import kernel
from boxwood.query.query import END, FORBIDDEN

_UNREACHED = -1


@kernel
def choose_division(search: Search, box: Box) -> None:
    """Divide the column with most credit at its weighted median cut, the point's side first."""
    frame, credit = box.frame, search.credit
    frame.column, frame.cut = box.splits[box.roots[0]].column, box.splits[box.roots[0]].cut
    most = 0.0
    for column in range(len(box.ranges)):
        low, high = np.int64(box.ranges[column].low), np.int64(box.ranges[column].high)
        total = 0.0
        for cut in range(low, high):
            total += credit[cut]
        if total > most:
            most, below, median = total, credit[low], low
            while below < total / 2 and median < high - 1:
                median += 1
                below += credit[median]
            frame.column, frame.cut = column, median
    if search.state[0].has_costs:
        # Cells that cost the same are bought together, so part them from the anchor first.
        anchor, span = np.int64(search.anchor[frame.column]), box.ranges[frame.column]
        if span.low <= anchor < frame.cut and search.cost[anchor + 1] == search.cost[frame.cut + 1]:
            frame.cut = anchor
        elif frame.cut < anchor <= span.high and search.cost[anchor - 1] == search.cost[frame.cut]:
            frame.cut = anchor - 1
    frame.side, frame.sides_left = search.point[frame.column] > frame.cut, 2


@kernel
def clear_credit(search: Search, box: Box) -> None:
    for column in range(len(box.ranges)):
        for cut in range(np.int64(box.ranges[column].low), np.int64(box.ranges[column].high)):
            search.credit[cut] = 0.0


@kernel
def enter_half(search: Search, box: Box) -> int:
    """Push the half of the box that its frame names. It inherits the prices.

    A side that falls more than the gap below its tree's best is in no solution: it becomes forbidden.
    """
    state, frame, width = search.state[0], box.frame, len(box.ranges)
    depth = state.depth + 1
    if (
        depth == len(search.frames)
        or frame.end_split + len(box.splits) > len(search.splits)
        or frame.end_root + len(box.roots) > len(search.roots)
    ):
        return OUT_OF_SPACE
    ranges = search.ranges[depth * width : (depth + 1) * width]
    for column in range(width):
        span, limit = box.ranges[column], search.limits[column]
        low, high = np.int64(max(span.low, limit.low)), np.int64(min(span.high, limit.high))
        if column == frame.column:
            low, high = (low, min(high, frame.cut)) if frame.side == 0 else (max(low, frame.cut + 1), high)
        if low > high:
            return PROVED
        ranges[column].low, ranges[column].high = low, high
    if state.has_costs and not fit_to_budget(search, ranges):
        return PROVED
    state.work += 3 * len(box.splits)
    state.boxes += 1

    # From the roots down: how much may still be lost on reaching each split.
    slack = search.slack
    for index in range(len(box.splits)):
        slack[index] = _UNREACHED
    for root in box.roots:
        slack[root] = frame.gap
    for index in range(len(box.splits) - 1, END, -1):
        split = box.splits[index]
        if slack[index] >= 0:
            for side in range(2):
                if _is_open(ranges, split, side):
                    left_over = slack[index] - (split.best - worth(box, index, side))
                    slack[split.child[side]] = max(slack[split.child[side]], left_over)

    # From the leaves up: copy. A split that is not copied leaves its gain in `slack`.
    splits, count = search.splits[frame.end_split :], 1
    splits[END] = box.splits[END]
    for index in range(1, len(box.splits)):
        split = box.splits[index]
        if slack[index] < 0:
            continue
        left, left_gain = _copied_side(search, box, index, 0)
        right, right_gain = _copied_side(search, box, index, 1)
        if not _is_open(ranges, split, 0):
            search.copy[index], slack[index] = right, right_gain
        elif not _is_open(ranges, split, 1) or (left == right and left_gain == right_gain):
            search.copy[index], slack[index] = left, left_gain
        else:
            splits[count] = split
            copy = splits[count]
            copy.child[0], copy.child[1], copy.gain[0], copy.gain[1] = left, right, left_gain, right_gain
            copy.best = max(
                splits[left].best + left_gain - copy.price[0], splits[right].best + right_gain - copy.price[1]
            )
            search.copy[index], slack[index] = count, 0
            count += 1

    half = search.frames[depth]
    half.first_split, half.end_split = frame.end_split, frame.end_split + count
    half.first_root = half.end_root = frame.end_root
    half.constant, half.rounds, half.sides_left, half.gap = frame.constant, 0, -1, frame.gap
    for root in box.roots:
        if slack[root] == FORBIDDEN:
            return PROVED
        half.constant += slack[root]
        if search.copy[root] != END:
            search.roots[half.end_root] = search.copy[root]
            half.end_root += 1
    state.depth = depth
    return OPEN


@kernel
def _is_open(ranges: Array, split: Record, side: int) -> bool:
    span = ranges[split.column]
    return span.low <= split.cut if side == 0 else span.high > split.cut  # type: ignore


@kernel
def _copied_side(search: Search, box: Box, index: int, side: int) -> tuple[int, int]:
    split = box.splits[index]
    child = split.child[side]
    if split.best - worth(box, index, side) > search.slack[index]:
        return np.uint32(END), FORBIDDEN  # type: ignore[return-value]
    if child == END:
        return child, split.gain[side]
    return search.copy[child], search.slack[child]
