"""Which splits share prices.

A *ladder* is one tree's distinct cuts on one column, in order; each is a *rung*, with a price for
either side. A leaf that lies left of one cut lies left of all the higher ones, so it pays for those
too, whether or not its path meets them. That is a much tighter bound on deep trees than one price a
split, and one step then moves all of a tree's leaves beyond a cut at once.

A rung's *level* is what a leaf on that side of it owes the ladder. A path pays, at each split, the
level of its rung less the level that it had already reached.
"""

import numpy as np

from boxwood.arrays import Array
from boxwood.backends.box.state import NO_RUNG, Box, Search
from boxwood.compiled import kernel
from boxwood.query.query import END


@kernel
def build_ladders(search: Search, box: Box) -> None:
    _trace_families(search, box)
    _sort_by_cut(search, box)
    box.frame.end_rung = _deal_rungs(search, box)
    _link_to_rungs_above(search, box)
    search.state[0].work += 8 * len(box.splits)


@kernel
def _trace_families(search: Search, box: Box) -> None:
    """Find each split's parent and tree. Where paths merge, the level reached is unknown: no ladders."""
    splits, family = box.splits, search.family
    for index in range(len(splits)):
        family[index].parent = family[index].tree = 0
    for number, root in enumerate(box.roots):
        family[root].tree, tree = number, search.trees[number]
        tree.count, tree.last_rung, tree.is_plain = 0, NO_RUNG, True
    for index in range(len(splits) - 1, END, -1):
        tree = search.trees[family[index].tree]
        tree.count += 1
        for side in range(2):
            child = splits[index].child[side]
            tree.is_plain &= child == END or family[child].parent == END
            family[child].parent, family[child].side, family[child].tree = index, side, family[index].tree


@kernel
def _sort_by_cut(search: Search, box: Box) -> None:
    """A counting sort of the splits, into `copy`."""
    starts, n_cells = search.search_cell, search.state[0].n_cells
    for split in box.splits[1:]:
        starts[split.cut + 1] += 1
    for cut in range(n_cells):
        starts[cut + 1] += starts[cut]
    for index in range(1, len(box.splits)):
        search.copy[starts[box.splits[index].cut]] = index
        starts[box.splits[index].cut] += 1
    for cut in range(n_cells + 1):
        starts[cut] = 0


@kernel
def _deal_rungs(search: Search, box: Box) -> int:
    """Give each tree a stretch of rungs, and fill it in the order of the cuts."""
    splits, rungs, family = box.splits, search.rungs, search.family
    count = 1
    for tree in search.trees[: len(box.roots)]:
        tree.count, count = count, count + tree.count
    for index in range(count):
        rung = rungs[index]
        rung.ladder = rung.price[0] = rung.price[1] = rung.level[0] = rung.level[1] = 0
    for index in search.copy[: len(splits) - 1]:
        split, tree = splits[index], search.trees[family[index].tree]
        last = rungs[tree.last_rung]
        continues = tree.is_plain and tree.last_rung != NO_RUNG and last.column == split.column
        if not (continues and last.cut == split.cut):
            rung = rungs[tree.count]
            rung.column, rung.cut, rung.ladder = (
                split.column,
                split.cut,
                last.ladder if continues else tree.count,
            )
            rungs[rung.ladder].end = tree.count + 1
            tree.last_rung, tree.count = tree.count, tree.count + 1
        split.rung[0] = split.rung[1] = tree.last_rung
    return count


@kernel
def _link_to_rungs_above(search: Search, box: Box) -> None:
    splits, family = box.splits, search.family
    for index in range(len(splits) - 1, END, -1):
        split = splits[index]
        split.reached[0] = split.reached[1] = NO_RUNG
        below, above = np.uint32(index), family[index].parent
        while above != END and splits[above].column != split.column:
            below, above = above, family[above].parent
        if above != END and search.trees[family[index].tree].is_plain:
            side = family[below].side
            split.reached[side], split.reached[1 - side] = (
                splits[above].rung[side],
                splits[above].reached[1 - side],
            )
            # A test that the path has already settled adds nothing.
            if split.reached[0] != NO_RUNG:
                split.rung[0] = min(split.rung[0], split.reached[0])
            split.rung[1] = max(split.rung[1], split.reached[1])


@kernel
def set_levels(rungs: Array, first: int) -> None:
    left = right = 0
    for index in range(first, np.int64(rungs[first].end)):
        mirrored = rungs[np.uint32(first + rungs[first].end - 1 - index)]
        left, right = left + mirrored.price[0], right + rungs[np.uint32(index)].price[1]
        mirrored.level[0], rungs[np.uint32(index)].level[1] = left, right


@kernel
def copy_ladders(search: Search, box: Box, half: Box) -> None:
    """Keep the rungs that the half's splits use. One that goes leaves its prices to the next that stays."""
    old, new, place = box.rungs, search.rungs[box.frame.end_rung :], search.copy
    for index in range(len(old)):
        place[index] = NO_RUNG
    for index in range(1, len(half.splits)):
        place[half.splits[index].rung[0]] = place[half.splits[index].rung[1]] = 1
    new[NO_RUNG], place[NO_RUNG] = old[NO_RUNG], NO_RUNG
    count, ladder, first, unclaimed = 1, np.uint32(0), 1, 0
    for index in range(1, len(old)):
        rung = old[index]
        if rung.ladder != ladder:
            ladder, first, unclaimed = rung.ladder, count, 0
        if place[index] != NO_RUNG:
            new[count] = rung
            new[count].level[0] = new[count].level[1] = 0
            new[count].ladder, new[count].price[1] = first, rung.price[1] + unclaimed
            place[index], count, unclaimed = count, count + 1, 0
            new[first].end = count
        elif (
            rung.ladder != NO_RUNG
            and half.ranges[rung.column].low <= rung.cut < half.ranges[rung.column].high
        ):
            unclaimed += rung.price[1]
            if count > first:
                new[count - 1].price[0] += rung.price[0]
    for index in range(1, len(half.splits)):
        split = half.splits[index]
        for side in range(2):
            split.rung[side], split.reached[side] = place[split.rung[side]], place[split.reached[side]]
    half.frame.first_rung, half.frame.end_rung = box.frame.end_rung, box.frame.end_rung + count
