"""Dividing a box in two, and copying the trees into one half."""

import numpy as np

from boxwood.arrays import Array, Record
from boxwood.backends.box.budget import dearer_cut, fit_to_budget
from boxwood.backends.box.ladders import copy_ladders
from boxwood.backends.box.prices import worth
from boxwood.backends.box.state import OPEN, OUT_OF_SPACE, PROVED, UNDIVIDED, Box, Search, box_at
from boxwood.compiled import kernel
from boxwood.query.query import END, FORBIDDEN

_LEAST_SHARE = 0.02
_UNREACHED = -1
_UNLIMITED = 1 << 62


@kernel
def choose_division(search: Search, box: Box) -> None:
    """Divide where both halves take most from the trees' best paths. The point's side goes first."""
    frame, credit = box.frame, search.credit
    frame.column, frame.cut = box.splits[box.roots[0]].column, box.splits[box.roots[0]].cut
    best = 0.0
    for column in range(len(box.ranges)):
        cuts = range(box.ranges[column].low, box.ranges[column].high)
        wants_left = wants_right = total = 0.0
        for cut in cuts:
            wants_right += credit[cut, 1]
            total += credit[cut, 0] + credit[cut, 1]
        for cut in cuts:
            wants_left += credit[cut, 0]
            score = (wants_left + _LEAST_SHARE * total) * (wants_right + _LEAST_SHARE * total)
            if score > best and credit[cut, 0] + credit[cut, 1] > 0:
                best, frame.column, frame.cut = score, column, cut
            wants_right -= credit[cut, 1]
    if search.state[0].has_costs:
        frame.cut = dearer_cut(search, box.ranges, frame.column, frame.cut)
    frame.side, frame.sides_left = search.point[frame.column] > frame.cut, 2


@kernel
def clear_credit(search: Search, box: Box) -> None:
    for column in range(len(box.ranges)):
        for cut in range(np.int64(box.ranges[column].low), np.int64(box.ranges[column].high)):
            search.credit[cut, 0] = search.credit[cut, 1] = 0.0


@kernel
def enter_half(search: Search, box: Box) -> int:
    """Push the half of the box that its frame names, with what is left of the trees and their prices."""
    state, frame, width = search.state[0], box.frame, len(box.ranges)
    depth = state.depth + 1
    if (
        depth == len(search.frames)
        or frame.end_split + len(box.splits) > len(search.splits)
        or frame.end_rung + len(box.rungs) > len(search.rungs)
        or frame.end_root + len(box.roots) > len(search.roots)
    ):
        return OUT_OF_SPACE
    state.work += 5 * len(box.splits)
    state.boxes += 1
    ranges = search.ranges[depth * width : (depth + 1) * width]
    if not _halve(search, box, ranges) or (state.has_costs and not fit_to_budget(search, ranges)):
        return PROVED
    _share_out_slack(search, box, ranges)

    half = search.frames[depth]
    half.first_split, half.end_split = frame.end_split, frame.end_split + _copy_splits(search, box, ranges)
    half.first_root = half.end_root = frame.end_root
    half.constant, half.rounds, half.sides_left = frame.constant, 0, UNDIVIDED
    for root in box.roots:
        if search.slack[root] == FORBIDDEN:
            return PROVED
        half.constant += search.slack[root]
        if search.copy[root] != END:
            search.roots[half.end_root] = search.copy[root]
            half.end_root += 1
    copy_ladders(search, box, box_at(search, depth))
    state.depth = depth
    return OPEN


@kernel
def _halve(search: Search, box: Box, ranges: Array) -> bool:
    """Is any of the half inside the limits?"""
    frame = box.frame
    for column in range(len(ranges)):
        span, limit = box.ranges[column], search.limits[column]
        low, high = np.int64(max(span.low, limit.low)), np.int64(min(span.high, limit.high))
        if column == frame.column:
            low, high = (low, min(high, frame.cut)) if frame.side == 0 else (max(low, frame.cut + 1), high)
        if low > high:
            return False
        ranges[column].low, ranges[column].high = low, high
    return True


@kernel
def _share_out_slack(search: Search, box: Box, ranges: Array) -> None:
    """How much a path may still lose on reaching each split. No solution loses more than the gap."""
    slack = search.slack
    for index in range(len(box.splits)):
        slack[index] = _UNREACHED
    for root in box.roots:
        slack[root] = box.frame.gap if box.frame.rounds else _UNLIMITED
    for index in range(len(box.splits) - 1, END, -1):
        split = box.splits[index]
        if slack[index] >= 0:
            for side in range(2):
                if _is_open(ranges, split, side):
                    left_over = slack[index] - (split.best - worth(box, index, side))
                    slack[split.child[side]] = max(slack[split.child[side]], left_over)


@kernel
def _copy_splits(search: Search, box: Box, ranges: Array) -> int:
    """Copy the splits that are reached and open. Each leaves its new index in `copy`, its gain in `slack`."""
    splits, count = search.splits[box.frame.end_split :], 1
    splits[END] = box.splits[END]
    for index in range(1, len(box.splits)):
        split = box.splits[index]
        if search.slack[index] < 0:
            continue
        left, left_gain = _copied_side(search, box, index, 0)
        right, right_gain = _copied_side(search, box, index, 1)
        if not _is_open(ranges, split, 0):
            search.copy[index], search.slack[index] = right, right_gain
        elif not _is_open(ranges, split, 1) or (left == right and left_gain == right_gain):
            search.copy[index], search.slack[index] = left, left_gain
        else:
            splits[count] = split
            copy = splits[count]
            copy.child[0], copy.child[1], copy.gain[0], copy.gain[1] = left, right, left_gain, right_gain
            search.copy[index], search.slack[index] = count, 0
            count += 1
    return count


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
