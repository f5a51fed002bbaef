"""Short decimals."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np


def shortest_between(near: float, far: float) -> float:
    """Return the roundest decimal from one number to the other, and of those the nearest to the first."""
    low, high = sorted((near, far))
    if low <= 0 <= high:
        return 0.0
    if np.isfinite(near):
        written, rounding = Decimal(repr(float(near))), ROUND_CEILING if far > near else ROUND_FLOOR
        for place in range(written.adjusted() + 1, written.adjusted() - 17, -1):
            if low <= (short := float(written.quantize(Decimal(f"1e{place}"), rounding))) <= high:
                return short
    return near
