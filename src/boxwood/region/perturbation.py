"""How far each column may move: epsilon, its scale and direction, and clipping."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.data.names import Names, is_mapping, is_per_column, split_shares
from boxwood.data.reading import read_table
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.columns import is_number
from boxwood.model.model import InputHabits
from boxwood.quiet import quietly
from boxwood.region.choices import LIMITED_DUMMY, Choices
from boxwood.region.options import Moves
from boxwood.region.values import float32_span, read_range
from boxwood.texts import column_name, number

_DECIMALS, _ROUNDING_ULPS, _MOST_SHOWN = 6, 2, 6
ONE_UNIT = object()
"""In place of an epsilon, for distances."""
_STAYS_FIXED = "it is categorical or boolean, so no distance applies; name it in `free` to let it change"
_SPREADS: dict[str, Any] = {
    "iqr": lambda values: np.ptp(np.percentile(values, [25, 75])),
    "std": lambda values: np.std(values, ddof=1),
    "range": np.ptp,
}

FURTHEST = 1e38
"""Where robust advice ends. Nobody reaches infinity, where a ratio is a gap and a split may misread it."""


@dataclass(frozen=True, eq=False)
class Perturbation:
    """A row's box is `row - down .. row + up`, inside `floor .. ceiling`. One entry a column."""

    down: Floats
    up: Floats
    floor: Floats
    ceiling: Floats
    is_share: Bools
    """Here `down` and `up` are shares of the row's own value."""
    may_start_outside: bool = False
    """A row may lie outside `floor .. ceiling`, and its box then reaches out to it."""
    scale_note: str = ""
    """For a scale that was named: the units that came of it, in words."""
    left_out: tuple[int, ...] = ()
    """The columns of numbers that one epsilon for all does not move, because they are categories."""
    directions: Mapping[int, str] = field(default_factory=dict)
    """As they were stated, also of columns that stay fixed."""

    @classmethod
    def resolve(cls, table: Table, habits: InputHabits, choices: Choices, epsilon: Any, moves: Moves) -> Self:
        """With `ONE_UNIT`, each column that `scale` does not leave out moves by its unit."""
        scale, scale_shares = split_shares(moves.get("scale"))
        epsilon, shares = split_shares(epsilon)
        is_share = table.names.spread(shares, "epsilon", default=0.0) > 0
        clip: Any = moves.get("clip")
        direction = moves.get("direction")
        is_fixed = table.names.mask(moves.get("fixed"), "fixed")
        is_free, is_dummy = table.marked(choices.allowed), table.marked(choices.dummies)
        table.names.refuse(is_fixed & is_free, "it is named in both `fixed` and `free`")
        if epsilon is ONE_UNIT:
            named = table.names.mask(list(scale.keys()), "scale") if is_mapping(scale) else True
            steps = np.where(named, 1.0, np.zeros(len(table.columns)))
        else:
            steps = _non_negative(table, epsilon, "epsilon")
        if table.given.any():
            table.refuse_held((steps > 0) & table.given & table.holds_numbers & ~is_fixed)
        if steps.any() and table.boolean.any() and not (table.movable.any() or choices.discrete):
            raise InputError("every column is categorical or boolean, so none can move; name some in `free`")
        asked = (steps > 0) & table.movable & ~is_fixed & ~is_dummy
        table.names.refuse(
            asked & table.used & table.rounded,
            "it has integers beyond 2**53, which the model rounds; name it in `fixed`, or convert it to "
            "float64, both here and where the model runs",
        )
        table.names.refuse(
            (steps > 0) & table.categorical_numbers & ~is_fixed & ~is_free,
            "part of the model reads its categories as numbers, and that cannot be searched; "
            "name it in `fixed`, or list its categories in `free`",
        )
        is_scaled = table.names.mask(list(scale.keys()), "scale") if is_mapping(scale) else scale is not None
        table.names.refuse(
            asked & is_share & is_scaled,
            "its epsilon is a share of the row's own value, so `scale` would not apply; "
            "for a tenth of the scale, give 0.1",
        )
        units, n_measured = _column_units(table, habits, scale, moves.get("reference"))
        units = np.where(is_share, 1.0, units)
        is_share = (is_share | (table.names.spread(scale_shares, "scale", default=0.0) > 0)) & asked
        if len(table):
            _refuse_stuck(
                table, asked & table.used, units, scale, is_per_column(epsilon) & ~table.marked(choices.fill)
            )
        with np.errstate(invalid="ignore"):
            radius = np.where(asked & (units > 0), _product(steps, units), 0.0)

        down, up = radius.copy(), radius.copy()
        if direction is not None and not is_mapping(direction):
            raise InputError("direction must map column names to 'up' or 'down'")
        directions = {} if direction is None else table.names.items(direction, "direction")
        for index, way in directions.items():
            if not isinstance(way, str) or way not in ("up", "down"):
                raise InputError(f"direction of {table.names[index]!r} must be 'up' or 'down', not {way!r}")
            if is_free[index] or is_dummy[index] or table.boolean[index] or table.categorical[index]:
                raise InputError(f"column {table.names[index]!r}: list its values in `free`, not a direction")
            (down if way == "up" else up)[index] = 0.0

        floor, ceiling = read_limits(table.names, clip, "clip")
        with np.errstate(over="ignore"):
            is_rounded = (floor.astype(np.float32) != floor) | (ceiling.astype(np.float32) != ceiling)
        for index in np.flatnonzero(is_rounded).tolist():
            if table.rounds_for_the_model(index):
                floor[index], ceiling[index] = float32_span(floor[index], ceiling[index])
        if is_mapping(clip):
            table.names.refuse(
                is_free & table.names.mask(list(clip.keys()), "clip"), "list its values in `free`, not limits"
            )
            table.names.refuse(is_dummy & ((floor > 0) | (ceiling < 1)), LIMITED_DUMMY)
        elif clip is not None:
            _refuse_free_numbers_outside(table, choices, floor, ceiling)
        floor, ceiling = np.where(radius > 0, floor, -np.inf), np.where(radius > 0, ceiling, np.inf)
        if clip is not None:
            table.refuse_values(
                partial(_are_outside, floor, ceiling),
                "the value lies outside `clip`, so its box would not hold it; widen `clip`",
            )
        limits, note = np.where(table.derived, [[-np.inf], [np.inf]], table.limits), ""
        floor, ceiling = np.maximum(floor, limits[0]), np.minimum(ceiling, limits[1])
        if isinstance(scale, str) and asked.any():
            shown = [
                f"{column_name(table.names[i])} {number(units[i], 4)}"
                for i in np.flatnonzero(asked)[:_MOST_SHOWN].tolist()
            ]
            more = f" and {asked.sum() - _MOST_SHOWN:,} more" if asked.sum() > _MOST_SHOWN else ""
            source = "" if moves.get("reference") is None else " of `reference`"
            note = (
                f"The unit is each column's {scale} in the {n_measured:,} rows{source}: "
                f"{', '.join(shown)}{more}."
            )
        stays = (steps > 0) & table.categorical & table.used & ~is_fixed & ~is_free
        left_out = tuple(np.flatnonzero(stays & table.holds_numbers).tolist()) if stays.any() else ()
        return cls(down, up, floor, ceiling, is_share, clip is not None, note, left_out, directions)

    @property
    def units(self) -> Floats:
        """What a distance of 1 is in each column; 0 where a column stays, or may move any way at no cost."""
        reach = np.maximum(self.down, self.up)
        return np.where(np.isfinite(reach), reach, 0.0)

    def times(self, radius: float | Floats) -> Self:
        """The box of all that lies within this distance, which may be one line a row."""
        with np.errstate(invalid="ignore"):
            down, up = (
                np.where((way > 0) & (way < np.inf), _product(radius, way), way)
                for way in (self.down, self.up)
            )
        return replace(self, down=down, up=up)

    def bounds(self, rows: Floats) -> tuple[Floats, Floats]:
        down, up = self.down, self.up
        with np.errstate(invalid="ignore", over="ignore"):
            if self.is_share.any():
                sizes = np.where(self.is_share, np.abs(rows), 1.0)
                down, up = (np.where((sizes == 0) | (way == 0), 0.0, way * sizes) for way in (down, up))
            lower, upper = rows - down, rows + up
        if np.isinf(down + up).any():  # inf - inf would read as a gap
            lower, upper = (
                np.where(np.isnan(bound) & np.isinf(rows), -rows, bound) for bound in (lower, upper)
            )
        if self._has_short_decimals:
            _reach_exact_decimals(lower, rows, -1)
            _reach_exact_decimals(upper, rows, 1)
        lower, upper = np.maximum(lower, self.floor, out=lower), np.minimum(upper, self.ceiling, out=upper)
        return (
            (np.minimum(lower, rows), np.maximum(upper, rows)) if self.may_start_outside else (lower, upper)
        )

    @cached_property
    def _has_short_decimals(self) -> bool:
        reach = np.maximum(self.down, self.up)
        return bool((_is_a_short_decimal(reach) & (reach > 0) & (reach < np.inf)).any())


def _refuse_free_numbers_outside(table: Table, choices: Choices, floor: Floats, ceiling: Floats) -> None:
    """Limits do not apply to categories, which would go unnoticed where those are numbers."""
    for index, codes in choices.allowed.items():
        if table.categorical[index] and table.holds_numbers[index]:
            values = table.values_of(np.full(len(codes), index), codes)
            if any(is_number(value) and (value < floor[index] or value > ceiling[index]) for value in values):
                table.names.refuse(
                    table.marked([index]), "it may take values outside `clip`; list its values in `free`"
                )


def _are_outside(floor: Floats, ceiling: Floats, values: Floats, columns: Any) -> Bools:
    """A limit as float32 holds it counts as that limit."""
    low, high = floor[columns], ceiling[columns]
    with np.errstate(over="ignore"):
        is_a_limit = (values == low.astype(np.float32)) | (values == high.astype(np.float32))
    return np.asarray(((values < low) | (values > high)) & ~is_a_limit)


def _is_a_short_decimal(values: Floats) -> Bools:
    with np.errstate(all="ignore"):
        return np.asarray(np.round(values, _DECIMALS) == values)


def _product(amounts: float | Floats, units: Floats) -> Floats:
    """In floats, 0.29 of 100 stops short of 29. A product that misses a decimal by rounding moves to it."""
    with np.errstate(all="ignore"):
        product = np.asarray(amounts * units)
        decimals = np.round(product, _DECIMALS)
        is_rounding = (product < decimals) & (decimals - product <= 2 * _ROUNDING_ULPS * np.spacing(product))
    is_meant = is_rounding & _is_a_short_decimal(np.asarray(amounts))
    return np.where(is_meant, decimals, product)


def _reach_exact_decimals(ends: Floats, rows: Floats, way: int) -> None:
    """In floats, 70% below 90 stops short of 27. An end that misses a decimal by rounding moves to it."""
    with np.errstate(all="ignore"):
        decimals = np.round(ends, _DECIMALS)
        short_by = decimals - ends if way > 0 else ends - decimals
    if len(places := np.flatnonzero((short_by > 0) & (short_by < 0.1**_DECIMALS / 100))):
        near = np.unravel_index(places, ends.shape)  # far quicker than `nonzero` on a table
        sizes = np.abs(rows[near]) + np.abs(ends[near] - rows[near])
        is_rounding = (short_by[near] <= _ROUNDING_ULPS * np.spacing(sizes)) & _is_a_short_decimal(rows[near])
        ends[near] = np.where(is_rounding, decimals[near], ends[near])


def _refuse_stuck(table: Table, asked: Bools, units: Floats, scale: Any, is_named: Bools) -> None:
    """A proof about a column that was asked to move, and did not, would mislead."""
    if isinstance(scale, str):
        cause = f"its {scale} is 0, so it could not move; use another scale or `reference`"
    else:
        cause = "its scale is 0 or left out, so it could not move; give it a scale"
    table.names.refuse(asked & (units == 0), f"{cause}, or name it in `fixed`")
    if is_named.any():
        table.names.refuse(
            asked & is_named & table.blank_columns(),
            "it is blank in every row, and a gap does not move; fill it in, or name it in `may_fill`",
        )


def _column_units(table: Table, habits: InputHabits, scale: Any, reference: Any) -> tuple[Floats, int]:
    """Each column's unit, and the number of rows in which that was measured."""
    if not isinstance(scale, str):
        if reference is not None:
            raise InputError("`reference` needs scale='iqr', 'std' or 'range'")
        units = np.ones(len(table.columns)) if scale is None else _non_negative(table, scale, "scale")
        table.names.refuse(np.isinf(units), "scale must be finite")
        return units, 0
    if scale not in _SPREADS:
        raise InputError(f"scale must be 'iqr', 'std', 'range' or numbers, not {scale!r}")
    source = table
    if reference is not None:
        table.names.refuse_unnamed(reference, "reference")
        as_the_model = InputHabits(absent_is_missing=habits.absent_is_missing)
        source = read_table(reference, table.measured_columns(), as_the_model)
    if len(source) < 2 and len(table):
        raise InputError(f"scale={scale!r} needs more than one row; pass the training rows as `reference`")
    units = np.zeros(len(table.columns))
    with quietly():
        for index in np.flatnonzero(table.movable) if len(source) else ():
            values = source.values[:, index].astype(np.float64)
            values = values[np.isfinite(values)]
            # The mean of equal values may be off by a rounding, and give them a spread.
            units[index] = _SPREADS[scale](values) if len(values) > 1 and np.ptp(values) else 0.0
    table.names.refuse(~np.isfinite(units), f"its {scale} overflows; give the scale as numbers")
    return units, len(source)


def _non_negative(table: Table, given: Any, option: str) -> Floats:
    values = table.names.spread(given, option, default=0.0)
    if is_per_column(given):
        table.names.refuse(~(values >= 0), f"{option} must be zero or more, not negative or NaN")
        table.refuse_held((values > 0) & table.given)
        table.names.refuse((values > 0) & (table.categorical | table.boolean), _STAYS_FIXED)
    elif not (values >= 0).all():
        raise InputError(f"{option} must be zero or more, not {given}")
    return values


def read_limits(names: Names, given: Any, option: str) -> tuple[Floats, Floats]:
    """Each column's lowest and highest number, from `(low, high)` or from a mapping of names to ranges."""
    low: Any
    high: Any
    if is_mapping(given):
        ranges = {name: read_range(ends, f"{option}, column {name!r}") for name, ends in given.items()}
        low, high = ({name: ends[side] for name, ends in ranges.items()} for side in (0, 1))
    else:
        try:
            if hasattr(given, "columns"):  # it would unpack into columns, not rows
                raise TypeError
            low, high = (None, None) if given is None else given
        except (TypeError, ValueError):
            raise InputError(f"{option} must be (low, high), or a mapping from column names") from None
    floor = names.spread(-np.inf if low is None else low, option, default=-np.inf)
    ceiling = names.spread(np.inf if high is None else high, option, default=np.inf)
    names.refuse(~(floor <= ceiling), f"{option}'s low end must be a number no greater than its high end")
    if len(names) == 2 and _may_be_a_range_a_column(given, low, high):
        raise InputError(
            f"{option}: {given} could be the lows and the highs, or a range a column; name the columns"
        )
    return floor, ceiling


def _may_be_a_range_a_column(given: Any, *pairs: Any) -> bool:
    """A tuple of two arrays, as in `(X.min(0), X.max(0))`, passes if it covers the other reading too."""
    if not all(np.shape(pair) == (2,) and not is_mapping(pair) for pair in pairs):
        return False
    lows, highs = np.array(pairs, dtype=np.float64)
    is_plain = isinstance(given, tuple) and not all(isinstance(pair, list | tuple) for pair in pairs)
    return bool(lows[0] < lows[1] and highs[0] < highs[1] and not (is_plain and lows[1] <= highs[0]))
