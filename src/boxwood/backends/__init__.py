"""The backends by name, and which of them serve each kind of model."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from boxwood.arrays import Ints
from boxwood.backends.base import Answer, Backend, Deadline
from boxwood.backends.box import BoxBackend
from boxwood.backends.box.incremental import BoxSolver
from boxwood.backends.box.prover import prove_rows
from boxwood.backends.portfolio import Portfolio
from boxwood.backends.relu.branch_and_bound import BranchBackend
from boxwood.backends.relu.crown import CrownBackend
from boxwood.backends.relu.pgd import PgdBackend, pgd
from boxwood.errors import InputError
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.query.networks.query import NetworkQuery
from boxwood.query.trees.query import TreeQuery

__all__ = [
    "default_backends",
    "get_backend",
    "pgd",
    "prove_rows",
    "repair",
    "second_opinion",
    "tree_heuristic",
]

# Imported on first use: each solver's library takes a while to load.
_BUILT_IN = {
    "box": "box.BoxBackend",
    "branch": "relu.branch_and_bound.BranchBackend",
    "cbc": "cbc.CbcBackend",
    "highs": "highs.HighsBackend",
    "z3": "z3.Z3Backend",
}


def get_backend(backend: str | Backend, model: Model | None = None) -> Backend:
    """`auto` depends on the kind of model, and is the one for trees if none is given."""
    is_network = isinstance(model, NetworkModel)
    if backend == "auto":
        if is_network:
            last = _OnlyFor("highs", _is_network_query)
            return Portfolio(
                CrownBackend(), PgdBackend(), BranchBackend(is_before_a_solver=True), last, name="auto"
            )
        return Portfolio(BoxBackend(), name="auto")
    if isinstance(backend, str):
        if backend not in _BUILT_IN:
            raise InputError(f"there is no backend {backend!r}; choose from auto, {', '.join(_BUILT_IN)}")
        backend = pkgutil.resolve_name(f"{__package__}.{_BUILT_IN[backend]}")()
    if isinstance(backend, type) or not isinstance(backend, Backend):
        raise InputError("a backend is a name, or an object with `name`, `accepts()` and `solve()`")
    if is_network and isinstance(backend, BoxBackend):
        raise InputError("the backend 'box' is for trees; for a network use 'auto', 'branch' or a solver")
    if model is not None and not is_network and isinstance(backend, BranchBackend):
        raise InputError("the backend 'branch' is for networks; for trees use 'auto', 'box' or a solver")
    return backend


def second_opinion(backend: Backend, model: Model) -> Backend:
    """For `cross_check=True`: each query goes to another solver than the one that `backend` gives it to."""
    if isinstance(model, NetworkModel):
        return get_backend("cbc" if backend.name in ("auto", "highs") else "highs")
    stages = backend.stages if isinstance(backend, Portfolio) else [backend]
    return get_backend("highs" if any(isinstance(stage, BoxBackend) for stage in stages) else "box")


def default_backends(model: Model) -> tuple[str, ...]:
    return ("auto", "cbc", "highs") if isinstance(model, NetworkModel) else ("box", "cbc", "highs", "z3")


def tree_heuristic() -> Backend:
    """Suggests points beside any backend. That is safe, since points are replayed."""
    return BoxBackend().incomplete()


def repair(query: TreeQuery, start: Ints, deadline: Deadline) -> Ints | None:
    """A solution of low cost near the start, if greedy repair finds one."""
    try:
        return BoxSolver(query, start).repair(deadline)
    except MemoryError:
        return None


@dataclass(frozen=True)
class _OnlyFor:
    """A built-in backend as a stage for some queries, which is loaded once it is asked."""

    name: str
    accepts: Callable[[Any], bool]

    def solve(self, query: Any, deadline: Deadline) -> Answer:
        return get_backend(self.name).solve(query, deadline)


def _is_network_query(query: Any) -> bool:
    return isinstance(query, NetworkQuery)
