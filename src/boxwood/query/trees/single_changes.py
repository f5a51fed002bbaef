"""What moving any one column of a point to an end of its range does to the sums, for all columns at once."""

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.compiled import entry_point, kernel
from boxwood.model.ensemble import PackedNodes, RankedEnsemble
from boxwood.model.trees import LEAF
from boxwood.query.trees.cells import child_at


def single_changes(ensemble: RankedEnsemble, point: Ints, ends: Ints) -> Floats:
    """`ends` is two cells a column. The result is 2 x columns x outputs, and right but for rounding."""
    changes = np.zeros((*ends.shape, len(ensemble.scoring.base)))
    _add_changes(ensemble.packed, point.copy(), ends, np.full(ends.shape, -1), changes)
    return changes


@entry_point
def _add_changes(packed: PackedNodes, point: Ints, ends: Ints, last_tree: Ints, changes: Floats) -> None:
    for tree in range(len(packed.roots)):
        index = packed.roots[tree]
        leaf = _leaf_below(packed, index, point)
        while packed.nodes[index].column != LEAF:
            column, cell = packed.nodes[index].column, point[packed.nodes[index].column]
            taken = child_at(packed, index, cell)
            for end in range(2):
                # Only the first split at which this end leaves the path counts.
                if last_tree[end, column] != tree and child_at(packed, index, ends[end, column]) != taken:
                    point[column], last_tree[end, column] = ends[end, column], tree
                    other = _leaf_below(packed, index, point)
                    point[column] = cell
                    for slot in range(packed.values.shape[1]):
                        change = packed.values[other, slot] - packed.values[leaf, slot]
                        changes[end, column, packed.outputs[tree] + slot] += change
            index = taken


@kernel
def _leaf_below(packed: PackedNodes, index: int, point: Ints) -> int:
    while packed.nodes[index].column != LEAF:
        index = child_at(packed, index, point[packed.nodes[index].column])
    return packed.nodes[index].left  # type: ignore[no-any-return]
