"""A network's nearest flip in the L-infinity norm, by halving between radii that hold and that break."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from boxwood.analysis.networks.flips import NetworkFlips
from boxwood.analysis.searcher import Bracket, Finding, Metric
from boxwood.arrays import Floats
from boxwood.backends.base import TIME_LIMIT, Deadline, Status
from boxwood.query.network_query import Region

_FIRST_RADIUS = 2.0**-7
_GALLOP = 4.0
_LARGEST_RADIUS = 2.0**40
_MOST_HALVINGS = 50

Decide = Callable[[Region, Deadline], Finding]


class NetworkNearest:
    """`limits` is as far as the row may move at all."""

    def __init__(self, flips: NetworkFlips, limits: Region, metric: Metric, deadline: Deadline) -> None:
        self._flips, self._limits, self._deadline = flips, limits, deadline
        self._units, self._tolerance = metric.units, metric.tolerance
        self._widest = min(max(self._radius_of(limits.lower), self._radius_of(limits.upper)), _LARGEST_RADIUS)
        self._bracket = Bracket()

    def solve(self) -> Bracket:
        bracket, radius = self._bracket, _FIRST_RADIUS / _GALLOP
        while bracket.point is None and radius < np.inf and not self._deadline.expired():
            radius = _GALLOP * radius if radius < self._widest else np.inf
            self._probe(min(radius, self._widest), self._falsify)
        self._lower_the_upper()
        self._raise_the_lower(self._flips.bound)
        # The climb's best is usually the true minimum, which one proof just inside it then confirms.
        while not self._is_solved() and not self._deadline.expired():
            radius = min(np.nextafter(bracket.upper * (1 - self._tolerance), np.inf), self._widest)
            if self._probe(radius, self._flips.find, share=0.5) is not Status.FOUND:
                break
            self._lower_the_upper()
        self._raise_the_lower(self._flips.find, share=0.5)
        if self._deadline.expired() or not bracket.reason:
            bracket.reason = TIME_LIMIT
        return replace(bracket, reason="") if self._is_solved() else bracket

    def _is_solved(self) -> bool:
        return self._bracket.lower >= self._bracket.upper * (1 - self._tolerance)

    def _falsify(self, region: Region, deadline: Deadline) -> Finding:
        return self._flips.falsify(region, deadline, self._bracket.point)

    def _lower_the_upper(self) -> None:
        bracket, failed = self._bracket, self._bracket.lower
        if bracket.point is not None and (self._units == 0).any():
            self._probe(0.0, self._falsify)
        for _ in range(_MOST_HALVINGS if bracket.point is not None else 0):
            if failed >= bracket.upper * (1 - self._tolerance / 8) or self._deadline.expired():
                return
            radius = (failed + bracket.upper) / 2
            if self._probe(radius, self._falsify) is not Status.FOUND:
                failed = radius

    def _raise_the_lower(self, decide: Decide, share: float = 1.0) -> None:
        bracket, undecided = self._bracket, self._widest
        for _ in range(_MOST_HALVINGS):
            undecided = min(undecided, bracket.upper)
            if (
                self._is_solved()
                or bracket.lower >= undecided * (1 - self._tolerance / 2)
                or self._deadline.expired()
            ):
                return
            radius = (bracket.lower + undecided) / 2
            if self._probe(radius, decide, share) is Status.UNKNOWN:
                undecided = radius

    def _probe(self, radius: float, decide: Decide, share: float = 1.0) -> Status:
        bracket, limits = self._bracket, self._limits
        deadline = self._deadline.sooner(share * self._deadline.remaining())
        lower, upper = self._box(radius)
        region = replace(limits, lower=lower, upper=upper, is_late=deadline.expired)
        finding = decide(region, deadline)
        if finding.point is not None:
            bracket.point, bracket.upper = finding.point, min(radius, self._radius_of(finding.point))
        elif finding.status is Status.NONE:
            is_everything = (region.lower == limits.lower).all() and (region.upper == limits.upper).all()
            bracket.lower = np.inf if is_everything else float(np.nextafter(radius, np.inf))
        else:
            bracket.reason = finding.reason
        return finding.status

    def _box(self, radius: float) -> tuple[Floats, Floats]:
        limits, reach = self._limits, np.where(self._units > 0, radius * self._units, np.inf)
        lower, upper = (
            np.maximum(limits.anchor - reach, limits.lower),
            np.minimum(limits.anchor + reach, limits.upper),
        )
        return np.where(limits.whole, np.ceil(lower), lower), np.where(limits.whole, np.floor(upper), upper)

    def _radius_of(self, point: Floats) -> float:
        """A radius at which `verify`'s box holds the point, in spite of rounding."""
        costs = self._units > 0
        anchor, point, units = self._limits.anchor[costs], point[costs], self._units[costs]
        radius = float(np.max(np.abs(point - anchor) / units, initial=0))
        while ((point < anchor - radius * units) | (point > anchor + radius * units)).any():
            radius = float(np.nextafter(radius, np.inf))
        return radius
