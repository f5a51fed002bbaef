"""What a backend is, and what it answers."""

import enum
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from boxwood.arrays import Array


class Status(enum.Enum):
    FOUND = "found"
    NONE = "none"
    UNKNOWN = "unknown"


TIME_LIMIT = "time limit"
NEEDS_SEARCH = "the bounds do not decide it, and exact=False"


@dataclass(frozen=True, eq=False)
class Answer:
    status: Status
    point: Array | None = None
    """With FOUND. It is checked on the model, so a near miss is allowed."""
    reason: str = ""
    """With UNKNOWN."""
    encode_seconds: float = 0.0
    size: Mapping[str, int] = field(default_factory=dict)
    """Of the encoding: `variables`, `constraints`, `nonzeros`."""


class Deadline:
    """When to give up: after `seconds`, or as soon as the run is cancelled."""

    def __init__(self, seconds: float, cancelled: threading.Event | None = None) -> None:
        self._end = time.monotonic() + seconds
        self._cancelled = cancelled or threading.Event()

    def remaining(self) -> float:
        """Seconds left: never negative, and infinite if there is no limit."""
        return 0.0 if self._cancelled.is_set() else max(0.0, self._end - time.monotonic())

    def expired(self) -> bool:
        return self.remaining() == 0

    def sooner(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self.remaining()), self._cancelled)


@runtime_checkable
class Backend(Protocol):
    """Decides queries. Boxwood trusts NONE, so say it only with a proof.

    One object may be asked from several threads at once. If it has a `prepare()` method, that is
    called before any clock starts.
    """

    @property
    def name(self) -> str: ...

    def accepts(self, query: Any) -> bool: ...

    def solve(self, query: Any, deadline: Deadline) -> Answer: ...
