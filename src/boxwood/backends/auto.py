"""The default: for each kind of query, the backend that measures fastest on it."""

from typing import Any

from boxwood.backends.base import Answer, Backend, Deadline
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
