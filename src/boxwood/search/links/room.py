"""What can still move once interval arithmetic has applied the constraints."""

import numpy as np

from boxwood.arrays import Bools
from boxwood.errors import InputError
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


def pinned_rows(model: Model, region: Region) -> Bools:
    """Return the rows in which something could move, but for the constraints. All rows are an error."""
    if region.is_domain or not (region.choices.constraints and len(region)):
        return np.zeros(len(region), dtype=bool)
    before, after = np.concatenate(
        [
            np.any([block.has_room(), _has_room(model, block)], axis=2, where=block.are_read)
            for block in region.blocks()
        ],
        axis=1,
    )
    if before.any() and not after.any() and not region.moves_unread:
        raise InputError("under the constraints, nothing can move in any row, so there is nothing to prove")
    return np.asarray(before & ~after)


def _has_room(model: Model, block: Block) -> Bools:
    """Rows x the model's columns."""
    space, links = space_and_links(model, block)
    assert links is not None
    in_space = space.bounds.lower < space.bounds.upper
    for slot, variable in enumerate(links.variables):
        in_space[:, variable] &= links.may_move(slot)
    has_room = np.zeros((len(block.rows), model.width), dtype=bool)
    for column, owner in enumerate(space.recoding.owners.tolist()):
        has_room[:, owner] |= in_space[:, column]
    for group in map(list, block.choices.groups):
        has_room[:, group] = has_room[:, group[:1]]
    has_room[:, links.derived] = False
    return has_room[:, : len(block.columns)]
