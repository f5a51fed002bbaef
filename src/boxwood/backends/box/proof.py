"""Writes the search's steps down, for a certificate."""

from boxwood.arrays import Record
from boxwood.backends.box.state import Node, Search
from boxwood.compiled import kernel, kernel_if
from boxwood.query.trees.proofs import NO_NODE


@kernel_if("writes_proof")
def has_room_for_a_step(search: Search, n_rungs: int) -> bool:
    state = search.state[0]
    return state.n_steps < len(search.steps) and state.n_multipliers + 2 * n_rungs <= len(search.multipliers)


@kernel_if("writes_proof")
def write_step(search: Search, kind: int, cut: int) -> None:
    state = search.state[0]
    step = search.steps[state.n_steps]
    step.kind, step.n_multipliers, step.cut = kind, 0, cut
    state.n_steps += 1


@kernel_if("writes_proof")
def note_source(search: Search, rung: Record, split: int, is_own: bool) -> None:
    rung.node, rung.is_own = search.source[split], is_own


@kernel
def write_multipliers(search: Search, node: Node) -> None:
    """Those of the last step. The trees that forbid holes need none: a checker knows the holes themselves."""
    state = search.state[0]
    for rung in node.rungs:
        for side in range(2):
            if rung.multiplier[side] and rung.node != NO_NODE:
                entry = search.multipliers[state.n_multipliers]
                entry.node, entry.side, entry.is_own, entry.amount = (
                    rung.node,
                    side,
                    rung.is_own,
                    rung.multiplier[side],
                )
                state.n_multipliers += 1
                search.steps[state.n_steps - 1].n_multipliers += 1
