"""Prunes the trees to a box, and turns what is left into a query for each margin."""

import weakref
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.compiled import entry_point, kernel, unsigned, whole
from boxwood.compiled.workspace import Workspace
from boxwood.model.ensemble import MISSING, PackedNodes, RankedEnsemble
from boxwood.model.scoring import NO_OUTPUT
from boxwood.model.trees import LEAF
from boxwood.query.box import Box, Margin
from boxwood.query.trees.cells import Holes
from boxwood.query.trees.margins import IntegerMargins, Scaling
from boxwood.query.trees.proofs import NO_NODE
from boxwood.query.trees.query import END, SPLIT, TreeQuery

# `child` is an index among the open splits or, if negative, `~row` of a leaf in `PackedNodes.values`.
_OPEN_SPLIT = np.dtype([("column", np.uint32), ("cut", np.uint32), ("child", np.int32, 2)], align=True)
_TREE = np.dtype([("first", np.int32), ("end", np.int32), ("root", np.int32)], align=True)
_EDGE = np.dtype([("child", np.uint32), ("gain", np.int64), ("best", np.int64)], align=True)
_WAITING = np.iinfo(np.int32).max


@dataclass(frozen=True, eq=False)
class Pruning(Workspace):
    """Working space for `prune_to_box`, and the query that `score_leaves` makes of it."""

    open_splits: Array
    trees: Array
    keeps_shape: Bools
    """The trees in which equal leaves are not to be merged."""
    source: Ints
    copy_of: Ints
    stack: Ints
    edges: Array
    splits: Array
    node_of: Ints
    """The model's node for each of `splits`."""
    roots: Ints

    @classmethod
    def allocate(cls, packed: PackedNodes) -> "Pruning":
        size, n_trees = len(packed.nodes) + 1, len(packed.roots)
        return cls(
            open_splits=np.empty(size, dtype=_OPEN_SPLIT),
            trees=np.empty(n_trees, dtype=_TREE),
            keeps_shape=np.zeros(n_trees, dtype=bool),
            source=np.empty(size, dtype=np.uint32),
            copy_of=np.empty(size, dtype=np.uint32),
            stack=np.empty((size, 2), dtype=np.int32),
            edges=np.empty(size, dtype=_EDGE),
            splits=np.empty(size, dtype=SPLIT),
            node_of=np.empty(size, dtype=np.int32),
            roots=np.empty(n_trees, dtype=np.uint32),
        )


_SPARE = weakref.WeakKeyDictionary[RankedEnsemble, list[Pruning]]()
"""Fresh memory is slow to touch, so each block's is passed on to the next."""


class Pruner:
    """Makes queries about one box at a time. Not to be shared between threads."""

    def __init__(self, ensemble: RankedEnsemble, holes: Holes) -> None:
        self.ensemble, self.holes = ensemble, holes
        self.margins = margins = IntegerMargins.of(ensemble)
        spare = _SPARE.setdefault(ensemble, [])
        try:
            self.pruning = spare.pop()
        except IndexError:
            self.pruning = Pruning.allocate(ensemble.packed)
        weakref.finalize(self, spare.append, self.pruning).atexit = False
        self.pruning.keeps_shape[:] = False  # its last user may have been interrupted
        self._box: Box | None = None
        self._n_splits = 0
        self._terms = cache(lambda *margin: (int(margins.constant(*margin)), int(margins.doubt(*margin[:2]))))

    def forget(self) -> None:
        """Call after using `pruning` for another box."""
        self._box = None

    def open_splits(self, box: Box) -> Array:
        """Prunes the trees to the box, unless it was the last one."""
        if box is not self._box:
            prune_to_box(self.ensemble.packed, box.lower, box.upper, self.pruning)
            self._box = box
        return self.pruning.open_splits[: self.pruning.trees["end"][-1]]

    def query(self, box: Box, margin: Margin, *also: Margin, align: bool = True) -> TreeQuery:
        """Can the margins reach zero in the box? Without `align`, the query's margins also bound them.

        Several margins get the same trees, so that a backend can see that they share their leaves.
        """
        packed, pruning, parts = self.ensemble.packed, self.pruning, []
        self.open_splits(box)
        if also:
            sums = [output for part in (margin, *also) for output in part[:2] if output != NO_OUTPUT]
            pruning.keeps_shape[self.ensemble.trees_of(sums)] = True
        for plus, minus, lead in (margin, *also):
            constant, doubt = self._terms(plus, minus, lead)
            n_splits, n_roots, constant, _ = score_leaves(
                packed, self.margins.scaling, int(plus), int(minus), constant, align, pruning
            )
            splits, roots = pruning.splits[:n_splits].copy(), pruning.roots[:n_roots].copy()
            self._n_splits = n_splits
            parts.append(TreeQuery(splits, roots, constant, *box, doubt=doubt))
        if also:
            pruning.keeps_shape[:], parts[0] = False, replace(parts[0], also=tuple(parts[1:]))
        return self.without_holes(parts[0], box)

    def nodes_of(self, query: TreeQuery) -> Ints:
        """For the last query, of one margin: the model's node for each split, if it has one."""
        nodes = np.full(len(query.splits), NO_NODE, dtype=np.int32)
        nodes[: self._n_splits] = self.pruning.node_of[: self._n_splits]
        return nodes

    def halves(self, box: Box, point: Ints, anchor: Ints) -> list[Box]:
        """At the median cut of the column with the most open splits. The point's half comes last."""
        is_hole = self.holes.is_hole
        splits = self.open_splits(box)
        if not len(splits):
            return []
        column = int(np.bincount(splits["column"]).argmax())
        cuts = np.sort(splits["cut"][splits["column"] == column])
        cells, halves = np.arange(box.lower[column], box.upper[column] + 1), []
        cells = cells[~is_hole[cells] | (cells == anchor[column])]
        for side in (cells <= cuts[len(cuts) // 2], cells > cuts[len(cuts) // 2]):
            if side.any():
                lower, upper = box.lower.copy(), box.upper.copy()
                lower[column], upper[column] = cells[side][[0, -1]]
                halves.append(Box(lower, upper, np.clip(anchor, lower, upper)))
        return sorted(
            halves, key=lambda half: bool(half.lower[column] <= point[column] <= half.upper[column])
        )

    def without_holes(self, query: TreeQuery, box: Box) -> TreeQuery:
        for column in self.holes.columns:
            cells = np.arange(box.lower[column], box.upper[column] + 1)
            query = query.forbidding(column, self.holes.is_hole[cells] & (cells != box.anchor[column]))
        return query


class TreeBatch(NamedTuple):
    """For each of `rows`: is there a point in its box at which any of its margins reaches zero?"""

    pruner: Pruner
    boxes: Box
    margins: Margin
    """Arrays of rows x cases."""
    rows: Ints

    def queries(self, row: int) -> list[TreeQuery]:
        box = self.boxes.row(row)
        return [
            self.pruner.query(box, Margin(*case))
            for case in zip(*(a[row] for a in self.margins), strict=True)
        ]


@entry_point
def prune_to_box(packed: PackedNodes, lower: Ints, upper: Ints, pruning: Pruning) -> int:
    """Copy the splits that the box reaches and leaves open, children before parents. Returns the work."""
    nodes, stack, shares_nodes = packed.nodes, pruning.stack, packed.shares_nodes[0]
    count = whole(0)
    for tree in range(len(packed.roots)):
        first, depth = count, 0
        index = packed.roots[tree]
        while True:
            index = _skip_decided(packed, index, lower, upper)
            if nodes[index].column == LEAF:
                copy = ~np.int64(nodes[index].left)
            elif shares_nodes and _is_copied(pruning, index, count):
                copy = np.int64(pruning.copy_of[index])
            else:
                stack[unsigned(depth), 0], stack[unsigned(depth), 1] = index, _WAITING
                depth += 1
                index = nodes[index].left
                continue
            while depth > 0 and stack[depth - 1, 1] != _WAITING:
                depth -= 1
                index = np.uint32(stack[depth, 0])
                split = pruning.open_splits[unsigned(count)]
                split.column, split.cut = nodes[index].column, nodes[index].cut
                split.child[0], split.child[1] = stack[depth, 1], copy
                pruning.source[unsigned(count)] = index
                if shares_nodes:
                    pruning.copy_of[index] = count
                copy = np.int64(count)
                count += 1
            if depth == 0:
                break
            stack[unsigned(depth - 1), 1] = copy
            index = nodes[unsigned(stack[unsigned(depth - 1), 0])].right
        span = pruning.trees[tree]
        span.first, span.end, span.root = first, count, copy
    return 4 * count + 8 * len(packed.roots)


@kernel
def _skip_decided(packed: PackedNodes, index: int, lower: Ints, upper: Ints) -> int:
    while packed.nodes[index].column != LEAF:
        node = packed.nodes[index]
        low, high = lower[unsigned(node.column)], upper[unsigned(node.column)]
        if np.uint32(node.cut - low) < np.uint32(high - low):
            break
        goes_left = packed.missing_left[index] if low == MISSING else high <= node.cut
        index = node.left if goes_left else node.right
    return index


@kernel
def _is_copied(pruning: Pruning, index: int, count: int) -> bool:
    # Stale entries of `copy_of` fail this test, so it never has to be cleared.
    return pruning.copy_of[index] < count and pruning.source[pruning.copy_of[index]] == index  # type: ignore[no-any-return]


@entry_point
def score_leaves(
    packed: PackedNodes,
    scaling: Scaling,
    plus: int,
    minus: int,
    constant: int,
    align: bool | np.bool_,
    pruning: Pruning,
) -> tuple[int, int, int, int]:
    """Write the query for `sum[plus] - sum[minus]`, merging equal leaves and folding one-leaf trees.

    Returns the numbers of splits and roots, the new constant, and the bound from each tree's best leaf.
    """
    splits, edges, width = pruning.splits, pruning.edges, packed.values.shape[1]
    placeholder = splits[END]
    placeholder.column = placeholder.cut = placeholder.child[0] = placeholder.child[1] = 0
    placeholder.gain[0] = placeholder.gain[1] = 0
    n_splits, n_roots, best_total, differences = 1, 0, 0, 0
    for tree in range(len(packed.roots)):
        up, down = plus - packed.outputs[tree], minus - packed.outputs[tree]
        keeps_shape = pruning.keeps_shape[tree]
        if not (0 <= up < width or 0 <= down < width or keeps_shape):
            continue
        span = pruning.trees[tree]
        for index in range(unsigned(span.first), unsigned(span.end)):
            source, edge = pruning.open_splits[index], edges[index]
            left, left_gain, left_best = _edge(packed.values, scaling, up, down, edges, source.child[0])
            right, right_gain, right_best = _edge(packed.values, scaling, up, down, edges, source.child[1])
            edge.best = max(left_best, right_best)
            differences |= left_best - right_best
            if left == right and left_gain == right_gain and not keeps_shape:
                edge.child, edge.gain = left, left_gain
                continue
            split = splits[unsigned(n_splits)]
            split.column, split.cut, pruning.node_of[unsigned(n_splits)] = (
                source.column,
                source.cut,
                pruning.source[index],
            )
            split.child[0], split.child[1], split.gain[0], split.gain[1] = left, right, left_gain, right_gain
            edge.child, edge.gain = n_splits, 0
            n_splits += 1
        root, gain, best = _edge(packed.values, scaling, up, down, edges, span.root)
        constant += gain
        if root != END:
            pruning.roots[n_roots] = root
            n_roots += 1
            best_total += best
    # Margins differ by multiples of this, as whole votes do. Putting zero among them spares the
    # bounds from having to tell a tie from a win by one unit.
    step = differences & -differences
    if align and step:
        constant -= (constant + best_total) & (step - 1)
    return n_splits, n_roots, constant, constant + best_total


@kernel
def _edge(
    values: Floats, scaling: Scaling, up: int, down: int, edges: Array, child: int
) -> tuple[int, int, int]:
    """The query's child and gain for an open split's child, and the best gain that way."""
    if child >= 0:
        edge = edges[child]
        return edge.child, edge.gain, edge.best
    leaf, gain = np.uint32(~child), 0
    if 0 <= up < values.shape[1]:
        gain += _rounded_up(values[leaf, up], scaling)
    if 0 <= down < values.shape[1]:
        gain += _rounded_up(-values[leaf, down], scaling)
    return np.uint32(END), gain, gain  # type: ignore[return-value]


@kernel
def _rounded_up(value: float, scaling: Scaling) -> int:
    ceiling = np.ceil(value * scaling.scale)
    return np.int64(ceiling) + (ceiling != value * scaling.scale) * scaling.leaf_allowance  # type: ignore[no-any-return]
