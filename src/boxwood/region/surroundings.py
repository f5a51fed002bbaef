"""The option `robust_to`: the box around an example, all of which must get the wanted outcome."""

from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.data.names import is_per_column, split_shares
from boxwood.errors import InputError
from boxwood.model.model import InputHabits
from boxwood.region.boxes import around_rows
from boxwood.region.choices import basic_choices
from boxwood.region.options import Moves
from boxwood.region.perturbation import FURTHEST, Perturbation
from boxwood.region.region import Region


def read_surroundings(advice: Region, habits: InputHabits, robust_to: Any) -> Region:
    """Return a region whose `around` gives each example's box.

    Amounts are in the columns' own units. Of all that limits the advice, only `integer` limits the box.
    """
    table, moves = advice.table, advice.perturbation
    assert moves is not None
    try:
        reach = Perturbation.resolve(table, habits, advice.choices, robust_to, Moves())
    except InputError as error:
        message = str(error).replace("epsilon", "robust_to").partition("; name it in `free`")[0]
        raise InputError(message if "robust_to" in message else f"robust_to, {message}") from None
    if is_per_column(robust_to):
        is_named = table.names.spread(split_shares(robust_to)[0], "robust_to", default=0.0) > 0
        table.names.refuse(is_named & table.marked(advice.choices.dummies), "robust_to is not for a dummy")
    applies = is_per_column(robust_to) | (moves.down + moves.up > 0) | table.marked(advice.choices.fill)
    down, up = np.tile(np.where(applies, reach.up, 0.0), (2, 1))
    for index, direction in moves.directions.items():
        if np.isinf(up[index]):
            (down if direction == "up" else up)[index] = 0.0
    table.names.refuse(reach.is_share & (down + up >= 2), "a share in robust_to must be below 100%")
    if not (down + up).any():
        raise InputError("robust_to lets nothing move; give a column of numbers an amount, or leave it out")
    if table.absent_entries_are_gaps:
        table.names.refuse(
            (down + up > 0) & ~reach.is_share,
            "robust_to may reach 0, which a sparse matrix turns into a gap; give a share, or dense rows",
        )
    choices = replace(basic_choices(table, Moves()), whole=advice.choices.whole)
    floor = np.where(np.isinf(down), np.maximum(reach.floor, -FURTHEST), reach.floor)
    ceiling = np.where(np.isinf(up), np.minimum(reach.ceiling, FURTHEST), reach.ceiling)
    reach = replace(
        reach, down=down, up=up, floor=floor, ceiling=ceiling, may_start_outside=True, left_out=()
    )
    return around_rows(table, reach, choices)
