"""Looks for another label in one box: rival by rival, and past near-ties."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from boxwood.analysis.asking import ask
from boxwood.analysis.searcher import Attempt, Finding
from boxwood.arrays import Ints
from boxwood.backends.base import Status
from boxwood.backends.box.sweep import Duels
from boxwood.errors import BackendError
from boxwood.query.cells import CellBox, constant_region
from boxwood.query.margins import OUT_OF_REACH
from boxwood.query.query import TreeQuery
from boxwood.query.restrict import Pruner

ORDER_DEPENDENT = "a near-tie depends on the order in which the model's threads add; set its n_jobs to 1"


class FlipSearch:
    """Not to be shared between threads."""

    def __init__(self, pruner: Pruner) -> None:
        self.ensemble, self.margins, self.pruner = pruner.ensemble, pruner.margins, pruner
        assert self.margins.contest is not None
        self.contest = self.margins.contest

    def duels(self, labels: Ints, rivals: Ints) -> Duels:
        plus = self.contest.output[rivals]
        minus = np.repeat(self.contest.output[labels][:, None], rivals.shape[1], axis=1)
        constant = self.margins.constant(plus, minus, self.contest.lead[labels[:, None], rivals])
        parts = (plus, minus, constant, self.margins.doubt(plus, minus))
        return Duels(*(np.ascontiguousarray(part, dtype=np.int64) for part in parts))

    def query(self, box: CellBox, label: int, rival: int) -> TreeQuery:
        output = self.contest.output
        return self.pruner.query(box, output[rival], output[label], self.contest.lead[label, rival])

    def find(self, box: CellBox, label: int, rivals: Iterable[int], attempt: Attempt) -> Finding:
        """A point in the box with another label than `label`, or the proof that there is none."""
        finding = Finding(Status.NONE)
        for rival in rivals:
            duel = self.settle(self.query(box, label, rival), label, rival, attempt)
            if duel.status is Status.FOUND:
                return duel
            if duel.status is Status.UNKNOWN:
                finding = duel
        return finding

    def settle(
        self, query: TreeQuery, label: int, rival: int, attempt: Attempt, cheaper_than: float = np.inf
    ) -> Finding:
        """Ask until a point really does it, ruling out the region around each one that does not."""
        doubt, beaten = "", {label}
        while True:
            answer = ask(attempt.backend, query, attempt.deadline, attempt.effort, presolve=attempt.presolve)
            point = answer.point
            if point is None:
                return Finding(Status.UNKNOWN if doubt else answer.status, reason=answer.reason or doubt)
            if query.margin(point) < -2 * OUT_OF_REACH:
                raise BackendError(
                    f"the backend {attempt.effort.backend!r} returned a point that was ruled out"
                )
            winner = attempt.label_at(point)
            if query.cost_of(point) >= cheaper_than:  # and so is every point farther out
                lower = np.where(point > query.anchor, point, query.lower)
                query = query.excluding(lower, np.where(point < query.anchor, point, query.upper))
            elif attempt.accepts(winner, label):
                return Finding(Status.FOUND, point, query)
            elif winner not in beaten:  # a target has to beat this class too
                beaten.add(winner)
                box = CellBox(query.lower, query.upper, query.anchor)
                query = replace(query, also=(*query.also, self.query(box, winner, rival)))
            else:  # a near-tie, which ends the same way wherever the trees keep these leaves
                if not self.ensemble.scoring.fixed_order and query.is_solved_by(point):
                    doubt = ORDER_DEPENDENT
                outputs = (
                    self.contest.output[[winner, rival]] if self.contest.pairwise else self.contest.output
                )
                query = query.excluding(
                    *constant_region(self.ensemble, point, self.ensemble.trees_of(outputs))
                )
