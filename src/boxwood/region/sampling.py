"""Uniform draws from one row's box."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from boxwood.arrays import Bools, Floats
from boxwood.errors import InputError
from boxwood.model.columns import are_plain_numbers, union_of
from boxwood.model.derivation import derived_indices, with_derived_values
from boxwood.region.region import Block

SHARE_OF_GAPS = 0.1
"""A gap has no size. A column that may lose or gain its value does so in this share of the draws."""
_VALUES_AT_A_TIME, _MOST_ROWS_AT_A_TIME = 4_000_000, 20_000
_FIRST_TRIES, _LEAST_SHARE = 200_000, 1e-3
_FARTHEST = 1e30


def draws(block: Block, count: int, random: np.random.Generator) -> Iterator[Floats]:
    """Yield this many encoded inputs from the box of the block's first row, in batches."""
    for index in block.choices.stand_ins:
        if are_plain_numbers([value for value in block.columns[index].categories or () if value is not None]):
            raise InputError(
                f"column {block.columns[index].name or index!r}: one number stands for all that the model "
                "does not know, so no draw is uniform; give a table of its values as the domain"
            )
    size = max(1, min(_MOST_ROWS_AT_A_TIME, _VALUES_AT_A_TIME // block.anchor.shape[1]))
    n_tried = n_kept = 0
    while n_kept < count:
        inputs = _proposed(block, min(size, count) if n_tried == n_kept else size, random)
        is_kept = block.contains(np.zeros(len(inputs), np.intp), inputs)
        for index, column in enumerate(block.columns):
            if column.undefined and not column.formula:
                is_kept &= column.takes(inputs[:, index])
        n_tried, inputs = n_tried + len(inputs), inputs[is_kept][: count - n_kept]
        n_kept += len(inputs)
        if len(inputs):
            yield inputs
        if n_kept < count and n_tried >= _FIRST_TRIES and n_kept < _LEAST_SHARE * n_tried:
            raise InputError(
                "fewer than one in a thousand draws from the box meet the constraints and lie in the ball, "
                "so it cannot be sampled; narrow the box"
            )


def _proposed(block: Block, count: int, random: np.random.Generator) -> Floats:
    choices, lower, upper, anchor = block.choices, block.lower[0], block.upper[0], block.anchor[0]
    inputs, is_open = np.tile(anchor, (count, 1)), lower < upper
    is_open[[*choices.dummies, *derived_indices(block.columns)]] = False
    is_real = is_open & ~choices.whole & ~choices.grid.has_step
    is_real[list(choices.allowed)] = False
    _refuse_endless(block, is_open, np.maximum(-lower, upper))
    _refuse_equalities(block, is_real)
    inputs[:, is_real] = random.uniform(lower[is_real], upper[is_real], (count, is_real.sum()))
    for index in np.flatnonzero(is_open & ~is_real).tolist():
        listed = np.union1d(choices.allowed[index], anchor[[index]]) if index in choices.allowed else None
        inputs[:, index] = _values(block, index, listed, (lower[index], upper[index]), count, random)
    for index, switches in block.switches.items():
        is_switched, fill = switches[0] & (random.random(count) < SHARE_OF_GAPS), choices.fill.get(index)
        if fill is None or not (np.isnan(anchor[index]) or block.columns[index].categories is not None):
            inputs[is_switched, index] = np.nan
            continue
        ends, listed = choices.ends_of(index, fill), fill if index in choices.listed_fills else None
        _refuse_endless(
            block, np.arange(len(anchor)) == index, np.full(len(anchor), np.abs(ends).max() * switches[0])
        )
        is_filled = switches[0] & ~is_switched  # so that a gap is as rare as where the row has a value
        inputs[is_filled, index] = _values(block, index, listed, ends, int(is_filled.sum()), random)
    for group in map(np.array, choices.groups):
        inputs[:, group] = group == random.choice(group[upper[group] > 0], (count, 1))
    if block.ball is not None:
        _into_the_ball(block, inputs, is_real, random)
    return with_derived_values(block.columns, inputs)


def _values(
    block: Block,
    index: int,
    listed: Floats | None,
    ends: tuple[float, float],
    count: int,
    random: np.random.Generator,
) -> Floats:
    choices = block.choices
    if listed is not None and index not in choices.intervals:
        column, unseen = block.columns[index], block.unseen.get(index, ())
        is_gap = pd.isna(listed if column.categories is None else column.decode(listed.astype(float), unseen))
        weights = np.where(is_gap, 1 / max(1, is_gap.sum()), 1.0)  # None and NaN are one gap
        return random.choice(listed, count, p=weights / weights.sum()).astype(np.float64)
    intervals = None if listed is None else union_of([choices.intervals[index]])
    low, high = np.transpose([ends] if intervals is None else intervals)
    grid = choices.grid.take([index])
    step = grid.numerator[0] / grid.denominator[0] or float(choices.whole[index])
    low, high = (grid.ceil(low), grid.floor(high)) if listed is None else (low, high)
    sizes = np.maximum(high - low + step, 0)
    # Beside a range, single values have no size, and so share as many draws as a gap gets.
    is_single = (sizes == 0) & (low == high)
    weights = sizes + is_single * sizes.sum() * SHARE_OF_GAPS / (1 - SHARE_OF_GAPS) / max(1, is_single.sum())
    which = random.choice(len(low), count, p=weights / weights.sum() if sizes.any() else None)
    values = low[which] + random.random(count) * sizes[which]
    return np.asarray(
        np.minimum(
            np.floor(values) if step == 1 and choices.whole[index] else grid.floor(values), high[which]
        )
    )


def _into_the_ball(block: Block, inputs: Floats, is_real: Bools, random: np.random.Generator) -> None:
    """Most of a box lies outside its ball, so the columns of real numbers are drawn from the ball itself."""
    assert block.ball is not None
    norm, anchor, count = block.ball.norm, block.anchor[0], len(inputs)
    if norm == 0:  # each draw changes a random choice of as many columns as it may
        owners = np.arange(len(anchor))
        for group in map(list, block.choices.groups):
            owners[group] = group[0]
        moving = np.unique(owners[block.has_room()[0]])
        ranks = random.random((count, len(moving))).argsort(axis=1)
        stays = np.zeros(inputs.shape, dtype=bool)
        stays[:, moving] = ranks >= np.floor(block.radius)
        np.copyto(inputs, anchor, where=stays[:, owners])
        return
    units = np.where(block.ball.is_share, block.ball.units * np.abs(anchor), block.ball.units)
    columns = np.flatnonzero(is_real & (units > 0))
    shape = count, len(columns)
    # Scaled by their norm and one more exponential variable, such variables are uniform in the ball.
    sizes = random.gamma(1 / norm, size=shape)
    moves = (sizes / (sizes.sum(axis=1, keepdims=True) + random.exponential(size=(count, 1)))) ** (1 / norm)
    only_up, only_down = (
        block.lower[0, columns] == anchor[columns],
        block.upper[0, columns] == anchor[columns],
    )
    signs = np.where(only_up, 1, np.where(only_down, -1, random.choice([-1, 1], shape)))
    drawn = anchor[columns] + signs * moves * block.radius * units[columns]
    inputs[:, columns] = np.where(np.isnan(inputs[:, columns]), np.nan, drawn)


def _refuse_equalities(block: Block, is_real: Bools) -> None:
    """No draw from a range of real numbers equals the one value that a condition names."""
    terms = (term for constraint in block.choices.constraints for term in constraint.term.walk())
    for index in (index for term in terms if term.operator == "equal" for index in term.columns()):
        if is_real[index]:
            raise InputError(
                f"column {block.columns[index].name or index!r}: a condition names single values, which no "
                "draw would hit; name the column in `integer`, or list its values in `domain`"
            )


def _refuse_endless(block: Block, is_drawn: Bools, sizes: Floats) -> None:
    if len(endless := np.flatnonzero(is_drawn & (sizes >= _FARTHEST))):
        name = block.columns[endless[0]].name or int(endless[0])
        raise InputError(
            f"column {name!r} has no limits, so no draw is uniform; give it some with `domain` or `clip`"
        )
