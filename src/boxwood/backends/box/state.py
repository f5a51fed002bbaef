"""The box search's memory: arrays that Python owns, so that the search can stop and go on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints, Record
from boxwood.compiled import inlined, whole
from boxwood.compiled.workspace import Workspace
from boxwood.query.trees.proofs import MULTIPLIER, STEP, Proof

OPEN, FOUND, PROVED, OUT_OF_SPACE, GAVE_UP = range(5)
"""What the search and its steps return."""
ROOT = whole(0)
LEFT = whole(0)
RIGHT = whole(1)
"""Typed, because Numba compiles a callee again for each plain literal that it is given."""
UNBRANCHED = -1
NO_MARGIN = -(1 << 62)
FORBIDDEN_LEAF = 1
"""Its row in `leaf_gains`."""
NO_RUNG = 0
"""A placeholder whose levels are zero."""

HULL_PIECES = 128

_FRAMES, _NODES, _STACKED = 256, 32, 1 << 20
"""At first the stack has room for so many frames and full-sized nodes, within so many entries."""
_STEPS_AT_A_TIME, _MULTIPLIERS_AT_A_TIME = 1 << 17, 1 << 21
_INDEX, _WHOLE = np.uint32, np.int64


def _record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# Pairs are indexed by side: left, then right.
_SPLIT = _record(
    column=_INDEX,
    cut=_INDEX,
    child=(_INDEX, 2),
    gain=(_WHOLE, 2),
    leaf=(_INDEX, 2),  # with several margins, its row in `leaf_gains`; `gain` is then their weighted mean
    rung=(_INDEX, 2),
    reached=(_INDEX, 2),  # the path's last rung before this one, on the same ladder and side
    best=_WHOLE,  # the best gain below, less the penalties on the way
)
_RUNG = _record(
    column=_INDEX,
    cut=_INDEX,
    ladder=_INDEX,  # its first rung
    end=_INDEX,  # of the ladder; kept in its first rung
    multiplier=(_WHOLE, 2),
    level=(_WHOLE, 2),
    direction=(np.float32, 2),
)
_RUNG_OF_A_PROOF = _record(
    **{name: _RUNG[name] for name in _RUNG.names or ()}, node=np.int32, is_own=np.bool_
)
_FRAME = _record(
    first_split=_WHOLE,
    end_split=_WHOLE,
    first_rung=_WHOLE,
    end_rung=_WHOLE,
    first_root=_WHOLE,
    end_root=_WHOLE,
    constant=_WHOLE,
    # The subgradient steps so far. A gap is how far a bound is above zero.
    rounds=_WHOLE,
    first_gap=_WHOLE,
    best_gap=_WHOLE,
    gap=_WHOLE,
    step_size=np.float64,
    is_stalled=np.bool_,
    rate=np.float64,  # the multiplier of the budget, as it was then
    per_budget=np.float64,
    # The branch: its cut, the side to enter next, and how many sides are left.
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
    work_limit=_WHOLE,
    n_nodes=_WHOLE,
    climbs_until=_WHOLE,  # the work at which the latest long climb ends
    seed=_WHOLE,
    n_steps=_WHOLE,
    n_multipliers=_WHOLE,
    best_margin=_WHOLE,  # at `best_point`, with costs
    stale_rounds=_WHOLE,
    has_ladders=np.bool_,  # in every tree
    was_narrowed=np.bool_,  # since the last local search
    weight_scale=np.float64,
    lead=_WHOLE,  # that a committee's curves must reach
    budget=np.float64,
    overspent=np.float64,
)
_RANGE = _record(low=_INDEX, high=_INDEX)
_FAMILY = _record(parent=_INDEX, side=_INDEX, tree=_INDEX)
_TREE = _record(n_splits=_INDEX, next_rung=_INDEX, last_rung=_INDEX, is_plain=np.bool_)
_COPY = _record(
    split=_INDEX, leaf=_INDEX, gain=_WHOLE
)  # what a split became in the child: a split, or else a leaf
_SPARE = _record(above=np.float64, below=(np.float64, 2))  # of the budget, on the path to a split and past it
_OFFER = _record(column=_INDEX, cell=np.int32, gain=_WHOLE, share=np.float64)
_MEMBER = _record(
    first=_WHOLE,  # with `shift`, as in `Curves`
    shift=_WHOLE,
    low=_WHOLE,  # with `high`, the range of its margin in the node
    high=_WHOLE,
    n_corners=_WHOLE,  # of its hull
    corner=_WHOLE,  # the last that the knapsack has reached
    threshold=_WHOLE,
)
_CORNER = _record(margin=_WHOLE, height=_WHOLE)
_REACH = _record(low=_WHOLE, high=_WHOLE, member=_WHOLE)  # of the leaves below a split
_MOVING_LADDER = _record(first=_INDEX, end=_INDEX, taken=(_INDEX, 2))


@dataclass(frozen=True, eq=False)
class Search(Workspace):
    """A depth-first stack of nodes, each a box with its own copy of the trees, and working space.

    Columns and cells are renumbered so that only those that the query splits on remain. Between calls:

    - `frames[: depth + 1]` is the path from the root. Every solution inside `limits` lies in the deepest
      node, or in a child that some frame on the path has not yet entered.
    - A node's trees give each of its solutions the query's own margin. Only the root's do so for all points.
    - Multipliers are never negative, and a node's splits come children first.
    - The arrays from `search_cell` to `branching_score` are all zero.
    """

    has_costs: bool
    has_several_margins: bool
    writes_proof: bool
    """Then it looks for no point, and goes on through any near-tie."""
    state: Array
    frames: Array
    splits: Array
    rungs: Array
    roots: Ints
    ranges: Array
    # For a proof.
    steps: Array
    multipliers: Array
    source: Ints
    """The model's node for each of the root's splits."""
    # With several margins, one column a margin.
    constants: Ints
    weights: Floats
    """These two have one line a frame."""
    leaf_gains: Ints
    margin_gains: Ints
    """Like `move_gain`, and all zero between calls."""
    margins: Ints
    moved_margins: Ints
    # For a committee, whose members are the margins. Otherwise these are empty.
    members: Array
    heights: Ints
    hulls: Array
    member_of_leaf: Ints
    reaches: Array
    # One entry a tree.
    trees: Array
    # One entry a column.
    query_column: Ints
    search_column: Ints
    point: Ints
    anchor: Ints
    best_point: Ints
    is_tabu: Bools
    limits: Array
    """The part of the query's box that is still of interest."""
    narrowed: Array
    # One entry a cell.
    search_cell: Ints
    cut_start: Ints
    move_gain: Ints
    """Differences, from cell to cell, of what moving the point there adds to its margin."""
    income_step: Ints
    """The same for the multipliers that a column adds to the bound by picking that cell."""
    branching_score: Floats
    query_cell: Ints
    cost: Floats
    cell_loss: Ints
    """For each cut and side: what the column gives up by picking a cell there."""
    offers: Array
    # One entry a split.
    family: Array
    moving: Array
    moving_slot: Ints
    slack: Ints
    spare: Array
    copies: Array
    copied_rung: Ints
    by_cut: Ints
    stack: Ints

    @classmethod
    def allocate(cls, n_splits: int, n_trees: int, n_columns: int, n_cells: int) -> "Search":
        """Unused pages cost nothing."""
        room = min(_NODES * n_splits, max(2 * n_splits, _STACKED))
        frames = max(2, min(_FRAMES, _STACKED // max(n_trees, min(n_columns, n_splits), 1)))
        return cls(
            has_costs=False,
            has_several_margins=False,
            writes_proof=False,
            steps=np.empty(0, STEP),
            multipliers=np.empty(0, MULTIPLIER),
            source=np.empty(0, np.int32),
            state=np.zeros(1, _STATE),
            frames=np.empty(frames, _FRAME),
            splits=np.empty(room, _SPLIT),
            rungs=np.empty(room, _RUNG),
            roots=np.empty(n_trees * frames, _INDEX),
            ranges=np.empty(min(n_columns, n_splits) * frames, _RANGE),
            **_room_for_margins(np.zeros((0, 0), _WHOLE), 0, 0),
            **_room_for_members(np.zeros((0, 0), _WHOLE), np.zeros(0, _WHOLE)),
            trees=np.empty(n_trees + 1, _TREE),
            query_column=np.empty(n_columns, _INDEX),
            search_column=np.empty(n_columns, _INDEX),
            point=np.empty(n_columns, np.int32),
            best_point=np.empty(n_columns, np.int32),
            is_tabu=np.zeros(n_columns, bool),
            anchor=np.empty(n_columns, np.int32),
            limits=np.empty(n_columns, _RANGE),
            narrowed=np.empty(n_columns, _RANGE),
            query_cell=np.empty(n_cells + 1, np.int32),
            search_cell=np.zeros(n_cells + 1, _INDEX),
            cut_start=np.zeros(n_cells + 1, _INDEX),
            move_gain=np.zeros(n_cells + 1, _WHOLE),
            income_step=np.zeros(n_cells + 1, _WHOLE),
            branching_score=np.zeros((n_cells + 1, 2)),
            cost=np.empty(n_cells + 1),
            cell_loss=np.empty((n_cells + 1, 2), _WHOLE),
            offers=np.empty(n_cells + 1, _OFFER),
            family=np.empty(n_splits, _FAMILY),
            moving=np.empty(n_splits, _MOVING_LADDER),
            moving_slot=np.empty(n_splits, _INDEX),
            slack=np.empty(n_splits, _WHOLE),
            spare=np.empty(n_splits, _SPARE),
            copies=np.empty(n_splits, _COPY),
            copied_rung=np.empty(n_splits, _INDEX),
            by_cut=np.empty(n_splits, _INDEX),
            stack=np.empty((n_splits + 1, 3), _INDEX),
        )

    def with_margins(self, leaf_gains: Ints, n_cells: int) -> "Search":
        return replace(
            self, has_several_margins=True, **_room_for_margins(leaf_gains, len(self.frames), n_cells)
        )

    def with_members(self, heights: Ints, member_of_leaf: Ints) -> "Search":
        return replace(self, **_room_for_members(heights, member_of_leaf))

    def with_proof(self, source: Ints) -> "Search":
        log = np.empty(_STEPS_AT_A_TIME, STEP), np.empty(_MULTIPLIERS_AT_A_TIME + 2 * len(source), MULTIPLIER)
        rungs = np.empty(len(self.rungs), _RUNG_OF_A_PROOF)
        self.state["n_steps"] = self.state["n_multipliers"] = 0
        return replace(self, writes_proof=True, rungs=rungs, steps=log[0], multipliers=log[1], source=source)

    def take_proof(self) -> Proof:
        """What has been written since the last call."""
        state = self.state[0]
        proof = Proof(
            self.steps[: state["n_steps"]].copy(), self.multipliers[: state["n_multipliers"]].copy()
        )
        state["n_steps"] = state["n_multipliers"] = 0
        return proof

    def grown(self, factor: int) -> "Search":
        """The same search, with a deeper stack."""
        stack: dict[str, Any] = {}
        for name in ("frames", "splits", "rungs", "roots", "ranges", "constants", "weights"):
            old = getattr(self, name)
            stack[name] = np.empty((factor * len(old), *old.shape[1:]), dtype=old.dtype)
            stack[name][: len(old)] = old
        return replace(self, **stack)


def _room_for_margins(leaf_gains: Ints, n_frames: int, n_cells: int) -> dict[str, Any]:
    count = leaf_gains.shape[1]
    return {
        "constants": np.empty((n_frames, count), _WHOLE),
        "weights": np.empty((n_frames, count)),
        "leaf_gains": leaf_gains,
        "margin_gains": np.zeros((n_cells + 1, count), _WHOLE),
        "margins": np.empty(count, _WHOLE),
        "moved_margins": np.empty(count, _WHOLE),
    }


def _room_for_members(heights: Ints, member_of_leaf: Ints) -> dict[str, Any]:
    return {
        "members": np.zeros(len(heights), _MEMBER),
        "heights": heights,
        "hulls": np.empty((len(heights), HULL_PIECES), _CORNER),
        "member_of_leaf": member_of_leaf,
        "reaches": np.empty(len(member_of_leaf) // 2, _REACH),
    }


class Node(NamedTuple):
    """One frame's share of the stack."""

    frame: Record
    splits: Array
    rungs: Array
    roots: Ints
    ranges: Array


@inlined
def node_at(search: Search, depth: int) -> Node:
    frame, width = search.frames[depth], search.state[0].n_columns
    return Node(
        frame,
        search.splits[frame.first_split : frame.end_split],
        search.rungs[frame.first_rung : frame.end_rung],
        search.roots[frame.first_root : frame.end_root],
        search.ranges[depth * width : (depth + 1) * width],
    )


@inlined
def root_node(search: Search) -> Node:
    """The query's own trees, in which no leaf has been forbidden, inside the limits."""
    frame = search.frames[0]
    splits = search.splits[: frame.end_split]
    rungs = search.rungs[: frame.end_rung]
    roots = search.roots[: frame.end_root]
    return Node(frame, splits, rungs, roots, search.limits[: search.state[0].n_columns])
