"""Sufficient reasons, or abductive explanations (Ignatiev, Narodytska and Marques-Silva, 2019).

A *field* is one of the user's columns, or a group of dummies. A reason keeps some fields at the row's values.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, sparse

from boxwood.arrays import Array, Bools, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status


class Deletion:
    """Frees the fields in turn, and keeps each whose freeing lets the label change.

    The caller puts each `trial()` to a search, so that many rows can go to a backend together.
    """

    def __init__(self, order: Ints, free: Bools) -> None:
        self.free = free
        self.waiting: list[int] = order[~free[order]].tolist()
        self.witnesses: dict[int, Array] = {}
        """For each field that is needed, a point that differs from the row only there and in free fields."""
        self.postponed: list[int] = []
        self.reason = ""
        self._run = 1

    def trial(self) -> list[int]:
        """The fields to free next. Runs grow while they succeed."""
        return self.waiting[: self._run]

    def learn(self, answer: Answer, changed: Bools | None) -> None:
        """`changed` marks the fields in which the answer's point differs from the row."""
        tried = self.trial()
        if answer.status is Status.NONE:
            self.free[tried] = True
            del self.waiting[: len(tried)]
            self._run += 1 + self._run // 2
            return
        involved = tried if changed is None else [field for field in tried if changed[field]]
        if answer.point is not None and len(involved) == 1:
            self.witnesses[involved[0]] = answer.point
            self.waiting.remove(involved[0])
        elif len(tried) == 1:  # with more fields free, a point is easier to find
            self.postponed.append(self.waiting.pop(0))
            self.reason = answer.reason
        self._run = max(1, len(tried) // 2)

    def retry(self) -> None:
        self.waiting, self.postponed = self.postponed, []


def smallest_reason(
    best: Bools, conflicts: list[Bools], counterexample: Callable[[Bools], Bools | Answer], deadline: Deadline
) -> tuple[Bools, int, str]:
    """A reason no larger than `best`, a lower bound on any reason's size, and why they differ, if they do.

    A conflict is a set of fields whose change alone flips the label, so every reason holds one of them. The
    least set that meets all known conflicts is either a reason, or shows a new conflict.
    """
    lower, size = min(1, int(best.sum())), len(best)
    while lower < best.sum():
        if deadline.expired():
            return best, lower, TIME_LIMIT
        cover = optimize.LinearConstraint(sparse.csr_array(np.array(conflicts, dtype=np.float64)), lb=1)
        limit = {"time_limit": min(deadline.remaining(), 1e6), "mip_rel_gap": 0}
        found = optimize.milp(np.ones(size), constraints=cover, integrality=1, bounds=(0, 1), options=limit)
        if not found.success:
            return best, lower, TIME_LIMIT
        kept = found.x > 0.5
        lower = max(lower, int(kept.sum()))
        # Until it is a reason, add the field of each new conflict that is in most of the others.
        while lower < best.sum() and not isinstance(conflict := counterexample(kept), Answer):
            conflicts.append(conflict)
            kept[np.argmax(np.sum(conflicts, axis=0) * conflict)] = True
        if lower < best.sum():
            assert isinstance(conflict, Answer)
            if conflict.status is not Status.NONE:
                return best, lower, conflict.reason
            best = kept if kept.sum() < best.sum() else best
    return best, lower, ""
