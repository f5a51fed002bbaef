"""The loop that closes the gap between a backend's relaxed question and the model's own arithmetic."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from boxwood.arrays import Ints
from boxwood.backends.base import Answer, Status
from boxwood.query.trees.query import TreeQuery
from boxwood.search.attempt import Attempt


class Refinement:
    """Yields a query's points until there is none. For each, the caller returns, or narrows the query."""

    def __init__(self, query: TreeQuery, attempt: Attempt) -> None:
        self.query, self._attempt, self._doubt = query, attempt, ""
        self.answer = Answer(Status.UNKNOWN)
        """The backend's latest."""

    def __iter__(self) -> Iterator[Ints]:
        while True:
            self.answer = self._attempt.ask(self.query)
            if self._doubt:  # whoever resumed this query would take what it leaves out for ruled out
                self._attempt.solver = None
            if self.answer.point is None:
                return
            yield self.answer.point

    def exclude(self, cells: tuple[Ints, Ints], doubt: str = "") -> None:
        """`doubt` says why a box that is not asked about again is not ruled out either."""
        self.query, self._doubt = self.query.excluding(*cells), doubt or self._doubt

    def require(self, conditions: Iterable[TreeQuery]) -> None:
        self.query = replace(self.query, also=(*self.query.also, *conditions))

    @property
    def outcome(self) -> Answer:
        """Once no point is left: a proof, unless the backend gave up or something was left in doubt."""
        if not self._doubt:
            return self.answer
        return Answer(Status.UNKNOWN, reason=self.answer.reason or self._doubt)
