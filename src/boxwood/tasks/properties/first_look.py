"""What can be said about one column without a search: by the trees' shape, or by sweeping rows along it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.backends.base import TIME_LIMIT, Deadline
from boxwood.errors import DisagreementError
from boxwood.model.floats import moderate_value_between
from boxwood.model.score import Score, replayed, squash_rounding
from boxwood.model.tree_model import TreeModel
from boxwood.query.trees.margins import IntegerMargins
from boxwood.region.region import Region
from boxwood.run.records import VERIFIED, VIOLATED
from boxwood.tasks.properties.parts import Part
from boxwood.tasks.properties.plainly import is_plainly_monotone

_MOST_VALUES, _MOST_ROWS = 128, 64
_LEAVES_A_TURN = 300_000
"""Inputs x trees, between two looks at the clock."""
_SHARE_OF_THE_TIME, _MOST_SECONDS = 0.2, 0.2
_BEYOND_ROUNDING = 1e-4


class Rise(NamedTuple):
    """The score is higher by `size` when the column goes from `start`'s value to `end`."""

    size: float
    start: Floats
    end: float
    row: int | None


def can_be_swept(model: TreeModel, region: Region, column: int) -> bool:
    """It is a plain number in one range, which no formula or constraint ties to another."""
    is_plain = region.table.movable[column] and column not in (
        *region.choices.allowed,
        *region.choices.dummies,
    )
    is_linked = model.has_formulas or bool(region.choices.constraints)
    return bool(is_plain and not (is_linked or model.terms or model.has_doubt or model.has_float32))


def fall_at_first_look(
    model: TreeModel,
    region: Region,
    score: Score,
    column: int,
    order: int,
    tolerance: float,
    deadline: Deadline,
) -> Part | None:
    details = {"largest_fall": 0.0, "at_most": 0.0, "falls_at": [], "rounding": 0.0}
    if (rise := _largest_rise(model, region, score, column, -order, tolerance, deadline)) is not None:
        # The witness goes the way that should not lower the score.
        witness = np.append(rise.start, rise.start[column])
        witness[column] = rise.end
        details |= {"largest_fall": rise.size, "at_most": np.nan}
        return Part(VIOLATED, TIME_LIMIT, witness, rise.row, details)
    is_plain = model.scoring.fixed_order and is_plainly_monotone(
        model, score, {column: order}, lambda _: (0, 0)
    )
    return Part(VERIFIED, details=details) if is_plain else None


def with_first_fall(searched: Part, first: Part) -> Part:
    if searched.verdict == VERIFIED:
        raise DisagreementError(
            "the search proved that the score never falls, but a row shows that it does", None
        )
    return _with_the_larger("largest_fall", searched, first)


def effect_at_first_look(
    model: TreeModel, region: Region, score: Score, column: int, verdict: str, deadline: Deadline
) -> Part | None:
    if (rise := _largest_rise(model, region, score, column, 0, 0.0, deadline)) is None:
        return None
    least, most = score.enclose(*IntegerMargins.of(model.ensemble()).extremes[:, None])
    details = {"lower": rise.size, "upper": float(most[0]) - float(least[0])}
    return Part(verdict, TIME_LIMIT, np.append(rise.start, rise.end), rise.row, details)


def with_first_effect(searched: Part, first: Part) -> Part:
    part = _with_the_larger("lower", searched, first)
    upper = min(searched.details["upper"], first.details["upper"])
    return replace(part, details=part.details | {"upper": max(upper, part.details["lower"])})


def _with_the_larger(size: str, searched: Part, first: Part) -> Part:
    """A search that ran to its end has the largest there is, but for rounding."""
    if searched.witness is not None and (
        not searched.reason or searched.details[size] >= first.details[size]
    ):
        return searched
    return replace(
        first, reason=searched.reason or first.reason, details=searched.details | {size: first.details[size]}
    )


def _largest_rise(
    model: TreeModel, region: Region, score: Score, column: int, way: int, least: float, deadline: Deadline
) -> Rise | None:
    """Return a sweep's largest above `least`, as the column goes up (1), down (-1) or either way (0)."""
    deadline = deadline.sooner(min(_MOST_SECONDS, _SHARE_OF_THE_TIME * deadline.remaining()))
    block, values, best = region.block(np.zeros(1, np.intp)), _values_along(model, region, column), None
    rows = np.unique(np.linspace(0, len(region) - 1, _MOST_ROWS).astype(np.intp))
    values, step = values[:: way or 1], 1 + _LEAVES_A_TURN // (len(model.trees.roots) * max(len(values), 1))
    for part in np.array_split(rows, range(step, len(rows), step)) if len(values) > 1 else ():
        lines = np.repeat(region.table.rows(part), len(values), axis=0)
        lines[:, column] = np.tile(values, len(part))
        scores = score.values(model.sums(lines)).reshape(len(part), -1)
        rises = scores[:, None, :] - scores[:, :, None]
        rises = np.nan_to_num(np.triu(rises) if way else rises, posinf=0.0)
        line, start, end = np.unravel_index(rises.argmax(), rises.shape)
        if best is None or rises[line, start, end] > best.size:
            row = int(part[line]) if region.has_rows else None
            best = Rise(
                float(rises[line, start, end]), lines[line * len(values) + start], float(values[end]), row
            )
        if deadline.expired():
            break
    if best is None:
        return None
    pair = np.array([best.start, best.start])
    pair[1, column] = best.end
    rounding = squash_rounding(model, score) + _BEYOND_ROUNDING * np.abs(score.values(model.sums(pair))).max()
    if best.size <= least + rounding or not block.contains(np.zeros(2, np.intp), pair).all():
        return None
    before, after = replayed(model, score, pair, block.unseen)
    return best if after - before > least else None


def _values_along(model: TreeModel, region: Region, column: int) -> Floats:
    """Return one value in each of the cells that the domain reaches, or in an even sample of them."""
    block, ensemble = region.block(np.zeros(1, np.intp)), model.ensemble()
    cells = slice(*ensemble.first_cell[column : column + 2])
    low = np.maximum(ensemble.cell_bottom[cells], block.lower[0, column])
    high = np.minimum(ensemble.cell_top[cells], block.upper[0, column])
    low, high = (np.ceil(low), np.floor(high)) if region.choices.whole[column] else (low, high)
    is_reached = (low <= high) & ~ensemble.is_refused[cells]
    values = moderate_value_between(low[is_reached], high[is_reached])
    values = np.floor(values) if region.choices.whole[column] else values
    return values[np.unique(np.linspace(0, len(values) - 1, min(len(values), _MOST_VALUES)).astype(np.intp))]
