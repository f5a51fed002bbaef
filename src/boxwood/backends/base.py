"""The contract: what a backend is, what it answers, and the capabilities that it may declare."""

import enum
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.compiled import clock


class Status(enum.Enum):
    """What a backend can answer: it FOUND a point, proved that there is NONE, or the answer is UNKNOWN."""

    FOUND = "found"
    NONE = "none"
    UNKNOWN = "unknown"


TIME_LIMIT = "time limit"
MEMORY_LIMIT = "memory limit"
NEEDS_SEARCH = "the bounds do not decide it, and exact=False"


@dataclass(frozen=True, eq=False)
class Answer:
    """A backend's answer to one query."""

    status: Status
    point: Array | None = None
    """With FOUND. It is checked on the model, so a near miss is allowed."""
    reason: str = ""
    """With UNKNOWN."""
    encode_seconds: float = 0.0
    size: Mapping[str, int] = field(default_factory=dict)
    """Of the encoding: `variables`, `constraints`, `nonzeros`."""
    proof: Any = None
    """With NONE: evidence in the backend's own form, which is passed on with the answer."""
    bound: float = float("inf")
    """With UNKNOWN, if it is proved: no point's margin is higher."""
    stage: str = ""
    """Of a portfolio: the name of the backend that answered."""


class BatchAnswer(NamedTuple):
    """For some of a batch's rows. One that is neither proved nor found is then asked on its own."""

    rows: Ints
    proved: Bools
    found: Bools
    points: Ints
    """One for each row that is found."""
    seconds: Floats
    variables: Ints
    """0 where the row needed no search."""
    stage: str = ""
    radii: Floats | None = None
    """From `find_radii`, one for each row that is found: no solution is nearer than its point."""

    def keeping(self, finds: Bools) -> "BatchAnswer":
        """With only these of its points. The other rows are no longer found."""
        found = self.found.copy()
        found[self.found] = finds
        radii = None if self.radii is None else self.radii[finds]
        return self._replace(found=found, points=self.points[finds], radii=radii)


class Deadline:
    """When to give up: after `seconds`, or as soon as the run is cancelled."""

    def __init__(self, seconds: float, cancelled: threading.Event | None = None) -> None:
        self._end = clock.now() + seconds
        self._cancelled = cancelled or threading.Event()

    def remaining(self) -> float:
        """Seconds left: never negative, and infinite if there is no limit."""
        return 0.0 if self._cancelled.is_set() else max(0.0, self._end - clock.now())

    def expired(self) -> bool:
        return self.remaining() == 0

    def sooner(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self.remaining()), self._cancelled)


@runtime_checkable
class Backend(Protocol):
    """Decides queries. Boxwood trusts NONE, so say it only with a proof.

    One object may be asked from several threads at once. If it has a `prepare()` method, that is
    called before any clock starts.

    A backend declares what else it can do by having these methods. `BoxBackend` has them all, and so has a
    subclass, unless it overrides `solve` alone. They let Boxwood:

    - `solve_batch(batch, seconds)`: Hand over many rows at once, as a `bw.TreeBatch`. It yields
      `bw.BatchAnswer`s, and may leave rows for `solve`.
    - `find_radii(batch, radii, seconds)`: Do the same for L-infinity distances. Each point is a nearest
      one, and comes with its radius.
    - `incremental(query)`: Go on after a find. It returns `None`, or an object with `solve(deadline)`,
      `tighten(lower, upper, budget)` and perhaps `raise_margin(amount)`.
    - `incomplete()`: Run only its cheap part, which it returns as a backend: for `exact=False`, and for
      first estimates.
    - `find_extremes(batch, seconds)`: Ask for the highest value of each margin in many boxes at once, for
      score ranges.
    - `takes_committees`, an attribute: If it is true, ask about a whole two-class committee in one query.

    `TreeQuery` and `NetworkQuery` define the two kinds of query. `SPLIT`, `END` and `FORBIDDEN` are what a
    reader of trees needs.

    **Relaxed questions.** Backends answer a *relaxed* question in integers: leaves are rounded in the
    rival class's favour, and a bound on the library's own rounding is added. So "none" is always safe. A
    point that fails replay is a near-tie; the region in which the trees keep those leaves is excluded, and
    the search goes on. Sums that are exact, such as whole votes, get no allowance, so their ties take one
    query.
    """

    @property
    def name(self) -> str: ...

    def accepts(self, query: Any) -> bool: ...

    def solve(self, query: Any, deadline: Deadline) -> Answer: ...


class IncrementalSolver(Protocol):
    def solve(self, deadline: Deadline) -> Answer: ...

    def tighten(self, lower: Array, upper: Array, budget: float) -> None:
        """After FOUND, shrink the box and the budget for the next `solve`. The box still holds the anchor."""


class BatchExtremes(NamedTuple):
    """The box search's answers about the highest values of margins. Each array has one entry for each row."""

    rows: Ints
    solved: Bools
    was_searched: Bools
    points: Ints
    """For each margin, the point at which it is highest."""
    highest: Floats
    """For each margin, a value that it does not pass if the trees are added in order."""
    seconds: Floats
    stage: str = "box"


def capability(backend: object, method: str) -> Any:
    """Return one of the optional methods that `Backend` lists, or None if the backend lacks it."""
    return getattr(backend, method, None)
