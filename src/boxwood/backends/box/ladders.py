"""Which splits share multipliers.

A *ladder* is one tree's distinct cuts on one column, in order; each is a *rung*, with a multiplier for
either side. A leaf that lies left of one cut lies left of all the higher ones, so it is penalised by those
too, whether or not its path meets them. That is a much tighter bound on deep trees than one multiplier a
split, and one step then moves all of a tree's leaves beyond a cut at once.

A rung's *level* is the sum of the ladder's multipliers for a leaf on that side of it. A path's penalty at
each split is the level of its rung less the level that it had already reached.
"""

import numpy as np

from boxwood.arrays import Array
from boxwood.backends.box.proof import note_source
from boxwood.backends.box.state import NO_RUNG, Node, Search
from boxwood.compiled import inlined, kernel, whole
from boxwood.query.trees.query import END


@inlined
def build_ladders(search: Search, node: Node) -> None:
    _trace_families(search, node)
    _sort_by_cut(search, node)
    node.frame.end_rung = _deal_rungs(search, node)
    _link_to_rungs_above(search, node)
    search.state[0].work += 8 * len(node.splits)


@kernel
def _trace_families(search: Search, node: Node) -> None:
    """Find each split's parent and tree. Where paths merge, the level reached is unknown: no ladders."""
    splits, family = node.splits, search.family
    for index in range(len(splits)):
        family[index].parent = family[index].tree = 0
    search.state[0].has_ladders = True
    for number, root in enumerate(node.roots):
        family[root].tree, tree = number, search.trees[number]
        tree.n_splits, tree.last_rung, tree.is_plain = 0, NO_RUNG, True
    for index in range(len(splits) - 1, END, -1):
        tree = search.trees[family[index].tree]
        tree.n_splits += 1
        for side in range(2):
            child = splits[index].child[side]
            tree.is_plain &= child == END or family[child].parent == END
            family[child].parent, family[child].side, family[child].tree = index, side, family[index].tree
        search.state[0].has_ladders &= tree.is_plain


@kernel
def _sort_by_cut(search: Search, node: Node) -> None:
    """A counting sort of the splits, into `by_cut`."""
    starts, n_cells = search.cut_start, search.state[0].n_cells
    for split in node.splits[1:]:
        starts[split.cut + 1] += 1
    for cut in range(n_cells):
        starts[cut + 1] += starts[cut]
    for index in range(1, len(node.splits)):
        search.by_cut[starts[node.splits[index].cut]] = index
        starts[node.splits[index].cut] += 1
    for cut in range(n_cells + 1):
        starts[cut] = 0


@kernel
def _deal_rungs(search: Search, node: Node) -> int:
    """Give each tree a stretch of rungs, and fill it in the order of the cuts."""
    splits, rungs, family = node.splits, search.rungs, search.family
    count = 1
    for tree in search.trees[: len(node.roots)]:
        tree.next_rung, count = count, count + tree.n_splits
    for index in range(count):
        rung = rungs[index]
        rung.ladder = rung.multiplier[0] = rung.multiplier[1] = rung.level[0] = rung.level[1] = 0
    for index in search.by_cut[: len(splits) - 1]:
        split, tree = splits[index], search.trees[family[index].tree]
        last = rungs[tree.last_rung]
        continues = tree.is_plain and tree.last_rung != NO_RUNG and last.column == split.column
        if not (continues and last.cut == split.cut):
            rung = rungs[tree.next_rung]
            rung.column = split.column
            rung.cut = split.cut
            if search.writes_proof:
                note_source(search, rung, index, not tree.is_plain)
            rung.ladder = last.ladder if continues else tree.next_rung
            rungs[rung.ladder].end = tree.next_rung + 1
            tree.last_rung, tree.next_rung = tree.next_rung, tree.next_rung + 1
        split.rung[0] = split.rung[1] = tree.last_rung
    return count


@kernel
def _link_to_rungs_above(search: Search, node: Node) -> None:
    splits, family = node.splits, search.family
    for index in range(len(splits) - 1, END, -1):
        split = splits[index]
        split.reached[0] = split.reached[1] = NO_RUNG
        below, above = np.uint32(index), family[index].parent
        while above != END and splits[above].column != split.column:
            below, above = above, family[above].parent
        if above != END and search.trees[family[index].tree].is_plain:
            side = family[below].side
            split.reached[side] = splits[above].rung[side]
            split.reached[1 - side] = splits[above].reached[1 - side]
            # A test that the path has already settled adds nothing.
            if split.reached[0] != NO_RUNG:
                split.rung[0] = min(split.rung[0], split.reached[0])
            split.rung[1] = max(split.rung[1], split.reached[1])


@kernel
def set_levels(rungs: Array, first: int) -> None:
    left = right = 0
    for index in range(first, whole(rungs[first].end)):
        mirrored = rungs[first + rungs[first].end - 1 - index]
        left, right = left + mirrored.multiplier[0], right + rungs[index].multiplier[1]
        mirrored.level[0], rungs[index].level[1] = left, right


@kernel
def copy_ladders(search: Search, node: Node, child: Node) -> None:
    """Keep the rungs that the child's splits use. Others pass their multipliers to the next one kept."""
    old, new, place = node.rungs, search.rungs[node.frame.end_rung :], search.copied_rung
    for index in range(len(old)):
        place[index] = NO_RUNG
    for index in range(1, len(child.splits)):
        place[child.splits[index].rung[0]] = place[child.splits[index].rung[1]] = 1
    new[NO_RUNG], place[NO_RUNG] = old[NO_RUNG], NO_RUNG
    count, ladder, first, unclaimed = 1, np.uint32(0), 1, 0
    for index in range(1, len(old)):
        rung = old[index]
        if rung.ladder != ladder:
            ladder, first, unclaimed = rung.ladder, count, 0
        if place[index] != NO_RUNG:
            new[count] = rung
            new[count].level[0] = new[count].level[1] = 0
            new[count].ladder, new[count].multiplier[1] = first, rung.multiplier[1] + unclaimed
            place[index], count, unclaimed = count, count + 1, 0
            new[first].end = count
        elif (
            rung.ladder != NO_RUNG
            and child.ranges[rung.column].low <= rung.cut < child.ranges[rung.column].high
        ):
            unclaimed += rung.multiplier[1]
            if count > first:
                new[count - 1].multiplier[0] += rung.multiplier[0]
    for index in range(1, len(child.splits)):
        split = child.splits[index]
        for side in range(2):
            split.rung[side], split.reached[side] = place[split.rung[side]], place[split.reached[side]]
    child.frame.first_rung, child.frame.end_rung = node.frame.end_rung, node.frame.end_rung + count
