"""The highest or lowest value of one of a network's scores over a box."""

import numpy as np

from boxwood.analysis.asking import PRESOLVE, Effort, ask
from boxwood.analysis.networks.climb import climb, plain_starts
from boxwood.analysis.networks.flips import BOUNDS, TOO_WIDE
from boxwood.analysis.searcher import Extreme
from boxwood.arrays import Floats
from boxwood.backends.auto import StagedBackend
from boxwood.backends.base import Backend, Deadline, Status
from boxwood.query.network_query import NetworkQuery, Region

_FIRST_GAP = 1e-4
"""As a share of how far the score can move."""
_GAP_GROWTH = 4.0
_FINDS_BEFORE_HALVING = 3


def find_extreme(
    region: Region, direction: Floats, backend: Backend, effort: Effort, deadline: Deadline
) -> Extreme:
    """Ask for a point that is better by a small gap, which grows only as far as rounding forces it to."""
    score = NetworkQuery(region, direction[None], np.zeros(1), wants_best=True)
    effort.backend = BOUNDS if effort.backend == PRESOLVE else effort.backend
    point, reached = climb(score, plain_starts(region), deadline, to_the_top=True)
    best = Extreme(point, reached, score.bound())
    if isinstance(backend, StagedBackend):
        best.bound = region.bounds.tuned_highest(direction, reached, deadline.expired)
    if region.bounds.may_overflow:
        best.reason = TOO_WIDE
        return best
    gap = max(_FIRST_GAP * (best.bound - score.margin(region.anchor)), 2 * region.rounding(direction, point))
    finds = 0
    while best.reached + gap < best.bound:
        # A MILP solver returns its optimum at once; for one that finds only what is asked for, halve.
        goal = max(
            best.reached + gap, (best.reached + best.bound) / 2 if finds >= _FINDS_BEFORE_HALVING else -np.inf
        )
        answer = ask(backend, score.needing(goal), deadline, effort, presolve=False)
        finds += answer.point is not None
        if answer.status is Status.NONE:
            best.bound = goal
        elif answer.point is None:
            best.reason = answer.reason
            break
        else:
            point, reached = climb(score, answer.point[None], deadline, to_the_top=True)
            if reached < goal - gap / 2:
                gap *= _GAP_GROWTH
            if reached > best.reached:
                best.point, best.reached = point, reached
    return best
