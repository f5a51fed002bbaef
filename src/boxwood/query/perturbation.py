"""How far each column may move: epsilon, its scale and direction, and clipping."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from boxwood.arrays import Floats
from boxwood.errors import InputError
from boxwood.model.model import InputHabits
from boxwood.query.names import is_mapping, is_per_column, listing
from boxwood.query.tables import Table, read_table

_STAYS_FIXED = "it is categorical or boolean, so no distance applies; name it in `free` to let it change"


@dataclass(frozen=True, eq=False)
class Perturbation:
    """A row's box is `row - down .. row + up`, inside `floor .. ceiling`. One entry a column."""

    down: Floats
    up: Floats
    floor: Floats
    ceiling: Floats

    @classmethod
    def resolve(
        cls,
        table: Table,
        radius: Floats,
        *,
        clip: Any,
        direction: Mapping[Hashable, str] | None,
        fixed: Iterable[Hashable] | None,
    ) -> Self:
        radius = np.where(table.movable & ~table.names.mask(fixed, "fixed"), radius, 0.0)
        down, up = radius.copy(), radius.copy()
        if direction is not None and not is_mapping(direction):
            raise InputError("direction must map column names to 'up' or 'down'")
        for name, way in () if direction is None else direction.items():
            if way not in ("up", "down"):
                raise InputError(f"direction of {name!r} must be 'up' or 'down', not {way!r}")
            (down if way == "up" else up)[table.names.index(name, "direction")] = 0.0

        floor, ceiling = _clip_limits(table, clip)
        floor, ceiling = np.where(radius > 0, floor, -np.inf), np.where(radius > 0, ceiling, np.inf)
        if clip is not None:
            outside = (table.values < floor) | (table.values > ceiling)
            table.refuse(outside, "the value lies outside `clip`, so its box would not hold it; widen `clip`")
        return cls(down, up, floor, ceiling)

    def bounds(self, rows: Floats) -> tuple[Floats, Floats]:
        with np.errstate(invalid="ignore", over="ignore"):
            lower, upper = rows - self.down, rows + self.up
        if np.isinf(self.down + self.up).any():  # inf - inf would read as a gap
            lower[rows == np.inf], upper[rows == -np.inf] = np.inf, -np.inf
        return np.maximum(lower, self.floor, out=lower), np.minimum(upper, self.ceiling, out=upper)


def column_radii(
    table: Table, epsilon: Any, scale: Any, reference: Any, fixed: Iterable[Hashable] | None
) -> Floats:
    """Epsilon in each column's own units."""
    radius = _non_negative(table, epsilon, "epsilon")
    unit = _column_units(table, scale, reference)
    frozen = (radius > 0) & (unit == 0) & table.movable & ~table.names.mask(fixed, "fixed") & (len(table) > 0)
    if is_per_column(epsilon):
        table.names.refuse(
            frozen, "it has an epsilon, but its scale is 0, so it could not move; use another scale"
        )
    elif isinstance(scale, str) and frozen.any():
        warnings.warn(
            f"these columns stay fixed, because their {scale} is 0: "
            f"{listing(table.names[index] for index in np.flatnonzero(frozen).tolist())}; "
            "use another scale to let them move, or name them in `fixed`",
            stacklevel=4,
        )
    with np.errstate(invalid="ignore"):
        return np.where((radius == 0) | (unit == 0), 0.0, radius * unit)


def _column_units(table: Table, scale: Any, reference: Any) -> Floats:
    """What a distance of 1 is in each column. Zero fixes the column."""
    if not isinstance(scale, str):
        if reference is not None:
            raise InputError("`reference` needs scale='iqr', 'std' or 'range'")
        units = np.ones(len(table.columns)) if scale is None else _non_negative(table, scale, "scale")
        table.names.refuse(np.isinf(units), "scale must be finite")
        return units
    if scale not in _SPREADS:
        raise InputError(f"scale must be 'iqr', 'std', 'range' or numbers, not {scale!r}")
    source = table
    if reference is not None:
        source = read_table(reference, table.measured_columns(), InputHabits())
    if len(source) < 2 and len(table):
        raise InputError(f"scale={scale!r} needs more than one row; pass the training rows as `reference`")
    units = np.zeros(len(table.columns))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for index in np.flatnonzero(table.movable) if len(source) else ():
            values = source.values[:, index].astype(np.float64)
            values = values[np.isfinite(values)]
            units[index] = _SPREADS[scale](values) if len(values) > 1 else 0.0
    return units


_SPREADS: dict[str, Any] = {
    "iqr": lambda values: np.ptp(np.percentile(values, [25, 75])),
    "std": lambda values: np.std(values, ddof=1),
    "range": np.ptp,
}


def _non_negative(table: Table, given: Any, option: str) -> Floats:
    values = table.names.spread(given, option, default=0.0)
    if is_per_column(given):
        table.names.refuse(~(values >= 0), f"{option} must be zero or more, not negative or NaN")
        table.names.refuse((values > 0) & (table.categorical | table.boolean), _STAYS_FIXED)
    elif not (values >= 0).all():
        raise InputError(f"{option} must be zero or more, not {given}")
    return values


def _clip_limits(table: Table, clip: Any) -> tuple[Floats, Floats]:
    low: Any
    high: Any
    try:
        if is_mapping(clip):
            lows = {name: -np.inf if low is None else low for name, (low, _) in clip.items()}
            low, high = lows, {name: np.inf if high is None else high for name, (_, high) in clip.items()}
        else:
            low, high = (None, None) if clip is None else clip
    except (TypeError, ValueError):
        raise InputError("clip must be (low, high), or a mapping from column names to such pairs") from None
    floor = table.names.spread(-np.inf if low is None else low, "clip", default=-np.inf)
    ceiling = table.names.spread(np.inf if high is None else high, "clip", default=np.inf)
    table.names.refuse(~(floor <= ceiling), "clip's low end must be a number no greater than its high end")
    return floor, ceiling
