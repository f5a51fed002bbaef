"""What the MILP backends share: all but the call to the solver."""

from abc import ABC, abstractmethod
from typing import Any

from boxwood.arrays import Floats
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status
from boxwood.compiled import clock
from boxwood.encode import MILP_ENCODERS, encode_in_time
from boxwood.encode.milp import Milp

Solution = Floats | Status | str


class MilpBackend(ABC):
    """A backend for both kinds of query. A subclass needs only a `name` and `solve_milp`."""

    def accepts(self, query: Any) -> bool:
        return type(query) in MILP_ENCODERS

    def solve(self, query: Any, deadline: Deadline) -> Answer:
        started = clock.now()
        if (milp := encode_in_time(MILP_ENCODERS[type(query)], query, deadline.expired)) is None:
            return Answer(Status.UNKNOWN, reason=TIME_LIMIT, encode_seconds=clock.now() - started)
        effort: dict[str, Any] = {"encode_seconds": clock.now() - started, "size": milp.size()}
        solution = TIME_LIMIT if deadline.expired() else self.solve_milp(milp, deadline)
        if isinstance(solution, str):
            return Answer(Status.UNKNOWN, reason=solution, **effort)
        if not isinstance(solution, Status):
            return Answer(Status.FOUND, milp.decode(solution), **effort)
        # A solver that is cut short may report "infeasible", as CBC does in its preprocessing.
        if deadline.expired():
            return Answer(Status.UNKNOWN, reason=TIME_LIMIT, **effort)
        return Answer(Status.NONE, **effort)

    @abstractmethod
    def solve_milp(self, milp: Milp, deadline: Deadline) -> Solution:
        """The variables' values, or `Status.NONE` if it is infeasible, or a text that says why neither."""
