"""Branching on a cut, and copying the trees into a child with reduced-cost fixing."""

from typing import Any

import numpy as np

from boxwood.arrays import Array, Record
from boxwood.backends.box.budget import cut_that_spends, fit_to_budget, fit_to_gap, gap_within
from boxwood.backends.box.conjunction import inherit_margins
from boxwood.backends.box.ladders import copy_ladders
from boxwood.backends.box.lagrangian import side_value
from boxwood.backends.box.state import (
    FORBIDDEN_LEAF,
    LEFT,
    NO_RUNG,
    OPEN,
    OUT_OF_SPACE,
    PROVED,
    RIGHT,
    UNBRANCHED,
    Node,
    Search,
    node_at,
)
from boxwood.compiled import inlined, kernel, kernel_if, whole
from boxwood.query.trees.query import END, FORBIDDEN

_LEAST_SHARE = 0.005
_UNREACHED = -1
_UNLIMITED = 1 << 62


@kernel
def choose_branch(search: Search, node: Node) -> None:
    """Branch where both children take most from the trees' best paths. The point's side goes first."""
    frame, score = node.frame, search.branching_score
    frame.column, frame.cut = node.splits[node.roots[0]].column, node.splits[node.roots[0]].cut
    best = 0.0
    for column in range(len(node.ranges)):
        cuts = range(node.ranges[column].low, node.ranges[column].high)
        wants_left = wants_right = total = 0.0
        for cut in cuts:
            wants_right += score[cut, 1]
            total += score[cut, 0] + score[cut, 1]
        for cut in cuts:
            wants_left += score[cut, 0]
            product = (wants_left + _LEAST_SHARE * total) * (wants_right + _LEAST_SHARE * total)
            if product > best and score[cut, 0] + score[cut, 1] > 0:
                best, frame.column, frame.cut = product, column, cut
            wants_right -= score[cut, 1]
    if search.has_costs:
        frame.cut = cut_that_spends(search, node.ranges, frame.column, frame.cut)
    frame.side, frame.sides_left = search.point[frame.column] > frame.cut, 2


@kernel
def clear_scores(search: Search, node: Node) -> None:
    for column in range(len(node.ranges)):
        for cut in range(whole(node.ranges[column].low), whole(node.ranges[column].high)):
            search.branching_score[cut, 0] = search.branching_score[cut, 1] = 0.0


@inlined
def enter_child(search: Search, node: Node) -> int:
    """Push the child that the node's frame names, with what is left of the trees and their multipliers."""
    state, frame, width = search.state[0], node.frame, len(node.ranges)
    depth = state.depth + 1
    if (
        depth == len(search.frames)
        or frame.end_split + len(node.splits) > len(search.splits)
        or frame.end_rung + len(node.rungs) > len(search.rungs)
        or frame.end_root + len(node.roots) > len(search.roots)
    ):
        return OUT_OF_SPACE
    state.work += 5 * len(node.splits)
    state.n_nodes += 1
    ranges = search.ranges[depth * width : (depth + 1) * width]
    if not _child_ranges(search, node, ranges):
        return PROVED
    gap = frame.gap if frame.rounds else _UNLIMITED
    if search.has_costs and frame.rounds:
        gap = gap_within(search, node, ranges)
        if gap < 0:
            return PROVED
        fit_to_gap(search, ranges, gap)
    if search.has_costs and not fit_to_budget(search, node, ranges):
        return PROVED
    _find_slack(search, node, ranges, gap)

    child = search.frames[depth]
    child.first_split, child.end_split = frame.end_split, frame.end_split + _copy_splits(search, node, ranges)
    child.first_root = child.end_root = frame.end_root
    child.constant, child.rounds, child.sides_left = frame.constant, 0, UNBRANCHED
    for root in node.roots:
        copy = search.copies[root]
        if copy.gain == FORBIDDEN:
            return PROVED
        child.constant += copy.gain
        if copy.split != END:
            search.roots[child.end_root] = copy.split
            child.end_root += 1
    if search.has_several_margins:
        inherit_margins(search, node, depth)
    copy_ladders(search, node, node_at(search, depth))
    state.depth = depth
    return OPEN


@kernel
def _child_ranges(search: Search, node: Node, ranges: Array) -> bool:
    """Is any of the child inside the limits?"""
    frame = node.frame
    for column in range(len(ranges)):
        span, limit = node.ranges[column], search.limits[column]
        low, high = whole(max(span.low, limit.low)), whole(min(span.high, limit.high))
        if column == frame.column:
            low, high = (low, min(high, frame.cut)) if frame.side == 0 else (max(low, frame.cut + 1), high)
        if low > high:
            return False
        ranges[column].low, ranges[column].high = low, high
    return True


@kernel
def _find_slack(search: Search, node: Node, ranges: Array, gap: int) -> None:
    """The gap less the reduced costs on the way to each split. No solution's path has a negative slack."""
    slack = search.slack
    for index in range(len(node.splits)):
        slack[index] = _UNREACHED
    for root in node.roots:
        slack[root] = gap
    for index in range(len(node.splits) - 1, END, -1):
        split = node.splits[index]
        if slack[index] >= 0:
            for side in range(2):
                if _is_open(ranges, split, side) and not _is_too_costly(search, index, side):
                    left_over = slack[index] - _reduced_cost(search, node, index, side)
                    slack[split.child[side]] = max(slack[split.child[side]], left_over)


@kernel
def _copy_splits(search: Search, node: Node, ranges: Array) -> int:
    """Copy the splits that are reached and open. Returns how many there are, with the placeholder."""
    splits, count = search.splits[node.frame.end_split :], 1
    splits[END] = node.splits[END]
    for index in range(1, len(node.splits)):
        split, copy = node.splits[index], search.copies[index]
        if search.slack[index] < 0:
            continue
        left, right = _copied_side(search, node, index, LEFT), _copied_side(search, node, index, RIGHT)
        (left_child, left_gain, left_leaf), (right_child, right_gain, right_leaf) = left, right
        if not _is_open(ranges, split, LEFT) or (_is_too_costly(search, index, LEFT) and right_child == END):
            copy.split, copy.gain, copy.leaf = right
        elif (
            not _is_open(ranges, split, RIGHT)
            or (_is_too_costly(search, index, RIGHT) and left_child == END)
            or (left_child == right_child and left_gain == right_gain and left_leaf == right_leaf)
        ):
            copy.split, copy.gain, copy.leaf = left
        else:
            splits[count] = split
            new = splits[count]
            new.child[0], new.gain[0], new.leaf[0] = left
            new.child[1], new.gain[1], new.leaf[1] = right
            copy.split, copy.gain, copy.leaf = count, 0, 0
            count += 1
    return count


@kernel
def _is_open(ranges: Array, split: Record, side: int) -> bool:
    span = ranges[split.column]
    return span.low <= split.cut if side == 0 else span.high > split.cut


@kernel
def _reduced_cost(search: Search, node: Node, index: int, side: int) -> int:
    """What the bound loses if the tree takes this side. With costs, the column's loss counts too."""
    split = node.splits[index]
    loss = split.best - side_value(node, index, side)
    return loss + _loss_of_column(search, node, split, side) if search.has_costs else loss


@kernel_if("has_costs")
def _loss_of_column(search: Search, node: Node, split: Record, side: int) -> int:
    loss = 0
    if node.frame.rounds and search.state[0].has_ladders:
        loss += search.cell_loss[node.rungs[split.rung[side]].cut, side]
        if split.reached[side] != NO_RUNG:
            loss -= search.cell_loss[node.rungs[split.reached[side]].cut, side]
    return loss


@kernel_if("has_costs")
def _is_too_costly(search: Search, index: int, side: int) -> bool:
    return search.spare[index].below[side] < 0


@kernel
def _copied_side(search: Search, node: Node, index: int, side: int) -> tuple[Any, int, Any]:
    """The side's child, gain and leaf in the copy."""
    split = node.splits[index]
    child = split.child[side]
    if _reduced_cost(search, node, index, side) > search.slack[index] or _is_too_costly(search, index, side):
        return np.uint32(END), FORBIDDEN, np.uint32(FORBIDDEN_LEAF if search.has_several_margins else 0)
    if child == END:
        return child, split.gain[side], split.leaf[side]
    copy = search.copies[child]
    return copy.split, copy.gain, copy.leaf
