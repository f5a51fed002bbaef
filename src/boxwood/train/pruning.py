"""Reduced-error pruning, with each row in the worst leaf that its box reaches.

Growth sends a row down one side of each split, so it overlooks the harm that the other side can do. Here a
subtree stays only if its worst-case Brier loss is below that of its root alone. Rows that a bootstrap left
out count too.
"""

from dataclasses import dataclass

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.compiled import entry_point, kernel
from boxwood.compiled.workspace import Workspace
from boxwood.model.trees import LEAF
from boxwood.train.bins import Sample
from boxwood.train.tree import Tree, reaches

_VISIT = np.dtype([("loss", np.float64), ("row", np.int64), ("above", np.int64)])
_FRAME = np.dtype([("node", np.int64), ("start", np.int64), ("stop", np.int64), ("side", np.int64)])


@dataclass(frozen=True, eq=False)
class _Pruning(Workspace):
    nodes: Array
    losses: Floats
    """Nodes x classes: what a row of that class loses there."""
    ends: Ints
    labels: Ints
    weights: Floats
    path: Array
    """From the root down: a node, its part of `visits`, and its next child."""
    visits: Array
    """A row at a node on the path, its worst loss below so far, and its visit to the parent."""


def prune(tree: Tree, sample: Sample) -> Tree:
    nodes, room = tree.nodes.copy(), 32 * len(sample.labels)  # only what is used takes memory
    losses = 1 - 2 * tree.values + np.square(tree.values).sum(axis=1, keepdims=True)
    arrays = (nodes, losses, sample.ends, sample.labels, sample.weights, np.empty(len(nodes), _FRAME))
    while not _prune(_Pruning(*arrays, np.empty(room, _VISIT)), sample.cuts.shape[1]):
        room *= 4
    is_kept = np.arange(len(nodes)) == 0
    _mark_reachable(nodes, is_kept)
    nodes["left"] = np.where(nodes["column"] == LEAF, 0, is_kept.cumsum()[nodes["left"]] - 1)
    return Tree(nodes[is_kept], tree.values[is_kept])


@entry_point
def _prune(p: _Pruning, gap: int) -> bool:
    """Returns False if `visits` is too short."""
    for row in range(len(p.labels)):
        p.visits[row].row, p.visits[row].loss = row, 0.0
    root, depth = p.path[0], 0
    root.node, root.start, root.stop, root.side = 0, 0, len(p.labels), 0
    while depth >= 0:
        frame = p.path[depth]
        node = p.nodes[frame.node]
        if node.column == LEAF or frame.side == 2:
            _close(p, depth)
            depth -= 1
            continue
        if 2 * frame.stop - frame.start > len(p.visits):
            return False
        stop = frame.stop
        for index in range(frame.start, frame.stop):
            visit = p.visits[stop]
            visit.row, visit.above, visit.loss = p.visits[index].row, index, 0.0
            stop += 1 if reaches(node, frame.side, p.ends, visit.row, gap) else 0
        depth += 1
        child = p.path[depth]
        child.node, child.start, child.stop, child.side = node.left + frame.side, frame.stop, stop, 0
        frame.side += 1
    return True


@kernel
def _close(p: _Pruning, depth: int) -> None:
    """Keep or cut a node whose children are done, and hand its rows' losses up."""
    frame, saved = p.path[depth], 0.0
    node = p.nodes[frame.node]
    for index in range(frame.start, frame.stop if node.column != LEAF else 0):
        visit = p.visits[index]
        saved += p.weights[visit.row] * (p.losses[frame.node, p.labels[visit.row]] - visit.loss)
    if saved <= 0:
        node.column, node.gain = LEAF, 0.0
    for index in range(frame.start, frame.stop if depth else 0):
        visit = p.visits[index]
        loss = p.losses[frame.node, p.labels[visit.row]] if node.column == LEAF else visit.loss
        p.visits[visit.above].loss = max(p.visits[visit.above].loss, loss)


@entry_point
def _mark_reachable(nodes: Array, is_kept: Array) -> None:
    for at in range(len(nodes)):
        if is_kept[at] and nodes[at].column != LEAF:
            is_kept[nodes[at].left] = is_kept[nodes[at].left + 1] = True
