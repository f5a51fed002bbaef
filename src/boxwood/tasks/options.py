"""The options that say how a call runs."""

import math
import numbers
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from boxwood.backends import get_backend, second_opinion
from boxwood.backends.base import Backend, capability
from boxwood.compiled import clock
from boxwood.errors import InputError
from boxwood.model.model import Model
from boxwood.run.runner import Collect

_MOST_FOR_PREPARATION, _LEAST_SECONDS = 0.9, 0.1
"""However long it took to prepare, a search keeps the rest of its limit, and at least this long."""


class Preparation:
    """The time from the start of a call to its first search, which comes out of its rows' limits."""

    def __init__(self) -> None:
        self._started: float | None = clock.now()
        self.n_rows = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine has another clock."""
        return Preparation, ()

    def share_of_a_row(self, n_rows: int) -> float:
        """It counts once, and only if the call's rows are one block: among more, it hardly matters."""
        started, self._started = self._started, None
        return 0.0 if started is None or n_rows != self.n_rows else (clock.now() - started) / n_rows


class Solving(NamedTuple):
    """What a job needs of the options."""

    backends: tuple[Backend, ...]
    """A second one decides everything again, for `cross_check`."""
    timeout: float
    presolve: bool
    in_batches: bool
    preparation: Preparation | None = None

    def after_preparation(self, n_rows: int) -> "Solving":
        """For a job that is ready to search a block of so many rows or parts."""
        spent = self.preparation.share_of_a_row(n_rows) if self.preparation else 0.0
        least = max(min(self.timeout, _LEAST_SECONDS), (1 - _MOST_FOR_PREPARATION) * self.timeout)
        return self._replace(timeout=max(self.timeout - spent, least), preparation=None)

    def prepare(self) -> None:
        for backend in self.backends:
            if prepare := capability(backend, "prepare"):
                prepare()


@dataclass(frozen=True)
class Options:
    """How a call runs.

    Ctrl-C raises `bw.Interrupted`, a `KeyboardInterrupt` whose `result` keeps the finished rows, or a
    property's finished parts. The others are unproven, with the reason `interrupted`. At a prompt, it is
    `sys.last_value.result`.
    """

    backend: str | Backend = "auto"
    """`"auto"`, `"box"`, `"branch"`, `"highs"`, `"cbc"`, `"z3"`, or a backend object.

    A backend chosen by name decides each query itself, after the trees are pruned to the box.
    `presolve=False` also drops the bound from each tree's best leaf. Nothing falls back to another
    backend: a greedy search may suggest an example, but proofs and lower bounds come from the backend that
    was named.
    """
    timeout: float | None = 60
    """Seconds for each row, or for each part of a question about a domain, or None for no limit. The
    call's preparation counts, shared among its rows or parts. Only compiling is left out.
    """
    n_jobs: int | None = 1
    """Threads; -1 for one a core. Verdicts and their order do not depend on it."""
    progress: bool | None = None
    """A bar with running counts. By default it appears on a terminal or in a notebook after a second."""
    exact: bool = True
    """`False` stops after the cheap bounds and the climb: sound, fast, and possibly unproven. For `verify`
    and `score_ranges`.
    """
    presolve: bool = True
    """`False` sends the backend even the rows that a simple bound decides."""
    cross_check: bool | str | Backend = False
    """Decides each row twice, and raises `DisagreementError` if the answers conflict. A proof then needs
    both.

    `cross_check=True` pairs `box` with `highs`, and any other backend with `box`. For a network the second
    is `cbc` or `highs`. You may also name the second.
    """
    times_each_row: bool = False
    """Keep rows out of batches, in which their times are estimates."""
    store: Callable[[Any], AbstractContextManager[Collect]] | None = None
    """Restores a result's stored rows, and gives the function that stores more."""
    preparation: Preparation = field(default_factory=Preparation, init=False, compare=False)

    def __post_init__(self) -> None:
        if self.timeout is not None and not (isinstance(self.timeout, numbers.Real) and self.timeout > 0):
            raise InputError(f"timeout must be a positive number of seconds, or None; got {self.timeout!r}")
        get_backend(self.backend)  # so that a wrong name is refused before the model is read

    def for_model(self, model: Model) -> Solving:
        backends = [get_backend(self.backend, model)]
        if self.cross_check:
            second = self.cross_check
            backends.append(
                second_opinion(backends[0], model) if second is True else get_backend(second, model)
            )
        if not self.exact:
            if not (incomplete := capability(backends[0], "incomplete")):
                raise InputError("exact=False runs no solver, so leave `backend` at 'auto'")
            backends[0] = incomplete()
        in_batches = self.presolve and not (self.cross_check or self.times_each_row)
        return Solving(
            tuple(backends), float(self.timeout or math.inf), self.presolve, in_batches, self.preparation
        )
