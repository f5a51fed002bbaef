"""Trees as flat arrays with one kind of split: a row goes left if `row[column] <= threshold`.

Importers lower every library's habits to that test on float64 values. A split that sends several
intervals each way (a category set, zero read as missing) becomes a few such tests that point at
the same two children. So a node may have several parents, but there is never a cycle.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.errors import ModelError
from boxwood.model.floats import FLOAT32_MAX

LEAF = -1
MAX_NODES = 30_000_000
MAX_TREES = 500_000


@dataclass(frozen=True)
class SourceTree:
    """One tree, one entry a node, rooted at node 0. Nodes that the root cannot reach are ignored."""

    column: Ints
    """`LEAF` at a leaf."""
    threshold: Floats
    left: Ints
    right: Ints
    missing_left: Bools
    value: Floats
    """Nodes x width; read at leaves only."""
    output: int = 0
    """The leaves add to the sums `output .. output + width - 1`."""
    routes: Sequence[tuple[Any, "Route | Subtree"]] = ()
    """Splits that follow a route instead of their threshold."""

    @classmethod
    def constant(cls, value: Floats, output: int = 0) -> Self:
        """A single leaf."""
        leaf = np.array([LEAF])
        return cls(leaf, np.zeros(1), leaf, leaf, np.zeros(1, dtype=bool), value[None], output)


OLD_LEFT, OLD_RIGHT = -1, -2


class SplitTest(NamedTuple):
    """One of a list that replaces a split. Its children are earlier in the list, or the split's own."""

    column: int
    threshold: float
    left: int
    right: int
    missing_left: bool


def add_search(
    tests: list[SplitTest], column: int, cuts: Sequence[float], targets: Sequence[int], gap: int
) -> int:
    """Add tests that lead each interval to its target, and return the top one. `gap` is an interval."""
    if not cuts:
        return targets[0]
    half = (len(cuts) - 1) // 2
    left = add_search(tests, column, cuts[:half], targets[: half + 1], gap)
    right = add_search(tests, column, cuts[half + 1 :], targets[half + 1 :], gap - half - 1)
    tests.append(SplitTest(column, cuts[half], left, right, gap <= half))
    return len(tests) - 1


@dataclass(frozen=True)
class Route:
    """Where a split sends each interval of a column. `goes_left` is one longer than `cuts`."""

    column: int
    cuts: Floats
    goes_left: Bools
    missing_left: bool = False

    @classmethod
    def of_codes(cls, column: int, goes_left: Bools) -> Self:
        """A categorical split, given the side of each code (see `columns`)."""
        return cls(column, np.arange(len(goes_left) - 1) + 0.5, goes_left, bool(goes_left[0]))

    @property
    def key(self) -> Hashable:
        return self.column, self.cuts.tobytes(), self.goes_left.tobytes(), self.missing_left

    @property
    def tests(self) -> list[SplitTest]:
        """A balanced search for the interval."""
        turns = np.flatnonzero(self.goes_left[1:] != self.goes_left[:-1])
        cuts = [float(cut) for cut in self.cuts[turns]]
        sides = [bool(side) for side in self.goes_left[[0, *(turns + 1)]]]
        if not cuts:  # only a gap can go the other way
            cuts, sides = [np.inf], [sides[0], self.missing_left]
        targets = [OLD_LEFT if side else OLD_RIGHT for side in sides]
        tests: list[SplitTest] = []
        add_search(tests, self.column, cuts, targets, sides.index(self.missing_left))
        return tests


@dataclass(frozen=True, eq=False)
class Subtree:
    """A split that depends on several columns."""

    tests: list[SplitTest]

    @property
    def key(self) -> Hashable:
        return self


@dataclass(frozen=True)
class FlatEnsemble:
    """All of a model's trees, end to end, in the order in which the library adds them."""

    column: Ints
    threshold: Floats
    left: Ints
    """At a leaf, its row in `values`."""
    right: Ints
    missing_left: Bools
    values: Floats
    roots: Ints
    outputs: Ints
    first_leaf: Ints
    """Each tree's first row in `values`."""

    @classmethod
    def join(cls, trees: Sequence[SourceTree], n_columns: int) -> Self:
        """Check the trees and concatenate them. Node `i` of tree `t` becomes `roots[t] + i`."""
        if not 0 < len(trees) <= MAX_TREES:
            raise ModelError(f"the model has {len(trees):,} trees; it must have from 1 to {MAX_TREES:,}")
        for index, tree in enumerate(trees):
            parts = (tree.column, tree.threshold, tree.left, tree.right, tree.missing_left, tree.value)
            if len({len(part) for part in parts}) != 1 or not len(tree.column):
                raise ModelError(f"tree {index} is damaged: its arrays are empty or differ in length")
        sizes = np.array([len(tree.column) for tree in trees])
        if sizes.sum() > MAX_NODES:
            raise ModelError(f"the model has {sizes.sum():,} nodes; the limit is {MAX_NODES:,}")
        roots = np.cumsum(sizes) - sizes
        owner = np.repeat(np.arange(len(trees)), sizes)
        column, threshold, left, right, missing_left, value = (
            np.concatenate([getattr(tree, field) for tree in trees])
            for field in ("column", "threshold", "left", "right", "missing_left", "value")
        )

        def refuse(faulty: Bools, fault: str) -> None:
            if faulty.any():
                node = int(faulty.argmax())
                raise ModelError(f"tree {owner[node]} is damaged: node {node - roots[owner[node]]} {fault}")

        inside = (np.minimum(left, right) >= 0) & (np.maximum(left, right) < sizes[owner])
        left, right = left + roots[owner], right + roots[owner]
        live, looping = _explore(np.flatnonzero((column != LEAF) & inside), left, right, roots)
        split, leaf = live & (column != LEAF), live & (column == LEAF)
        refuse(split & ~inside, "has a child outside the tree")
        refuse(split & looping, "is its own descendant")
        refuse(split & ((column < 0) | (column >= n_columns)), "splits on a column that the model lacks")
        refuse(split & np.isnan(threshold), "has no threshold")
        refuse(leaf & ~np.isfinite(value).all(axis=1), "has a value that is not finite")
        refuse(leaf & (np.abs(value) > FLOAT32_MAX).any(axis=1), "has a value beyond float32's range")
        joined = cls(
            column=np.where(split, column, LEAF),
            threshold=np.where(split, threshold, 0.0),
            left=np.where(split, left, np.where(leaf, np.cumsum(leaf) - 1, 0)),
            right=np.where(split, right, 0),
            missing_left=missing_left.astype(bool),
            values=value[leaf].astype(np.float64),
            roots=roots,
            outputs=np.array([tree.output for tree in trees]),
            first_leaf=(np.cumsum(leaf) - leaf)[roots],
        )
        routed: dict[Hashable, tuple[list[int], Route | Subtree]] = {}
        for root, tree in zip(roots.tolist(), trees, strict=True):
            for node, route in tree.routes:
                if split[root + node]:
                    routed.setdefault(route.key, ([], route))[0].append(root + node)
        changes = [(np.array(nodes), route) for nodes, route in routed.values()]
        return joined.rerouted(changes) if changes else joined

    def goes_left(self, nodes: Ints, values: Floats) -> Bools:
        return np.where(np.isnan(values), self.missing_left[nodes], values <= self.threshold[nodes])

    def splits_in(self, trees: Bools) -> Bools:
        """The split nodes of the marked trees."""
        is_split = self.column != LEAF
        reached, _ = _explore(np.flatnonzero(is_split), self.left, self.right, self.roots[trees])
        return np.asarray(reached & is_split)

    def with_gap_at(self, below: float, top: float, nodes: Ints) -> Self:
        """Make these splits send the values above `below`, up to `top`, the way of a missing value."""
        threshold, missing_left = self.threshold[nodes], self.missing_left[nodes]
        is_changed = np.where(missing_left, threshold < top, threshold > below)
        affected = nodes[is_changed & (self.column[nodes] != LEAF)]

        def route(node: int) -> Route:
            cuts = np.unique([below, top, self.threshold[node]])
            tops = np.append(cuts, np.inf)
            is_gap, missing_left = (below < tops) & (tops <= top), bool(self.missing_left[node])
            goes_left = np.where(is_gap, missing_left, tops <= self.threshold[node])
            return Route(self.column[node], cuts, goes_left, missing_left)

        groups = groups_of(affected, self.column, self.threshold, self.missing_left)
        return self.rerouted((group, route(group[0])) for group in groups)

    def rerouted(self, changes: Iterable[tuple[Ints, Route | Subtree]]) -> Self:
        """Make each group of split nodes follow its route, to the children that they have now."""
        parts = {field: [getattr(self, field).copy()] for field in SplitTest._fields}
        n_nodes = len(self.column)
        for nodes, route in changes:
            tests = route.tests
            added = n_nodes + np.arange((len(tests) - 1) * len(nodes)).reshape(len(tests) - 1, len(nodes))
            if (n_nodes := n_nodes + added.size) > MAX_NODES:
                raise ModelError(f"the model's splits come to more than the limit of {MAX_NODES:,} nodes")
            places = np.vstack([added, nodes, self.right[nodes], self.left[nodes]])
            for field, values in zip(SplitTest._fields, map(np.array, zip(*tests, strict=True)), strict=True):
                each = places[values] if field in ("left", "right") else values[:, None].repeat(len(nodes), 1)
                parts[field][0][nodes] = each[-1]
                parts[field].append(each[:-1].ravel())
        return replace(self, **{field: np.concatenate(parts[field]) for field in SplitTest._fields})


def split_columns(is_leaf: Bools, features: Ints) -> Ints:
    """`SourceTree.column`, in which a damaged split cannot pass for a leaf."""
    return np.where(is_leaf, LEAF, np.where(features < 0, LEAF - 1, features.astype(np.int64)))


def groups_of(nodes: Ints, *keys: Array) -> list[Ints]:
    """The nodes, in groups that agree on every key."""
    nodes = nodes[np.lexsort([key[nodes] for key in keys])]
    differs = np.any([key[nodes[1:]] != key[nodes[:-1]] for key in keys], axis=0)
    return np.split(nodes, np.flatnonzero(differs) + 1) if len(nodes) else []


def _explore(splits: Ints, left: Ints, right: Ints, roots: Ints) -> tuple[Bools, Bools]:
    """Which nodes the roots reach, and which lie on a cycle."""
    source = len(left)
    parents = np.concatenate([splits, splits, np.full(len(roots), source)])
    children = np.concatenate([left[splits], right[splits], roots])
    graph = sparse.csr_array((np.ones(len(parents)), (parents, children)), shape=(source + 1,) * 2)
    live = np.zeros(source + 1, dtype=bool)
    live[csgraph.breadth_first_order(graph, source, return_predecessors=False)] = True
    _, component = csgraph.connected_components(graph, connection="strong")
    looping = (np.bincount(component)[component] > 1) | (graph.diagonal() > 0)
    return live[:-1], looping[:-1]
