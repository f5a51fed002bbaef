"""Projected gradient descent (PGD: Madry et al., 2018), with momentum. It can only find."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from boxwood.arrays import Floats
from boxwood.backends.base import NEEDS_SEARCH, Answer, Deadline, Status
from boxwood.query.networks.query import Disjunction, NetworkQuery, stacked

_STEP_SIZES = np.geomspace(0.3, 0.01, 30)
"""As shares of the box's width."""
_MOMENTUM = 0.5
_CLEAR_ULPS = 1000
_RESTARTS = 12


class PgdBackend:
    """A disjunction gets one run from the plain starts. A query that is still open gets random restarts."""

    name = "gradient"

    def accepts(self, query: Any) -> bool:
        return isinstance(query, NetworkQuery | Disjunction)

    def solve(self, query: NetworkQuery | Disjunction, deadline: Deadline) -> Answer:
        if isinstance(query, Disjunction):
            point, margin = pgd(query.queries, None, deadline)
        else:
            shares = np.random.default_rng(0).random((_RESTARTS, len(query.lower)))
            point, margin = pgd([query], query.lower + shares * (query.upper - query.lower), deadline)
        return Answer(Status.FOUND, point) if margin >= 0 else Answer(Status.UNKNOWN, reason=NEEDS_SEARCH)

    def incomplete(self) -> Self:
        return self


def pgd(queries: Sequence[NetworkQuery], starts: Floats | None, deadline: Deadline) -> tuple[Floats, float]:
    """The point with the best margin in any of the queries, and that margin.

    By default it starts from the anchor, the centre and two corners. Unless the query `wants_best`, it stops
    at a margin that no order of the library's additions is likely to undo.
    """
    region, network = queries[0].region, queries[0].region.network
    if starts is None:
        starts = np.array([region.anchor, region.lower / 2 + region.upper / 2, region.lower, region.upper])
    directions, constants = stacked(queries)
    lines = directions.reshape(constants.size, -1).T
    widths, each = region.upper - region.lower, np.arange(len(starts))
    positions, velocity = starts, np.zeros_like(starts)
    best, best_margin = region.nearest(starts[0]), -np.inf
    with np.errstate(all="ignore"):
        for step_size in _STEP_SIZES:
            points = region.nearest(positions)
            scores, winners = network.forward(points)
            entries = (scores @ lines).reshape(-1, *constants.shape) + constants  # points x queries x entries
            query = entries.min(axis=2).argmax(axis=1)
            entry = entries[each, query].argmin(axis=1)
            margins = entries[each, query, entry]
            if margins.max() > best_margin:
                best, best_margin = points[margins.argmax()], float(margins.max())
            clear = _CLEAR_ULPS * float(np.finfo(network.precision).eps) * (1 + np.abs(scores[0]).max())
            if (best_margin > clear and not queries[0].wants_best) or deadline.expired() or not widths.any():
                break
            slopes = network.gradients(directions[query, entry], winners)
            length = np.abs(slopes * widths).sum(axis=1, keepdims=True) + 1e-300
            velocity = _MOMENTUM * velocity + slopes / length
            moved = np.clip(positions + step_size * widths * np.sign(velocity), region.lower, region.upper)
            region.with_one_of_each_group(moved, velocity)
            if (moved == positions).all() and (velocity * slopes >= 0).all():  # each is at a best corner
                break
            positions = moved
    return best, best_margin
