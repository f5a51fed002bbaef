"""A network's nearest point in the L-infinity norm, to within a tolerance."""

from collections.abc import Callable

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.backends.base import Status
from boxwood.query.box import Box
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Aim, Bracket
from boxwood.search.goals import Goal
from boxwood.search.nearest import RadiusSearch
from boxwood.search.searcher import Searcher

_FIRST_RADIUS, _LARGEST_RADIUS = 2.0**-7, 2.0**40


class RealRadii:
    """Boxes of inputs around the anchor, inside `limits`. A column whose unit is 0 changes at its cost."""

    def __init__(self, limits: Box, units: Floats, costs: Floats, whole: Bools) -> None:
        self._limits, self._units, self._costs, self._whole = limits, units, costs, whole

    def box(self, radius: float) -> tuple[Box, float]:
        limits, costs = self._limits, self._units > 0
        reach = np.where(costs, radius, np.inf) * np.where(costs, self._units, 1.0)
        reach[self._costs > radius] = 0.0
        lower = np.maximum(limits.anchor - reach, limits.lower)
        upper = np.minimum(limits.anchor + reach, limits.upper)
        is_all = not ((lower > limits.lower) | (upper < limits.upper)).any()
        lower = np.where(self._whole, np.ceil(lower), lower)
        upper = np.where(self._whole, np.floor(upper), upper)
        return Box(lower, upper, limits.anchor), np.inf if is_all else float(np.nextafter(radius, np.inf))

    def of(self, point: Floats) -> float:
        """A radius at which `verify`'s box holds the point, in spite of rounding."""
        changed = (point < self._limits.anchor) | (point > self._limits.anchor)
        costs = (self._units > 0) & changed
        anchor, point, units = self._limits.anchor[costs], point[costs], self._units[costs]
        radius = float(np.max(np.abs(point - anchor) / units, initial=0))
        while ((point < anchor - radius * units) | (point > anchor + radius * units)).any():
            radius = float(np.nextafter(radius, np.inf))
        return float(self._costs[changed].max(initial=radius))


class NetworkRadiusSearch(RadiusSearch):
    is_incremental = False
    share_for_the_proof, share_for_a_bound = 0.7, 0.5

    def __init__(
        self,
        searcher: Searcher,
        suggest: Callable[..., Floats | None],
        goal: Goal,
        radii: RealRadii,
        tolerance: float,
    ) -> None:
        super().__init__(searcher, goal, radii, _FIRST_RADIUS)
        self._pgd, self._tolerance = suggest, tolerance

    def solve(self, attempt: Attempt) -> Bracket:
        self._suggest(0.0, attempt)
        self.polish(attempt)
        if cheap := attempt.incomplete():
            self.narrow(cheap, Aim.BOUND, self._tolerance / 2)
        return self.minimise(attempt)

    def probe(self, value: float, attempt: Attempt) -> Status:
        if (status := super().probe(value, attempt)) is Status.FOUND:
            self.upper = min(self.upper, value)  # a box's rounded edge can reach a point a little beyond it
        return status

    def just_below(self) -> float:
        return self.upper * (1 - self._tolerance)

    def between(self, low: float, high: float, aim: Aim) -> float:
        return np.inf if high == np.inf and low > _LARGEST_RADIUS else super().between(low, high, aim)

    def polish(self, attempt: Attempt) -> None:
        self.narrow(attempt, Aim.EXAMPLE, self._tolerance / 8, self._suggest)

    def _suggest(self, radius: float, attempt: Attempt) -> Status:
        """PGD, beside any backend: its points are replayed."""
        if (point := self._pgd(self.ball(radius).box, self.goal, self.point, attempt.deadline)) is None:
            return Status.UNKNOWN
        self.record(point, 0)
        self.upper = min(self.upper, radius)
        return Status.FOUND
