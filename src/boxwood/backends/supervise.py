"""Runs a solver so that the time limit and Ctrl-C both reach it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from boxwood.backends.base import Deadline

Result = TypeVar("Result")

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 0.5


def supervise(solve: Callable[[], Result], stop: Callable[[], None], deadline: Deadline) -> Result | None:
    """Call `solve` on another thread, and `stop` it once the deadline passes or Ctrl-C is pressed.

    Python cannot handle a signal while native code holds this thread. Returns None if the solver
    takes no notice of `stop`, or fails because of it.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(solve())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, daemon=True).start()
        while not deadline.expired():
            if wait([outcome], min(_POLL_SECONDS, deadline.remaining())).done:
                return outcome.result()
    finally:
        give_up = time.monotonic() + _GRACE_SECONDS
        while not outcome.done() and time.monotonic() < give_up:
            stop()  # again and again: a solver that has not yet started would miss a single call
            wait([outcome], _POLL_SECONDS)
    return outcome.result() if outcome.done() and outcome.exception() is None else None
