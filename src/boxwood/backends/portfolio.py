"""Several backends in turn."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from boxwood.backends.base import NEEDS_SEARCH, Answer, Backend, BatchAnswer, Deadline, Status, capability


class Portfolio:
    """Asks each stage that accepts a query, until one decides it. It offers what its first stage offers.

    The backend `"auto"` is one. For trees it is `box`. For networks it has four stages, and `backends` in
    a result names the one that decided each row:

    - `gradient`, which can find: The row, the centre and the two extreme corners, then projected gradient
      descent (PGD) from them. For a rival that the bounds leave open, again from 12 random points.
    - `bounds`, which can prove: alpha-CROWN: a linear bound on each side of each ReLU, substituted back to
      the input box, on the difference between two classes' scores. The lower bounds are optimised for each
      rival.
    - `branch`, which can find and prove: Branch and bound, on all open rivals together.
    - `highs`, which can find and prove: A MILP with a binary only for the choices that CROWN bounds leave
      open. It gets what `branch` gives up: near-ties, hard queries on tiny networks, and one wide hidden
      layer.

    `exact=False` leaves out the last two. `backend="branch"`, `"highs"`, `"cbc"` or `"z3"` goes straight
    to that one, after plain CROWN bounds. `z3` is for small networks, of up to 100,000 terms once the box
    is taken into account. Every counterexample is replayed on the model itself.

    **Branch and bound.** The network is first reduced to the ReLUs that the box leaves open. A max-pool
    becomes ReLUs, by `max(a, b) = b + relu(a - b)`. Many sub-problems are bounded in one matrix product.

    - **If at most 10 inputs move,** it halves the box, on the input that most narrows the open ReLUs. Each
      part gets fresh bounds on every neuron, and loses whatever its linear bound rules out.
    - **Otherwise** it fixes ReLUs as active or inactive, with a multiplier in the bound for each
      (beta-CROWN). When that stalls, it runs the same search on each hidden neuron's own two bounds, a
      layer at a time. That settles many ReLUs and tightens the rest. The two take turns, with four times
      the nodes each time.

    **Table steps.** Scalers become part of the first layer. Each category or bin is an input, of which
    exactly one in its column is 1. Any other function of a column, such as a logarithm, is an input that
    moves between its lowest and highest value in the box. A point that no row gives is then dealt with by
    halving the box. The same goes for `step`, `may_blank` and `may_fill`.
    """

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
