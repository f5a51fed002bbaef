"""The largest difference between two models' scores."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.base import Answer, Status
from boxwood.model.floats import TINY
from boxwood.model.score import both_ways
from boxwood.query.box import Box
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Aim, ScoreMinimiser
from boxwood.search.goals import Within
from boxwood.search.pairs.excess import enclosed
from boxwood.search.pairs.properties import PairProperty, ScoresDiffer, side_by_side
from boxwood.search.pairs.queries import PairBox

_COARSEST = 1e-3
"""As a share of the scores: a rounding that is larger than this does not count as exact."""


class Breaker(Protocol):
    def breaking(self, box: Box, property_: PairProperty, attempt: Attempt) -> Answer: ...

    def inputs(self, points: Array, rows: Ints, *, nearest: bool) -> Floats: ...

    def box_of(self, box: Box) -> PairBox: ...


class LargestDifference(ScoreMinimiser):
    """It minimises minus the difference, by asking whether the models agree within ever larger amounts."""

    def __init__(
        self, searcher: Breaker, box: Box, agreement: Callable[[Within], ScoresDiffer], is_share: bool
    ) -> None:
        self._searcher, self._box, self._agreement, self._is_share = searcher, box, agreement, is_share
        self._asked, whole = agreement(Within(0.0, is_share)), searcher.box_of(box)
        sides = self._asked.sides
        axes = zip(*(both_ways(side.model.n_outputs) for side in sides), strict=False)
        self._rounding = max(whole.rounding(*pair) for pair in axes)
        self._rounding += (len(self._asked.model.trees.roots) + 2) * 2 / whole.scale
        self._rounding += sum(
            8 * float(np.finfo(side.model.scoring.base.dtype).eps) * (1 + np.abs(sums.ends).max())
            for side, sums in zip(sides, whole.sums, strict=True)
        )
        bound = 0.0 if self._asked.is_the_same_in(whole) else self._most([sums.ends for sums in whole.sums])
        size, self.resolution = self._measure(box.anchor)
        super().__init__(-max(bound, size), -size, box.anchor)

    def just_below(self) -> float:
        return self.upper - self.resolution

    def between(self, low: float, high: float, aim: Aim) -> float:
        return max(super().between(low, high, aim), 4 * high - 1) if low > -np.inf else 4 * high - 1

    def probe(self, value: float, attempt: Attempt) -> Status:
        answer = self._searcher.breaking(self._box, self._agreement(Within(-value, self._is_share)), attempt)
        if answer.point is not None:
            size, self.resolution = self._measure(answer.point)
            self.point, self.upper = answer.point, min(-size, value)
        elif answer.status is Status.NONE:
            self.lower = value
        else:
            self.reason = answer.reason
        return answer.status

    def is_solved(self) -> bool:
        return self.lower >= self.just_below()

    def _measure(self, point: Array) -> tuple[float, float]:
        """Return the difference that every platform shows, and how much more rounding could make of it."""
        asked, inputs = self._asked, self._searcher.inputs(point[None], np.zeros(1, np.intp), nearest=False)
        ways = side_by_side(asked.sides, asked.model.possible_sums(inputs))
        size = min(asked.size_at(*way) for way in ways)
        room = 1.25 * self._rounding
        most = self._most([(sums.astype(float) - room, sums.astype(float) + room) for sums in ways[0]])
        scale = 1.0 if self._is_share else max(abs(old.values(ways[0][0])[0]) for old, _ in asked.scores)
        return size, float(np.fmin(most - size, _COARSEST * (size + scale))) + 1e-7 * size + TINY

    def _most(self, ends: list[tuple[Floats, Floats]]) -> float:
        """Return a bound on the difference while each side's sums are between its ends."""
        bounds = []
        for scores in self._asked.scores:
            before, after = (
                np.ravel(enclosed(side.model, score, *sums))
                for side, score, sums in zip(self._asked.sides, scores, ends, strict=True)
            )
            with np.errstate(all="ignore"):
                gaps = np.abs(after[:, None] - before) / (np.abs(before) if self._is_share else 1)
            is_open = np.isnan(gaps).any() or (self._is_share and before[0] <= 0 <= before[1])
            bounds.append(np.inf if is_open else float(gaps.max()))
        return max(bounds)
