"""Several backends in turn."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from boxwood.backends.base import NEEDS_SEARCH, Answer, Backend, BatchAnswer, Deadline, Status, capability


class Portfolio:
    """Asks each stage that accepts a query, until one decides it. It offers what its first stage offers."""

    def __init__(self, *stages: Backend, name: str = "portfolio") -> None:
        self.name, self.stages = name, stages
        self.takes_committees = all(capability(stage, "takes_committees") for stage in stages)
        for method in ("solve_batch", "find_radii", "find_extremes"):
            if in_batches := capability(stages[0], method):
                setattr(self, method, partial(_signed_batches, stages[0].name, in_batches))
        if capability(stages[0], "incremental"):
            self.incremental = self._incremental
        if capability(stages[0], "incomplete"):
            self.incomplete = self._incomplete

    def prepare(self) -> None:
        for stage in self.stages:
            if prepare := capability(stage, "prepare"):
                prepare()

    def accepts(self, query: Any) -> bool:
        return any(stage.accepts(query) for stage in self.stages)

    def solve(self, query: Any, deadline: Deadline) -> Answer:
        answer, bound = Answer(Status.UNKNOWN, reason=NEEDS_SEARCH), float("inf")
        for stage in self.stages:
            if stage.accepts(query):
                answer = _signed(stage.name, partial(stage.solve, query), deadline)
                bound = min(bound, answer.bound)
                if answer.status is not Status.UNKNOWN or deadline.expired():
                    break
        return answer if bound == answer.bound else replace(answer, bound=bound)

    def _incremental(self, query: Any) -> "_Signed | None":
        first = self.stages[0]
        solver = first.accepts(query) and capability(first, "incremental")(query)
        if not solver:
            return None
        return _Signed(
            partial(_signed, first.name, solver.solve), solver.tighten, capability(solver, "raise_margin")
        )

    def _incomplete(self) -> "Portfolio":
        forms = (capability(stage, "incomplete") for stage in self.stages)
        return Portfolio(*(form() for form in forms if form), name=self.name)


class _Signed(NamedTuple):
    solve: Callable[[Deadline], Answer]
    tighten: Callable[..., None]
    raise_margin: Callable[[int], None] | None


def _signed(name: str, solve: Callable[[Deadline], Answer], deadline: Deadline) -> Answer:
    answer = solve(deadline)
    return answer if answer.stage else replace(answer, stage=name)


def _signed_batches(
    name: str, solve: Callable[..., Iterator[BatchAnswer]], *arguments: Any
) -> Iterator[BatchAnswer]:
    return (answer._replace(stage=answer.stage or name) for answer in solve(*arguments))
