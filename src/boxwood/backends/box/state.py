"""The box search's memory: arrays that Python owns, so that the search can stop and go on."""

from typing import NamedTuple

import numpy as np

from boxwood.arrays import Array, Floats, Ints, Record
from boxwood.compiled import inlined

# What the search and its steps return.
OPEN, FOUND, PROVED, OUT_OF_SPACE, GAVE_UP = range(5)

TUNE = np.zeros(20)
TUNE[:7] = 1.3, 4, 50, 8, 40, 0.5, 0.3
PRICED_SPLIT = np.dtype(
    [
        ("column", np.uint32),
        ("cut", np.uint32),
        ("child", np.uint32, 2),
        ("gain", np.int64, 2),
        ("price", np.int64, 2),
        ("best", np.int64),  # the best gain below, less the prices on the way
    ],
    align=True,
)
RANGE = np.dtype([("low", np.uint32), ("high", np.uint32)], align=True)
FRAME = np.dtype(
    [
        (field, np.int64)
        for field in (
            "first_split",
            "end_split",
            "first_root",
            "end_root",
            "constant",
            "rounds",  # of pricing, so far
            "first_gap",
            "gap",  # how far the latest bound is above zero
            "sides_left",  # to search, once the box is divided
            "column",
            "cut",
            "side",
        )
    ]
)
STATE = np.dtype(
    [(field, np.int64) for field in ("depth", "n_columns", "n_cells", "doubt", "work", "boxes", "has_costs")]
    + [("budget", np.float64), ("overspent", np.float64)]
)
OFFER = np.dtype([("column", np.uint32), ("cell", np.int32), ("gain", np.int64), ("share", np.float64)])
MOVING_PRICE = np.dtype([("split", np.uint32), ("taken", np.int32), ("direction", np.float32, 2)], align=True)


class Search(NamedTuple):
    """A stack of nested boxes, each with its own copy of the trees, and working space.

    Columns and cells are renumbered so that only those that the query splits on remain.
    """

    state: Array
    frames: Array
    splits: Array
    roots: Ints
    ranges: Array

    # One entry a column.
    query_column: Ints
    search_column: Ints
    point: Ints
    anchor: Ints
    limits: Array
    """The part of the query's box that is still of interest."""
    narrowed: Array
    # One entry a cell.
    query_cell: Ints
    search_cell: Ints
    steps: Ints
    credit: Floats
    cost: Floats
    offers: Array
    tune: Floats
    # One entry a split.
    moving: Array
    moving_slot: Ints
    slack: Ints
    copy: Ints
    stack: Ints

    @classmethod
    def allocate(cls, n_splits: int, n_trees: int, n_columns: int, n_cells: int, depth: int) -> "Search":
        """Room for `depth` nested boxes even if none is smaller than the first. Unused pages cost nothing."""
        frames = 8 * depth
        return cls(
            state=np.zeros(1, dtype=STATE),
            frames=np.empty(frames, dtype=FRAME),
            splits=np.empty(n_splits * depth, dtype=PRICED_SPLIT),
            roots=np.empty(n_trees * frames, dtype=np.uint32),
            ranges=np.empty(min(n_columns, n_splits) * frames, dtype=RANGE),
            query_column=np.empty(n_columns, dtype=np.uint32),
            search_column=np.empty(n_columns, dtype=np.uint32),
            point=np.empty(n_columns, dtype=np.int32),
            anchor=np.empty(n_columns, dtype=np.int32),
            limits=np.empty(n_columns, dtype=RANGE),
            narrowed=np.empty(n_columns, dtype=RANGE),
            query_cell=np.empty(n_cells + 1, dtype=np.int32),
            search_cell=np.zeros(n_cells + 1, dtype=np.uint32),
            steps=np.zeros(n_cells + 2, dtype=np.int64),
            credit=np.zeros(n_cells + 1),
            cost=np.zeros(n_cells + 1),
            offers=np.empty(n_cells + 1, dtype=OFFER),
            tune=TUNE,
            moving=np.empty(n_splits, dtype=MOVING_PRICE),
            moving_slot=np.empty(n_splits, dtype=np.uint32),
            slack=np.empty(n_splits, dtype=np.int64),
            copy=np.empty(n_splits, dtype=np.uint32),
            stack=np.empty((n_splits + 1, 3), dtype=np.uint32),
        )

    def grown(self, factor: int) -> "Search":
        """The same search, with a deeper stack."""
        stack = {}
        for name in ("frames", "splits", "roots", "ranges"):
            old = getattr(self, name)
            stack[name] = np.empty(factor * len(old), dtype=old.dtype)
            stack[name][: len(old)] = old
        return self._replace(**stack)


class Box(NamedTuple):
    """One frame's share of the stack."""

    frame: Record
    splits: Array
    roots: Ints
    ranges: Array


@inlined
def box_at(search: Search, depth: int) -> Box:
    frame, width = search.frames[depth], search.state[0].n_columns
    return Box(
        frame,
        search.splits[frame.first_split : frame.end_split],
        search.roots[frame.first_root : frame.end_root],
        search.ranges[depth * width : (depth + 1) * width],
    )


@inlined
def whole_box(search: Search) -> Box:
    """The query's own trees, in which no leaf has been forbidden, inside the limits."""
    frame = search.frames[0]
    splits, roots = search.splits[: frame.end_split], search.roots[: frame.end_root]
    return Box(frame, splits, roots, search.limits[: search.state[0].n_columns])
