"""A fitted tree, and the leaves that a row or a box reaches."""

from typing import NamedTuple

import numpy as np

from boxwood.arrays import Array, Floats, Ints, Record
from boxwood.compiled import entry_point, inlined
from boxwood.errors import ModelError
from boxwood.model.trees import LEAF
from boxwood.train.bins import LOWER, UPPER

NODE = np.dtype(
    [
        ("threshold", np.float64),  # a value goes left if it is at most this
        ("gain", np.float64),
        ("column", np.int32),  # or LEAF
        ("left", np.int32),  # after its parent, and just before the right child
        ("missing_left", np.int32),
        ("bin", np.int32),  # for training: the last that goes left
    ]
)


class Tree(NamedTuple):
    nodes: Array
    values: Floats
    """Nodes x classes: the probabilities."""

    def leaves(self, rows: Floats) -> Ints:
        """`rows` is a writable C array of float64."""
        nodes, leaves = np.require(self.nodes, requirements=["C", "A", "W"]), np.empty(len(rows), np.int64)
        if nodes.dtype != NODE or not _find_leaves(nodes, rows, leaves):
            raise ModelError("a tree is damaged; fit the model again")
        return leaves


@entry_point
def _find_leaves(nodes: Array, rows: Floats, leaves: Ints) -> bool:
    """The nodes may come from a file, so no index is trusted."""
    if len(nodes) == 0:
        return False
    for row in range(len(rows)):
        at = 0
        while nodes[at].column != LEAF:
            node = nodes[at]
            if not (0 <= node.column < rows.shape[1] and at < node.left < len(nodes) - 1):
                return False
            value = rows[row, node.column]
            goes_left = value <= node.threshold or (value != value and node.missing_left != 0)
            at = node.left + (0 if goes_left else 1)
        leaves[row] = at
    return True


@inlined
def reaches(node: Record, side: int, ends: Ints, row: int, gap: int) -> bool:
    """Whether a training row's box reaches the left (0) or the right (1) child. `gap` is the gaps' bin."""
    end = ends[node.column, row, UPPER if side else LOWER]
    goes_left = node.missing_left != 0 if end == gap else end <= node.bin
    return bool(goes_left == (side == 0))
