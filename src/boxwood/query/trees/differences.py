"""Difference trees: one tree for `second - first`, in which all that the two trees share cancels.

Both trees are walked together. Where they test the same, that is one split. Where they part, the second is
grafted below each leaf of the first, less the splits that the path has decided. encodings/differences.md
has an example.
"""

from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.compiled import entry_point, kernel
from boxwood.model.ensemble import MISSING, PackedNodes, RankedEnsemble
from boxwood.model.trees import LEAF
from boxwood.query.box import Box
from boxwood.query.trees.query import END, SPLIT

NO_TREE = -1
_OPEN = -1
_MOST_SPLITS = 1 << 24
_SPLITS_A_SECOND = 200_000  # of a time limit, so that making the trees takes a small part of it
_UNFOLDING = 4_000
"""The most splits to visit in one tree before its shared nodes are kept shared."""
_FRAME_FIELDS = ("first", "second", "column", "cut", "side", "floor", "slot", "child", "gain")
_FRAME = np.dtype([(name, np.int64) for name in _FRAME_FIELDS])
_KNOWN = np.dtype([(name, np.int64) for name in ("key", "child", "gain")])


class Leaves(NamedTuple):
    """A pair of leaves gains the second's weighted `plus - minus`, less the first's."""

    plus: Ints
    minus: Ints
    weights: Floats
    """Each has an entry for the first tree, and one for the second."""
    bonus: int
    """Added wherever a sum moves in the query's favour."""


class _Work(NamedTuple):
    splits: Array
    roots: Ints
    stack: Array
    twin: Ints
    """For a first tree's node below which nothing differs in this box, the second's; otherwise `NO_TREE`."""
    known: Array
    """A hash table of what was made for each pair of nodes that several paths reach."""
    totals: Ints
    """Of splits, roots and known pairs; then the constant."""


class Differences:
    def __init__(self, ensemble: RankedEnsemble, is_copy: Bools) -> None:
        """`is_copy` marks the columns that only the second trees read."""
        self._packed, self._is_copy = ensemble.packed, is_copy
        nodes = ensemble.packed.nodes
        self._is_shared = np.zeros(len(nodes), dtype=bool)
        if ensemble.packed.shares_nodes[0]:
            splits = nodes[nodes["column"] != LEAF]
            n_parents = np.bincount(np.append(splits["left"], splits["right"]), minlength=len(nodes))
            self._is_shared = n_parents > 1
        self._capacity, self._most_splits = 2 * len(nodes), float(_MOST_SPLITS)
        self._twins = _twins(ensemble.packed) if is_copy.any() else np.zeros((0, 2), np.int64)

    def keep_to(self, seconds: float) -> None:
        self._most_splits = min(_MOST_SPLITS, seconds * _SPLITS_A_SECOND)

    def trees(self, box: Box, pairs: Ints, leaves: Leaves) -> tuple[Array, Ints, int]:
        """A query's splits, roots and constant. `pairs` has two trees a line, or `NO_TREE` for one."""
        packed, twin = self._packed, np.full(len(self._packed.nodes), NO_TREE)
        weigh_alike = leaves.weights[0] == leaves.weights[1]
        if weigh_alike and np.ptp(self._slots(pairs, leaves), axis=1).max(initial=0) == 0:
            _find_equal_subtrees(packed, self._twins, box.lower, box.upper, twin)
        while True:
            known = np.zeros(self._capacity if packed.shares_nodes[0] else 1, _KNOWN)
            stack, roots = np.empty(len(packed.nodes) + 1, _FRAME), np.empty(len(pairs), np.uint32)
            work = _Work(np.empty(self._capacity, SPLIT), roots, stack, twin, known, np.array([1, 0, 0, 0]))
            work.splits[END] = 0
            if _graft_all(packed, self._is_copy, self._is_shared, box.lower, box.upper, pairs, leaves, work):
                n_splits, n_roots, _, constant = work.totals.tolist()
                return work.splits[:n_splits], roots[:n_roots], constant
            if 4 * self._capacity <= self._most_splits or (pairs == NO_TREE).any(axis=1).all():
                self._capacity *= 4
            else:  # side by side, the trees are small, but their bound is weak
                pairs = unpaired(pairs)

    def _slots(self, pairs: Ints, leaves: Leaves) -> Ints:
        """Which of each tree's values are `plus` and `minus`; -1 for none."""
        slots = np.array([leaves.plus, leaves.minus]).T - self._packed.outputs[pairs][..., None]
        return np.where((slots >= 0) & (slots < self._packed.values.shape[1]), slots, -1)


def unpaired(pairs: Ints) -> Ints:
    """Each tree on a line of its own."""
    return np.vstack([np.where([True, False], pairs, NO_TREE), np.where([False, True], pairs, NO_TREE)])


def _twins(packed: PackedNodes) -> Ints:
    """For two copies of the same trees: each node with its copy, children before parents.

    There are none if a search has added splits to only one of the copies.
    """
    twin, level = np.full((2, len(packed.nodes)), NO_TREE)
    firsts, seconds = np.split(packed.roots, 2)
    is_leaf = packed.nodes["column"] == LEAF
    while len(firsts):
        if (is_leaf[firsts] != is_leaf[seconds]).any():
            return np.zeros((0, 2), np.int64)
        twin[firsts], level[firsts] = seconds, level.max() + 1
        firsts = np.flatnonzero((level == level[firsts[0]]) & ~is_leaf)
        left, right, copies = packed.nodes["left"], packed.nodes["right"], twin[firsts]
        firsts, seconds = np.append(left[firsts], right[firsts]), np.append(left[copies], right[copies])
    order = np.argsort(-level.astype(np.int32), kind="stable")[: np.sum(level >= 0)]
    return np.column_stack([order, twin[order]])


@entry_point
def _find_equal_subtrees(packed: PackedNodes, twins: Ints, lower: Ints, upper: Ints, twin: Ints) -> None:
    for index in range(len(twins)):
        first, second = twins[index, 0], twins[index, 1]
        node, copy = packed.nodes[first], packed.nodes[second]
        if node.column == LEAF:
            twin[first] = second
        elif twin[node.left] != NO_TREE and twin[node.right] != NO_TREE:
            side = _side(packed, first, lower, upper)
            if node.column == copy.column or (side != _OPEN and side == _side(packed, second, lower, upper)):
                twin[first] = second


@kernel
def _side(packed: PackedNodes, index: int, lower: Ints, upper: Ints) -> int:
    node = packed.nodes[index]
    if lower[node.column] == MISSING:
        return 0 if packed.missing_left[index] else 1
    return 0 if upper[node.column] <= node.cut else 1 if lower[node.column] > node.cut else _OPEN


@entry_point
def _graft_all(
    packed: PackedNodes,
    is_copy: Bools,
    is_shared: Bools,
    lower: Ints,
    upper: Ints,
    pairs: Ints,
    leaves: Leaves,
    work: _Work,
) -> bool:
    """False if it ran out of room."""
    for pair in range(len(pairs)):
        n_splits = work.totals[0]
        shares: Any = np.bool_(False)  # a literal would make Numba compile `_graft` twice
        while True:
            child, gain = _graft(packed, is_copy, is_shared, lower, upper, pairs[pair], leaves, shares, work)
            if child != _OPEN:
                break
            if shares or not packed.shares_nodes[0]:
                return False
            work.totals[0], shares = n_splits, np.bool_(True)
        work.totals[3] += gain
        if child != END:
            work.roots[work.totals[1]] = child
            work.totals[1] += 1
    return True


@kernel
def _graft(
    packed: PackedNodes,
    is_copy: Bools,
    is_shared: Bools,
    lower: Ints,
    upper: Ints,
    trees: Ints,
    leaves: Leaves,
    shares: bool | np.bool_,
    work: _Work,
) -> tuple[int, int]:
    """One difference tree, depth first: its root and gain, as an edge would hold them."""
    first: Any
    second: Any
    child: Any
    gain: Any
    slot: Any
    nodes, stack, totals = packed.nodes, work.stack, work.totals
    first = NO_TREE if trees[0] == NO_TREE else np.int64(packed.roots[trees[0]])
    second = NO_TREE if trees[1] == NO_TREE else np.int64(packed.roots[trees[1]])
    depth = floor = visits = np.int64(0)
    while True:
        first, first_is_shared = _skip_decided(packed, is_shared, lower, upper, stack[floor:depth], first)
        second, second_is_shared = _skip_decided(packed, is_shared, lower, upper, stack[floor:depth], second)
        first_ends = first < 0 or nodes[first].column == LEAF
        second_ends = second < 0 or nodes[second].column == LEAF
        child, gain, slot = np.int64(_OPEN), np.int64(0), np.int64(_OPEN)
        if first >= 0 and second >= 0 and work.twin[first] == second:
            child = END
        elif first_ends and second_ends:
            child, gain = END, _gain(packed, trees, first, second, leaves)
        elif shares and (first_is_shared or second_is_shared):
            # What is made here serves every path, so it may not lean on this one.
            slot, floor = _slot(work.known, (first + 2) * (len(nodes) + 2) + second + 2), depth
            child, gain = work.known[slot].child, work.known[slot].gain
            totals[2] += child == _OPEN
        visits += 1
        if totals[0] + depth + 1 >= len(work.splits) or (
            2 * totals[2] > len(work.known) if shares else packed.shares_nodes[0] and visits > _UNFOLDING
        ):
            return _OPEN, 0
        if child == _OPEN:
            # The copies go first, so that both trees meet again wherever they can.
            takes_second = first_ends or (not second_ends and is_copy[nodes[second].column])
            node = nodes[second if takes_second else first]
            frame = stack[depth]
            frame.first, frame.second, frame.column, frame.cut = first, second, node.column, node.cut
            frame.side, frame.floor, frame.slot = 0, floor, slot
            depth += 1
            continue
        while depth > 0 and stack[depth - 1].side == 1:
            depth -= 1
            frame = stack[depth]
            if frame.child != child or frame.gain != gain:
                split = work.splits[totals[0]]
                split.column, split.cut = frame.column, frame.cut
                split.child[0], split.child[1] = frame.child, child
                split.gain[0], split.gain[1] = frame.gain, gain
                child, gain = totals[0], 0
                totals[0] += 1
            if frame.slot != _OPEN:
                work.known[frame.slot].child, work.known[frame.slot].gain = child, gain
        if depth == 0:
            return child, gain
        frame = stack[depth - 1]
        frame.side, frame.child, frame.gain = 1, child, gain
        first, second, floor = frame.first, frame.second, frame.floor


@kernel
def _skip_decided(
    packed: PackedNodes, is_shared: Bools, lower: Ints, upper: Ints, path: Array, index: int
) -> tuple[int, bool]:
    """The next node that neither the box nor the path decides, and whether it came by a shared one."""
    came_by_shared = False
    while index >= 0 and packed.nodes[index].column != LEAF:
        node = packed.nodes[index]
        low, high = np.int64(lower[node.column]), np.int64(upper[node.column])
        for frame in path:
            if frame.column == node.column and frame.side == 0:
                high = min(high, frame.cut)
            elif frame.column == node.column:
                low = max(low, frame.cut + 1)
        if low <= node.cut < high:
            break
        goes_left = packed.missing_left[index] if low == MISSING else high <= node.cut
        index = np.int64(node.left if goes_left else node.right)  # type: ignore[assignment]
        came_by_shared |= is_shared[index]
    return index, came_by_shared


@kernel
def _slot(known: Array, key: int) -> int:
    slot = key * 2654435761 % len(known)
    while known[slot].key != key and known[slot].key != 0:
        slot = (slot + 1) % len(known)
    if known[slot].key == 0:
        known[slot].key, known[slot].child = key, _OPEN
    return slot


@kernel
def _gain(packed: PackedNodes, trees: Ints, first: int, second: int, leaves: Leaves) -> Any:
    """Rounded up, but exact where the leaves are equal, and never above 0 unless a sum moves that way."""
    up_before = _leaf(packed, trees[0], first, leaves.plus[0])
    up_after = _leaf(packed, trees[1], second, leaves.plus[1])
    down_before = _leaf(packed, trees[0], first, leaves.minus[0])
    down_after = _leaf(packed, trees[1], second, leaves.minus[1])
    rise = (up_after - down_after) * leaves.weights[1] - (up_before - down_before) * leaves.weights[0]
    gain = np.int64(np.ceil(rise)) + 1
    if leaves.weights[0] != leaves.weights[1] or up_after > up_before or down_after < down_before:
        return gain + leaves.bonus
    return min(gain, 0)


@kernel
def _leaf(packed: PackedNodes, tree: int, node: int, output: int) -> float:
    if node < 0 or not 0 <= output - packed.outputs[tree] < packed.values.shape[1]:
        return 0.0
    return packed.values[packed.nodes[node].left, output - packed.outputs[tree]]  # type: ignore[no-any-return]
