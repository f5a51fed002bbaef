"""The box search as a backend, with every capability."""

from collections.abc import Iterator
from copy import copy
from typing import Any, Self

from boxwood.backends.base import Answer, BatchAnswer, BatchExtremes, Deadline
from boxwood.backends.box.batch import solve_batch
from boxwood.backends.box.extremes import find_extremes
from boxwood.backends.box.incremental import BoxSolver
from boxwood.backends.box.radii import find_radii
from boxwood.query.trees.distances import RowRadii
from boxwood.query.trees.pruning import TreeBatch
from boxwood.query.trees.query import TreeQuery


class BoxBackend:
    """A subclass that overrides only `solve` is asked every query through it."""

    name = "box"
    takes_committees = True
    _may_branch = True

    def __init_subclass__(cls) -> None:
        for capability in ("solve_batch", "find_radii", "find_extremes", "incremental", "takes_committees"):
            if "solve" in vars(cls) and capability not in vars(cls):
                setattr(cls, capability, None)

    def accepts(self, query: Any) -> bool:
        return isinstance(query, TreeQuery)

    def solve(self, query: TreeQuery, deadline: Deadline) -> Answer:
        return BoxSolver(query, may_branch=self._may_branch).solve(deadline)

    def solve_batch(self, batch: TreeBatch, seconds: float) -> Iterator[BatchAnswer]:
        return solve_batch(batch, seconds, may_branch=self._may_branch)

    def find_radii(self, batch: TreeBatch, radii: RowRadii, seconds: float) -> Iterator[BatchAnswer]:
        return find_radii(batch, radii, seconds, may_branch=self._may_branch)

    def find_extremes(self, batch: TreeBatch, seconds: float) -> Iterator[BatchExtremes]:
        return find_extremes(batch, seconds, may_branch=self._may_branch)

    def incremental(self, query: TreeQuery) -> BoxSolver:
        return BoxSolver(query, may_branch=self._may_branch)

    def incomplete(self) -> Self:
        """Stops after the climb and the root's bound."""
        backend = copy(self)
        backend._may_branch = False
        return backend
