"""Fits all of a forest's leaves together, for the worst case.

A row's margin over a rival class is at least the mean of its worst margins in each tree (Andriushchenko and
Hein, NeurIPS 2019). The cross-entropy of those bounds is convex in the leaves. It is lowered by projected
subgradient steps, so that each leaf stays a set of probabilities.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from boxwood.arrays import Array, Floats, Ints
from boxwood.compiled import entry_point, inlined
from boxwood.model.trees import LEAF
from boxwood.train.bins import Sample
from boxwood.train.tree import Tree, reaches

_SHARPNESS = 10.0
"""Logits for each unit of margin."""
_STEP_SIZE = 0.15


def refit_leaves(
    trees: list[Tree], sample: Sample, n_steps: int, after_step: Callable[[], None]
) -> list[Tree]:
    reached = [_leaves_reached(tree, sample) for tree in trees]
    values, labels = [tree.values for tree in trees], sample.labels
    weights = sample.weights[:, None] / sample.weights.mean()
    for _ in range(n_steps):
        margins = np.zeros((len(labels), sample.n_classes))
        for shares, (starts, leaves) in zip(values, reached, strict=True):
            _add_margins(shares, starts, leaves, labels, margins)
        pulls = weights * softmax(-_SHARPNESS / len(trees) * margins, axis=1)
        for index, (starts, leaves) in enumerate(reached):
            # A leaf's step is scaled by the pull on it, plus one row's so that a faint pull stays faint.
            descent, pull = np.zeros_like(values[index]), np.ones(len(values[index]))
            _add_descent(values[index], starts, leaves, labels, pulls, descent, pull)
            values[index] = _onto_simplex(values[index] + _STEP_SIZE * descent / pull[:, None])
        after_step()
    return [Tree(tree.nodes, shares) for tree, shares in zip(trees, values, strict=True)]


def _leaves_reached(tree: Tree, sample: Sample) -> tuple[Ints, Ints]:
    """Row `i` reaches `leaves[starts[i] : starts[i + 1]]`."""
    starts, stack = np.zeros(len(sample.labels) + 1, np.int64), np.empty(len(tree.nodes), np.int64)
    for _ in ("count", "fill"):
        leaves = np.empty(starts[-1], np.int32)
        _list_leaves(tree.nodes, sample.ends, sample.cuts.shape[1], stack, starts, leaves)
    return starts, leaves


def _onto_simplex(points: Floats) -> Floats:
    """The nearest probabilities to each line."""
    excess = np.sort(points, axis=1)[:, ::-1].cumsum(axis=1) - 1
    shift = (excess / np.arange(1, points.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.asarray(np.clip(points - shift, 0, 1))


@entry_point
def _list_leaves(nodes: Array, ends: Ints, gap: int, stack: Ints, starts: Ints, leaves: Ints) -> None:
    count = 0
    for row in range(ends.shape[1]):
        stack[0], height = 0, 1
        while height:
            height -= 1
            node = nodes[stack[height]]
            if node.column == LEAF:
                if count < len(leaves):
                    leaves[count] = stack[height]
                count += 1
                continue
            for side in range(2):
                if reaches(node, side, ends, row, gap):
                    stack[height] = node.left + side
                    height += 1
        starts[row + 1] = count


@entry_point
def _add_margins(values: Floats, starts: Ints, leaves: Ints, labels: Ints, margins: Floats) -> None:
    for row in range(len(labels)):
        for rival in range(values.shape[1]):
            if rival != labels[row]:
                leaf = _worst_leaf(values, leaves, starts[row], starts[row + 1], labels[row], rival)
                margins[row, rival] += values[leaf, labels[row]] - values[leaf, rival]


@entry_point
def _add_descent(
    values: Floats, starts: Ints, leaves: Ints, labels: Ints, pulls: Floats, descent: Floats, pull: Floats
) -> None:
    for row in range(len(labels)):
        for rival in range(values.shape[1]):
            if rival != labels[row]:
                leaf = _worst_leaf(values, leaves, starts[row], starts[row + 1], labels[row], rival)
                descent[leaf, labels[row]] += pulls[row, rival]
                descent[leaf, rival] -= pulls[row, rival]
                pull[leaf] += pulls[row, rival]


@inlined
def _worst_leaf(values: Floats, leaves: Ints, start: int, stop: int, label: int, rival: int) -> int:
    worst, lowest = 0, np.inf
    for index in range(start, stop):
        margin = values[leaves[index], label] - values[leaves[index], rival]
        if margin < lowest:
            worst, lowest = leaves[index], margin
    return worst
