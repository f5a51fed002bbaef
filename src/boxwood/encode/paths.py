"""What both encodings need of a query: its thresholds, the paths to its leaves, and the leaves' losses."""

from functools import cached_property

import numpy as np
from scipy import sparse

from boxwood.arrays import Bools, Floats, Ints
from boxwood.query.trees.query import END, TreeQuery

_LONGEST_PATH = 64


class Thresholds:
    """The query's distinct cuts, in order. Threshold `j` is *true* if `point[column[j]] <= cut[j]`."""

    def __init__(self, query: TreeQuery) -> None:
        self._query = query
        splits = np.concatenate([part.splits[1:] for part in query.parts])
        cut, first = np.unique(splits["cut"], return_index=True)
        self.cut = cut.astype(np.int64)
        self.column = splits["column"][first].astype(np.int64)
        self.implying = np.flatnonzero(self.column[:-1] == self.column[1:])
        """Each `j` here implies `j + 1`."""

    def __len__(self) -> int:
        return len(self.cut)

    def point(self, truth: Bools) -> Ints:
        """A point that gives the thresholds these values: the cheapest, or the nearest to the anchor."""
        query = self._query
        lower, upper = query.lower.copy(), query.upper.copy()
        np.minimum.at(upper, self.column[truth], self.cut[truth])
        np.maximum.at(lower, self.column[~truth], self.cut[~truth] + 1)
        return np.asarray(np.clip(query.anchor, lower, upper), dtype=np.int32)

    def costs(self) -> tuple[Floats, Floats]:
        """The cost of the interval just below each threshold, and of the one just above.

        Costs never fall away from the anchor, so an interval costs what its nearest cell does.
        """
        query, cost = self._query, self._query.cost
        assert cost is not None
        start, end = query.lower[self.column].astype(np.int64), query.upper[self.column].astype(np.int64)
        start[self.implying + 1] = self.cut[self.implying] + 1
        end[self.implying] = self.cut[self.implying + 1]
        anchor = query.anchor[self.column]
        return cost[np.clip(anchor, start, self.cut)], cost[np.clip(anchor, self.cut + 1, end)]

    def are_too_costly(self, conditions: sparse.csr_array) -> Bools:
        """For each line of literals: do they overspend the budget, with every other column at the anchor?"""
        query, (line, literal) = self._query, conditions.nonzero()
        if query.cost is None:
            return np.zeros(conditions.shape[0], dtype=bool)
        column, cut, is_right = self.column[literal // 2], self.cut[literal // 2], literal % 2
        cost = np.where((query.anchor[column] > cut) == is_right, 0.0, query.cost[cut + is_right])
        # A line's literals are in order, so those on one column lie together. The dearest counts.
        starts = np.flatnonzero(np.diff(line, prepend=-1) | np.diff(column, prepend=-1))
        spent = np.bincount(line[starts], np.maximum.reduceat(cost, starts), minlength=conditions.shape[0])
        return np.asarray(spent > query.budget * (1 + 1e-6))

    def moves_if_true(self) -> Bools:
        """Whether a threshold is false at the anchor."""
        return np.asarray(self.cut < self._query.anchor[self.column])


class Paths:
    """The trees, cut into *parts* that are plain trees of limited depth.

    A part starts at a root, at a split with several parents, or where a path has grown long. Its
    *ends* are the edges that lead to a leaf or into another part. Most trees are one part.
    """

    def __init__(self, query: TreeQuery, thresholds: Thresholds) -> None:
        self._query = query
        self._thresholds = thresholds
        self._threshold = np.searchsorted(thresholds.cut, query.splits["cut"])
        child = query.splits["child"].ravel().astype(np.int64)  # edge e is side e % 2 of split e // 2
        is_head = np.bincount(child, minlength=len(query.splits)) != 1
        is_head[END] = True
        depth = np.zeros(len(query.splits), dtype=np.int64)
        tree = np.zeros(len(query.splits), dtype=np.int64)
        tree[query.roots] = np.arange(len(query.roots))
        part = np.arange(len(query.splits))
        seen = np.zeros(len(query.splits), dtype=bool)
        level = query.roots.astype(np.int64)
        while len(level):
            edges = np.concatenate([2 * level, 2 * level + 1])
            level, first = np.unique(child[edges], return_index=True)
            fresh = (level != END) & ~seen[level]
            level, parent = level[fresh], edges[first[fresh]] // 2
            seen[level] = True
            is_head[level] |= depth[parent] + 1 == _LONGEST_PATH
            depth[level] = np.where(is_head[level], 0, depth[parent] + 1)
            tree[level], part[level] = tree[parent], np.where(is_head[level], level, part[parent])

        self._parent_edge = np.zeros(len(query.splits), dtype=np.int64)
        self._parent_edge[child] = np.arange(len(child))
        self._is_head = is_head
        self.heads = np.flatnonzero(is_head)[1:]
        self.is_root = np.isin(self.heads, query.roots)
        self.ends = np.flatnonzero(is_head[child])[2:]
        self.part = np.searchsorted(self.heads, part[self.ends // 2])
        self.tree = tree[self.ends // 2]
        self.is_leaf = child[self.ends] == END
        self.next_part = np.searchsorted(self.heads, child[self.ends])
        """Where each end that is not a leaf leads."""

    @cached_property
    def conditions(self) -> sparse.csr_array:
        """Ends x literals: what the path from the part's head needs. Literal `2j` is `j`; `2j + 1` is not."""
        ends, literals = [np.empty(0, dtype=np.int64)], [np.empty(0, dtype=np.int64)]
        end, edge = np.arange(len(self.ends)), self.ends
        while len(end):
            ends.append(end)
            literals.append(2 * self._threshold[edge // 2] + edge % 2)
            inner = ~self._is_head[edge // 2]
            end, edge = end[inner], self._parent_edge[edge[inner] // 2]
        entries = (np.concatenate(ends), np.concatenate(literals))
        shape = (len(self.ends), 2 * len(self._thresholds))
        return sparse.csr_array((np.ones(len(entries[0]), dtype=bool), entries), shape=shape)

    def losses(self, bits: int | None = None) -> tuple[Ints, int]:
        """How far each leaf falls short of its tree's best, and how much the trees may lose in all.

        With `bits`, both are rounded down until the losses have that many bits. That keeps every
        solution and may admit near misses. The loss of a leaf that no solution reaches, because it loses
        or costs too much by itself, becomes `allowed + 1`.
        """
        query = self._query
        best = query.best_gains()[query.roots]
        allowed = query.constant + int(best.sum())
        loss = np.where(self.is_leaf, best[self.tree] - query.splits["gain"].ravel()[self.ends], 0)
        if allowed < 0:
            return np.zeros_like(loss), -1
        possible = (loss <= allowed) & ~self._thresholds.are_too_costly(self.conditions)
        loss, allowed = _in_lowest_terms(np.where(possible, loss, 0), allowed)
        if bits is not None:
            shift = max(0, int(loss.max(initial=0)).bit_length() - bits)
            loss, allowed = _in_lowest_terms(loss >> shift, allowed >> shift)
        allowed = min(allowed, len(best) * int(loss.max(initial=0)))
        return np.where(possible, loss, allowed + 1), allowed


def _in_lowest_terms(loss: Ints, allowed: int) -> tuple[Ints, int]:
    step = int(np.gcd.reduce(loss)) or 1
    return loss // step, allowed // step
