"""The options that every query shares, checked."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Self

from boxwood.backends import get_backend
from boxwood.backends.auto import AutoBackend, StagedBackend, box_backend_of
from boxwood.backends.base import Backend
from boxwood.backends.box import BoxBackend
from boxwood.errors import InputError


@dataclass(frozen=True)
class Options:
    backend: Backend
    timeout: float
    presolve: bool = True
    second_backend: Backend | None = None
    """Decides everything again, for `cross_check`."""
    second_is_default: bool = False
    times_each_row: bool = False
    """Keep rows out of the box search's batches, in which their times are estimates."""

    @classmethod
    def check(
        cls,
        backend: str | Backend,
        timeout: float | None,
        *,
        presolve: bool = True,
        cross_check: bool | str | Backend = False,
        exact: bool = True,
    ) -> Self:
        if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout > 0):
            raise InputError(f"timeout must be a positive number of seconds, or None; got {timeout!r}")
        chosen = get_backend(backend)
        is_box = box_backend_of(chosen) is not None
        if not exact:
            if not is_box:
                raise InputError("exact=False runs no solver, so leave `backend` at 'auto'")
            chosen = BoxBackend(exact=False)
        second = None
        if cross_check:
            second = get_backend(("highs" if is_box else "box") if cross_check is True else cross_check)
        return cls(
            chosen, math.inf if timeout is None else float(timeout), presolve, second, cross_check is True
        )

    def for_networks(self) -> "Options":
        """The box search is for trees, so a network gets its own stages and its own cross-check."""
        backend, second = _for_networks(self.backend), self.second_backend
        if self.second_is_default:
            second = get_backend("cbc" if backend.name in ("auto", "highs") else "highs")
        return replace(self, backend=backend, second_backend=second and _for_networks(second))

    def prepare(self) -> None:
        for backend in (self.backend, self.second_backend):
            if prepare := getattr(backend, "prepare", None):
                prepare()


def _for_networks(backend: Backend) -> Backend:
    if type(backend) is AutoBackend:
        return StagedBackend(get_backend("highs"))
    if type(backend) is BoxBackend:
        if backend.exact:
            raise InputError(
                "the backend 'box' is for trees; for a network use 'auto', 'highs', 'cbc' or 'z3'"
            )
        return StagedBackend(None)
    return backend
