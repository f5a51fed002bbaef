"""A proof that a query has no solution: a branch and bound's boxes, depth first, and their multipliers."""

from typing import NamedTuple

import numpy as np

from boxwood.arrays import Array

BOUND, TIE, LEFT_FIRST, RIGHT_FIRST = range(4)
"""A box is ruled out by its bound, or has one leaf left in each tree, or is halved at a cut."""
NO_NODE = -1

STEP = np.dtype([("kind", np.uint8), ("n_multipliers", np.uint32), ("cut", np.int32)], align=True)
MULTIPLIER = np.dtype([("node", "<i4"), ("side", "u1"), ("is_own", "u1"), ("amount", "<i8")])
"""On one side of a model's node. Unless it `is_own`, all the tree's leaves on that side pay it.

A certificate stores these records as they are.
"""


class Proof(NamedTuple):
    steps: Array
    multipliers: Array
