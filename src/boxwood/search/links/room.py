"""What can still move once interval arithmetic has applied the constraints."""

import numpy as np

from boxwood.arrays import Bools
from boxwood.model.model import Model
from boxwood.region.region import NOTHING_TO_CHECK, Block, Region
from boxwood.search.links.links import space_and_links


def require_room(model: Model, region: Region, is_named: Bools) -> None:
    """Raise if the constraints hold one of these columns in every row."""
    if not (region.choices.constraints and len(region)):
        return
    is_held = is_named & ~region.table.ignored
    for block in [region.block(np.zeros(1, np.intp))] if region.is_domain else region.blocks():
        is_held &= ~_has_room(model, block).any(axis=0)
        if not is_held.any():
            return
    region.table.names.refuse(is_held, f"under the constraints, {NOTHING_TO_CHECK}")


def pinned_rows(model: Model, region: Region, *, one_at_a_time: bool = False) -> Bools:
    """Return the rows in which something could move, but for the constraints."""
    if region.is_domain or not (region.choices.constraints and len(region)):
        return np.zeros(len(region), dtype=bool)
    pinned, can_any_move = [], False
    for block in region.blocks():
        is_open = block.has_room() & block.are_read
        moving = np.unique(block.fields[is_open.any(axis=0)])
        parts = [block.holding(block.fields != field) for field in moving] if one_at_a_time else [block]
        has_room = np.any([_has_room(model, part) & is_open for part in parts or [block]], axis=(0, 2))
        pinned.append(is_open.any(axis=1) & ~has_room)
        can_any_move |= bool(has_room.any())
    is_about_unread_columns = bool(region.moves_unread) and not can_any_move
    return np.zeros(len(region), dtype=bool) if is_about_unread_columns else np.concatenate(pinned)


def _has_room(model: Model, block: Block) -> Bools:
    """Rows x the model's columns."""
    space, links = space_and_links(model, block)
    assert links is not None
    in_space = space.bounds.lower < space.bounds.upper
    in_space[:, space.recoding.alternatives] = False  # it counts only if its switch can move
    for slot, variable in enumerate(links.variables):
        in_space[:, variable] &= links.may_move(slot)
    has_room = np.zeros((len(block.rows), model.width), dtype=bool)
    for column, owner in enumerate(space.recoding.owners.tolist()):
        has_room[:, owner] |= in_space[:, column]
    for group in map(list, block.choices.groups):
        has_room[:, group] = has_room[:, group[:1]]
    has_room[:, links.derived] = False
    return has_room[:, : len(block.columns)]
