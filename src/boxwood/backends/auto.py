"""The default: for each kind of query, the backend that measures fastest on it."""

from typing import Any

from boxwood.backends.base import NEEDS_SEARCH, Answer, Backend, Deadline, Status
from boxwood.backends.box import BoxBackend


class AutoBackend:
    name = "auto"

    def __init__(self) -> None:
        self.box = BoxBackend()

    def prepare(self) -> None:
        self.box.prepare()

    def accepts(self, query: Any) -> bool:
        return self.choose(query).accepts(query)

    def choose(self, query: Any) -> Backend:
        if self.box.accepts(query) and not (query.also and query.cost is not None):
            return self.box
        from boxwood.backends.highs import HighsBackend

        return HighsBackend()

    def solve(self, query: Any, deadline: Deadline) -> Answer:
        return self.choose(query).solve(query, deadline)


def box_backend_of(backend: Backend) -> BoxBackend | None:
    """The box search, if that is what decides plain queries, so that its faster entrances may be used."""
    backend = backend.box if type(backend) is AutoBackend else backend
    return backend if type(backend) is BoxBackend else None


class StagedBackend:
    """What `auto` is for a network: the driver tries gradient steps and tuned bounds before this solver.

    With `exact=False` there is no solver.
    """

    name = "auto"

    def __init__(self, solver: Backend | None) -> None:
        self.solver = solver

    def accepts(self, query: Any) -> bool:
        return self.solver is None or self.solver.accepts(query)

    def solve(self, query: Any, deadline: Deadline) -> Answer:
        if self.solver is None:
            return Answer(Status.UNKNOWN, reason=NEEDS_SEARCH)
        return self.solver.solve(query, deadline)
