"""The options that say how a call runs."""

import math
import numbers
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from boxwood.backends import get_backend, second_opinion
from boxwood.backends.base import Backend, capability
from boxwood.errors import InputError
from boxwood.model.model import Model
from boxwood.run.runner import Collect


class Solving(NamedTuple):
    """What a job needs of the options."""

    backends: tuple[Backend, ...]
    """A second one decides everything again, for `cross_check`."""
    timeout: float
    presolve: bool
    in_batches: bool

    def prepare(self) -> None:
        for backend in self.backends:
            if prepare := capability(backend, "prepare"):
                prepare()


@dataclass(frozen=True)
class Options:
    backend: str | Backend = "auto"
    timeout: float | None = 60
    n_jobs: int | None = 1
    progress: bool | None = None
    exact: bool = True
    presolve: bool = True
    cross_check: bool | str | Backend = False
    times_each_row: bool = False
    """Keep rows out of batches, in which their times are estimates."""
    store: Callable[[Any], AbstractContextManager[Collect]] | None = None
    """Restores a result's stored rows, and gives the function that stores more."""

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
        return Solving(tuple(backends), float(self.timeout or math.inf), self.presolve, in_batches)
