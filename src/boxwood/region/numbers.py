"""The numbers that a column may take, as one range or as single values."""

from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.errors import InputError
from boxwood.model.floats import moderate_value_between
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel
from boxwood.region.categories import read_boolean
from boxwood.region.grid import Grid
from boxwood.region.values import ValueSet


class Numbers(NamedTuple):
    intervals: Floats
    """What was asked for, without what the column cannot hold. A single value is an interval too."""
    values: Floats
    """The ends of the one range or, if `is_listed`, a value in every cell that the intervals reach."""
    is_listed: bool


def numbers_in(
    model: Model,
    index: int,
    given: ValueSet | None,
    where: str,
    *,
    is_whole: bool = False,
    is_boolean: bool = False,
    grid: Grid | None = None,
) -> Numbers:
    """None stands for any number."""
    if given is None:
        given = ValueSet(ranges=((0, 1) if is_boolean else (-np.inf, np.inf),))
    elif is_boolean:
        given = ValueSet(given.ranges, tuple(read_boolean(value, where) for value in given.values))
    column, (low, high) = model.columns[index], given.intervals(where).T
    low, high = np.maximum(low, column.limits[0]), np.minimum(high, column.limits[1])
    if is_boolean and ((low <= -1) | (high >= 2)).any():
        raise InputError(f"{where}: the rows hold booleans; give it 0 to 1, or convert the column to numbers")
    if grid is not None:
        low, high = grid.inside(low, high)
    if is_whole or is_boolean:
        low, high = np.ceil(low), np.floor(high)
    intervals = np.unique(
        np.column_stack([low, high])[(low <= high) & (column.accepted(low) <= high)], axis=0
    )
    if not len(intervals):
        raise InputError(
            f"{where}: it holds no {'whole ' if is_whole else ''}number that the column can take"
        )
    if (intervals[:, 0] == intervals[:, 1]).all():
        return Numbers(intervals, intervals[:, 0], is_listed=True)
    if len(intervals) == 1:
        return Numbers(intervals, intervals[0], is_listed=False)
    if not isinstance(model, TreeModel) or (grid is not None and grid.has_step.any()):
        raise InputError(
            f"{where}: with a network, a linear model or a `step`, give one range, or only values"
        )
    return listed(model, index, intervals, is_whole)


def listed(model: TreeModel, index: int, intervals: Floats, is_whole: bool) -> Numbers:
    """No tree tells the values of a cell apart, so one in each stands for all that the intervals hold."""
    ensemble = model.ensemble()
    cells = slice(*ensemble.first_cell[index : index + 2])
    low = np.maximum.outer(intervals[:, 0], ensemble.cell_bottom[cells])
    high = np.minimum.outer(intervals[:, 1], ensemble.cell_top[cells])
    low, high = (np.ceil(low), np.floor(high)) if is_whole else (low, high)
    is_reached = (low <= high) & ~ensemble.is_refused[cells]
    low, high = low[is_reached], high[is_reached]
    middle = moderate_value_between(low, high)
    return Numbers(intervals, np.unique(np.floor(middle) if is_whole else middle), is_listed=True)
