"""Sufficient reasons, or abductive explanations (Ignatiev, Narodytska and Marques-Silva, 2019).

A *field* is one of the user's columns, or a group of dummies. A reason keeps some fields at the row's values.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, sparse

from boxwood.arrays import Array, Bools, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status

_MOST_WRONG_GUESSES = 3


class Deletion:
    """Frees the fields in turn, and keeps each whose freeing lets the label change.

    A flip is quick to find and a proof is slow, so fields that show no flip at once are taken to be free,
    and one proof at the end covers them all. The caller puts each `trial()` to a search.
    """

    def __init__(self, order: Ints, free: Bools) -> None:
        self.order: list[int] = order[~free[order]].tolist()
        self.free, self.waiting = free.copy(), list(self.order)
        self.assumed: list[int] = []
        self.witnesses: dict[int, tuple[Array, Bools]] = {}
        """For each needed field, a flip that changes no other kept one, and the fields that it changes."""
        self.reason = ""
        """Why a search failed, which ends the deletion."""
        self._run, self._wrong_guesses = 1, 0

    @property
    def is_over(self) -> bool:
        return bool(self.reason) or not (self.waiting or self.assumed)

    @property
    def needs_an_answer(self) -> bool:
        return not self.waiting or self._wrong_guesses >= _MOST_WRONG_GUESSES

    def trial(self, *, with_next: bool = True) -> Bools:
        """The fields that may change in the next query. Runs of them grow while they succeed."""
        moving = self.free.copy()
        moving[self.assumed + (self._tried() if with_next else [])] = True
        return moving

    def learn(self, answer: Answer, changed: Bools) -> None:
        """`changed` marks the fields in which the answer's point differs from the row.

        An UNKNOWN without a reason is a quick look that found nothing.
        """
        tried = self._tried()
        if answer.reason:
            self.reason = answer.reason
        elif answer.point is None:
            self.assumed += tried
            del self.waiting[: len(tried)]
            self._run = 2 * self._run if answer.status is Status.NONE else 1
            if answer.status is Status.NONE:
                self.free[self.assumed], self.assumed = True, []
        elif len(involved := [field for field in tried if changed[field]]) > 1:
            self._run = len(tried) // 2
        elif involved:
            self.keep(involved[0], answer.point, changed)
            self._run = max(1, len(tried) // 2)
        else:  # keep the last field that was wrongly assumed, and look again at all that leant on it
            field = next(field for field in reversed(self.assumed) if changed[field])
            self.assumed.remove(field)
            self.waiting += [other for other, (_, used) in self.witnesses.items() if used[field]]
            self.witnesses = {other: found for other, found in self.witnesses.items() if not found[1][field]}
            self.witnesses[field], self._wrong_guesses = (answer.point, changed), self._wrong_guesses + 1

    def keep(self, field: int, witness: Array, changed: Bools) -> None:
        self.witnesses[field] = witness, changed
        self.waiting.remove(field)

    def _tried(self) -> list[int]:
        return self.waiting[: self._run]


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
