"""Puts queries to a backend, and holds the backend to its contract."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.backends import tree_heuristic
from boxwood.backends.base import (
    MEMORY_LIMIT,
    TIME_LIMIT,
    Answer,
    Backend,
    Deadline,
    IncrementalSolver,
    Status,
    capability,
)
from boxwood.compiled import clock
from boxwood.errors import BackendError, InputError
from boxwood.query.box import Box

PRESOLVE = "presolve"


@dataclass
class Effort:
    """What one row has cost so far."""

    backend: str = PRESOLVE
    """The last one that was asked."""
    query: Any = None
    """The last one that gave a point."""
    encode_seconds: float = 0.0
    solve_seconds: float = 0.0
    size: dict[str, int] = field(default_factory=dict)
    """Of the largest encoding."""


@dataclass(eq=False)
class Attempt:
    """One backend's work on one row."""

    backend: Backend
    deadline: Deadline
    presolve: bool = True
    """Try the query's own simple bound first."""
    effort: Effort = field(default_factory=Effort)
    incremental: bool = False
    theory: Callable[[Any, "Attempt"], Answer] | None = None
    """Where columns are linked, it asks in the attempt's place until a point is a real input's."""
    solver: IncrementalSolver | None = field(default=None, init=False)
    """If `incremental`: the one that found the last answer's point, and can go on."""

    def share(self, fraction: float) -> "Attempt":
        """The same, with a part of the time that is left."""
        return replace(self, deadline=self.deadline.sooner(fraction * self.deadline.remaining()))

    def suggesting(self) -> "Attempt":
        """For trees: a quick look for a point, which does not count as the row's effort."""
        return replace(self, backend=tree_heuristic(), effort=Effort())

    def incomplete(self) -> "Attempt | None":
        form = capability(self.backend, "incomplete")
        return replace(self, backend=form()) if form else None

    def ask(self, query: Any) -> Answer:
        self.solver = None
        if not self.backend.accepts(query):
            raise InputError(
                f"the backend {self.backend.name!r} does not take this kind of query; use 'auto'"
            )
        if self.presolve and query.bound() < 0:
            return Answer(Status.NONE)
        if self.theory is not None:
            return self.theory(query, self)
        answer = self._run(partial(self._start, query), query)
        if answer.point is not None:
            self.effort.query = query
        return answer

    def _start(self, query: Any, deadline: Deadline) -> Answer:
        if self.incremental and (start := capability(self.backend, "incremental")):
            self.solver = start(query)
        return self.solver.solve(deadline) if self.solver else self.backend.solve(query, deadline)

    def resume(self, box: Box, budget: float) -> Answer:
        """The last query again, in a smaller box or budget."""
        assert self.solver is not None
        self.solver.tighten(box.lower, box.upper, budget)
        return self._run(self.solver.solve, replace(self.effort.query, lower=box.lower, upper=box.upper))

    def raise_margin(self, amount: int) -> Answer | None:
        """The last query again, for a margin that is higher by this much; None if it must be asked afresh."""
        if amount <= 0 or not (raise_margin := capability(self.solver, "raise_margin")):
            return None
        assert self.solver is not None
        raise_margin(amount)
        return self._run(self.solver.solve, self.effort.query)

    def _run(self, solve: Callable[[Deadline], Answer], query: Any) -> Answer:
        effort, name, started = self.effort, self.backend.name, clock.now()
        try:
            last = "" if effort.backend == PRESOLVE else effort.backend
            if self.deadline.expired():
                answer = Answer(Status.UNKNOWN, reason=TIME_LIMIT, stage=last)
            else:
                answer = solve(self.deadline)
        except MemoryError:
            answer = Answer(Status.UNKNOWN, reason=MEMORY_LIMIT)
        if not isinstance(answer, Answer) or not isinstance(answer.status, Status):
            raise BackendError(f"the backend {name!r} must return a boxwood.Answer with a boxwood.Status")
        effort.backend = answer.stage or name
        effort.encode_seconds += answer.encode_seconds
        effort.solve_seconds += clock.now() - started - answer.encode_seconds
        for measure, amount in answer.size.items():
            effort.size[measure] = max(amount, effort.size.get(measure, 0))
        if answer.status is Status.FOUND:
            point = checked_points(answer.point, query, query.point_kinds, effort.backend)
            return Answer(Status.FOUND, point)
        self.solver = None
        if answer.status is Status.NONE:
            return Answer(Status.NONE, proof=answer.proof)
        reason = TIME_LIMIT if self.deadline.expired() else answer.reason or f"{name} gave no answer"
        return Answer(Status.UNKNOWN, reason=reason, bound=answer.bound)


def checked_points(points: Any, box: Any, kinds: str, backend: str) -> Any:
    points = np.asarray(points)
    if points.shape != box.lower.shape or points.dtype.kind not in kinds:
        raise BackendError(f"the backend {backend!r} said FOUND without a point like `query.lower`")
    if not ((box.lower <= points) & (points <= box.upper)).all():
        raise BackendError(f"the backend {backend!r} returned a point outside the query's box")
    return points.astype(box.lower.dtype, copy=False)
