"""Examples with short numbers that still break the property, so that they can be typed as they are shown."""

from collections.abc import Callable

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.derivation import with_derived_values
from boxwood.model.tree_model import TreeModel
from boxwood.region.grid import Grid
from boxwood.region.region import Block, Region
from boxwood.tasks.properties.result import PropertyResult

_DIGITS = (3, 6, 9)
_EDGE_ULPS = 2
_MOST_REPLAYED = 40


def short_examples(
    boxes: Region, rows: Ints, inputs: Floats, are_examples: Callable[[Ints, Floats], Bools]
) -> Floats:
    """A change keeps three digits or more. It is rounded away from the row unless that leaves the box."""
    block, shown, waiting = boxes.block(rows), inputs.copy(), np.arange(len(rows))
    change = np.where(_may_be_rounded(boxes), inputs - block.anchor, np.nan)
    for digits in _DIGITS:
        down, up = _neighbours(inputs, change, digits)
        away, back = np.where(change > 0, (up, down), (down, up))
        tried = np.where(_is_inside(away, block), away, np.where(_is_inside(back, block), back, inputs))[
            waiting
        ]
        works = block.admits(tried)
        works[works] = are_examples(rows[waiting][works], tried[works])
        shown[waiting[works]], waiting = tried[works], waiting[~works]
        if not len(waiting):
            break
    return shown


def short_witness(result: PropertyResult, inputs: Floats, *, keeps_distance: bool = False) -> Floats:
    """The model gives the same outputs as before. With `keeps_distance`, values that differ stay."""
    boxes, model = result.region, result.model
    is_open = np.tile(_may_be_rounded(boxes), (len(inputs), 1))
    if keeps_distance:
        is_open &= inputs[0] == inputs[-1]
    if result.near_row is not None:
        is_open &= inputs != boxes.table.rows(result.near_row)
    if isinstance(model, TreeModel) and not (model.terms or model.has_formulas or boxes.choices.constraints):
        return _rounded_in_cells(boxes, model, inputs, is_open)
    return _rounded_by_replay(result, inputs, is_open)


def _rounded_by_replay(result: PropertyResult, inputs: Floats, is_open: Bools) -> Floats:
    """Formulas and linear terms change with any digit, so each rounding is tried on the model."""
    table, shown, outputs = result.region.table, inputs, result.outputs(inputs)
    first_row = np.zeros(len(inputs), np.intp)
    block = result.region.block(first_row[:1])
    for column in np.flatnonzero(is_open.any(axis=0) & ~table.derived)[:_MOST_REPLAYED].tolist():
        values = inputs[:, column]
        for rounded in (side for digits in _DIGITS for side in _neighbours(values, values, digits - 1)):
            tried = shown.copy()
            tried[:, column] = np.where(is_open[:, column] & np.isfinite(rounded), rounded, values)
            tried = with_derived_values(table.columns, tried)
            if np.sign(tried[-1, column] - tried[0, column]) != np.sign(values[-1] - values[0]):
                continue
            if block.contains(first_row, tried).all() and all(
                np.array_equal(found, outputs[name]) for name, found in result.outputs(tried).items()
            ):
                shown = tried
                break
    return shown


def _rounded_in_cells(boxes: Region, model: TreeModel, inputs: Floats, is_open: Bools) -> Floats:
    """Each value stays in its cell, so every tree keeps its leaf."""
    block, shown = boxes.block(np.zeros(1, np.intp)), inputs.copy()

    def cells(rows: Floats) -> Ints:
        return model.ensemble().cells(np.pad(rows, ((0, 0), (0, model.width - rows.shape[1]))))[
            :, : rows.shape[1]
        ]

    for digits in _DIGITS:
        down, up = _neighbours(inputs, inputs, digits)
        for tried in np.where(inputs - down < up - inputs, (down, up), (up, down)):
            # An end may stand for a strict condition, so not even a last bit is given away.
            is_inside = (block.lower <= tried) & (tried <= block.upper)
            works = is_open & (cells(tried) == cells(inputs)) & is_inside
            shown[works], is_open = tried[works], is_open & ~works
    return shown


def _may_be_rounded(boxes: Region) -> Bools:
    choices, table = boxes.choices, boxes.table
    has_holes = np.array([bool(column.undefined or column.held_by) for column in table.columns])
    return np.asarray(table.movable & ~(choices.grid.has_step | table.marked(choices.allowed) | has_holes))


def _neighbours(values: Floats, sizes: Floats, digits: int) -> tuple[Floats, Floats]:
    """Round down and up, to the place that is this many digits after each size's first."""
    with np.errstate(all="ignore"):
        decimals = np.clip(digits - np.floor(np.log10(np.abs(sizes))), 0, None)
    is_usable = decimals <= 22  # larger powers of ten are not exact
    grid = Grid(is_usable.astype(np.float64), 10.0 ** np.where(is_usable, decimals, 0))
    return grid.floor(values), grid.ceil(values)


def _is_inside(values: Floats, block: Block) -> Bools:
    """5.3 is within 0.2 of 5.1, although the sum of those two floats falls just short of it."""
    with np.errstate(all="ignore"):
        doubt = _EDGE_ULPS * np.spacing(np.abs(values))
        return np.asarray((block.lower - doubt <= values) & (values <= block.upper + doubt))
