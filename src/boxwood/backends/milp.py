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
    """A backend for both kinds of query. A subclass needs only a `name` and `solve_milp`.

    These are the known ways in which a solver's proof can be wrong, and the guard against each:

    - A MILP solver calls a tight row infeasible. Coefficients are integers below 2^14, with half a unit to
      spare.
    - CBC says "infeasible" when time runs out in preprocessing. Preprocessing is off unless CBC crashes
      without it, and an answer after a time limit proves nothing.
    - CBC calls a network's feasible MILP infeasible. Every row is scaled and loosened, the big-Ms are
      bounded, and CBC has to say so twice, the second time unscaled and with tighter tolerances.
    - "Optimal" is not optimal. A distance is minimal only once a query for anything cheaper is infeasible.
    - Z3 reads `0.1` as one tenth, and wraps pseudo-Boolean weights at 32 bits. Numbers are exact
      fractions, and the weights sum to less than 2^31.
    """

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
