"""The nearest flip in the L-infinity norm: a search over the radii at which the box crosses a threshold."""

from dataclasses import replace

import numpy as np

from boxwood.analysis.searcher import Attempt, Bracket, Finding
from boxwood.analysis.trees.flips import FlipSearch
from boxwood.arrays import Ints
from boxwood.backends.auto import box_backend_of
from boxwood.backends.base import NEEDS_SEARCH, TIME_LIMIT, Status
from boxwood.backends.box import BoxBackend
from boxwood.backends.box.descent import Descent
from boxwood.query.distances import Radii

_GALLOP = 2.0
_CLOSE_ENOUGH = 0.05
"""Cheap probes stop once they have the radius to within this share."""
_SHARE_FOR_THE_PROOF = 0.95


class RadiusSearch:
    def __init__(
        self,
        search: FlipSearch,
        radii: Radii,
        label: int,
        rivals: Ints,
        attempt: Attempt,
        first_radius: float,
    ) -> None:
        self._search, self._radii, self._label, self._attempt = search, radii, label, attempt
        self._first_radius = first_radius
        self._safe_below = dict.fromkeys(rivals.tolist(), 0.0)
        """Each rival has been ruled out at every radius below this."""
        self.bracket = Bracket()

    def solve(self) -> Bracket:
        attempt, backend = self._attempt, box_backend_of(self._attempt.backend)
        if backend is None:
            self._bisect(attempt)
            return self.bracket
        self.estimate()
        if not self.bracket.is_closed:
            proof = replace(
                attempt, deadline=attempt.deadline.sooner(_SHARE_FOR_THE_PROOF * attempt.deadline.remaining())
            )
            if self.bracket.point is not None:
                self._descend(proof)
            self._bisect(attempt)
        return self.bracket

    def estimate(self) -> Bracket:
        """Narrow the bracket with the climb and the root's bound alone."""
        self._bisect(replace(self._attempt, backend=BoxBackend(exact=False)), _CLOSE_ENOUGH)
        return self.bracket

    def _bisect(self, attempt: Attempt, tolerance: float = 0.0) -> None:
        """Gallop up to a flip, and then halve. A radius that stays undecided is passed over."""
        bracket, undecided = self.bracket, 0.0
        while not bracket.is_closed:
            start = max(bracket.lower, undecided)
            if start >= bracket.upper * (1 - tolerance) and (undecided or tolerance):
                bracket.reason = bracket.reason or NEEDS_SEARCH
                return
            if attempt.deadline.expired():
                bracket.reason = TIME_LIMIT
                return
            if bracket.point is None:
                radius = max(_GALLOP * start, self._first_radius)
            else:
                radius = min(start + (bracket.upper - start) / 2, np.nextafter(bracket.upper, -1))
            finding, grows_at = self._probe(radius, attempt)
            if finding.status is Status.UNKNOWN:
                undecided, bracket.reason = grows_at, finding.reason

    def _probe(self, radius: float, attempt: Attempt) -> tuple[Finding, float]:
        box, grows_at = self._radii.box(radius)
        finding = Finding(Status.NONE)
        for rival, safe_below in self._safe_below.items():
            if safe_below <= radius:
                duel = self._search.find(box, self._label, [rival], attempt)
                if duel.point is not None:
                    self._record(duel.point)
                    return duel, grows_at
                if duel.status is Status.NONE:
                    self._rule_out(rival, grows_at)
                else:
                    finding = duel
        return finding, grows_at

    def _descend(self, attempt: Attempt) -> None:
        """Search just inside the best radius. Each find shrinks the box, and the same search goes on."""
        bracket = self.bracket
        for rival in self._safe_below:
            descent = None
            while self._safe_below[rival] < bracket.upper:
                box, _ = self._radii.box(np.nextafter(bracket.upper, -1))
                if descent is None:
                    descent = Descent(self._search.query(box, self._label, rival))
                else:
                    descent.narrow(box.lower, box.upper)
                answer = attempt.effort.timed(BoxBackend.name, descent.next, attempt.deadline)
                if answer.status is Status.NONE:
                    self._rule_out(rival, bracket.upper)
                elif answer.point is not None and attempt.is_goal(answer.point, self._label):
                    self._record(answer.point)
                else:  # a near-tie, or no time left
                    break

    def _record(self, point: Ints) -> None:
        self.bracket.point, self.bracket.upper = point, self._radii.of(point)

    def _rule_out(self, rival: int, below: float) -> None:
        self._safe_below[rival] = below
        self.bracket.lower = min(*self._safe_below.values(), self.bracket.upper)
