"""Projected gradient steps: the cheap way to a counterexample, and away from a solver's near miss."""

import numpy as np

from boxwood.arrays import Floats
from boxwood.backends.base import Deadline
from boxwood.query.network_query import NetworkQuery, Region

_STEPS = 30
_FIRST_STRIDE, _LAST_STRIDE = 0.3, 0.01
"""As shares of the box's width."""
_MOMENTUM = 0.5
_CLEAR_ULPS = 1000


def plain_starts(region: Region) -> Floats:
    """The row itself, the centre and the two extreme corners."""
    return np.array([region.anchor, region.lower / 2 + region.upper / 2, region.lower, region.upper])


def random_starts(region: Region, count: int) -> Floats:
    shares = np.random.default_rng(0).random((count, len(region.lower)))
    return np.asarray(region.lower + shares * (region.upper - region.lower))


def climb(
    query: NetworkQuery,
    starts: Floats,
    deadline: Deadline,
    *,
    any_line: bool = False,
    to_the_top: bool = False,
) -> tuple[Floats, float]:
    """The best point found, and its margin. With `any_line`, one of the query's lines is enough.

    Unless `to_the_top`, it stops at a margin that no order of the library's additions is likely to undo.
    """
    region, network = query.region, query.region.network
    widths, each = region.upper - region.lower, np.arange(len(starts))
    positions, velocity = starts, np.zeros_like(starts)
    best, best_margin = region.nearest(starts[0]), -np.inf
    with np.errstate(all="ignore"):
        for stride in np.geomspace(_FIRST_STRIDE, _LAST_STRIDE, _STEPS):
            points = region.nearest(positions)
            scores, winners = network.forward(points)
            lines = scores @ query.directions.T + query.constants
            line = lines.argmax(axis=1) if any_line else lines.argmin(axis=1)
            margins = lines[each, line]
            if margins.max() > best_margin:
                best, best_margin = points[margins.argmax()], float(margins.max())
            clear = _CLEAR_ULPS * float(np.finfo(network.precision).eps) * (1 + np.abs(scores[0]).max())
            if (best_margin > clear and not to_the_top) or deadline.expired() or not widths.any():
                break
            slopes = network.gradients(query.directions[line], winners)
            velocity = _MOMENTUM * velocity + slopes / (
                np.abs(slopes * widths).sum(axis=1, keepdims=True) + 1e-300
            )
            positions = np.clip(positions + stride * widths * np.sign(velocity), region.lower, region.upper)
    return best, best_margin
