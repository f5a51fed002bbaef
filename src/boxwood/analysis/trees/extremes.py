"""The highest or lowest value of one output's sum over a box."""

from dataclasses import replace

import numpy as np

from boxwood.analysis.asking import Effort, ask
from boxwood.analysis.searcher import Extreme
from boxwood.arrays import Ints
from boxwood.backends.base import Backend, Deadline, Status
from boxwood.model.scoring import NO_OUTPUT
from boxwood.query.cells import CellBox, constant_region
from boxwood.query.margins import OUT_OF_REACH
from boxwood.query.query import TreeQuery
from boxwood.query.restrict import Pruner

_MOST_NEAR_TIES = 32
_FINDS_BEFORE_HALVING = 3
_HALVINGS_OF_THE_BOUND = 8
_SHARE_FOR_THE_PROOF = 0.8


class ExtremeSearch:
    def __init__(
        self, pruner: Pruner, box: CellBox, output: int, sign: int, backend: Backend, effort: Effort
    ) -> None:
        self._pruner, self._box, self._output, self._sign = pruner, box, output, sign
        self._backend, self._effort, self._ensemble = backend, effort, pruner.ensemble
        self._sums = (output, NO_OUTPUT) if sign > 0 else (NO_OUTPUT, output)
        self._scale = pruner.margins.scaling.scale
        self._ruled_out: list[tuple[Ints, Ints]] = []
        self._relaxed = pruner.query(box, *self._sums, lead=0.0, align=False)
        """Its margin at a point, over the scale, is at least the point's value."""
        self.best = Extreme(box.anchor, self._value(box.anchor), self._relaxed.bound() / self._scale)

    def solve(self, deadline: Deadline) -> Extreme:
        """Ask for a better point until there is none. Failing that, lower the bound as time allows."""
        best, proof, finds = self.best, deadline.sooner(_SHARE_FOR_THE_PROOF * deadline.remaining()), 0
        while best.reached < best.bound and not best.reason:
            if len(self._ruled_out) >= _MOST_NEAR_TIES:
                return self._settle_for_rounding(proof)
            halve = finds >= _FINDS_BEFORE_HALVING and finds % 2 == 1
            self._probe((best.reached + best.bound) / 2 if halve else best.reached, proof)
            finds += 1
        undecided, reason = best.reached, best.reason
        for _ in range(_HALVINGS_OF_THE_BOUND if reason else 0):
            middle = (max(undecided, best.reached) + best.bound) / 2
            if self._probe(middle, deadline.sooner(deadline.remaining() / 2)) is Status.UNKNOWN:
                undecided = middle
        best.reason = reason if best.reached < best.bound else ""
        return best

    def _probe(self, value: float, deadline: Deadline) -> Status:
        """Is anything above this value?"""
        query = self._pruner.query(self._box, *self._sums, lead=np.nextafter(value, np.inf))
        status, _ = self._ask(query, deadline)
        if status is Status.NONE:
            self.best.bound = max(min(value, self.best.bound), self.best.reached)
        return status

    def _settle_for_rounding(self, deadline: Deadline) -> Extreme:
        """Many points are within rounding error of the best, so bound them together."""
        top = self._relaxed.margin(self.best.point)
        while True:
            status, point = self._ask(
                replace(self._relaxed, constant=self._relaxed.constant - top - 1), deadline
            )
            if point is None:
                break
            top = max(top, self._relaxed.margin(point))
        if status is Status.NONE:
            self.best.bound = max(min(self.best.bound, top / self._scale), self.best.reached)
        return self.best

    def _ask(self, query: TreeQuery, deadline: Deadline) -> tuple[Status, Ints | None]:
        query = replace(query, doubt=OUT_OF_REACH)  # so that the climb goes all the way
        for region in self._ruled_out:
            query = query.excluding(*region)
        answer = ask(self._backend, query, deadline, self._effort)
        self.best.reason = answer.reason
        if answer.point is not None:
            if (value := self._value(answer.point)) > self.best.reached:
                self.best.point, self.best.reached = answer.point, value
            else:
                trees = self._ensemble.trees_of([self._output])
                self._ruled_out.append(constant_region(self._ensemble, answer.point, trees))
        return answer.status, answer.point

    def _value(self, point: Ints) -> float:
        return self._sign * float(self._ensemble.sums(point[None])[0, self._output])
