"""Looks for another label in one box: rival by rival, and past near-ties."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from boxwood.analysis.asking import Effort, ask
from boxwood.arrays import Floats, Ints
from boxwood.backends.base import Backend, Deadline, Status
from boxwood.backends.box.sweep import Duels
from boxwood.errors import BackendError, DisagreementError
from boxwood.model.ensemble import Ensemble
from boxwood.query.cells import CellBox, constant_region
from boxwood.query.margins import OUT_OF_REACH, Margins
from boxwood.query.query import TreeQuery
from boxwood.query.restrict import Pruner

ORDER_DEPENDENT = "a near-tie depends on the order in which the model's threads add; set its n_jobs to 1"


@dataclass(frozen=True, eq=False)
class Finding:
    status: Status
    point: Ints | None = None
    query: Any = None
    """The one that gave the point."""
    reason: str = ""


@dataclass(eq=False)
class Attempt:
    """One backend's work on one row."""

    backend: Backend
    deadline: Deadline
    label_at: Callable[[Ints], int]
    """The model's class index at a point."""
    presolve: bool = True
    effort: Effort = field(default_factory=Effort)


class FlipSearch:
    """Not to be shared between threads."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self.margins = Margins.of(ensemble)
        self.pruner = Pruner(ensemble, self.margins)
        assert self.margins.contest is not None
        self.contest = self.margins.contest

    def rivals(self, sums: Floats, labels: Ints) -> Ints:
        """Each row's other classes, the most promising first."""
        if len(self.contest.output) == 2:
            return 1 - labels[:, None]
        behind = -sums.astype(np.float64)
        behind[np.arange(len(labels)), labels] = np.inf
        return np.argsort(behind, axis=1, kind="stable")[:, :-1]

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

    def settle(self, query: TreeQuery, label: int, rival: int, attempt: Attempt) -> Finding:
        """Ask until a point really loses the label. Around one that keeps it, the sums are the same: skip those."""
        doubt = ""
        while True:
            answer = ask(attempt.backend, query, attempt.deadline, attempt.effort, presolve=attempt.presolve)
            if answer.point is None:
                return Finding(Status.UNKNOWN if doubt else answer.status, reason=answer.reason or doubt)
            if attempt.label_at(answer.point) != label:
                return Finding(Status.FOUND, answer.point, query)
            margin = query.margin(answer.point)
            if margin < -2 * OUT_OF_REACH:
                raise BackendError(
                    f"the backend {attempt.effort.backend!r} returned a point that was ruled out"
                )
            if margin >= 0 and not self.ensemble.scoring.fixed_order:
                doubt = ORDER_DEPENDENT
            query = query.excluding(
                *constant_region(self.ensemble, answer.point, self._deciding(label, rival))
            )

    def _deciding(self, label: int, rival: int) -> Ints:
        forest = self.ensemble.forest
        if not self.contest.pairwise or forest.values.shape[1] > 1:
            return np.arange(len(forest.roots))
        return np.flatnonzero(np.isin(forest.outputs, self.contest.output[[label, rival]]))


def reconcile(first: Finding, second: Finding, names: tuple[str, str], row: int) -> Finding:
    """One finding from two backends'. A proof needs both; a replayed point needs one."""
    if {first.status, second.status} == {Status.FOUND, Status.NONE}:
        finder, prover = names if first.status is Status.FOUND else names[::-1]
        raise DisagreementError(
            f"row {row}: {prover} proved that the label holds, but {finder} found an input that changes it",
            first.query or second.query,
        )
    if Status.FOUND in (first.status, second.status):
        return first if first.status is Status.FOUND else second
    if first.status is Status.NONE and second.status is Status.UNKNOWN:
        return replace(second, reason=f"{names[0]} proved it, but the cross-check did not: {second.reason}")
    return first
