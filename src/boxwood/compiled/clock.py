"""The clock of time limits and of rows' times, which stands still while a kernel is compiled or loaded."""

import math
import threading
import time

_lock = threading.RLock()
_n_stops = 0
_reading = 0.0, math.inf
"""The seconds to leave out, and when the clock was stopped if it is. One tuple, so that threads see both."""


def now() -> float:
    left_out, stopped_at = _reading
    return min(time.perf_counter(), stopped_at) - left_out


def stop() -> None:
    """Stops may nest and overlap. The clock goes on when each has had its `resume`."""
    global _reading, _n_stops
    with _lock:
        _n_stops += 1
        _reading = _reading[0], min(time.perf_counter(), _reading[1])


def resume() -> None:
    global _reading, _n_stops
    with _lock:
        _n_stops = max(_n_stops - 1, 0)
        if not _n_stops:
            _reading = time.perf_counter() - now(), math.inf
