"""The clock of time limits and of rows' times, which stands still while a kernel is compiled or loaded."""

import contextlib
import math
import time
from collections.abc import Iterator

_reading = 0.0, math.inf
"""The seconds to leave out, and when the clock was stopped if it is. One tuple, so that threads see both."""


def now() -> float:
    left_out, stopped_at = _reading
    return min(time.perf_counter(), stopped_at) - left_out


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """For one thread at a time."""
    global _reading
    left_out, started = _reading[0], time.perf_counter()
    _reading = left_out, started
    try:
        yield
    finally:
        _reading = left_out + time.perf_counter() - started, math.inf
