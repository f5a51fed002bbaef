"""Exact answers about the float64 number line."""

from collections.abc import Callable
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats

FLOAT64_MAX = float(np.finfo(np.float64).max)
FLOAT32_MAX = float(np.finfo(np.float32).max)
FLOAT64_MAX = float(np.finfo(np.float64).max)
FLOAT32_RANGE = (-FLOAT32_MAX, FLOAT32_MAX)
TINY = 5e-324  # `x >= TINY` is `x > 0`

_SIGN = np.uint64(1 << 63)


def last_true(holds: Callable[[Floats], Bools], count: int) -> Floats:
    """For `count` tests that each hold up to some float64 and fail after it, find that float.

    `holds` gets one candidate a test. The answer is -inf where no finite float passes, and inf
    where they all do.
    """
    lowest, highest = np.full(count, -FLOAT64_MAX), np.full(count, FLOAT64_MAX)
    passing, failing = _position(lowest), _position(highest)
    with np.errstate(all="ignore"):
        for _ in range(64):
            middle = passing + (failing - passing) // np.uint64(2)
            passed = holds(_float_at(middle))
            passing, failing = np.where(passed, middle, passing), np.where(passed, failing, middle)
        return np.where(holds(highest), np.inf, np.where(holds(lowest), _float_at(passing), -np.inf))


def floats_around(values: Floats, reach: int, precision: Any) -> Floats:
    """For each value, the consecutive finite floats of this precision around it, `reach` on each side."""
    whole, top = np.dtype(f"i{np.dtype(precision).itemsize}"), np.finfo(precision).max
    sizes = np.abs(values).clip(max=top).astype(precision).view(whole).astype(np.int64)
    places = np.where(values < 0, -sizes, sizes)[:, None] + np.arange(-reach, reach + 1)
    sizes = np.abs(places).clip(max=top.view(whole)).astype(whole).view(precision)
    return np.asarray(np.where(places < 0, -sizes, sizes), dtype=np.float64)


def moderate_value_between(lows: Floats, highs: Floats) -> Floats:
    """A number well inside each closed interval, and no further from zero than it need be."""
    with np.errstate(over="ignore"):
        low = np.maximum(lows, 2 * np.minimum(highs, 0) - 1)
        high = np.minimum(highs, 2 * np.maximum(lows, 0) + 1)
    return np.asarray(np.clip(low / 2 + high / 2, lows, highs))


def floor_to_float32(values: Floats) -> Floats:
    """The largest float32 that is not above each value."""
    with np.errstate(over="ignore"):
        nearest = values.astype(np.float32)
        return np.where(nearest > values, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def cut_after_float32_cast(threshold: Any, *, strict: bool = False) -> Floats:
    """The largest float64 `x` with `float32(x) <= threshold`, or `<` if `strict`."""
    threshold = np.asarray(threshold, dtype=np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = threshold.astype(np.float32)
        too_high = nearest >= threshold if strict else nearest > threshold
        below = np.where(too_high, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        above = np.nextafter(below, np.float32(np.inf))
        # The cast overflows as if 2**128 were the next float32.
        low, high = (np.clip(side.astype(np.float64), -(2.0**128), 2.0**128) for side in (below, above))
        halfway = (low + high) / 2
        cut = np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))
    return np.where(below == np.inf, np.inf, np.where(too_high & (nearest == -np.inf), -np.inf, cut))


def _position(values: Floats) -> Array:
    bits = values.view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _float_at(positions: Array) -> Floats:
    return np.where(positions & _SIGN, positions ^ _SIGN, ~positions).view(np.float64)


def off_the_edge_of_zero(values: Floats) -> Floats:
    """LightGBM reads this one number as 0 in an array, and as below 0 in an Arrow or polars table."""
    return np.where(values == -float(np.float32(1e-35)), 0.0, values)
