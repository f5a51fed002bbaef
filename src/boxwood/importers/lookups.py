"""A table of values by interval of one column, as a tree."""

import numpy as np

from boxwood.arrays import Floats
from boxwood.model.trees import LEAF, SourceTree, SplitTest, add_search


def lookup_tree(column: int, cuts: Floats, values: Floats, has_gap: bool, output: int = 0) -> SourceTree:
    """`values` has a line up to each cut, one above them all, and a last one for a gap."""
    changes = np.flatnonzero((values[:-2] != values[1:-1]).any(axis=1))
    tops, leaves = cuts[changes].tolist(), values[[*changes, -2]]
    if has_gap:  # no number is above infinity, so the interval there is the gap's own
        tops, leaves = [*tops, np.inf], np.vstack([leaves, values[-1]])
    if not tops:
        return SourceTree.constant(leaves[0], output)
    tests = [SplitTest(LEAF, 0.0, 0, 0, False)] * len(leaves)
    add_search(tests, column, tops, range(len(leaves)), gap=len(tops))
    # The root was added last, and has to come first.
    columns, thresholds, left, right, missing_left = (
        np.array(part[::-1]) for part in zip(*tests, strict=True)
    )
    last, value = len(tests) - 1, np.pad(leaves[::-1], ((len(tops), 0), (0, 0)))
    return SourceTree(columns, thresholds, last - left, last - right, missing_left, value, output)
