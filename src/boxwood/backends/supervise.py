"""Runs a solver so that the time limit and Ctrl-C both reach it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from boxwood.backends.base import Deadline

Result = TypeVar("Result")

_POLL_SECONDS = 0.02
_GRACE_SECONDS, _GRACE_AFTER_CTRL_C = 0.03, 0.5
STOPPER = "boxwood-stopper"
"""The name of a thread that waits for a solver which has been told to stop."""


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

    def insist() -> None:
        while not outcome.done():
            stop()  # again and again: a solver that has not yet started would miss a single call
            wait([outcome], _POLL_SECONDS)

    threading.Thread(target=run, daemon=True).start()
    try:
        while not deadline.expired():
            if wait([outcome], min(_POLL_SECONDS, deadline.remaining())).done:
                return outcome.result()
    finally:
        if not outcome.done():
            # Not a daemon: Python aborts if it shuts down under a solver that is still in native code.
            stopper = threading.Thread(target=insist, name=STOPPER, daemon=False)
            stopper.start()
            stopper.join(_GRACE_SECONDS if deadline.expired() else _GRACE_AFTER_CTRL_C)
    return outcome.result() if outcome.done() and outcome.exception() is None else None
