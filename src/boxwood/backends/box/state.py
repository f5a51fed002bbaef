"""The box search's memory: arrays that Python owns, so that the search can stop and go on."""

from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Array, Floats, Ints, Record
from boxwood.compiled import inlined

OPEN, FOUND, PROVED, OUT_OF_SPACE, GAVE_UP = range(5)
"""What the search and its steps return."""
UNDIVIDED = -1
NO_RUNG = 0
"""A placeholder whose levels are zero."""

_INDEX, _WHOLE = np.uint32, np.int64


def _record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# Pairs are indexed by side: left, then right.
_SPLIT = _record(
    column=_INDEX,
    cut=_INDEX,
    child=(_INDEX, 2),
    gain=(_WHOLE, 2),
    rung=(_INDEX, 2),
    reached=(_INDEX, 2),  # the path's last rung before this one, on the same ladder and side
    best=_WHOLE,  # the best gain below, less the tolls on the way
)
_RUNG = _record(
    column=_INDEX,
    cut=_INDEX,
    ladder=_INDEX,  # its first rung
    end=_INDEX,  # of the ladder; kept in its first rung
    price=(_WHOLE, 2),
    level=(_WHOLE, 2),
    direction=(np.float32, 2),
)
_FRAME = _record(
    first_split=_WHOLE,
    end_split=_WHOLE,
    first_rung=_WHOLE,
    end_rung=_WHOLE,
    first_root=_WHOLE,
    end_root=_WHOLE,
    constant=_WHOLE,
    # The pricing so far. A gap is how far a bound is above zero.
    rounds=_WHOLE,
    first_gap=_WHOLE,
    best_gap=_WHOLE,
    gap=_WHOLE,
    stride=np.float64,
    is_stalled=np.bool_,
    # The division.
    sides_left=_WHOLE,
    column=_WHOLE,
    cut=_WHOLE,
    side=_WHOLE,
)
_STATE = _record(
    depth=_WHOLE,
    n_columns=_WHOLE,
    n_cells=_WHOLE,
    doubt=_WHOLE,
    work=_WHOLE,
    boxes=_WHOLE,
    has_costs=np.bool_,
    budget=np.float64,
    overspent=np.float64,
)
_RANGE = _record(low=_INDEX, high=_INDEX)
_FAMILY = _record(parent=_INDEX, side=_INDEX, tree=_INDEX)
_TREE = _record(count=_INDEX, last_rung=_INDEX, is_plain=np.bool_)
_OFFER = _record(column=_INDEX, cell=np.int32, gain=_WHOLE, share=np.float64)
_MOVING_LADDER = _record(first=_INDEX, end=_INDEX, taken=(_INDEX, 2))


class Search(NamedTuple):
    """A stack of nested boxes, each with its own copy of the trees, and working space.

    Columns and cells are renumbered so that only those that the query splits on remain.
    """

    state: Array
    frames: Array
    splits: Array
    rungs: Array
    roots: Ints
    ranges: Array
    # One entry a tree.
    trees: Array
    # One entry a column.
    query_column: Ints
    search_column: Ints
    point: Ints
    anchor: Ints
    limits: Array
    """The part of the query's box that is still of interest."""
    narrowed: Array
    # One entry a cell. `search_cell`, `steps` and `credit` are all zero between uses.
    query_cell: Ints
    search_cell: Ints
    steps: Ints
    credit: Floats
    cost: Floats
    offers: Array
    # One entry a split.
    family: Array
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
            state=np.zeros(1, _STATE),
            frames=np.empty(frames, _FRAME),
            splits=np.empty(n_splits * depth, _SPLIT),
            rungs=np.empty(n_splits * depth, _RUNG),
            roots=np.empty(n_trees * frames, _INDEX),
            ranges=np.empty(min(n_columns, n_splits) * frames, _RANGE),
            trees=np.empty(n_trees + 1, _TREE),
            query_column=np.empty(n_columns, _INDEX),
            search_column=np.empty(n_columns, _INDEX),
            point=np.empty(n_columns, np.int32),
            anchor=np.empty(n_columns, np.int32),
            limits=np.empty(n_columns, _RANGE),
            narrowed=np.empty(n_columns, _RANGE),
            query_cell=np.empty(n_cells + 1, np.int32),
            search_cell=np.zeros(n_cells + 1, _INDEX),
            steps=np.zeros(n_cells + 1, _WHOLE),
            credit=np.zeros((n_cells + 1, 2)),
            cost=np.empty(n_cells + 1),
            offers=np.empty(n_cells + 1, _OFFER),
            family=np.empty(n_splits, _FAMILY),
            moving=np.empty(n_splits, _MOVING_LADDER),
            moving_slot=np.empty(n_splits, _INDEX),
            slack=np.empty(n_splits, _WHOLE),
            copy=np.empty(n_splits, _INDEX),
            stack=np.empty((n_splits + 1, 3), _INDEX),
        )

    def grown(self, factor: int) -> "Search":
        """The same search, with a deeper stack."""
        stack = {}
        for name in ("frames", "splits", "rungs", "roots", "ranges"):
            old = getattr(self, name)
            stack[name] = np.empty(factor * len(old), dtype=old.dtype)
            stack[name][: len(old)] = old
        return self._replace(**stack)


class Box(NamedTuple):
    """One frame's share of the stack."""

    frame: Record
    splits: Array
    rungs: Array
    roots: Ints
    ranges: Array


@inlined
def box_at(search: Search, depth: int) -> Box:
    frame, width = search.frames[depth], search.state[0].n_columns
    return Box(
        frame,
        search.splits[frame.first_split : frame.end_split],
        search.rungs[frame.first_rung : frame.end_rung],
        search.roots[frame.first_root : frame.end_root],
        search.ranges[depth * width : (depth + 1) * width],
    )


@inlined
def whole_box(search: Search) -> Box:
    """The query's own trees, in which no leaf has been forbidden, inside the limits."""
    frame = search.frames[0]
    splits, rungs, roots = (
        search.splits[: frame.end_split],
        search.rungs[: frame.end_rung],
        search.roots[: frame.end_root],
    )
    return Box(frame, splits, rungs, roots, search.limits[: search.state[0].n_columns])
