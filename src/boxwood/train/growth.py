"""Grows one tree, depth first, on histograms of the boxes' ends."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.compiled import entry_point, kernel, whole
from boxwood.compiled.workspace import Workspace
from boxwood.model.trees import LEAF
from boxwood.train.bins import LOWER, UPPER, Sample
from boxwood.train.impurity import worst_gain
from boxwood.train.tree import NODE, Tree, reaches

_ROW = np.dtype([("weight", np.float64), ("row", np.int32), ("label", np.int32)])
_SPAN = np.dtype([("start", np.int64), ("stop", np.int64), ("depth", np.int64), ("next", np.int64)])
_MULTIPLIER, _MODULUS = 48271, 2**31 - 1  # the MINSTD generator
_ROUNDING = 1e-14
"""A gain below this share of a node's weight is none."""


class Limits(NamedTuple):
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int


@dataclass(frozen=True, eq=False)
class _Growth(Workspace):
    cuts: Floats
    ends: Ints
    columns: Ints
    """The splittable ones, shuffled as they are drawn."""
    rows: Array
    """Each node's are together."""
    nodes: Array
    spans: Array
    """A node's part of `rows`, and the node to split after it."""
    values: Floats
    counts: Ints
    """Bins x (`LOWER`, `UPPER`): the boxes that end there. All zero between searches, as `weights` is."""
    weights: Floats
    """The same by class."""
    total: Floats
    least: Floats
    most: Floats
    left: Floats
    """These four are as `worst_gain` takes them."""
    sent_left: Ints
    """By class: whether the worst case at the best split sends left the rows that can go either way."""


def grow(sample: Sample, weights: Floats, limits: Limits, random: np.random.Generator) -> Tree:
    chosen, n_classes, n_bins = np.flatnonzero(weights), sample.n_classes, sample.cuts.shape[1] + 1
    rows = np.empty(len(chosen), _ROW)
    rows["row"], rows["label"], rows["weight"] = chosen, sample.labels[chosen], weights[chosen]
    room = 2 * max(1, min(len(rows) // limits.min_samples_leaf, 1 << min(limits.max_depth, 31)))
    total, least, most, left = np.empty((4, n_classes))
    growth = _Growth(
        cuts=sample.cuts,
        ends=sample.ends,
        columns=sample.splittable.copy(),
        rows=rows,
        nodes=np.zeros(room, NODE),
        spans=np.empty(room, _SPAN),
        values=np.empty((room, n_classes)),
        counts=np.zeros((n_bins, 2), np.int64),
        weights=np.zeros((n_bins, 2, n_classes)),
        total=total,
        least=least,
        most=most,
        left=left,
        sent_left=np.empty(n_classes, np.bool_),
    )
    size = _grow(growth, *limits, int(random.integers(1, _MODULUS)))
    return Tree(growth.nodes[:size].copy(), growth.values[:size].copy())


@entry_point
def _grow(g: _Growth, max_depth: int, min_split: int, min_leaf: int, max_features: int, seed: int) -> int:
    """Returns the number of nodes."""
    _open(g, 0, 0, len(g.rows), 0, -1)
    at, size = 0, 1
    while at >= 0:
        node, span = g.nodes[at], g.spans[at]
        may_split = span.depth < max_depth and span.stop - span.start >= max(min_split, 2 * min_leaf)
        if _weigh(g, at) and may_split:
            for drawn in range(len(g.columns)):
                if drawn >= max_features and node.column != LEAF:
                    break
                seed = seed * _MULTIPLIER % _MODULUS
                other = drawn + seed % (len(g.columns) - drawn)
                g.columns[drawn], g.columns[other] = g.columns[other], g.columns[drawn]
                _search(g, at, g.columns[drawn], min_leaf)
        if node.column == LEAF:
            at, node.gain = span.next, 0.0
        else:
            middle, node.left = _partition(g, at), size
            _open(g, size, span.start, middle, span.depth + 1, size + 1)
            _open(g, size + 1, middle, span.stop, span.depth + 1, span.next)
            at, size = size, size + 2
    return size


@kernel
def _open(g: _Growth, at: int, start: int, stop: int, depth: int, following: int) -> None:
    span = g.spans[at]
    span.start, span.stop, span.depth, span.next = start, stop, depth, following
    g.nodes[at].column = LEAF


@kernel
def _weigh(g: _Growth, at: int) -> bool:
    """Set `total`, the node's probabilities and the gain to beat. Returns whether it has several classes."""
    for k in range(len(g.total)):
        g.total[k] = 0.0
    for index in range(g.spans[at].start, g.spans[at].stop):
        g.total[g.rows[index].label] += g.rows[index].weight
    weight, n_present = 0.0, 0
    for k in range(len(g.total)):
        weight += g.total[k]
        n_present += 1 if g.total[k] > 0 else 0
    for k in range(len(g.total)):
        g.values[at, k] = g.total[k] / weight
    g.nodes[at].gain = _ROUNDING * weight
    return n_present > 1


@kernel
def _search(g: _Growth, at: int, column: int, min_leaf: int) -> None:
    """Give the node this column's best split, if that beats the one it has."""
    gap = g.cuts.shape[1]
    first, last = gap, 0
    for index in range(g.spans[at].start, g.spans[at].stop):
        row, label, weight = g.rows[index].row, g.rows[index].label, g.rows[index].weight
        lower, upper = whole(g.ends[column, row, LOWER]), whole(g.ends[column, row, UPPER])
        g.counts[lower, LOWER] += 1
        g.counts[upper, UPPER] += 1
        g.weights[lower, LOWER, label] += weight
        g.weights[upper, UPPER, label] += weight
        first, last = min(first, lower), max(last, upper)
    _scan(g, at, column, first, last, min_leaf, False)
    if last == gap:
        _scan(g, at, column, first, last - 1, min_leaf, True)
    for place in range(first, last + 1):
        if g.counts[place, LOWER] or g.counts[place, UPPER]:
            g.counts[place, LOWER] = g.counts[place, UPPER] = 0
            for k in range(len(g.total)):
                g.weights[place, LOWER, k] = g.weights[place, UPPER, k] = 0.0


@kernel
def _scan(g: _Growth, at: int, column: int, first: int, last: int, min_leaf: int, gaps_left: bool) -> None:
    """Try the stretches from a box's upper end to a lower end that comes next."""
    node, gap, n_rows = g.nodes[at], g.cuts.shape[1], g.spans[at].stop - g.spans[at].start
    n_ended = n_begun = g.counts[gap, LOWER] if gaps_left else 0
    for k in range(len(g.total)):
        g.least[k] = g.most[k] = g.weights[gap, LOWER, k] if gaps_left else 0.0
    since = -1
    for place in range(first, last + 1):
        if g.counts[place, LOWER]:
            if since >= 0 and min(n_ended, n_rows - n_begun) >= min_leaf:
                gain = worst_gain(g.total, g.least, g.most, g.left, node.gain)
                if gain > node.gain:
                    node.gain, node.column = gain, column
                    _place(g, at, since, place - 1)
                    # Gaps that training never met go with most of the rows.
                    node.missing_left = gaps_left if g.counts[gap, LOWER] else n_ended > n_rows - n_begun
            since, n_begun = -1, n_begun + g.counts[place, LOWER]
            for k in range(len(g.total)):
                g.most[k] += g.weights[place, LOWER, k]
        if g.counts[place, UPPER]:
            since, n_ended = place, n_ended + g.counts[place, UPPER]
            for k in range(len(g.total)):
                g.least[k] += g.weights[place, UPPER, k]


@kernel
def _place(g: _Growth, at: int, first: int, last: int) -> None:
    """All these cuts part the node's boxes alike. The middle leaves the most room for other rows."""
    node = g.nodes[at]
    middle, node.bin = g.cuts[node.column, first] / 2 + g.cuts[node.column, last] / 2, first
    while node.bin < last and g.cuts[node.column, node.bin + 1] <= middle:
        node.bin += 1
    node.threshold = g.cuts[node.column, node.bin]
    for k in range(len(g.total)):
        g.sent_left[k] = g.left[k] - g.least[k] > g.most[k] - g.left[k]


@kernel
def _partition(g: _Growth, at: int) -> int:
    """Put first the rows that go left in the worst case. Returns where the others start."""
    node, middle = g.nodes[at], g.spans[at].start
    for index in range(g.spans[at].start, g.spans[at].stop):
        row, other = g.rows[index], g.rows[middle]
        side = 0 if g.sent_left[row.label] else 1
        if reaches(node, side, g.ends, row.row, g.cuts.shape[1]) == (side == 0):
            row.row, other.row = other.row, row.row
            row.label, other.label = other.label, row.label
            row.weight, other.weight = other.weight, row.weight
            middle += 1
    return whole(middle)
