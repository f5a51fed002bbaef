"""The box search as a backend, with every capability."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np

from boxwood.arrays import Ints
from boxwood.backends.base import NEEDS_SEARCH, Answer, BatchAnswer, Deadline, Status
from boxwood.backends.box.batch import solve_batch
from boxwood.backends.box.conjunction import solve_conjunction
from boxwood.backends.box.incremental import BoxSolver
from boxwood.query.trees.pruning import TreeBatch
from boxwood.query.trees.query import SPLIT, TreeQuery


class BoxBackend:
    """A subclass that overrides only `solve` is asked every query through it."""

    name = "box"
    _may_branch = True

    def __init_subclass__(cls) -> None:
        for capability in ("solve_batch", "incremental"):
            if "solve" in vars(cls) and capability not in vars(cls):
                setattr(cls, capability, None)

    def prepare(self) -> None:
        _compile()

    def accepts(self, query: Any) -> bool:
        return isinstance(query, TreeQuery)

    def solve(self, query: TreeQuery, deadline: Deadline) -> Answer:
        def solve_within(single: TreeQuery, lower: Ints, upper: Ints) -> Answer:
            inside = replace(single, anchor=np.clip(single.anchor, lower, upper))
            solver = BoxSolver(inside, may_branch=self._may_branch)
            if (lower > single.lower).any() or (upper < single.upper).any():
                solver.tighten(lower, upper)
            return solver.solve(deadline)

        if not query.also:
            return BoxSolver(query, may_branch=self._may_branch).solve(deadline)
        give_up = None if self._may_branch else Answer(Status.UNKNOWN, reason=NEEDS_SEARCH)
        return solve_conjunction(query, solve_within, give_up)

    def solve_batch(self, batch: TreeBatch, seconds: float) -> Iterator[BatchAnswer]:
        return solve_batch(batch, seconds, may_branch=self._may_branch)

    def incremental(self, query: TreeQuery) -> BoxSolver | None:
        return None if query.also else BoxSolver(query, may_branch=self._may_branch)

    def incomplete(self) -> Self:
        """Stops after the climb and the root's bound."""
        backend = copy(self)
        backend._may_branch = False
        return backend


@cache
def _compile() -> None:
    cells = np.zeros(1, dtype=np.int32)
    query = TreeQuery(np.zeros(1, dtype=SPLIT), np.zeros(0, dtype=np.uint32), 0, cells, cells, cells)
    solver = BoxSolver(replace(query, cost=np.zeros(1)))
    solver.repair()
    solver.solve(Deadline(np.inf))
    solver.tighten(cells, cells)
