"""A committee in the search for several margins: one margin a member, each through a rising curve.

A solution's curves add up to the lead. So for any weights, the weighted mean of its margins is at least that
of the cheapest margins which reach the lead, and those take the place of zero in the Lagrangian. They solve a
knapsack over the curves' concave hulls, which get tighter as a node's trees leave each margin less room.
"""

import numpy as np

from boxwood.arrays import Ints, Record
from boxwood.backends.box.state import HULL_PIECES, Node, Search
from boxwood.compiled import kernel, unsigned, whole
from boxwood.query.trees.committee import RULED_OUT
from boxwood.query.trees.query import END, FORBIDDEN

_ROUNDING = 64
"""More than the knapsack's floats can be off by."""


@kernel
def committee_margin(search: Search, margins: Ints) -> int:
    total = -search.state[0].lead
    for member in range(len(margins)):
        if margins[member] < RULED_OUT:
            return margins[member]
        total += _height(search, member, margins[member])
    return total


@kernel
def _height(search: Search, member: int, margin: int) -> int:
    curve = search.members[member]
    step = min(max((margin - curve.first) >> curve.shift, 0), search.heights.shape[1] - 1)
    return search.heights[member, unsigned(step)]


@kernel
def build_hulls(search: Search, node: Node) -> None:
    """Enclose each curve over the margins that the node's trees can still add up to."""
    _find_ranges(search, node)
    for member in range(len(search.members)):
        curve, hull, count = search.members[member], search.hulls[member], 0
        width = max(curve.high - curve.low, 0) // HULL_PIECES + 1
        for start in range(curve.low, curve.high + 1, width):
            height = _height(search, member, min(start + width - 1, curve.high))
            if count and height == hull[count - 1].height:
                continue
            while count > 1 and _is_under_the_chord(hull[count - 2], hull[count - 1], start, height):
                count -= 1
            hull[count].margin, hull[count].height = start, height
            count += 1
        curve.n_corners = count if curve.high >= RULED_OUT else 0
    search.state[0].work += 2 * len(node.splits) + HULL_PIECES * len(search.members)


@kernel
def _is_under_the_chord(before: Record, corner: Record, margin: int, height: int) -> bool:
    rise, run = float(corner.height - before.height), float(corner.margin - before.margin)
    return rise * float(margin - before.margin) <= float(height - before.height) * run


@kernel
def _find_ranges(search: Search, node: Node) -> None:
    """Each tree belongs to one member, and adds from its worst to its best leaf that is not forbidden."""
    for member in range(len(search.members)):
        search.members[member].low = search.members[member].high = search.constants[
            search.state[0].depth, member
        ]
    for index in range(1, len(node.splits)):
        split, reach = node.splits[index], search.reaches[index]
        reach.low, reach.high, reach.member = -FORBIDDEN, FORBIDDEN, 0
        for side in range(2):
            if split.child[side] != END:
                below = search.reaches[split.child[side]]
                low, high, member = below.low, below.high, below.member
            elif split.gain[side] != FORBIDDEN:
                member = search.member_of_leaf[split.leaf[side]]
                low = high = search.leaf_gains[split.leaf[side], member]
            else:
                continue
            reach.low, reach.high, reach.member = (
                min(reach.low, low),
                max(reach.high, high),
                max(reach.member, member),
            )
    for root in node.roots:
        reach = search.reaches[root]
        search.members[reach.member].low += reach.low
        search.members[reach.member].high += reach.high


@kernel
def choose_thresholds(search: Search, weights: Ints) -> bool:
    """Give each member the margin at which the hulls reach the lead for the least weighted total.

    Returns whether they reach it at all.
    """
    lacking = search.state[0].lead - _ROUNDING
    for member in range(len(search.members)):
        curve = search.members[member]
        if curve.n_corners == 0:
            return False
        curve.corner, curve.threshold = 0, search.hulls[member, 0].margin
        lacking -= search.hulls[member, 0].height
    while lacking > 0:
        best, least_price = -1, np.inf
        for member in range(len(search.members)):
            corner, hull = search.members[member].corner, search.hulls[member]
            if corner + 1 < search.members[member].n_corners:
                start, end = hull[corner], hull[corner + 1]
                price = weights[member] * ((end.margin - start.margin) / (end.height - start.height))
                if price < least_price:
                    best, least_price = member, price
        if best < 0:
            return False
        curve, hull = search.members[best], search.hulls[best]
        start, end = hull[curve.corner], hull[curve.corner + 1]
        rise = end.height - start.height
        curve.threshold += whole((end.margin - start.margin) * min(lacking / rise, 1.0))
        curve.corner, lacking = curve.corner + 1, lacking - rise
    return True
