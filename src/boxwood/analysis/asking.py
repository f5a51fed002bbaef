"""Puts one query to a backend, and holds the backend to its contract."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from boxwood.backends.auto import AutoBackend, StagedBackend
from boxwood.backends.base import TIME_LIMIT, Answer, Backend, Deadline, Status
from boxwood.errors import BackendError, InputError

PRESOLVE = "presolve"


@dataclass
class Effort:
    """What one row has cost so far."""

    backend: str = PRESOLVE
    """The last one that was asked."""
    encode_seconds: float = 0.0
    solve_seconds: float = 0.0
    size: dict[str, int] = field(default_factory=dict)
    """Of the largest encoding."""

    def timed(self, backend: str, solve: Callable[[Deadline], Answer], deadline: Deadline) -> Answer:
        self.backend, started = backend, time.perf_counter()
        answer = Answer(Status.UNKNOWN, reason=TIME_LIMIT) if deadline.expired() else solve(deadline)
        if not isinstance(answer, Answer) or not isinstance(answer.status, Status):
            raise BackendError(f"the backend {backend!r} must return a boxwood.Answer with a boxwood.Status")
        self.encode_seconds += answer.encode_seconds
        self.solve_seconds += time.perf_counter() - started - answer.encode_seconds
        for measure, amount in answer.size.items():
            self.size[measure] = max(amount, self.size.get(measure, 0))
        return answer


def ask(backend: Backend, query: Any, deadline: Deadline, effort: Effort, *, presolve: bool = True) -> Answer:
    if isinstance(backend, AutoBackend):
        backend = backend.choose(query)
    if isinstance(backend, StagedBackend) and backend.solver is not None:
        backend = backend.solver
    if not backend.accepts(query):
        raise InputError(f"the backend {backend.name!r} does not take this kind of query; use backend='auto'")
    if presolve and query.bound() < 0:
        return Answer(Status.NONE)
    answer = effort.timed(backend.name, partial(backend.solve, query), deadline)
    if answer.status is Status.UNKNOWN:
        return Answer(Status.UNKNOWN, reason=answer.reason or f"{backend.name} gave no answer")
    if answer.status is Status.NONE:
        return Answer(Status.NONE)
    point = np.asarray(answer.point)
    if point.shape != query.lower.shape or point.dtype.kind not in query.point_kinds:
        raise BackendError(f"the backend {backend.name!r} said FOUND without a point like `query.lower`")
    if not ((query.lower <= point) & (point <= query.upper)).all():
        raise BackendError(f"the backend {backend.name!r} returned a point outside the query's box")
    return Answer(Status.FOUND, point.astype(query.lower.dtype))
